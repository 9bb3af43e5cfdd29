//! One thread's MPI calls, and what each did.
//!
//! Only the call that completes a request tells which call began it. So calls are read some way ahead, and a request
//! gets a number if both of its calls are in sight. Any other is told as if it were blocking.

use std::collections::VecDeque;

use kymo_format::mpi::{self, Event, Posted};
use rustc_hash::FxHashMap;

use super::nesting::{Beginning, Edges};
use super::{Collective, Deed, LabelId, Message, Records, Time, Trace};
use kymo_job::mpi::{Form, Steps};

const MOST_AHEAD: usize = 4096;

struct Call {
    entered_tick: u64,
    entered: Time,
    exited: Time,
    label: LabelId,
    is_call: bool,
    bytes: u64,
    deeds: Vec<Deed>,
}

pub struct MpiCalls<'a> {
    trace: &'a Trace<'a>,
    steps: Steps<'a>,
    is_read: bool,
    ahead: VecDeque<Call>,
    /// The end of the call that has begun.
    exited: Option<Time>,
    requests: u64,
    /// By communicator: the ordinal of its latest collective, and the entry to that call.
    arrivals: FxHashMap<u32, (u64, u64)>,
    events: Vec<Event>,
    /// Emptied lists of deeds, which save an allocation a call.
    spare: Vec<Vec<Deed>>,
}

fn plain(message: &mpi::Message) -> Message {
    let mpi::Envelope { communicator, peer, tag } = message.envelope;
    Message { peer, tag, communicator, bytes: message.bytes }
}

impl<'a> MpiCalls<'a> {
    pub(super) fn of(records: &'a Records, thread: u32, trace: &'a Trace) -> Option<Self> {
        let mut lanes = Steps::of(records.process, &records.correction, trace.analysis.mpi_sites());
        let (steps, (ahead, arrivals, events, spare)) = (lanes.find(|steps| steps.thread == thread)?, <_>::default());
        Some(Self { trace, steps, is_read: false, ahead, exited: None, requests: 0, arrivals, events, spare })
    }

    fn read(&mut self) {
        let mut events = std::mem::take(&mut self.events);
        let Some(step) = self.steps.next(&mut events) else { return self.is_read = true };
        // Between the polls of a slow loop, the program does its own work.
        if step.is_all_mpi() {
            let mut call = Call {
                entered_tick: self.steps.entered_tick,
                entered: step.entered,
                exited: step.exited,
                label: self.trace.labels.mpi(step.site),
                is_call: !matches!(step.form, Form::Polls(_)),
                bytes: 0,
                deeds: self.spare.pop().unwrap_or_default(),
            };
            events.iter().for_each(|event| _ = self.add(&mut call, event));
            self.ahead.push_back(call);
        }
        self.events = events;
    }

    fn add(&mut self, call: &mut Call, event: &Event) -> Option<()> {
        let mut bytes = event.bytes();
        match *event {
            Event::Sent { ref message, .. } => call.deeds.push(Deed::Send { message: plain(message), request: None }),
            Event::SendDone { ref message, posted, .. } => {
                let begun = Deed::Send { message: plain(message), request: None };
                let (request, poster) = self.poster(posted)?;
                *poster.deeds.iter_mut().find(|deed| **deed == begun)? =
                    Deed::Send { message: plain(message), request: Some(request) };
                call.deeds.push(Deed::SendDone { request });
            }
            Event::SendCancelled { ref message, posted, .. } => {
                let (begun, (_, poster)) =
                    (Deed::Send { message: plain(message), request: None }, self.poster(posted)?);
                poster.deeds.remove(poster.deeds.iter().position(|deed| *deed == begun)?);
                poster.bytes = poster.bytes.saturating_sub(message.bytes);
            }
            Event::Received { ref message, posted } => {
                let request = posted.and_then(|posted| self.poster(posted)).map(|(request, poster)| {
                    poster.deeds.push(Deed::ReceivePosted { request });
                    poster.bytes = poster.bytes.saturating_add(std::mem::take(&mut bytes));
                    request
                });
                call.deeds.push(Deed::Receive { message: plain(message), request });
            }
            Event::Collective { collective: mpi::Collective { communicator, root, ordinal, .. }, .. } => {
                // One that MPI rejected has given its ordinal back.
                if let Some((earlier, tick)) = self.arrivals.insert(communicator, (ordinal, call.entered_tick))
                    && earlier == ordinal
                    && let Some(rejected) = self.ahead.iter_mut().rfind(|call| call.entered_tick == tick)
                {
                    rejected.deeds.clear();
                }
                let collective = Collective { communicator, root, sent_bytes: 0, received_bytes: 0 };
                call.deeds.push(Deed::Collective { collective, request: None });
            }
            Event::Contributed { to, .. } => {
                bytes = bytes.saturating_mul(self.steps.process.fan_out(to));
                if let Some(Deed::Collective { collective, .. }) = call.deeds.last_mut() {
                    collective.sent_bytes = collective.sent_bytes.saturating_add(bytes);
                }
            }
            Event::Collected { .. } => {
                if let Some(Deed::Collective { collective, .. }) = call.deeds.last_mut() {
                    collective.received_bytes = collective.received_bytes.saturating_add(bytes);
                }
            }
            Event::CollectiveDone { collective: done, posted } => {
                let (number, poster) = self.poster(posted)?;
                let request = poster.deeds.iter_mut().find_map(|deed| match deed {
                    Deed::Collective { collective, request: request @ None } => {
                        (collective.communicator == done.communicator).then_some(request)
                    }
                    _ => None,
                })?;
                call.deeds.push(Deed::CollectiveDone { request: *request.insert(number) });
            }
            Event::OneSided { target, bytes, is_get } => call.deeds.push(Deed::OneSided { target, bytes, is_get }),
            _ => {}
        }
        call.bytes = call.bytes.saturating_add(bytes);
        Some(())
    }

    /// A new number for a request, and the call that began it.
    fn poster(&mut self, posted: Posted) -> Option<(u64, &mut Call)> {
        let label = self.trace.labels.mpi(self.trace.analysis.mpi_sites().id(self.steps.process, posted.site));
        let first = self.ahead.partition_point(|call| call.entered_tick < posted.tick);
        self.requests += 1;
        let mut at_that_tick = self.ahead.range_mut(first..).take_while(|call| call.entered_tick == posted.tick);
        Some((self.requests, at_that_tick.find(|call| call.label == label)?))
    }
}

impl Edges for MpiCalls<'_> {
    fn next_time(&mut self) -> Option<Time> {
        while !self.is_read && self.ahead.len() < MOST_AHEAD {
            self.read();
        }
        self.exited.or(self.ahead.front().map(|call| call.entered))
    }

    fn take(&mut self, deeds: &mut Vec<Deed>) -> Option<Beginning> {
        if self.exited.take().is_some() {
            return None;
        }
        let call = self.ahead.pop_front()?;
        deeds.clear();
        self.spare.push(std::mem::replace(deeds, call.deeds));
        self.exited = Some(call.exited);
        Some(Beginning { label: call.label, is_call: call.is_call, bytes: call.bytes, has_deeds: true })
    }
}
