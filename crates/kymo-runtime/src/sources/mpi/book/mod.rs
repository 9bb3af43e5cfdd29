//! The process's communicators, channels and requests.
//!
//! Any thread may complete what another began, so this is the one part of the runtime with a lock. It is never held
//! across a call into MPI, and never taken by a call that interrupts another.

mod channels;
mod communicators;
mod requests;
mod slab;

use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub use channels::{Channels, Space};
pub use communicators::{Communicator, Communicators, Group, mix};
pub use requests::{Plan, Request, Requests, Share};
pub use slab::Key;

use super::thread;

pub struct Book {
    pub communicators: Communicators,
    pub channels: Channels,
    pub requests: Requests,
}

struct Locked {
    owner: AtomicUsize,
    book: UnsafeCell<Book>,
}
// SAFETY: only the owner touches the book.
unsafe impl Sync for Locked {}

static BOOK: Locked = Locked {
    owner: AtomicUsize::new(0),
    book: UnsafeCell::new(Book {
        communicators: Communicators::new(),
        channels: Channels::new(),
        requests: Requests::new(),
    }),
};

pub struct Guard(());

#[inline(always)]
pub fn open() -> Guard {
    let me = thread::current().map_or(1, |thread| core::ptr::from_ref(thread).addr());
    // A thread finds its own lock only after a signal handler jumped out of a call.
    while BOOK.owner.compare_exchange(0, me, Acquire, Relaxed).is_err_and(|owner| owner != me) {
        rustix::thread::sched_yield();
    }
    Guard(())
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        BOOK.owner.store(0, Release);
    }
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
