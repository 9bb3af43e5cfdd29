//! Each source's records of one thread, as a [`Sequence`](super::sequence::Sequence).

mod mpi_calls;
mod regions;
mod teams;

use std::ops::Range;

use kymo_format::chunk::MetricId;
use kymo_format::sample::Context;
use kymo_job::{Clock, Correction, Process, ThreadNumber, Time, hash};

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

/// It takes raw frames, since `--step` needs the steps before any sample has a name.
fn read_samples(process: &Process, thread: ThreadNumber, mut visit: impl FnMut(Time, u64)) {
    let uncorrected = Correction::default();
    let (mut clock, mut context) = (Clock::new(process, &uncorrected), Box::new(Context::new(0)));
    for metric in [MetricId::CPU, MetricId::BLOCKED] {
        for chunk in process.recorded.sample_stream(metric, thread).chunks {
            let records = process.recorded.image.records(chunk).unwrap_or_default();
            // Damage was reported when the job was read.
            _ = context.decode_while(chunk.header.first_tick, &records, |sample, _| {
                if metric == MetricId::CPU || sample.situation.thread == thread.0 {
                    visit(clock.time(sample.tick), hash(sample.stack.split_last().map(|(_, callers)| callers)));
                }
                true
            });
        }
    }
}
