//! The first reading of a job on several hosts. It announces only what bounds the difference between two hosts' clocks,
//! and sums the thread's calls on the way.
//!
//! Most calls concern no other host, so events are not assembled into calls. Each event that does concern one is queued
//! as a call without a length. Cancelled sends are not known yet. They can only pair a receive with an earlier send,
//! which gives a looser bound.

use kymo_format::mpi::{self, Collective, Event, Pattern};
use kymo_job::mpi::{Call, EventReader, Form, Manner, SiteId};
use kymo_job::{Clock, FAR, Rank};

use super::announce::Announcer;
use super::keys::Key;
use super::node::{CallId, Operation};
use super::peers::Peer;
use crate::totals::ThreadSummer;

/// A blocking all-to-all, while its call is being read.
#[derive(Clone, Copy)]
struct OpenAllToAll {
    collective: Collective,
    call: mpi::Call,
    has_returned: bool,
    moves_data: bool,
}

pub struct HostAnnouncer<'a, 'b> {
    inner: Announcer<'a, 'b>,
    clock: &'b mut Clock<'a>,
    host: u32,
    all_to_all: Option<OpenAllToAll>,
}

impl<'a, 'b> HostAnnouncer<'a, 'b> {
    pub fn new(inner: Announcer<'a, 'b>, clock: &'b mut Clock<'a>) -> Self {
        let (threads, thread) = (inner.threads, inner.thread);
        Self { inner, clock, host: threads.members[threads.member(thread)].host, all_to_all: None }
    }

    /// Returns false at the end of the records.
    #[inline(never)]
    pub fn read(mut self, events: &mut EventReader, summer: &mut ThreadSummer) -> bool {
        let has_more = events.read_while(
            #[inline(always)]
            |call, event| {
                summer.add(call, event);
                self.add(call, event)
            },
        );
        self.end_all_to_all();
        has_more
    }

    /// Returns whether to read on.
    #[inline(always)]
    fn add(&mut self, call: &mpi::Call, event: Event) -> bool {
        match event {
            Event::Enter => {
                if self.all_to_all.is_some() {
                    self.end_all_to_all();
                }
                return self.inner.queue.calls.len() < self.inner.enough;
            }
            Event::Sent { message, .. } => {
                if let Some(peer) = self.elsewhere(Rank(message.envelope.peer))
                    && let Some(key) = self.inner.keys.sent(&message, call.entered)
                {
                    self.send(peer, key, call.entered);
                }
            }
            Event::Received { message, .. } => {
                if self.elsewhere(Rank(message.envelope.peer)).is_some()
                    && let Some(key) = self.inner.keys.received(self.inner.thread, &message)
                {
                    self.receive(key, call.exited);
                }
            }
            Event::Collective { collective, is_blocking: true } if collective.pattern == Pattern::AllToAll => {
                self.all_to_all =
                    Some(OpenAllToAll { collective, call: *call, has_returned: false, moves_data: false });
            }
            Event::Exit | Event::Collected { .. } => {
                if let Some(open) = self.all_to_all.as_mut().filter(|open| open.call.entered == call.entered) {
                    (open.call, open.has_returned) = (*call, true);
                    open.moves_data |= event.bytes() > 0;
                }
            }
            _ => {}
        }
        true
    }

    /// The peer with `rank`, if it is on another host.
    #[inline(always)]
    fn elsewhere(&self, rank: Rank) -> Option<Peer> {
        self.inner.peers.of_rank(rank).filter(|peer| peer.host != self.host)
    }

    #[inline(never)]
    fn send(&mut self, peer: Peer, key: Key, tick: u64) {
        let (entered, thread) = (self.clock.time(tick), self.inner.thread);
        self.inner.notify(peer, key.of_send(false), CallId { entered, thread, site: SiteId::UNKNOWN });
        self.push_call(tick);
    }

    #[inline(never)]
    fn receive(&mut self, key: Key, tick: u64) {
        self.inner.depend(Operation::Receive { tag: 0, bytes: 0 }, Some(key.of_send(false)));
        self.push_call(tick);
    }

    #[inline(always)]
    fn push_call(&mut self, tick: u64) {
        let time = self.clock.time(tick).max(self.inner.queue.calls.last().map_or(-FAR, |last| last.exited));
        let (site, manner, form) = (SiteId::UNKNOWN, Manner::Local, Form::Returned);
        self.inner.queue.push_call(Call { entered: time, exited: time, site, share_inside: 1.0, manner, form });
    }

    /// Nobody leaves a barrier before all have come, as if every two members exchanged empty messages. Only the
    /// messages along a binary tree are announced, so that a member's work does not grow with the communicator.
    #[inline(never)]
    fn end_all_to_all(&mut self) {
        let Some(OpenAllToAll { collective, call, has_returned: true, moves_data }) = self.all_to_all.take() else {
            return;
        };
        let threads = self.inner.threads;
        let manner = threads.sites.get(threads.sites.id(threads.process(self.inner.thread), call.site)).manner();
        let is_barrier = manner == Manner::Barrier || manner == Manner::Exchange && moves_data;
        let membership = self.inner.keys.membership(collective.communicator).copied();
        let Some(membership) = membership.filter(|it| is_barrier && it.communicator.remote.is_empty()) else { return };
        let (instance, own) = (membership.collective(collective.ordinal), u64::from(membership.position));
        for other in own.checked_sub(1).map(|before| before / 2).into_iter().chain([2 * own + 1, 2 * own + 2]) {
            let rank = membership.communicator.members.get(other as usize);
            if let Some(peer) = rank.and_then(|&rank| self.elsewhere(Rank(rank))) {
                self.send(peer, instance.with(own << 32 | other), call.entered);
                self.receive(instance.with(other << 32 | own), call.exited);
            }
        }
    }
}
