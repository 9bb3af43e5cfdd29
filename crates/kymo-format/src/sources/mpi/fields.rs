//! Events to eight numbers and back.

use super::{Call, Collective, Envelope, Event, Message, Ordinal, Pattern, Posted, Target};

pub const FIELDS: usize = 8;
pub const ORDINAL: usize = 2;

pub mod kind {
    pub const ENTER: u64 = 0;
    pub const EXIT: u64 = 1;
    pub const AWAITS: u64 = 2;
    pub const SENT: u64 = 3;
    pub const RECEIVED: u64 = 4;
    pub const SEND_DONE: u64 = 5;
    pub const COLLECTIVE: u64 = 6;
    /// The kinds from here on share the last form.
    pub const CONTRIBUTED: u64 = 7;
    pub const COLLECTED: u64 = 8;
    pub const COLLECTIVE_DONE: u64 = 9;
    pub const AWAITS_COLLECTIVE: u64 = 10;
    pub const PROBED: u64 = 11;
    pub const RESOLVED: u64 = 12;
    pub const RECEIVE_CANCELLED: u64 = 13;
    pub const SEND_CANCELLED: u64 = 14;
    pub const ONE_SIDED: u64 = 15;
    pub const FILE: u64 = 16;
    pub const POLLING: u64 = 17;
    pub const POLLED: u64 = 18;
    pub const THROTTLED: u64 = 19;
    /// Sets the call without being one: its site, its entry in the ordinal field and its length in the age field.
    pub const SET_CALL: u64 = 20;
    pub const COUNTED: u64 = 21;
}

/// The low two bits of the flags: what the ordinal field holds.
const KNOWN: u64 = 1;
const LATER: u64 = 2;
pub const PATTERNS: [Pattern; 6] = {
    use Pattern::*;
    [AllToAll, RootToAll, AllToRoot, Prefix, Neighbours, Loose]
};

#[derive(Clone, Copy, Default)]
pub struct Fields {
    pub bytes: u64,
    pub peer: u64,
    pub ordinal: u64,
    pub tag: u64,
    pub communicator: u64,
    pub flags: u64,
    pub site: u64,
    pub age: u64,
}

impl Fields {
    #[inline(always)]
    pub fn to_array(self) -> [u64; FIELDS] {
        [self.bytes, self.peer, self.ordinal, self.age, self.tag, self.communicator, self.flags, self.site]
    }

    #[inline(always)]
    pub fn from_array([bytes, peer, ordinal, age, tag, communicator, flags, site]: [u64; FIELDS]) -> Self {
        Self { bytes, peer, ordinal, tag, communicator, flags, site, age }
    }

    /// What the next record in this one's place is expected to hold.
    #[inline(always)]
    pub fn prediction(self) -> [u64; FIELDS] {
        let mut next = self.to_array();
        next[ORDINAL] = self.ordinal.wrapping_add(self.flags & KNOWN);
        next
    }

    #[inline(always)]
    fn of_envelope(Envelope { communicator, peer, tag }: Envelope) -> Self {
        // Sign-extended, so that the wildcards are small numbers.
        Self { communicator: communicator.into(), peer: peer as i32 as u64, tag: tag as u64, ..Self::default() }
    }

    #[inline(always)]
    fn of_message(Message { envelope, ordinal, bytes }: Message) -> Self {
        let (flags, ordinal) = match ordinal {
            Ordinal::Known(ordinal) => (KNOWN, ordinal),
            Ordinal::Later(token) => (LATER, token),
            Ordinal::Unknown => (0, 0),
        };
        Self { bytes, ordinal, flags, ..Self::of_envelope(envelope) }
    }

    #[inline(always)]
    fn of_collective(Collective { communicator, ordinal, pattern, root }: Collective) -> Self {
        let peer = root.map_or(0, |root| u64::from(root) + 1);
        Self { communicator: communicator.into(), ordinal, tag: pattern as u64, peer, flags: KNOWN, ..Self::default() }
    }

    #[inline(always)]
    fn with_flags(self, first: bool, second: bool) -> Self {
        Self { flags: self.flags | u64::from(first) << 2 | u64::from(second) << 3, ..self }
    }

    #[inline(always)]
    fn with_posted(self, call: &Call, posted: Posted) -> Self {
        Self { site: posted.site.into(), age: call.entered.wrapping_sub(posted.tick), ..self }
    }

