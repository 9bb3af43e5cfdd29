//! Gives each message its ordinal in its channel. Peers here are ranks of the communicator.
//!
//! Sends are simply counted. Receives are harder, since they complete in any order. But MPI matches a channel's
//! messages with receives in the order in which those were posted. So once one receive has its message, every earlier
//! one on that channel has too, and all of them can be numbered.
//!
//! Two things can prevent that: an earlier wildcard receive, whose channel is not known yet, and an earlier receive
//! that may turn out to be cancelled. A receive behind one of those is recorded with a token, [`Ordinal::Later`], and a
//! later event gives the token's ordinal.

use kymo_format::mpi::Ordinal;

use super::slab::{Key, Slab};
use crate::os::list::List;
use crate::os::map::Map;

/// Bounds the memory of a program that uses a new tag for every message.
const MAX_CHANNELS: usize = 1 << 18;

/// One communicator's channels.
#[derive(Clone, Copy)]
pub struct ChannelSet(Key);

/// One channel. It is valid until its set is closed.
#[derive(Clone, Copy)]
pub struct ChannelId(Key);

/// A receive that has been posted.
#[derive(Clone, Copy, Debug)]
pub struct PostedReceive(Key);

/// A send that has been numbered.
#[derive(Clone, Copy)]
pub struct NumberedSend {
    channel: Key,
    pub ordinal: u64,
}

/// Receives in posting order.
#[derive(Clone, Copy, Default)]
struct Queue {
    first: Option<Key>,
    last: Option<Key>,
}

#[derive(Clone, Copy, Default)]
struct ChannelSetState {
    wildcards: Queue,
    newest_channel: Option<Key>,
    /// A channel could not be made. No more are, since making that one later would start it at the wrong ordinal.
    is_full: bool,
    /// It is unknown whether some receive took a message, so no later receive can be numbered.
    is_unordered: bool,
}

#[derive(Clone, Copy)]
struct Channel {
    set: Key,
    peer: i32,
    tag: i32,
    older: Option<Key>,
    sent: u64,
    received: u64,
    unnumbered: Queue,
    /// How many of those are known to have their message.
    matched: u32,
    is_blocked: bool,
}

#[derive(Clone, Copy)]
struct Receive {
    set: Key,
    /// `None` for a wildcard.
    source: Option<i32>,
    tag: Option<i32>,
    post_number: u64,
    position: Position,
    previous: Option<Key>,
    next: Option<Key>,
    is_matched: bool,
    is_cancelling: bool,
    owner: ReceiveOwner,
}

#[derive(Clone, Copy, PartialEq)]
enum Position {
    InWildcardQueue,
    InChannelQueue(Key),
    Numbered(Ordinal),
}

/// Who is waiting for a receive's ordinal.
#[derive(Clone, Copy, PartialEq)]
enum ReceiveOwner {
    Request,
    /// Its request has completed, and was recorded as [`Ordinal::Later`].
    Deferred,
    Abandoned,
}

pub struct Channels {
    sets: Slab<ChannelSetState>,
    channels: Slab<Channel>,
    by_envelope: Map<Key>,
    receives: Slab<Receive>,
    blocked: List<Key>,
    last_post_number: u64,
    /// Tokens and their ordinals, for the caller to record and clear.
    pub resolved: List<(u64, u64)>,
}

#[inline(always)]
fn envelope_key(set: Key, peer: i32, tag: i32) -> u64 {
    let packed = u64::from(peer as u32) << 32 | u64::from(tag as u32);
    packed.wrapping_add(u64::from(set.number()).wrapping_mul(0xd6e8_feb8_6659_fd93))
}

impl Channels {
    pub const fn new() -> Self {
        Self {
            sets: Slab::new(),
            channels: Slab::new(),
            by_envelope: Map::new(),
            receives: Slab::new(),
            blocked: List::new(),
            last_post_number: 0,
            resolved: List::new(),
        }
    }

    pub fn open(&mut self) -> Option<ChannelSet> {
        self.sets.add(ChannelSetState::default()).map(ChannelSet)
    }

    /// Frees a set, once no request refers to it.
    pub fn close(&mut self, ChannelSet(set): ChannelSet) {
        let mut next = self.sets.remove(set).and_then(|state| state.newest_channel);
        while let Some(channel) = next.and_then(|key| self.channels.remove(key)) {
            self.by_envelope.remove(envelope_key(set, channel.peer, channel.tag));
            let mut left = channel.unnumbered.first;
            while let Some(receive) = left.and_then(|key| self.receives.remove(key)) {
                left = receive.next;
            }
            next = channel.older;
        }
    }

