//! What the collector and the patcher say to each other, through two pipes.

use crate::Choice;
use borsh::{BorshDeserialize, BorshSerialize};
use std::io::{self, Write};

/// The collector's first message.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct Setup {
    pub choice: Choice,
    /// These four are for each agent's `Module`.
    pub segment: u32,
    pub cookie: u32,
    pub door: u32,
    pub network: u32,
    /// By number, the word of each system call's events. It is empty unless they are recorded.
    pub syscall_words: Vec<u32>,
    /// The same for the end of a call whose number is not constant.
    pub any_syscall: u32,
}

/// The collector's later messages. When they end, the patcher puts all code back.
#[derive(BorshSerialize, BorshDeserialize)]
pub enum Order {
    /// Follow this process into the command that it is about to run.
    Launch { pid: u32 },
    /// Patch this running process.
    Attach { pid: u32 },
    /// Deal with a thread that waits, given one of the `ERRAND_` constants.
    Errand { tid: u32, errand: u32 },
    /// Answers the latest question. For a table, this is the table with its slots filled in.
    Answer(Result<Vec<u8>, String>),
}

/// The patcher's messages. It asks one question at a time.
#[derive(BorshSerialize, BorshDeserialize)]
pub enum Report {
    /// A launch can go ahead, or an attach is complete; or why not.
    Ready(Result<(), String>),
    /// The patcher has begun to follow a thread into a new program, or has let it go.
    Following { tid: u32, has_ended: bool },
    /// The thread can go on.
    EndErrand { tid: u32 },
    /// A question: add this table of names, of a file that thread `tid` has, to the catalog.
    Table {
        tid: u32,
        path: String,
        build_id: Option<String>,
        table: Vec<u8>,
    },
    /// A question: add a record to the queue, for the first thread of a program that is starting.
    Record(Record),
}

/// As the collector's `Message`.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct Record {
    pub kind: u32,
    pub pid: u32,
    pub cpu: u32,
    pub word: u32,
    pub place: u64,
    pub thread_pointer: u64,
}

/// Sends a message in one write.
pub fn send(pipe: &mut impl Write, message: &impl BorshSerialize) -> io::Result<()> {
    pipe.write_all(&borsh::to_vec(message)?)
}
