//! Which `profile-N` probes fire at a thread's sample.
//!
//! Threads are sampled at the highest rate that the script names. A slower probe fires at every
//! so many of those samples.

use std::time::Duration;
use trtools_dlang::ProbeId;

#[derive(Default)]
pub struct Profiles {
    probes: Vec<Profile>,
    /// The CPU time that the samples so far stand for.
    sampled: Duration,
}

struct Profile {
    probe: ProbeId,
    period: Duration,
    /// The sampled time for which it has not fired yet.
    owed: Duration,
}

impl Profiles {
    pub fn add(&mut self, probe: ProbeId, period: Duration) {
        if self.probes.iter().all(|it| it.probe != probe) {
            let owed = Duration::ZERO;
            self.probes.push(Profile {
                probe,
                period,
                owed,
            });
        }
    }

    /// How often threads must be sampled.
    pub fn period(&self) -> Option<Duration> {
        self.probes.iter().map(|it| it.period).min()
    }

    /// Counts a sample, and gives the probes that fire at it.
    pub fn take_sample(&mut self) -> Vec<ProbeId> {
        let elapsed = self.period().unwrap_or_default();
        self.sampled += elapsed;
        let fire = |profile: &mut Profile| {
            profile.owed += elapsed;
            profile.owed = profile.owed.checked_sub(profile.period)?;
            Some(profile.probe)
        };
        self.probes.iter_mut().filter_map(fire).collect()
    }

    /// A warning, if the samples leave out much of the threads' `cpu_time`.
    pub fn shortfall(&self, cpu_time: Duration) -> Option<String> {
        /// With fewer, the share would be mostly chance.
        const FEWEST_MISSED: u32 = 50;
        let missed = cpu_time.saturating_sub(self.sampled);
        (missed / FEWEST_MISSED > self.period()? && missed > cpu_time / 4).then(|| {
            let percent = 100.0 * missed.div_duration_f64(cpu_time);
            format!(
                "the profile leaves out {percent:.0}% of the CPU time, since it samples only user \
                 mode, and no thread that ends within one period"
            )
        })
    }
}
