//! The process's communicators, channels and requests.
//!
//! Any thread may complete a request that another began, so this is the one part of the runtime with a lock. It is
//! never held across a call into MPI, and never taken by a signal handler that interrupted its holder.

mod channels;
mod communicators;
mod lock;
mod requests;
mod routes;
mod slab;

use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};

pub use channels::Channels;
pub use communicators::{Communicator, Communicators, Group, mix};
pub use requests::{Parameters, Request, Requests, Serial, Transfer};
pub use routes::Route;
pub use slab::Key;

use crate::arch;
use lock::{BiasedLock, LockGuard};
use routes::Routes;

pub struct HandleTables {
    pub communicators: Communicators,
    pub channels: Channels,
    pub requests: Requests,
    routes: Routes,
}

struct Locked {
    lock: BiasedLock,
    tables: UnsafeCell<HandleTables>,
}
// SAFETY: only the lock's holder touches the tables.
unsafe impl Sync for Locked {}

static TABLES: Locked = Locked {
    lock: BiasedLock::new(),
    tables: UnsafeCell::new(HandleTables {
        communicators: Communicators::new(),
        channels: Channels::new(),
        requests: Requests::new(),
        routes: Routes::new(),
    }),
};

pub struct TablesGuard {
    _held: LockGuard<'static>,
}

#[inline(always)]
pub fn lock() -> TablesGuard {
    TablesGuard { _held: TABLES.lock.lock(arch::thread_pointer()) }
}

/// Whether a second thread has ever used the tables.
#[inline(always)]
pub fn is_shared() -> bool {
    TABLES.lock.is_shared()
}

/// True in a signal handler that interrupted this thread's use of the tables.
pub fn is_locked_by_this_thread() -> bool {
    TABLES.lock.is_held_by(arch::thread_pointer())
}

impl Deref for TablesGuard {
    type Target = HandleTables;

    #[inline(always)]
    fn deref(&self) -> &HandleTables {
        // SAFETY: the guard holds the lock.
        unsafe { &*TABLES.tables.get() }
    }
}

impl DerefMut for TablesGuard {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut HandleTables {
        // SAFETY: the guard holds the lock, and no thread has two guards.
        unsafe { &mut *TABLES.tables.get() }
    }
}

impl HandleTables {
    /// Drops one reference to a communicator. It outlives its handle for as long as a request refers to it.
    #[inline(always)]
    pub fn release(&mut self, communicator: Key) {
        if let Some(unused) = self.communicators.release(communicator) {
            self.channels.close(unused.channels);
        }
    }
}
