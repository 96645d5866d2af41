//! The plan of each module's file, made once however many processes load it.

use crate::probes::module::Module;
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;
use trtools_patch::{NOTICED, Passage, Placement, Plan};

/// A plan, and the indexes of its points.
pub struct Planned {
    pub plan: Plan,
    /// By function.
    pub points_of: Vec<Vec<usize>>,
    /// By system call: the one before it, and the one after.
    pub around_calls: Vec<[Option<usize>; 2]>,
    /// The one at the loader's function for debuggers.
    pub loader: Option<usize>,
    /// The bytes of the file that each edit changes, and its site, in order of address.
    edited: OnceCell<Vec<(Range<u64>, u32)>>,
}

/// A file's device, inode, size and time of change.
type Identity = (u64, u64, u64, i64, i64);

#[derive(Default)]
pub struct Plans(FxHashMap<Identity, Result<Rc<Planned>, String>>);

impl Plans {
    pub fn of(&mut self, module: &Module, tid: u32) -> Result<Rc<Planned>, String> {
        let Some(file) = module.open(tid) else {
            return Planned::new(&module.code(tid));
        };
        let mut file = file.map_err(|cause| cause.to_string())?;
        let it = file.metadata().map_err(|cause| cause.to_string())?;
        let identity = (it.dev(), it.ino(), it.size(), it.mtime(), it.mtime_nsec());
        let plan = || {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)
                .map_err(|cause| cause.to_string())?;
            Planned::new(&bytes)
        };
        self.0.entry(identity).or_insert_with(plan).clone()
    }
}

impl Planned {
    fn new(elf: &[u8]) -> Result<Rc<Self>, String> {
        let plan = trtools_patch::plan_probes(elf).map_err(|why| format!("{why:#}"))?;
        let mut points_of = vec![Vec::new(); plan.functions.len()];
        let (mut around_calls, mut loader) = (vec![[None; 2]; plan.syscalls.len()], None);
        for (index, point) in plan.points.iter().enumerate() {
            match point.passage {
                Passage::Entry(function)
                | Passage::LateEntry(function)
                | Passage::SideEntry(function)
                | Passage::Return(function)
                | Passage::TailCall(function)
                | Passage::Jump(function) => points_of[function].push(index),
                Passage::BeforeSyscall(call) => around_calls[call][0] = Some(index),
                Passage::AfterSyscall(call) => around_calls[call][1] = Some(index),
                Passage::Notice(notice) if NOTICED[notice] == "_dl_debug_state" => {
                    loader = Some(index)
                }
                Passage::Notice(_) => {}
            }
        }
        let edited = OnceCell::new();
        Ok(Rc::new(Self {
            plan,
            points_of,
            around_calls,
            loader,
            edited,
        }))
    }

    /// The index of the function that begins at this address in the file.
    pub fn function_at(&self, address: u64) -> Option<usize> {
        (self.plan.functions)
            .binary_search_by_key(&address, |it| it.address)
            .ok()
    }

    pub fn has_syscall_at(&self, address: u64) -> bool {
        (self.plan.syscalls)
            .binary_search_by_key(&address, |it| it.address)
            .is_ok()
    }

    /// The sites that move or change the instruction at this address in the file.
    pub fn sites_at(&self, address: u64) -> impl Iterator<Item = u32> {
        /// An edit of a jump's or a call's target begins at most this far into it.
        const LONGEST_OPCODE: u64 = 2;
        let nowhere = Placement::default();
        let edited = self.edited.get_or_init(|| {
            let of_site = |site| {
                (self.plan.edits(site, &nowhere).into_iter()).map(move |it| (it.range(), site))
            };
            let mut all = Vec::from_iter((0..self.plan.sites.len() as u32).flat_map(of_site));
            all.sort_unstable_by_key(|it| it.0.start);
            all
        });
        let later = &edited[edited.partition_point(|it| it.0.end <= address)..];
        let is_aim = |range: &Range<u64>| matches!(range.end - range.start, 1 | 4);
        let near = later
            .iter()
            .take_while(move |it| it.0.start <= address + LONGEST_OPCODE);
        let changing = near.filter(move |it| it.0.start <= address || is_aim(&it.0));
        let moving = self.plan.copy_of(address, &nowhere);
        changing.map(|it| it.1).chain(moving.map(|it| it.0))
    }
}
