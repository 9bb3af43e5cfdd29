//! Merges a world's lanes in the order in which their calls return, and finds whom each call waited for.
//!
//! A lane announces its sends, receives and collectives as it reads them, which is at least one call ahead. So when a
//! call returns, all that began before then is known. The exception is a nonblocking receive, which is recorded only
//! when it completes: a send that may have blocked reads further ahead in its receiver's lanes.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

use kymo_format::mpi::{Collective, Event, Pattern, Target, members};
use rustc_hash::FxHashMap;

use super::flights::{Arrival, FlightId, Flights};
use super::identities::{Identities, Membership};
use super::meetings::{Meetings, Needed, Seat};
use super::sites::{Manner, SiteId};
use super::steps::{Form, Step, Steps};
use super::time::{Correction, FAR, Time, seconds};
use super::worlds::World;
use crate::Analysis;

/// Reading several calls of a lane at once keeps its decoder in the cache.
const BATCH: usize = 32;
/// Calls read ahead, over all lanes and in one.
const MOST_AHEAD: usize = 1 << 20;
const MOST_AHEAD_IN_LANE: usize = 1 << 12;
/// A send that was over this soon is not worth reading ahead for.
const LEAST_BLOCKED_NS: Time = 2_000;
/// `MPI_Finalize` is a barrier that has no record of its own.
const FINALIZE: Seat = Seat {
    membership: Membership { communicator: u32::MAX, position: 0 },
    ordinal: 0,
    pattern: Pattern::AllToAll,
    is_root: false,
    has_root: false,
};

/// A message, with both its ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    pub sender: u32,
    pub sender_thread: u32,
    pub receiver: u32,
    pub receiver_thread: u32,
    pub tag: i32,
    pub bytes: u64,
    /// The entry to the sending call.
    pub sent_s: f64,
    /// The return of the call that completed the receive. Never before `sent_s`.
    pub received_s: f64,
}

/// Where two are equally late, the greater one names the wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum WaitKind {
    LateReceiver,
    LateSender,
    Collective,
}

impl WaitKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::LateReceiver => "late_receiver",
            Self::LateSender => "late_sender",
            Self::Collective => "collective",
        }
    }
}

/// A call waited from its entry until the last of its partners came.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    pub kind: WaitKind,
    pub late: Arrival,
}

/// A call that has returned.
pub struct Outcome {
    pub lane: u32,
    pub step: Step,
    pub wait: Option<Wait>,
    /// Whether some partner went unrecorded, so that it may have waited longer.
    pub lacks_partner: bool,
    /// Whether it told of nothing that it could have waited for.
    pub is_bare: bool,
    /// The communicator whose members have all met in this call, and when the last came.
    pub met: Option<(u32, Time)>,
    /// The entry to the lane's next call.
    pub next_entered: Option<Time>,
}

impl Outcome {
    /// Until when the call waited. Polls may wait for something that comes just after them.
    #[inline]
    pub fn waited_until(&self) -> Time {
        self.wait.map_or(self.step.entered, |wait| wait.late.time.min(self.step.exited))
    }
}

/// What a call could not return without.
#[derive(Clone, Copy)]
enum Need {
    Receive(FlightId),
    Probe(FlightId),
    Send(FlightId),
    Collective(Seat),
    Unmatchable,
}

pub struct Lane<'a> {
    pub steps: Steps<'a>,
    member: usize,
    /// Read and announced, each with how many of `needs` are its own.
    ahead: VecDeque<(Step, usize)>,
    needs: VecDeque<Need>,
}

pub struct Matcher<'a> {
    world: &'a World<'a>,
    pub lanes: Vec<Lane<'a>>,
    /// For each member of the world.
    lanes_of: Vec<Range<usize>>,
    has_gaps: Vec<bool>,
    world_has_gaps: bool,
    due: BinaryHeap<Reverse<(Time, u32)>>,
    identities: Identities<'a>,
    flights: Flights,
    meetings: Meetings,
    doubts: FxHashMap<FlightId, (u32, SiteId, Range<Time>)>,
    /// Sends that turned out to have waited, after it was too late to say for what: the lane, site and time.
    pub overlooked: FxHashMap<(u32, SiteId), Time>,
    most_ahead: usize,
    deeds: Vec<Event>,
}

