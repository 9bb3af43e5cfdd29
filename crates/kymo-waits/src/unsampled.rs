//! Explains time outside MPI that is in no sample: asleep, in the kernel, or ready with no core.

use kymo_format::fact::ThreadUsage;
use kymo_job::{Process, ThreadNumber, Time, seconds};
use serde::{Deserialize, Serialize};

use super::activity::Activity;
use super::samples::Slept;

/// What a thread's whole run adds up to.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ThreadTimes {
    pub outside_ns: Time,
    pub sampled_outside_ns: Time,
    pub inside_ns: Time,
    pub sampled_inside_ns: Time,
}

/// The kernel keeps only totals for a thread, so these are one estimate for its whole run.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Unsampled {
    pub blocked_s: f64,
    pub system_s: f64,
    pub preempted_s: f64,
    /// Of a sample; 0 without sampling.
    pub period_s: f64,
    /// The period of as many random samples as would tell as much as the thread's own.
    pub chance_period_s: f64,
}

/// Samples that are kept at even steps through sorted stacks tell about as much as this many times more random ones.
const THINNED_SAMPLE_WORTH: f64 = 16.0;

impl Unsampled {
    pub fn estimate(process: &Process, thread: ThreadNumber, times: &ThreadTimes, slept: Slept, period_s: f64) -> Self {
        let missing_s = seconds(times.outside_ns - times.sampled_outside_ns).max(0.0);
        let (recorded, samples) = (&process.recorded, process.recorded.samples.totals());
        let thinned_share = samples.thinned_weight as f64 / samples.weight.max(1) as f64;
        let chance_period_s = if thinned_share > 0.25 { period_s / THINNED_SAMPLE_WORTH } else { period_s };
        let Some(last) = recorded.mpi.usage_at_finalize.get(&thread).or(recorded.threads.get(&thread)) else {
            return Self { blocked_s: missing_s, period_s, chance_period_s, ..Self::default() };
        };
        let at_birth = ThreadUsage { last_tick: last.first_tick, ..ThreadUsage::default() };
        let first = recorded.mpi.usage_at_start.get(&thread).unwrap_or(&at_birth);
        let since = |part: fn(&ThreadUsage) -> u64| part(last).saturating_sub(part(first));
        let (cpu_s, all_preempted_s) = (since(|it| it.cpu_ns) as f64 / 1e9, since(|it| it.preempted_ns) as f64 / 1e9);
        let slept_s = recorded.timeline.duration_s(since(|it| it.last_tick)) - cpu_s - all_preempted_s;
        let asleep_s = (slept_s - seconds(slept.outside_mpi_ns + slept.inside_mpi_ns)).max(0.0);

        // MPI spins, so sleep is put outside it, unless there is more sleep than unsampled time outside it.
        let stretch = 1.0 + all_preempted_s / cpu_s.max(1e-9);
        let sampled_s = seconds(times.sampled_outside_ns - slept.outside_mpi_ns).max(0.0);
        let [inside_s, sampled_inside_s] =
            [times.inside_ns, times.sampled_inside_ns].map(|ns| seconds(ns - slept.inside_mpi_ns).max(0.0));
        // A rank that yields while it waits spends system time inside MPI.
        let cpu_inside_s = (inside_s / stretch).max(sampled_inside_s);
        let mut system_s = (cpu_s - cpu_inside_s - sampled_s).clamp(0.0, missing_s);
        let awake_s = (system_s * stretch + sampled_s * (stretch - 1.0)).min(missing_s);
        let blocked_s = if asleep_s <= missing_s { asleep_s } else { missing_s - awake_s };
        system_s = system_s.max(missing_s - blocked_s - all_preempted_s).min(missing_s - blocked_s);
        Self { blocked_s, system_s, preempted_s: missing_s - blocked_s - system_s, period_s, chance_period_s }
    }

    /// Makes `sampled`, in nanoseconds, add up to the `wall_ns` in which it was taken. A shortfall beyond chance
    /// becomes blocked, system or preempted time, as far as the thread had any. The samples are stretched over the
    /// rest. Each sample stands for `coarseness` periods.
    pub fn fill(&self, sampled: &mut Vec<(Activity, f64)>, wall_ns: f64, coarseness: f64) {
        let (sampled_ns, unit_ns) = (sampled.iter().map(|it| it.1).sum::<f64>(), self.period_s * 1e9 * coarseness);
        let (missing_ns, all_s) = (wall_ns - sampled_ns, self.blocked_s + self.system_s + self.preempted_s);
        let is_beyond_chance = unit_ns > 0.0 && missing_ns > 2.0 * ((sampled_ns + unit_ns) * unit_ns).sqrt();
        // The totals are estimates too, so they only bound it loosely.
        let unsampled_ns = if is_beyond_chance { missing_ns.min(2.0 * all_s * 1e9) } else { 0.0 };
        if sampled_ns > 0.0 {
            sampled.iter_mut().for_each(|(_, nanoseconds)| *nanoseconds *= (wall_ns - unsampled_ns) / sampled_ns);
        } else if wall_ns > unsampled_ns {
            sampled.push((Activity::Unsampled, wall_ns - unsampled_ns));
        }
        let parts = [
            (Activity::Blocked, self.blocked_s),
            (Activity::System, self.system_s),
            (Activity::Preempted, self.preempted_s),
        ];
        let parts = parts.into_iter().filter(|&(_, part_s)| part_s > 0.0 && unsampled_ns > 0.0);
        sampled.extend(parts.map(|(activity, part_s)| (activity, unsampled_ns * part_s / all_s)));
    }
}
