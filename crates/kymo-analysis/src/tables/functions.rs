//! Sampled time in each function, and beneath it.

use crate::aggregate::Aggregator;
use crate::{Analysis, By, Table, Value};

pub fn build(analysis: &Analysis, by: By) -> Table {
    let mut rows = Aggregator::new(by, &["function", "module", "file"], &["self_s", "total_s"]);
    for (place, stacks) in analysis.profile.by_place(&analysis.job.processes, by) {
        for (id, time) in stacks.functions() {
            let function = analysis.code.function(id).clone();
            let key = vec![function.name.into(), function.module.into(), function.file.into()];
            rows.add(place, key, &[time.self_ns, time.total_ns].map(Value::from_nanoseconds));
        }
    }
    rows.finish()
}
