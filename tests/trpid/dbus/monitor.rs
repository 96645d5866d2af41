//! What `dbus-monitor` prints, as the lines that the scripts should.

/// One message.
pub struct Message {
    heading: String,
    signature: String,
}

impl Message {
    pub fn field(&self, name: &str) -> &str {
        let mut words = self.heading.split([' ', ';']);
        let value = words.find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        value.filter(|value| *value != "(null").unwrap_or("")
    }

    pub fn kind(&self) -> &str {
        self.heading.split(" time=").next().unwrap()
    }

    /// As the bus passes it on.
    pub fn delivered(&self) -> String {
        self.line(self.field("sender"))
    }

    /// As its client wrote it: the bus adds the sender.
    pub fn written(&self) -> String {
        self.line("")
    }

    fn line(&self, sender: &str) -> String {
        let [path, interface, member, error, destination, reply] = [
            "path",
            "interface",
            "member",
            "error_name",
            "destination",
            "reply_serial",
        ]
        .map(|name| self.field(name));
        format!(
            "{} : path={path}; interface={interface}; member={member}; error={error}; \
             dest={destination}; sender={sender}; sig={}; serial={reply:0>1}; fd={};",
            self.kind(),
            self.signature,
            self.signature.matches('h').count(),
        )
    }
}

pub fn parse(text: &str) -> Vec<Message> {
    let mut messages = Vec::<Message>::new();
    for line in text.lines() {
        if !line.starts_with(' ') {
            let (heading, signature) = (line.to_owned(), String::new());
            messages.push(Message { heading, signature });
            continue;
        }
        messages.last_mut().unwrap().signature += match line.split_whitespace().next() {
            Some("string") => "s",
            Some("int32") => "i",
            Some("uint32") => "u",
            Some("file") => "h",
            Some("struct") => "(",
            Some("}") => ")",
            _ => "",
        };
    }
    messages
}
