//! Takes a thread's calls as they are read, and tells their partners of their sends, receives and collectives.

use kymo_format::mpi::{Collective, Event, Message, Pattern, Target, members};
use kymo_job::Rank;
use kymo_job::mpi::{Call, CallVisitor, Manner, OpenCall};

use super::collectives::{Member, Updates};
use super::keys::{Key, MatchKeys};
use super::mail::Outbox;
use super::node::{CallId, Operation, Receiver};
use super::pairing::{Announcement, MessageEnd, Pairing};
use super::peers::{Peer, Peers};
use super::queue::CallQueue;
use super::threads::{ThreadIndex, WorldThreads};

/// `MPI_Finalize` is a barrier that has no record of its own.
const FINALIZE: Member = Member {
    instance: Key::FINALIZE,
    communicator: u32::MAX,
    position: 0,
    pattern: Pattern::AllToAll,
    is_root: false,
    has_root: false,
};

pub struct Announcer<'a, 'b> {
    pub threads: &'b WorldThreads<'a>,
    pub peers: &'b Peers,
    /// Whether some receives of this thread's process may be missing from its records.
    pub has_gaps: bool,
    pub thread: ThreadIndex,
    /// The thread's index within its shard.
    pub place: u32,
    pub queue: &'b mut CallQueue,
    pub keys: &'b mut MatchKeys<'a>,
    pub pairing: &'b mut Pairing,
    pub announcements: &'b mut Outbox<Announcement>,
    pub updates: &'b mut Updates,
    /// Reading stops once the queue holds this many calls.
    pub enough: usize,
    /// The collective that the open call has arrived at.
    pub joined: Option<Member>,
}

impl Announcer<'_, '_> {
    #[inline(always)]
    fn id(&self, call: &Call) -> CallId {
        CallId { entered: call.entered, thread: self.thread, site: call.site }
    }

    #[inline(always)]
    pub fn notify(&mut self, peer: Peer, key: Key, call: CallId) {
        self.announcements.push(peer.shard.into(), Announcement { key, call });
    }

    #[inline(always)]
    pub fn depend(&mut self, operation: Operation, key: Option<Key>) {
        let end = MessageEnd { queue: self.place, serial: self.queue.push_dependency(operation) };
        match (key, operation) {
            (None, _) => {}
            (Some(key), Operation::Probe { .. }) => self.pairing.new_probes.push((key, end)),
            (Some(key), _) => self.pairing.add_end(key, end),
        }
    }

    /// The key of the announcement that the sender of a message has sent to this thread.
    #[inline(always)]
    fn key_from_sender(&self, message: Key) -> Key {
        message.of_send(!self.has_gaps)
    }

    #[inline(always)]
    fn complete_send(&mut self, message: &Message, key: Option<Key>) {
        let receiver = match key.and(self.peers.of_rank(Rank(message.envelope.peer))) {
            Some(peer) if peer.has_gaps => Receiver::HasGaps,
            Some(_) => Receiver::FullyRecorded,
            None => Receiver::Unknown,
        };
        self.depend(
            Operation::Send { tag: message.envelope.tag, bytes: message.bytes, receiver },
            key.map(Key::of_posting),
        );
    }

    #[inline(never)]
    fn collective_operation(&mut self, call: &Call, event: Event) {
        match event {
            Event::Collective { collective, is_blocking } => {
                self.joined = self.member_of(&collective).map(|(member, size)| {
                    self.updates.arrive(
                        &member,
                        size,
                        CallId { entered: call.entered, thread: self.thread, site: call.site },
                    );
                    member
                });
                if is_blocking {
                    self.queue.push_dependency(self.joined.map_or(Operation::Unknown, Member::operation));
                } else if let Some(Member { instance, .. }) = self.joined {
                    self.queue.push_dependency(Operation::Start { instance });
                }
            }
            Event::CollectiveDone { collective, .. } => {
                let member = self.member_of(&collective);
                self.queue.push_dependency(member.map_or(Operation::Unknown, |(member, _)| member.operation()));
            }
            Event::Contributed { to: Target::Rank(rank), .. } => {
                if let Some(member) = self.joined.filter(|member| member.pattern == Pattern::Neighbours)
                    && let Some(membership) = self.keys.membership(member.communicator)
                    && let Some(position) = members::position(membership.communicator.members, rank)
                {
                    self.updates.contribute(&member, position as u32, self.id(call));
                }
            }
            _ => {}
        }
    }

