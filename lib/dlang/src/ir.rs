//! The typed intermediate form.
//!
//! No names or implicit conversions are left in it. Every expression yields 64
//! bits: an integer, extended by its sign, or an address. Strings, arrays and
//! structs go by address; the null string reads as empty. Every operation
//! states its own width, and every object has a size that is fixed here.
//! Operands are evaluated from left to right unless an expression says otherwise.

use crate::Description;
use crate::integer::{Int, Operator};
use crate::print::{Format, Scale};
use crate::source::Position;

/// A whole program.
#[derive(Debug, Default)]
pub struct Code {
    pub descriptions: Vec<Description>,
    pub clauses: Vec<Clause>,
    pub variables: Vec<Variable>,
    pub aggregations: Vec<Aggregation>,
    /// String constants, without their NUL.
    pub literals: Vec<Vec<u8>>,
    /// Operations on constants that overflow `int`. DTrace would keep 64 bits.
    pub overflows: std::collections::BTreeSet<Position>,
}

#[derive(Debug)]
pub struct Clause {
    /// Indices into [`Code::descriptions`].
    pub descriptions: std::ops::Range<usize>,
    pub predicate: Option<(Position, Expr)>,
    /// The statements. A clause that has none prints its probe's line.
    pub body: Vec<Statement>,
    pub reads_errno: bool,
}

#[derive(Debug)]
pub struct Statement {
    /// The action's number in its clause, from 1, for fault messages.
    pub number: usize,
    pub position: Position,
    pub expr: Expr,
    /// For an `if`, what runs when `expr` is not zero, and when it is.
    pub branches: Option<[Vec<Statement>; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Global,
    /// `self->`
    Thread,
    /// `this->`, which lasts for a firing.
    Clause,
}

#[derive(Debug)]
pub struct Variable {
    pub scope: Scope,
    /// The size of the variable, or of one element of an associative array.
    pub size: usize,
    /// Whether it is reached by [`Expr::Element`] and not [`Expr::Variable`].
    pub is_dynamic: bool,
}

/// An integer in memory, or a bit-field of one.
#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub int: Int,
    pub shift: u32,
    pub width: u32,
}

impl From<Int> for Cell {
    fn from(int: Int) -> Self {
        let (shift, width) = (0, int.bits());
        Self { int, shift, width }
    }
}

#[derive(Debug)]
pub enum Expr {
    Constant(u64),
    /// The address of one of [`Code::literals`].
    Literal(usize),
    /// The address of as many read-only zeros as any object has bytes.
    Zeros,
    /// The address of a global or clause-local variable.
    Variable(usize),
    /// The address of a thread-local variable, or of an associative array's
    /// element. An absent one is made if `create` is set, and is `Zeros` if
    /// not. One that holds only zeros when its statement ends is freed.
    Element {
        variable: usize,
        keys: Vec<Operand>,
        create: bool,
    },
    Builtin(Builtin),
    Load(Cell, Box<Expr>),
    /// Evaluates `value` and then `address`, and yields what was stored.
    Store {
        cell: Cell,
        address: Box<Expr>,
        value: Box<Expr>,
    },
    /// Like `Store`, but stores the old value combined with `value` in `int`.
    Update {
        cell: Cell,
        address: Box<Expr>,
        operator: Operator,
        int: Int,
        value: Box<Expr>,
        yields_old: bool,
    },
    /// Evaluates `from` and then `to`, and yields `to`. A string is cut to fit
    /// and padded with zeros.
    Copy {
        to: Box<Expr>,
        from: Box<Expr>,
        size: usize,
        is_string: bool,
    },
    Convert(Int, Box<Expr>),
    /// See [`Operator::apply`].
    Binary(Operator, Int, Box<[Expr; 2]>),
    /// A condition, and the two values of which only one is evaluated.
    Choose(Box<[Expr; 3]>),
    /// Evaluates each in turn, and yields the last.
    Sequence(Vec<Expr>),
    Call(Routine, Vec<Expr>),
    /// Runs an action. Its value means nothing.
    Action(Box<Action>),
}

impl Expr {
    /// Whether it is a constant which, as a condition, does not have this `truth`.
    pub fn is_never(&self, truth: bool) -> bool {
        matches!(self, Self::Constant(value) if (*value != 0) != truth)
    }
}

