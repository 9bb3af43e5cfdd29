//! A growing hash table in kymo's own memory, for one thread at a time.

use core::mem::MaybeUninit;
use core::ptr::NonNull;

use super::memory;

const FIRST_CAPACITY: usize = 64;

#[derive(Clone, Copy)]
struct Bucket<V: Copy> {
    /// 0 where the bucket is empty.
    key: u64,
    value: MaybeUninit<V>,
}

/// Open addressing with linear probing. Keys are addresses, handles or hashes, and 0 is not a valid one.
#[derive(zerocopy::FromZeros)]
pub struct Map<V: Copy> {
    buckets: Option<NonNull<Bucket<V>>>,
    /// The capacity less one.
    mask: usize,
    length: usize,
}

#[inline(always)]
fn spread(key: u64) -> usize {
    (kymo_format::scatter(key) >> 32) as usize
}

// SAFETY: it owns its values, as a `HashMap` does.
unsafe impl<V: Copy + Send> Send for Map<V> {}

impl<V: Copy> Map<V> {
    pub const fn new() -> Self {
        Self { buckets: None, mask: 0, length: 0 }
    }

    pub fn len(&self) -> usize {
        self.length
    }

    fn buckets(&mut self) -> &mut [Bucket<V>] {
        // SAFETY: the mapping holds `mask + 1` buckets, for which zeros are valid.
        self.buckets.map_or(&mut [], |start| unsafe { core::slice::from_raw_parts_mut(start.as_ptr(), self.mask + 1) })
    }

    /// The key's bucket, or the empty one where it would go.
    #[inline(always)]
    fn bucket(&mut self, key: u64) -> Option<(usize, &mut Bucket<V>)> {
        self.search(key, |index, bucket| Some((index, bucket)), |index, bucket| Some((index, bucket)))
    }

    #[inline(always)]
    pub fn get(&mut self, key: u64) -> Option<&mut V> {
        // SAFETY: a bucket with a key has a value.
        self.search(key, |_, bucket| (key != 0).then(|| unsafe { bucket.value.assume_init_mut() }), |_, _| None)
    }

    /// It takes a continuation for each outcome, so that a hit costs one comparison and no second test of the result.
    #[inline(always)]
    fn search<'a, T>(
        &'a mut self,
        key: u64,
        found: impl FnOnce(usize, &'a mut Bucket<V>) -> Option<T>,
        missing: impl FnOnce(usize, &'a mut Bucket<V>) -> Option<T>,
    ) -> Option<T> {
        let (buckets, mut index) = (self.buckets?, spread(key));
        // The table is at most half full, so this ends.
        loop {
            index &= self.mask;
            // SAFETY: the index is masked to the mapping.
            let bucket = unsafe { buckets.add(index).as_mut() };
            match bucket.key {
                held if held == key => return found(index, bucket),
                0 => return missing(index, bucket),
                _ => index += 1,
            }
        }
    }

    /// `None` if there is no memory for it.
    pub fn insert(&mut self, key: u64, value: V) -> Option<&mut V> {
        if self.get(key).is_none() {
            if key == 0 || 2 * (self.length + 1) > self.mask {
                self.grow().filter(|()| key != 0)?;
            }
            self.length += 1;
        }
        let (_, bucket) = self.bucket(key)?;
        bucket.key = key;
        Some(bucket.value.write(value))
    }

    /// Like [`Self::insert`] with one search. Returns the key's previous value.
    #[inline(always)]
    pub fn replace(&mut self, key: u64, value: V) -> Option<V> {
        if key == 0 || 2 * (self.length + 1) > self.mask {
            self.grow_for(key)?;
        }
        let (_, bucket) = self.bucket(key)?;
        let old = core::mem::replace(bucket, Bucket { key, value: MaybeUninit::new(value) });
        self.length += usize::from(old.key == 0);
        // SAFETY: a bucket with a key has a value.
        (old.key != 0).then(|| unsafe { old.value.assume_init() })
    }

    #[cold]
    fn grow_for(&mut self, key: u64) -> Option<()> {
        (key != 0).then(|| self.grow())?
    }

    #[inline]
    pub fn remove(&mut self, key: u64) -> Option<V> {
        let mask = self.mask;
        let (mut hole, bucket) = self.bucket(key).filter(|(_, bucket)| bucket.key != 0)?;
        // SAFETY: a bucket with a key has a value.
        let value = unsafe { bucket.value.assume_init() };
        let (buckets, mut index) = (self.buckets(), hole);
        // Moves later keys back into the hole, so that no search stops short of them.
        loop {
            index = (index + 1) & mask;
            let next = *buckets.get(index)?;
            if next.key == 0 {
                break;
            }
            if index.wrapping_sub(spread(next.key)) & mask >= index.wrapping_sub(hole) & mask {
                *buckets.get_mut(hole)? = next;
                hole = index;
            }
        }
        buckets.get_mut(hole)?.key = 0;
        self.length -= 1;
        Some(value)
    }

    pub fn entries(&mut self) -> impl Iterator<Item = (u64, &mut V)> {
        let used = self.buckets().iter_mut().filter(|bucket| bucket.key != 0);
        // SAFETY: a bucket with a key has a value.
        used.map(|bucket| (bucket.key, unsafe { bucket.value.assume_init_mut() }))
    }

    pub fn clear(&mut self) {
        if core::mem::take(&mut self.length) > 0 {
            self.buckets().iter_mut().for_each(|bucket| bucket.key = 0);
        }
    }

    #[cold]
    fn grow(&mut self) -> Option<()> {
        let capacity = (2 * (self.mask + 1)).max(FIRST_CAPACITY);
        let buckets = Some(memory::map(capacity * size_of::<Bucket<V>>())?.cast());
        let mut old = core::mem::replace(self, Self { buckets, mask: capacity - 1, length: self.length });
        for bucket in old.buckets().iter().filter(|bucket| bucket.key != 0) {
            *self.bucket(bucket.key)?.1 = *bucket;
        }
        if let Some(start) = old.buckets {
            // SAFETY: its buckets have moved.
            unsafe { memory::unmap(start.cast(), (old.mask + 1) * size_of::<Bucket<V>>()) };
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_standard_map() {
        let (mut map, mut model, mut random) = (Map::new(), std::collections::HashMap::new(), 7u64);
        for step in 0..100_000u64 {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let key = 1 + (random >> 40) % 3000;
            if random >> 63 == 0 {
                match step % 2 {
                    0 => assert_eq!(map.insert(key, step).copied(), Some(step)),
                    _ => assert_eq!(map.replace(key, step), model.get(&key).copied()),
                }
                model.insert(key, step);
            } else {
                assert_eq!(map.remove(key), model.remove(&key));
            }
        }
        assert_eq!(map.entries().map(|(key, value)| (key, *value)).collect::<std::collections::HashMap<_, _>>(), model);
        assert!(map.insert(0, 1).is_none() && map.get(0).is_none());
    }
}
