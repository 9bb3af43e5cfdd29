//! Where in the program an operation was asked for.

use core::num::NonZeroU64;
use core::ops::ControlFlow::{Break, Continue};
use core::ops::Range;

use kymo_format::device::name;
use kymo_format::fact::Name;
use kymo_format::heap::{MAX_CALLERS_BYTES, MAX_FRAMES, write_callers};
use kymo_format::sample::Frame;
use zerocopy::IntoBytes;

use crate::arch::PAGE_BYTES;
use crate::os::binary;
use crate::os::map::Map;
use crate::os::text::Text;
use crate::recorder::{Image, names};
use crate::unwind::modules::{self, Module};
use crate::unwind::site;

/// The runtimes, drivers and vendors' libraries that lie between a program and a device.
const GO_BETWEENS: &str = "libgomp libacchost libaccdevice libaccdevaux libacccuda libnvomp libomp libomptarget \
                           libcuda libcudart libcudafor libcupti libcublas libcublasLt libcufft libcurand \
                           libcusolver libcusparse";

/// How to tell the site of an operation.
#[derive(Clone, Copy)]
pub enum Whence<'a> {
    Known(u32),
    Source {
        function: &'a [u8],
        file: &'a [u8],
        line: u32,
    },
    /// That of the enclosing operation, else the first frame outside the go-betweens.
    Caller,
    /// The same, where a runtime may be linked into the program. Only symbols can tell, so more frames are kept.
    Callers,
    /// The caller of the function that has a variable at this address. It must always be the same function and variable.
    CallerOf(u64),
}

/// All zeros is a valid value.
pub struct Sites {
    walker: site::Sites,
    /// By module id.
    is_go_between: Map<bool>,
    /// By a hash of the frames.
    ids: Map<u32>,
    /// For [`Whence::CallerOf`]: how far from the variable the return address lies, and the sites by that address.
    return_offset: i64,
    by_return_address: Map<u32>,
    generation: Option<NonZeroU64>,
}

#[cold]
fn is_go_between(module: &Module) -> bool {
    module.is_runtime() || GO_BETWEENS.split(' ').any(|stem| stem.as_bytes() == binary::stem(module.path))
}

impl Sites {
    pub fn start(&mut self, stack: &Range<u64>) {
        self.walker.start(stack);
    }

    /// 0 if it is unknown.
    #[inline(always)]
    pub fn find(&mut self, image: &Image, whence: Whence, enclosing: Option<u32>) -> u32 {
        match (whence, enclosing) {
            (Whence::Source { function, file, line }, _) => {
                let site = Name { kind: name::SOURCE_SITE, text: function, file, line, ..Name::default() };
                names::intern(image, site).map_or(0, |name| name.fact.id)
            }
            (Whence::Known(site), _) | (_, Some(site)) => site,
            (Whence::Caller, None) => self.walk::<1>(image).0,
            (Whence::Callers, None) => self.walk::<MAX_FRAMES>(image).0,
            (Whence::CallerOf(variable), None) => self.caller_of(image, variable),
        }
    }

    /// A walk would be most of a construct's cost, so the first one shows where later ones can look.
    #[inline(always)]
    fn caller_of(&mut self, image: &Image, variable: u64) -> u32 {
        let generation = modules::generation();
        if core::mem::replace(&mut self.generation, generation) != generation || generation.is_none() {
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
            let is_skipped = self.is_go_between.get(key).copied().unwrap_or_else(|| {
                let is_skipped = modules::by_id(frame.module()).is_some_and(is_go_between);
                self.is_go_between.insert(key, is_skipped);
                is_skipped
            });
            if let Some(place) = frames.get_mut(found).filter(|_| !is_skipped) {
                (*place, found, outermost) = (frame, found + 1, Some(return_place));
            }
            if found < FRAMES { Continue(()) } else { Break(()) }
        });
        let key = names::hash_with(frames.as_bytes(), 1);
        let site = self.ids.get(key).copied().or_else(|| self.define(image, key, frames.get(..found)?));
        (site.unwrap_or(0), outermost)
    }

    #[cold]
    fn define(&mut self, image: &Image, key: u64, frames: &[Frame]) -> Option<u32> {
        let ((&frame, callers), mut text) = (frames.split_first()?, Text::<MAX_CALLERS_BYTES>::new());
        write_callers(callers, &mut text).ok()?;
        let site = Name { kind: name::CALL_SITE, frame, text: text.as_c_str().to_bytes(), ..Name::default() };
        self.ids.insert(key, names::intern(image, site)?.fact.id).copied()
    }
}
