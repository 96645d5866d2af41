//! Takes a firing's lines to the output, or to the file that `freopen` named.

use super::destructive::{self, Errand};
use crate::print::{Line, Page};
use crate::{Options, Probe, ProbeId};
use std::fs::File;
use std::io::{self, Write};

pub struct Printer<'a> {
    pub page: &'a mut Page,
    pub out: &'a mut dyn Write,
    /// If there is one, it takes the place of `out`.
    pub reopened: &'a mut Option<File>,
    pub probe: &'a dyn Fn(ProbeId) -> &'a Probe,
}

impl Printer<'_> {
    pub fn write(&mut self, lines: &[Line], options: &Options) -> io::Result<()> {
        let out: &mut dyn Write = match self.reopened {
            Some(file) => file,
            None => self.out,
        };
        self.page.write(out, lines, self.probe, options)
    }

    /// Runs an errand after the output so far. Gives a message if it fails.
    pub fn run(&mut self, errand: Errand) -> io::Result<Option<String>> {
        self.out.flush()?;
        let (what, text, result) = match errand {
            Errand::System(command) => ("run", command.clone(), destructive::system(&command)),
            Errand::Reopen(path) => {
                let open = || File::options().append(true).create(true).open(&path);
                let file = (!path.is_empty()).then(open).transpose();
                ("open", path, file.map(|file| *self.reopened = file))
            }
        };
        Ok((result.err()).map(|cause| format!("cannot {what} {}: {cause}", text.display())))
    }
}