/// A value that is printed or used as a key.
#[derive(Debug)]
pub struct Operand {
    pub expr: Expr,
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Int(Int),
    String,
    /// An array or struct of this size.
    Bytes(usize),
    /// Text of any length, a line for each frame.
    Stack,
    /// The text that names an address.
    Symbol,
}

impl Shape {
    /// Whether values of both shapes can serve as the same key. Any two integer types can.
    pub fn suits(self, other: Self) -> bool {
        matches!((self, other), (Self::Int(_), Self::Int(_))) || self == other
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Int(_) => "an integer",
            Self::String => "a string",
            Self::Bytes(_) => "a struct or array",
            Self::Stack => "a stack",
            Self::Symbol => "a symbol",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Builtin {
    Argument(usize),
    Target,
    Pid,
    Tid,
    ParentPid,
    Uid,
    Gid,
    EffectiveUid,
    EffectiveGid,
    ArgumentCount,
    Cpu,
    Errno,
    Timestamp,
    CpuTimestamp,
    WallTimestamp,
    ProbeId,
    EnablingId,
    Caller,
    StackDepth,
    ExecName,
    ExecArguments,
    WorkingDirectory,
    ProbeProvider,
    ProbeModule,
    ProbeFunction,
    ProbeName,
}

/// The subroutines. Those that a script can call have their arguments in
/// `check/routines.rs`; optional ones are simply absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routine {
    Alloca,
    Bcopy,
    Copyin,
    Copyinstr,
    Copyinto,
    /// (address, most bytes): the string there, which ends with its object at the latest.
    Stringof,
    /// (string, string): -1, 0 or 1.
    Compare,
    Strlen,
    Strjoin,
    Strchr,
    Strrchr,
    Strstr,
    Strtok,
    Substr,
    Index,
    Rindex,
    Toupper,
    Tolower,
    Lltostr,
    Strtoll,
    Basename,
    Dirname,
    Cleanpath,
    /// (address family, address)
    InetNtop,
    /// (integer, its size)
    SwapBytes,
    Rand,
    Progenyof,
    /// (index into `uregs`)
    Register,
    /// (descriptor)
    File(FileFact),
    Ustack,
    Uaddr,
    Ufunc,
    Umod,
    Speculation,
}

/// What `fds[]` tells of an open file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileFact {
    Path,
    FileSystem,
    MountPoint,
    Offset,
    Flags,
}

/// `usize` fields are indices into [`Code::aggregations`] unless they say otherwise.
#[derive(Debug)]
pub enum Action {
    Trace(Operand),
    Tracemem {
        address: Expr,
        size: Expr,
        limit: Option<Expr>,
    },
    Printf(Format, Vec<Operand>),
    Aggregate {
        aggregation: usize,
        keys: Vec<Operand>,
        value: Expr,
        /// What a histogram's bucket grows by.
        weight: Expr,
    },
    Printa(Option<Format>, Vec<usize>),
    Clear(usize),
    Trunc(usize, Expr),
    Normalize(usize, Expr),
    /// `name=value`
    SetOption(String),
    Speculate(Expr),
    Commit(Expr),
    Discard(Expr),
    Exit(Expr),
    Destructive(Destructive),
}

/// The actions that need `-w`. The thread must be waiting at its probe while they run.
#[derive(Debug)]
pub enum Destructive {
    Raise(Expr),
    Chill(Expr),
    Copyout {
        from: Expr,
        to: Expr,
        size: Expr,
        is_string: bool,
    },
    System(Format, Vec<Operand>),
    Reopen(Format, Vec<Operand>),
}

#[derive(Debug)]
pub struct Aggregation {
    pub function: Function,
    pub keys: Vec<Shape>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Function {
    Count,
    Sum,
    Average,
    Minimum,
    Maximum,
    Deviation,
    Histogram(Scale),
}

/// The registers of `uregs[]`. The prelude's `R_` constants follow this order.
pub const REGISTERS: [&str; 24] = [
    "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15", "rip", "eflags", "cs", "ss", "ds", "es", "fs", "gs",
];

/// The address families of [`Routine::InetNtop`].
pub const AF_INET: u64 = 2;
pub const AF_INET6: u64 = 10;
