//! Chromium, driven through its DevTools pipe with real key presses and clicks.

use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Stdio};
use std::time::{Duration, Instant};
use trtools_testkit::Scratch;

/// One tab of 1,024 by 768 pixels. An error in its console fails the test.
pub struct Browser {
    child: Child,
    replies: BufReader<ChildStdout>,
    session: Value,
    sent: u64,
}

impl Browser {
    pub fn start(scratch: &Scratch) -> Self {
        let command = "test $(id -u) != 0 || root=--no-sandbox
            exec chromium $root --headless --disable-gpu --disable-quic --no-first-run --disable-sync \
                --disable-background-networking --disable-component-update --user-data-dir=browser \
                --no-proxy-server --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' \
                --remote-debugging-pipe 3<&0 4>&1 < /dev/null > /dev/null 2>&1";
        let mut shell = scratch.command("sh");
        shell.args(["-c", command]).process_group(0);
        let mut child = (shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()).unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Self {
            child,
            replies,
            session: Value::Null,
            sent: 0,
        };
        let target = browser.send("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        browser.session = browser.send("Target.attachToTarget", attach)["sessionId"].take();
        let size = json!({"width": 1024, "height": 768, "deviceScaleFactor": 1, "mobile": false});
        browser.send("Emulation.setDeviceMetricsOverride", size);
        browser.send("Runtime.enable", json!({}));
        browser
    }

    /// The result, which is null if the browser refuses.
    pub fn send(&mut self, method: &str, parameters: Value) -> Value {
        self.sent += 1;
        let mut message = json!({"id": self.sent, "method": method, "params": parameters});
        if !self.session.is_null() {
            message["sessionId"] = self.session.clone();
        }
        let pipe = self.child.stdin.as_mut().unwrap();
        pipe.write_all(format!("{message}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium has ended");
            let mut reply: Value = serde_json::from_slice(&bytes).unwrap();
            assert!(reply["method"] != "Runtime.exceptionThrown", "{reply}");
            if reply["id"] == self.sent {
                return reply["result"].take();
            }
        }
    }

    /// The value of an expression once the page has no work under way, or null until then.
    fn settled(&mut self, expression: &str) -> Value {
        let expression = format!("document.body?.dataset.busy === '0' ? ({expression}) : null");
        let parameters = json!({"expression": expression, "returnByValue": true});
        self.send("Runtime.evaluate", parameters)["result"]["value"].take()
    }

    #[track_caller]
    fn wait(&mut self, expression: &str, is_right: impl Fn(&Value) -> bool) -> Value {
        let began = Instant::now();
        loop {
            let found = self.settled(expression);
            if is_right(&found) {
                return found;
            }
            assert!(
                began.elapsed() < Duration::from_secs(90),
                "{expression} is {found}"
            );
            std::thread::sleep(Duration::from_millis(25));
        }
    }

    #[track_caller]
    pub fn value(&mut self, expression: &str) -> Value {
        self.wait(expression, |found| !found.is_null())
    }

    /// Waits until an expression has this value.
    #[track_caller]
    pub fn expect(&mut self, expression: &str, expected: Value) {
        self.wait(expression, |found| *found == expected);
    }

    /// Waits until the elements that a selector finds have these texts.
    #[track_caller]
    pub fn expect_texts(&mut self, selector: &str, texts: &[&str]) {
        self.expect(
            &format!("every('{selector}').map(it => it.textContent)"),
            json!(texts),
        );
    }

    /// Loads a page afresh, even if only the view in the address differs.
    pub fn open(&mut self, address: &str) {
        self.send("Page.navigate", json!({"url": "about:blank"}));
        self.send("Page.navigate", json!({"url": address}));
        self.value("reading.progress === 1 || null");
    }

    /// Presses each of some keys, which have spaces between them.
    pub fn press(&mut self, keys: &str) {
        for key in keys.split(' ') {
            self.send(
                "Input.dispatchKeyEvent",
                json!({"type": "keyDown", "key": key}),
            );
            self.value("true");
        }
    }

    /// Puts text in the filter, as a user does.
    pub fn filter(&mut self, text: &str) {
        // In the filter, this key would be text.
        self.value("(document.activeElement.blur(), true)");
        self.press("/");
        self.send("Input.insertText", json!({"text": text}));
        self.expect("view.filter", json!(text));
    }

    /// Presses the mouse at one point, and lets go at another. Each is an expression for `[x, y]`.
    pub fn drag(&mut self, from: &str, to: &str) {
        let (from, to) = (self.value(from), self.value(to));
        for (kind, at, buttons) in [
            ("mousePressed", &from, 1),
            ("mouseMoved", &to, 1),
            ("mouseReleased", &to, 0),
        ] {
            let event = json!({"type": kind, "x": at[0], "y": at[1], "button": "left", "buttons": buttons, "clickCount": 1});
            self.send("Input.dispatchMouseEvent", event);
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let group = rustix::process::Pid::from_child(&self.child);
        if std::thread::panicking() {
            let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        }
        // It ends when its pipe closes, which this does first.
        let _ = self.child.wait();
    }
}
