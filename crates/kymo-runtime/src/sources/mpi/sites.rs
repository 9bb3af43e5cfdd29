//! Finds a call's *site*: the function that was called, and the place in the program that called it. For Fortran and
//! C++, that place is behind the language binding's frames.

use kymo_format::fact::Name;
use kymo_format::stack::Frame;

use super::function::MpiFunction;
use super::library::MpiLibrary;
use crate::os::map::Map;
use crate::os::stack::StackBounds;
use crate::recorder::state::State;
use crate::recorder::{Image, names};
use crate::unwind::modules::{self, Module};
use crate::unwind::site::{self, CallerWalker};

/// The libraries that turn Fortran's and C++'s calls into C's.
const BINDINGS: [&str; 11] = [
    "libmpi_mpifh",
    "libmpi_usempi",
    "libmpi_cxx",
    "libmpi_f",
    "libmpi_ilp64",
    "libmpi_java",
    "libmpichf",
    "libmpichcxx",
    "libmpifort",
    "libmpicxx",
    "libfmpich",
];
/// Open MPI's plug-ins.
const COMPONENTS: [&str; 2] = ["mca_", "libmca_"];

#[derive(Clone, Copy)]
pub enum Caller {
    /// The site is 0 where no more names can be defined.
    Program { site: u32 },
    /// MPI itself, from a function that is not wrapped or a thread of its own.
    Library,
}

#[derive(zerocopy::FromZeros)]
pub struct SiteCache {
    state: State,
    /// By return address and function. `None` for a binding, whose own caller varies.
    direct: Map<Option<Caller>>,
    /// By frame and function.
    through_bindings: Map<u32>,
    /// By module id.
    is_binding: Map<bool>,
    walker: CallerWalker,
}

fn is_one_of(prefixes: &[&str], module: &Module) -> bool {
    let name = module.path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
}

/// Whose code an address is in.
#[derive(Clone, Copy, PartialEq)]
pub enum CodeOwner {
    Kymo,
    Library,
    Component,
    Binding,
    /// The program's, or another tool's.
    Other,
}

impl CodeOwner {
    pub fn of(frame: Frame, library: Option<&MpiLibrary>) -> Self {
        match modules::by_id(frame.module()) {
            Some(_) if library.is_some_and(|library| library.module == frame.module()) => Self::Library,
            Some(module) if library.is_some() && is_one_of(&COMPONENTS, module) => Self::Component,
            Some(module) if is_one_of(&BINDINGS, module) => Self::Binding,
            Some(module) if module.is_runtime() => Self::Kymo,
            _ => Self::Other,
        }
    }
}

fn key(place: u64, function: &'static MpiFunction) -> u64 {
    place.wrapping_mul(0xd6e8_feb8_6659_fd93) ^ core::ptr::from_ref(function) as u64
}

#[cold]
fn intern(image: &Image, function: &MpiFunction, frame: Frame) -> u32 {
    let (text, class) = (function.symbol(false).to_bytes(), function.class.number());
    let site = Name { kind: Name::MPI_SITE, frame, text, class, ..Name::default() };
    names::intern(image, site).map_or(0, |name| name.fact.id)
}

impl SiteCache {
    pub fn start(&mut self, stack: StackBounds) {
        self.walker.start(stack);
    }

    #[inline(always)]
    pub fn site(
        &mut self,
        image: &Image,
        state: State,
        function: &'static MpiFunction,
        return_address: u64,
        library: Option<&MpiLibrary>,
    ) -> Caller {
        if self.state != state {
            self.state = state;
            self.direct.clear();
        }
        let known = self.direct.get(key(return_address, function)).copied();
        known
            .unwrap_or_else(|| self.classify(image, function, return_address, library))
            .unwrap_or_else(|| Caller::Program { site: self.site_behind_binding(image, function) })
    }

    #[cold]
    fn classify(
        &mut self,
        image: &Image,
        function: &'static MpiFunction,
        return_address: u64,
        library: Option<&MpiLibrary>,
    ) -> Option<Caller> {
        let frame = site::frame_of(image, return_address.wrapping_sub(1));
        let caller = match CodeOwner::of(frame, library) {
            CodeOwner::Library | CodeOwner::Component => Some(Caller::Library),
            CodeOwner::Binding => None,
            CodeOwner::Kymo | CodeOwner::Other => Some(Caller::Program { site: intern(image, function, frame) }),
        };
        self.direct.insert(key(return_address, function), caller);
        caller
    }

    #[inline(never)]
    fn site_behind_binding(&mut self, image: &Image, function: &'static MpiFunction) -> u32 {
        use core::ops::ControlFlow::{Break, Continue};
        let mut site = Frame::default();
        self.walker.walk(image, |frame| {
            let id = u64::from(frame.module()) + 1;
            let is_skipped = self.is_binding.get(id).copied().unwrap_or_else(|| {
                let module = modules::by_id(frame.module());
                let is_skipped = module.is_some_and(|module| module.is_runtime() || is_one_of(&BINDINGS, module));
                self.is_binding.insert(id, is_skipped);
                is_skipped
            });
            if is_skipped {
                return Continue(());
            }
            site = frame;
            Break(())
        });
        let key = key(zerocopy::transmute!(site), function);
        self.through_bindings.get(key).copied().unwrap_or_else(|| {
            let id = intern(image, function, site);
            self.through_bindings.insert(key, id);
            id
        })
    }
}
