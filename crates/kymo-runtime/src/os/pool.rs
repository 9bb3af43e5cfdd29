//! Objects that are reused: an ended thread's pass to new threads, so memory grows only with the threads alive at once.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

use zerocopy::FromZeros;

#[repr(C)]
struct Node<T> {
    value: T,
    in_use: AtomicBool,
    next: *mut Node<T>,
}

/// A list that only grows, so that it can be walked at any moment.
///
/// It is `Sync` whatever `T` is. An object reaches a second thread only through [`Self::give_back`], which is unsafe,
/// and through the iterators, which need `T: Sync`.
pub struct Pool<T> {
    head: AtomicPtr<Node<T>>,
}

impl<T: FromZeros + 'static> Pool<T> {
    pub const fn new() -> Self {
        Self { head: AtomicPtr::new(core::ptr::null_mut()) }
    }

    fn nodes(&self) -> impl Iterator<Item = &'static Node<T>> + use<T> {
        // SAFETY: nodes are never freed, and `next` is set before a node is published.
        unsafe { core::iter::successors(self.head.load(Acquire).as_ref(), |node| node.next.as_ref()) }
    }

    /// An object as its last user left it, or all zeros.
    pub fn take(&self) -> Option<&'static T> {
        const { assert!(align_of::<T>() <= super::memory::CACHE_LINE_BYTES) };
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
    /// `value` must come from [`Self::take`]. Another thread may have it next, so this one must not use it again, nor
    /// anything that it owns.
    pub unsafe fn give_back(&self, value: &'static T) {
        // SAFETY: the value is the first field of its node.
        unsafe { (*core::ptr::from_ref(value).cast::<Node<T>>()).in_use.store(false, Release) };
    }

    /// The objects that threads have now.
    pub fn in_use(&self) -> impl Iterator<Item = &'static T> + use<T>
    where
        T: Sync,
    {
        self.nodes().filter(|node| node.in_use.load(Acquire)).map(|node| &node.value)
    }

    /// The same, with those that were given back.
    pub fn all(&self) -> impl Iterator<Item = &'static T> + use<T>
    where
        T: Sync,
    {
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
