//! Objects that pass from ended threads to new ones, so that memory grows only with the threads alive at once.

use core::marker::PhantomData;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

/// # Safety
/// All zeros must be a valid value, aligned to at most a cache line.
pub unsafe trait Zeroed {}

#[repr(C)]
struct Node<T> {
    value: T,
    in_use: AtomicBool,
    next: *mut Node<T>,
}

/// A list that only grows, so that it can be walked at any moment.
pub struct Pool<T> {
    head: AtomicPtr<Node<T>>,
    _values: PhantomData<fn() -> T>,
}

impl<T: Zeroed + 'static> Pool<T> {
    pub const fn new() -> Self {
        Self { head: AtomicPtr::new(core::ptr::null_mut()), _values: PhantomData }
    }

    fn nodes(&self) -> impl Iterator<Item = &'static Node<T>> + use<T> {
        // SAFETY: nodes are never freed, and `next` is set before a node is published.
        unsafe { core::iter::successors(self.head.load(Acquire).as_ref(), |node| node.next.as_ref()) }
    }

    /// An object as its last user left it, or all zeros.
    pub fn take(&self) -> Option<&'static T> {
        if let Some(free) = self.nodes().find(|node| !node.in_use.load(Relaxed) && !node.in_use.swap(true, Acquire)) {
            return Some(&free.value);
        }
        let node = super::memory::allocate(size_of::<Node<T>>())?.cast::<Node<T>>().as_ptr();
        // SAFETY: the memory is zeroed, which is a valid node, and no one else sees it until the exchange.
        unsafe {
            (*node).in_use.store(true, Relaxed);
            let _ = self.head.fetch_update(AcqRel, Acquire, |head| {
                (*node).next = head;
                Some(node)
            });
            Some(&(*node).value)
        }
    }

    /// # Safety
    /// `value` must come from [`Self::take`], and its taker must not use it again.
    pub unsafe fn give_back(&self, value: &'static T) {
        // SAFETY: the value is the first field of its node.
        unsafe { (*core::ptr::from_ref(value).cast::<Node<T>>()).in_use.store(false, Release) };
    }

    /// Other threads own these, so only their atomic fields may be used.
    pub fn in_use(&self) -> impl Iterator<Item = &'static T> + use<T> {
        self.nodes().filter(|node| node.in_use.load(Acquire)).map(|node| &node.value)
    }

    /// The same, with those that were given back.
    pub fn all(&self) -> impl Iterator<Item = &'static T> + use<T> {
        self.nodes().map(|node| &node.value)
    }

    /// For a forked child, where the owners no longer exist.
    pub fn forget_all(&self) {
        self.head.store(core::ptr::null_mut(), Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // SAFETY: false is all zeros.
    unsafe impl Zeroed for AtomicBool {}

    #[test]
    fn no_object_has_two_owners_and_all_are_reused() {
        static POOL: Pool<AtomicBool> = Pool::new();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for _ in 0..10_000 {
                        let owned = POOL.take().unwrap();
                        assert!(!owned.swap(true, Relaxed));
                        owned.store(false, Relaxed);
                        // SAFETY: taken above.
                        unsafe { POOL.give_back(owned) };
                    }
                });
            }
        });
        assert_eq!(POOL.in_use().count(), 0);
        assert!(POOL.nodes().count() <= 16);
    }
}
