//! A shared reference that is published, and may be replaced, without a lock.

use core::sync::atomic::{AtomicPtr, Ordering};

#[derive(zerocopy::FromZeros)]
pub struct AtomicRef<T>(AtomicPtr<T>);

impl<T: Sync> AtomicRef<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(core::ptr::null_mut()))
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: only static references are stored here.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }

    pub fn set(&self, value: Option<&'static T>) {
        self.0.store(
            value.map_or(core::ptr::null_mut(), |value| core::ptr::from_ref(value).cast_mut()),
            Ordering::Release,
        );
    }

    /// Returns `value`, or what was there first.
    pub fn set_if_empty(&self, value: &'static T) -> &'static T {
        let pointer = core::ptr::from_ref(value).cast_mut();
        let swapped = self.0.compare_exchange(core::ptr::null_mut(), pointer, Ordering::AcqRel, Ordering::Acquire);
        // SAFETY: as in `get`, and what was there is not null.
        swapped.map_or_else(|first| unsafe { &*first }, |_| value)
    }
}
