//! One thread's state, and whether it is inside a call.

use core::cell::{Cell, UnsafeCell};
use core::mem::MaybeUninit;
use core::ops::Range;

use super::actions::Scratch;
use super::callbacks::OpenCall;
use super::function::Entry;
use super::log::{Log, Storage};
use super::sites::SiteCache;
use crate::os::foreign_memory;
use crate::os::pool::{Pool, Zeroed};
use crate::recorder::{Image, threads};

static THREADS: Pool<Thread> = Pool::new();
thread_slot!(this_thread: Thread = "kymo_mpi_thread");

pub struct Thread {
    /// Where the outermost call's return address lies, or 0; and that address.
    outer_call: Cell<(u64, u64)>,
    outer_entry: Cell<Option<&'static Entry>>,
    /// The same state for calls from callbacks within that call, made when there first is one. It records nothing.
    nested: Cell<Option<&'static Thread>>,
    stack: Cell<(u64, u64)>,
    own: UnsafeCell<Own>,
    storage: UnsafeCell<Storage>,
    /// Set by [`take`].
    log: UnsafeCell<MaybeUninit<Log>>,
}
// SAFETY: numbers, optional references, and types that say so themselves.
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
    let identity = threads::identify(image);
    let stack = identity.as_ref().map_or(0..0, |identity| identity.stack.clone());
    let thread = take(image, stack, identity.as_ref().map(|identity| identity.number))?;
    this_thread::set(Some(thread));
    Some((thread, identity.is_none()))
}

/// Without a thread's number, its log stays off.
fn take(image: &'static Image, stack: Range<u64>, number: Option<u32>) -> Option<&'static Thread> {
    let thread = THREADS.take()?;
    thread.outer_call.set((0, 0));
    thread.nested.set(None);
    thread.stack.set((stack.start, stack.end));
    // SAFETY: just taken from the pool, so nothing else refers to these.
    unsafe {
        (*thread.own.get()).sites.start(&stack);
        (*thread.log.get()).write(Log::new(image, &mut *thread.storage.get(), number));
    }
    Some(thread)
}

pub fn end() {
    let mut next = this_thread::get();
    this_thread::set(None);
    while let Some(thread) = next {
        next = thread.nested.get();
        // SAFETY: `take` set the log. A call that is still open was left by unwinding, and never goes on.
        unsafe {
            (*thread.log.get()).assume_init_mut().end();
            THREADS.give_back(thread);
        }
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

    /// The state of the innermost followed call that a new one is inside, and that call.
    pub fn innermost(&'static self, caller: &u64) -> Option<(&'static Self, OpenCall)> {
        let nested = |thread: &&Self| thread.nested.get().filter(|nested| nested.is_inside_a_call(caller));
        let thread = core::iter::successors(Some(self), nested).last()?;
        Some((thread, OpenCall { entry: thread.outer_entry.get()?, return_address: thread.outer_call.get().1 }))
    }

    /// `None` without memory.
    pub fn nested(&self, image: &'static Image) -> Option<&'static Self> {
        if self.nested.get().is_none() {
            let (bottom, top) = self.stack.get();
            self.nested.set(take(image, bottom..top, None));
        }
        self.nested.get()
    }

    /// An error handler may leave a call by an exception or `longjmp`.
    #[inline(never)]
    fn was_left(&self, here: u64) -> bool {
        let ((place, address), (bottom, top)) = (self.outer_call.get(), self.stack.get());
        if (bottom..top).contains(&place) && (bottom..top).contains(&here) {
            // SAFETY: the place is in this thread's stack, above the current frame.
            here >= place || unsafe { (place as *const u64).read_volatile() } != address
        } else {
            here == place || foreign_memory::read::<u64>(place) != Some(address)
        }
    }

    /// Only when [`Self::is_inside_a_call`] is false.
    #[inline(always)]
    pub fn inside_call<T>(&self, entry: &'static Entry, caller: &u64, work: impl FnOnce(&mut Own, &mut Log) -> T) -> T {
        use core::sync::atomic::{Ordering::SeqCst, compiler_fence};
        self.outer_entry.set(Some(entry));
        self.outer_call.set((core::ptr::from_ref(caller) as u64, *caller));
        compiler_fence(SeqCst);
        // SAFETY: only this thread's outermost call gets here, and `take` set the log.
        let result = unsafe { work(&mut *self.own.get(), (*self.log.get()).assume_init_mut()) };
        compiler_fence(SeqCst);
        self.outer_call.set((0, 0));
        result
    }
}
