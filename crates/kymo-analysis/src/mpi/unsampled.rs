//! Explains time outside MPI that raised no samples: asleep, in the kernel, or ready with no core.

use super::activity::Activity;
use super::time::{Time, seconds};
use crate::job::{Process, Thread};

/// What a lane's whole run adds up to.
#[derive(Clone, Copy, Default)]
pub struct LaneTimes {
    pub outside_ns: Time,
    pub sampled_outside_ns: Time,
    pub inside_ns: Time,
    pub sampled_inside_ns: Time,
}

/// The kernel keeps only totals for a thread, so these are one estimate for its whole run.
#[derive(Clone, Copy, Default)]
pub struct Unsampled {
    pub blocked_s: f64,
    pub system_s: f64,
    pub preempted_s: f64,
    /// Of a sample; 0 without sampling.
    pub period_s: f64,
}

impl Unsampled {
    /// `mpi_s` is the time from `MPI_Init` to `MPI_Finalize`.
    pub fn estimate(process: &Process, thread: u32, times: &LaneTimes, mpi_s: f64, period_s: f64) -> Self {
        let missing_s = seconds(times.outside_ns - times.sampled_outside_ns).max(0.0);
        let account = process.threads().into_iter().find(|it| it.number == thread);
        let Some(Thread {
            span_s: Some(life),
            cpu_s,
            preempted_s: Some(all_preempted_s),
            blocked_s: Some(asleep_s),
            ..
        }) = account
        else {
            return Self { blocked_s: missing_s, period_s, ..Self::default() };
        };
        let sampled_s = process.recorded.samples.by_thread.get(&thread).map_or(0.0, |totals| totals.sampled_s());
        let preempted_share = all_preempted_s / cpu_s.max(1e-9);
        // A rank that yields while it waits spends system time inside MPI.
        let system_inside_s =
            (seconds(times.inside_ns) / (1.0 + preempted_share) - seconds(times.sampled_inside_ns)).max(0.0);
        let system_s = (cpu_s - sampled_s - system_inside_s).clamp(0.0, missing_s);
        let likely_preempted_s = preempted_share * (seconds(times.sampled_outside_ns) + system_s);
        // Libraries sleep while they start and stop, so only the rest of the thread's sleep is surely the program's.
        let surely_blocked_s = asleep_s - (life.1 - life.0 - mpi_s).max(0.0) - seconds(times.inside_ns);
        let unexplained_s = missing_s - system_s - (2.0 * likely_preempted_s).min(all_preempted_s);
        let blocked_s = unexplained_s.max(surely_blocked_s).min(asleep_s).clamp(0.0, missing_s);
        let preempted_s = (missing_s - blocked_s - system_s).clamp(0.0, all_preempted_s);
        Self { blocked_s, preempted_s, system_s: missing_s - blocked_s - preempted_s, period_s }
    }

    /// Makes `sampled`, in nanoseconds, add up to the `wall_ns` in which it was taken. A shortfall that chance could
    /// explain stretches the samples; any other is time that raises none. A sample stands for `coarseness` periods.
    pub fn fill(&self, sampled: &mut Vec<(Activity, f64)>, wall_ns: f64, coarseness: f64) {
        let (sampled_ns, unit_ns) = (sampled.iter().map(|it| it.1).sum::<f64>(), self.period_s * 1e9 * coarseness);
        let (missing_ns, all_s) = (wall_ns - sampled_ns, self.blocked_s + self.system_s + self.preempted_s);
        if unit_ns > 0.0 && all_s > 0.0 && missing_ns > 2.0 * ((sampled_ns + unit_ns) * unit_ns).sqrt() {
            let parts = [
                (Activity::Blocked, self.blocked_s),
                (Activity::System, self.system_s),
                (Activity::Preempted, self.preempted_s),
            ];
            sampled.extend(parts.into_iter().filter(|it| it.1 > 0.0).map(|(what, s)| (what, missing_ns * s / all_s)));
        } else if sampled_ns > 0.0 {
            sampled.iter_mut().for_each(|(_, nanoseconds)| *nanoseconds *= wall_ns / sampled_ns);
        } else if wall_ns > 0.0 {
            sampled.push((Activity::Unsampled, wall_ns));
        }
    }
}
