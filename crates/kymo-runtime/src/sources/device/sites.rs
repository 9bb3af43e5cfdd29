//! Finds a device operation's site: where in the program it was asked for.

use core::ops::ControlFlow::{Break, Continue};

use kymo_format::fact::Name;
use kymo_format::stack::{Frame, Stack};
use zerocopy::IntoBytes;

use crate::arch::PAGE_BYTES;
use crate::os::binary;
use crate::os::map::Map;
use crate::os::stack::StackBounds;
use crate::recorder::{Image, names};
use crate::unwind::modules::{self, Module, SeenGeneration};
use crate::unwind::site;

/// Enough to get out of the templates that launch a kernel.
const MAX_FRAMES: usize = 12;

/// The runtimes, drivers and vendors' libraries that lie between a program and a device.
const DEVICE_LIBRARIES: &str = "libgomp libacchost libaccdevice libaccdevaux libacccuda libnvomp libomp libomptarget \
                           libcuda libcudart libcudafor libcupti libcublas libcublasLt libcufft libcurand \
                           libcusolver libcusparse";

/// How to tell the site of an operation.
#[derive(Clone, Copy)]
pub enum SiteHint<'a> {
    Known(u32),
    Source {
        function: &'a [u8],
        file: &'a [u8],
        line: u32,
    },
    /// The enclosing operation's site or, if there is none, the first frame outside [`DEVICE_LIBRARIES`].
    Caller,
    /// The same, for a runtime that may be linked into the program. Only symbols can tell its frames from the
    /// program's, so several are kept for the reader to choose from.
    Callers,
    /// The caller of the function that has this variable.
    CallerOf(FrameVariable),
}

/// The address of a local variable, from which a function's return address can be found without a walk.
#[derive(Clone, Copy)]
pub struct FrameVariable(u64);

impl FrameVariable {
    /// # Safety
    /// It must always be the same variable of the same function, and that function must be running on this thread for as
    /// long as the result is used.
    pub unsafe fn new(address: u64) -> Self {
        Self(address)
    }
}

#[derive(zerocopy::FromZeros)]
pub struct SiteFinder {
    walker: site::CallerWalker,
    /// By module id.
    is_device_library: Map<bool>,
    /// By a hash of the frames.
    ids: Map<u32>,
    /// For [`SiteHint::CallerOf`]: how far from the variable the return address lies, and the sites by that address.
    return_offset: i64,
    by_return_address: Map<u32>,
    generation: SeenGeneration,
}

#[cold]
fn is_device_library(module: &Module) -> bool {
    module.is_runtime() || DEVICE_LIBRARIES.split(' ').any(|stem| stem.as_bytes() == binary::stem(module.path))
}

impl SiteFinder {
    pub fn start(&mut self, stack: StackBounds) {
        self.walker.start(stack);
    }

    /// 0 if it is unknown.
    #[inline(always)]
    pub fn find(&mut self, image: &Image, hint: SiteHint, enclosing: Option<u32>) -> u32 {
        match (hint, enclosing) {
            (SiteHint::Source { function, file, line }, _) => {
                let site = Name { kind: Name::DEVICE_SOURCE_SITE, text: function, file, line, ..Name::default() };
                names::intern(image, site).map_or(0, |name| name.fact.id)
            }
            (SiteHint::Known(site), _) | (_, Some(site)) => site,
            (SiteHint::Caller, None) => self.walk::<1>(image).0,
            (SiteHint::Callers, None) => self.walk::<MAX_FRAMES>(image).0,
            (SiteHint::CallerOf(variable), None) => self.caller_of(image, variable),
        }
    }

    /// Walking the stack would be most of a construct's cost. So the first walk notes how far from the variable the
    /// return address lies, and later calls read it from there.
    #[inline(always)]
    fn caller_of(&mut self, image: &Image, FrameVariable(variable): FrameVariable) -> u32 {
        if self.generation.update() {
            self.by_return_address.clear();
        }
        // SAFETY: only the variable itself, or a word of the stack that a walk has found near it, is read.
        let word_at = |offset| unsafe { (variable.wrapping_add_signed(offset) as *const u64).read_volatile() };
        self.by_return_address.get(word_at(self.return_offset)).copied().unwrap_or_else(|| {
            let (site, place) = self.walk::<1>(image);
            let offset = place.map(|place| place.wrapping_sub(variable) as i64);
            if let Some(offset) = offset.filter(|offset| offset.unsigned_abs() < PAGE_BYTES as u64) {
                self.return_offset = offset;
                self.by_return_address.insert(word_at(offset), site);
            }
            site
        })
    }

    /// The site, and the place of the address that returns to its outermost frame.
    #[inline(never)]
    fn walk<const FRAMES: usize>(&mut self, image: &Image) -> (u32, Option<u64>) {
        let (mut frames, mut found, mut outermost) = ([Frame::default(); FRAMES], 0, None);
        self.walker.walk_with_return_places(image, |frame, return_place| {
            let key = u64::from(frame.module()) + 1;
            let is_skipped = self.is_device_library.get(key).copied().unwrap_or_else(|| {
                let is_skipped = modules::by_id(frame.module()).is_some_and(is_device_library);
                self.is_device_library.insert(key, is_skipped);
                is_skipped
            });
            if let Some(place) = frames.get_mut(found).filter(|_| !is_skipped) {
                (*place, found, outermost) = (frame, found + 1, Some(return_place));
            }
            if found < FRAMES { Continue(()) } else { Break(()) }
        });
        let key = names::hash_with(frames.as_bytes(), 1);
        let site = self.ids.get(key).copied().or_else(|| self.define(image, key, frames.get_mut(..found)?));
        (site.unwrap_or(0), outermost)
    }

    #[cold]
    fn define(&mut self, image: &Image, key: u64, frames: &mut [Frame]) -> Option<u32> {
        frames.reverse();
        let (&frame, callers) = frames.split_last()?;
        let site = Name { kind: Name::DEVICE_CALL_SITE, frame, stack: Stack::new(callers), ..Name::default() };
        self.ids.insert(key, names::intern(image, site)?.fact.id).copied()
    }
}
