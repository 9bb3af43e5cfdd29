//! Nonblocking operations and probed messages, by handle.

use kymo_format::mpi::{Collective, Envelope, Posted, Target};

use super::channels::{Outgoing, Pending};
use super::slab::{Key, Slab};
use crate::os::map::Map;
use crate::sources::mpi::abi::Handle;

/// What an operation does each time that it starts. Ranks are the communicator's.
#[derive(Clone, Copy, Default)]
pub struct Plan {
    /// To whom, with which tag.
    pub send: Option<(i32, i32)>,
    pub bytes: u64,
    pub is_synchronous: bool,
    /// From whom and with which tag; `None` for a wildcard.
    pub receive: Option<(Option<i32>, Option<i32>)>,
    /// Stands in for the status, where the library gives none.
    pub receive_bytes: Option<u64>,
    pub collective: Option<Collective>,
    pub first_share: Option<Key>,
}

/// Part of what a persistent collective moves.
#[derive(Clone, Copy)]
pub struct Share {
    /// `None` for what it collects.
    pub to: Option<Target>,
    pub bytes: u64,
    /// How many ranks `to` stands for.
    pub ranks: u64,
    pub next: Option<Key>,
}

#[derive(Clone, Copy)]
pub struct Request {
    pub communicator: Key,
    pub plan: Plan,
    pub is_persistent: bool,
    /// `None` while a persistent request is idle.
    pub posted: Option<Posted>,
    pub sending: Option<(Envelope, Option<Outgoing>)>,
    pub receiving: Option<Pending>,
    pub is_cancelling: bool,
    /// A call is working on it. MPI may then free its handle, and give that to another thread.
    pub is_claimed: bool,
}

impl Request {
    #[inline(always)]
    pub fn new(communicator: Key, plan: Plan) -> Self {
        let (is_persistent, is_cancelling, is_claimed) = (false, false, false);
        Self {
            communicator,
            plan,
            is_persistent,
            posted: None,
            sending: None,
            receiving: None,
            is_cancelling,
            is_claimed,
        }
    }
}

pub struct Requests {
    pub all: Slab<Request>,
    pub shares: Slab<Share>,
    by_handle: Map<Key>,
}

impl Requests {
    pub const fn new() -> Self {
        Self { all: Slab::new(), shares: Slab::new(), by_handle: Map::new() }
    }

    #[inline(always)]
    pub fn find(&mut self, handle: Handle) -> Option<(Key, &mut Request)> {
        let key = *self.by_handle.get(handle)?;
        Some((key, self.all.get(key)?))
    }

    /// Returns the request that had the handle before, if no call is going to end it.
    #[inline(always)]
    pub fn add(&mut self, handle: Handle, request: Request) -> Option<Key> {
        let stale = self.find(handle).filter(|(_, old)| !old.is_claimed).map(|(key, _)| key);
        self.by_handle.insert(handle, self.all.add(request)?);
        stale
    }

    #[inline(always)]
    pub fn remove(&mut self, handle: Handle, key: Key) -> Option<Request> {
        if self.by_handle.get(handle).is_some_and(|current| *current == key) {
            self.by_handle.remove(handle);
        }
        let request = self.all.remove(key)?;
        let mut next = request.plan.first_share;
        while let Some(share) = next.and_then(|key| self.shares.remove(key)) {
            next = share.next;
        }
        Some(request)
    }
}
