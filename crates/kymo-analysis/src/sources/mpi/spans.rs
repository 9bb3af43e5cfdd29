//! One thread's MPI calls, and what each did.
//!
//! Only the call that completes a request tells which call began it. So calls are read some way ahead, and a request
//! gets a number if both of its calls are within that look-ahead. Any other request is shown as if it were blocking.

use std::collections::VecDeque;

use kymo_format::mpi::{self, Event, Posted};
use kymo_job::mpi::{CallReader, CallVisitor, Form, OpenCall, Sites};
use kymo_job::{Rank, ThreadNumber};
use rustc_hash::FxHashMap;

use crate::spans::{Beginning, Collective, Edges, LabelId, Labels, Message, MpiOperation, Records, Time};

const MOST_AHEAD: usize = 4096;
const READ_AT_ONCE: usize = 64;
const FEW_CALLS: usize = 16;

#[derive(Default)]
struct Call {
    entered_tick: u64,
    entered: Time,
    exited: Time,
    label: LabelId,
    is_call: bool,
    bytes: u64,
    operations: Vec<MpiOperation>,
}

pub struct MpiCalls<'a> {
    reader: CallReader<'a>,
    has_more: bool,
    ahead: CallsAhead<'a>,
    /// The end of the call that has begun.
    exited: Option<Time>,
}

struct CallsAhead<'a> {
    labels: &'a Labels,
    calls: VecDeque<Call>,
    /// The call that is being read.
    open: Call,
    requests: u64,
    needs_operations: bool,
    /// By communicator: the ordinal of its latest collective, and the entry to that call.
    arrivals: FxHashMap<u32, (u64, u64)>,
    /// Emptied lists of operations, which save an allocation a call.
    spare: Vec<Vec<MpiOperation>>,
}

fn plain(message: &mpi::Message) -> Message {
    let mpi::Envelope { communicator, peer, tag } = message.envelope;
    Message { peer: Rank(peer), tag, communicator, bytes: message.bytes }
}

impl<'a> MpiCalls<'a> {
    pub fn of(records: &'a Records, thread: ThreadNumber, sites: &'a Sites, labels: &'a Labels) -> Option<Self> {
        let thread = kymo_job::mpi::threads(records.process).find(|&it| it == thread)?;
        let reader = CallReader::new(records.process, thread, records.correction, sites);
        let (calls, open, arrivals, spare) = <_>::default();
        let ahead = CallsAhead { labels, calls, open, requests: 0, needs_operations: true, arrivals, spare };
        Some(Self { reader, has_more: true, ahead, exited: None })
    }
}

impl CallVisitor for CallsAhead<'_> {
    #[inline(always)]
    fn operation(&mut self, open: &mut OpenCall, event: Event) {
        if self.needs_operations {
            self.add(open, &event);
        } else {
            self.add_bytes(open, &event);
        }
    }

    #[inline(always)]
    fn call(&mut self, call: kymo_job::mpi::Call, entered_tick: u64) -> bool {
        // Between the polls of a slow loop, the program does its own work.
        if call.is_all_mpi() {
            let next = Call { operations: self.spare.pop().unwrap_or_default(), ..Call::default() };
            self.calls.push_back(Call {
                entered_tick,
                entered: call.entered,
                exited: call.exited,
                label: self.labels.mpi(call.site),
                is_call: call.form != Form::Polls,
                ..std::mem::replace(&mut self.open, next)
            });
        }
        self.calls.len() < MOST_AHEAD + READ_AT_ONCE
    }
}