    #[inline(always)]
    fn channel(&mut self, set: Key, peer: i32, tag: i32) -> Option<Key> {
        match self.by_envelope.get(envelope_key(set, peer, tag)) {
            Some(&mut key) => self.channels.get(key).filter(|channel| channel.set == set).map(|_| key),
            None => self.add_channel(set, peer, tag),
        }
    }

    #[cold]
    fn add_channel(&mut self, set: Key, peer: i32, tag: i32) -> Option<Key> {
        let state = self.sets.get(set).filter(|state| !state.is_full)?;
        state.is_full = true;
        if self.channels.len() >= MAX_CHANNELS {
            return None;
        }
        let (older, unnumbered) = (state.newest_channel, Queue::default());
        let channel =
            Channel { set, peer, tag, older, sent: 0, received: 0, unnumbered, matched: 0, is_blocked: false };
        let key = self.channels.add(channel)?;
        self.by_envelope.insert(envelope_key(set, peer, tag), key)?;
        (state.newest_channel, state.is_full) = (Some(key), false);
        Some(key)
    }

    #[inline(always)]
    pub fn find(&mut self, ChannelSet(set): ChannelSet, peer: i32, tag: i32) -> Option<ChannelId> {
        self.channel(set, peer, tag).map(ChannelId)
    }

    #[inline(always)]
    pub fn send(&mut self, set: ChannelSet, peer: i32, tag: i32) -> Option<NumberedSend> {
        let channel = self.find(set, peer, tag)?;
        self.number_send(channel)
    }

    #[inline(always)]
    pub fn number_send(&mut self, ChannelId(channel): ChannelId) -> Option<NumberedSend> {
        let sent = &mut self.channels.get(channel)?.sent;
        *sent += 1;
        Some(NumberedSend { channel, ordinal: *sent - 1 })
    }

    /// Takes back a send that failed or was cancelled. Returns how many were numbered after it.
    pub fn undo_send(&mut self, send: NumberedSend) -> u64 {
        self.channels.get(send.channel).map_or(0, |channel| {
            channel.sent = channel.sent.saturating_sub(1);
            channel.sent.saturating_sub(send.ordinal)
        })
    }

    /// Numbers at once a receive that cannot be cancelled, if no other is in its way.
    #[inline(always)]
    pub fn number_receive(&mut self, ChannelId(channel): ChannelId) -> Option<u64> {
        let channel = self.channels.get(channel).filter(|channel| channel.unnumbered.first.is_none())?;
        self.sets.get(channel.set).filter(|state| state.wildcards.first.is_none() && !state.is_unordered)?;
        channel.received += 1;
        Some(channel.received - 1)
    }

    /// Takes back [`Self::number_receive`], for a receive that failed.
    pub fn undo_receive(&mut self, ChannelId(channel): ChannelId) {
        if let Some(channel) = self.channels.get(channel) {
            channel.received = channel.received.saturating_sub(1);
        }
    }

    #[inline(always)]
    pub fn post(
        &mut self,
        ChannelSet(set): ChannelSet,
        source: Option<i32>,
        tag: Option<i32>,
    ) -> Option<PostedReceive> {
        self.last_post_number += 1;
        let position =
            source.zip(tag).map_or(Position::InWildcardQueue, |(source, tag)| self.position_for(set, source, tag));
        let (post_number, owner) = (self.last_post_number, ReceiveOwner::Request);
        let (previous, next, is_matched, is_cancelling) = (None, None, false, false);
        let receive =
            Receive { set, source, tag, post_number, position, previous, next, is_matched, is_cancelling, owner };
        let key = self.receives.add(receive)?;
        self.link(key);
        Some(PostedReceive(key))
    }

    /// The same for a receive with no wildcard, which goes last in its channel.
    #[inline(always)]
    pub fn post_on(&mut self, ChannelId(channel_key): ChannelId) -> Option<PostedReceive> {
        let channel = self.channels.get(channel_key)?;
        self.last_post_number += 1;
        let key = self.receives.add(Receive {
            set: channel.set,
            source: Some(channel.peer),
            tag: Some(channel.tag),
            post_number: self.last_post_number,
            position: Position::InChannelQueue(channel_key),
            previous: channel.unnumbered.last,
            next: None,
            is_matched: false,
            is_cancelling: false,
            owner: ReceiveOwner::Request,
        })?;
        match channel.unnumbered.last.replace(key) {
            Some(previous) => self.receives.get(previous)?.next = Some(key),
            None => channel.unnumbered.first = Some(key),
        }
        Some(PostedReceive(key))
    }

