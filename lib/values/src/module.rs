//! An ELF file, and what can be known about its functions' values.

use crate::code::{Code, Fate};
use crate::dwarf::{Compiler, Evidence, Function, Info};
use crate::file::Files;
use crate::libc;
use crate::machine::Machine;
use crate::plan::{Knowledge, Planned, plan};
use crate::request::Request;
use crate::signature::{Origin, Place};
use crate::symbols::{Change, Symbol, Symbols};
use anyhow::{Context, Result};
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

/// Through how many callers that only return it a result is followed.
const RESULT_DEPTH: u8 = 2;
const MAX_RETURNING_CALLERS: usize = 4;

/// An executable or library, with its debug information, which is read when it is first needed.
pub struct Module {
    machine: Machine,
    files: Option<Files>,
    is_libc: bool,
    symbols: OnceLock<Symbols>,
    info: OnceLock<Result<Info>>,
    code: OnceLock<Code>,
}

/// A function of a module.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    /// Its symbol, not demangled.
    pub symbol: &'a str,
    /// A static function's file, or nothing.
    pub source: &'a str,
    /// Its address in the file. Without one, it is found by its symbol and source.
    pub address: Option<u64>,
}

impl Module {
    /// Opens the file at `path`. Separate debug files are sought under `root`, which is
    /// where the process's file system is seen: `/` or `/proc/PID/root`.
    pub fn open(path: &Path, root: &Path) -> Result<Self> {
        let open = || {
            let files = Files::open(path, root)?;
            let machine = files.module.read(|elf, _| Machine::of(elf))?;
            let name = files.path.file_name().unwrap_or_default().to_string_lossy();
            anyhow::Ok(Self {
                is_libc: libc::is_library(&name),
                files: Some(files),
                ..Self::without_file(machine)
            })
        };
        open().with_context(|| format!("can't read {}", path.display()))
    }

    /// A module of which only `argN` and `ret`, with forms, can be asked.
    pub fn without_file(machine: Machine) -> Self {
        Self {
            machine,
            files: None,
            is_libc: false,
            symbols: OnceLock::new(),
            info: OnceLock::new(),
            code: OnceLock::new(),
        }
    }

    /// What to capture for `function`. The requests are merged, and no label is repeated.
    pub fn recipe(&self, function: &Target, requests: &[&Request]) -> Planned {
        let listed = self
            .is_libc
            .then(|| libc::signature(self.machine, function.symbol));
        let from_table =
            (listed.flatten()).map(|it| plan(self.machine, &Knowledge::Typed(it), requests));
        let from_dwarf = || plan(self.machine, &self.knowledge(function), requests);
        match from_table {
            Some(planned) if planned.mistakes.is_empty() => planned,
            // The table has no members of structs, and the library's own DWARF may.
            Some(planned) => Some(from_dwarf())
                .filter(|it| it.mistakes.is_empty())
                .unwrap_or(planned),
            None => from_dwarf(),
        }
    }

    fn symbols(&self) -> &Symbols {
        let read = || self.files.as_ref().map(Symbols::read).unwrap_or_default();
        self.symbols.get_or_init(read)
    }

    fn code(&self) -> &Code {
        self.code.get_or_init(|| match (&self.files, self.machine) {
            (Some(files), Machine::X86_64) => Code::read(&files.module, self.symbols()),
            _ => Code::default(),
        })
    }

    /// The debug information, or why there is none and the cure.
    fn info(&self) -> Result<&Info, String> {
        let files =
            (self.files.as_ref()).ok_or("the file with its debug information is not at hand")?;
        let name = files.path.file_name().unwrap_or_default().to_string_lossy();
        match self.info.get_or_init(|| Info::read(files)) {
            Ok(info) if info.is_empty() => Err(format!(
                "{name} has no debug information; build it with -g, install its -dbgsym package"
            )),
            Ok(info) => Ok(info),
            Err(error) => Err(format!(
                "the debug information of {name} can't be read, as {error:#}; install it again"
            )),
        }
    }