    /// This process's part in the collective, and the number of members.
    fn member_of(
        &mut self,
        &Collective { communicator, ordinal, pattern, root }: &Collective,
    ) -> Option<(Member, u32)> {
        let (is_root, has_root) = (root == Some(self.keys.rank.0), root.is_some());
        let membership = self.keys.membership(communicator)?;
        self.updates.reach_outside |= membership.reaches_outside;
        let (instance, position) = (membership.collective(ordinal), membership.position);
        let size = membership.communicator.members.len() + membership.communicator.remote.len();
        Some((Member { instance, communicator, position, pattern, is_root, has_root }, size as u32))
    }

    #[cold]
    fn finalize(&mut self, call: &Call) {
        if self.joined.is_none() {
            self.updates.arrive(&FINALIZE, self.threads.world.size, self.id(call));
            self.queue.push_dependency(FINALIZE.operation());
        }
    }
}

impl CallVisitor for Announcer<'_, '_> {
    #[inline(always)]
    fn operation(&mut self, open: &mut OpenCall, event: Event) {
        match event {
            Event::Sent { message, is_blocking, .. } => {
                let key = self.keys.sent(&message, open.entered_tick);
                if let (Some(key), Some(peer)) = (key, self.peers.of_rank(Rank(message.envelope.peer))) {
                    self.notify(peer, key.of_send(!peer.has_gaps), self.id(&open.call));
                }
                match (is_blocking, open.call.manner) {
                    (false, _) => {}
                    (true, Manner::Local) => {
                        if let Some(key) = key {
                            self.pairing.add_end(key.of_posting(), MessageEnd::CANNOT_WAIT);
                        }
                    }
                    (true, _) => self.complete_send(&message, key),
                }
            }
            Event::SendDone { message, posted, .. } => {
                let key = self.keys.sent(&message, posted.tick);
                self.complete_send(&message, key);
            }
            Event::Received { message, posted } => {
                let key = self.keys.received(self.thread, &message);
                if let (Some(key), Some(peer)) = (key, self.peers.of_rank(Rank(message.envelope.peer))) {
                    let mut posting = self.id(&open.call);
                    if let Some(posted) = posted {
                        posting.entered = open.clock.time(posted.tick).min(posting.entered);
                        posting.site = open.site(posted.site).0;
                    }
                    self.notify(peer, key.of_posting(), posting);
                }
                let operation = Operation::Receive { tag: message.envelope.tag, bytes: message.bytes };
                self.depend(operation, key.map(|key| self.key_from_sender(key)));
            }
            Event::Probed { message } => {
                let key = self.keys.received(self.thread, &message).map(|key| self.key_from_sender(key));
                self.depend(Operation::Probe { tag: message.envelope.tag, bytes: message.bytes }, key);
            }
            Event::Collective { .. } | Event::CollectiveDone { .. } | Event::Contributed { .. } => {
                self.collective_operation(&open.call, event);
            }
            Event::Counted { site, calls, ticks } => {
                let (site, manner) = open.site(site);
                let may_wait = matches!(manner, Manner::Barrier | Manner::Exchange | Manner::Other);
                let time_ns = (open.process.recorded.timeline.duration_s(ticks) * 1e9) as f32;
                self.queue.push_dependency(Operation::Counted { site, calls: calls as f32, time_ns, may_wait });
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn call(&mut self, call: Call, _: u64) -> bool {
        if call.manner == Manner::Finalize {
            self.finalize(&call);
        }
        self.joined = None;
        self.queue.push_call(call);
        self.queue.calls.len() < self.enough
    }
}
