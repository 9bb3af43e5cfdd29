//! The selected metric in each function, and beneath it.

use super::amounts::{part_columns, parts};
use crate::aggregate::Aggregator;
use crate::{Analysis, By, Table, Value};

pub fn build(analysis: &Analysis, by: By) -> Table {
    let metric = analysis.metric();
    let measures = [&metric.columns(), part_columns(metric)].concat();
    let mut rows = Aggregator::new(by, &["function", "module", "file"], &measures);
    for (place, stacks) in analysis.profile.by_place(&analysis.job, by) {
        for (id, own, total) in stacks.functions() {
            let function = analysis.code.function(id).clone();
            let key = vec![function.name.into(), function.module.into(), function.file.into()];
            let amounts = [own.value, total].map(|amount| Value::from_amount(metric, amount));
            rows.add(place, key, &Vec::from_iter(amounts.into_iter().chain(parts(metric, own))));
        }
    }
    rows.finish()
}
