//! Numbers the messages of each channel. Peers here are ranks of the communicator.
//!
//! MPI gives a channel's messages to receives in the order that these were posted, whatever order they complete in.
//! So when one receive has its message, so has every earlier one on that channel, and all can be numbered. Only two
//! things stand in the way: an earlier wildcard, whose channel is not known yet, and an earlier receive that may turn
//! out to be cancelled. Numbers behind those are owed until they complete.

use kymo_format::mpi::Ordinal;

use super::slab::{Key, Slab};
use crate::os::list::List;
use crate::os::map::Map;

/// Bounds the memory of a program that uses a new tag for every message.
const MAX_CHANNELS: usize = 1 << 18;

/// One communicator's channels.
#[derive(Clone, Copy)]
pub struct Space(Key);

/// One channel, for as long as its space lasts.
#[derive(Clone, Copy)]
pub struct Line(Key);

/// A receive that has been posted.
#[derive(Clone, Copy, Debug)]
pub struct Pending(Key);

/// A send that has been numbered.
#[derive(Clone, Copy)]
pub struct Outgoing {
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
struct SpaceState {
    wildcards: Queue,
    newest_channel: Option<Key>,
    /// A channel was refused. Making it later would start it at the wrong number.
    is_full: bool,
    /// A receive may or may not have taken a message.
    is_unordered: bool,
}

#[derive(Clone, Copy)]
struct Channel {
    space: Key,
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
    space: Key,
    /// `None` for a wildcard.
    source: Option<i32>,
    tag: Option<i32>,
    serial: u64,
    place: Place,
    previous: Option<Key>,
    next: Option<Key>,
    is_matched: bool,
    is_cancelling: bool,
    holder: Holder,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Wildcards,
    Channel(Key),
    Numbered(Ordinal),
}

#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Request,
    /// It was given out as [`Ordinal::Later`].
    Owed,
    NoOne,
}

pub struct Channels {
    spaces: Slab<SpaceState>,
    channels: Slab<Channel>,
    by_envelope: Map<Key>,
    receives: Slab<Receive>,
    blocked: List<Key>,
    last_serial: u64,
    /// Tokens and their ordinals, for the caller to record and clear.
    pub resolved: List<(u64, u64)>,
}

#[inline(always)]
fn envelope_key(space: Key, peer: i32, tag: i32) -> u64 {
    let packed = u64::from(peer as u32) << 32 | u64::from(tag as u32);
    packed.wrapping_add(u64::from(space.number()).wrapping_mul(0xd6e8_feb8_6659_fd93))
}

impl Channels {
    pub const fn new() -> Self {
        Self {
            spaces: Slab::new(),
            channels: Slab::new(),
            by_envelope: Map::new(),
            receives: Slab::new(),
            blocked: List::new(),
            last_serial: 0,
            resolved: List::new(),
        }
    }

    pub fn open(&mut self) -> Option<Space> {
        self.spaces.add(SpaceState::default()).map(Space)
    }

    /// No request refers to it any more.
    pub fn close(&mut self, Space(space): Space) {
        let mut next = self.spaces.remove(space).and_then(|state| state.newest_channel);
        while let Some(channel) = next.and_then(|key| self.channels.remove(key)) {
            self.by_envelope.remove(envelope_key(space, channel.peer, channel.tag));
            let mut left = channel.unnumbered.first;
            while let Some(receive) = left.and_then(|key| self.receives.remove(key)) {
                left = receive.next;
            }
            next = channel.older;
        }
    }

    #[inline(always)]
    fn channel(&mut self, space: Key, peer: i32, tag: i32) -> Option<Key> {
        match self.by_envelope.get(envelope_key(space, peer, tag)) {
            Some(&mut key) => self.channels.get(key).filter(|channel| channel.space == space).map(|_| key),
            None => self.add_channel(space, peer, tag),
        }
    }

    #[cold]
    fn add_channel(&mut self, space: Key, peer: i32, tag: i32) -> Option<Key> {
        let state = self.spaces.get(space).filter(|state| !state.is_full)?;
        state.is_full = true;
        (self.channels.len() < MAX_CHANNELS).then_some(())?;
        let (older, unnumbered) = (state.newest_channel, Queue::default());
        let channel =
            Channel { space, peer, tag, older, sent: 0, received: 0, unnumbered, matched: 0, is_blocked: false };
        let key = self.channels.add(channel)?;
        self.by_envelope.insert(envelope_key(space, peer, tag), key)?;
        (state.newest_channel, state.is_full) = (Some(key), false);
        Some(key)
    }

