//! Each source's records of one thread, as a [`Sequence`](super::sequence::Sequence).

mod mpi_calls;
mod regions;
mod teams;

use std::ops::Range;

use kymo_job::{Clock, Process, Time};

use super::sequence::Extent;
pub use mpi_calls::MpiCalls;
pub use regions::Regions;
pub use teams::Teams;

/// `span` is the process's whole life, unless a source has less.
fn extent(process: &Process, clock: &mut Clock, span: Option<Range<Time>>) -> Extent {
    let span =
        span.unwrap_or_else(|| (process.start_s * 1e9).clamp(0.0, clock.end().max(0) as f64) as Time..clock.end());
    Extent { span, pauses: clock.pauses(), is_cut_off: !process.has_final_totals() }
}
