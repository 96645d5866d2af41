//! Lines in the layout of Solaris truss.

use super::findings::{Argument, Named, Place};
use super::pending::{Exec, Pending};
use super::{Line, Outcome, What};
use crate::cli::Columns;
use crate::functions::{FunctionEvent, Passage};
use crate::live::Role;
use crate::session::call_name;
use std::fmt::{self, Write};
use std::time::Duration;
use trtools_format::events::one_line;
use trtools_probe::procfs::Disposition;
use trtools_probe::syscalls::{Bytes, Value, errno_name, signal_code_name, signal_name};
use trtools_probe::{Call, Signal, Status};

const RESULT_COLUMN: usize = 48;
const TAB: usize = 8;
const BYTES_A_ROW: usize = 32;

/// The first line with `-d`.
pub fn base_time(since_1970: Duration) -> String {
    let (seconds, micros) = (since_1970.as_secs(), since_1970.subsec_micros());
    let date = tz::UtcDateTime::from_timespec(seconds as i64, 0).map_or(String::new(), |it| {
        let (year, month, day) = (it.year(), it.month(), it.month_day());
        let (hour, minute, second) = (it.hour(), it.minute(), it.second());
        format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
    });
    format!("Base time stamp:  {seconds}.{micros:06}  [ {date} UTC ]\n")
}

pub fn write(line: &Line, columns: Columns, out: &mut String) -> fmt::Result {
    let mut writer = Writer { line, columns, out };
    match line.what {
        What::Call {
            call,
            outcome,
            elapsed,
        } => writer
            .call(call, outcome, elapsed)
            .and_then(|()| writer.findings()),
        What::Function(event) => writer.function(event),
        What::Born(call) => {
            let start = writer.begin(Some(Duration::ZERO))?;
            write!(writer.out, "{}()", call_name(&call))?;
            writer.pad_to_result(start);
            let role = if line.pid == line.tid {
                "child"
            } else {
                "new thread"
            };
            writeln!(writer.out, "(returning as {role} ...) = 0")
        }
        What::Signal {
            signal,
            disposition,
            interrupted,
        } => writer
            .signal(signal, disposition, interrupted)
            .and_then(|()| writer.findings()),
        What::Stopped(signal) => writer.note(format_args!("Stopped by {}", SignalText(signal))),
        What::Continued => writer.note(format_args!("Continued")),
        What::Ended(Status::Code(_)) => Ok(()),
        What::Ended(Status::Killed { signal, core }) => {
            let core = if core { ", core dumped" } else { "" };
            writer.note(format_args!(
                "*** process killed by {}{core} ***",
                SignalText(signal)
            ))
        }
    }
}

struct SignalText(i32);

impl fmt::Display for SignalText {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "signal #{}, {}",
            self.0,
            signal_name(self.0).unwrap_or_default()
        )
    }
}

struct Writer<'a> {
    line: &'a Line<'a>,
    columns: Columns,
    out: &'a mut String,
}

