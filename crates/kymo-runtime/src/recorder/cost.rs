//! The time that kymo takes in an image as a whole. `budget` has each thread's own.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kymo_format::fact::Cost;

use super::facts::FactBatch;
use super::{Image, budget};

/// The running totals of a [`Cost`].
#[derive(Default)]
pub struct ImageCost {
    pub starts_ns: AtomicU64,
    pub load_ns: AtomicU64,
    pub interruption_ns: AtomicU64,
    /// What a sample's handler has lately taken.
    pub sample_ticks: AtomicU64,
}

pub fn add_facts<const BYTES: usize>(image: &Image, batch: &mut FactBatch<BYTES>) {
    let ImageCost { starts_ns, load_ns, interruption_ns, .. } = &image.cost;
    let [starts_ns, load_ns, interruption_ns] = [starts_ns, load_ns, interruption_ns].map(|total| total.load(Relaxed));
    let own_threads_ns = crate::os::bare_thread::cpu_ns();
    budget::new_costs().for_each(|cost| _ = batch.add(cost));
    batch.add(Cost { starts_ns, load_ns, own_threads_ns, interruption_ns });
}
