//! Gives a parallel region an id for each call stack that starts it, so that a reader can put its workers' stacks
//! beneath that one.
//!
//! A stack is walked only once. After that it is recognised by checking that the same return addresses lie at the same
//! places.

use core::ops::ControlFlow;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use kymo_format::fact::{Name, Notice};
use kymo_format::stack::{Frame, Stack};

use crate::os::list::List;
use crate::os::map::Map;
use crate::os::stack::StackBounds;
use crate::recorder::{Image, names};
use crate::unwind::modules::{self, SeenGeneration};
use crate::unwind::site::{self, CallerWalker};

/// So that the region's fact fits a large batch.
const MAX_FRAMES: usize = 256;
/// Recursion can make a new stack for every region. Past this many, only [`FEW_FRAMES`] are kept.
const MAX_STACKS: u32 = 1 << 14;
/// Enough to get past the runtime's own frames, to the site.
const FEW_FRAMES: usize = 6;
/// Bounds a thread's memory, and its search among stacks that have the same site and depth.
const MAX_KNOWN: usize = 4096;
const MAX_ALIKE: usize = 16;

static STACKS: AtomicU32 = AtomicU32::new(0);
static NEWEST_ID: AtomicU32 = AtomicU32::new(0);

/// What tells regions apart, beside the stack.
#[derive(Clone, Copy, PartialEq)]
pub struct RegionKey {
    /// Where the outlined body starts, or 0.
    pub body: u64,
    /// The return address of the program's call.
    pub caller: u64,
    pub is_nested: bool,
    /// The region that the thread is a worker of, or 0.
    pub joined_region: u32,
}

#[derive(Clone, Copy)]
struct KnownStack {
    region_key: RegionKey,
    stack_pointer: u64,
    region: u32,
    /// A range of `return_addresses`.
    addresses: (usize, usize),
    previous_alike: Option<usize>,
}

#[derive(zerocopy::FromZeros)]
pub struct RegionIds {
    walker: CallerWalker,
    own_stack: StackBounds,
    generation: SeenGeneration,
    newest_alike: Map<usize>,
    known: List<KnownStack>,
    /// Places on the stack, and the return addresses that they held.
    return_addresses: List<(u64, u64)>,
    frames: List<Frame>,
}

impl RegionIds {
    pub fn start(&mut self, own_stack: StackBounds) {
        self.walker.start(own_stack);
        self.own_stack = own_stack;
        self.forget();
    }

    fn forget(&mut self) {
        self.newest_alike.clear();
        self.known.truncate(0);
        self.return_addresses.truncate(0);
    }

    #[inline(never)]
    pub fn region(&mut self, image: &Image, region_key: RegionKey) -> Option<u32> {
        if self.generation.update() || self.known.len() >= MAX_KNOWN {
            self.forget();
        }
        let stack_pointer = crate::arch::stack_pointer();
        let key = (region_key.caller ^ region_key.body.rotate_left(16) ^ stack_pointer.rotate_left(32)) | 1 << 63;
        let newest = self.newest_alike.get(key).copied();
        let alike = core::iter::successors(newest.and_then(|index| self.known.get(index)), |known| {
            self.known.get(known.previous_alike?)
        });
        let is_this = |known: &&KnownStack| {
            let addresses = self.return_addresses.get(known.addresses.0..known.addresses.1).unwrap_or_default();
            // SAFETY: the places lie in this thread's stack, above a stack pointer that is what it was.
            let is_unchanged = |&(place, address): &(u64, u64)| unsafe { read(place) } == address;
            known.region_key == region_key && known.stack_pointer == stack_pointer && addresses.iter().all(is_unchanged)
        };
        if let Some(known) = alike.take(MAX_ALIKE).find(is_this) {
            return Some(known.region);
        }
        let first_slot = self.return_addresses.len();
        let can_recognise = self.walk(image, stack_pointer);
        let (region, addresses) = (self.define(image, region_key), (first_slot, self.return_addresses.len()));
        match region.filter(|_| can_recognise && self.generation.is_settled()) {
            Some(region) => {
                self.known.push(KnownStack { region_key, stack_pointer, region, addresses, previous_alike: newest })?;
                self.newest_alike.insert(key, self.known.len() - 1);
            }
            None => self.return_addresses.truncate(first_slot),
        }
        region
    }

    /// Fills `frames`. True if every return address above `stack_pointer` was added to `return_addresses`, so that the
    /// stack can be recognised.
    #[cold]
    #[inline(never)]
    fn walk(&mut self, image: &Image, stack_pointer: u64) -> bool {
        let Self { walker, frames, return_addresses, own_stack, .. } = self;
        let max_frames = if STACKS.load(Relaxed) < MAX_STACKS { MAX_FRAMES - 1 } else { FEW_FRAMES };
        let mut can_recognise = own_stack.contains(stack_pointer);
        frames.truncate(0);
        let reached_root = walker.walk_with_return_places(image, |frame, place| {
            can_recognise &= place < own_stack.range().end;
            if can_recognise && place > stack_pointer {
                // SAFETY: it lies in the used part of this thread's stack.
                can_recognise = return_addresses.push((place, unsafe { read(place) })).is_some();
            }
            if !modules::by_id(frame.module()).is_some_and(|module| module.is_runtime()) {
                frames.push(frame);
            }
            if frames.len() < max_frames { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        if !reached_root {
            frames.push(Frame::ELIDED);
        }
        frames.reverse();
        if max_frames == FEW_FRAMES {
            image.notice(Notice::OPENMP_TOO_MANY_STACKS, None);
        }
        can_recognise
    }

    #[cold]
    fn define(&self, image: &Image, RegionKey { body, caller, is_nested, joined_region }: RegionKey) -> Option<u32> {
        let wanted = Name {
            kind: if is_nested { Name::OPENMP_NESTED_REGION } else { Name::OPENMP_REGION },
            frame: match body {
                0 => self.tail_caller(image, caller).unwrap_or_default(),
                _ => site::frame_of(image, body),
            },
            stack: Stack::new(&self.frames),
            line: joined_region,
            ..Name::default()
        };
        let id = names::intern(image, wanted)?.fact.id;
        if NEWEST_ID.fetch_max(id, Relaxed) < id {
            STACKS.fetch_add(1, Relaxed);
        }
        Some(id)
    }

    /// A function that ends in a parallel region makes a tail call to the runtime, and so is not on the stack. The call
    /// instruction in its caller still names it.
    fn tail_caller(&self, image: &Image, return_address: u64) -> Option<Frame> {
        let called = site::frame_of(image, crate::unwind::call_target(return_address)?);
        let is_program =
            !modules::by_id(called.module())?.is_runtime() && called.module() != self.frames.last()?.module();
        is_program.then_some(called)
    }
}

/// # Safety
/// The word must be readable.
#[inline(always)]
unsafe fn read(place: u64) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { (place as *const u64).read_unaligned() }
}
