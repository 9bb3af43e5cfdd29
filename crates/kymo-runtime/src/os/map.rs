//! A growing hash table in kymo's own memory, for one thread at a time.

use core::mem::MaybeUninit;
use core::ptr::NonNull;

use super::memory;

const FIRST_CAPACITY: usize = 64;

#[derive(Clone, Copy)]
struct Place<V: Copy> {
    /// 0 where the place is empty.
    key: u64,
    value: MaybeUninit<V>,
}

/// Keys are addresses, handles or hashes, and never 0. All zeros is empty.
#[derive(zerocopy::FromZeros)]
pub struct Map<V: Copy> {
    places: Option<NonNull<Place<V>>>,
    /// The capacity less one.
    mask: usize,
    length: usize,
}

#[inline(always)]
fn spread(key: u64) -> usize {
    (kymo_format::scatter(key) >> 32) as usize
}

impl<V: Copy> Map<V> {
    pub const fn new() -> Self {
        Self { places: None, mask: 0, length: 0 }
    }

    fn places(&mut self) -> &mut [Place<V>] {
        // SAFETY: the mapping holds `mask + 1` places, for which zeros are valid.
        self.places.map_or(&mut [], |start| unsafe { core::slice::from_raw_parts_mut(start.as_ptr(), self.mask + 1) })
    }

    /// The key's place, or the empty one where it would go.
    fn place(&mut self, key: u64) -> Option<(usize, &mut Place<V>)> {
        self.search(key, |index, place| Some((index, place)), |index, place| Some((index, place)))
    }

    #[inline(always)]
    pub fn get(&mut self, key: u64) -> Option<&mut V> {
        // SAFETY: a place with a key has a value.
        self.search(key, |_, place| (key != 0).then(|| unsafe { place.value.assume_init_mut() }), |_, _| None)
    }

    /// With a way out for each outcome, a hit costs one comparison.
    #[inline(always)]
    fn search<'a, T>(
        &'a mut self,
        key: u64,
        found: impl FnOnce(usize, &'a mut Place<V>) -> Option<T>,
        missing: impl FnOnce(usize, &'a mut Place<V>) -> Option<T>,
    ) -> Option<T> {
        let (places, mut index) = (self.places?, spread(key));
        // The table is at most half full, so this ends.
        loop {
            index &= self.mask;
            // SAFETY: the index is masked to the mapping.
            let place = unsafe { places.add(index).as_mut() };
            match place.key {
                held if held == key => return found(index, place),
                0 => return missing(index, place),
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
        let (_, place) = self.place(key)?;
        place.key = key;
        Some(place.value.write(value))
    }

    pub fn remove(&mut self, key: u64) -> Option<V> {
        let value = *self.get(key)?;
        let (mut hole, mask) = (self.place(key)?.0, self.mask);
        let (places, mut index) = (self.places(), hole);
        // Moves later keys back into the hole, so that no search stops short of them.
        loop {
            index = (index + 1) & mask;
            let next = *places.get(index)?;
            if next.key == 0 {
                break;
            }
            if index.wrapping_sub(spread(next.key)) & mask >= index.wrapping_sub(hole) & mask {
                *places.get_mut(hole)? = next;
                hole = index;
            }
        }
        places.get_mut(hole)?.key = 0;
        self.length -= 1;
        Some(value)
    }

    pub fn entries(&mut self) -> impl Iterator<Item = (u64, &mut V)> {
        let used = self.places().iter_mut().filter(|place| place.key != 0);
        // SAFETY: a place with a key has a value.
        used.map(|place| (place.key, unsafe { place.value.assume_init_mut() }))
    }

    pub fn clear(&mut self) {
        if core::mem::take(&mut self.length) > 0 {
            self.places().iter_mut().for_each(|place| place.key = 0);
        }
    }

    #[cold]
    fn grow(&mut self) -> Option<()> {
        let capacity = (2 * (self.mask + 1)).max(FIRST_CAPACITY);
        let places = Some(memory::map(capacity * size_of::<Place<V>>())?.cast());
        let mut old = core::mem::replace(self, Self { places, mask: capacity - 1, length: self.length });
        for place in old.places().iter().filter(|place| place.key != 0) {
            *self.place(place.key)?.1 = *place;
        }
        if let Some(start) = old.places {
            // SAFETY: its places have moved.
            unsafe { memory::unmap(start.cast(), (old.mask + 1) * size_of::<Place<V>>()) };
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
                map.insert(key, step).unwrap();
                model.insert(key, step);
            } else {
                assert_eq!(map.remove(key), model.remove(&key));
            }
        }
        assert_eq!(map.entries().map(|(key, value)| (key, *value)).collect::<std::collections::HashMap<_, _>>(), model);
        assert!(map.insert(0, 1).is_none() && map.get(0).is_none());
    }
}
