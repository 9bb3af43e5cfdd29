//! A source's own state for each thread, with no `unsafe` in the source.
//!
//! A source implements [`ThreadState`], declares `per_thread!(NAME: Exclusive<Type>)`, and returns that from
//! `Source::thread_state`. The state is then made at the thread's first event, kept from signal handlers while it is in
//! use, ended with the thread, and dropped in a forked child.

use core::cell::{Cell, UnsafeCell};
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};

use zerocopy::FromZeros;

use super::Image;
use super::threads::{self, ThreadInfo};
use crate::os::thread_local::{PerThread, ThreadWord};

pub trait ThreadState: FromZeros + 'static {
    /// `self` is all zeros, or as an ended thread left it.
    fn start(&mut self, image: &Image, thread: ThreadInfo);

    /// Stores what is still open.
    fn end(&mut self, _image: &Image) {}
}

/// A `RefCell` for a thread and the signal handlers that interrupt it.
#[derive(FromZeros)]
pub struct Exclusive<T> {
    is_in_use: Cell<bool>,
    state: UnsafeCell<T>,
}

impl<T> Exclusive<T> {
    /// `None` if it is in use already: the caller has interrupted, or was called by, another user.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        if self.is_in_use.replace(true) {
            return None;
        }
        compiler_fence(SeqCst);
        // SAFETY: the type is not `Sync`, and the flag keeps out any other use on this thread.
        let result = work(unsafe { &mut *self.state.get() });
        compiler_fence(SeqCst);
        self.is_in_use.set(false);
        Some(result)
    }

    /// Like [`Self::with`], as a thread ends. A handler may have left a use for good, by a jump or by `pthread_exit`.
    ///
    /// # Safety
    /// No use that is under way may ever go on.
    pub unsafe fn with_at_end(&self, work: impl FnOnce(&mut T)) {
        self.is_in_use.set(false);
        self.with(work);
    }
}

impl<T: ThreadState, W: ThreadWord> PerThread<Exclusive<T>, W> {
    /// Runs `work` on the calling thread's state. `None` if that is in use, the thread has ended, or there is no
    /// memory. A thread's first call is not safe in a signal handler.
    #[inline(always)]
    pub fn with<R>(&self, image: &'static Image, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.get().or_else(|| self.start_at_first_event(image))?.with(work)
    }

    #[cold]
    fn start_at_first_event(&self, image: &'static Image) -> Option<&'static Exclusive<T>> {
        self.start_for(image, threads::current(image)?)
    }

    /// For a source whose events may come where no thread can be started, such as inside `malloc`.
    pub fn start_for(&self, image: &Image, thread: ThreadInfo) -> Option<&'static Exclusive<T>> {
        self.start(|new| new.with(|state| state.start(image, thread)))
    }
}

/// A source's [`PerThread`], whatever its type.
pub trait AnyThreadState {
    /// # Safety
    /// The calling thread must be ending, so that no use of its state which is under way ever goes on.
    unsafe fn end_thread(&self, image: &Image);

    fn after_fork(&self);
}

impl<T: ThreadState, W: ThreadWord> AnyThreadState for PerThread<Exclusive<T>, W> {
    unsafe fn end_thread(&self, image: &Image) {
        // SAFETY: the caller's promise.
        unsafe { self.end(|ended| ended.with_at_end(|state| state.end(image))) };
    }

    fn after_fork(&self) {
        self.forget_all();
    }
}
