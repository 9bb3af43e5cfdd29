//! The settings that can change, as one immutable snapshot that any thread replaces whole, without a lock.
//!
//! The [`state`] word says whether recording is paused, and which snapshot holds the other settings. A writer fills a
//! free snapshot, swaps its index into the word, and frees the old one. A reader copies the snapshot, and tries again
//! if the word has changed, since only then can the snapshot have been reused.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64, fence};

use kymo_format::control::Steering;

use super::{helper_wakeup, state};

const WORDS: usize = size_of::<Steering>() / size_of::<u32>();
const RATE_WORD: usize = core::mem::offset_of!(Steering, rate_hz) / size_of::<u32>();

type Snapshot = [AtomicU32; WORDS];

/// The lowest free one is taken, so those beyond the number of simultaneous writers are never touched.
#[unsafe(link_section = ".bss.tables")]
static SNAPSHOTS: [Snapshot; state::SNAPSHOTS] = [const { [const { AtomicU32::new(0) }; WORDS] }; state::SNAPSHOTS];
/// One bit for each snapshot.
static TAKEN: AtomicU64 = AtomicU64::new(1);
/// How often the rate of sampling has been halved, by `--rate auto` or for lack of room.
pub static RATE_HALVINGS: AtomicU32 = AtomicU32::new(0);

fn read_snapshot<T>(copy: impl Fn(&Snapshot) -> T) -> (state::State, T) {
    let [first, ..] = &SNAPSHOTS;
    loop {
        let state = state::current();
        fence(Acquire);
        let value = copy(SNAPSHOTS.get(state.snapshot_index()).unwrap_or(first));
        fence(Acquire);
        if state::current() == state {
            return (state, value);
        }
    }
}

fn read_with_state() -> (state::State, Steering) {
    let (state, words) = read_snapshot(|snapshot| snapshot.each_ref().map(|word| word.load(Relaxed)));
    (state, Steering { is_paused: (!state.is_recording()).into(), ..zerocopy::transmute!(words) })
}

pub fn current() -> Steering {
    read_with_state().1
}

/// The time between samples, or 0 for none.
pub fn sampling_period_ns() -> u64 {
    let (_, rate_hz) = read_snapshot(|snapshot| snapshot.get(RATE_WORD).map_or(0, |word| word.load(Relaxed)));
    1_000_000_000u64.checked_div(rate_hz.into()).unwrap_or(0) << RATE_HALVINGS.load(Relaxed)
}

/// Changes all but the pause, which is [`state::change`]'s. `change` runs again if another writer came between.
pub fn replace(change: impl Fn(Steering) -> Steering) {
    let index = take_snapshot_index();
    loop {
        let (state, old) = read_with_state();
        let words: [u32; WORDS] = zerocopy::transmute!(change(old));
        fence(Release);
        SNAPSHOTS.get(index).into_iter().flatten().zip(words).for_each(|(place, word)| place.store(word, Relaxed));
        if state::replace_snapshot(state, index) {
            TAKEN.fetch_and(!(1 << state.snapshot_index()), Release);
            return helper_wakeup::request();
        }
    }
}

fn take_snapshot_index() -> usize {
    loop {
        match TAKEN.fetch_update(Acquire, Relaxed, |taken| taken.checked_add(1).map(|next| taken | next)) {
            Ok(taken) => return taken.trailing_ones() as usize,
            Err(_) => rustix::thread::sched_yield(),
        }
    }
}

/// For a forked child, where other writers no longer exist.
pub fn forget_writers() {
    TAKEN.store(1 << state::current().snapshot_index(), Relaxed);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every word tells the number.
    fn numbered(number: u32) -> Steering {
        zerocopy::transmute!([number; WORDS])
    }

    #[test]
    fn no_reader_sees_a_mix_and_no_change_is_lost() {
        const WRITERS: u32 = 4;
        const CHANGES: u32 = 3000;
        std::thread::scope(|scope| {
            for _ in 0..WRITERS {
                scope.spawn(|| (0..CHANGES).for_each(|_| replace(|old| numbered(old.rate_hz + 1))));
                scope.spawn(|| {
                    for seen in (0..CHANGES).map(|_| current()) {
                        assert_eq!(seen.capture, numbered(seen.rate_hz).capture);
                    }
                });
            }
        });
        assert_eq!(current().rate_hz, WRITERS * CHANGES);
        assert_eq!(TAKEN.load(Relaxed).count_ones(), 1);
    }
}