    #[inline(always)]
    pub fn line(&mut self, Space(space): Space, peer: i32, tag: i32) -> Option<Line> {
        self.channel(space, peer, tag).map(Line)
    }

    #[inline(always)]
    pub fn send(&mut self, space: Space, peer: i32, tag: i32) -> Option<Outgoing> {
        let line = self.line(space, peer, tag)?;
        self.send_on(line)
    }

    #[inline(always)]
    pub fn send_on(&mut self, Line(channel): Line) -> Option<Outgoing> {
        let sent = &mut self.channels.get(channel)?.sent;
        *sent += 1;
        Some(Outgoing { channel, ordinal: *sent - 1 })
    }

    /// Takes back a send that failed or was cancelled. Returns how many were numbered after it.
    pub fn unsend(&mut self, send: Outgoing) -> u64 {
        self.channels.get(send.channel).map_or(0, |channel| {
            channel.sent = channel.sent.saturating_sub(1);
            channel.sent.saturating_sub(send.ordinal)
        })
    }

    /// Numbers at once a receive that cannot be cancelled, if no other is in its way.
    #[inline(always)]
    pub fn receive_next(&mut self, Line(channel): Line) -> Option<u64> {
        let channel = self.channels.get(channel).filter(|channel| channel.unnumbered.first.is_none())?;
        self.spaces.get(channel.space).filter(|state| state.wildcards.first.is_none() && !state.is_unordered)?;
        channel.received += 1;
        Some(channel.received - 1)
    }

    /// Takes that back, for a receive that failed.
    pub fn unreceive(&mut self, Line(channel): Line) {
        self.channels
            .get(channel)
            .into_iter()
            .for_each(|channel| channel.received = channel.received.saturating_sub(1));
    }

    #[inline(always)]
    pub fn post(&mut self, Space(space): Space, source: Option<i32>, tag: Option<i32>) -> Option<Pending> {
        self.last_serial += 1;
        let place = source.zip(tag).map_or(Place::Wildcards, |(source, tag)| self.place_for(space, source, tag));
        let (serial, holder) = (self.last_serial, Holder::Request);
        let (previous, next, is_matched, is_cancelling) = (None, None, false, false);
        let receive = Receive { space, source, tag, serial, place, previous, next, is_matched, is_cancelling, holder };
        let key = self.receives.add(receive)?;
        self.link(key);
        Some(Pending(key))
    }

    #[inline(always)]
    fn place_for(&mut self, space: Key, source: i32, tag: i32) -> Place {
        self.channel(space, source, tag).map_or(Place::Numbered(Ordinal::Unknown), Place::Channel)
    }

    /// The receive has this message.
    #[inline(always)]
    pub fn arrive(&mut self, Pending(key): Pending, source: i32, tag: i32) -> Option<()> {
        let receive = self.receives.get(key).filter(|receive| !receive.is_matched)?;
        receive.is_matched = true;
        let (space, mut place) = (receive.space, receive.place);
        let was_wildcard = place == Place::Wildcards;
        if was_wildcard {
            self.unlink(key);
            place = self.place_for(space, source, tag);
            self.receives.get(key)?.place = place;
            self.link(key);
        }
        if let Place::Channel(channel) = place {
            self.channels.get(channel)?.matched += 1;
            self.settle(channel);
        }
        if was_wildcard {
            self.settle_blocked();
        }
        Some(())
    }

    /// The number of a receive that has arrived, if it is known by now.
    pub fn peek(&mut self, Pending(key): Pending) -> Ordinal {
        match self.receives.get(key).map(|receive| receive.place) {
            Some(Place::Numbered(ordinal)) => ordinal,
            _ => Ordinal::Unknown,
        }
    }

    /// Ends a receive that has arrived.
    #[inline(always)]
    pub fn finish(&mut self, Pending(key): Pending) -> Ordinal {
        let Some(receive) = self.receives.get(key) else { return Ordinal::Unknown };
        if let Place::Numbered(ordinal) = receive.place {
            self.receives.remove(key);
            return ordinal;
        }
        receive.holder = Holder::Owed;
        Ordinal::Later(receive.serial)
    }

