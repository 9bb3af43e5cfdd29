//! Arm NN's inferences and layers. It knows threads by the kernel's ids, so each gets a track of its own.

use std::collections::BTreeSet;

use kymo_format::armnn;
use kymo_format::chunk::Kind;

use super::intervals::Intervals;
use super::labels::Labels;
use super::nesting::Nest;
use super::{Records, Visitor};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stream {
    /// One for each of the process's connections.
    lane: u32,
    pub tid: u32,
}

fn read(records: &Records, lane: Option<u32>, mut visit: impl FnMut(Stream, armnn::Span)) {
    let image = &records.process.recorded.image;
    let mut reader = image.reader();
    for chunk in image.chunks(Kind::ARMNN_SPANS).filter(|chunk| lane.is_none_or(|lane| lane == chunk.header.thread)) {
        let (records, lane) = (reader.records(chunk).unwrap_or_default(), chunk.header.thread);
        _ = armnn::decode(chunk.header.first_tick, records, |span| visit(Stream { lane, tid: span.tid }, span));
    }
}

pub(super) fn streams(records: &Records) -> BTreeSet<Stream> {
    let mut streams = BTreeSet::new();
    read(records, None, |stream, _| _ = streams.insert(stream));
    streams
}

pub(super) fn walk(records: &Records, wanted: Stream, labels: &Labels, nest: Nest<impl Visitor>) {
    let (mut intervals, mut clock) = (Intervals::new(nest), records.clock());
    read(records, Some(wanted.lane), |stream, span| {
        if stream == wanted {
            intervals.add(clock.time(span.begin), clock.time(span.end), labels.armnn(records.process, span.id), 0);
        }
    });
    intervals.finish();
}
