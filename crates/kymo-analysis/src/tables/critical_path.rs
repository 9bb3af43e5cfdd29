//! The work that decided how long an MPI job took.

use kymo_waits::PathPart;

use crate::aggregate::Aggregator;
use crate::{Analysis, By, Table};

pub fn build(analysis: &Analysis, by: By) -> Table {
    let by = if by == By::Job { By::Rank } else { by };
    let mut rows = Aggregator::new(by, &["function"], &["time_s"]);
    for &PathPart { process, thread, activity, time_s } in analysis.critical_path().0.iter().flatten() {
        let process = &analysis.job.processes[process.0];
        if analysis.job.is_selected(process) {
            let (function, _) = analysis.activities().names(activity, analysis.mpi_sites(), &analysis.code);
            rows.add(by.place(process, thread), vec![function.into()], &[time_s.into()]);
        }
    }
    rows.finish()
}