impl CallsAhead<'_> {
    /// Like [`Self::add`], but updates only the calls' bytes.
    #[inline(always)]
    fn add_bytes(&mut self, open: &mut OpenCall, event: &Event) {
        let mut bytes = event.bytes();
        match *event {
            Event::Received { posted: Some(posted), .. } => {
                if let Some((_, poster)) = self.poster(open, posted) {
                    poster.bytes = poster.bytes.saturating_add(std::mem::take(&mut bytes));
                }
            }
            Event::SendCancelled { message, posted, .. } => {
                if let Some((_, poster)) = self.poster(open, posted) {
                    poster.bytes = poster.bytes.saturating_sub(message.bytes);
                }
            }
            Event::Contributed { to, .. } => bytes = bytes.saturating_mul(open.process.fan_out(to)),
            _ => {}
        }
        self.open.bytes = self.open.bytes.saturating_add(bytes);
    }

    #[inline(always)]
    fn add(&mut self, open: &mut OpenCall, event: &Event) -> Option<()> {
        let mut bytes = event.bytes();
        match *event {
            Event::Sent { ref message, .. } => {
                self.open.operations.push(MpiOperation::Send { message: plain(message), request: None })
            }
            Event::SendDone { ref message, posted, .. } => {
                let begun = MpiOperation::Send { message: plain(message), request: None };
                let (request, poster) = self.poster(open, posted)?;
                *poster.operations.iter_mut().find(|operation| **operation == begun)? =
                    MpiOperation::Send { message: plain(message), request: Some(request) };
                self.open.operations.push(MpiOperation::SendDone { request });
            }
            Event::SendCancelled { ref message, posted, .. } => {
                let (begun, (_, poster)) =
                    (MpiOperation::Send { message: plain(message), request: None }, self.poster(open, posted)?);
                poster.operations.remove(poster.operations.iter().position(|operation| *operation == begun)?);
                poster.bytes = poster.bytes.saturating_sub(message.bytes);
            }
            Event::Received { ref message, posted } => {
                let request = posted.and_then(|posted| self.poster(open, posted)).map(|(request, poster)| {
                    poster.operations.push(MpiOperation::ReceivePosted { request });
                    poster.bytes = poster.bytes.saturating_add(std::mem::take(&mut bytes));
                    request
                });
                self.open.operations.push(MpiOperation::Receive { message: plain(message), request });
            }
            Event::Collective { collective: mpi::Collective { communicator, root, ordinal, .. }, .. } => {
                // A repeated ordinal means that MPI rejected the earlier collective, which gave its ordinal back.
                if let Some((earlier, tick)) = self.arrivals.insert(communicator, (ordinal, open.entered_tick))
                    && earlier == ordinal
                    && let Some(rejected) = self.calls.iter_mut().rfind(|call| call.entered_tick == tick)
                {
                    rejected.operations.clear();
                }
                let collective = Collective { communicator, root: root.map(Rank), sent_bytes: 0, received_bytes: 0 };
                self.open.operations.push(MpiOperation::Collective { collective, request: None });
            }
            Event::Contributed { to, .. } => {
                bytes = bytes.saturating_mul(open.process.fan_out(to));
                if let Some(MpiOperation::Collective { collective, .. }) = self.open.operations.last_mut() {
                    collective.sent_bytes = collective.sent_bytes.saturating_add(bytes);
                }
            }
            Event::Collected { .. } => {
                if let Some(MpiOperation::Collective { collective, .. }) = self.open.operations.last_mut() {
                    collective.received_bytes = collective.received_bytes.saturating_add(bytes);
                }
            }
            Event::CollectiveDone { collective: done, posted } => {
                let (number, poster) = self.poster(open, posted)?;
                let request = poster.operations.iter_mut().find_map(|operation| match operation {
                    MpiOperation::Collective { collective, request: request @ None } => {
                        (collective.communicator == done.communicator).then_some(request)
                    }
                    _ => None,
                })?;
                *request = Some(number);
                self.open.operations.push(MpiOperation::CollectiveDone { request: number });
            }
            Event::OneSided { target, bytes, is_get } => {
                self.open.operations.push(MpiOperation::OneSided { target: Rank(target), bytes, is_get })
            }
            _ => {}
        }
        self.open.bytes = self.open.bytes.saturating_add(bytes);
        Some(())
    }

    /// Most requests were begun a few calls ago, so the latest calls are searched first.
    #[inline]
    fn first_entered_from(&self, tick: u64) -> usize {
        let recent = self.calls.iter().rev().take(FEW_CALLS).position(|call| call.entered_tick < tick);
        recent.map_or_else(
            || self.calls.partition_point(|call| call.entered_tick < tick),
            |later| self.calls.len() - later,
        )
    }

    /// A new number for a request, and the call that began it.
    fn poster(&mut self, open: &mut OpenCall, posted: Posted) -> Option<(u64, &mut Call)> {
        let label = self.labels.mpi(open.site(posted.site).0);
        let first = self.first_entered_from(posted.tick);
        self.requests += 1;
        let mut at_that_tick = self.calls.range_mut(first..).take_while(|call| call.entered_tick == posted.tick);
        Some((self.requests, at_that_tick.find(|call| call.label == label)?))
    }
}

impl Edges for MpiCalls<'_> {
    fn omit_operations(&mut self) {
        self.ahead.needs_operations = false;
    }

    fn next_time(&mut self) -> Option<Time> {
        if self.has_more && self.ahead.calls.len() < MOST_AHEAD {
            self.has_more = self.reader.read(&mut self.ahead);
        }
        self.exited.or(self.ahead.calls.front().map(|call| call.entered))
    }

    fn take(&mut self, operations: &mut Vec<MpiOperation>) -> Option<Beginning> {
        if self.exited.take().is_some() {
            return None;
        }
        let call = self.ahead.calls.pop_front()?;
        if self.ahead.needs_operations {
            operations.clear();
            self.ahead.spare.push(std::mem::replace(operations, call.operations));
        }
        self.exited = Some(call.exited);
        Some(Beginning { label: call.label, is_call: call.is_call, bytes: call.bytes, has_operations: true })
    }
}
