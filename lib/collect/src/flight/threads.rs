//! What a snapshot must know of threads and programs, and can't learn from events alone.

use crate::reception::{Newcomer, may_be_running};
use crate::recorder::own_name_of_thread;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use trtools_format::names::SWITCHES_STACKS;
use trtools_replay::pairing::{Image, ThreadId};

/// What is remembered of a thread.
#[derive(Clone, Default)]
pub struct Life {
    /// Its own name, if it has one.
    pub name: Option<String>,
    /// The time of its first event, if that is known.
    pub began: Option<u64>,
    /// A time by which it had ended.
    pub ended: Option<u64>,
}

#[derive(Default)]
pub struct Threads {
    images: FxHashMap<u32, Image>,
    /// Stands for a program that never introduced itself.
    pub unknown_image: Image,
    running: FxHashMap<ThreadId, Life>,
    /// The same threads, by process, thread and image.
    in_order: BTreeSet<(u32, u32, u32)>,
    /// Names that came before the thread was known to have begun: the newer, and the older.
    early_names: [FxHashMap<ThreadId, String>; 2],
    ended: FxHashMap<ThreadId, Life>,
    ended_in_order: VecDeque<ThreadId>,
    /// Threads often name themselves late, so each is asked again from time to time, the newest first.
    to_rename: VecDeque<ThreadId>,
}

impl Threads {
    pub fn image(&self, id: ThreadId) -> &Image {
        self.images.get(&id.image).unwrap_or(&self.unknown_image)
    }

    /// Notes that a module has joined. Returns the threads of the program that its process ran before.
    pub fn welcome(&mut self, id: ThreadId, new: &Newcomer) -> Vec<ThreadId> {
        let is_new = !self.images.contains_key(&id.image) && new.foreign_as.is_none();
        let image = self.images.entry(id.image).or_insert_with(|| Image {
            name: new.name.as_str().into(),
            switches_stacks: false,
            foreign: new.foreign_as.is_some(),
        });
        image.switches_stacks |= new.traits & SWITCHES_STACKS != 0;
        // The follower of system calls ends its threads, which have no image, by itself.
        let is_replaced =
            |old: &ThreadId| ![0, id.image].contains(&old.image) && !self.image(*old).foreign;
        match is_new {
            true => self.of_process(id.pid).filter(is_replaced).collect(),
            false => Vec::new(),
        }
    }

    /// Notes a name that a thread has been given. It may have ended, or have had no event yet.
    pub fn rename(&mut self, id: ThreadId, name: String) {
        match self.running.get_mut(&id) {
            Some(life) => life.name = Some(name),
            None => _ = self.early_names[0].insert(id, name),
        }
    }

    /// Notes a thread's first event. Without a `name`, the kernel is asked for one.
    pub fn begin(&mut self, id: ThreadId, time: Option<u64>, name: Option<String>) {
        let [newer, older] = self.early_names.each_mut().map(|names| names.remove(&id));
        let name = name.or(newer).or(older).or_else(|| self.ask_name(id));
        self.in_order.insert((id.pid, id.tid, id.image));
        self.running.entry(id).or_insert(Life {
            name,
            began: time,
            ended: None,
        });
        self.to_rename.push_front(id);
    }

    /// Notes that a thread had ended by `time`.
    pub fn end(&mut self, id: ThreadId, time: u64) {
        // A recording may see millions of threads, whose events have long left the ring.
        const REMEMBERED: usize = 100_000;
        let Some(life) = self.running.remove(&id) else {
            return;
        };
        self.in_order.remove(&(id.pid, id.tid, id.image));
        self.ended.insert(
            id,
            Life {
                ended: Some(time),
                ..life
            },
        );
        self.ended_in_order.push_back(id);
        if self.ended_in_order.len() > REMEMBERED {
            self.ended_in_order
                .pop_front()
                .map(|old| self.ended.remove(&old));
        }
    }

    pub fn running(&self) -> impl Iterator<Item = ThreadId> {
        self.running.keys().copied()
    }

    /// The running threads of a process, whatever their images.
    pub fn of_process(&self, pid: u32) -> impl Iterator<Item = ThreadId> {
        self.with_ids(pid, 0..=u32::MAX)
    }

    pub fn with_ids(&self, pid: u32, tids: RangeInclusive<u32>) -> impl Iterator<Item = ThreadId> {
        let found = self
            .in_order
            .range((pid, *tids.start(), 0)..=(pid, *tids.end(), u32::MAX));
        found.map(|&(pid, tid, image)| ThreadId { image, pid, tid })
    }

    pub fn is_running(&self, id: ThreadId) -> bool {
        self.running.contains_key(&id)
    }

    /// What is known of a thread that has events in the ring.
    pub fn life(&self, id: ThreadId, now: u64) -> Life {
        match (self.running.get(&id), self.ended.get(&id)) {
            (None, Some(life)) => life.clone(),
            (Some(life), _) => Life {
                name: self.ask_name(id).or_else(|| life.name.clone()),
                ..life.clone()
            },
            // Its start was overwritten while tracex was stopped.
            (None, None) => Life {
                name: (self.ask_name(id))
                    .or_else(|| self.early_names.iter().find_map(|it| it.get(&id)).cloned()),
                began: None,
                ended: (!self.image(id).foreign && !may_be_running(id)).then_some(now),
            },
        }
    }

    /// Asks some threads for their names again, and forgets programs that ended long ago.
    pub fn do_chores(&mut self) {
        const NAMES_AT_ONCE: usize = 64;
        const IMAGES: usize = 150_000;
        const EARLY_NAMES: usize = 50_000;
        if self.early_names[0].len() > EARLY_NAMES {
            self.early_names = [
                FxHashMap::default(),
                std::mem::take(&mut self.early_names[0]),
            ];
        }
        self.to_rename.retain(|id| self.running.contains_key(id));
        for _ in 0..NAMES_AT_ONCE.min(self.to_rename.len()) {
            let id = self.to_rename[0];
            self.to_rename.rotate_left(1);
            if let (name @ Some(_), Some(life)) = (self.ask_name(id), self.running.get_mut(&id)) {
                life.name = name;
            }
        }
        if self.images.len() > IMAGES {
            let ids = self.running.keys().chain(self.ended.keys());
            let in_use: FxHashSet<u32> = ids.map(|id| id.image).collect();
            self.images.retain(|image, _| in_use.contains(image));
        }
    }

    fn ask_name(&self, id: ThreadId) -> Option<String> {
        (!self.image(id).foreign).then(|| own_name_of_thread(id.pid, id.tid))?
    }
}
