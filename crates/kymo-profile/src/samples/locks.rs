//! Joins the samples of threads that wait for a lock to those of the threads that held it.

use std::collections::BTreeMap;

use kymo_format::situation::{LockId, LockKind};
use kymo_job::{Code, FunctionId, Location, LockRole, LockTime, Process, ThreadNumber};

use super::{Idleness, Profile, State, Weight, is_mpi_call, program_site};

/// The C library's functions, whose names may have prefixes, each with the kind of its lock.
const LOCK_FUNCTIONS: [(&str, Lock); 11] = [
    ("pthread_mutex_lock", Lock::Mutex),
    ("pthread_mutex_timedlock", Lock::Mutex),
    ("pthread_mutex_clocklock", Lock::Mutex),
    ("mtx_lock", Lock::Mutex),
    ("mtx_timedlock", Lock::Mutex),
    ("pthread_rwlock_rdlock", Lock::ReadWrite),
    ("pthread_rwlock_wrlock", Lock::ReadWrite),
    ("pthread_rwlock_timedrdlock", Lock::ReadWrite),
    ("pthread_rwlock_timedwrlock", Lock::ReadWrite),
    ("pthread_rwlock_clockrdlock", Lock::ReadWrite),
    ("pthread_rwlock_clockwrlock", Lock::ReadWrite),
];
/// A reader's function always runs while the lock has readers. One that does so less often than the best, by more than
/// this share, only ran beside them.
const READER_TOLERANCE: f64 = 0.1;

/// A kind of lock, as the program knows it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lock {
    Mutex,
    ReadWrite,
    OpenMp,
    Critical,
    Atomic,
}

impl Lock {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mutex => "mutex",
            Self::ReadWrite => "rwlock",
            Self::OpenMp => "omp_lock",
            Self::Critical => "omp_critical",
            Self::Atomic => "omp_atomic",
        }
    }
}

/// The part of one weight that concerns one lock.
pub struct LockWeight {
    /// An index into the profile's weights.
    pub weight: usize,
    pub lock: LockId,
    pub role: LockRole,
    pub time: LockTime,
}

/// One thread's waits at one site, while the holder was at one place.
pub struct LockWaits {
    pub thread: ThreadNumber,
    pub kind: Lock,
    pub site: Location,
    /// `None` if no sample caught a holder.
    pub holder: Option<Location>,
    pub wait_s: f64,
    /// How often it went to sleep. `None` for OpenMP's locks, which spin.
    pub sleeps: Option<f64>,
}

pub fn kind_of_function(name: &str) -> Option<Lock> {
    let name = name.trim_start_matches("__GI_").trim_start_matches('_');
    LOCK_FUNCTIONS.iter().find(|(function, _)| name.starts_with(function)).map(|&(_, kind)| kind)
}

/// Seconds by place.
type Holders = BTreeMap<Location, f64>;

/// One thread's waits at one site.
#[derive(Default)]
struct Waiting {
    by_lock: BTreeMap<LockId, f64>,
    /// In the kernel, on the way into or out of a sleep. Such a sample has no lock.
    kernel_s: f64,
    sleeps: u64,
}

impl Profile {
    pub fn lock_waits(&self, process: &Process, code: &Code) -> Vec<LockWaits> {
        let of_process = |it: &LockWeight| self.weights[it.weight].process as usize;
        let [start, end] = [0, 1].map(|more| self.locks.partition_point(|it| of_process(it) < process.index.0 + more));
        let parts = &self.locks[start..end];
        let mut waits: BTreeMap<(ThreadNumber, Lock, Location), Waiting> = BTreeMap::new();
        for part in parts.iter().filter(|part| part.role == LockRole::Awaits) {
            if let Some(key) = self.wait_key(&self.weights[part.weight], part.lock, code) {
                let waiting = waits.entry(key).or_default();
                *waiting.by_lock.entry(part.lock).or_default() += part.time.nanoseconds as f64 / 1e9;
                waiting.sleeps += part.time.sleeps;
            }
        }
        if waits.is_empty() {
            return Vec::new();
        }
        for weight in self.weights_of(process).iter().filter(|weight| weight.state == State::Kernel) {
            if let Some(waiting) = self.wait_key(weight, LockId::NONE, code).and_then(|key| waits.get_mut(&key)) {
                waiting.kernel_s += weight.amount as f64 / 1e9;
            }
        }
        let holders = self.holders(process, parts, code);
        waits.into_iter().flat_map(|(key, waiting)| split_by_holder(key, &waiting, &holders)).collect()
    }

