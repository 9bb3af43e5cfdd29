//! What this source keeps for each thread, and the guard that keeps a signal handler's hooks out of it.

use core::cell::{Cell, UnsafeCell};

use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::{Acquire, SeqCst};
use core::sync::atomic::{AtomicU64, compiler_fence, fence};

use kymo_format::calls::EntryForms;

use super::exclusions::Exclusions;
use super::open_calls::{OpenCalls, Treatment};
use crate::arch;
use crate::os::map::Map;
use crate::os::signal;
use crate::recorder::Image;
use crate::recorder::names::Name;
use crate::recorder::state::{self, State};
use crate::recorder::threads::{self, ThreadInfo};
use crate::unwind::modules::SeenGeneration;
use crate::unwind::site::FrameBase;

per_thread!(CALLS_THREAD: Thread);

#[derive(zerocopy::FromZeros)]
#[repr(C)]
struct Thread {
    /// While a hook runs, an address on the stack that it runs on; else 0.
    busy_at: Cell<u64>,
    seen: Cell<State>,
    hooks: UnsafeCell<Hooks>,
}

/// What is known of one call to the entry hook. An inlined function has several.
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
pub struct Hooks {
    /// By the hook's return address.
    pub sites: Map<HookSite>,
    pub calls: OpenCalls,
    pub blocks: Map<&'static AtomicU64>,
    pub exclusions: Exclusions,
    generation: SeenGeneration,
}

/// The sole access to a thread's state, from that thread.
#[repr(transparent)]
pub struct Guard(&'static Thread);

impl Thread {
    #[inline(always)]
    fn guard(&'static self, stack_address: u64) -> Guard {
        self.busy_at.set(stack_address);
        compiler_fence(SeqCst);
        Guard(self)
    }
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        self.0.busy_at.set(0);
    }
}

impl Deref for Guard {
    type Target = Hooks;

    #[inline(always)]
    fn deref(&self) -> &Hooks {
        // SAFETY: only this thread has the state, and a handler that interrupts it now finds it busy.
        unsafe { &*self.0.hooks.get() }
    }
}

impl DerefMut for Guard {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Hooks {
        // SAFETY: as in `deref`.
        unsafe { &mut *self.0.hooks.get() }
    }
}

/// The hot path: `None` unless the thread's state is ready and nothing has changed.
#[inline(always)]
pub fn if_ready(stack_address: u64) -> Option<Guard> {
    let thread = CALLS_THREAD.get()?;
    (thread.busy_at.get() == 0 && thread.seen.get() == state::current()).then(|| thread.guard(stack_address))
}

/// Runs `work` on the thread's state, brought up to date. `None` in a signal handler that interrupted a hook, and
/// before the thread's start or after its end.
#[inline]
pub fn with<T>(image: &'static Image, work: impl FnOnce(&mut Hooks) -> T) -> Option<T> {
    let thread = CALLS_THREAD.get().or_else(|| start(image)).filter(|thread| thread.busy_at.get() == 0)?;
    let (mut hooks, state) = (thread.guard(arch::stack_pointer()), state::current());
    if thread.seen.replace(state) != state {
        hooks.refresh(image, state);
    }
    Some(work(&mut hooks))
}

/// Closes the open calls, and leaves the state busy for good, as it is for a signal handler that interrupts a hook.
pub fn only_count_from_now_on(image: &'static Image) {
    if with(image, |hooks| hooks.calls.close_missed_above(image, None)).is_some()
        && let Some(thread) = CALLS_THREAD.get()
    {
        thread.busy_at.set(u64::MAX);
    }
}

pub fn has_state() -> bool {
    CALLS_THREAD.get().is_some()
}

/// Frees the guard if a jump to `stack_pointer` leaves a hook for good, from a signal handler that interrupted it.
pub fn abandon_hook_below(stack_pointer: u64) {
    if let Some(thread) = CALLS_THREAD.get().filter(|thread| (1..stack_pointer).contains(&thread.busy_at.get())) {
        // SAFETY: the hook cannot run while its handler does.
        let calls = unsafe { &mut (*thread.hooks.get()).calls };
        if calls.is_own_stack(stack_pointer) {
            // The new chunk's stack record makes up for a half-done event.
            calls.log.abandon_chunk();
            thread.seen.set(State::UNSEEN);
            thread.busy_at.set(0);
        }
    }
}

impl Hooks {
    #[cold]
    fn refresh(&mut self, image: &Image, state: State) {
        fence(Acquire);
        if self.generation.update() {
            self.forget_addresses();
        }
        self.calls.follow_state(image, state);
        self.sites.entries().for_each(|(_, site)| site.treatment = self.calls.treatment_of(site.name));
    }

    fn forget_addresses(&mut self) {
        self.sites.clear();
        self.blocks.clear();
    }
}

#[cold]
fn start(image: &'static Image) -> Option<&'static Thread> {
    signal::with_all_blocked(|| {
        // A handler may have come first.
        if CALLS_THREAD.get().is_none() {
            let info = threads::current_in_handler(image)?;
            CALLS_THREAD.start(|_| Some(()))?;
            restart(image, info);
        }
        CALLS_THREAD.get()
    })
}

/// Begins the thread's records and counts, if it has state. In a forked child it has, and its open calls go on.
pub fn restart(image: &Image, info: ThreadInfo) {
    if let Some(thread) = CALLS_THREAD.get() {
        thread.seen.set(State::UNSEEN);
        thread.guard(1).calls.start(image, info);
    }
}

pub fn after_fork() {
    CALLS_THREAD.pool.forget_all();
    if let Some(thread) = CALLS_THREAD.get() {
        let mut hooks = thread.guard(1);
        hooks.forget_addresses();
        hooks.calls.log.forget_slot();
        hooks.calls.counts.forget_pages();
    }
}

/// # Safety
/// The calling thread must be ending.
pub unsafe fn end(image: &Image) {
    // SAFETY: a hook that is under way never goes on, so these are the last uses.
    unsafe {
        CALLS_THREAD.end(|thread| {
            (*thread.hooks.get()).calls.end(image);
            thread.busy_at.set(0);
        });
    }
}