    /// [`Self::mark_matched`] and [`Self::finish`] in one, for the first receive of a channel that nothing holds up. For
    /// any other it does nothing, and returns `None`.
    #[inline(always)]
    pub fn finish_first(&mut self, PostedReceive(key): PostedReceive) -> Option<u64> {
        let Receive { set, position: Position::InChannelQueue(channel), previous: None, next, .. } =
            *self.receives.get(key)?
        else {
            return None;
        };
        self.sets.get(set).filter(|state| state.wildcards.first.is_none() && !state.is_unordered)?;
        let channel = self.channels.get(channel).filter(|channel| channel.matched == 0)?;
        channel.unnumbered.first = next;
        match next {
            Some(next) => self.receives.get(next)?.previous = None,
            None => channel.unnumbered.last = None,
        }
        self.receives.remove(key);
        channel.received += 1;
        Some(channel.received - 1)
    }

    #[inline(always)]
    fn position_for(&mut self, set: Key, source: i32, tag: i32) -> Position {
        self.channel(set, source, tag).map_or(Position::Numbered(Ordinal::Unknown), Position::InChannelQueue)
    }

    /// Notes which message a receive has got, and numbers every receive that this allows.
    #[inline(always)]
    pub fn mark_matched(&mut self, PostedReceive(key): PostedReceive, source: i32, tag: i32) -> Option<()> {
        let receive = self.receives.get(key).filter(|receive| !receive.is_matched)?;
        receive.is_matched = true;
        let (set, mut position) = (receive.set, receive.position);
        let was_wildcard = position == Position::InWildcardQueue;
        if was_wildcard {
            self.unlink(key);
            position = self.position_for(set, source, tag);
            self.receives.get(key)?.position = position;
            self.link(key);
        }
        if let Position::InChannelQueue(channel) = position {
            self.channels.get(channel)?.matched += 1;
            self.number_matched(channel);
        }
        if was_wildcard {
            self.retry_blocked();
        }
        Some(())
    }

    /// The ordinal of a matched receive, if it is known by now.
    pub fn peek(&mut self, PostedReceive(key): PostedReceive) -> Ordinal {
        match self.receives.get(key).map(|receive| receive.position) {
            Some(Position::Numbered(ordinal)) => ordinal,
            _ => Ordinal::Unknown,
        }
    }

    /// Ends a matched receive.
    #[inline(always)]
    pub fn finish(&mut self, PostedReceive(key): PostedReceive) -> Ordinal {
        let Some(receive) = self.receives.get(key) else { return Ordinal::Unknown };
        if let Position::Numbered(ordinal) = receive.position {
            self.receives.remove(key);
            return ordinal;
        }
        receive.owner = ReceiveOwner::Deferred;
        Ordinal::Later(receive.post_number)
    }

    pub fn begin_cancelling(&mut self, PostedReceive(key): PostedReceive) {
        if let Some(receive) = self.receives.get(key) {
            receive.is_cancelling = true;
        }
    }

    /// Ends a receive that took no message.
    pub fn withdraw(&mut self, PostedReceive(key): PostedReceive) {
        self.unlink(key);
        self.receives.remove(key);
        self.retry_blocked();
    }

    /// Ends a receive whose outcome will never be known.
    pub fn abandon(&mut self, pending @ PostedReceive(key): PostedReceive) -> Option<()> {
        let receive = self.receives.get(key)?;
        match receive.position {
            Position::InChannelQueue(_) if !receive.is_cancelling || receive.is_matched => {
                receive.owner = ReceiveOwner::Abandoned
            }
            Position::Numbered(_) => _ = self.receives.remove(key),
            _ => {
                self.sets.get(receive.set)?.is_unordered = true;
                self.withdraw(pending);
            }
        }
        Some(())
    }

    /// The ordinal of a message that a probe found. Every posted receive that could have taken it must have an earlier
    /// message already.
    pub fn probe(&mut self, ChannelSet(set): ChannelSet, source: i32, tag: i32) -> Option<u64> {
        let channel = self.channel(set, source, tag).and_then(|key| self.channels.get(key)).copied()?;
        if self.sets.get(set)?.is_unordered || self.has_wildcard_before(&channel, u64::MAX) {
            return None;
        }
        let (mut ordinal, mut next) = (channel.received, channel.unnumbered.first);
        while let Some(key) = next {
            next = self.receives.get(key).filter(|receive| !receive.is_cancelling)?.next;
            ordinal += 1;
        }
        Some(ordinal)
    }

