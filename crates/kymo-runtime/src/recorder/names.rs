//! The small ids that stand for functions, regions and sites, shared by all threads.
//!
//! A name's fact is written to the stream before any thread gets its id, so a reader never meets an undefined id. Two
//! threads that meet a new name at once may each get an id for it.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use kymo_format::fact;
use kymo_format::stack::{Frame, Stack};
use zerocopy::{FromBytes, IntoBytes};

use super::Image;
use super::facts::{self, FactBatch};
use crate::os::{memory, stack};

const BUCKETS: usize = 1 << 12;
/// Bounds the memory of a program that makes up a new name for every call.
pub const MAX_NAMES: u32 = 1 << 20;

#[unsafe(link_section = ".bss.tables")]
static HEADS: [AtomicPtr<Name>; BUCKETS] = [const { AtomicPtr::new(core::ptr::null_mut()) }; BUCKETS];
static LAST_ID: AtomicU32 = AtomicU32::new(0);

pub struct Name {
    pub fact: fact::Name<'static>,
    /// Whether its events are only counted.
    pub is_throttled: AtomicBool,
    /// Whether its calls are timed, and added up in place of records.
    pub is_summed: AtomicBool,
    hash: u64,
    next: AtomicPtr<Name>,
}

fn bucket(head: &AtomicPtr<Name>) -> impl Iterator<Item = &'static Name> {
    // SAFETY: names are whole before they are linked, and never freed.
    unsafe { core::iter::successors(head.load(Acquire).as_ref(), |name| name.next.load(Acquire).as_ref()) }
}

#[inline(always)]
fn mix(hash: u64, word: u64) -> u64 {
    kymo_format::scatter(hash.rotate_left(23) ^ word)
}

#[inline]
fn hash(wanted: &fact::Name) -> u64 {
    let start = mix(wanted.frame.address(), u64::from(wanted.kind) << 32 | u64::from(wanted.line));
    hash_with(wanted.text, wanted.stack.given_frames().iter().fold(start, |hash, frame| mix(hash, frame.address())))
}

#[inline(always)]
pub fn hash_with(text: &[u8], start: u64) -> u64 {
    let (words, tail) = text.as_chunks();
    let hash = words.iter().fold(start, |hash, &word| mix(hash, u64::from_le_bytes(word)));
    mix(hash, tail.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)))
}

/// Finds or defines a name; the `id` given is ignored. `None` past [`MAX_NAMES`], or without memory.
#[inline]
pub fn intern(image: &Image, wanted: fact::Name) -> Option<&'static Name> {
    let hash = hash(&wanted);
    let head = HEADS.get((hash >> 40) as usize % BUCKETS)?;
    let known = bucket(head).find(|name| name.hash == hash && name.fact == fact::Name { id: name.fact.id, ..wanted });
    known.or_else(|| define(image, head, hash, &wanted))
}

/// Like [`intern`], but `None` once `defined` has counted `most` new names, and threads that race get the same id.
pub fn intern_within(image: &Image, wanted: fact::Name, defined: &AtomicU32, most: u32) -> Option<&'static Name> {
    let hash = hash(&wanted);
    let head = HEADS.get((hash >> 40) as usize % BUCKETS)?;
    let oldest = || bucket(head).filter(|name| name.fact == fact::Name { id: name.fact.id, ..wanted }).last();
    oldest().or_else(|| {
        defined.fetch_update(Relaxed, Relaxed, |count| (count < most).then_some(count + 1)).ok()?;
        define(image, head, hash, &wanted).and_then(|_| oldest())
    })
}

#[cold]
fn define(image: &Image, head: &AtomicPtr<Name>, hash: u64, wanted: &fact::Name) -> Option<&'static Name> {
    let take = |last: u32| Some(last + wanted.ids()).filter(|&last| last < MAX_NAMES);
    let id = LAST_ID.fetch_update(Relaxed, Relaxed, take).ok()? + 1;
    let stack = match wanted.stack.given_frames() {
        [] => Stack::default(),
        frames => Stack::new(<[Frame]>::ref_from_bytes(memory::leak_bytes(frames.as_bytes())?).ok()?),
    };
    let (text, file) = (memory::leak_bytes(wanted.text)?, memory::leak_bytes(wanted.file)?);
    let fact = fact::Name { id, text, file, stack, ..*wanted };
    let (is_throttled, is_summed) = Default::default();
    let name = memory::leak(Name { fact, is_throttled, is_summed, hash, next: AtomicPtr::default() })?;
    stack::on_spare(|| _ = FactBatch::<{ facts::LARGE }>::new(image).add(fact))?;
    let _ = head.fetch_update(AcqRel, Acquire, |first| {
        name.next.store(first, Relaxed);
        Some(core::ptr::from_ref(name).cast_mut())
    });
    Some(name)
}

pub fn all() -> impl Iterator<Item = &'static Name> {
    HEADS.iter().take(if LAST_ID.load(Relaxed) == 0 { 0 } else { BUCKETS }).flat_map(bucket)
}