impl<'a> Matcher<'a> {
    /// `corrections` has one for each member.
    pub fn new(analysis: &'a Analysis, world: &'a World<'a>, corrections: &'a [Correction]) -> Self {
        let (mut lanes, mut lanes_of) = (Vec::new(), Vec::new());
        for (member, process) in world.members.iter().enumerate() {
            let lane = |steps| Lane { steps, member, ahead: VecDeque::new(), needs: VecDeque::new() };
            let first = lanes.len();
            lanes.extend(Steps::of(process, &corrections[member], &analysis.mpi.sites).map(lane));
            lanes_of.push(first..lanes.len());
        }
        let has_gaps: Vec<bool> = world.members.iter().map(|process| analysis.has_mpi_gaps(process)).collect();
        let mut matcher = Self {
            world,
            most_ahead: (MOST_AHEAD / lanes.len().max(1)).clamp(2 * BATCH, MOST_AHEAD_IN_LANE),
            lanes,
            lanes_of,
            world_has_gaps: has_gaps.contains(&true) || world.members.len() < world.size as usize,
            has_gaps,
            due: BinaryHeap::new(),
            identities: Identities::new(analysis, world),
            flights: Flights::default(),
            meetings: Meetings::default(),
            doubts: FxHashMap::default(),
            overlooked: FxHashMap::default(),
            deeds: Vec::new(),
        };
        for lane in 0..matcher.lanes.len() {
            let due = matcher.next_due(lane);
            matcher.due.extend(due.map(|due| Reverse((due, lane as u32))));
        }
        matcher
    }

    /// The entry to a lane's first call that has not returned.
    #[inline]
    pub fn next_entered(&self, lane: usize) -> Option<Time> {
        self.lanes[lane].ahead.front().map(|(step, _)| step.entered)
    }

    /// The next call to return, anywhere. `on_transfer` is given each message that it received.
    #[inline]
    pub fn next(&mut self, mut on_transfer: impl FnMut(Transfer)) -> Option<Outcome> {
        let lane = self.due.peek()?.0.1;
        let (step, needs) = self.lanes[lane as usize].ahead.pop_front()?;
        let lacks_partner = step.form == Form::Unfinished && step.manner != Manner::Local;
        let mut outcome =
            Outcome { lane, step, wait: None, lacks_partner, is_bare: needs == 0, met: None, next_entered: None };
        if let (Form::Polls(_), Some(&(success, needs))) = (step.form, self.lanes[lane as usize].ahead.front()) {
            for index in 0..needs {
                self.judge(self.lanes[lane as usize].needs[index], success.exited, &mut outcome);
            }
            outcome.met = None;
        }
        for _ in 0..needs {
            let need = self.lanes[lane as usize].needs.pop_front()?;
            self.judge(need, step.exited, &mut outcome);
            self.settle(need, &outcome, &mut on_transfer);
        }
        let due = self.next_due(lane as usize);
        let mut top = self.due.peek_mut()?;
        match due {
            Some(due) => top.0.0 = due,
            None => _ = PeekMut::pop(top),
        }
        outcome.next_entered = self.lanes[lane as usize].ahead.front().map(|(step, _)| step.entered);
        Some(outcome)
    }

    /// Polls are judged by the call that ends them, and so not before it returns.
    #[inline]
    fn next_due(&mut self, lane: usize) -> Option<Time> {
        if self.lanes[lane].ahead.len() < 2 {
            self.read_batch(lane);
        }
        let ahead = &self.lanes[lane].ahead;
        let (step, _) = ahead.front()?;
        Some(ahead.get(1).filter(|_| matches!(step.form, Form::Polls(_))).map_or(step, |(next, _)| next).exited)
    }