    /// `None` if the futex is no lock's, or the lock is a library's own affair.
    fn wait_key(&self, weight: &Weight, lock: LockId, code: &Code) -> Option<(ThreadNumber, Lock, Location)> {
        let stack = self.tree.path(weight.stack);
        if weight.idleness != Idleness::No || self.ends_in_kymo(weight) || stack.iter().any(|&at| is_mpi_call(code, at))
        {
            return None;
        }
        let kind = match lock.kind() {
            Some(LockKind::OpenMpLock) => Lock::OpenMp,
            Some(LockKind::OpenMpCritical) => Lock::Critical,
            Some(LockKind::OpenMpAtomic) => Lock::Atomic,
            Some(LockKind::Futex) | None => stack.iter().rev().find_map(|&at| kind_of_function(code.name(at)))?,
        };
        Some((weight.thread, kind, program_site(code, &stack)?))
    }

    fn holders(&self, process: &Process, parts: &[LockWeight], code: &Code) -> BTreeMap<LockId, Holders> {
        let place = |weight: &Weight| program_site(code, &self.tree.path(weight.stack));
        let (mut holders, mut readers) = (BTreeMap::<LockId, Holders>::new(), BTreeMap::<LockId, Holders>::new());
        for part in parts.iter().filter(|part| part.role != LockRole::Awaits) {
            let weight = &self.weights[part.weight];
            if let Some(place) = place(weight).filter(|_| weight.idleness == Idleness::No) {
                let all = if part.role == LockRole::Holds { &mut holders } else { &mut readers };
                *all.entry(part.lock).or_default().entry(place).or_default() += part.time.nanoseconds as f64 / 1e9;
            }
        }
        let mut all_s: BTreeMap<FunctionId, f64> = BTreeMap::new();
        for weight in self.weights_of(process).iter().filter(|it| !readers.is_empty() && it.state != State::Event) {
            if let Some(place) = place(weight) {
                *all_s.entry(place.function).or_default() += weight.amount as f64 / 1e9;
            }
        }
        for (lock, beside_readers) in readers {
            let of_lock = holders.entry(lock).or_default();
            likely_readers(beside_readers, &all_s)
                .for_each(|(place, seconds)| *of_lock.entry(place).or_default() += seconds);
        }
        holders
    }
}

/// `all_s` has each function's time, whether the lock had readers or not.
fn likely_readers(beside_readers: Holders, all_s: &BTreeMap<FunctionId, f64>) -> impl Iterator<Item = (Location, f64)> {
    let mut shares: BTreeMap<FunctionId, (f64, f64)> = BTreeMap::new();
    for (place, seconds) in &beside_readers {
        let (beside_s, share) = shares.entry(place.function).or_default();
        *beside_s += seconds;
        *share = *beside_s / all_s.get(&place.function).map_or(*beside_s, |all_s| all_s.max(*beside_s));
    }
    // A function with a sample or two may have all of them there by chance.
    let least_s = shares.values().map(|it| it.0).fold(0.0, f64::max) * READER_TOLERANCE;
    let best = shares.values().filter(|it| it.0 >= least_s).map(|it| it.1).fold(0.0, f64::max);
    beside_readers.into_iter().filter(move |(place, _)| shares[&place.function].1 >= best - READER_TOLERANCE)
}

/// Of many locks that are taken at one site, most have no sample of a holder. Those that have stand for them.
fn split_by_holder(
    (thread, kind, site): (ThreadNumber, Lock, Location),
    waiting: &Waiting,
    holders: &BTreeMap<LockId, Holders>,
) -> Vec<LockWaits> {
    let mut shares: BTreeMap<Option<Location>, f64> = BTreeMap::new();
    for (places, wait_s) in waiting.by_lock.iter().filter_map(|(lock, wait_s)| Some((holders.get(lock)?, wait_s))) {
        let held_s: f64 = places.values().sum();
        for (&place, seconds) in places.iter().filter(|_| held_s > 0.0) {
            *shares.entry(Some(place)).or_default() += wait_s * seconds / held_s;
        }
    }
    let explained_s: f64 = shares.values().sum();
    let shares = if explained_s > 0.0 { shares } else { [(None, 1.0)].into() };
    let (whole, wait_s) = (shares.values().sum::<f64>(), waiting.by_lock.values().sum::<f64>() + waiting.kernel_s);
    let sleeps = Some(waiting.sleeps as f64).filter(|_| matches!(kind, Lock::Mutex | Lock::ReadWrite));
    let part = |(holder, share): (Option<Location>, f64)| LockWaits {
        thread,
        kind,
        site,
        holder,
        wait_s: wait_s * share / whole,
        sleeps: sleeps.map(|sleeps| sleeps * share / whole),
    };
    shares.into_iter().map(part).collect()
}
