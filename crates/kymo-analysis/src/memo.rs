//! Keeps the result of each pass, by its type, from the first time that something needs it.

use std::any::{Any, TypeId};
use std::sync::OnceLock;

#[derive(Default)]
pub struct Memo(OnceLock<Box<Slot>>);

struct Slot {
    kind: TypeId,
    value: OnceLock<Box<dyn Any + Send + Sync>>,
    next: Memo,
}

impl Memo {
    fn slot(&self, kind: TypeId) -> &Slot {
        let slot = self.0.get_or_init(|| Box::new(Slot { kind, value: OnceLock::new(), next: Self::default() }));
        if slot.kind == kind { slot } else { slot.next.slot(kind) }
    }

    /// `None` if its pass has not run.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.slot(TypeId::of::<T>()).value.get()?.downcast_ref()
    }

    /// A parallel task must not be the first to ask: while it waits, it could be handed another that asks too.
    pub fn get_or_init<T: Any + Send + Sync>(&self, pass: impl FnOnce() -> T) -> &T {
        let value = self.slot(TypeId::of::<T>()).value.get_or_init(|| Box::new(pass()));
        value.downcast_ref().expect("a slot holds its own type")
    }
}