    pub fn begin_cancelling(&mut self, Pending(key): Pending) {
        self.receives.get(key).into_iter().for_each(|receive| receive.is_cancelling = true);
    }

    /// Ends a receive that took no message.
    pub fn withdraw(&mut self, Pending(key): Pending) {
        self.unlink(key);
        self.receives.remove(key);
        self.settle_blocked();
    }

    /// Ends a receive whose outcome will never be known.
    pub fn abandon(&mut self, pending @ Pending(key): Pending) -> Option<()> {
        let receive = self.receives.get(key)?;
        match receive.place {
            Place::Channel(_) if !receive.is_cancelling || receive.is_matched => receive.holder = Holder::NoOne,
            Place::Numbered(_) => _ = self.receives.remove(key),
            _ => {
                self.spaces.get(receive.space)?.is_unordered = true;
                self.withdraw(pending);
            }
        }
        Some(())
    }

    /// The number of a message that a probe found. Every receive that could have taken it has one already.
    pub fn probe(&mut self, Space(space): Space, source: i32, tag: i32) -> Option<u64> {
        let channel = self.channel(space, source, tag).and_then(|key| self.channels.get(key)).copied()?;
        (!self.spaces.get(space)?.is_unordered && !self.has_wildcard_before(&channel, u64::MAX)).then_some(())?;
        let (mut ordinal, mut next) = (channel.received, channel.unnumbered.first);
        while let Some(key) = next {
            next = self.receives.get(key).filter(|receive| !receive.is_cancelling)?.next;
            ordinal += 1;
        }
        Some(ordinal)
    }

    #[inline(always)]
    fn has_wildcard_before(&mut self, channel: &Channel, serial: u64) -> bool {
        let mut next = self.spaces.get(channel.space).and_then(|state| state.wildcards.first);
        while let Some(wildcard) = next.and_then(|key| self.receives.get(key)).filter(|it| it.serial < serial) {
            if wildcard.source.is_none_or(|it| it == channel.peer) && wildcard.tag.is_none_or(|it| it == channel.tag) {
                return true;
            }
            next = wildcard.next;
        }
        false
    }

    /// Numbers a channel's receives, up to the last that is known to have its message.
    #[inline(always)]
    fn settle(&mut self, channel_key: Key) -> Option<()> {
        loop {
            let channel = *self.channels.get(channel_key).filter(|channel| channel.matched > 0)?;
            let key = channel.unnumbered.first?;
            let Receive { serial, is_matched, is_cancelling, holder, .. } = *self.receives.get(key)?;
            let is_ordered = !self.spaces.get(channel.space)?.is_unordered;
            if is_ordered && (is_cancelling && !is_matched || self.has_wildcard_before(&channel, serial)) {
                let was_blocked = core::mem::replace(&mut self.channels.get(channel_key)?.is_blocked, true);
                return if was_blocked { None } else { self.blocked.push(channel_key) };
            }
            self.unlink(key);
            let changed = self.channels.get(channel_key)?;
            changed.received += 1;
            changed.matched -= u32::from(is_matched);
            if holder == Holder::Request {
                let ordinal = if is_ordered { Ordinal::Known(channel.received) } else { Ordinal::Unknown };
                self.receives.get(key)?.place = Place::Numbered(ordinal);
            } else {
                self.receives.remove(key);
            }
            if holder == Holder::Owed && is_ordered {
                self.resolved.push((serial, channel.received));
            }
        }
    }

    #[inline(never)]
    fn settle_blocked(&mut self) {
        let count = self.blocked.len();
        for index in 0..count {
            let Some(&key) = self.blocked.get(index) else { break };
            self.channels.get(key).into_iter().for_each(|channel| channel.is_blocked = false);
            self.settle(key);
        }
        // Those that are still blocked have just been added again.
        let still = self.blocked.len() - count;
        self.blocked.copy_within(count.., 0);
        self.blocked.truncate(still);
    }

    #[inline(always)]
    fn queue(&mut self, space: Key, place: Place) -> Option<&mut Queue> {
        match place {
            Place::Wildcards => self.spaces.get(space).map(|state| &mut state.wildcards),
            Place::Channel(key) => self.channels.get(key).map(|channel| &mut channel.unnumbered),
            Place::Numbered(_) => None,
        }
    }

