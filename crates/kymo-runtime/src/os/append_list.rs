//! A linked list that any thread may read or add to, with no lock. Nothing is ever removed.

use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::memory;

struct Node<T> {
    value: T,
    next: AtomicPtr<Node<T>>,
}

pub struct AppendList<T>(AtomicPtr<Node<T>>);

impl<T: Sync + 'static> AppendList<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(core::ptr::null_mut()))
    }

    /// Newest first.
    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = &'static T> + use<T> {
        // SAFETY: nodes are whole before they are linked, and never freed.
        let node = |pointer: *mut Node<T>| unsafe { pointer.as_ref() };
        core::iter::successors(node(self.0.load(Acquire)), move |it| node(it.next.load(Relaxed))).map(|it| &it.value)
    }

    /// Adds `value`, unless another thread has added an equal one meanwhile, and returns whichever is in the list.
    pub fn add(&self, value: T, is_equal: impl Fn(&T) -> bool) -> Option<&'static T> {
        let node = memory::leak(Node { value, next: AtomicPtr::default() })?;
        let _ = self.0.fetch_update(AcqRel, Acquire, |first| {
            node.next.store(first, Relaxed);
            (!self.iter().any(&is_equal)).then_some(core::ptr::from_ref(node).cast_mut())
        });
        self.iter().find(|known| is_equal(known))
    }
}
