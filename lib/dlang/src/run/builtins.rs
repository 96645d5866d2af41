//! The values of the built-in variables.

use super::evaluate::Evaluator;
use super::{Outcome, procfs};
use crate::Firing;
use crate::ir::Builtin;
use rustix::time::{ClockId, clock_gettime};

/// What is read at most once in a firing, so that all its clauses agree.
#[derive(Default)]
pub struct Moment {
    monotonic: Option<u64>,
    wall: Option<u64>,
    cpu_time: Option<u64>,
    cpu: Option<u32>,
    name: Option<Vec<u8>>,
}

impl Moment {
    pub fn cpu(&mut self, firing: &dyn Firing) -> u32 {
        let read = || procfs::cpu(firing.pid(), firing.tid());
        *self.cpu.get_or_insert_with(read)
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
        let mut string = |text: &[u8]| state.memory.new_string(text);
        Ok(match builtin {
            Builtin::Argument(index) => match self.arguments {
                Some(arguments) => arguments.get(index).copied().unwrap_or(0),
                None => firing.argument(index),
            },
            Builtin::Target => state.target.into(),
            Builtin::Pid => pid.into(),
            Builtin::Tid => tid.into(),
            Builtin::ParentPid => procfs::parent(pid).into(),
            Builtin::Uid => procfs::ids(tid, "Uid")[0],
            Builtin::Gid => procfs::ids(tid, "Gid")[0],
            Builtin::EffectiveUid => procfs::ids(tid, "Uid")[1],
            Builtin::EffectiveGid => procfs::ids(tid, "Gid")[1],
            Builtin::ArgumentCount => procfs::argument_count(pid, tid),
            Builtin::Cpu => moment.cpu(firing).into(),
            Builtin::Errno => firing.errno() as u64,
            Builtin::Timestamp => {
                *(moment.monotonic).get_or_insert_with(|| now(ClockId::Monotonic))
            }
            Builtin::WallTimestamp => *moment.wall.get_or_insert_with(|| now(ClockId::Realtime)),
            Builtin::CpuTimestamp => {
                *(moment.cpu_time).get_or_insert_with(|| procfs::cpu_time(pid, tid))
            }
            Builtin::ProbeId => id.0.into(),
            Builtin::EnablingId => self.enabling.into(),
            Builtin::Caller => firing.stack(2).get(1).copied().unwrap_or(0),
            Builtin::StackDepth => firing.stack(usize::from(u16::MAX)).len() as u64,
            Builtin::ExecName => string(moment.name.get_or_insert_with(|| procfs::name(pid)))?,
            Builtin::ExecArguments => string(&procfs::command_line(pid, tid))?,
            Builtin::WorkingDirectory => {
                string(&procfs::link(pid, tid, "cwd").unwrap_or_default())?
            }
            Builtin::ProbeProvider => string(probe.provider.as_bytes())?,
            Builtin::ProbeModule => string(probe.module.as_bytes())?,
            Builtin::ProbeFunction => string(probe.function.as_bytes())?,
            Builtin::ProbeName => string(probe.name.as_bytes())?,
        })
    }
}
