//! Allocations by site, and by the calls that lead to each site.

use kymo_job::{Process, ThreadNumber};
use kymo_profile::heap::{self, HeapStack, HeapTotals};

use crate::aggregate::Aggregator;
use crate::table::Value;
use crate::{Analysis, By, Table};

pub fn build(analysis: &Analysis, by: By) -> Table {
    table(analysis, by, &["site"], |process| {
        heap::by_site(&analysis.code, process).into_iter().map(|(site, totals)| (vec![site.text.into()], totals))
    })
}

pub fn build_stacks(analysis: &Analysis, by: By) -> Table {
    table(analysis, by, &["site", "callers"], |process| {
        heap::by_stack(&analysis.code, process).into_iter().map(|(HeapStack { site, mut callers }, totals)| {
            callers.reverse();
            (vec![site.text.into(), (!callers.is_empty()).then(|| callers.join(";")).into()], totals)
        })
    })
}

fn table<Rows>(analysis: &Analysis, by: By, keys: &[&str], rows_of: impl Fn(&Process) -> Rows) -> Table
where
    Rows: Iterator<Item = (Vec<Value>, HeapTotals)>,
{
    let measures = &["allocations", "bytes", "peak_bytes", "leaked_bytes"];
    let mut rows = Aggregator::new(by, keys, measures).with_maxima(&["peak_bytes"]);
    for process in analysis.job.selected() {
        for (key, it) in rows_of(process) {
            let measures = [it.allocations.into(), it.bytes.into(), it.peak_bytes.into(), it.leaked_bytes.into()];
            rows.add(by.place(process, ThreadNumber::ANY), key, &measures);
        }
    }
    rows.finish().largest_first("peak_bytes")
}
