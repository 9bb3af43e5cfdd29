//! The open regions of the fibers that wait. Any thread may resume a fiber, so all share them.
//!
//! A fiber is found by either of two addresses on its stack: where it was suspended, and its oldest function's frame. One
//! that is never resumed stays until another has its stack.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::open_region::{NEAR_BYTES, OpenRegion};
use crate::os::atomic_ref::AtomicRef;
use crate::os::list::List;
use crate::os::map::Map;
use crate::os::spin_lock::SpinLock;
use crate::os::{self, memory};

/// Threads that switch at the same moment seldom meet in one.
const SHARD_BITS: u32 = 6;
/// Past some two million regions in all, those of further fibers are forgotten, and their ends are reported as unmatched.
const MOST_NODES: usize = 1 << 15;
/// A lock is taken for abandoned after so many brief sleeps, which is a second or so.
const MOST_SLEEPS: u32 = 15_000;
const SPINS: u32 = 200;

static SHARDS: AtomicRef<[Shard; 1 << SHARD_BITS]> = AtomicRef::new();

/// A hook in a signal handler may take its lock, since `thread::with` keeps out one that has interrupted another. But a
/// handler may also leave the holder for good, by a jump or a switch, so no thread waits without end.
#[derive(zerocopy::FromZeros)]
#[repr(align(64))]
struct Shard {
    fibers: SpinLock<Fibers>,
    is_abandoned: AtomicBool,
}

/// The keys are [`bucket`]s.
#[derive(zerocopy::FromZeros)]
struct Fibers {
    by_suspension: Map<Fiber>,
    /// A fiber's oldest frame, and where it was last suspended. They outlast the fiber.
    by_oldest_frame: Map<[u64; 2]>,
    nodes: List<Node>,
    free: Link,
}

// SAFETY: the names that its regions refer to are shared by all threads.
unsafe impl Send for Fibers {}

/// The index of a node plus one, or 0.
type Link = u32;

#[derive(Clone, Copy)]
struct Fiber {
    suspended_at: u64,
    oldest_frame: u64,
    oldest: Link,
}

#[derive(Clone, Copy)]
struct Node {
    region: OpenRegion,
    newer: Link,
}

fn bucket(address: u64) -> u64 {
    address / (2 * NEAR_BYTES) + 1
}

/// The two that hold all addresses near this one, its own first.
fn buckets_near(address: u64) -> [u64; 2] {
    let (own, below) = (bucket(address), bucket(address.saturating_sub(NEAR_BYTES)));
    [own, if below == own { own + 1 } else { below }]
}

fn with_shard<T>(bucket: u64, work: impl FnMut(&mut Fibers) -> Option<T>) -> Option<T> {
    SHARDS.get()?.get((kymo_format::scatter(bucket) >> (u64::BITS - SHARD_BITS)) as usize)?.with(work)
}

pub fn has_been_used() -> bool {
    SHARDS.get().is_some()
}

/// `regions` starts with the fiber's [`OpenRegion::start_of_fiber`].
pub fn add(regions: &[OpenRegion], suspended_at: u64) -> Option<()> {
    if !has_been_used() {
        SHARDS.set_if_empty(memory::leak_zeroed()?);
    }
    let oldest_function = regions.iter().find(|open| open.function != 0);
    let oldest_frame = oldest_function.map_or(regions.first()?.position.stack_pointer, |open| open.position.frame);
    with_shard(bucket(suspended_at), |fibers| {
        if let Some(never_resumed) = fibers.by_suspension.remove(bucket(suspended_at)) {
            fibers.drain(never_resumed.oldest, |_| {});
        }
        if fibers.free == 0 && fibers.nodes.len() >= MOST_NODES {
            return None;
        }
        let oldest = regions.iter().rev().try_fold(0, |newer, &region| fibers.add_node(Node { region, newer }))?;
        fibers.by_suspension.insert(bucket(suspended_at), Fiber { suspended_at, oldest_frame, oldest }).map(drop)
    })?;
    let key = bucket(oldest_frame);
    with_shard(key, |fibers| fibers.by_oldest_frame.insert(key, [oldest_frame, suspended_at]).map(drop))
}

/// Moves the regions of the fiber whose stack has `address` to `regions`, if it can tell one.
pub fn take(address: u64, regions: &mut List<OpenRegion>) -> bool {
    let is_near = |other: u64| other.abs_diff(address) <= NEAR_BYTES;
    let mut take_from = |key, is_wanted: &dyn Fn(&Fiber) -> bool| {
        with_shard(key, |fibers| {
            let fiber = *fibers.by_suspension.get(key).filter(|fiber| is_wanted(fiber))?;
            fibers.by_suspension.remove(key);
            regions.truncate(0);
            fibers.drain(fiber.oldest, |region| _ = regions.push(region));
            Some(())
        })
        .is_some()
    };
    let keys = buckets_near(address);
    keys.into_iter().any(|key| take_from(key, &|fiber| is_near(fiber.suspended_at)))
        || keys.into_iter().filter_map(|key| with_shard(key, |fibers| fibers.by_oldest_frame.get(key).copied())).any(
            |[frame, suspended_at]| is_near(frame) && take_from(bucket(suspended_at), &|it| it.oldest_frame == frame),
        )
}

/// Ends one region of any fiber, and says whether there was one. It searches them all.
#[cold]
pub fn remove_region(is_wanted: impl Fn(&OpenRegion) -> bool) -> bool {
    let remove = |fibers: &mut Fibers| {
        let node = fibers.nodes.iter_mut().find(|node| is_wanted(&node.region))?;
        // With no name it is never timed, and it is left out when the fiber is resumed.
        node.region.name = None;
        Some(())
    };
    SHARDS.get().is_some_and(|shards| shards.iter().any(|shard| shard.with(remove).is_some()))
}

/// In a forked child, the other threads never release their locks.
pub fn after_fork() {
    for shard in SHARDS.get().into_iter().flatten().filter(|shard| shard.fibers.try_with(|_| ()).is_none()) {
        shard.is_abandoned.store(true, Relaxed);
    }
}

impl Shard {
    fn with<T>(&self, mut work: impl FnMut(&mut Fibers) -> Option<T>) -> Option<T> {
        for attempt in 0..SPINS + MOST_SLEEPS {
            if let Some(result) = self.fibers.try_with(&mut work) {
                self.is_abandoned.store(false, Relaxed);
                return result;
            } else if self.is_abandoned.load(Relaxed) {
                return None;
            }
            if attempt < SPINS { core::hint::spin_loop() } else { os::sleep_briefly() }
        }
        self.is_abandoned.store(true, Relaxed);
        None
    }
}

impl Fibers {
    fn add_node(&mut self, node: Node) -> Option<Link> {
        let Some(place) = self.free.checked_sub(1).and_then(|index| self.nodes.at(index)) else {
            return self.nodes.push(node).map(|()| self.nodes.len() as Link);
        };
        Some(core::mem::replace(&mut self.free, core::mem::replace(place, node).newer))
    }

    /// Frees the nodes from `oldest` on, and shows `visit` the regions that are still open.
    fn drain(&mut self, oldest: Link, mut visit: impl FnMut(OpenRegion)) {
        let mut link = oldest;
        while let Some(node) = link.checked_sub(1).and_then(|index| self.nodes.at(index)) {
            if link == oldest || node.region.function != 0 || node.region.name.is_some() {
                visit(node.region);
            }
            node.region.name = None;
            link = core::mem::replace(&mut node.newer, core::mem::replace(&mut self.free, link));
        }
    }
}
