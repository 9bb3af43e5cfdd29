//! Finds an allocation's site: the program's own call, behind any runtime libraries that lie between it and `malloc`,
//! with the first few of its callers.

use core::ops::ControlFlow::{Break, Continue};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use kymo_format::fact::Name;
use kymo_format::runtime_libraries::{LANGUAGES, OPENMP};
use kymo_format::stack::{Frame, Stack};

use crate::arch;
use crate::os::atomic_ref::AtomicRef;
use crate::os::map::Map;
use crate::os::memory;
use crate::os::stack::{self, StackBounds};
use crate::recorder::Image;
use crate::recorder::names::{self, MAX_NAMES};
use crate::recorder::thread_state::{Exclusive, ThreadState};
use crate::recorder::threads::ThreadInfo;
use crate::unwind::memo::{Shape, WalkMemo};
use crate::unwind::site::CallerWalker;
use crate::unwind::{modules, tail_call};

/// Leaves half of the name ids to the other sources. Once half of these are used, a new site keeps only its first frame.
const MAX_SITES: u32 = 1 << 17;
/// Each further frame multiplies the sites of a large program.
const USUAL_FRAMES: usize = 6;
/// Under the C++ runtime, whose containers allocate from templates inside the program.
const CPP_FRAMES: usize = 12;
/// Unoptimised code inlines none of those, so there a frame counts for less.
const UNOPTIMISED_PER_FRAME: usize = 4;
const MAX_FRAMES: usize = CPP_FRAMES * UNOPTIMISED_PER_FRAME;

/// File names, up to their first dot or dash.
const CPP_RUNTIMES: [&str; 3] = ["libstdc++", "libc++", "libc++abi"];
/// Beside those that readers know as a language's or as OpenMP's.
const OTHER_RUNTIMES: [&str; 2] = ["ld", "libnvomp"];

static SITE_COUNT: AtomicU32 = AtomicU32::new(0);
/// The site of what has no frame of its own, or comes past the limit.
static UNKNOWN_SITE: AtomicU32 = AtomicU32::new(0);
/// By the id of a site: the id of its first frame alone.
static FIRST_FRAMES: AtomicRef<[AtomicU32; MAX_NAMES as usize]> = AtomicRef::new();
per_thread!(pub HEAP_SITE_FINDER: Exclusive<SiteFinder>);

/// Whose code a frame is in.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Kymo,
    CppRuntime,
    OtherRuntime,
    Program,
}

#[derive(zerocopy::FromZeros)]
pub struct SiteFinder {
    walker: CallerWalker,
    memo: WalkMemo,
    /// By module id, plus one.
    owners: Map<Owner>,
    /// By a hash of the frames.
    ids: Map<u32>,
    /// By a hash of the call.
    frameless_callees: Map<Option<Frame>>,
}

pub fn start(image: &Image) -> Option<()> {
    if FIRST_FRAMES.get().is_none() {
        FIRST_FRAMES.set(Some(memory::leak_zeroed()?));
    }
    UNKNOWN_SITE.store(names::intern(image, Name { kind: Name::HEAP_SITE, ..Name::default() })?.fact.id, Relaxed);
    Some(())
}

impl ThreadState for SiteFinder {
    fn start(&mut self, _: &Image, thread: ThreadInfo) {
        self.walker.start(thread.stack);
    }
}

/// 0 for the unknown site.
#[inline(always)]
pub fn first_frame_of(site: u32) -> u32 {
    FIRST_FRAMES.get().and_then(|ids| ids.get(site as usize)).map_or(0, |id| id.load(Relaxed))
}

/// The site of the allocation that the calling wrapper is making.
#[inline(always)]
pub fn current(image: &Image) -> u32 {
    let own = HEAP_SITE_FINDER.get();
    // A thread that has ended, or that the C library made for itself, borrows a finder.
    let Some(finder) = own.or_else(|| HEAP_SITE_FINDER.pool.take()) else { return UNKNOWN_SITE.load(Relaxed) };
    let site = finder.with(
        #[inline(always)]
        |finder| {
            if own.is_none() {
                finder.walker.start(StackBounds::UNKNOWN);
            }
            finder.find(image)
        },
    );
    if own.is_none() {
        // SAFETY: taken above, and not used again.
        unsafe { HEAP_SITE_FINDER.pool.give_back(finder) };
    }
    site.unwrap_or_else(|| UNKNOWN_SITE.load(Relaxed))
}

impl SiteFinder {
    /// It has a frame of its own, whose stack pointer means the same in every wrapper.
    #[inline(never)]
    fn find(&mut self, image: &Image) -> u32 {
        let (stack_pointer, own_stack) = (arch::stack_pointer(), self.walker.own_stack());
        // SAFETY: the frame is this one, and the finder this thread's.
        unsafe { self.memo.recall(stack_pointer, own_stack) }.unwrap_or_else(|| {
            let (site, shape) = self.walk(image, stack_pointer);
            // SAFETY: the same.
            unsafe { self.memo.remember(&shape, own_stack, site) };
            site
        })
    }