    #[inline(always)]
    fn has_wildcard_before(&mut self, channel: &Channel, post_number: u64) -> bool {
        let mut next = self.sets.get(channel.set).and_then(|state| state.wildcards.first);
        while let Some(wildcard) = next.and_then(|key| self.receives.get(key)).filter(|it| it.post_number < post_number)
        {
            if wildcard.source.is_none_or(|it| it == channel.peer) && wildcard.tag.is_none_or(|it| it == channel.tag) {
                return true;
            }
            next = wildcard.next;
        }
        false
    }

    /// Numbers a channel's receives, up to the last that is known to have its message.
    #[inline(always)]
    fn number_matched(&mut self, channel_key: Key) -> Option<()> {
        loop {
            let channel = *self.channels.get(channel_key).filter(|channel| channel.matched > 0)?;
            let key = channel.unnumbered.first?;
            let Receive { post_number, is_matched, is_cancelling, owner, .. } = *self.receives.get(key)?;
            let is_ordered = !self.sets.get(channel.set)?.is_unordered;
            if is_ordered && (is_cancelling && !is_matched || self.has_wildcard_before(&channel, post_number)) {
                let was_blocked = core::mem::replace(&mut self.channels.get(channel_key)?.is_blocked, true);
                return if was_blocked { None } else { self.blocked.push(channel_key) };
            }
            self.unlink(key);
            let changed = self.channels.get(channel_key)?;
            changed.received += 1;
            changed.matched -= u32::from(is_matched);
            if owner == ReceiveOwner::Request {
                let ordinal = if is_ordered { Ordinal::Known(channel.received) } else { Ordinal::Unknown };
                self.receives.get(key)?.position = Position::Numbered(ordinal);
            } else {
                self.receives.remove(key);
            }
            if owner == ReceiveOwner::Deferred && is_ordered {
                self.resolved.push((post_number, channel.received));
            }
        }
    }

    #[inline(never)]
    fn retry_blocked(&mut self) {
        let count = self.blocked.len();
        for index in 0..count {
            let Some(&key) = self.blocked.get(index) else { break };
            if let Some(channel) = self.channels.get(key) {
                channel.is_blocked = false;
            }
            self.number_matched(key);
        }
        // Those that are still blocked have just been added again.
        let still = self.blocked.len() - count;
        self.blocked.copy_within(count.., 0);
        self.blocked.truncate(still);
    }

    #[inline(always)]
    fn queue(&mut self, set: Key, position: Position) -> Option<&mut Queue> {
        match position {
            Position::InWildcardQueue => self.sets.get(set).map(|state| &mut state.wildcards),
            Position::InChannelQueue(key) => self.channels.get(key).map(|channel| &mut channel.unnumbered),
            Position::Numbered(_) => None,
        }
    }

    /// Inserts a receive into the queue for its position, in the order of posting.
    #[inline(always)]
    fn link(&mut self, key: Key) -> Option<()> {
        let Receive { set, position, post_number, .. } = *self.receives.get(key)?;
        let Queue { first, last } = *self.queue(set, position)?;
        let is_first =
            first.and_then(|first| self.receives.get(first)).is_none_or(|first| first.post_number > post_number);
        let (mut previous, mut next) = if is_first { (None, first) } else { (last, None) };
        while let Some(later) = previous.and_then(|it| self.receives.get(it)).filter(|it| it.post_number > post_number)
        {
            (previous, next) = (later.previous, previous);
        }
        self.set_neighbours(set, position, previous, Some(key))?;
        self.set_neighbours(set, position, Some(key), next)
    }

    #[inline(always)]
    fn unlink(&mut self, key: Key) -> Option<()> {
        let Receive { set, position, previous, next, .. } = *self.receives.get(key)?;
        self.set_neighbours(set, position, previous, next)
    }

