//! The selected metric on each source line. A function without lines has one row, so that the sum is the whole.

use kymo_profile::Amount;
use kymo_profile::line_counts::LineCount;

use super::amounts::{line_measures, part_columns};
use crate::aggregate::Aggregator;
use crate::{Analysis, By, Table, Value};

pub fn build(analysis: &Analysis, by: By) -> Table {
    let metric = analysis.metric();
    let columns = [&[metric.columns()[0], "count", "time_s"], part_columns(metric)].concat();
    let mut rows = Aggregator::new(by, &["file", "line", "function"], &columns);
    for (place, stacks) in analysis.profile.by_place(&analysis.job, by) {
        for (leaf, amount) in stacks.leaves() {
            let key = vec![analysis.code.file(leaf).into(), leaf.line.into(), analysis.code.name(leaf).into()];
            rows.add(place, key, &line_measures(metric, amount, Value::Null, Value::Null));
        }
    }
    super::flang_lines::add(analysis, by, &mut rows);
    for LineCount { place, frame, count } in analysis.counted_code().line_counts(&analysis.job, by) {
        let key = vec![frame.file.as_deref().into(), frame.line.into(), frame.function.as_str().into()];
        rows.add(place, key, &line_measures(metric, Amount::default(), count.into(), Value::Null));
    }
    rows.finish()
}
