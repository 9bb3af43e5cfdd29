//! A growing array in kymo's own memory.

use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

use super::memory;
use crate::arch::PAGE_BYTES;

/// All zeros is empty. It is never freed, since what owns it is reused.
pub struct List<T: Copy> {
    start: Option<NonNull<T>>,
    length: usize,
    capacity: usize,
}

impl<T: Copy> List<T> {
    pub const fn new() -> Self {
        Self { start: None, length: 0, capacity: 0 }
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.length == self.capacity
    }

    /// `None` if there is no memory for it.
    #[inline(always)]
    pub fn push(&mut self, value: T) -> Option<()> {
        if self.is_full() {
            self.grow()?;
        }
        self.push_within_capacity(value)
    }

    #[inline(always)]
    pub fn push_within_capacity(&mut self, value: T) -> Option<()> {
        (!self.is_full()).then(|| {
            // SAFETY: there is room, so the list has memory.
            unsafe { self.start.unwrap_unchecked().add(self.length).write(value) };
            self.length += 1;
        })
    }

    #[inline(always)]
    pub fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }

    pub fn remove(&mut self, index: usize) {
        if let Some(tail @ [_, ..]) = self.get_mut(index..) {
            tail.copy_within(1.., 0);
            self.length -= 1;
        }
    }

    #[cold]
    fn grow(&mut self) -> Option<()> {
        let capacity = (2 * self.capacity).max(PAGE_BYTES.div_ceil(size_of::<T>()));
        let start = memory::map(capacity * size_of::<T>())?.cast::<T>();
        if let Some(old) = self.start.replace(start) {
            // SAFETY: the new mapping is larger than the old one, which nothing borrows.
            unsafe {
                old.copy_to_nonoverlapping(start, self.length);
                memory::unmap(old.cast(), self.capacity * size_of::<T>());
            }
        }
        self.capacity = capacity;
        Some(())
    }
}

impl<T: Copy> Deref for List<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the first `length` values are written.
        unsafe { core::slice::from_raw_parts(self.start.unwrap_or(NonNull::dangling()).as_ptr(), self.length) }
    }
}

impl<T: Copy> DerefMut for List<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and the list is borrowed mutably.
        unsafe { core::slice::from_raw_parts_mut(self.start.unwrap_or(NonNull::dangling()).as_ptr(), self.length) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_survive_growth_and_removal() {
        let mut list = List::new();
        (0..5000u32).for_each(|value| list.push(value).unwrap());
        list.remove(0);
        list.remove(9999);
        assert!(list.iter().copied().eq(1..5000));
    }
}
