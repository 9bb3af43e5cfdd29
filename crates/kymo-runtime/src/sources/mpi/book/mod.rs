//! The process's communicators, channels and requests.
//!
//! Any thread may complete what another began, so this is the one part of the runtime with a lock. It is never held
//! across a call into MPI, and never taken by a signal handler that interrupted its holder.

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
pub use requests::{Plan, Request, Requests, Share};
pub use routes::Route;
pub use slab::Key;

use crate::arch;
use lock::{Held, Lock};
use routes::Routes;

pub struct Book {
    pub communicators: Communicators,
    pub channels: Channels,
    pub requests: Requests,
    routes: Routes,
}

struct Locked {
    lock: Lock,
    book: UnsafeCell<Book>,
}
// SAFETY: only the lock's holder touches the book.
unsafe impl Sync for Locked {}

static BOOK: Locked = Locked {
    lock: Lock::new(),
    book: UnsafeCell::new(Book {
        communicators: Communicators::new(),
        channels: Channels::new(),
        requests: Requests::new(),
        routes: Routes::new(),
    }),
};

pub struct Guard {
    _held: Held<'static>,
}

#[inline(always)]
pub fn open() -> Guard {
    Guard { _held: BOOK.lock.take(arch::thread_pointer()) }
}

/// Whether a signal handler has interrupted this thread's use of the book.
pub fn is_open_here() -> bool {
    BOOK.lock.is_held_by(arch::thread_pointer())
}

impl Deref for Guard {
    type Target = Book;

    #[inline(always)]
    fn deref(&self) -> &Book {
        // SAFETY: the guard holds the lock.
        unsafe { &*BOOK.book.get() }
    }
}

impl DerefMut for Guard {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Book {
        // SAFETY: the guard holds the lock, and no thread has two guards.
        unsafe { &mut *BOOK.book.get() }
    }
}

impl Book {
    /// A communicator outlives its handle for as long as a request needs it.
    pub fn release(&mut self, communicator: Key) {
        if let Some(unused) = self.communicators.release(communicator) {
            self.channels.close(unused.channels);
        }
    }
}
