//! What one rank has done in MPI so far, and the calls that its threads are in.

use std::collections::BTreeMap;

use kymo_format::chunk::Header;
use kymo_format::fact::{Fact, MpiStart, Name, Notice};
use kymo_format::mpi::{self, Call, Class, Definitions, Envelope, Event, Operation};
use kymo_format::stack::Frame;
use kymo_job::{Rank, ThreadNumber};
use rustc_hash::FxHashMap;

/// Tags are told apart only modulo this, since some programs use a new one for each step.
const TAG_CLASSES: i32 = 256;

/// A place where the program calls MPI.
pub struct Site {
    pub function: String,
    pub class: Class,
    pub frame: Frame,
}

impl Site {
    fn posts_receive(&self) -> bool {
        self.class.makes_request()
            && matches!(self.class.operation, Operation::Receive | Operation::ReceiveProbed | Operation::SendReceive)
    }
}

/// Messages between this rank and `peer`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Channel {
    /// The id that all members share.
    pub communicator: u64,
    pub peer: Rank,
    pub tag_class: i32,
}

pub fn tag_class(tag: i32) -> i32 {
    tag.rem_euclid(TAG_CLASSES)
}

pub struct OpenCall {
    pub call: Call,
    /// The events that it recorded before it could block.
    pub events: Vec<Event>,
    /// A run of failed polls, which may have ended unseen.
    pub is_polling: bool,
}

impl OpenCall {
    /// No real call lists more events than the limit. It bounds the work on damaged records, since each event may stand
    /// for all ranks.
    fn add_event(&mut self, event: Event) {
        if self.events.len() < Event::MAX_AWAITED {
            self.events.push(event);
        }
    }
}

#[derive(Default)]
pub struct ThreadMpiState {
    pub open: Option<OpenCall>,
    pub is_throttled: bool,
    pub last_tick: u64,
    /// How much has been read already, since an open chunk is seen again as it grows.
    last_chunk: Option<ChunkProgress>,
}

#[derive(Clone, Copy, Default)]
struct ChunkProgress {
    sequence: u32,
    length: u32,
    events: usize,
}

#[derive(Default)]
pub struct MpiState {
    pub start: Option<MpiStart>,
    pub is_finalizing: bool,
    pub definitions: Definitions,
    /// By id.
    pub sites: FxHashMap<u32, Site>,
    /// By thread.
    pub threads: BTreeMap<ThreadNumber, ThreadMpiState>,
    pub sent: FxHashMap<Channel, u64>,
    pub received: FxHashMap<Channel, u64>,
    /// By communicator's id: how many collectives it has entered.
    pub collectives: FxHashMap<u64, u64>,
    /// Whether some calls went unrecorded, so that the counts are too low.
    pub has_gaps: bool,
    pub last_tick: u64,
    /// By site: its calls, less the receives that it posted and that have ended. For a site that posts receives, that
    /// is how many are still pending.
    unended: FxHashMap<u32, i64>,
    ids: FxHashMap<u32, u64>,
}

impl MpiState {
    pub fn take_fact(&mut self, fact: &Fact) {
        self.definitions.add(fact);
        match fact {
            Fact::MpiStart(start) => self.start = Some(*start),
            Fact::MpiFinalize(_) => self.is_finalizing = true,
            Fact::MpiCommunicator(it) => _ = self.ids.insert(it.number, it.id),
            Fact::Name(name) if name.kind == Name::MPI_SITE => {
                let function = String::from_utf8_lossy(name.text).into_owned();
                self.sites.insert(name.id, Site { function, class: Class::from_number(name.class), frame: name.frame });
            }
            Fact::Notice(notice) => self.has_gaps |= notice.kind == Notice::MPI_IN_CALLBACK,
            Fact::ThreadEnd(end) => _ = self.threads.remove(&ThreadNumber(end.thread)),
            _ => {}
        }
    }