    /// Returns whether there was anything to read.
    fn read_batch(&mut self, lane: usize) -> bool {
        let (mut deeds, before) = (std::mem::take(&mut self.deeds), self.lanes[lane].ahead.len());
        for _ in 0..BATCH {
            let Some(step) = self.lanes[lane].steps.next(&mut deeds) else { break };
            let earlier_needs = self.lanes[lane].needs.len();
            self.announce(lane, &step, &deeds);
            let Lane { ahead, needs, .. } = &mut self.lanes[lane];
            ahead.push_back((step, needs.len() - earlier_needs));
        }
        self.deeds = deeds;
        let Self { flights, world, has_gaps, .. } = self;
        flights.sweep(|rank| world.member(rank).is_none_or(|member| has_gaps[member]));
        self.lanes[lane].ahead.len() > before
    }

    #[inline(always)]
    fn announce(&mut self, index: usize, step: &Step, deeds: &[Event]) {
        let Self { lanes, identities, flights, meetings, world, has_gaps, .. } = self;
        let Lane { steps, member, needs, .. } = &mut lanes[index];
        let (member, here) = (*member, Arrival { time: step.entered, lane: index as u32 });
        let mut joined = None;
        for deed in deeds {
            let need = match deed {
                Event::Sent { message, is_blocking, .. } => {
                    let key = identities.sent(member, message, || steps.entered_tick);
                    let id = key.filter(|key| world.member(key.receiver).is_some()).map(|key| flights.find_or_add(key));
                    if let Some(id) = id {
                        (flights[id].sent, flights[id].bytes) = (Some(here), message.bytes);
                    }
                    if !is_blocking || step.manner == Manner::Local {
                        continue;
                    }
                    id.map(|id| Need::Send(flights.hold(id)))
                }
                Event::SendDone { message, posted, .. } => {
                    let key = identities.sent(member, message, || posted.tick);
                    match key.filter(|key| world.member(key.receiver).is_some()).map(|key| flights.find(&key)) {
                        // It was received before this call began.
                        Some(None) if !has_gaps[member] => continue,
                        id => id.flatten().map(|id| Need::Send(flights.hold(id))),
                    }
                }
                Event::Received { message, posted } => identities.received(member, message).map(|key| {
                    let id = flights.find_or_add(key);
                    let time = posted.map_or(step.entered, |posted| steps.clock.time(posted.tick).min(step.entered));
                    flights[id].posted = Some(Arrival { time, ..here });
                    Need::Receive(flights.hold(id))
                }),
                Event::Probed { message } => identities.received(member, message).map(|key| {
                    let id = flights.find_or_add(key);
                    Need::Probe(flights.hold(id))
                }),
                Event::Collective { collective, is_blocking } => {
                    joined = seat(identities, member, steps.process.rank, collective);
                    if let Some(seat) = &joined {
                        let communicator = identities.communicator(seat.membership);
                        meetings.come(seat, (communicator.members.len() + communicator.remote.len()) as u32, here);
                    }
                    if !is_blocking {
                        continue;
                    }
                    joined.map(Need::Collective)
                }
                Event::CollectiveDone { collective, .. } => {
                    seat(identities, member, steps.process.rank, collective).map(Need::Collective)
                }
                &Event::Contributed { to: Target::Rank(rank), .. } => {
                    if let Some(seat) = joined.filter(|seat| seat.pattern == Pattern::Neighbours)
                        && let Some(at) = members::position(identities.communicator(seat.membership).members, rank)
                    {
                        meetings.contribute(&seat, at, here);
                    }
                    continue;
                }
                _ => continue,
            };
            needs.push_back(need.unwrap_or(Need::Unmatchable));
        }
        if step.manner == Manner::Finalize && joined.is_none() {
            meetings.come(&FINALIZE, world.size, here);
            needs.push_back(Need::Collective(FINALIZE));
        }
    }

