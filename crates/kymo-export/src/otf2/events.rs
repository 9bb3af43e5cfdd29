//! One track's spans and MPI operations as OTF2 events.

use indexmap::IndexSet;
use kymo_analysis::ThreadNumber;
use kymo_analysis::trace::{
    Collective, LabelId, Message, MpiOperation, ProcessId, Span, Time, Trace, TrackId, Visitor,
};
use kymo_format::mpi::Form;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::communicators::Communicators;
use super::ffi::Events;
use super::metrics::Readings;
use super::vocabulary::{self, NO_ROOT};
use crate::pace::Pace;
use crate::timeline::Origin;

/// For a nonblocking collective whose completion is unknown. The requests of a track are numbered from 1.
const BRIEF_REQUEST: u64 = 0;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Region<'a> {
    /// A process's whole life, by its program's name. Readers expect one root.
    Program(&'a str),
    Labelled(LabelId),
}

/// What the tracks' events refer to, and the definitions must then hold.
pub struct Referred<'a> {
    pub regions: IndexSet<Region<'a>, FxBuildHasher>,
    pub communicators: Communicators<'a>,
    pub last_time: u64,
}

#[derive(Clone, Copy)]
struct CollectiveEvent {
    operation: u8,
    communicator: u32,
    root: u32,
    sent: u64,
    received: u64,
}

struct Writer<'w, 'a> {
    trace: &'a Trace<'a>,
    process: ProcessId,
    events: &'w Events<'w>,
    referred: &'w mut Referred<'a>,
    readings: &'w mut Readings,
    pace: Pace<'w>,
    origin: Origin,
    now: u64,
    /// The requests whose beginning has been written.
    requests: FxHashSet<u64>,
    posted: FxHashMap<u64, CollectiveEvent>,
    /// The collective of the call that is open, and that call's depth.
    blocking: Option<(CollectiveEvent, u32)>,
}

pub fn write<'a>(
    trace: &'a Trace,
    track: TrackId,
    events: &Events,
    referred: &mut Referred<'a>,
    readings: &mut Readings,
    pace: Pace,
    origin: Origin,
) {
    let (own, process) = (&trace.tracks()[track.index()], trace.process_of(track));
    let program = (own.thread == Some(ThreadNumber::MAIN))
        .then(|| referred.regions.insert_full(Region::Program(&process.name)).0 as u32);
    let (requests, posted, blocking) = <_>::default();
    let mut writer = Writer {
        trace,
        process: own.process,
        events,
        referred,
        readings,
        pace,
        origin,
        now: 0,
        requests,
        posted,
        blocking,
    };
    program.inspect(|&region| events.enter(writer.reach(process.start), region));
    trace.walk(track, &mut writer);
    program.inspect(|&region| events.leave(writer.reach(process.end), region));
    writer.referred.last_time = writer.referred.last_time.max(writer.now);
}

impl Writer<'_, '_> {
    #[inline]
    fn reach(&mut self, time: Time) -> u64 {
        self.pace.reach(time);
        self.now = self.now.max(self.origin.until(time));
        self.readings.write_until(self.now, self.events);
        self.now
    }

    #[inline]
    fn region(&mut self, span: &Span) -> u32 {
        self.referred.regions.insert_full(Region::Labelled(span.label)).0 as u32
    }

    /// The peer, communicator and tag.
    fn envelope(&mut self, message: Message) -> Option<(u32, u32, u32)> {
        let communicator = self.referred.communicators.get(self.process, message.communicator)?;
        Some((communicator.peer(message.peer)?, communicator.id, message.tag as u32))
    }

    fn gathering(&mut self, span: &Span, collective: Collective) -> Option<CollectiveEvent> {
        let operation = vocabulary::operation(self.trace.labels()[span.label.index()].mpi_class?)?;
        let communicator = self.referred.communicators.get(self.process, collective.communicator)?;
        if communicator.has_two_sides() {
            return None;
        }
        let root = collective.root.filter(|_| vocabulary::has_root(operation)).and_then(|root| communicator.peer(root));
        let root = root.unwrap_or(NO_ROOT);
        let (sent, received) = (collective.sent_bytes, collective.received_bytes);
        Some(CollectiveEvent { operation, communicator: communicator.id, root, sent, received })
    }

    fn is_nonblocking(&self, span: &Span) -> bool {
        self.trace.labels()[span.label.index()].mpi_class.is_some_and(|class| class.form == Form::Nonblocking)
    }

    fn on_entry(&mut self, span: &Span, operation: MpiOperation) -> Option<()> {
        let (events, now) = (self.events, self.now);
        match operation {
            MpiOperation::Send { message, request } => {
                let (receiver, communicator, tag) = self.envelope(message)?;
                self.requests.extend(request);
                match request {
                    Some(request) => events.begin_send(now, receiver, communicator, tag, message.bytes, request),
                    None => events.send(now, receiver, communicator, tag, message.bytes),
                }
            }
            MpiOperation::ReceivePosted { request } => {
                self.requests.insert(request);
                events.post_receive(now, request);
            }
            MpiOperation::Collective { collective, request: Some(request) } => {
                let gathering = self.gathering(span, collective)?;
                self.posted.insert(request, gathering);
                events.post_collective(now, request);
            }
            // Were it written as blocking, a replay would wait for the ranks that have it as nonblocking.
            MpiOperation::Collective { collective, request: None } if self.is_nonblocking(span) => {
                self.on_entry(span, MpiOperation::Collective { collective, request: Some(BRIEF_REQUEST) })?;
                self.on_return(MpiOperation::CollectiveDone { request: BRIEF_REQUEST })?;
            }
            MpiOperation::Collective { collective, request: None } => {
                self.blocking = Some((self.gathering(span, collective)?, span.depth));
                events.begin_collective(now);
            }
            _ => {}
        }
        Some(())
    }

    fn on_return(&mut self, operation: MpiOperation) -> Option<()> {
        let (events, now) = (self.events, self.now);
        match operation {
            MpiOperation::SendDone { request } => events.complete_send(now, self.requests.take(&request)?),
            MpiOperation::Receive { message, request } => {
                let request = request.and_then(|request| self.requests.take(&request));
                let (sender, communicator, tag) = self.envelope(message)?;
                match request {
                    Some(request) => events.complete_receive(now, sender, communicator, tag, message.bytes, request),
                    None => events.receive(now, sender, communicator, tag, message.bytes),
                }
            }
            MpiOperation::CollectiveDone { request } => {
                let CollectiveEvent { operation, communicator, root, sent, received } = self.posted.remove(&request)?;
                events.complete_collective(now, operation, communicator, root, sent, received, request);
            }
            _ => {}
        }
        Some(())
    }
}

impl Visitor for Writer<'_, '_> {
    fn begin(&mut self, span: &Span, operations: &[MpiOperation]) {
        self.events.enter(self.reach(span.start), self.region(span));
        operations.iter().for_each(|&operation| _ = self.on_entry(span, operation));
    }

    fn end(&mut self, span: &Span, operations: &[MpiOperation]) {
        let now = self.reach(span.end);
        operations.iter().for_each(|&operation| _ = self.on_return(operation));
        if let Some((it, _)) = self.blocking.take_if(|(_, depth)| *depth == span.depth) {
            self.events.end_collective(now, it.operation, it.communicator, it.root, it.sent, it.received);
        }
        self.events.leave(now, self.region(span));
    }
}
