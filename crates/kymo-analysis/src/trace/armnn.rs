//! Arm NN's inferences and layers. It knows threads by the kernel's ids, so each gets a track of its own.

use std::collections::BTreeSet;

use kymo_format::armnn;
use kymo_format::file;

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

/// The chunks were checked with the rest of the stream, which is where their damage is reported.
fn read(records: &Records, lane: Option<u32>, mut visit: impl FnMut(Stream, armnn::Span)) {
    let (recorded, mut buffer) = (&records.process.recorded, Vec::new());
    if recorded.calls.armnn.is_empty() {
        return;
    }
    let Ok(file) = file::open(&recorded.files.stream) else { return };
    for chunk in recorded.calls.armnn.iter().filter(|chunk| lane.is_none_or(|lane| lane == chunk.header.thread)) {
        let (records, lane) = (chunk.read(&file, &mut buffer).unwrap_or_default(), chunk.header.thread);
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