    /// Puts a receive in its place's queue, by its serial.
    #[inline(always)]
    fn link(&mut self, key: Key) -> Option<()> {
        let Receive { space, place, serial, .. } = *self.receives.get(key)?;
        let Queue { first, last } = *self.queue(space, place)?;
        let is_first = first.and_then(|first| self.receives.get(first)).is_none_or(|first| first.serial > serial);
        let (mut previous, mut next) = if is_first { (None, first) } else { (last, None) };
        while let Some(later) = previous.and_then(|it| self.receives.get(it)).filter(|it| it.serial > serial) {
            (previous, next) = (later.previous, previous);
        }
        self.join(space, place, previous, Some(key))?;
        self.join(space, place, Some(key), next)
    }

    #[inline(always)]
    fn unlink(&mut self, key: Key) -> Option<()> {
        let Receive { space, place, previous, next, .. } = *self.receives.get(key)?;
        self.join(space, place, previous, next)
    }

    /// Makes two receives neighbours, or one an end of its queue.
    #[inline(always)]
    fn join(&mut self, space: Key, place: Place, before: Option<Key>, after: Option<Key>) -> Option<()> {
        let queue = self.queue(space, place)?;
        queue.first = before.map_or(after, |_| queue.first);
        queue.last = after.map_or(before, |_| queue.last);
        before.and_then(|key| self.receives.get(key)).into_iter().for_each(|receive| receive.next = after);
        after.and_then(|key| self.receives.get(key)).into_iter().for_each(|receive| receive.previous = before);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    /// A receive as a model of MPI has it.
    struct Modelled {
        pending: Pending,
        pattern: (Option<i32>, Option<i32>),
        message: Option<(i32, i32, u64)>,
        is_cancelling: bool,
    }

    #[test]
    fn ordinals_are_those_of_mpis_own_matching_in_any_order_of_completion() {
        let mut random = fastrand::Rng::with_seed(11);
        let (mut channels, mut posted) = (Channels::new(), Vec::<Modelled>::new());
        let (space, mut sent, mut owed, mut deferred) = (channels.open().unwrap(), HashMap::new(), HashMap::new(), 0);
        for step in 0..200_000 {
            let (source, tag, index) = (random.i32(0..2), random.i32(0..2), random.usize(..posted.len().max(1)));
            let is_ending = step > 199_000;
            match random.u8(..8) {
                0 | 1 if posted.len() < 12 && !is_ending => {
                    let pattern = ((random.u8(..4) > 0).then_some(source), (random.u8(..4) > 0).then_some(tag));
                    let pending = channels.post(space, pattern.0, pattern.1).unwrap();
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
                5 if random.u8(..4) == 0 => posted.get_mut(index).into_iter().for_each(|receive| {
                    receive.is_cancelling = true;
                    channels.begin_cancelling(receive.pending);
                }),
                _ if posted.get(index).is_some_and(|it| it.message.is_some() || it.is_cancelling) => {
                    let receive = posted.remove(index);
                    if let Some((source, tag, expected)) = receive.message {
                        channels.arrive(receive.pending, source, tag);
                        match channels.finish(receive.pending) {
                            Ordinal::Later(token) => deferred += owed.insert(token, expected).map_or(1, |_| 0),
                            ordinal => assert_eq!(ordinal, Ordinal::Known(expected)),
                        }
                    } else {
                        channels.withdraw(receive.pending);
                    }
                }
                _ => {
                    let ordinal = channels.probe(space, source, tag);
                    let is_visible = posted.iter().all(|it| it.message.is_some());
                    let next = sent.get(&(source, tag)).copied().unwrap_or(0);
                    assert!(!is_visible || ordinal.is_none_or(|ordinal| ordinal == next));
                }
            }
            channels.resolved.iter().for_each(|(token, ordinal)| assert_eq!(owed.remove(token), Some(*ordinal)));
            channels.resolved.truncate(0);
        }
        assert!(deferred > 1000 && posted.is_empty() && owed.is_empty());
        assert_eq!(channels.receives.len(), 0);
    }

    #[test]
    fn an_abandoned_receive_keeps_its_place_but_an_abandoned_wildcard_ends_the_numbering() {
        let mut channels = Channels::new();
        let space = channels.open().unwrap();
        let mut after_abandoning = |source| {
            let abandoned = channels.post(space, source, Some(0)).unwrap();
            channels.abandon(abandoned);
            let next = channels.post(space, Some(1), Some(0)).unwrap();
            channels.arrive(next, 1, 0);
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
