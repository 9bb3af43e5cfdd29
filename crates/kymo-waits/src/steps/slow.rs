//! Which steps take far longer than the rest, from their times alone.

use std::collections::BTreeMap;
use std::ops::Range;

use kymo_job::Time;
use serde::{Deserialize, Serialize};

use super::stretch::{Stretch, Timing, median_ns, quantile};

/// A slow step takes this many times as long as a typical one, and is this many median deviations above it.
const LEAST_FACTOR: f64 = 1.8;
const LEAST_DEVIATIONS: f64 = 6.0;
/// Steps with a smaller part of the slow ones' usual excess are left out, as noise beside the real fault.
const LEAST_PART_OF_EXCESS: f64 = 1.0 / 3.0;
/// A pattern must hold this share of the excess.
const LEAST_IN_PATTERN: f64 = 0.7;
/// Or this share, where it is a period that has held too often to be chance.
const LEAST_IN_LONG_PERIODIC: f64 = 0.3;
const LEAST_PERIODS: usize = 3;
const MOST_RUNS: usize = 3;
/// Growth is judged from the median of each of so many parts of the run.
const PARTS: usize = 8;
const LEAST_STEPS_IN_PART: usize = 2;
const LEAST_GROWTH: f64 = 1.5;
/// The excess that is worth telling of: in all, and as a share of the run.
const LEAST_EXCESS_NS: f64 = 50e6;
const LEAST_SHARE: f64 = 0.02;
const LEAST_SHARE_IF_BY_CHANCE: f64 = 0.1;
const LEAST_LONG_RUN: u64 = 4;
/// Interrupts, and kymo's own samples, lengthen scattered steps to less than this.
const LONGEST_JITTER_NS: f64 = 1e6;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pattern {
    /// The first and last step of each of a few runs.
    Runs(Vec<(u64, u64)>),
    /// Every `period`th step.
    Periodic {
        first: u64,
        period: u64,
    },
    Scattered,
    /// They lengthen all through the run.
    Growing,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SlowSteps {
    pub pattern: Pattern,
    /// How many they are, and how many typical ones they are compared with.
    pub count: u64,
    pub typical_count: u64,
    pub typical_ns: f64,
    /// The time of a slow step. With growth, of one of the last.
    pub slow_ns: f64,
    /// Their time beyond that of as many typical steps.
    pub excess_ns: f64,
    /// The first and last of some that show the fault well.
    pub example: (u64, u64),
    /// In order, with adjoining steps joined.
    pub spans: Vec<Range<Time>>,
    pub typical_spans: Vec<Range<Time>>,
}

fn excess_ns<'a>(steps: impl IntoIterator<Item = &'a Stretch>, typical_ns: f64) -> f64 {
    steps.into_iter().map(|it| (it.mean_ns() - typical_ns) * it.count as f64).sum()
}

fn joined(steps: &[Stretch]) -> Vec<Range<Time>> {
    let mut spans = Vec::from_iter(steps.iter().map(Stretch::span));
    spans.dedup_by(|next, kept| {
        let adjoins = next.start == kept.end;
        kept.end = if adjoins { next.end } else { kept.end };
        adjoins
    });
    spans
}

fn commonest(values: impl Iterator<Item = u64>) -> Option<u64> {
    let mut counts = BTreeMap::<u64, u64>::new();
    values.for_each(|value| *counts.entry(value).or_default() += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).map(|(value, _)| value)
}

impl SlowSteps {
    /// `None` if their excess matters little to a run of `run_ns`.
    pub fn among(mut steps: Vec<Stretch>, run_ns: f64) -> Option<Self> {
        steps.retain(|step| step.timing != Timing::Paused);
        let found = Self::growing(&steps).or_else(|| Self::outliers(&steps))?;
        let least_share = if found.could_be_chance() { LEAST_SHARE_IF_BY_CHANCE } else { LEAST_SHARE };
        let is_jitter = found.pattern == Pattern::Scattered && found.slow_ns < LONGEST_JITTER_NS;
        (found.excess_ns >= LEAST_EXCESS_NS.max(run_ns * least_share) && !is_jitter).then_some(found)
    }

    /// Whether they are so few or so scattered that a warm-up or another program may have slowed them.
    pub fn could_be_chance(&self) -> bool {
        match &self.pattern {
            Pattern::Runs(runs) => runs.iter().all(|(first, last)| last - first + 1 < LEAST_LONG_RUN),
            Pattern::Scattered => true,
            Pattern::Periodic { .. } | Pattern::Growing => false,
        }
    }

