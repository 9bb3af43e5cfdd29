//! Accelerators: a thread's constructs and what they enclose, and a track for each of a device's streams.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::iter::Peekable;

use kymo_format::chunk::Kind;
use kymo_format::device::{Device, Measure, Moment};
use kymo_job::{Clock, Occurrence, ThreadNumber, device_name, occurrences};

use crate::source::TrackKey;
use crate::spans::{Beginning, Edges, Interval, Labels, MpiOperation, Records, Time};

/// A track's key is its device's number and its stream.
pub fn tracks(records: &Records) -> Vec<(TrackKey, String)> {
    let operations = records.process.recorded.devices.operations.values();
    let streams =
        BTreeSet::from_iter(operations.filter_map(|(operation, _)| Some((operation.device, operation.stream?))));
    let track = |(device, stream)| {
        (track_key(device, stream), format!("{} stream {stream}", device_name(device).unwrap_or_default()))
    };
    streams.into_iter().map(track).collect()
}

fn track_key(device: Device, stream: u32) -> TrackKey {
    (device.to_number(), stream)
}

pub fn visit(records: &Records, wanted: TrackKey, labels: &Labels, visit: &mut dyn FnMut(Interval)) {
    let (mut clock, recorded) = (records.clock(), &records.process.recorded);
    let is_wanted = |it: &Occurrence| {
        let operation = recorded.devices.operations.get(&it.operation);
        operation.is_some_and(|(it, _)| it.stream.is_some_and(|stream| track_key(it.device, stream) == wanted))
    };
    // Any thread may get a stream's records, so the threads are read side by side.
    let threads = recorded.image.thread_streams(Kind::DEVICE);
    let mut threads = Vec::from_iter(threads.map(|thread| occurrences(recorded, thread).filter(is_wanted).peekable()));
    while let Some((_, earliest)) =
        threads.iter_mut().zip(0..).filter_map(|(it, at)| Some((it.peek()?.ticks.start, at))).min()
        && let Some(it) = threads[earliest].next()
    {
        if let Some(label) = labels.of_name(records.process, it.operation) {
            let span = clock.span(it.ticks);
            visit(Interval { start: span.start, end: span.end, label, bytes: it.measures[Measure::Bytes] });
        }
    }
}

/// The host's side, on one thread. An operation is recorded at its end, after those that it encloses.
pub struct Operations<'a> {
    records: &'a Records<'a>,
    labels: &'a Labels,
    clock: Clock<'a>,
    to_read: Peekable<Box<dyn Iterator<Item = Occurrence> + 'a>>,
    /// One outermost operation and those that it encloses, sorted so that the last is the next to begin.
    to_begin: Vec<(Time, Time, Beginning)>,
    /// The end times of the open operations, oldest first.
    ends: Vec<Time>,
}

impl<'a> Operations<'a> {
    pub fn of(records: &'a Records<'a>, thread: ThreadNumber, labels: &'a Labels) -> Option<Self> {
        let recorded = &records.process.recorded;
        let stream = Some(recorded.image.thread_stream(Kind::DEVICE, thread)).filter(|it| !it.chunks.is_empty())?;
        let on_host = occurrences(recorded, stream).filter(|it| !matches!(it.moment, Moment::Delivery { .. }));
        let to_read = (Box::new(on_host) as Box<dyn Iterator<Item = _>>).peekable();
        Some(Self { records, labels, clock: records.clock(), to_read, to_begin: Vec::new(), ends: Vec::new() })
    }

    fn read_outermost(&mut self) {
        for it in self.to_read.by_ref() {
            if let Some(label) = self.labels.of_name(self.records.process, it.operation) {
                let (span, is_call) = (self.clock.span(it.ticks), it.measures[Measure::Count] > 0);
                let beginning = Beginning { bytes: it.measures[Measure::Bytes], ..Beginning::plain(label, is_call) };
                self.to_begin.push((span.start, span.end, beginning));
            }
            if it.moment != Moment::CloseInner {
                break;
            }
        }
        self.to_begin.sort_by_key(|&(start, end, _)| (Reverse(start), end));
    }

    /// The time of the next edge, if that is an end.
    fn next_end(&self) -> Option<Time> {
        self.ends.last().copied().filter(|&end| self.to_begin.last().is_none_or(|next| end <= next.0))
    }
}

impl Edges for Operations<'_> {
    fn next_time(&mut self) -> Option<Time> {
        while self.to_begin.is_empty() && self.ends.is_empty() && self.to_read.peek().is_some() {
            self.read_outermost();
        }
        self.next_end().or(self.to_begin.last().map(|next| next.0))
    }

    fn take(&mut self, _: &mut Vec<MpiOperation>) -> Option<Beginning> {
        if self.next_end().is_some() {
            self.ends.pop();
            return None;
        }
        let (_, end, beginning) = self.to_begin.pop()?;
        self.ends.push(end);
        Some(beginning)
    }
}
