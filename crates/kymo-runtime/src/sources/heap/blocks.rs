//! The live blocks by address: a hash table that all threads share, with no lock.
//!
//! It never moves an entry, so it needs no resizing. It is a series of tables, the *levels*, each twice the size of the
//! last. An address has one bucket in each level, and takes the first free entry in those. Only the thread that owns a
//! block inserts or removes it.

use core::ptr::{NonNull, null_mut};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64};

use crate::os::memory;
use crate::recorder::names::MAX_NAMES;

const FIRST_LEVEL_BITS: usize = 11;
const LEVELS: usize = 22;
const SITE_BITS: u32 = MAX_NAMES.ilog2();

pub static LIVE: Blocks = Blocks::new();

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Block {
    /// 0 for a block that is in no total.
    pub site: u32,
    pub bytes: u64,
}

impl Block {
    /// 16 TiB. A larger block counts as this large.
    pub const MAX_BYTES: u64 = u64::MAX >> SITE_BITS;
}

struct BlockEntry {
    /// 0 where the entry is free.
    address: AtomicU64,
    block: AtomicU64,
}

impl BlockEntry {
    fn read(&self) -> Block {
        let word = self.block.load(Relaxed);
        Block { site: word as u32 % MAX_NAMES, bytes: word >> SITE_BITS }
    }

    fn write(&self, block: Block) {
        self.block.store(block.bytes << SITE_BITS | u64::from(block.site), Relaxed);
    }
}

/// One cache line.
type Bucket = [BlockEntry; 4];

pub struct Blocks([AtomicPtr<Bucket>; LEVELS]);

pub enum Insertion {
    New,
    /// The address was taken, by a block that must have been freed unseen.
    Replaced(Block),
    NoMemory,
}

impl Blocks {
    const fn new() -> Self {
        Self([const { AtomicPtr::new(null_mut()) }; LEVELS])
    }

    #[inline(always)]
    fn bucket(&self, level: usize, address: u64) -> Option<&Bucket> {
        let (buckets, bits) = (NonNull::new(self.0.get(level)?.load(Acquire))?, FIRST_LEVEL_BITS + level);
        // Blocks in one page get neighbouring buckets, so the table has the same locality as the program's own
        // accesses.
        let page = kymo_format::scatter(address >> 12);
        let page = (page ^ page >> 29 ^ level as u64).wrapping_mul(0xd6e8_feb8_6659_fd93);
        let index = ((page >> (64 - bits)) + (address >> 6 & 63)) as usize & ((1 << bits) - 1);
        // SAFETY: the index is masked to the level, which stays mapped and is valid as zeros.
        Some(unsafe { buckets.add(index).as_ref() })
    }

    #[cold]
    fn add_level(&self, level: usize) -> Option<()> {
        let bytes = size_of::<Bucket>() << (FIRST_LEVEL_BITS + level);
        let (entry, buckets) = (self.0.get(level)?, memory::map(bytes)?);
        if entry.compare_exchange(null_mut(), buckets.as_ptr().cast(), AcqRel, Acquire).is_err() {
            // SAFETY: another thread's level was published instead.
            unsafe { memory::unmap(buckets, bytes) };
        }
        Some(())
    }

    #[inline]
    pub fn insert(&self, address: u64, block: Block) -> Insertion {
        for level in 0..LEVELS {
            let bucket = self.bucket(level, address);
            let Some(bucket) = bucket.or_else(|| self.add_level(level).and_then(|()| self.bucket(level, address)))
            else {
                break;
            };
            for entry in bucket {
                let found = entry.address.load(Relaxed);
                if found == address {
                    let old = entry.read();
                    entry.write(block);
                    return Insertion::Replaced(old);
                }
                if found == 0 && entry.address.compare_exchange(0, address, Acquire, Relaxed).is_ok() {
                    entry.write(block);
                    return Insertion::New;
                }
            }
        }
        Insertion::NoMemory
    }

    /// Must come before the allocator has the block back, and can give its address to another thread.
    #[inline]
    pub fn remove(&self, address: u64) -> Option<Block> {
        let mut entries = (0..LEVELS).map_while(|level| self.bucket(level, address)).flatten();
        let entry = entries.find(|entry| address != 0 && entry.address.load(Relaxed) == address)?;
        let block = entry.read();
        entry.address.store(0, Release);
        Some(block)
    }

    /// For a forked child. The parent's levels stay mapped, since a signal handler may have forked inside a wrapper.
    pub fn forget_all(&self) {
        self.0.iter().for_each(|level| level.store(null_mut(), Release));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_find_their_own_blocks_while_the_table_grows() {
        let blocks = &Blocks::new();
        std::thread::scope(|scope| {
            for site in 1..=4 {
                scope.spawn(move || {
                    let address = |bytes: u64| (bytes * 4 + u64::from(site)) * 8;
                    for bytes in 0..20_000 {
                        assert!(matches!(blocks.insert(address(bytes), Block { site, bytes }), Insertion::New));
                    }
                    for bytes in 0..20_000 {
                        assert_eq!(blocks.remove(address(bytes)), Some(Block { site, bytes }));
                        assert_eq!(blocks.remove(address(bytes)), None);
                    }
                });
            }
        });
    }

    #[test]
    fn the_largest_block_and_site_are_kept_and_a_reused_address_gives_them_back() {
        let (blocks, largest) = (Blocks::new(), Block { site: MAX_NAMES - 1, bytes: Block::MAX_BYTES });
        blocks.insert(16, largest);
        assert!(matches!(blocks.insert(16, Block { site: 1, bytes: 1 }), Insertion::Replaced(old) if old == largest));
        assert_eq!(blocks.remove(0), None);
    }
}
