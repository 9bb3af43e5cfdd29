//! The selected metric on each source line. A function without lines has a row too, so that the sum is the whole.

use kymo_profile::line_counts::LineCount;
use kymo_profile::{Amount, is_mpi_call, is_programs_own};

use super::amounts::{line_measures, part_columns};
use crate::aggregate::Aggregator;
use crate::{Analysis, By, Table, Value};

pub fn build(analysis: &Analysis, by: By) -> Table {
    let (metric, code) = (analysis.metric(), &analysis.code);
    let columns = [&[metric.columns()[0], "count", "time_s"], part_columns(metric)].concat();
    let mut rows = Aggregator::new(by, &["file", "line", "function", "called_from"], &columns);
    for (place, stacks) in analysis.profile.by_place(&analysis.job, by) {
        for (mut callers, amount) in stacks.leaves_and_callers() {
            let Some(leaf) = callers.next() else { continue };
            // The `mpi` table has the sites of MPI's calls.
            let is_library = leaf.line.is_none()
                && code.function(leaf.function).module.is_some()
                && !is_programs_own(code, leaf)
                && !is_mpi_call(code, leaf);
            let site = is_library.then(|| callers.find(|&at| is_programs_own(code, at))).flatten();
            let site = site.map(|site| code.site(site));
            let key = vec![code.file(leaf).into(), leaf.line.into(), code.name(leaf).into(), site.into()];
            rows.add(place, key, &line_measures(metric, amount, Value::Null, Value::Null));
        }
    }
    super::flang_lines::add(analysis, by, &mut rows);
    for LineCount { place, frame, count } in analysis.counted_code().line_counts(&analysis.job, by) {
        let key = vec![frame.file.as_deref().into(), frame.line.into(), frame.function.as_str().into(), Value::Null];
        rows.add(place, key, &line_measures(metric, Amount::default(), count.into(), Value::Null));
    }
    let mut table = rows.finish();
    table.move_to_end("called_from");
    table
}
