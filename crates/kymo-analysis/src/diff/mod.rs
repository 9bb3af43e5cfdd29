//! What changed between two sets of runs, in seconds, and whether that is more than noise.

mod namesakes;
mod run;
mod statistics;

use std::collections::BTreeSet;

pub use namesakes::align_names;
pub use run::Run;
use statistics::Series;

use crate::{Metric, Table, Value};

/// The rows of [`Part::Job`].
const WALL: &str = "wall";
const CPU: &str = "cpu";
/// Experiments hold nanoseconds, so anything less is the rounding of sums.
const LEAST_S: f64 = 1e-9;

/// Where a row's figures come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Job,
    Functions,
    Regions,
    Mpi,
}

impl Part {
    pub const ALL: [Self; 4] = [Self::Job, Self::Functions, Self::Regions, Self::Mpi];

    pub fn name(self) -> &'static str {
        ["job", "functions", "regions", "mpi"][self as usize]
    }
}

type Key = (Part, String);

/// What adding ranks is expected to achieve.
#[derive(Clone, Copy, PartialEq)]
pub enum Scaling {
    /// The same work in less time.
    Strong,
    /// More work in the same time.
    Weak,
}

/// Seconds are means over a side's runs, and `None` where one of them did not measure this.
pub struct Change {
    pub part: Part,
    pub name: String,
    pub old_s: Option<f64>,
    pub new_s: Option<f64>,
    /// What `new_s` would be if only the number of ranks had changed, and it scaled perfectly.
    pub ideal_s: Option<f64>,
    /// Half the width of the 95% interval of [`Self::delta_s`]. It takes several runs on a side.
    pub margin_s: Option<f64>,
    /// The margin of [`Self::excess_s`]. With one run a side it is only the error of sampling, or 0.
    pub noise_s: f64,
}

impl Change {
    pub fn delta_s(&self) -> Option<f64> {
        Some(self.new_s? - self.old_s?)
    }

    /// Equal to [`Self::delta_s`], unless the ranks differ.
    pub fn excess_s(&self) -> Option<f64> {
        Some(self.new_s? - self.ideal_s?)
    }

    pub fn efficiency(&self) -> Option<f64> {
        Some(self.ideal_s? / self.new_s.filter(|&new_s| new_s > 0.0)?)
    }

    /// Whether the new time exceeds `ideal_s` by more than `share` of `ideal_s`.
    pub fn exceeds(&self, share: f64) -> Option<bool> {
        Some(self.excess_s()? > self.ideal_s? * share + LEAST_S)
    }

    pub fn is_beyond_noise(&self) -> Option<bool> {
        Some(self.excess_s()?.abs() > self.noise_s + LEAST_S)
    }
}

/// Each side has at least one run, and its runs have equally many ranks. The wall time is first, and then the largest
/// change.
pub fn compare(old: &[Run], new: &[Run], scaling: Scaling) -> Vec<Change> {
    let growth = new[0].ranks as f64 / old[0].ranks as f64;
    let keys: BTreeSet<&Key> = old.iter().chain(new).flat_map(|run| run.seconds.keys()).collect();
    let change = |key: &Key| {
        let factor = match (scaling, is_wall(key.0, &key.1)) {
            (Scaling::Strong, true) => 1.0 / growth,
            (Scaling::Weak, false) => growth,
            _ => 1.0,
        };
        let [before, after] = [old, new].map(|runs| measure(runs, key));
        // Half-widths for the difference from the old seconds times a factor.
        let margins = |factor: f64| {
            let ((before, before_variance), (after, after_variance)) = before.zip(after)?;
            let least_s = statistics::known_margin(before_variance * factor * factor + after_variance);
            Some((statistics::margin(before.scaled(factor), after).map(|it| it.max(least_s)), least_s))
        };
        let [old_s, new_s] = [before, after].map(|side| side.map(|(series, _)| series.mean));
        Change {
            part: key.0,
            name: key.1.clone(),
            old_s,
            new_s,
            ideal_s: old_s.map(|old_s| old_s * factor),
            margin_s: margins(1.0).and_then(|(margin_s, _)| margin_s),
            noise_s: margins(factor).map_or(0.0, |(margin_s, least_s)| margin_s.unwrap_or(least_s)),
        }
    };
    let mut changes: Vec<Change> = keys.into_iter().map(change).collect();
    changes.sort_by_cached_key(|it| {
        (!is_wall(it.part, &it.name), std::cmp::Reverse(Value::seconds(it.excess_s().map(f64::abs))))
    });
    changes
}

/// The one row that is no sum over ranks.
fn is_wall(part: Part, name: &str) -> bool {
    (part, name) == (Part::Job, WALL)
}

/// One row's seconds over `runs`, and the variance that sampling alone gives their mean.
fn measure(runs: &[Run], key: &Key) -> Option<(Series, f64)> {
    let seconds: Vec<f64> = runs.iter().map(|run| run.seconds_of(key)).collect::<Option<_>>()?;
    let sampled = runs.iter().zip(&seconds).filter(|_| key.0 == Part::Functions);
    let variance: f64 = sampled.map(|(run, &seconds)| run.sampling_variance(seconds)).sum();
    Some((Series::of(&seconds), variance / (runs.len() as f64).powi(2)))
}

/// A column of events has no `_s`.
pub fn column_name<'a>(of_seconds: &'a str, metric: &Metric) -> &'a str {
    of_seconds.strip_suffix("_s").filter(|_| !metric.is_time()).unwrap_or(of_seconds)
}

pub fn table(changes: &[Change], metric: &Metric) -> Table {
    let figures = ["old_s", "new_s", "delta_s", "delta_low_s", "delta_high_s", "ideal_s", "excess_s", "efficiency"];
    let figures = figures.map(|name| column_name(name, metric));
    let mut table = Table::new(&[&["table", "name"][..], &figures, &["beyond_noise"]].concat());
    for change in changes {
        let bound = |sign: f64| Some(change.delta_s()? + sign * change.margin_s?);
        let (delta_s, excess_s) = (change.delta_s(), change.excess_s());
        let seconds = [change.old_s, change.new_s, delta_s, bound(-1.0), bound(1.0), change.ideal_s, excess_s];
        let mut row = vec![change.part.name().into(), change.name.as_str().into()];
        row.extend(seconds.map(Value::seconds));
        row.extend([change.efficiency().into(), change.margin_s.and(change.is_beyond_noise()).into()]);
        table.push(row);
    }
    table
}