impl Writer<'_> {
    /// Begins a line of detail under another. It shows the process and thread, but no times.
    fn begin_detail(&mut self) -> fmt::Result {
        let start = self.out.len();
        if self.columns.pid {
            write!(self.out, "{}", self.line.pid)?;
        }
        if self.columns.tid || self.line.is_threaded {
            write!(self.out, "/{}", self.line.tid)?;
        }
        if self.out.len() > start {
            self.out.push(':');
            self.pad(TAB - (self.out.len() - start) % TAB);
        }
        Ok(())
    }

    /// Begins a line, and gives the place where its own text starts.
    fn begin(&mut self, elapsed: Option<Duration>) -> Result<usize, fmt::Error> {
        self.begin_detail()?;
        for (is_shown, time) in [
            (self.columns.time, Some(self.line.time)),
            (self.columns.delta, Some(self.line.delta)),
            (self.columns.elapsed, elapsed),
        ] {
            match time {
                _ if !is_shown => {}
                Some(time) => write!(
                    self.out,
                    "{:2}.{:06} ",
                    time.as_secs(),
                    time.subsec_micros()
                )?,
                None => self.pad(" 0.000000 ".len()),
            }
        }
        Ok(self.out.len())
    }

    fn pad(&mut self, blanks: usize) {
        self.out.extend(std::iter::repeat_n(' ', blanks));
    }

    fn pad_to_result(&mut self, start: usize) {
        let width = self.out[start..].chars().count();
        self.pad(RESULT_COLUMN.saturating_sub(width).max(1));
    }

    fn note(&mut self, text: fmt::Arguments) -> fmt::Result {
        self.begin(None)?;
        writeln!(self.out, "    {text}")
    }

    fn list(&mut self, items: impl Iterator<Item = impl fmt::Display>) -> fmt::Result {
        for (index, item) in items.enumerate() {
            write!(self.out, "{}{item}", if index == 0 { "" } else { ", " })?;
        }
        Ok(())
    }

    fn call(&mut self, call: &Pending, outcome: Outcome, elapsed: Duration) -> fmt::Result {
        let start = self.begin(Some(elapsed))?;
        write!(self.out, "{}(", call_name(&call.call))?;
        let findings = self.line.findings;
        match call.arguments() {
            Some(arguments) => self.list(arguments.map(|(index, value)| Argument {
                value,
                index,
                findings,
            }))?,
            None => self.list(call.registers().map(|register| format!("0x{register:X}")))?,
        }
        self.out.push(')');
        if let (Outcome::Returned(_), Some(exec)) = (outcome, &call.exec) {
            return self.exec(exec);
        }
        if outcome != Outcome::Final {
            self.pad_to_result(start);
        }
        match outcome {
            Outcome::Returned(result) => match findings.with_role(Role::Result).next() {
                Some(descriptor) => write!(self.out, "= {}", Named(descriptor))?,
                None => write!(self.out, "= {}", call.result(result))?,
            },
            Outcome::Failed(errno) => {
                write!(self.out, "Err#{errno}")?;
                self.out
                    .extend(errno_name(errno).into_iter().flat_map(|name| [" ", name]));
                self.out
                    .extend(findings.is_injected.then_some(" (injected)"));
            }
            Outcome::Sleeping => self.out.push_str("(sleeping...)"),
            Outcome::Unfinished => self.out.push_str("(unfinished)"),
            Outcome::Final => {}
        }
        self.out.push('\n');
        for (position, structure) in call.structures() {
            self.structure(position, structure)?;
        }
        for row in call.data.iter().flat_map(|data| data.chunks(BYTES_A_ROW)) {
            self.begin_detail()?;
            self.pad(2);
            Bytes::in_columns(row, self.out)?;
            self.out.push('\n');
        }
        Ok(())
    }

    /// The descriptors that a call waits for, and the stack.
    fn findings(&mut self) -> fmt::Result {
        let findings = self.line.findings;
        if findings.with_role(Role::Polled).next().is_some() {
            self.begin_detail()?;
            self.out.push_str("    fds: ");
            self.list(findings.with_role(Role::Polled).map(Named))?;
            self.out.push('\n');
        }
        let Some(stack) = &findings.stack else {
            return Ok(());
        };
        for frame in &stack.frames {
            self.begin_detail()?;
            writeln!(self.out, "      > {}", Place(frame))?;
        }
        if stack.is_cut {
            self.begin_detail()?;
            writeln!(self.out, "      > ..")?;
        }
        Ok(())
    }

    fn function(&mut self, event: &FunctionEvent) -> fmt::Result {
        /// Indentation stops growing here, or deep recursion would make the output quadratic.
        const MAX_LEVELS: usize = 100;
        self.begin(None)?;
        self.pad(2 * event.depth.min(MAX_LEVELS));
        let (library, name) = (
            one_line(&event.function.library),
            one_line(&event.function.name),
        );
        match event.passage {
            Passage::Entered(arguments) => {
                write!(self.out, "-> {library}:{name}(")?;
                self.list(arguments.iter().map(|argument| format!("{argument:#x}")))?;
                writeln!(self.out, ")")
            }
            Passage::Returned(result) => {
                write!(self.out, "<- {library}:{name}() = ")?;
                // An `int` leaves the upper half of the register empty.
                match u32::try_from(result).map_or(result as i64, |low| (low as i32).into()) {
                    small @ -65535..=65535 => writeln!(self.out, "{small}"),
                    _ => writeln!(self.out, "{result:#x}"),
                }
            }
            Passage::Abandoned => writeln!(self.out, "<- {library}:{name}() (abandoned)"),
        }
    }

    fn structure(&mut self, position: usize, structure: &Value) -> fmt::Result {
        self.begin_detail()?;
        write!(self.out, "    arg{position}:")?;
        match structure {
            Value::Record(members) => (members.iter())
                .try_for_each(|(name, value)| write!(self.out, " {name}={value}"))?,
            other => write!(self.out, " {other}")?,
        }
        writeln!(self.out)
    }

    fn exec(&mut self, exec: &Exec) -> fmt::Result {
        writeln!(self.out, "  argc = {}", exec.count)?;
        for (label, strings) in [(" argv:", &exec.arguments), (" envp:", &exec.environment)] {
            let Some(strings) = strings else { continue };
            self.begin_detail()?;
            self.out.push_str(label);
            for text in strings {
                let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte);
                match !text.bytes.is_empty() && text.bytes.iter().all(is_plain) {
                    true => write!(self.out, " {}", String::from_utf8_lossy(&text.bytes))?,
                    false => write!(self.out, " {text}")?,
                }
            }
            self.out.push('\n');
        }
        Ok(())
    }

    fn signal(
        &mut self,
        signal: Signal,
        disposition: Disposition,
        call: Option<Call>,
    ) -> fmt::Result {
        let place = call.map_or(String::new(), |call| format!(", in {}()", call_name(&call)));
        let fate = super::disposition_name(disposition);
        self.note(format_args!(
            "Received {}{place} [{fate}]",
            SignalText(signal.number)
        ))?;
        self.begin_detail()?;
        let name = signal_name(signal.number).unwrap_or_default();
        match signal_code_name(signal.number, signal.code) {
            Some(code) => write!(self.out, "      siginfo: {name} {code}")?,
            None => write!(self.out, "      siginfo: {name} code={}", signal.code)?,
        }
        if let Some((pid, uid)) = signal.sender {
            write!(self.out, " pid={pid} uid={uid}")?;
        }
        if let Some(address) = signal.address {
            write!(self.out, " addr={}", Value::Address(address))?;
        }
        writeln!(self.out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_base_time_has_the_date_that_date_prints() {
        for (seconds, date) in [
            (0, "1970-01-01 00:00:00"),
            (951_868_799, "2000-02-29 23:59:59"),
            (1_735_646_400, "2024-12-31 12:00:00"),
            (4_107_542_400, "2100-03-01 00:00:00"),
        ] {
            assert!(
                base_time(Duration::from_secs(seconds)).contains(date),
                "{date}"
            );
        }
    }
}
