//! One thread's state, and whether it is inside a call.

use core::cell::{Cell, UnsafeCell};
use core::mem::MaybeUninit;

use super::actions::Scratch;
use super::callbacks::OpenCall;
use super::function::Entry;
use super::log::{Log, Storage};
use super::sites::SiteCache;
use crate::os::foreign_memory;
use crate::os::stack::StackBounds;
use crate::recorder::{Image, threads};

per_thread!(pub MPI_THREAD: Thread);

#[derive(zerocopy::FromZeros)]
pub struct Thread {
    /// Where the outermost call's return address lies, or 0; and that address.
    outer_call: Cell<(u64, u64)>,
    outer_entry: Cell<Option<&'static Entry>>,
    /// The same state for calls from callbacks within that call, made when there first is one. It records nothing.
    nested: Cell<Option<&'static Thread>>,
    stack: Cell<StackBounds>,
    own: UnsafeCell<Own>,
    storage: UnsafeCell<Storage>,
    /// Set by [`Self::prepare`].
    log: UnsafeCell<MaybeUninit<Log>>,
}

#[derive(zerocopy::FromZeros)]
pub struct Own {
    pub sites: SiteCache,
    pub scratch: Scratch,
}

#[inline(always)]
pub fn current() -> Option<&'static Thread> {
    MPI_THREAD.get()
}

/// Also says whether the thread has ended. It then records nothing, but must still keep the books.
pub fn start(image: &'static Image) -> Option<(&'static Thread, bool)> {
    let info = threads::current(image);
    let stack = info.map_or(StackBounds::UNKNOWN, |info| info.stack);
    // SAFETY: it was just taken from the pool.
    let thread = MPI_THREAD.start(|thread| unsafe { thread.prepare(image, stack, info.map(|info| info.number)) })?;
    Some((thread, info.is_none()))
}

/// # Safety
/// No MPI call that is under way on this thread may ever go on.
pub unsafe fn end() {
    // SAFETY: the caller's promise.
    unsafe { MPI_THREAD.end(|thread| thread.finish()) };
}

impl Thread {
    /// Without a thread's number, its log stays off.
    ///
    /// # Safety
    /// Nothing else may refer to it yet.
    unsafe fn prepare(&'static self, image: &'static Image, stack: StackBounds, number: Option<u32>) -> Option<()> {
        self.outer_call.set((0, 0));
        self.nested.set(None);
        self.stack.set(stack);
        // SAFETY: the caller's promise.
        unsafe {
            (*self.own.get()).sites.start(stack);
            (*self.log.get()).write(Log::new(image, &mut *self.storage.get(), number));
        }
        Some(())
    }

    /// # Safety
    /// This must be its last use, and that of the states nested in it.
    unsafe fn finish(&self) {
        // SAFETY: `prepare` set the log, and `nested` took the next state from the pool.
        unsafe {
            (*self.log.get()).assume_init_mut().end();
            if let Some(nested) = self.nested.get() {
                nested.finish();
                MPI_THREAD.pool.give_back(nested);
            }
        }
    }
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
            let nested = MPI_THREAD.pool.take()?;
            // SAFETY: it was just taken.
            unsafe { nested.prepare(image, self.stack.get(), None) };
            self.nested.set(Some(nested));
        }
        self.nested.get()
    }

    /// An error handler may leave a call by an exception or `longjmp`.
    #[inline(never)]
    fn was_left(&self, here: u64) -> bool {
        let ((place, address), stack) = (self.outer_call.get(), self.stack.get());
        if stack.contains(place) && stack.contains(here) {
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
        // SAFETY: only this thread's outermost call gets here, and `prepare` set the log.
        let result = unsafe { work(&mut *self.own.get(), (*self.log.get()).assume_init_mut()) };
        compiler_fence(SeqCst);
        self.outer_call.set((0, 0));
        result
    }
}
