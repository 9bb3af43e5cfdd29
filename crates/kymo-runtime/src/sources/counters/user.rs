//! The `user` backend: the program's own counters.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use kymo_format::capture::{self, Capture};
use kymo_format::counters::{Backend, FIRST_OWN_ID, Value};
use kymo_format::fact::{self, Notice};

use crate::os::atomic_ref::AtomicRef;
use crate::os::{memory, stack};
use crate::recorder::facts::{self, FactBatch};
use crate::recorder::{self, Image, totals};

/// Filled from the start, with no gaps. The program holds an index.
#[unsafe(link_section = ".bss.tables")]
static COUNTERS: [AtomicRef<UserCounter>; totals::USER_COUNTERS] = [const { AtomicRef::new() }; totals::USER_COUNTERS];

/// Its value is `base` plus all that was ever added. Setting it changes only `base`, so that adding needs no shared
/// word.
struct UserCounter {
    name: &'static [u8],
    unit: &'static [u8],
    /// The bits of a double.
    base: AtomicU64,
    was_set: AtomicBool,
    was_added_to: AtomicBool,
}

#[inline(always)]
fn counter(index: usize) -> Option<&'static UserCounter> {
    COUNTERS.get(index)?.get()
}

fn all() -> impl Iterator<Item = (usize, &'static UserCounter)> {
    (0..).map_while(counter).enumerate()
}

pub fn exists(name: &[u8]) -> bool {
    all().any(|(_, counter)| capture::is_same_name(counter.name, name))
}

/// The index of the counter of this name, which is made if there is none.
pub fn find_or_make(image: &Image, name: &[u8], unit: &[u8]) -> Option<usize> {
    let mut made = None;
    for (index, place) in COUNTERS.iter().enumerate() {
        if counter(index).is_none() {
            let new = *made.insert(made.or_else(|| UserCounter::new(name, unit))?);
            if core::ptr::eq(place.set_if_empty(new), new) {
                new.define(image, index);
            }
        }
        if counter(index)?.name == name {
            return Some(index);
        }
    }
    image.notice(Notice::TOO_MANY_COUNTERS, None);
    None
}

#[inline(always)]
pub fn add(index: usize, amount: i64) {
    let Some(counter) = counter(index) else { return };
    if !counter.was_added_to.load(Relaxed) {
        counter.was_added_to.store(true, Relaxed);
    }
    totals::add(totals::FIRST_USER_COUNTER + index, amount as u64);
}

#[inline(always)]
pub fn set(index: usize, value: f64) {
    let Some(counter) = counter(index) else { return };
    counter.base.store((value - counter.added(index) as f64).to_bits(), Relaxed);
    if !counter.was_set.load(Relaxed) {
        counter.was_set.store(true, Relaxed);
        if let Some(image) = recorder::own_image() {
            counter.define(image, index);
        }
    }
}

pub fn read(capture: &Capture, add: &mut impl FnMut(u32, Value)) {
    for (index, counter) in all() {
        let fact = counter.fact(index);
        if capture.selects(&fact) {
            add(
                fact.id,
                if fact.accumulates { Value::Integer(counter.added(index)) } else { Value::Real(counter.level(index)) },
            );
        }
    }
}

/// A forked child keeps what was set, and counts what it adds from 0.
pub fn after_fork() {
    for (index, counter) in all().filter(|(_, counter)| counter.was_set.load(Relaxed)) {
        counter.base.store(counter.level(index).to_bits(), Relaxed);
    }
}

pub fn define_inherited(image: &Image) {
    if counter(0).is_some() {
        let mut batch = FactBatch::<{ facts::LARGE }>::new(image);
        all().for_each(|(index, counter)| _ = batch.add(counter.fact(index)));
    }
}

impl UserCounter {
    fn new(name: &[u8], unit: &[u8]) -> Option<&'static Self> {
        let (name, unit) = (memory::leak_bytes(name)?, memory::leak_bytes(unit)?);
        memory::leak(Self { name, unit, base: 0.into(), was_set: false.into(), was_added_to: false.into() })
    }

    #[inline(always)]
    fn added(&self, index: usize) -> i64 {
        if self.was_added_to.load(Relaxed) { totals::sum(totals::FIRST_USER_COUNTER + index) } else { 0 }
    }

    fn level(&self, index: usize) -> f64 {
        f64::from_bits(self.base.load(Relaxed)) + self.added(index) as f64
    }

    fn fact(&self, index: usize) -> fact::Counter<'static> {
        fact::Counter {
            id: FIRST_OWN_ID + index as u32,
            backend: Backend::User as u32,
            accumulates: !self.was_set.load(Relaxed),
            name: self.name,
            unit: self.unit,
            ..fact::Counter::default()
        }
    }

    #[cold]
    fn define(&self, image: &Image, index: usize) {
        stack::on_spare(|| _ = FactBatch::<{ facts::LARGE }>::new(image).add(self.fact(index)));
    }
}
