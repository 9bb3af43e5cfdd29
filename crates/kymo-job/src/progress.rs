//! How far long work has come. Nothing here prints: the command decides whether and how to show it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// Called as each piece of work begins. What it returns is dropped when that ends.
pub type Observer = fn(Arc<Work>) -> Box<dyn Send + Sync>;

static OBSERVER: OnceLock<Observer> = OnceLock::new();

/// For the whole process. Only the first call counts.
pub fn observe(observer: Observer) {
    OBSERVER.get_or_init(|| observer);
}

pub struct Work {
    pub label: &'static str,
    /// In any unit; 0 if it is not known.
    pub total: u64,
    done: AtomicU64,
}

impl Work {
    pub fn done(&self) -> u64 {
        self.done.load(Relaxed).min(self.total)
    }
}

/// A piece of work, until it is dropped. Threads may share it.
pub struct Progress {
    work: Arc<Work>,
    _shown: Option<Box<dyn Send + Sync>>,
}

impl Progress {
    pub fn begin(label: &'static str, total: u64) -> Self {
        let work = Arc::new(Work { label, total, done: AtomicU64::new(0) });
        Self { _shown: OBSERVER.get().map(|observer| observer(work.clone())), work }
    }

    pub fn advance(&self, amount: u64) {
        self.work.done.fetch_add(amount, Relaxed);
    }

    /// One plain store, for a loop on one thread.
    #[inline]
    pub fn reach(&self, done: u64) {
        self.work.done.store(done, Relaxed);
    }
}