    /// Takes the events that no earlier copy of the chunk had.
    pub fn take_chunk(&mut self, header: &Header, records: &[u8]) {
        let mut thread = self.threads.remove(&ThreadNumber(header.thread)).unwrap_or_default();
        let ChunkProgress { sequence, length, events: known } = thread.last_chunk.unwrap_or_default();
        if (header.sequence, header.length) > (sequence, length) {
            if header.sequence > sequence.saturating_add(thread.last_chunk.is_some().into()) {
                (self.has_gaps, thread.open) = (true, None);
            }
            let (known, mut events) = (if header.sequence == sequence { known } else { 0 }, 0);
            let decoded = mpi::decode(header.first_tick, records, |call, event| {
                events += 1;
                if events > known {
                    self.take_event(&mut thread, call, event);
                }
            });
            if decoded.is_err() {
                (self.has_gaps, thread.open) = (true, None);
            }
            thread.last_chunk = Some(ChunkProgress { sequence: header.sequence, length: header.length, events });
            self.last_tick = self.last_tick.max(thread.last_tick);
        }
        self.threads.insert(ThreadNumber(header.thread), thread);
    }

    fn take_event(&mut self, thread: &mut ThreadMpiState, &call: &Call, event: Event) {
        thread.last_tick = call.exited;
        match event {
            Event::Exit => *self.unended.entry(call.site).or_default() += 1,
            Event::Received { posted: Some(posted), .. } | Event::ReceiveCancelled { posted } => {
                *self.unended.entry(posted.site).or_default() -= 1;
            }
            _ => {}
        }
        match event {
            Event::Enter | Event::Polling => {
                thread.open = Some(OpenCall { call, events: Vec::new(), is_polling: event == Event::Polling });
            }
            Event::Exit | Event::Polled { .. } => thread.open = None,
            Event::Throttled { is_on } => (thread.open, thread.is_throttled, self.has_gaps) = (None, is_on, true),
            Event::Awaits { .. } | Event::AwaitsCollective { .. } => {
                if let Some(open) = &mut thread.open {
                    open.add_event(event);
                }
            }
            Event::Collective { collective, is_blocking } => {
                if let Some(id) = self.id(collective.communicator) {
                    let entered = self.collectives.entry(id).or_default();
                    *entered = collective.ordinal.saturating_add(1).max(*entered);
                }
                if is_blocking && let Some(open) = &mut thread.open {
                    open.add_event(event);
                }
            }
            Event::Sent { message, .. } => {
                if let Some(it) = self.channel(message.envelope) {
                    *self.sent.entry(it).or_default() += 1;
                }
            }
            Event::Received { message, .. } => {
                if let Some(it) = self.channel(message.envelope) {
                    *self.received.entry(it).or_default() += 1;
                }
            }
            Event::SendCancelled { .. } => self.has_gaps = true,
            _ => {}
        }
    }

    /// The shared id of one of this rank's communicators.
    pub fn id(&self, number: u32) -> Option<u64> {
        self.ids.get(&number).copied()
    }

    pub fn channel(&self, Envelope { communicator, peer, tag }: Envelope) -> Option<Channel> {
        Some(Channel { communicator: self.id(communicator)?, peer: Rank(peer), tag_class: tag_class(tag) })
    }

    pub fn function(&self, call: &Call) -> &str {
        self.sites.get(&call.site).map_or("an MPI call", |site| &site.function)
    }

    pub fn class(&self, call: &Call) -> Class {
        self.sites.get(&call.site).map(|site| site.class).unwrap_or_default()
    }

    /// Whether it may have a pending receive that no call is waiting for. The source of such a receive is not recorded
    /// until it is waited for.
    ///
    /// A persistent receive counts for good, and so does one from `MPI_PROC_NULL`.
    pub fn may_have_unawaited_receive(&self) -> bool {
        let posts = |site| self.sites.get(site).is_some_and(Site::posts_receive);
        let posted: i64 = self.unended.iter().filter(|(site, _)| posts(*site)).map(|(_, count)| count).sum();
        let waits = self.blocking_calls().filter(|open| self.class(&open.call).is_wait());
        let is_receive = |event: &&Event| matches!(event, Event::Awaits { is_send: false, .. });
        posted > waits.flat_map(|open| &open.events).filter(is_receive).count() as i64
    }

    /// The calls that have not returned.
    pub fn blocking_calls(&self) -> impl Iterator<Item = &OpenCall> {
        self.threads.values().filter_map(|thread| thread.open.as_ref()).filter(|open| !open.is_polling)
    }
}
