//! Arm NN's inferences and layers. Arm NN knows threads only by tid, so each of its threads gets a separate track.

use std::collections::BTreeSet;

use kymo_format::armnn;
use kymo_format::chunk::Kind;

use crate::source::TrackKey;
use crate::spans::{Interval, Label, Labels, Records, SpanKind};

pub const UNKNOWN: &str = "[unknown]";

pub fn labels(name: &str) -> Vec<Label> {
    vec![Label::new(SpanKind::Named("armnn"), name, None)]
}

/// Visits each span with its track's key: the number of its connection within the process, and its thread's tid.
fn read(records: &Records, only_connection: Option<u64>, mut visit: impl FnMut(TrackKey, armnn::Span)) {
    let (image, mut reader) = (records.image(), records.image().reader());
    for chunk in image.chunks(Kind::ARMNN_SPANS) {
        let connection = u64::from(chunk.header.thread);
        if only_connection.is_none_or(|only| only == connection) {
            let records = reader.records(chunk).unwrap_or_default();
            _ = armnn::decode(chunk.header.first_tick, records, |span| visit((connection, span.tid), span));
        }
    }
}

pub fn tracks(records: &Records) -> Vec<(TrackKey, String)> {
    let mut tracks = BTreeSet::new();
    read(records, None, |track, _| _ = tracks.insert(track));
    tracks.into_iter().map(|track @ (_, tid)| (track, format!("Arm NN {tid}"))).collect()
}

pub fn visit(records: &Records, wanted: TrackKey, all: &Labels, visit: &mut dyn FnMut(Interval)) {
    let (mut clock, unknown) = (records.clock(), all.stand_in(&labels(UNKNOWN)));
    read(records, Some(wanted.0), |track, span| {
        if track == wanted {
            let label = all.of_name(records.process, span.id).unwrap_or(unknown);
            visit(Interval { start: clock.time(span.begin), end: clock.time(span.end), label, bytes: 0 });
        }
    });
}
