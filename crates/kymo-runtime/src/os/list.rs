//! A `Vec` that takes its memory from `mmap`, and reports failure where `Vec` would abort.

use core::ops::{Deref, DerefMut};
use core::ptr::{NonNull, null_mut};

use super::memory;
use crate::arch::PAGE_BYTES;

/// Its memory is never freed, since whatever owns a list is reused.
///
/// It keeps pointers and no length, so that the hooks push and pop without multiplying.
#[derive(zerocopy::FromZeros)]
pub struct List<T: Copy> {
    start: *mut T,
    /// Just past the last value, and just past the end of the capacity.
    end: *mut T,
    limit: *mut T,
}

// SAFETY: it owns its values, as a `Vec` does.
unsafe impl<T: Copy + Send> Send for List<T> {}

impl<T: Copy> List<T> {
    pub const fn new() -> Self {
        Self { start: null_mut(), end: null_mut(), limit: null_mut() }
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.end == self.limit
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
        let place = self.end;
        // SAFETY: there is room for one more.
        (!self.is_full()).then(|| unsafe {
            self.end = place.add(1);
            place.write(value);
        })
    }

    /// The same as `get_mut`, in fewer instructions.
    #[inline(always)]
    pub fn at(&mut self, index: u32) -> Option<&mut T> {
        let place = self.start.wrapping_add(index as usize);
        // SAFETY: it is between the start and the end.
        if place < self.end { Some(unsafe { &mut *place }) } else { None }
    }

    /// The same as `last`, in fewer instructions.
    #[inline(always)]
    pub fn last_fast(&self) -> Option<&T> {
        // SAFETY: there is a value before the end.
        if self.end == self.start { None } else { Some(unsafe { &*self.end.sub(1) }) }
    }

    #[inline(always)]
    pub fn pop(&mut self) {
        if self.end != self.start {
            self.end = self.end.wrapping_sub(1);
        }
    }

    #[inline(always)]
    pub fn truncate(&mut self, length: usize) {
        self.end = self.start.wrapping_add(self.len().min(length));
    }

    pub fn remove(&mut self, index: usize) {
        if let Some(tail @ [_, ..]) = self.get_mut(index..) {
            tail.copy_within(1.., 0);
            self.pop();
        }
    }

    /// Adds default values until there are at least `length`.
    #[inline(always)]
    pub fn lengthen(&mut self, length: usize) -> Option<()>
    where
        T: Default,
    {
        while self.len() < length {
            self.push(T::default())?;
        }
        Some(())
    }

    /// Only when it is full.
    #[cold]
    fn grow(&mut self) -> Option<()> {
        let length = self.len();
        let capacity = (2 * length).max(PAGE_BYTES.div_ceil(size_of::<T>()));
        let start = memory::map(capacity * size_of::<T>())?.cast::<T>().as_ptr();
        // SAFETY: the new mapping is larger than the old one, which nothing borrows.
        unsafe {
            start.copy_from_nonoverlapping(self.as_ptr(), length);
            let old = core::mem::replace(self, Self { start, end: start.add(length), limit: start.add(capacity) });
            if let Some(old) = NonNull::new(old.start) {
                memory::unmap(old.cast(), length * size_of::<T>());
            }
        }
        Some(())
    }

    #[inline(always)]
    fn values(&self) -> NonNull<[T]> {
        // SAFETY: both are null, or in one mapping.
        let length = unsafe { self.end.offset_from_unsigned(self.start) };
        NonNull::slice_from_raw_parts(NonNull::new(self.start).unwrap_or(NonNull::dangling()), length)
    }
}

impl<T: Copy> Deref for List<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the values up to the end are written.
        unsafe { self.values().as_ref() }
    }
}

impl<T: Copy> DerefMut for List<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and the list is borrowed mutably.
        unsafe { self.values().as_mut() }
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
