//! The C library's locks that threads have lately been seen to sleep on. No lock function is wrapped.
//!
//! The helper finds a lock's address in a sleeper's `futex` call. glibc keeps the owner's tid in the lock, so while it is
//! listed here, each sample can tell whether its thread holds it.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kymo_format::situation::{LockId, LockKind, Situation};

use super::threads;
use crate::os::{Tid, foreign_memory};

/// Each costs every sample a system call.
const MOST_LISTED: usize = 8;
/// A lock leaves the list this long after its last sleeper was seen.
const LISTED_NS: u64 = 2_000_000_000;
/// In a listed address, which is a multiple of 8: it may be in a read-write lock.
const MAY_BE_READ_WRITE: u64 = 1;
const CONTENDED: u32 = 2;
/// In the word of a robust or priority-inheriting mutex.
const HAS_WAITERS: u32 = 1 << 31;

static ADDRESSES: [AtomicU64; MOST_LISTED] = [const { AtomicU64::new(0) }; MOST_LISTED];
static LAST_SEEN_NS: [AtomicU64; MOST_LISTED] = [const { AtomicU64::new(0) }; MOST_LISTED];

/// The arguments of a `futex` call.
#[derive(Clone, Copy)]
pub struct FutexCall {
    pub address: u64,
    pub operation: i32,
    pub value: u32,
}

/// On the helper: notes in `situation` what a sleeper waits for. Its stack will tell whether a futex is a lock's at all.
pub fn note_awaited(situation: &mut Situation, FutexCall { address, operation, value }: FutexCall, now_ns: u64) {
    const LOCK_PI2: i32 = 13;
    let listed = match (operation & libc::FUTEX_CMD_MASK, value) {
        (libc::FUTEX_LOCK_PI | LOCK_PI2, _) | (libc::FUTEX_WAIT, CONTENDED) => address & !7,
        (libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET, HAS_WAITERS..u32::MAX) => address & !7,
        (libc::FUTEX_WAIT_BITSET, 2 | 3) => address & !7 | MAY_BE_READ_WRITE,
        // `pthread_join` waits for the kernel to clear the thread's tid.
        (libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET, 4..) if operation & libc::FUTEX_PRIVATE_FLAG == 0 => {
            return situation.awaited_thread = threads::number_of(Tid(value)).map_or(0, |number| number + 1);
        }
        _ => return,
    };
    if !situation.awaited_lock.is_some() {
        situation.awaited_lock = id_of(listed);
        list(listed, now_ns);
    }
}

fn id_of(listed: u64) -> LockId {
    LockId::new(LockKind::Futex, listed & !7)
}

fn list(listed: u64, now_ns: u64) {
    let places = || ADDRESSES.iter().zip(&LAST_SEEN_NS);
    let known = places().find(|(address, _)| address.load(Relaxed) == listed);
    if let Some((address, seen_ns)) = known.or_else(|| places().min_by_key(|(_, seen_ns)| seen_ns.load(Relaxed))) {
        address.store(listed, Relaxed);
        seen_ns.store(now_ns, Relaxed);
    }
}

/// On the helper, for a thread that still sleeps on it.
pub fn keep_listed(lock: LockId, now_ns: u64) {
    for (_, seen_ns) in ADDRESSES.iter().zip(&LAST_SEEN_NS).filter(|(it, _)| id_of(it.load(Relaxed)) == lock) {
        seen_ns.store(now_ns, Relaxed);
    }
}

/// On the helper.
pub fn unlist_old(now_ns: u64) {
    for (address, seen_ns) in ADDRESSES.iter().zip(&LAST_SEEN_NS) {
        if address.load(Relaxed) != 0 && now_ns > seen_ns.load(Relaxed) + LISTED_NS {
            address.store(0, Relaxed);
        }
    }
}

pub fn after_fork() {
    unlist_old(u64::MAX);
}

/// Notes in `situation` a listed lock that the thread holds. Safe in a signal handler.
#[inline]
pub fn note_held(situation: &mut Situation, tid: impl Fn() -> Tid) {
    for listed in ADDRESSES.iter().map(|address| address.load(Relaxed)).filter(|&listed| listed != 0) {
        let is_known = situation.held_lock.is_some() && !situation.may_not_hold;
        if let Some(holding) = (!is_known && id_of(listed) != situation.awaited_lock).then(|| holding(listed, tid())) {
            match holding {
                Holding::No => {}
                _ => (situation.held_lock, situation.may_not_hold) = (id_of(listed), holding == Holding::Perhaps),
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Debug)]
enum Holding {
    No,
    /// It has readers.
    Perhaps,
    Yes,
}

#[inline(never)]
fn holding(listed: u64, Tid(tid): Tid) -> Holding {
    let address = listed & !7;
    match foreign_memory::read::<[u32; 3]>(address) {
        // `__lock`, `__count` and `__owner`.
        Some([word, _, owner]) if owner == tid && word >= CONTENDED && word != tid => Holding::Yes,
        Some([_, _, 0]) if listed & MAY_BE_READ_WRITE != 0 => {
            foreign_memory::read(address.wrapping_sub(8)).map_or(Holding::No, |words| holding_read_write(words, tid))
        }
        _ => Holding::No,
    }
}

/// Its futexes are its third and fourth words.
fn holding_read_write([readers, .., writer]: [u32; 7], tid: u32) -> Holding {
    const WRITE_PHASE: u32 = 1;
    const ONE_READER: u32 = 8;
    match readers {
        _ if writer == tid => Holding::Yes,
        ONE_READER.. if readers & WRITE_PHASE == 0 => Holding::Perhaps,
        _ => Holding::No,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_c_librarys_read_write_lock_names_its_writer_and_counts_its_readers() {
        let (mut lock, tid) = (libc::PTHREAD_RWLOCK_INITIALIZER, Tid::current());
        let (lock, listed) = (&raw mut lock, (&raw const lock as u64 + 8) | MAY_BE_READ_WRITE);
        let seen = || [tid, Tid(tid.0 + 1)].map(|tid| holding(listed, tid));
        // SAFETY: a valid lock, released after each use.
        unsafe {
            libc::pthread_rwlock_wrlock(lock);
            assert_eq!(seen(), [Holding::Yes, Holding::No]);
            libc::pthread_rwlock_unlock(lock);
            assert_eq!(seen(), [Holding::No; 2]);
            libc::pthread_rwlock_rdlock(lock);
            assert_eq!(seen(), [Holding::Perhaps; 2]);
            libc::pthread_rwlock_unlock(lock);
        }
    }
}
