//! A slab: values with small stable keys, which are reused after a removal.

use core::num::NonZeroU32;

use crate::os::list::List;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(NonZeroU32);

impl Key {
    pub fn number(self) -> u32 {
        self.0.get()
    }
}

pub struct Slab<T: Copy> {
    values: List<Option<T>>,
    free: List<Key>,
}

impl<T: Copy> Slab<T> {
    pub const fn new() -> Self {
        Self { values: List::new(), free: List::new() }
    }

    pub fn len(&self) -> usize {
        self.values.len() - self.free.len()
    }

    #[inline(always)]
    pub fn add(&mut self, value: T) -> Option<Key> {
        // With one place that writes the value, it is built there and not copied.
        let key = match self.free.last() {
            Some(&key) => key,
            None => self.add_free_place()?,
        };
        self.free.pop();
        *self.values.at(key.number() - 1)? = Some(value);
        Some(key)
    }

    #[cold]
    #[inline(never)]
    fn add_free_place(&mut self) -> Option<Key> {
        self.values.push(None)?;
        let key = Key(NonZeroU32::new(self.values.len() as u32)?);
        self.free.push(key).map(|()| key)
    }

    #[inline(always)]
    pub fn get(&mut self, key: Key) -> Option<&mut T> {
        self.values.at(key.number() - 1)?.as_mut()
    }

    /// The same as [`Self::remove`], for a large value that is not wanted.
    #[inline(always)]
    pub fn delete(&mut self, key: Key) {
        if let Some(place @ Some(_)) = self.values.at(key.number() - 1) {
            *place = None;
            self.free.push(key);
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, key: Key) -> Option<T> {
        let value = self.values.at(key.number() - 1)?.take()?;
        self.free.push(key);
        Some(value)
    }
}