    #[inline(always)]
    pub fn of(call: &Call, event: &Event) -> (u64, Self) {
        let none = Self::default();
        match *event {
            Event::Enter => (kind::ENTER, none),
            Event::Exit => (kind::EXIT, none),
            Event::Awaits { envelope, is_send } => {
                (kind::AWAITS, Self::of_envelope(envelope).with_flags(is_send, false))
            }
            Event::AwaitsCollective { communicator, ordinal } => {
                (kind::AWAITS_COLLECTIVE, Self { communicator: communicator.into(), ordinal, flags: KNOWN, ..none })
            }
            Event::Collective { collective, is_blocking } => {
                (kind::COLLECTIVE, Self::of_collective(collective).with_flags(is_blocking, false))
            }
            Event::Sent { message, is_synchronous, is_blocking } => {
                (kind::SENT, Self::of_message(message).with_flags(is_synchronous, is_blocking))
            }
            Event::SendDone { message, is_synchronous, posted } => {
                (kind::SEND_DONE, Self::of_message(message).with_flags(is_synchronous, false).with_posted(call, posted))
            }
            Event::Received { message, posted: None } => (kind::RECEIVED, Self::of_message(message)),
            Event::Received { message, posted: Some(posted) } => {
                (kind::RECEIVED, Self::of_message(message).with_flags(true, false).with_posted(call, posted))
            }
            Event::Probed { message } => (kind::PROBED, Self::of_message(message)),
            Event::Resolved { token, ordinal } => (kind::RESOLVED, Self { bytes: token, ordinal, ..none }),
            Event::ReceiveCancelled { posted } => (kind::RECEIVE_CANCELLED, none.with_posted(call, posted)),
            Event::SendCancelled { message, later, posted } => {
                let fields = Self::of_message(message).with_posted(call, posted);
                (kind::SEND_CANCELLED, Self { flags: fields.flags | later << 4, ..fields })
            }
            Event::Contributed { to, bytes } => {
                let (tag, peer) = to.to_numbers();
                (kind::CONTRIBUTED, Self { bytes, tag, peer: peer.into(), ..none })
            }
            Event::Collected { bytes } => (kind::COLLECTED, Self { bytes, ..none }),
            Event::CollectiveDone { collective, posted } => {
                (kind::COLLECTIVE_DONE, Self::of_collective(collective).with_posted(call, posted))
            }
            Event::OneSided { target, bytes, is_get } => {
                (kind::ONE_SIDED, Self { bytes, peer: target.into(), ..none }.with_flags(is_get, false))
            }
            Event::File { bytes, is_write } => (kind::FILE, Self { bytes, ..none }.with_flags(is_write, false)),
            Event::Polling => (kind::POLLING, none),
            Event::Polled { polls, ticks, is_estimated } => {
                (kind::POLLED, Self { bytes: ticks, peer: polls, ..none }.with_flags(is_estimated, false))
            }
            Event::Counted { site, calls, ticks } => {
                (kind::COUNTED, Self { bytes: ticks, peer: calls, site: site.into(), ..none })
            }
            Event::Throttled { is_on } => (kind::THROTTLED, none.with_flags(is_on, false)),
        }
    }

    #[inline(always)]
    pub fn event(self, kind: u64, call: &Call) -> Option<Event> {
        let Self { bytes, ordinal, flags, .. } = self;
        let (communicator, peer, first, second) =
            (self.communicator as u32, self.peer as u32, flags & 4 != 0, flags & 8 != 0);
        let envelope = Envelope { communicator, peer, tag: self.tag as i32 };
        let place = match flags & 3 {
            KNOWN => Ordinal::Known(ordinal),
            LATER => Ordinal::Later(ordinal),
            _ => Ordinal::Unknown,
        };
        let message = Message { envelope, ordinal: place, bytes };
        let posted = Posted { site: self.site as u32, tick: call.entered.wrapping_sub(self.age) };
        let collective = || {
            let root = self.peer.checked_sub(1).map(|root| root as u32);
            Some(Collective { communicator, ordinal, pattern: *PATTERNS.get(self.tag as usize)?, root })
        };
        Some(match kind {
            kind::AWAITS => Event::Awaits { envelope, is_send: first },
            kind::AWAITS_COLLECTIVE => Event::AwaitsCollective { communicator, ordinal },
            kind::COLLECTIVE => Event::Collective { collective: collective()?, is_blocking: first },
            kind::SENT => Event::Sent { message, is_synchronous: first, is_blocking: second },
            kind::SEND_DONE => Event::SendDone { message, is_synchronous: first, posted },
            kind::RECEIVED => Event::Received { message, posted: first.then_some(posted) },
            kind::PROBED => Event::Probed { message },
            kind::RESOLVED => Event::Resolved { token: bytes, ordinal },
            kind::RECEIVE_CANCELLED => Event::ReceiveCancelled { posted },
            kind::SEND_CANCELLED => Event::SendCancelled { message, later: flags >> 4, posted },
            kind::CONTRIBUTED => Event::Contributed { to: Target::from_numbers(self.tag, peer)?, bytes },
            kind::COLLECTED => Event::Collected { bytes },
            kind::COLLECTIVE_DONE => Event::CollectiveDone { collective: collective()?, posted },
            kind::ONE_SIDED => Event::OneSided { target: peer, bytes, is_get: first },
            kind::FILE => Event::File { bytes, is_write: first },
            kind::POLLING => Event::Polling,
            kind::POLLED => Event::Polled { polls: self.peer, ticks: bytes, is_estimated: first },
            kind::COUNTED => Event::Counted { site: self.site as u32, calls: self.peer, ticks: bytes },
            kind::THROTTLED => Event::Throttled { is_on: first },
            _ => return None,
        })
    }
}
