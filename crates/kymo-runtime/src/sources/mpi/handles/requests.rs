//! Nonblocking operations and probed messages, by handle.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kymo_format::mpi::{Collective, Envelope, Posted, Target};
use kymo_mpi_abi::Handle;

use super::channels::{NumberedSend, PostedReceive};
use super::slab::{Key, Slab};
use crate::os::map::Map;

/// It changes only under the tables' lock.
static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);

/// Numbers requests in the order in which they were stored.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Serial(u64);

impl Serial {
    /// Needs no lock.
    #[inline(always)]
    pub fn next() -> Self {
        Self(NEXT_SERIAL.load(Relaxed))
    }
}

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
    /// This and the next are set when it is stored.
    pub serial: Serial,
    /// A request that had the same handle before, and that another thread's call may be about to end.
    pub displaced: Option<Key>,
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
            serial: Serial(0),
            displaced: None,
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

    /// The newest request with this handle, of those that were stored before `serial`.
    #[inline(always)]
    pub fn find_before(&mut self, handle: Handle, serial: Serial) -> Option<(Key, &mut Request)> {
        let mut key = *self.by_handle.get(handle)?;
        while let Some(later) = self.all.get(key).filter(|request| request.serial >= serial) {
            key = later.displaced?;
        }
        Some((key, self.all.get(key)?))
    }

    /// Returns the request that had the handle before, if no call is going to end it. That may be so only where
    /// threads share the tables.
    #[inline(always)]
    pub fn add(&mut self, handle: Handle, request: Request, is_shared: bool) -> Option<Key> {
        let serial = Serial::next();
        NEXT_SERIAL.store(serial.0 + 1, Relaxed);
        let key = self.all.add(Request { serial, displaced: None, ..request })?;
        let displaced = self.by_handle.replace(handle, key)?;
        self.all.get(key)?.displaced = Some(displaced);
        (!is_shared || self.all.get(displaced)?.completed_immediately).then_some(displaced)
    }

    #[inline(always)]
    pub fn remove(&mut self, handle: Handle, key: Key) -> Option<()> {
        let Request { displaced, parameters: Parameters { first_transfer: mut next, .. }, .. } = *self.all.get(key)?;
        self.all.delete(key);
        let newest = self.by_handle.remove(handle);
        if newest != Some(key) || displaced.is_some() {
            self.unlink(handle, newest, key, displaced);
        }
        while let Some(share) = next.and_then(|key| self.transfers.remove(key)) {
            next = share.next;
        }
        Some(())
    }

    /// Takes `key`, which displaced `older`, out of the requests that have had a handle.
    #[cold]
    fn unlink(&mut self, handle: Handle, newest: Option<Key>, key: Key, older: Option<Key>) -> Option<()> {
        let mut next = *self.by_handle.insert(handle, if newest == Some(key) { older? } else { newest? })?;
        loop {
            let request = self.all.get(next)?;
            if request.displaced == Some(key) {
                request.displaced = older;
            }
            next = request.displaced?;
        }
    }
}
