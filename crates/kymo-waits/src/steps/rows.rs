//! The steps that lie in the selected time.

use kymo_job::{Job, Time, seconds};

use super::found::Steps;
use super::stretch::{Stretch, Timing};

/// With more steps than this, a row stands for several.
const MOST_ROWS: u64 = 100_000;

impl Steps {
    /// The first and last step whose middle is selected. Only for the first process of a cluster.
    fn selected_numbers(&self, job: &Job) -> (u64, u64) {
        let range = job.processes[self.process.0].range;
        let middle_s =
            |step| self.span(step, step).map_or(f64::MAX, |span| seconds(Time::midpoint(span.start, span.end)));
        let first_from = |time_s: f64| {
            let (mut low, mut high) = (1, self.count() + 1);
            while low < high {
                let step = low.midpoint(high);
                (low, high) = if middle_s(step) < time_s { (step + 1, high) } else { (low, step) };
            }
            low
        };
        (first_from(range.from_s), first_from(range.to_s) - 1)
    }

    /// The parts of the stretches that lie within these steps.
    fn between(&self, first: u64, last: u64) -> impl Iterator<Item = Stretch> {
        let later = &self.stretches[self.stretches.partition_point(|it| it.last() < first)..];
        later.iter().take_while(move |it| it.first.max(first) <= last).map(move |it| {
            let (first, last) = (first.max(it.first), last.min(it.last()));
            Stretch { first, count: last - first + 1, start: it.start_of(first), end: it.start_of(last + 1), ..*it }
        })
    }

    /// Only for the first process of a cluster.
    pub fn selected(&self, job: &Job) -> Vec<Stretch> {
        let (first, last) = self.selected_numbers(job);
        self.between(first, last).collect()
    }

    /// The selected steps, one each unless there are too many. Only for the first process of a cluster.
    pub fn rows(&self, job: &Job) -> Vec<Stretch> {
        let (first, last) = self.selected_numbers(job);
        let each = (last + 1).saturating_sub(first).div_ceil(MOST_ROWS).max(1);
        let row = |first: u64| {
            self.between(first, last.min(first + each - 1)).reduce(|row, next| Stretch {
                count: row.count + next.count,
                end: next.end,
                timing: Timing::max(row.timing, next.timing),
                ..row
            })
        };
        (first..=last).step_by(each as usize).filter_map(row).collect()
    }
}