    /// Of several needs, the one met last decides, so that waits that overlap count once.
    #[inline(always)]
    fn judge(&mut self, need: Need, returned: Time, outcome: &mut Outcome) {
        let entered = outcome.step.entered;
        let (kind, late) = match need {
            Need::Receive(id) | Need::Probe(id) => {
                if self.flights[id].sent.is_none() {
                    self.read_ahead(self.flights[id].key.sender, |flights| flights[id].sent.is_some());
                }
                let Some(sent) = self.flights[id].sent else { return outcome.lacks_partner = true };
                // Nothing is received before it was sent, whatever two clocks say.
                (WaitKind::LateSender, Arrival { time: sent.time.min(returned), ..sent })
            }
            Need::Send(id) => match self.flights[id].posted.or_else(|| self.seek_receive(id, returned, outcome)) {
                Some(posted) => (WaitKind::LateReceiver, posted),
                None => return,
            },
            Need::Collective(seat) => match self.meetings.needed(&seat, self.world_has_gaps) {
                Needed::Nobody => return,
                // Without gaps, a member that is yet to be read came after this call returned.
                Needed::Unseen => return outcome.lacks_partner |= self.world_has_gaps,
                Needed::Member(last) => {
                    if seat.pattern == Pattern::AllToAll && last.time <= returned {
                        outcome.met = Some((seat.membership.communicator, last.time));
                    }
                    (WaitKind::Collective, last)
                }
            },
            Need::Unmatchable => return outcome.lacks_partner = true,
        };
        let is_latest = outcome.wait.is_none_or(|wait| (wait.late.time, wait.kind) < (late.time, kind));
        if entered < late.time && late.time <= returned && late.lane != outcome.lane && is_latest {
            outcome.wait = Some(Wait { kind, late });
        }
    }

    /// For a send whose receive has not been read.
    fn seek_receive(&mut self, id: FlightId, returned: Time, outcome: &mut Outcome) -> Option<Arrival> {
        let (receiver, span) = (self.flights[id].key.receiver, outcome.step.entered..returned);
        let may_have_blocked = span.end - span.start >= LEAST_BLOCKED_NS;
        if may_have_blocked {
            self.read_ahead(receiver, |flights| flights[id].posted.is_some());
        }
        if self.flights[id].posted.is_none() && may_have_blocked {
            if self.world.member(receiver).is_none_or(|member| self.has_gaps[member]) {
                outcome.lacks_partner = true;
            } else {
                self.flights[id].is_in_doubt = true;
                self.doubts.insert(id, (outcome.lane, outcome.step.site, span));
            }
        }
        self.flights[id].posted
    }

    fn read_ahead(&mut self, rank: u32, is_found: impl Fn(&Flights) -> bool) {
        let lanes = self.world.member(rank).map_or(0..0, |member| self.lanes_of[member].clone());
        let mut has_read = true;
        while std::mem::take(&mut has_read) && !is_found(&self.flights) {
            for lane in lanes.clone() {
                has_read |= self.lanes[lane].ahead.len() < self.most_ahead && self.read_batch(lane);
            }
        }
    }

    #[inline(always)]
    fn settle(&mut self, need: Need, outcome: &Outcome, on_transfer: &mut impl FnMut(Transfer)) {
        match need {
            Need::Receive(id) => {
                let flight = &self.flights[id];
                if let Some(sent) = flight.sent {
                    on_transfer(Transfer {
                        sender: flight.key.sender,
                        sender_thread: self.lanes[sent.lane as usize].steps.thread,
                        receiver: flight.key.receiver,
                        receiver_thread: self.lanes[outcome.lane as usize].steps.thread,
                        tag: flight.key.tag,
                        bytes: flight.bytes,
                        sent_s: seconds(sent.time),
                        received_s: seconds(outcome.step.exited.max(sent.time)),
                    });
                }
                if flight.is_in_doubt
                    && let Some((lane, site, span)) = self.doubts.remove(&id)
                    && let posted = flight.posted.map_or(FAR, |posted| posted.time)
                    && span.contains(&posted)
                {
                    *self.overlooked.entry((lane, site)).or_default() += posted - span.start;
                }
                self.flights.release(id, true);
            }
            Need::Probe(id) | Need::Send(id) => self.flights.release(id, false),
            Need::Collective(seat) => self.meetings.leave(&seat, self.world_has_gaps),
            Need::Unmatchable => {}
        }
    }
}

fn seat(identities: &mut Identities, member: usize, rank: Option<u32>, collective: &Collective) -> Option<Seat> {
    let &Collective { communicator, ordinal, pattern, root } = collective;
    let membership = identities.membership(member, communicator)?;
    Some(Seat { membership, ordinal, pattern, is_root: root.is_some() && root == rank, has_root: root.is_some() })
}
