//! The text of descriptors and of stack frames.

use crate::live::{Descriptor, Findings, Frame, Role};
use std::fmt::{self, Display, Formatter};
use trtools_format::events::one_line;
use trtools_probe::syscalls::Value;

/// A descriptor with its file: `3</etc/passwd>`.
pub struct Named<'a>(pub &'a Descriptor);

impl Display for Named<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let Descriptor {
            fd,
            name,
            is_socket,
            ..
        } = self.0;
        match *fd {
            libc::AT_FDCWD => out.write_str("AT_FDCWD")?,
            _ => fd.fmt(out)?,
        }
        if *is_socket {
            return write!(out, "<{}>", String::from_utf8_lossy(&name.bytes));
        }
        // A path is escaped as text is, and so are the brackets that stand for its quotes.
        let quoted = name.to_string().replace('<', "\\074").replace('>', "\\076");
        write!(out, "<{}>", &quoted[1..quoted.len() - 1])
    }
}

/// A call's argument, with the files of the descriptors in it.
pub struct Argument<'a> {
    pub value: &'a Value,
    pub index: usize,
    pub findings: &'a Findings,
}

impl Display for Argument<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        if let Some(descriptor) = self.findings.with_role(Role::Argument(self.index)).next() {
            return Named(descriptor).fmt(out);
        }
        let mut pair = self.findings.with_role(Role::Pair(self.index)).map(Named);
        match pair.next().zip(pair.next()) {
            Some((first, second)) => write!(out, "[{first}, {second}]"),
            None => self.value.fmt(out),
        }
    }
}

/// A frame, as trpid writes it: ``libc.so.6`write+0x10``.
pub struct Place<'a>(pub &'a Frame);

impl Display for Place<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let Self(frame) = self;
        if let Some(module) = &frame.module {
            write!(out, "{}`", one_line(module))?;
        }
        match &frame.function {
            Some((name, offset)) => write!(out, "{}+{offset:#x}", one_line(name)),
            None => write!(out, "{:#x}", frame.address_in_file.unwrap_or(frame.address)),
        }
    }
}