    fn new(pattern: Pattern, slow: &[Stretch], typical: &[Stretch], example: &[Stretch]) -> Option<Self> {
        let (count, typical_ns) = (|steps: &[Stretch]| steps.iter().map(|it| it.count).sum(), median_ns(typical));
        Some(Self {
            slow_ns: median_ns(if pattern == Pattern::Growing { example } else { slow }),
            pattern,
            count: count(slow),
            typical_count: count(typical),
            typical_ns: Some(typical_ns).filter(|&it| it > 0.0)?,
            excess_ns: excess_ns(slow, typical_ns),
            example: (example.first()?.first, example.last()?.last()),
            spans: joined(slow),
            typical_spans: joined(typical),
        })
    }

    fn growing(steps: &[Stretch]) -> Option<Self> {
        let (first, last) = (steps.first()?.first, steps.last()?.last());
        let bound = |part: usize| {
            let step = first + ((last - first + 1) as f64 * part as f64 / PARTS as f64) as u64;
            steps.partition_point(|it| it.first < step)
        };
        let parts = Vec::from_iter((0..PARTS).map(|part| &steps[bound(part)..bound(part + 1)]));
        let medians = Vec::from_iter(parts.iter().map(|&part| median_ns(part)));
        let (rise, rises) = (medians[PARTS - 1] - medians[0], || medians.windows(2).map(|pair| pair[1] - pair[0]));
        // A single jump is a slow phase.
        let is_growing = parts.iter().all(|part| part.len() >= LEAST_STEPS_IN_PART)
            && medians[PARTS - 1] >= medians[0] * LEAST_GROWTH
            && rises().filter(|&it| it <= 0.0).count() <= 2
            && rises().all(|it| it.abs() <= rise / 2.0);
        let later = &steps[parts[0].len()..];
        is_growing.then(|| Self::new(Pattern::Growing, later, parts[0], parts[PARTS - 1]))?
    }

    fn outliers(steps: &[Stretch]) -> Option<Self> {
        // Over half of the steps may be slow, so the lower quartile tells which are not.
        let mut times = Vec::from_iter(steps.iter().map(|it| (it.mean_ns(), it.count)));
        let quick_ns = quantile(&mut times, 0.25);
        times.retain(|it| it.0 <= quick_ns * LEAST_FACTOR);
        let typical_ns = quantile(&mut times, 0.5);
        times.iter_mut().for_each(|it| it.0 = (it.0 - typical_ns).abs());
        let least_ns = (typical_ns * LEAST_FACTOR).max(typical_ns + quantile(&mut times, 0.5) * LEAST_DEVIATIONS);
        let (mut slow, typical): (Vec<Stretch>, Vec<Stretch>) = steps.iter().partition(|it| it.mean_ns() > least_ns);

        let mut by_excess = Vec::from_iter(slow.iter().map(|it| (it.mean_ns(), excess_ns([it], typical_ns) as u64)));
        let [usual_ns, upper_ns] = [0.25, 0.5].map(|share| quantile(&mut by_excess, share));
        // Among many stray slow steps, only the slowest show the period.
        let periodic =
            [0.0, usual_ns, upper_ns].into_iter().find_map(|it| Self::periodic(&mut slow, it, steps, typical_ns));
        let pattern = periodic.or_else(|| {
            slow.retain(|it| it.mean_ns() - typical_ns >= (usual_ns - typical_ns) * LEAST_PART_OF_EXCESS);
            Self::runs(&mut slow, typical_ns)
        });
        let runs = slow.chunk_by(|a, b| a.last() + 1 == b.first);
        let example = match pattern {
            Some(Pattern::Periodic { .. }) => runs.min_by_key(|run| run[0].first == 1),
            _ => runs.max_by(|a, b| excess_ns(*a, typical_ns).total_cmp(&excess_ns(*b, typical_ns))),
        };
        Self::new(pattern.unwrap_or(Pattern::Scattered), &slow, &typical, example?)
    }

    /// If the steps of `least_ns` or more have a period, it narrows `slow` to the steps that keep to that.
    fn periodic(slow: &mut Vec<Stretch>, least_ns: f64, all: &[Stretch], typical_ns: f64) -> Option<Pattern> {
        let single = || slow.iter().filter(|it| it.count == 1 && it.mean_ns() >= least_ns).map(|it| it.first);
        let period = commonest(single().zip(single().skip(1)).map(|(one, next)| next - one).filter(|&it| it > 1))?;
        let remainder = commonest(single().map(|step| step % period))?;
        let is_due = |it: &&Stretch| it.count == 1 && it.first % period == remainder;
        let (kept, due) = (Vec::from_iter(slow.iter().filter(is_due).copied()), all.iter().filter(is_due).count());
        let least_share = if kept.len() >= 2 * LEAST_PERIODS { LEAST_IN_LONG_PERIODIC } else { LEAST_IN_PATTERN };
        let fits = kept.len() >= LEAST_PERIODS
            && kept.len() as f64 >= due as f64 * LEAST_IN_PATTERN
            && excess_ns(&kept, typical_ns) >= excess_ns(&*slow, typical_ns) * least_share
            && slow.iter().filter(|it| it.first % period == (remainder + 1) % period).count() <= kept.len() / 2;
        fits.then(|| {
            *slow = kept;
            Pattern::Periodic { first: slow[0].first, period }
        })
    }

