//! Reads a lane's calls ahead, and tells their partners of their sends, receives and collectives.

use kymo_format::mpi::{Collective, Event, Message, Pattern, Target, members};

use super::lane::{Lane, Need, Role};
use super::meetings::{News, Seat};
use super::outcome::Arrival;
use super::pairing::{End, Notice, Pairing};
use crate::identities::{Identities, Key};
use crate::roster::{Outbox, Roster};
use kymo_job::Time;
use kymo_job::mpi::Manner;
use kymo_job::mpi::Step;

/// `MPI_Finalize` is a barrier that has no record of its own.
const FINALIZE: Seat = Seat {
    key: Key::FINALIZE,
    communicator: u32::MAX,
    position: 0,
    pattern: Pattern::AllToAll,
    is_root: false,
    has_root: false,
};

pub struct Announcer<'a, 'b> {
    pub roster: &'b Roster<'a>,
    /// By member.
    pub has_gaps: &'b [bool],
    pub lane: &'b mut Lane<'a>,
    /// The lane's place in its shard.
    pub place: u32,
    pub identities: &'b mut Identities<'a>,
    pub pairing: &'b mut Pairing,
    pub notices: &'b mut Outbox<Notice>,
    pub news: &'b mut News,
}

impl Announcer<'_, '_> {
    pub fn read(&mut self, calls: usize, deeds: &mut Vec<Event>) {
        for _ in 0..calls {
            let Some(step) = self.lane.steps.next(deeds) else { return self.lane.has_ended = true };
            let earlier_needs = self.lane.needs.len();
            self.announce(&step, deeds);
            self.lane.ahead.push_back((step, (self.lane.needs.len() - earlier_needs) as u32));
        }
    }

    #[inline(always)]
    fn announce(&mut self, step: &Step, deeds: &[Event]) {
        let (here, mut joined) = (Arrival { time: step.entered, lane: self.lane.number }, None);
        for deed in deeds {
            match deed {
                Event::Sent { message, is_blocking, .. } => {
                    let key = self.identities.sent(message, self.lane.steps.entered_tick);
                    key.inspect(|&key| self.notify(message, key, step.entered, true));
                    match (is_blocking, step.manner) {
                        (false, _) => {}
                        (true, Manner::Local) => {
                            self.pairing.new_ends.extend(key.map(|key| (key.of_posting(), End::Indifferent)));
                        }
                        (true, _) => self.await_end(Role::Send, message, key.map(Key::of_posting)),
                    }
                }
                Event::SendDone { message, posted, .. } => {
                    let key = self.identities.sent(message, posted.tick);
                    self.await_end(Role::Send, message, key.map(Key::of_posting));
                }
                Event::Received { message, posted } => {
                    let key = self.identities.received(message);
                    let time = posted.map_or(step.entered, |it| self.lane.steps.clock.time(it.tick).min(step.entered));
                    key.inspect(|key| self.notify(message, key.of_posting(), time, false));
                    self.await_end(Role::Receive, message, key);
                }
                Event::Probed { message } => {
                    let key = self.identities.received(message);
                    self.await_end(Role::Probe, message, key);
                }
                Event::Collective { collective, is_blocking } => {
                    joined = self.seat(collective);
                    joined.inspect(|(seat, size)| self.news.come(seat, *size, here));
                    if *is_blocking {
                        self.await_meeting(joined);
                    }
                }
                Event::CollectiveDone { collective, .. } => {
                    let seat = self.seat(collective);
                    self.await_meeting(seat);
                }
                &Event::Contributed { to: Target::Rank(rank), .. } => {
                    if let Some((seat, _)) = joined.filter(|(seat, _)| seat.pattern == Pattern::Neighbours)
                        && let Some(membership) = self.identities.membership(seat.communicator)
                        && let Some(at) = members::position(membership.communicator.members, rank)
                    {
                        self.news.contribute(&seat, at as u32, here);
                    }
                }
                _ => {}
            }
        }
        if step.manner == Manner::Finalize && joined.is_none() {
            self.news.come(&FINALIZE, self.roster.world.size, here);
            self.lane.add_need(Need::Collective(FINALIZE));
        }
    }

    /// A send is expected unless its receiver has gaps. A posting never is: a freed request has no completion.
    #[inline(always)]
    fn notify(&mut self, message: &Message, key: Key, time: Time, is_send: bool) {
        if let Some(member) = self.roster.world.member(message.envelope.peer) {
            let is_expected = is_send && !self.has_gaps[member];
            self.roster.send(self.notices, member, Notice { key, time, lane: self.lane.number, is_expected });
        }
    }

    #[inline(always)]
    fn await_end(&mut self, role: Role, message: &Message, key: Option<Key>) {
        let Some(key) = key else {
            self.lane.add_need(Need::Unmatchable);
            return;
        };
        let Message { envelope, bytes, .. } = *message;
        let serial = self.lane.add_need(Need::Open { role, peer: envelope.peer, tag: envelope.tag, bytes });
        match role {
            Role::Probe => self.pairing.new_probes.push((key, (self.place, serial))),
            _ => self.pairing.new_ends.push((key, End::Own { lane: self.place, serial })),
        }
    }

    fn await_meeting(&mut self, seat: Option<(Seat, u32)>) {
        self.lane.add_need(seat.map_or(Need::Unmatchable, |(seat, _)| Need::Collective(seat)));
    }

    /// With how many take part.
    fn seat(&mut self, &Collective { communicator, ordinal, pattern, root }: &Collective) -> Option<(Seat, u32)> {
        let (is_root, has_root) = (root == Some(self.identities.rank), root.is_some());
        let membership = self.identities.membership(communicator)?;
        let (key, position) = (membership.collective(ordinal), membership.position);
        let size = membership.communicator.members.len() + membership.communicator.remote.len();
        Some((Seat { key, communicator, position, pattern, is_root, has_root }, size as u32))
    }
}
