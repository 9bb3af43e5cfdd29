//! Measures what the starts and ends of threads and images take.
//!
//! It reads the thread's CPU clock. Wall time would take in preemptions, and waits for the file thread, whose own time
//! is counted apart.

use core::sync::atomic::Ordering::Relaxed;

use crate::os::usage::own_cpu_ns;
use crate::recorder::{Image, threads};

pub struct Stopwatch {
    /// The thread's CPU time when it was started.
    pub cpu_ns: u64,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { cpu_ns: own_cpu_ns() }
    }

    pub fn elapsed_ns(&self) -> u64 {
        own_cpu_ns().saturating_sub(self.cpu_ns)
    }

    pub fn charge(self, image: &Image) {
        self.charge_times(image, 1);
    }

    pub fn charge_times(self, image: &Image, weight: u64) {
        image.cost.starts_ns.fetch_add(self.elapsed_ns() * weight, Relaxed);
    }
}

/// For how many starts or ends of threads this one is to stand, or `None` if it is not to be timed. The clock would add
/// a third to their cost, so among many threads only a random few are.
pub fn weight_of_thread(image: &Image) -> Option<u64> {
    const ALWAYS_TIMED: u32 = 256;
    const ONE_IN: u64 = 8;
    if threads::numbers_drawn() <= ALWAYS_TIMED {
        return Some(1);
    }
    (kymo_format::scatter(image.now()) >> 32).is_multiple_of(ONE_IN).then_some(ONE_IN)
}
