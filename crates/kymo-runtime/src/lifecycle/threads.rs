//! The start and end of a thread. Not safe in a signal handler.

use core::ffi::{c_int, c_void};

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use rustix::process::{Resource, getrlimit};

use super::start_cost::{self, Stopwatch};
use crate::os::stack::StackBounds;
use crate::os::{self, foreign_memory};
use crate::recorder::threads::ThreadInfo;
use crate::recorder::{self, Image};
use crate::{regions, signals, sources};

/// The C library calls destructors for at most this many rounds.
const DESTRUCTOR_ROUNDS: usize = 4;
/// The values of later keys need memory from `malloc`.
const LAST_INLINE_KEY: u32 = 31;
/// Covers the thread descriptor, which lies at the top of a thread's stack.
const STACK_MARGIN_BYTES: u64 = 8 << 10;
/// With no limit on the first thread's stack, other mappings are still much further away than this.
const MAX_FIRST_STACK_BYTES: u64 = 1 << 32;

pub type CreateKey = unsafe extern "C" fn(*mut u32, Option<unsafe extern "C" fn(*mut c_void)>) -> c_int;
pub type DeleteKey = unsafe extern "C" fn(u32) -> c_int;

/// Its destructor runs however a thread ends: by return, `pthread_exit` or cancellation.
static END_KEY: AtomicU32 = AtomicU32::new(u32::MAX);
// A child forked by another thread runs on that thread's stack, not on the first one's.
thread_variable!(IS_FIRST_THREAD: bool);

unsafe extern "C" {
    static __libc_stack_end: *const c_void;
}

pub fn prepare() {
    // SAFETY: they are the C library's.
    if let Some(key) = unsafe { create_end_key(libc::pthread_key_create, libc::pthread_key_delete) } {
        END_KEY.store(key, Relaxed);
    }
    IS_FIRST_THREAD.set(true);
    static ADOPT: fn(&'static Image) = |image| {
        os::descriptors::note_program_thread();
        start(image, ThreadInfo { number: recorder::threads::next_number(), stack: StackBounds::UNKNOWN });
    };
    recorder::threads::set_adoption(&ADOPT);
}

/// Copies of the C library that `dlmopen` loads number their keys apart, and all keep their values in one array of each
/// thread's. So kymo takes the last key of that array, which a copy is least likely to give out.
///
/// # Safety
/// The two must be `pthread_key_create` and `pthread_key_delete` of one C library.
unsafe fn create_end_key(create: CreateKey, delete: DeleteKey) -> Option<u32> {
    let (mut key, mut lower_keys) = (0, 0u32);
    // SAFETY: `key` is valid for writing, the destructor stays loaded, and only keys made here are deleted.
    unsafe {
        while create(&mut key, Some(on_thread_end)) == 0 && key < LAST_INLINE_KEY {
            lower_keys |= 1 << key;
        }
        (0..LAST_INLINE_KEY).filter(|key| lower_keys >> key & 1 != 0).for_each(|key| _ = delete(key));
    }
    (key >= LAST_INLINE_KEY).then_some(key)
}

/// Has another copy of the C library tell of the ends of the threads that it makes, unless it does already. False if it
/// cannot.
///
/// # Safety
/// As for [`create_end_key`].
pub unsafe fn share_end_key(create: CreateKey, delete: DeleteKey) -> bool {
    // SAFETY: the caller's promise.
    let key = (END_KEY.load(Relaxed) == LAST_INLINE_KEY).then(|| unsafe { create_end_key(create, delete) }).flatten();
    if let Some(surplus) = key.filter(|&key| key != LAST_INLINE_KEY) {
        // SAFETY: it was just made.
        unsafe { delete(surplus) };
    }
    key.is_some()
}

pub fn start_first(image: &'static Image) {
    let stack = if IS_FIRST_THREAD.get() { first_stack() } else { StackBounds::UNKNOWN };
    start(image, ThreadInfo { number: recorder::threads::next_number(), stack });
}

fn first_stack() -> StackBounds {
    let bytes = getrlimit(Resource::Stack).current.unwrap_or(u64::MAX).min(MAX_FIRST_STACK_BYTES);
    // SAFETY: the loader sets the top before any constructor runs, and the kernel maps nothing else within the limit.
    unsafe {
        let top = __libc_stack_end as u64;
        // The arguments and the environment, above `top`, count against the limit too.
        StackBounds::new(top.saturating_sub(bytes / 4 * 3), top)
    }
}

/// The calling thread's stack, given the size that it was made with.
#[inline(always)]
pub fn own_stack(bytes: u64) -> StackBounds {
    // SAFETY: no preconditions.
    let descriptor = unsafe { libc::pthread_self() } as u64;
    let (bottom, here) = ((descriptor + STACK_MARGIN_BYTES).saturating_sub(bytes), &raw const bytes as u64);
    if (bottom..descriptor).contains(&here) && has_bottom_at(bottom, descriptor) {
        // SAFETY: the C library puts the descriptor at the top of the stack, and this frame is within the range.
        unsafe { StackBounds::new(bottom, descriptor) }
    } else {
        StackBounds::UNKNOWN
    }
}

/// Reading the bottom of a stack maps a page there, which the C library drops again when the thread ends. But it hands
/// the stack on to the next thread, so the answer is remembered.
fn has_bottom_at(bottom: u64, descriptor: u64) -> bool {
    const INDEX_BITS: u32 = 6;
    static CHECKED: [AtomicU64; 1 << INDEX_BITS] = [const { AtomicU64::new(0) }; _];
    let hash = kymo_format::scatter(kymo_format::scatter(descriptor) ^ bottom);
    let Some(checked) = CHECKED.get((hash >> (u64::BITS - INDEX_BITS)) as usize) else { return false };
    let is_readable = checked.load(Relaxed) == hash || foreign_memory::is_readable(bottom);
    if is_readable {
        checked.store(hash, Relaxed);
    }
    is_readable
}

pub fn start(image: &'static Image, thread: ThreadInfo) {
    let held = signals::block_handled_signals();
    // SAFETY: an invalid key merely fails. The value counts the destructor's rounds.
    let will_see_end =
        unsafe { libc::pthread_setspecific(END_KEY.load(Relaxed), core::ptr::without_provenance(1)) } == 0;
    if will_see_end && recorder::threads::start(image, thread).is_some() {
        signals::start_thread();
        sources::ALL.iter().for_each(|source| source.start_thread(image, thread));
        regions::thread::restart(image, thread);
    }
    signals::unblock_handled_signals(held);
}

/// The key's destructor. It sets the key again until the last round, so that the program's own destructors are
/// recorded.
unsafe extern "C" fn on_thread_end(round: *mut c_void) {
    if round.addr() < DESTRUCTOR_ROUNDS {
        // SAFETY: the key is valid, since this is its destructor.
        unsafe { libc::pthread_setspecific(END_KEY.load(Relaxed), round.wrapping_byte_add(1)) };
    } else if let Some(image) = recorder::own_image() {
        let stopwatch = Stopwatch::start();
        // SAFETY: the C library runs this after the thread's last frame of the program's has returned or been unwound.
        os::signal::with_all_blocked(|| unsafe {
            sources::end_thread(image);
            regions::thread::end(image);
            recorder::threads::end(image, stopwatch.cpu_ns);
            signals::end_thread();
        });
        if let Some(weight) = start_cost::weight_of_thread(image) {
            stopwatch.charge_times(image, weight);
        }
    }
}
