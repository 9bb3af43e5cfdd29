//! One connection as a pure function: bytes in, commands and chunks out.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use kymo_format::armnn::{self, Span};
use kymo_format::capture::Capture;
use kymo_format::fact::{self, Fact, Name, Notice};

use crate::peer_state::PeerState;
use crate::protocol::{self, ByteOrder, Cursor, Framer, Malformed, directory, messages};
use crate::readings::{REQUESTED_PERIOD_US, Reading, Readings};
use crate::spool::Batch;
use crate::time_conversion::Interval;
use crate::timeline::{Execution, MAX_ENTRIES, Subject, Timeline};
use crate::{Extent, lock};

const SPANS_PER_CHUNK: usize = 4096;

pub struct Session {
    /// To send to the peer. Each must go in one write.
    pub commands: Vec<Vec<u8>>,
    pub batches: Vec<Batch>,
    state: Arc<Mutex<PeerState>>,
    thread_number: u32,
    extent: Extent,
    capture: Capture,
    interval: Interval,
    /// `None` after a malformed header, from where the packets can no longer be told apart.
    framer: Option<Framer>,
    /// Known once the peer's first packet has been answered.
    order: Option<ByteOrder>,
    thread_id_bytes: u8,
    timeline: Timeline,
    readings: Readings,
    ids: HashMap<Subject, u32>,
    spans: Vec<Span>,
    span_chunks: u32,
    reading_chunks: u32,
    notices: BTreeSet<u32>,
}

impl Session {
    pub fn new(state: Arc<Mutex<PeerState>>, extent: Extent, capture: Capture, interval: Interval) -> Self {
        let thread_number = lock(&state).new_thread_number();
        Self {
            commands: Vec::new(),
            batches: Vec::new(),
            state,
            thread_number,
            extent,
            capture,
            interval,
            framer: Some(Framer::default()),
            order: None,
            thread_id_bytes: 0,
            timeline: Timeline::default(),
            readings: Readings::default(),
            ids: HashMap::new(),
            spans: Vec::new(),
            span_chunks: 0,
            reading_chunks: 0,
            notices: BTreeSet::new(),
        }
    }

    pub fn feed(&mut self, bytes: &[u8], interval: Interval) {
        self.interval = interval;
        let Some(mut framer) = self.framer.take() else { return };
        let mut is_sound = true;
        let framed = framer.feed(bytes, |kind, body| is_sound &= self.take_packet(kind, body).is_ok());
        self.framer = framed.ok().map(|()| framer);
        self.notice_if(!is_sound || framed.is_err(), Notice::ARMNN_MALFORMED);
        self.notice_if(self.timeline.has_overflowed, Notice::ARMNN_OVERFLOW);
        self.notice_if(self.timeline.has_gap && self.extent == Extent::Everything, Notice::ARMNN_GAP);
    }

    pub fn set_capture(&mut self, capture: Capture) {
        self.capture = capture;
        if let Some(order) = self.order
            && self.readings.select(&capture)
        {
            self.commands.push(protocol::selection(order, REQUESTED_PERIOD_US, &self.readings.selected));
        }
    }

    pub fn flush(&mut self) {
        if !self.spans.is_empty() {
            let bytes = armnn::spans_to_chunk(self.thread_number, self.span_chunks, &self.spans);
            self.batches.push(Batch { bytes, events: self.spans.len() as u64 });
            self.span_chunks = self.span_chunks.wrapping_add(1);
            self.spans.clear();
        }
    }

    pub fn finish(&mut self) {
        self.flush();
        if let Some(last) = self.readings.withheld.take() {
            self.write_reading(last);
        }
        let is_cut = self.framer.as_ref().is_some_and(Framer::is_inside_packet);
        let lacks_inferences =
            self.extent == Extent::Everything && self.readings.inferences() > self.timeline.inferences;
        self.notice_if(is_cut || lacks_inferences, Notice::ARMNN_GAP);
    }

    pub fn notice_if(&mut self, has_happened: bool, kind: u32) {
        if has_happened && self.notices.insert(kind) {
            self.batches.push(fact_batch(Notice { kind, errno: 0 }));
        }
    }

    fn take_packet(&mut self, kind: u32, mut body: Cursor) -> Result<(), Malformed> {
        match kind {
            // It is repeated until the answer arrives.
            protocol::METADATA if self.order.is_none() => {
                self.order = Some(body.order);
                self.commands.push(protocol::acknowledgement(body.order, self.extent));
            }
            protocol::COUNTER_DIRECTORY => {
                for counter in directory::parse(body)? {
                    self.batches.extend(self.readings.define(counter, &mut lock(&self.state)).map(fact_batch));
                }
                self.set_capture(self.capture);
            }
            protocol::CAPTURE => {
                let (time_ns, values) = protocol::capture(body)?;
                let due = self.readings.take(time_ns, &values, &mut lock(&self.state));
                if let Some(reading) = due {
                    self.write_reading(reading);
                }
            }
            protocol::TIMELINE_DIRECTORY => self.thread_id_bytes = messages::thread_id_bytes(body)?,
            protocol::TIMELINE_MESSAGES => {
                while !body.is_empty() {
                    if let Some(execution) = self.timeline.take(messages::next(&mut body, self.thread_id_bytes)?)
                        && self.extent == Extent::Everything
                    {
                        self.add_span(execution);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn tick(&mut self, time_ns: u64) -> u64 {
        self.notice_if(!self.interval.has(time_ns), Notice::ARMNN_OTHER_CLOCK);
        self.interval.tick(time_ns)
    }

    fn write_reading(&mut self, (time_ns, values): Reading) {
        let tick = self.tick(time_ns);
        let bytes = armnn::reading_to_chunk(self.thread_number, self.reading_chunks, tick, &values);
        self.batches.push(Batch { bytes, events: values.len() as u64 });
        self.reading_chunks = self.reading_chunks.wrapping_add(1);
    }

    fn add_span(&mut self, Execution { subject, thread, begin_ns, end_ns }: Execution) {
        let (id, begin) = (self.id_of(subject), self.tick(begin_ns));
        let end = self.tick(end_ns).max(begin);
        self.spans.push(Span { id, tid: thread, begin, end });
        if self.spans.len() == SPANS_PER_CHUNK {
            self.flush();
        }
    }

    fn id_of(&mut self, subject: Subject) -> u32 {
        if let Some(&id) = self.ids.get(&subject) {
            return id;
        }
        let (kind, text) = match subject {
            Subject::Inference => (Name::ARMNN_INFERENCE, &b"inference"[..]),
            Subject::Layer(None) => (Name::ARMNN_LAYER, &b"[unknown]"[..]),
            Subject::Layer(Some(name)) if self.timeline.label(name).is_empty() || self.ids.len() >= MAX_ENTRIES => {
                return self.id_of(Subject::Layer(None));
            }
            Subject::Layer(Some(name)) => (Name::ARMNN_LAYER, self.timeline.label(name)),
        };
        let id = lock(&self.state).new_id();
        self.batches.push(fact_batch(Name { id, kind, text, ..Name::default() }));
        self.ids.insert(subject, id);
        id
    }

    #[cfg(test)]
    pub fn kept(&self) -> usize {
        self.timeline.kept()
    }
}

fn fact_batch<'a>(fact: impl Into<Fact<'a>>) -> Batch {
    Batch { bytes: fact::to_chunk(&[fact.into()]), events: 0 }
}
