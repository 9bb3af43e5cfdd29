//! The selected metric in each call stack.

use super::amounts::{part_columns, parts};
use crate::aggregate::Aggregator;
use crate::{Analysis, By, Table, Value};

pub fn build(analysis: &Analysis, by: By) -> Table {
    let metric = analysis.metric();
    let mut rows = Aggregator::new(by, &["stack"], &[&metric.columns()[..1], part_columns(metric)].concat());
    for (place, stacks) in analysis.profile.by_place(&analysis.job, by) {
        for (stack, amount) in stacks.with_parts() {
            // A name such as Rust's `[u8; 4]` must not read as two frames.
            let names: Vec<_> = stack.iter().map(|&location| analysis.code.name(location).replace(';', ",")).collect();
            let measures = [Value::from_amount(metric, amount.value)].into_iter().chain(parts(metric, amount));
            rows.add(place, vec![names.join(";").into()], &Vec::from_iter(measures));
        }
    }
    rows.finish()
}
