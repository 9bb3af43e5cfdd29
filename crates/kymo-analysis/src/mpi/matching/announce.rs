//! Reads a lane's calls ahead, and lists their sends, receives and collectives for their partners to find.

use kymo_format::mpi::{Collective, Event, Pattern, Target, members};

use super::{Lane, Matcher, Need};
use crate::mpi::flights::Arrival;
use crate::mpi::identities::{Identities, Membership};
use crate::mpi::meetings::Seat;
use crate::mpi::sites::Manner;
use crate::mpi::steps::Step;

/// `MPI_Finalize` is a barrier that has no record of its own.
const FINALIZE: Seat = Seat {
    membership: Membership { communicator: u32::MAX, position: 0 },
    ordinal: 0,
    pattern: Pattern::AllToAll,
    is_root: false,
    has_root: false,
};

impl Matcher<'_> {
    /// Returns whether there was anything to read.
    pub(super) fn read(&mut self, lane: usize, calls: usize) -> bool {
        let (mut deeds, before) = (std::mem::take(&mut self.deeds), self.lanes[lane].ahead.len());
        for _ in 0..calls {
            let Some(step) = self.lanes[lane].steps.next(&mut deeds) else { break };
            let earlier_needs = self.lanes[lane].needs.len();
            self.announce(lane, &step, &deeds);
            let Lane { ahead, needs, .. } = &mut self.lanes[lane];
            ahead.push_back((step, needs.len() - earlier_needs));
        }
        self.deeds = deeds;
        let Self { flights, world, has_gaps, .. } = self;
        flights.sweep(|rank| world.member(rank).filter(|&member| has_gaps[member]));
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
                    let id = key.and_then(|key| Some(flights.find_or_add(world.member(key.receiver)?, key)));
                    if let Some(id) = id {
                        flights[id].send(here, message.bytes);
                    }
                    if !is_blocking || step.manner == Manner::Local {
                        continue;
                    }
                    id.map(|id| Need::Send(flights.hold(id)))
                }
                Event::SendDone { message, posted, .. } => {
                    let key = identities.sent(member, message, || posted.tick);
                    match key.and_then(|key| Some(flights.find(world.member(key.receiver)?, &key))) {
                        // It was received before this call began.
                        Some(None) if !has_gaps[member] => continue,
                        id => id.flatten().map(|id| Need::Send(flights.hold(id))),
                    }
                }
                Event::Received { message, posted } => identities.received(member, message).map(|key| {
                    let id = flights.find_or_add(member, key);
                    let time = posted.map_or(step.entered, |posted| steps.clock.time(posted.tick).min(step.entered));
                    flights[id].post(Arrival { time, ..here });
                    Need::Receive(flights.hold(id))
                }),
                Event::Probed { message } => identities.received(member, message).map(|key| {
                    let id = flights.find_or_add(member, key);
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
}

fn seat(identities: &mut Identities, member: usize, rank: Option<u32>, collective: &Collective) -> Option<Seat> {
    let &Collective { communicator, ordinal, pattern, root } = collective;
    let membership = identities.membership(member, communicator)?;
    Some(Seat { membership, ordinal, pattern, is_root: root.is_some() && root == rank, has_root: root.is_some() })
}
