//! One clock a process, made on first use without a lock.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use kymo_clock::Clock;

const EMPTY: u8 = 0;
const CLAIMED: u8 = 1;
const READY: u8 = 2;

struct Slot(UnsafeCell<MaybeUninit<Clock>>);

// SAFETY: only the thread that claims the slot writes it, and nobody reads it until it is ready.
unsafe impl Sync for Slot {}

static STATE: AtomicU8 = AtomicU8::new(EMPTY);
static SLOT: Slot = Slot(UnsafeCell::new(MaybeUninit::uninit()));

#[inline]
pub fn with<T>(read: impl FnOnce(&Clock) -> T) -> T {
    if STATE.load(Acquire) != READY && !fill() {
        // The writer may be the very code that this signal handler interrupted, so nobody waits for it.
        return read(&Clock::best());
    }
    // SAFETY: the slot is ready, so it is written and stays as it is.
    read(unsafe { (*SLOT.0.get()).assume_init_ref() })
}

#[cold]
fn fill() -> bool {
    let clock = Clock::best();
    let is_mine = STATE.compare_exchange(EMPTY, CLAIMED, Relaxed, Relaxed).is_ok();
    if is_mine {
        // SAFETY: this thread has claimed the slot.
        unsafe { (*SLOT.0.get()).write(clock) };
        STATE.store(READY, Release);
    }
    is_mine
}