    #[inline(never)]
    fn walk(&mut self, image: &Image, stack_pointer: u64) -> (u32, Shape) {
        // The first place is for a function that has left no frame.
        let (mut frames, mut count, mut key) = ([Frame::default(); 1 + MAX_FRAMES], 0, 0u64);
        let (mut is_cpp, mut unoptimised, mut previous, mut repeats) = (false, 0, None, 0);
        // What a runtime allocates for itself, with no call of the program's beneath, goes by its innermost frame.
        let mut innermost = None;
        let shape = Shape::of_walk(&mut self.walker, image, stack_pointer, |frame, is_unoptimised| {
            let module = u64::from(frame.module()) + 1;
            let owner = self.owners.get(module).copied().unwrap_or_else(|| {
                let owner = owner_of(frame);
                self.owners.insert(module, owner);
                owner
            });
            match (owner, frames.get_mut(1 + count)) {
                (Owner::Kymo, _) => return Continue(()),
                // A tree is copied by recursion.
                (Owner::Program, _) if is_cpp && previous == Some(frame) && repeats < MAX_FRAMES => repeats += 1,
                (Owner::Program, Some(place)) => {
                    (*place, count, key, previous) = (frame, count + 1, mix(key, frame), Some(frame));
                    unoptimised += usize::from(is_cpp && is_unoptimised);
                }
                (Owner::CppRuntime, _) => is_cpp = true,
                _ => {}
            }
            innermost.get_or_insert(frame);
            let counted = count - unoptimised + unoptimised / UNOPTIMISED_PER_FRAME;
            if counted < if is_cpp { CPP_FRAMES } else { USUAL_FRAMES } { Continue(()) } else { Break(()) }
        });
        if count == 0 {
            let [_, first, ..] = &mut frames;
            *first = innermost.unwrap_or_default();
            (count, key) = (1, mix(0, *first));
        }
        let known = self.ids.get(key).copied();
        (known.unwrap_or_else(|| self.add(image, key, frames.get_mut(..=count).unwrap_or_default())), shape)
    }

    /// `frames` starts with a free place.
    #[cold]
    fn add(&mut self, image: &Image, key: u64, frames: &mut [Frame]) -> u32 {
        let unknown = UNKNOWN_SITE.load(Relaxed);
        let [free, call, ..] = frames else { return unknown };
        let frameless = self.frameless_callee(image, *call);
        *free = frameless.unwrap_or_default();
        let frames = frames.get_mut(usize::from(frameless.is_none())..).unwrap_or_default();
        frames.reverse();
        let Some((&first, callers)) = frames.split_last() else { return unknown };
        let Some(alone) = define(image, first, &[], MAX_SITES) else { return unknown };
        // The name of the frame alone only sums others, so a site with no callers has a name of its own too.
        let with_callers = (!callers.is_empty()).then(|| define(image, first, callers, MAX_SITES / 2)).flatten();
        let Some(id) = with_callers.or_else(|| define(image, first, &[Frame::ELIDED], MAX_SITES)) else {
            return unknown;
        };
        if let Some(place) = FIRST_FRAMES.get().and_then(|ids| ids.get(id as usize)) {
            place.store(alone, Relaxed);
        }
        // Stacks past the limit are not remembered, since there may be no end of them.
        if with_callers.is_some() || callers.is_empty() {
            self.ids.insert(key, id);
        }
        id
    }

    /// An optimised `return malloc(n)` is a jump, so the stack shows only the call of the function that has it.
    fn frameless_callee(&mut self, image: &Image, call: Frame) -> Option<Frame> {
        let key = mix(0, call);
        self.frameless_callees.get(key).copied().unwrap_or_else(|| {
            let is_runtimes = |frame| owner_of(frame) != Owner::Program;
            let search = || stack::on_spare(|| tail_call::find(image, call, is_runtimes)).flatten();
            let found = (!is_runtimes(call)).then(search).flatten();
            self.frameless_callees.insert(key, found);
            found
        })
    }
}

#[inline(always)]
fn mix(hash: u64, frame: Frame) -> u64 {
    let word: u64 = zerocopy::transmute!(frame);
    (hash.rotate_left(29) ^ word).wrapping_mul(0xd6e8_feb8_6659_fd93)
}

fn define(image: &Image, frame: Frame, callers: &[Frame], most_sites: u32) -> Option<u32> {
    let name = Name { kind: Name::HEAP_SITE, frame, stack: Stack::new(callers), ..Name::default() };
    Some(names::intern_within(image, name, &SITE_COUNT, most_sites)?.fact.id)
}

#[cold]
fn owner_of(frame: Frame) -> Owner {
    let Some(module) = modules::by_id(frame.module()) else { return Owner::Program };
    let file = module.path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    let is_library = file.windows(3).any(|part| part == b".so");
    let is_named = |name: &str| is_library && file.split(|byte| b".-".contains(byte)).next() == Some(name.as_bytes());
    if module.is_runtime() {
        Owner::Kymo
    } else if CPP_RUNTIMES.into_iter().any(is_named) {
        Owner::CppRuntime
    } else if LANGUAGES.iter().chain(&OPENMP).chain(&OTHER_RUNTIMES).copied().any(is_named) {
        Owner::OtherRuntime
    } else {
        Owner::Program
    }
}
