//! One thread's state, and whether it is inside a call.

use core::cell::{Cell, UnsafeCell};
use core::mem::MaybeUninit;

use super::actions::Scratch;
use super::callbacks::OpenCall;
use super::function::Wrapper;
use super::log::{LogBuffers, MpiLog};
use super::sites::SiteCache;
use crate::os::foreign_memory;
use crate::os::stack::StackBounds;
use crate::recorder::{Image, budget, threads};

per_thread!(pub MPI_THREAD: MpiThread);

#[derive(zerocopy::FromZeros)]
#[repr(C)]
pub struct MpiThread {
    /// The stack address that holds the outermost call's return address, or 0 outside a call; and that return address.
    outer_call: Cell<(u64, u64)>,
    outer_wrapper: Cell<Option<&'static Wrapper>>,
    /// A second state, for calls from callbacks within that call. It is made at the first such call, and records
    /// nothing.
    nested: Cell<Option<&'static MpiThread>>,
    stack: Cell<StackBounds>,
    /// Set by [`Self::prepare`].
    log: UnsafeCell<MaybeUninit<MpiLog>>,
    call_state: UnsafeCell<CallState>,
    buffers: UnsafeCell<LogBuffers>,
}

#[derive(zerocopy::FromZeros)]
#[repr(C)]
pub struct CallState {
    pub scratch: Scratch,
    pub sites: SiteCache,
}

#[inline(always)]
pub fn current() -> Option<&'static MpiThread> {
    MPI_THREAD.get()
}

/// Also says whether the thread has ended. It then records nothing, but must still update the handle tables.
pub fn start(image: &'static Image) -> Option<(&'static MpiThread, bool)> {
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

impl MpiThread {
    /// Without a thread's number, its log stays off.
    ///
    /// # Safety
    /// Nothing else may refer to it yet.
    unsafe fn prepare(&'static self, image: &'static Image, stack: StackBounds, number: Option<u32>) -> Option<()> {
        let budget = number.map_or_else(budget::unused, |number| budget::of_thread(image, number))?;
        self.outer_call.set((0, 0));
        self.nested.set(None);
        self.stack.set(stack);
        // SAFETY: the caller's promise.
        unsafe {
            (*self.call_state.get()).sites.start(stack);
            (*self.log.get()).write(MpiLog::new(image, &mut *self.buffers.get(), budget, number)?);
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

    /// False too if the last call was abandoned.
    #[inline(always)]
    pub fn is_outside_calls(&self) -> bool {
        self.outer_call.get().0 == 0
    }

    /// `caller` refers to the new call's return address, on the stack.
    #[inline(always)]
    pub fn is_inside_a_call(&self, caller: &u64) -> bool {
        self.outer_call.get().0 != 0 && !self.was_abandoned(core::ptr::from_ref(caller) as u64)
    }

    /// The innermost tracked call that a new one is inside, and that call's state.
    pub fn innermost(&'static self, caller: &u64) -> Option<(&'static Self, OpenCall)> {
        let nested = |thread: &&Self| thread.nested.get().filter(|nested| nested.is_inside_a_call(caller));
        let thread = core::iter::successors(Some(self), nested).last()?;
        Some((thread, OpenCall { wrapper: thread.outer_wrapper.get()?, return_address: thread.outer_call.get().1 }))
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

    /// Whether an error handler has left the outer call by an exception or `longjmp`. If so, its frame is gone: the
    /// stack is no deeper now, or its return address has been overwritten.
    #[inline(never)]
    fn was_abandoned(&self, here: u64) -> bool {
        let ((place, address), stack) = (self.outer_call.get(), self.stack.get());
        if stack.contains(place) && stack.contains(here) {
            // SAFETY: the place is in this thread's stack, above the current frame.
            here >= place || unsafe { (place as *const u64).read_volatile() } != address
        } else {
            here == place || foreign_memory::read::<u64>(place) != Some(address)
        }
    }

    /// Runs `work` as this state's outermost call.
    ///
    /// # Safety
    /// [`Self::is_inside_a_call`] must be false.
    #[inline(always)]
    pub unsafe fn inside_call<T>(
        &self,
        wrapper: &'static Wrapper,
        caller: &u64,
        work: impl FnOnce(&mut CallState, &mut MpiLog) -> T,
    ) -> T {
        use core::sync::atomic::{Ordering::SeqCst, compiler_fence};
        self.outer_wrapper.set(Some(wrapper));
        self.outer_call.set((core::ptr::from_ref(caller) as u64, *caller));
        compiler_fence(SeqCst);
        // SAFETY: by the caller's promise no other call has them, and `prepare` set the log.
        let result = unsafe { work(&mut *self.call_state.get(), (*self.log.get()).assume_init_mut()) };
        compiler_fence(SeqCst);
        self.outer_call.set((0, 0));
        result
    }
}
