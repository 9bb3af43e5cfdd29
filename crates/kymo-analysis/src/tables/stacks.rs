//! Sampled time in each call stack.

use crate::aggregate::Aggregator;
use crate::{Analysis, By, Table, Value};

pub fn build(analysis: &Analysis, by: By) -> Table {
    let mut rows = Aggregator::new(by, &["stack"], &["self_s"]);
    for (place, stacks) in analysis.profile.by_place(&analysis.job.processes, by) {
        for (stack, nanoseconds) in stacks.iter() {
            // A name such as Rust's `[u8; 4]` must not read as two frames.
            let names: Vec<_> = stack.iter().map(|&location| analysis.code.name(location).replace(';', ",")).collect();
            rows.add(place, vec![names.join(";").into()], &[Value::from_nanoseconds(nanoseconds)]);
        }
    }
    rows.finish()
}
