//! Takes a thread's calls as they are read, and tells their partners of their sends, receives and collectives.

use kymo_format::mpi::{self, Collective, Event, Message, Pattern, Target, members};
use kymo_job::mpi::{Call, CallVisitor, Form, Manner, OpenCall};

use super::collectives::{Member, Updates};
use super::identities::{Identities, Key};
use super::mail::Outbox;
use super::node::{CallId, Operation, Receiver};
use super::pairing::{End, Notice, Pairing};
use super::queue::CallQueue;
use super::threads::{ThreadIndex, WorldThreads};
use crate::totals::ThreadSummer;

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
    /// By member.
    pub has_gaps: &'b [bool],
    pub thread: ThreadIndex,
    /// The thread's place in its shard.
    pub place: u32,
    pub queue: &'b mut CallQueue,
    pub identities: &'b mut Identities<'a>,
    pub pairing: &'b mut Pairing,
    pub notices: &'b mut Outbox<Notice>,
    pub updates: &'b mut Updates,
    /// It has read enough once the queue has so many calls.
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
    fn notify(&mut self, member: usize, key: Key, call: CallId) {
        self.notices.bundle(self.threads.members[member].shard as usize).push(Notice { key, call });
    }

    #[inline(always)]
    fn depend(&mut self, operation: Operation, key: Option<Key>) {
        let end = End { queue: self.place, serial: self.queue.push_dependency(operation) };
        match (key, operation) {
            (None, _) => {}
            (Some(key), Operation::Probe { .. }) => self.pairing.new_probes.push((key, end)),
            (Some(key), _) => self.pairing.new_ends.push((key, end)),
        }
    }

    /// The key of the notice that the sender of a message has sent to this thread.
    #[inline(always)]
    fn key_from_sender(&self, message: Key) -> Key {
        message.of_send(!self.has_gaps[self.threads.member(self.thread)])
    }

    #[inline(always)]
    fn complete_send(&mut self, message: &Message, key: Option<Key>) {
        let receiver = match key.and(self.threads.world.member(message.envelope.peer)) {
            Some(member) if self.has_gaps[member] => Receiver::HasGaps,
            Some(_) => Receiver::Complete,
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
                }
            }
            Event::CollectiveDone { collective, .. } => {
                let member = self.member_of(&collective);
                self.queue.push_dependency(member.map_or(Operation::Unknown, |(member, _)| member.operation()));
            }
            Event::Contributed { to: Target::Rank(rank), .. } => {
                if let Some(member) = self.joined.filter(|member| member.pattern == Pattern::Neighbours)
                    && let Some(membership) = self.identities.membership(member.communicator)
                    && let Some(position) = members::position(membership.communicator.members, rank)
                {
                    self.updates.contribute(&member, position as u32, self.id(call));
                }
            }
            _ => {}
        }
    }

    /// With how many take part.
    fn member_of(
        &mut self,
        &Collective { communicator, ordinal, pattern, root }: &Collective,
    ) -> Option<(Member, u32)> {
        let (is_root, has_root) = (root == Some(self.identities.rank), root.is_some());
        let membership = self.identities.membership(communicator)?;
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
                let key = self.identities.sent(&message, open.entered_tick);
                if let (Some(key), Some(member)) = (key, self.threads.world.member(message.envelope.peer)) {
                    self.notify(member, key.of_send(!self.has_gaps[member]), self.id(&open.call));
                }
                match (is_blocking, open.call.manner) {
                    (false, _) => {}
                    (true, Manner::Local) => {
                        self.pairing.new_ends.extend(key.map(|key| (key.of_posting(), End::INDIFFERENT)))
                    }
                    (true, _) => self.complete_send(&message, key),
                }
            }
            Event::SendDone { message, posted, .. } => {
                let key = self.identities.sent(&message, posted.tick);
                self.complete_send(&message, key);
            }
            Event::Received { message, posted } => {
                let key = self.identities.received(&message);
                if let (Some(key), Some(member)) = (key, self.threads.world.member(message.envelope.peer)) {
                    let mut posting = self.id(&open.call);
                    if let Some(posted) = posted {
                        posting.entered = open.clock.time(posted.tick).min(posting.entered);
                        posting.site = open.site(posted.site).0;
                    }
                    self.notify(member, key.of_posting(), posting);
                }
                let operation = Operation::Receive { tag: message.envelope.tag, bytes: message.bytes };
                self.depend(operation, key.map(|key| self.key_from_sender(key)));
            }
            Event::Probed { message } => {
                let key = self.identities.received(&message).map(|key| self.key_from_sender(key));
                self.depend(Operation::Probe { tag: message.envelope.tag, bytes: message.bytes }, key);
            }
            Event::Collective { .. } | Event::CollectiveDone { .. } | Event::Contributed { .. } => {
                self.collective_operation(&open.call, event);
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

/// Announces only what bounds the difference between two hosts' clocks, and sums the thread's calls on the way.
///
/// Cancelled sends are not known yet. They can only pair a receive with an earlier send, which gives a looser bound.
pub struct HostAnnouncer<'a, 'b> {
    inner: Announcer<'a, 'b>,
    summer: &'b mut ThreadSummer<'a>,
    host: u32,
    /// Of the open call: whether it has a partner on another host, its all-to-all, and whether that moves data.
    is_kept: bool,
    all_to_all: Option<Collective>,
    moves_data: bool,
}

impl<'a, 'b> HostAnnouncer<'a, 'b> {
    pub fn new(inner: Announcer<'a, 'b>, summer: &'b mut ThreadSummer<'a>) -> Self {
        let host = inner.threads.members[inner.threads.member(inner.thread)].host;
        Self { inner, summer, host, is_kept: false, all_to_all: None, moves_data: false }
    }

    /// The member with that rank, if it is on another host.
    #[inline(always)]
    fn elsewhere(&self, rank: u32) -> Option<usize> {
        self.inner.threads.world.member(rank).filter(|&member| self.inner.threads.members[member].host != self.host)
    }

    /// Nobody leaves a barrier before all have come, as if each two members exchanged empty messages. Only those along
    /// a binary tree are announced, so that no member has work for all.
    #[inline(never)]
    fn announce_barrier(&mut self, call: &Call, collective: Collective) {
        let is_barrier = call.manner == Manner::Barrier || call.manner == Manner::Exchange && self.moves_data;
        let membership = self.inner.identities.membership(collective.communicator).copied();
        let Some(membership) =
            membership.filter(|it| is_barrier && call.form == Form::Returned && it.communicator.remote.is_empty())
        else {
            return;
        };
        let (instance, own) = (membership.collective(collective.ordinal), u64::from(membership.position));
        for other in own.checked_sub(1).map(|before| before / 2).into_iter().chain([2 * own + 1, 2 * own + 2]) {
            if let Some(member) =
                membership.communicator.members.get(other as usize).and_then(|&rank| self.elsewhere(rank))
            {
                let key = |from: u64, to: u64| instance.with(from << 32 | to).of_send(false);
                self.inner.notify(member, key(own, other), self.inner.id(call));
                self.inner.depend(Operation::Receive { tag: 0, bytes: 0 }, Some(key(other, own)));
                self.is_kept = true;
            }
        }
    }
}

impl CallVisitor for HostAnnouncer<'_, '_> {
    #[inline(always)]
    fn event(&mut self, call: &mpi::Call, event: Event) {
        self.summer.add(call, event);
    }

    #[inline(always)]
    fn operation(&mut self, open: &mut OpenCall, event: Event) {
        match event {
            Event::Sent { message, .. } => {
                if let Some(member) = self.elsewhere(message.envelope.peer)
                    && let Some(key) = self.inner.identities.sent(&message, open.entered_tick)
                {
                    self.inner.notify(member, key.of_send(false), self.inner.id(&open.call));
                    self.is_kept = true;
                }
            }
            Event::Received { message, .. } => {
                if self.elsewhere(message.envelope.peer).is_some()
                    && let Some(key) = self.inner.identities.received(&message)
                {
                    let operation = Operation::Receive { tag: message.envelope.tag, bytes: message.bytes };
                    self.inner.depend(operation, Some(key.of_send(false)));
                    self.is_kept = true;
                }
            }
            Event::Collective { collective, is_blocking: true } if collective.pattern == Pattern::AllToAll => {
                (self.all_to_all, self.moves_data) = (Some(collective), false);
            }
            Event::Collected { bytes } => self.moves_data |= bytes > 0,
            _ => {}
        }
    }

    #[inline(always)]
    fn call(&mut self, call: Call, _: u64) -> bool {
        if let Some(collective) = self.all_to_all {
            self.all_to_all = None;
            self.announce_barrier(&call, collective);
        }
        if std::mem::take(&mut self.is_kept) {
            self.inner.queue.push_call(call);
        }
        self.inner.queue.calls.len() < self.inner.enough
    }
}
