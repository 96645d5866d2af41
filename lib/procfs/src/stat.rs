//! `/proc/TID/stat`.

use std::time::Duration;

/// The unit of the times in a `stat` file.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// The content of a `stat` file.
pub struct Stat<'a> {
    /// The kernel's name for the thread.
    pub name: &'a [u8],
    /// The text of the fields that follow the name, which are numbered from 3.
    fields: &'a [u8],
}

impl<'a> Stat<'a> {
    /// Splits it into fields.
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let open = text.iter().position(|&byte| byte == b'(')?;
        let close = text.iter().rposition(|&byte| byte == b')')?;
        Some(Self {
            name: text.get(open + 1..close)?,
            fields: text.get(close + 2..)?,
        })
    }

    /// The field that has this number in proc(5).
    fn field(&self, place: usize) -> Option<u64> {
        number(self.fields, place - 3)
    }

    /// Whether the whole process has ended, and not only its first thread.
    pub fn has_process_ended(&self) -> bool {
        matches!(self.fields, [b'Z' | b'X', ..]) && self.field(20).is_none_or(|count| count <= 1)
    }

    /// The parent process; 0 for none.
    pub fn parent(&self) -> Option<u32> {
        self.field(4).map(|pid| pid as u32)
    }

    /// The process group; 0 if its leader is in another namespace.
    pub fn group(&self) -> Option<u32> {
        self.field(5).map(|id| id as u32)
    }

    /// The session; 0 if its leader is in another namespace.
    pub fn session(&self) -> Option<u32> {
        self.field(6).map(|id| id as u32)
    }

    /// The time spent outside the kernel.
    pub fn user_time(&self) -> Option<Duration> {
        Some(CLOCK_TICK * self.field(14)? as u32)
    }

    /// The time spent in the kernel.
    pub fn system_time(&self) -> Option<Duration> {
        Some(CLOCK_TICK * self.field(15)? as u32)
    }

    /// When it began, in clock ticks since the machine started.
    pub(crate) fn start_time(&self) -> Option<u64> {
        self.field(22)
    }

    /// The CPU that the thread last ran on.
    pub fn cpu(&self) -> Option<u32> {
        self.field(39).map(|cpu| cpu as u32)
    }

    /// The size of the environment, once `exec` has put it in place.
    pub(crate) fn environment_bytes(&self) -> Option<u64> {
        // The start of the code is the last of these that `exec` sets.
        let (code, start, end) = (self.field(26)?, self.field(50)?, self.field(51)?);
        (code != 0 && end != 0).then(|| end.saturating_sub(start))
    }
}

/// The number that is at `index` among space-separated `words`.
pub fn number(words: &[u8], index: usize) -> Option<u64> {
    let word = words.split(|&byte| byte == b' ').nth(index)?;
    str::from_utf8(word).ok()?.parse().ok()
}

/// The time that all threads of a process have spent outside the kernel.
pub fn user_time(pid: u32) -> Option<Duration> {
    read_stat(&format!("/proc/{pid}/stat"), |stat| stat.user_time())
}

/// A field of this process's own `stat`. It does not go by our id, which names
/// another process where `/proc` is that of an outer PID namespace.
pub fn own_stat<T>(field: impl FnOnce(&Stat) -> Option<T>) -> Option<T> {
    read_stat("/proc/self/stat", field)
}

pub(crate) fn read_stat<T>(path: &str, field: impl FnOnce(&Stat) -> Option<T>) -> Option<T> {
    field(&Stat::parse(&std::fs::read(path).ok()?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_other_fields() {
        let fields = Vec::from_iter((4..=52).map(|place: u32| place.to_string())).join(" ");
        let text = format!("7 (a) Z 1 (b) Z {fields}\n");
        let stat = Stat::parse(text.as_bytes()).unwrap();
        assert_eq!(stat.name, b"a) Z 1 (b");
        assert_eq!((stat.parent(), stat.cpu()), (Some(4), Some(39)));
        assert_eq!(stat.user_time(), Some(Duration::from_millis(140)));
        assert_eq!(stat.system_time(), Some(Duration::from_millis(150)));
        assert!(!stat.has_process_ended(), "it has 20 threads");
    }
}
