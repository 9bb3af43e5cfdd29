//! Reads, writes, opens and syncs by file.

use kymo_job::ThreadNumber;
use kymo_profile::resources;

use crate::aggregate::Aggregator;
use crate::{Analysis, By, Table};

pub fn build(analysis: &Analysis, by: By) -> Table {
    let mut rows = Aggregator::new(by, &["path", "op"], &["calls", "bytes", "time_s"]);
    for process in analysis.job.selected() {
        for it in resources::io_by_file(process) {
            let measures = [it.calls.into(), it.bytes.into(), it.time_s.into()];
            rows.add(by.place(process, ThreadNumber::ANY), vec![it.path.into(), it.op.name().into()], &measures);
        }
    }
    rows.finish()
}
