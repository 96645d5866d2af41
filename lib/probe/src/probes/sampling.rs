//! Samples threads as they run, for a profile.

use super::space::Phase;
use super::{Chooser, Place, Probes, Report, Thread};
use crate::Error;
use crate::sys::ptrace;
use crate::sys::sampler::Sampler;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

/// The sum of the CPU time of the threads whose sampling has ended.
pub type SampledTime = Rc<Cell<Duration>>;

/// A thread's sampler, which adds its time to the sum as it ends.
pub struct Sampling(Sampler, SampledTime);

impl Drop for Sampling {
    fn drop(&mut self) {
        self.1.set(self.1.get() + self.0.cpu_time());
    }
}

impl Probes {
    /// Begins to sample a stopped thread, if it is new and the chooser wants that.
    pub(super) fn start_sampling(
        &mut self,
        tid: u32,
        chooser: &mut dyn Chooser,
    ) -> Result<(), Error> {
        let is_due = |thread: &&mut Thread| {
            thread.is_reported
                && !thread.was_offered_sampling
                && !matches!(
                    thread.space.borrow().phase,
                    Phase::Attaching | Phase::Leaving
                )
        };
        let Some(thread) = self.threads.get_mut(&tid).filter(is_due) else {
            return Ok(());
        };
        thread.was_offered_sampling = true;
        let Some(period) = chooser.sampling_period(thread.pid) else {
            return Ok(());
        };
        let is_first = self.sampled_time.is_none();
        if is_first {
            // Each thread takes a descriptor. The command has its own limit by now.
            let limit = getrlimit(Resource::Nofile);
            let current = limit.maximum;
            let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
        }
        match Sampler::start(tid, period) {
            Ok(sampler) => {
                let total = self.sampled_time.get_or_insert_default().clone();
                thread.sampling = Some(Sampling(sampler, total));
            }
            Err(cause) if cause.raw_os_error() == Some(libc::ESRCH) => {}
            Err(cause) if is_first => {
                return Err(Error::new(format!(
                    "cannot sample the process: perf_event_open failed: {cause}; \
                     kernel.perf_event_paranoid must be at most 2, and a container must allow \
                     that call, as `docker run --cap-add PERFMON` does"
                )));
            }
            Err(cause) => {
                let warning = format!("thread {tid} is not sampled: {cause}");
                self.reports.push_back(Report::Warning(warning));
            }
        }
        Ok(())
    }

    pub(super) fn on_sample(&mut self, tid: u32) -> Option<()> {
        self.tracer.discard_signal();
        let thread = self.threads.get(&tid).filter(|it| it.sampling.is_some())?;
        let mut registers = ptrace::registers(tid)?;
        // A displaced instruction is shown at its own address.
        thread.space.borrow().slots.leave(&mut registers);
        self.report(tid, Place::SAMPLE, &registers);
        Some(())
    }

    /// After [`Self::detach`], how long the sampled threads were on a CPU. That includes their
    /// time in the kernel, which gives no samples.
    pub fn sampled_time(&self) -> Duration {
        (self.sampled_time.as_ref()).map_or(Duration::ZERO, |it| it.get())
    }
}
