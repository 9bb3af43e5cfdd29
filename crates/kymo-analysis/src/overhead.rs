//! The time that kymo took from a process. All of it was measured in the run.

use kymo_format::chunk::MetricId;
use kymo_job::{Process, ThreadNumber};

use crate::Analysis;

#[derive(Clone, Copy, Default)]
pub struct Overhead {
    /// Taking samples: their interruptions and their handlers.
    pub sampling_s: f64,
    /// In hooks and wrappers, and in storing their records.
    pub events_s: f64,
    /// In the starts and ends of the process and its threads, and on kymo's own threads.
    pub starts_s: f64,
}

impl Overhead {
    pub fn total_s(self) -> f64 {
        self.sampling_s + self.events_s + self.starts_s
    }
}

impl std::iter::Sum for Overhead {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            sampling_s: sum.sampling_s + part.sampling_s,
            events_s: sum.events_s + part.events_s,
            starts_s: sum.starts_s + part.starts_s,
        })
    }
}

/// Samples see the hooks that read no clock too, and disturb none. The hooks' own timing sees what is too brief for a
/// sample, so it counts where chance could have hidden that from the samples.
fn hooks_s(sampled_s: f64, timed_s: f64, period_s: Option<f64>) -> f64 {
    let chance_s = period_s.map_or(f64::INFINITY, |period_s| 2.0 * (period_s + (sampled_s * period_s).sqrt()));
    if (sampled_s..=sampled_s + chance_s).contains(&timed_s) { timed_s } else { sampled_s }
}

impl Analysis {
    /// Of the selected time, for one thread or for all.
    pub(crate) fn overhead(&self, process: &Process, thread: Option<ThreadNumber>) -> Overhead {
        let (recorded, samples) = (&process.recorded, process.selected_samples());
        let is_wanted = |number: &ThreadNumber| thread.is_none_or(|thread| thread == *number);
        let sampled_s: f64 = self.profile.kymo_s(process).iter().filter(|it| is_wanted(it.0)).map(|it| it.1).sum();
        let costs = recorded.thread_costs.iter().filter(|it| is_wanted(it.0)).map(|it| it.1);
        let seconds = |ticks| recorded.timeline.duration_s(ticks) * process.selected_share();
        let (timed_s, storing_s) =
            costs.fold((0.0, 0.0), |sum, it| (sum.0 + seconds(it.hook_ticks), sum.1 + seconds(it.storing_ticks)));
        let totals = thread.map_or(Some(samples.totals()), |thread| samples.of_thread(MetricId::CPU, thread));
        Overhead {
            sampling_s: process.overhead_s(&totals.unwrap_or_default()),
            events_s: hooks_s(sampled_s, timed_s, self.job.period_s(process)) + storing_s,
            starts_s: if thread.is_none() { process.starts_s * process.selected_share() } else { 0.0 },
        }
    }
}
