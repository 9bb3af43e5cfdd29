//! Decodes the runs of an image's operations on devices.

use std::ops::Range;

use kymo_format::device::{self, Measure, Measures, Moment};
use kymo_format::read::ThreadStream;

use super::recorded::Recorded;

/// One recorded run of an operation.
pub struct Occurrence {
    pub operation: u32,
    pub moment: Moment,
    pub ticks: Range<u64>,
    pub measures: Measures,
}

/// A thread's occurrences, in the order in which they were learnt of. One that never ended comes last, as an `Open`: it
/// lasts to the image's last record, unless the image went on to exit.
pub fn occurrences<'a>(recorded: &'a Recorded, stream: ThreadStream<'a>) -> impl Iterator<Item = Occurrence> + 'a {
    let mut open = None;
    stream.chunks.iter().zip(1..).flat_map(move |(chunk, chunks_read)| {
        let (mut all, records) = (Vec::new(), recorded.image.records(chunk).unwrap_or_default());
        _ = device::decode(chunk.header.first_tick, &records, |tick, event| {
            let (device::Event { moment, operation, measures }, length) = (*event, event.measures[Measure::Ticks]);
            let start = match moment {
                Moment::Open => return open = Some((operation, tick)),
                Moment::Delivery { ago } => tick.saturating_sub(ago),
                Moment::Close | Moment::CloseInner => tick.saturating_sub(length),
            };
            open.take_if(|_| moment == Moment::Close);
            all.push(Occurrence { operation, moment, ticks: start..start.saturating_add(length), measures });
        });
        all.extend(open.filter(|_| chunks_read == stream.chunks.len()).map(|(operation, start)| {
            let end = if recorded.exit.is_some() { start } else { recorded.timeline.tick_at(recorded.last_s()) };
            Occurrence { operation, moment: Moment::Open, ticks: start..end.max(start), measures: Measures::ONCE }
        }));
        all
    })
}
