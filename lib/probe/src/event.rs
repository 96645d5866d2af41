//! What a tracer reports.

use crate::Memory;

/// Why [`Tracer::next`](crate::Tracer::next) returned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wake {
    /// Something happened to a traced thread.
    Event(Event),
    /// The time given to [`Tracer::set_timer`](crate::Tracer::set_timer) has come.
    Timer,
    /// This process got a signal named to [`Tracer::catch`](crate::Tracer::catch).
    Signal {
        /// Which one.
        number: i32,
        /// The process that sent it; 0 for the kernel or the terminal.
        sender: u32,
    },
    /// A [`Waker`](crate::Waker) was used.
    Woken,
    /// Nothing is traced any more.
    Finished,
}

/// Something that happened to a thread, which waits until the tracer goes on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Event {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// What happened.
    pub kind: Kind,
}

impl Event {
    /// The thread's memory.
    pub fn memory(&self) -> Memory {
        Memory::of(self.tid)
    }
}

/// The things that happen to a thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// The first stop of a thread that is new or was attached to.
    Started {
        /// The thread that created it, if that was seen.
        parent: Option<u32>,
    },
    /// A system call begins.
    SyscallEntry(Call),
    /// A system call whose entry was reported has ended.
    SyscallExit {
        /// The call, as it was at entry.
        call: Call,
        /// -4095 to -1 is a negated error number, the kernel's `ERESTART*` among them.
        result: i64,
    },
    /// A signal is about to be delivered.
    Signal(Signal),
    /// Job control has stopped the thread.
    Stopped {
        /// The signal that did it.
        signal: i32,
    },
    /// A stopped thread goes on.
    Continued,
    /// The thread has made another, whose [`Kind::Started`] comes later.
    Spawned {
        /// The new thread's id.
        child: u32,
        /// Whether it belongs to the same process.
        thread: bool,
    },
    /// A new program is loaded, and the process's other threads are gone.
    Exec {
        /// The id of the thread that called `execve`; it now has the process's.
        former_tid: u32,
    },
    /// The thread has ended.
    Exited {
        /// How.
        status: Status,
        /// Whether its process has ended with it.
        last: bool,
    },
}

/// A system call's number and arguments.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Call {
    /// The table of system calls that its number belongs to.
    pub abi: Abi,
    /// The number.
    pub number: u64,
    /// The argument registers.
    pub args: [u64; 6],
    /// The address after the calling instruction.
    pub ip: u64,
    /// The stack pointer.
    pub sp: u64,
}

impl Call {
    /// An x86_64 call of which only the number is known, for looking it up.
    pub fn numbered(number: u64) -> Self {
        Self {
            abi: Abi::X86_64,
            number,
            args: [0; 6],
            ip: 0,
            sp: 0,
        }
    }
}

/// The ways to call an x86_64 kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Abi {
    /// The native one.
    X86_64,
    /// 64-bit code with 32-bit pointers.
    X32,
    /// A 32-bit process, or `int $0x80`.
    I386,
}

/// A signal and its cause.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Signal {
    /// Which one.
    pub number: i32,
    /// Its `si_code`.
    pub code: i32,
    /// The process and user that sent it, or the child that a SIGCHLD is about.
    pub sender: Option<(u32, u32)>,
    /// The address of a fault.
    pub address: Option<u64>,
}

impl Signal {
    /// Whether the thread's own instruction raised it.
    pub(crate) fn is_fault(&self) -> bool {
        self.address.is_some()
    }
}

/// How a thread or process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It exited.
    Code(u8),
    /// A signal ended it.
    Killed {
        /// Which one.
        signal: i32,
        /// Whether it dumped core.
        core: bool,
    },
}

impl Status {
    /// The status as a shell gives it.
    pub fn as_shell(self) -> u8 {
        match self {
            Self::Code(code) => code,
            Self::Killed { signal, .. } => 128 + signal as u8,
        }
    }
}
