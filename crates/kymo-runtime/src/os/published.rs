//! A shared reference that is published, and may be replaced, without a lock.

use core::sync::atomic::{AtomicPtr, Ordering};

pub struct Published<T>(AtomicPtr<T>);

impl<T: Sync> Published<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(core::ptr::null_mut()))
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: only `set` stores here, and it takes a static reference.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }

    pub fn set(&self, value: Option<&'static T>) {
        self.0.store(
            value.map_or(core::ptr::null_mut(), |value| core::ptr::from_ref(value).cast_mut()),
            Ordering::Release,
        );
    }
}