    /// Makes two receives neighbours, or one an end of its queue.
    #[inline(always)]
    fn set_neighbours(&mut self, set: Key, position: Position, before: Option<Key>, after: Option<Key>) -> Option<()> {
        let queue = self.queue(set, position)?;
        queue.first = before.map_or(after, |_| queue.first);
        queue.last = after.map_or(before, |_| queue.last);
        if let Some(receive) = before.and_then(|key| self.receives.get(key)) {
            receive.next = after;
        }
        if let Some(receive) = after.and_then(|key| self.receives.get(key)) {
            receive.previous = before;
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    /// A receive as a model of MPI has it.
    struct Modelled {
        pending: PostedReceive,
        pattern: (Option<i32>, Option<i32>),
        message: Option<(i32, i32, u64)>,
        is_cancelling: bool,
    }

    #[test]
    fn ordinals_are_those_of_mpis_own_matching_in_any_order_of_completion() {
        let mut random = fastrand::Rng::with_seed(11);
        let (mut channels, mut posted) = (Channels::new(), Vec::<Modelled>::new());
        let (set, mut sent, mut deferred_tokens, mut deferred) =
            (channels.open().unwrap(), HashMap::new(), HashMap::new(), 0);
        for step in 0..200_000 {
            let (source, tag, index) = (random.i32(0..2), random.i32(0..2), random.usize(..posted.len().max(1)));
            let is_ending = step > 199_000;
            match random.u8(..8) {
                0 | 1 if posted.len() < 12 && !is_ending => {
                    let pattern = ((random.u8(..4) > 0).then_some(source), (random.u8(..4) > 0).then_some(tag));
                    let pending = match pattern {
                        (Some(source), Some(tag)) if random.bool() => {
                            channels.find(set, source, tag).and_then(|channel| channels.post_on(channel))
                        }
                        _ => channels.post(set, pattern.0, pattern.1),
                    };
                    let pending = pending.unwrap();
                    posted.push(Modelled { pending, pattern, message: None, is_cancelling: false });
                }
                2..=4 => {
                    let fits = |it: &&mut Modelled| {
                        it.message.is_none()
                            && !it.is_cancelling
                            && (it.pattern.0.unwrap_or(source), it.pattern.1.unwrap_or(tag)) == (source, tag)
                    };
                    if let Some(receive) = posted.iter_mut().find(fits) {
                        let next: &mut u64 = sent.entry((source, tag)).or_default();
                        receive.message = Some((source, tag, *next));
                        *next += 1;
                    }
                }
                5 if random.u8(..4) == 0 => {
                    if let Some(receive) = posted.get_mut(index) {
                        receive.is_cancelling = true;
                        channels.begin_cancelling(receive.pending);
                    }
                }
                _ if posted.get(index).is_some_and(|it| it.message.is_some() || it.is_cancelling) => {
                    let receive = posted.remove(index);
                    if let Some((source, tag, expected)) = receive.message {
                        let first = random.bool().then(|| channels.finish_first(receive.pending)).flatten();
                        let in_full = || {
                            channels.mark_matched(receive.pending, source, tag);
                            channels.finish(receive.pending)
                        };
                        match first.map_or_else(in_full, Ordinal::Known) {
                            Ordinal::Later(token) => {
                                deferred += deferred_tokens.insert(token, expected).map_or(1, |_| 0)
                            }
                            ordinal => assert_eq!(ordinal, Ordinal::Known(expected)),
                        }
                    } else {
                        channels.withdraw(receive.pending);
                    }
                }
                _ => {
                    let ordinal = channels.probe(set, source, tag);
                    let is_visible = posted.iter().all(|it| it.message.is_some());
                    let next = sent.get(&(source, tag)).copied().unwrap_or(0);
                    assert!(!is_visible || ordinal.is_none_or(|ordinal| ordinal == next));
                }
            }
            channels
                .resolved
                .iter()
                .for_each(|(token, ordinal)| assert_eq!(deferred_tokens.remove(token), Some(*ordinal)));
            channels.resolved.truncate(0);
        }
        assert!(deferred > 1000 && posted.is_empty() && deferred_tokens.is_empty());
        assert_eq!(channels.receives.len(), 0);
    }

    #[test]
    fn an_abandoned_receive_keeps_its_place_but_an_abandoned_wildcard_ends_the_numbering() {
        let mut channels = Channels::new();
        let set = channels.open().unwrap();
        let mut after_abandoning = |source| {
            let abandoned = channels.post(set, source, Some(0)).unwrap();
            channels.abandon(abandoned);
            let next = channels.post(set, Some(1), Some(0)).unwrap();
            channels.mark_matched(next, 1, 0);
            channels.finish(next)
        };
        assert_eq!([Some(1), None].map(&mut after_abandoning), [Ordinal::Known(1), Ordinal::Unknown]);
    }

    #[test]
    fn a_channel_that_was_refused_is_never_numbered() {
        let mut channels = Channels::new();
        let (greedy, other) = (channels.open().unwrap(), channels.open().unwrap());
        (0..MAX_CHANNELS as i32).for_each(|tag| assert!(channels.send(greedy, 0, tag).is_some()));
        assert!(channels.send(other, 0, 0).is_none());
        assert_eq!(channels.send(greedy, 0, 5).unwrap().ordinal, 1);
        channels.close(greedy);
        let fresh = channels.open().unwrap();
        assert!(channels.send(other, 0, 0).is_none());
        assert_eq!(channels.send(fresh, 0, 5).unwrap().ordinal, 0);
    }
}
