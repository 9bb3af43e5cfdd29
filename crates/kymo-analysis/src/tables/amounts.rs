//! The columns that the tables of sampled stacks share.

use kymo_job::Metric;
use kymo_profile::Amount;

use crate::Value;

/// The parts of a row's own time, which a table of events has no use for.
pub fn part_columns(metric: &Metric) -> &'static [&'static str] {
    if metric.is_time() { &["system_s", "blocked_s"] } else { &[] }
}

pub fn parts(metric: &Metric, amount: Amount) -> impl Iterator<Item = Value> {
    [amount.system_ns, amount.blocked_ns].map(Value::from_nanoseconds).into_iter().take(part_columns(metric).len())
}

/// Those of a row of `lines`.
pub fn line_measures(metric: &Metric, amount: Amount, count: Value, time_s: Value) -> Vec<Value> {
    [Value::from_amount(metric, amount.value), count, time_s].into_iter().chain(parts(metric, amount)).collect()
}
