//! Nonblocking operations and probed messages, by handle.

use kymo_format::mpi::{Collective, Envelope, Posted, Target};
use kymo_mpi_abi::Handle;

use super::channels::{NumberedSend, PostedReceive};
use super::slab::{Key, Slab};
use crate::os::map::Map;

/// What an operation does each time that it starts. Ranks are the communicator's.
#[derive(Clone, Copy, Default)]
pub struct Parameters {
    /// To whom, with which tag.
    pub send: Option<(i32, i32)>,
    pub bytes: u64,
    pub is_synchronous: bool,
    /// From whom and with which tag; `None` for a wildcard.
    pub receive: Option<(Option<i32>, Option<i32>)>,
    /// Stands in for the status, where the library gives none.
    pub receive_bytes: Option<u64>,
    pub collective: Option<Collective>,
    pub first_transfer: Option<Key>,
}

/// One part of the data that a collective moves. A persistent collective keeps a list of them.
#[derive(Clone, Copy)]
pub struct Transfer {
    /// `None` for what this rank receives.
    pub to: Option<Target>,
    pub bytes: u64,
    /// How many ranks `to` stands for.
    pub ranks: u64,
    pub next: Option<Key>,
}

#[derive(Clone, Copy)]
pub struct Request {
    pub communicator: Key,
    pub parameters: Parameters,
    pub is_persistent: bool,
    /// `None` while a persistent request is idle.
    pub posted: Option<Posted>,
    pub sending: Option<(Envelope, Option<NumberedSend>)>,
    pub receiving: Option<PostedReceive>,
    pub is_cancelling: bool,
    /// A send that was complete when its call returned.
    pub completed_immediately: bool,
    /// A call is completing or freeing it. MPI may give its handle to another thread before that call returns.
    pub is_in_use: bool,
}

impl Request {
    #[inline(always)]
    pub fn new(communicator: Key, parameters: Parameters) -> Self {
        Self {
            communicator,
            parameters,
            is_persistent: false,
            posted: None,
            sending: None,
            receiving: None,
            is_cancelling: false,
            completed_immediately: false,
            is_in_use: false,
        }
    }

    /// Whether its status says anything that kymo records.
    #[inline(always)]
    pub fn needs_status(&self) -> bool {
        self.receiving.is_some() || self.is_cancelling
    }
}

pub struct Requests {
    pub all: Slab<Request>,
    pub transfers: Slab<Transfer>,
    by_handle: Map<Key>,
    /// The handles that have been seen pending, and so are not shared. Libraries reuse handles, so this grows only with
    /// the sends in flight.
    ever_pending: Map<()>,
}

impl Requests {
    pub const fn new() -> Self {
        Self { all: Slab::new(), transfers: Slab::new(), by_handle: Map::new(), ever_pending: Map::new() }
    }

    #[inline(always)]
    pub fn was_ever_pending(&mut self, handle: Handle) -> bool {
        self.ever_pending.get(handle).is_some()
    }

    pub fn note_pending(&mut self, handle: Handle) {
        self.ever_pending.insert(handle, ());
    }

    #[inline(always)]
    pub fn find(&mut self, handle: Handle) -> Option<(Key, &mut Request)> {
        let key = *self.by_handle.get(handle)?;
        Some((key, self.all.get(key)?))
    }

    /// Returns the request that had the handle before, if no call is going to end it.
    #[inline(always)]
    pub fn add(&mut self, handle: Handle, request: Request) -> Option<Key> {
        let stale = self.find(handle).filter(|(_, old)| !old.is_in_use).map(|(key, _)| key);
        self.by_handle.insert(handle, self.all.add(request)?);
        stale
    }

    #[inline(always)]
    pub fn remove(&mut self, handle: Handle, key: Key) -> Option<Request> {
        if self.by_handle.get(handle).is_some_and(|current| *current == key) {
            self.by_handle.remove(handle);
        }
        let request = self.all.remove(key)?;
        let mut next = request.parameters.first_transfer;
        while let Some(share) = next.and_then(|key| self.transfers.remove(key)) {
            next = share.next;
        }
        Some(request)
    }
}
