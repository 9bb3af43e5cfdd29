//! Allocations by site.

use kymo_job::ThreadNumber;
use kymo_profile::resources;

use crate::aggregate::Aggregator;
use crate::{Analysis, By, Table};

pub fn build(analysis: &Analysis, by: By) -> Table {
    let measures = &["allocations", "bytes", "peak_bytes", "leaked_bytes"];
    let mut rows = Aggregator::new(by, &["site"], measures).with_maxima(&["peak_bytes"]);
    for process in analysis.job.selected() {
        for (site, it) in resources::heap_by_site(&analysis.code, process) {
            let measures = [it.allocations.into(), it.bytes.into(), it.peak_bytes.into(), it.leaked_bytes.into()];
            rows.add(by.place(process, ThreadNumber::ANY), vec![site.text.into()], &measures);
        }
    }
    rows.finish().largest_first("peak_bytes")
}
