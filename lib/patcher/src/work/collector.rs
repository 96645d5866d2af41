//! The collector, as the patcher sees it.

use super::lock;
use crate::link::{self, Report};
use anyhow::Result;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::sync::mpsc::Receiver;

type Answers = Receiver<Result<Vec<u8>, String>>;

pub struct Collector {
    reports: Mutex<File>,
    answers: Mutex<Answers>,
}

impl Collector {
    pub fn new(answers: Answers) -> io::Result<Self> {
        Ok(Self {
            // Standard output itself would be written a line at a time.
            reports: Mutex::new(io::stdout().as_fd().try_clone_to_owned()?.into()),
            answers: Mutex::new(answers),
        })
    }

    pub fn tell(&self, report: &Report) {
        // If the collector has gone, its orders end too.
        let _ = link::send(&mut *lock(&self.reports), report);
    }

    pub fn ask(&self, question: &Report) -> Result<Vec<u8>> {
        let answers = lock(&self.answers);
        self.tell(question);
        answers.recv()?.map_err(anyhow::Error::msg)
    }
}
