//! Accelerators: a thread's constructs and what they enclose, and a track for each of a device's streams.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::iter::Peekable;

use kymo_format::device::{Device, Measure, Moment};

use super::intervals::Intervals;
use super::labels::Labels;
use super::nesting::{Beginning, Edges, Nest};
use super::{Deed, Records, Time, Visitor};
use kymo_job::Clock;
use kymo_job::{Occurrence, device_name, occurrences};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stream(Device, u32);

impl Stream {
    pub fn name(self) -> String {
        format!("{} stream {}", device_name(self.0).unwrap_or_default(), self.1)
    }
}

pub(super) fn streams(records: &Records) -> BTreeSet<Stream> {
    let operations = records.process.recorded.devices.operations.values();
    operations.filter_map(|(operation, _)| Some(Stream(operation.device, operation.stream?))).collect()
}

pub(super) fn walk(records: &Records, wanted: Stream, labels: &Labels, nest: Nest<impl Visitor>) {
    let (mut intervals, mut clock, recorded) = (Intervals::new(nest), records.clock(), &records.process.recorded);
    let is_wanted = |it: &Occurrence| {
        let operation = recorded.devices.operations.get(&it.operation);
        operation.is_some_and(|(it, _)| (it.device, it.stream) == (wanted.0, Some(wanted.1)))
    };
    // Any thread may get a stream's records, so the lanes are read side by side.
    let lanes = recorded
        .image
        .thread_streams(kymo_format::chunk::Kind::DEVICE)
        .map(|lane| occurrences(recorded, lane).filter(is_wanted).peekable());
    let mut lanes: Vec<_> = lanes.collect();
    while let Some((_, lane)) =
        lanes.iter_mut().zip(0..).filter_map(|(it, at)| Some((it.peek()?.ticks.start, at))).min()
        && let Some(it) = lanes[lane].next()
    {
        if let Some(label) = labels.device(records.process, it.operation) {
            let span = clock.span(it.ticks);
            intervals.add(span.start, span.end, label, it.measures[Measure::Bytes]);
        }
    }
    intervals.finish();
}

/// The host's side, on one thread. An operation is recorded at its end, after those that it encloses.
pub(super) struct Operations<'a> {
    records: &'a Records<'a>,
    labels: &'a Labels,
    clock: Clock<'a>,
    to_read: Peekable<Box<dyn Iterator<Item = Occurrence> + 'a>>,
    /// One outermost operation and what it encloses, the next to begin last.
    to_begin: Vec<(Time, Time, Beginning)>,
    /// Of the open ones, oldest first.
    ends: Vec<Time>,
}

impl<'a> Operations<'a> {
    pub(super) fn of(records: &'a Records<'a>, thread: u32, labels: &'a Labels) -> Option<Self> {
        let recorded = &records.process.recorded;
        let lane = Some(recorded.image.thread_stream(kymo_format::chunk::Kind::DEVICE, thread))
            .filter(|it| !it.chunks.is_empty())?;
        let on_host = occurrences(recorded, lane).filter(|it| !matches!(it.moment, Moment::Delivery { .. }));
        let to_read = (Box::new(on_host) as Box<dyn Iterator<Item = _>>).peekable();
        Some(Self { records, labels, clock: records.clock(), to_read, to_begin: Vec::new(), ends: Vec::new() })
    }

    fn read_outermost(&mut self) {
        for it in self.to_read.by_ref() {
            if let Some(label) = self.labels.device(self.records.process, it.operation) {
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

    fn take(&mut self, _: &mut Vec<Deed>) -> Option<Beginning> {
        if self.next_end().is_some() {
            self.ends.pop();
            return None;
        }
        let (_, end, beginning) = self.to_begin.pop()?;
        self.ends.push(end);
        Some(beginning)
    }
}