    /// If a few runs hold the excess, it narrows `slow` to those.
    fn runs(slow: &mut Vec<Stretch>, typical_ns: f64) -> Option<Pattern> {
        let runs = slow.chunk_by(|a, b| a.last() + 1 == b.first);
        let mut runs = Vec::from_iter(runs.map(|run| (excess_ns(run, typical_ns), run)));
        runs.sort_by(|a, b| b.0.total_cmp(&a.0));
        let largest_ns = runs.first()?.0;
        runs.retain(|run| run.0 >= largest_ns * LEAST_PART_OF_EXCESS);
        if runs.len() > MOST_RUNS
            || runs.iter().map(|run| run.0).sum::<f64>() < excess_ns(&*slow, typical_ns) * LEAST_IN_PATTERN
        {
            return None;
        }
        runs.sort_by_key(|(_, run)| run[0].first);
        let pattern = Pattern::Runs(runs.iter().map(|(_, run)| (run[0].first, run[run.len() - 1].last())).collect());
        *slow = runs.into_iter().flat_map(|(_, run)| run).copied().collect();
        Some(pattern)
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// 100 steps of about `time` of their number, in milliseconds.
    fn slow_steps(seed: u64, time: impl Fn(u64) -> f64) -> Option<SlowSteps> {
        let (mut random, mut end) = (Rng::with_seed(seed), 0);
        let step = |first| {
            let start = end;
            end += (time(first) * (0.9 + 0.2 * random.f64()) * 1e6) as Time;
            Stretch { first, count: 1, start, end, timing: Timing::Measured }
        };
        let steps = (1..=100).map(step).collect();
        SlowSteps::among(steps, end as f64)
    }

    #[test]
    fn each_pattern_is_told_despite_a_few_stray_slow_steps() {
        type IsSlow = fn(u64) -> bool;
        let cases: [(IsSlow, Pattern); 5] = [
            (|step| (61..=70).contains(&step), Pattern::Runs(vec![(61, 70)])),
            (|step| step > 40, Pattern::Runs(vec![(41, 100)])),
            (|step| matches!(step, 11..=15 | 81..=86), Pattern::Runs(vec![(11, 15), (81, 86)])),
            (|step| step % 10 == 0, Pattern::Periodic { first: 10, period: 10 }),
            (|step| [2, 9, 23, 31, 56, 77, 92].contains(&step), Pattern::Scattered),
        ];
        for (seed, (is_slow, pattern)) in (0..20).flat_map(|seed| cases.iter().map(move |case| (seed, case))) {
            let usual = |step| if [3, 17, 34].contains(&step) { 12.0 } else { 5.0 };
            let found = slow_steps(seed, |step| if is_slow(step) { 70.0 } else { usual(step) }).unwrap();
            assert_eq!(&found.pattern, pattern);
            assert_eq!(found.count, (1..=100).filter(|&step| is_slow(step)).count() as u64);
            assert!((12.5..15.5).contains(&(found.slow_ns / found.typical_ns)), "{found:?}");
        }
    }

    #[test]
    fn a_slow_first_step_is_told_of_only_if_it_weighs_much() {
        let with_first = |first_ms| slow_steps(0, move |step| if step == 1 { first_ms } else { 20.0 });
        assert!(with_first(150.0).is_none());
        assert_eq!(with_first(600.0).unwrap().pattern, Pattern::Runs(vec![(1, 1)]));
    }

    #[test]
    fn steps_that_lengthen_are_growing_and_even_or_shrinking_ones_are_not_slow() {
        for seed in 0..20 {
            let found = slow_steps(seed, |step| 5.0 + step as f64 / 5.0).unwrap();
            assert_eq!((found.pattern, found.example), (Pattern::Growing, (88, 100)));
            assert!(slow_steps(seed, |_| 5.0).is_none());
            assert!(slow_steps(seed, |step| 8.0 - step as f64 / 40.0).is_none());
        }
    }
}
