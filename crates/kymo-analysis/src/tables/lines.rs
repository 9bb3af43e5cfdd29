//! Sampled time on each source line. A function without lines has one row, so that the sum is the whole.

use kymo_profile::line_counts::LineCount;

use crate::aggregate::Aggregator;
use crate::{Analysis, By, Table, Value};

pub fn build(analysis: &Analysis, by: By) -> Table {
    let mut rows = Aggregator::new(by, &["file", "line", "function"], &["self_s", "count", "time_s"]);
    for (place, stacks) in analysis.profile.by_place(&analysis.job.processes, by) {
        for (leaf, nanoseconds) in stacks.leaves() {
            let key = vec![analysis.code.file(leaf).into(), leaf.line.into(), analysis.code.name(leaf).into()];
            rows.add(place, key, &[Value::from_nanoseconds(nanoseconds), Value::Null, Value::Null]);
        }
    }
    super::flang_lines::add(analysis, by, &mut rows);
    for LineCount { place, frame, count } in analysis.counted_code().line_counts(&analysis.job, by) {
        let key = vec![frame.file.as_deref().into(), frame.line.into(), frame.function.as_str().into()];
        rows.add(place, key, &[Value::from_nanoseconds(0), count.into(), Value::Null]);
    }
    rows.finish()
}
