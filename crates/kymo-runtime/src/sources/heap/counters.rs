//! The heap's counters in the live file, by the id of a site or of the whole process. An id of 0 has none.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use kymo_format::fact::Name;
use kymo_format::heap::Measure;

use crate::recorder::{Image, counts, names};

static PROCESS: AtomicU32 = AtomicU32::new(0);

pub fn start(image: &Image) -> Option<()> {
    PROCESS.store(names::intern(image, Name { kind: Name::HEAP_PROCESS, ..Name::default() })?.fact.id, Relaxed);
    Some(())
}

#[inline(always)]
pub fn process() -> u32 {
    PROCESS.load(Relaxed)
}

#[inline(always)]
pub fn counter(image: &Image, id: u32, measure: Measure) -> Option<&'static AtomicU64> {
    if id == 0 { None } else { counts::shared(image, id + measure as u32) }
}

#[inline(always)]
pub fn read(image: &Image, id: u32, measure: Measure) -> u64 {
    counter(image, id, measure).map_or(0, |counter| counter.load(Relaxed))
}
