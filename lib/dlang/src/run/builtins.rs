//! The values of the built-in variables.

use super::evaluate::Evaluator;
use super::{Outcome, thread_facts};
use crate::Firing;
use crate::ir::Builtin;
use rustix::time::{ClockId, clock_gettime};
use trtools_procfs::Thread;

/// What is read at most once in a firing, so that all its clauses agree.
#[derive(Default)]
pub struct Moment {
    monotonic: Option<u64>,
    wall: Option<u64>,
    cpu_time: Option<u64>,
    cpu: Option<u32>,
}

/// The last `execname` that was read.
#[derive(Default)]
pub struct KnownName {
    /// The process, and the firing's epoch or else its number.
    key: Option<(u32, Result<u64, u64>)>,
    name: Vec<u8>,
}

impl Moment {
    /// The present, which takes the place of the time at which the probe fired.
    pub fn now() -> Self {
        Self {
            monotonic: Some(now(ClockId::Monotonic)),
            wall: Some(now(ClockId::Realtime)),
            ..Self::default()
        }
    }

    #[inline]
    pub fn timestamp(&mut self, firing: &dyn Firing) -> u64 {
        let read = || {
            firing
                .timestamp()
                .unwrap_or_else(|| now(ClockId::Monotonic))
        };
        *self.monotonic.get_or_insert_with(read)
    }

    pub fn cpu(&mut self, firing: &dyn Firing) -> u32 {
        let read = || Thread::new(firing.pid(), firing.tid()).cpu().unwrap_or(0);
        *self
            .cpu
            .get_or_insert_with(|| firing.cpu().unwrap_or_else(read))
    }
}

fn now(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

impl Evaluator<'_> {
    #[inline(never)]
    pub fn builtin(&mut self, builtin: Builtin) -> Outcome<u64> {
        let (firing, state, (id, probe)) = (&mut *self.firing, &mut *self.state, self.probe);
        let (pid, tid, moment) = (firing.pid(), firing.tid(), &mut state.moment);
        let thread = Thread::new(pid, tid);
        let mut string = |text: &[u8]| state.memory.new_string(text);
        Ok(match builtin {
            Builtin::Argument(index) => match self.arguments {
                Some(arguments) => arguments.get(index).copied().unwrap_or(0),
                None => firing.argument(index),
            },
            Builtin::Target => state.target.into(),
            Builtin::Pid => pid.into(),
            Builtin::Tid => tid.into(),
            Builtin::ParentPid => trtools_procfs::parent(pid).unwrap_or(0).into(),
            Builtin::Uid => thread_facts::ids(tid, "Uid")[0],
            Builtin::Gid => thread_facts::ids(tid, "Gid")[0],
            Builtin::EffectiveUid => thread_facts::ids(tid, "Uid")[1],
            Builtin::EffectiveGid => thread_facts::ids(tid, "Gid")[1],
            Builtin::ArgumentCount => thread_facts::argument_count(thread),
            Builtin::Cpu => moment.cpu(firing).into(),
            Builtin::Errno => firing.errno() as u64,
            Builtin::Timestamp => moment.timestamp(firing),
            Builtin::WallTimestamp => *moment.wall.get_or_insert_with(|| {
                let age = firing
                    .timestamp()
                    .map_or(0, |then| now(ClockId::Monotonic).saturating_sub(then));
                now(ClockId::Realtime) - age
            }),
            Builtin::CpuTimestamp => {
                *(moment.cpu_time).get_or_insert_with(|| thread_facts::cpu_time(thread))
            }
            Builtin::ProbeId => id.0.into(),
            Builtin::EnablingId => self.enabling.into(),
            Builtin::Caller => firing.stack(2).get(1).copied().unwrap_or(0),
            Builtin::StackDepth => firing.stack(state.options.language.max_frames).len() as u64,
            Builtin::ExecName => {
                let (known, key) = (
                    &mut state.known_name,
                    Some((pid, firing.epoch().ok_or(state.firings))),
                );
                if std::mem::replace(&mut known.key, key) != key {
                    known.name = Thread::new(pid, pid).name().unwrap_or_default();
                }
                string(&known.name)?
            }
            Builtin::ExecArguments => string(&thread_facts::arguments(thread))?,
            Builtin::WorkingDirectory => {
                let folder = thread.working_directory().unwrap_or_default();
                string(&thread_facts::path_bytes(folder))?
            }
            Builtin::ProbeProvider => string(probe.provider.as_bytes())?,
            Builtin::ProbeModule => string(probe.module.as_bytes())?,
            Builtin::ProbeFunction => string(probe.function.as_bytes())?,
            Builtin::ProbeName => string(probe.name.as_bytes())?,
        })
    }
}
