//! One thread's state, and whether it is inside a call.

use core::cell::{Cell, UnsafeCell};
use core::mem::MaybeUninit;

use super::actions::Scratch;
use super::log::{Log, Storage};
use super::sites::SiteCache;
use crate::os::memory;
use crate::os::pool::{Pool, Zeroed};
use crate::recorder::{Image, threads};

static THREADS: Pool<Thread> = Pool::new();
thread_slot!(this_thread: Thread = "kymo_mpi_thread");

pub struct Thread {
    /// Where the outermost call's return address lies, or 0; and that address.
    outer_call: Cell<(u64, u64)>,
    stack: Cell<(u64, u64)>,
    own: UnsafeCell<Own>,
    storage: UnsafeCell<Storage>,
    /// Set by [`start`].
    log: UnsafeCell<MaybeUninit<Log>>,
}
// SAFETY: numbers, and types that say so themselves.
unsafe impl Zeroed for Thread {}

pub struct Own {
    pub sites: SiteCache,
    pub scratch: Scratch,
}

#[inline(always)]
pub fn current() -> Option<&'static Thread> {
    this_thread::get()
}

/// Also says whether the thread has ended. It then records nothing, but must still keep the books.
pub fn start(image: &'static Image) -> Option<(&'static Thread, bool)> {
    let (identity, thread) = (threads::identify(image), THREADS.take()?);
    let stack = identity.as_ref().map_or(0..0, |identity| identity.stack.clone());
    thread.outer_call.set((0, 0));
    thread.stack.set((stack.start, stack.end));
    // SAFETY: just taken from the pool, so nothing else refers to these.
    unsafe {
        (*thread.own.get()).sites.start(&stack);
        (*thread.log.get()).write(Log::new(image, &mut *thread.storage.get(), identity.as_ref().map(|it| it.number)));
    }
    this_thread::set(Some(thread));
    Some((thread, identity.is_none()))
}

pub fn end() {
    let Some(thread) = this_thread::get() else { return };
    this_thread::set(None);
    // SAFETY: `start` set the log. A call that is still open was left by unwinding, and never goes on.
    unsafe {
        (*thread.log.get()).assume_init_mut().end();
        THREADS.give_back(thread);
    }
}

pub fn forget_all() {
    THREADS.forget_all();
    this_thread::set(None);
}

impl Thread {
    /// `caller` is the new call's return address, where it lies.
    #[inline(always)]
    pub fn is_inside_a_call(&self, caller: &u64) -> bool {
        self.outer_call.get().0 != 0 && !self.was_left(core::ptr::from_ref(caller) as u64)
    }

    /// An error handler may leave a call by an exception or `longjmp`.
    #[inline(never)]
    fn was_left(&self, here: u64) -> bool {
        let ((place, address), (bottom, top)) = (self.outer_call.get(), self.stack.get());
        if (bottom..top).contains(&place) && (bottom..top).contains(&here) {
            // SAFETY: the place is in this thread's stack, above the current frame.
            here >= place || unsafe { (place as *const u64).read_volatile() } != address
        } else {
            here == place || memory::read::<u64>(place) != Some(address)
        }
    }

    /// Only when [`Self::is_inside_a_call`] is false.
    #[inline(always)]
    pub fn inside_call<T>(&self, caller: &u64, work: impl FnOnce(&mut Own, &mut Log) -> T) -> T {
        use core::sync::atomic::{Ordering::SeqCst, compiler_fence};
        self.outer_call.set((core::ptr::from_ref(caller) as u64, *caller));
        compiler_fence(SeqCst);
        // SAFETY: only this thread's outermost call gets here, and `start` set the log.
        let result = unsafe { work(&mut *self.own.get(), (*self.log.get()).assume_init_mut()) };
        compiler_fence(SeqCst);
        self.outer_call.set((0, 0));
        result
    }
}
