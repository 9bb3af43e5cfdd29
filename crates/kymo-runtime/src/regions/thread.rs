//! One thread's regions, and the guard that keeps a signal handler's hooks out of them.
//!
//! This is not a `ThreadState`, for three reasons. Its first use may be in a signal handler. It goes on in a forked
//! child, whose functions are still open. And a `longjmp` out of a handler must be able to release the guard.

use core::cell::{Cell, UnsafeCell};

use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::{Acquire, SeqCst};
use core::sync::atomic::{AtomicU64, compiler_fence, fence};

use kymo_format::calls::EntryForms;

use super::open_region::Treatment;
use super::stack::RegionStack;
use super::switches::StackFinder;
use crate::arch;
use crate::os::map::Map;
use crate::os::signal;
use crate::recorder::Image;
use crate::recorder::names::Name;
use crate::recorder::state::{self, State};
use crate::recorder::threads::{self, ThreadInfo};
use crate::unwind::modules::SeenGeneration;
use crate::unwind::site::FrameBase;

per_thread!(REGION_THREAD: GuardedThread);

#[derive(zerocopy::FromZeros)]
#[repr(C)]
struct GuardedThread {
    /// While a hook runs, an address on the stack that it runs on; else 0.
    busy_at: Cell<u64>,
    seen_state: Cell<State>,
    state: UnsafeCell<RegionThread>,
}

/// What is cached about one place in the code that calls the entry hook. An inlined function has several.
#[derive(Clone, Copy)]
pub struct HookSite {
    pub function: u64,
    pub base: FrameBase,
    pub name: Option<&'static Name>,
    /// Set once the function has been counted here.
    pub counter: Option<&'static AtomicU64>,
    pub forms: EntryForms,
    /// As of the state that the thread last saw.
    pub treatment: Treatment,
}

#[derive(zerocopy::FromZeros)]
#[repr(C)]
pub struct RegionThread {
    /// By the hook's return address.
    pub sites: Map<HookSite>,
    pub stack: RegionStack,
    /// The counters of basic blocks, by their hooks' return addresses.
    pub blocks: Map<&'static AtomicU64>,
    generation: SeenGeneration,
    pub finder: StackFinder,
}

/// Exclusive access to a thread's state. While it lasts, a signal handler's hooks only count.
#[repr(transparent)]
pub struct RegionGuard(&'static GuardedThread);

impl GuardedThread {
    #[inline(always)]
    fn guard(&'static self, stack_address: u64) -> RegionGuard {
        self.busy_at.set(stack_address);
        compiler_fence(SeqCst);
        RegionGuard(self)
    }
}

impl Drop for RegionGuard {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        self.0.busy_at.set(0);
    }
}

impl Deref for RegionGuard {
    type Target = RegionThread;

    #[inline(always)]
    fn deref(&self) -> &RegionThread {
        // SAFETY: only this thread has the state, and a handler that interrupts it now finds it busy.
        unsafe { &*self.0.state.get() }
    }
}

impl DerefMut for RegionGuard {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut RegionThread {
        // SAFETY: as in `deref`.
        unsafe { &mut *self.0.state.get() }
    }
}

/// The hot path: `None` unless the thread's state is ready and nothing has changed.
#[inline(always)]
pub fn if_ready(stack_address: u64) -> Option<RegionGuard> {
    let thread = REGION_THREAD.get()?;
    (thread.busy_at.get() == 0 && thread.seen_state.get() == state::current()).then(|| thread.guard(stack_address))
}

/// Runs `work` on the thread's state, brought up to date. `None` in a signal handler that interrupted a hook, and
/// before the thread's start or after its end.
#[inline]
pub fn with<T>(image: &'static Image, work: impl FnOnce(&mut RegionThread) -> T) -> Option<T> {
    let thread = REGION_THREAD.get().or_else(|| start(image)).filter(|thread| thread.busy_at.get() == 0)?;
    let (mut guard, state) = (thread.guard(arch::stack_pointer()), state::current());
    if thread.seen_state.replace(state) != state {
        guard.refresh(image, state);
    }
    Some(work(&mut guard))
}

/// Closes the open functions and leaves the state busy for good, so that all later events are only counted.
pub fn only_count_from_now_on(image: &'static Image) {
    if with(image, |state| state.stack.close_missed_above(image, None)).is_some()
        && let Some(thread) = REGION_THREAD.get()
    {
        thread.busy_at.set(u64::MAX);
    }
}

pub fn has_state() -> bool {
    REGION_THREAD.get().is_some()
}

/// Releases the guard of a hook that a signal handler interrupted, if the handler's jump leaves that hook for good.
///
/// # Safety
/// The thread must be about to jump to a frame with this stack pointer.
pub unsafe fn abandon_hook_below(stack_pointer: u64) {
    if let Some(thread) = REGION_THREAD.get().filter(|thread| (1..stack_pointer).contains(&thread.busy_at.get())) {
        // SAFETY: the hook cannot run while its handler does, and by the caller's promise it never will.
        let stack = unsafe { &mut (*thread.state.get()).stack };
        if stack.is_own_stack(stack_pointer) {
            // The hook may have written half an event. A new chunk starts with the whole stack, which corrects that.
            stack.log.abandon_chunk();
            thread.seen_state.set(State::UNSEEN);
            thread.busy_at.set(0);
        }
    }
}

impl RegionThread {
    #[cold]
    fn refresh(&mut self, image: &Image, state: State) {
        fence(Acquire);
        if self.generation.update() {
            self.forget_addresses();
        }
        self.stack.apply_state(image, state);
        self.sites.entries().for_each(|(_, site)| site.treatment = self.stack.treatment_of(site.name));
    }

    fn forget_addresses(&mut self) {
        self.sites.clear();
        self.blocks.clear();
    }
}

#[cold]
fn start(image: &'static Image) -> Option<&'static GuardedThread> {
    signal::with_all_blocked(|| {
        // A handler may have come first.
        if REGION_THREAD.get().is_none() {
            let info = threads::current_in_handler(image)?;
            REGION_THREAD.start(|_| Some(()))?;
            restart(image, info);
        }
        REGION_THREAD.get()
    })
}

/// Begins the thread's records and counts, if it has state. In a forked child it has, and its open calls go on.
pub fn restart(image: &Image, info: ThreadInfo) {
    if let Some(thread) = REGION_THREAD.get() {
        thread.seen_state.set(State::UNSEEN);
        let mut state = thread.guard(1);
        state.stack.start(image, info);
        state.finder.start(info.stack);
    }
}

pub fn after_fork() {
    REGION_THREAD.pool.forget_all();
    super::suspended::after_fork();
    if let Some(thread) = REGION_THREAD.get() {
        let mut state = thread.guard(1);
        state.forget_addresses();
        state.stack.log.forget_slot();
        state.stack.counts.forget_pages();
    }
}

/// # Safety
/// The calling thread must be ending.
pub unsafe fn end(image: &Image) {
    // SAFETY: a hook that is under way never goes on, so these are the last uses.
    unsafe {
        REGION_THREAD.end(|thread| {
            (*thread.state.get()).stack.end(image);
            thread.busy_at.set(0);
        });
    }
}
