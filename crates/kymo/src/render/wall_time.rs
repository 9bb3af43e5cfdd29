//! The summary's line on where the wall time went.

use kymo_analysis::WallTime;

use super::columns::WIDTH;

/// Parts that would print as 0% are left out.
pub fn line(time: &WallTime, parallel_efficiency: Option<f64>) -> String {
    let parts = [
        (time.computing_s, "computing"),
        (time.kernel_s, "kernel"),
        (time.blocked_s, "blocked"),
        (time.waiting_s(), "waiting"),
        (time.transfer_s, "transfer"),
        (time.starting_mpi_s, "starting MPI"),
        (time.unrecorded_mpi_s, "in MPI"),
        (time.preempted_s, "without a core"),
        (time.paused_s, "paused"),
    ];
    let percents = parts.into_iter().map(|(part_s, name)| (100.0 * part_s / time.total_s(), name));
    let shown = Vec::from_iter(percents.filter(|it| it.0 > 0.5).map(|(percent, name)| format!("{percent:.0}% {name}")));
    if shown.is_empty() {
        return String::new();
    }
    let text = format!("Wall time: {}.", shown.join(", "));
    let efficiency = parallel_efficiency.map(|share| format!(" Parallel efficiency is {:.0}%.", 100.0 * share));
    textwrap::fill(&(text + &efficiency.unwrap_or_default()), WIDTH) + "\n"
}