    fn knowledge(&self, target: &Target) -> Knowledge<'_> {
        let untyped = |why: String, is_exception, change| Knowledge::Untyped {
            why,
            is_exception,
            doubt: (change > Change::Promoted).then_some(
                "it is the compiler's own version of a function, with its own convention",
            ),
        };
        let change = Change::of(target.symbol);
        let info = match self.info() {
            Ok(info) => info,
            Err(why) => return untyped(why, false, change),
        };
        let missing = || "the debug information doesn't describe it; build its file with -g".into();
        let Some(address) = target.address.or_else(|| self.address_of(info, target)) else {
            let why =
                "its symbol is missing, or is not the only one of its name and file; rename it";
            return untyped(why.into(), true, change);
        };
        let witness = Witness::new(self, address, change, RESULT_DEPTH);
        let signature = match Function::find(info, address, target.symbol) {
            _ if witness.change == Change::Fragment => {
                let why = "it is a thunk or a fragment; name the function itself";
                return untyped(why.into(), true, witness.change);
            }
            Ok(function) => function.and_then(|it| it.signature(self.machine, &witness)),
            Err(path) => {
                let path = path.display();
                let why = format!("its debug information was in {path}; build that again");
                return untyped(why, true, witness.change);
            }
        };
        signature.map_or_else(
            || untyped(missing(), true, witness.change),
            Knowledge::Typed,
        )
    }

    /// Narrows the symbols of a name down to one, by ever closer tests of their files.
    fn address_of(&self, info: &Info, target: &Target) -> Option<u64> {
        let is_named = |it: &Component| matches!(it, Component::Normal(_));
        let source: PathBuf = Path::new(target.source)
            .components()
            .filter(is_named)
            .collect();
        let is_in_source = |symbol: &Symbol| {
            let function = Function::find(info, symbol.address, target.symbol)
                .ok()
                .flatten();
            function.is_some_and(|it| it.source().ends_with(&source))
        };
        let tests: [&dyn Fn(&Symbol) -> bool; 3] = [
            &|it| it.is_local != target.source.is_empty(),
            &|it| Path::new(&*it.source).file_name() == source.file_name(),
            &is_in_source,
        ];
        let mut candidates = self.symbols().named(target.symbol);
        candidates.dedup_by_key(|symbol| symbol.address);
        for test in tests {
            if candidates.len() > 1 && candidates.iter().any(|it| test(it)) {
                candidates.retain(|it| test(it));
            }
        }
        (candidates.len() == 1).then(|| candidates[0].address)
    }
}

/// Answers questions about one function from the module's symbols and code.
struct Witness<'a> {
    module: &'a Module,
    address: u64,
    change: Change,
    depth: u8,
}

impl<'a> Witness<'a> {
    fn new(module: &'a Module, address: u64, least: Change, depth: u8) -> Self {
        let symbols = module.symbols().at(address).iter();
        let change = symbols
            .map(|it| Change::of(&it.name))
            .fold(least, Change::max);
        Self {
            module,
            address,
            change,
            depth,
        }
    }

    /// Whether the function around `address` is known to return something in `register`.
    fn returns_in(&self, address: u64, register: u8) -> Option<bool> {
        let module = self.module;
        let symbol = module.symbols().covering(address)?;
        let witness = Self::new(
            module,
            symbol.address,
            Change::None,
            self.depth.checked_sub(1)?,
        );
        let function = Function::find(module.info().ok()?, symbol.address, &symbol.name).ok()??;
        let result = function.signature(module.machine, &witness)?.result;
        Some(result.place == Place::whole(Origin::Register(register), 8))
    }
}

impl Evidence for Witness<'_> {
    fn symbols(&self) -> &[Symbol] {
        self.module.symbols().at(self.address)
    }

    fn change(&self) -> Change {
        self.change
    }

    fn is_address_taken(&self) -> bool {
        self.module.code().is_address_taken(self.address)
    }

    fn reads_argument(&self, register: u8) -> bool {
        self.module.code().reads_argument(self.address, register)
    }

    fn reads_stack(&self, offset: i64, size: u64) -> bool {
        let bytes = offset..offset.saturating_add_unsigned(size);
        self.module.code().reads_stack(self.address, bytes)
    }

    fn is_result_used(&self, register: u8, compiler: Compiler) -> bool {
        let code = self.module.code();
        let size = self.symbols().first().map_or(0, |symbol| symbol.size);
        if compiler == Compiler::Gcc && !code.writes(self.address, size, register) {
            return false;
        }
        let mut returning = Vec::new();
        for fate in code.fates(self.address, register) {
            match fate {
                Fate::Read => return true,
                Fate::Returned(caller) => returning.push(caller),
            }
        }
        let mut returning = returning.into_iter().take(MAX_RETURNING_CALLERS);
        returning.any(|caller| self.returns_in(caller, register) == Some(true))
    }
}
