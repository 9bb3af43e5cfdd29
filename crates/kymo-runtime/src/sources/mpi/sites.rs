//! Finds a call's *site*: the function that was called, and the place in the program that called it. For Fortran and
//! C++, that place is behind the language binding's frames.

use kymo_format::fact::Name;
use kymo_format::stack::Frame;

use super::function::MpiFunction;
use super::library::{self, MpiLibrary};
use super::log::{MpiLog, Site};
use crate::os::map::Map;
use crate::os::stack::StackBounds;
use crate::recorder::names;
use crate::recorder::state::State;
use crate::unwind::modules::{self, Module};
use crate::unwind::site::{self, CallerWalker};

/// The libraries that turn Fortran's and C++'s calls into C's, and the one that turns coarray statements into them.
const BINDINGS: [&str; 13] = [
    "libcaf_mpi",
    "libcaf_openmpi",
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
    Program(&'static Site),
    /// MPI itself, from a function that is not wrapped or a thread of its own. Also where there is no memory for a site.
    Library,
}

#[derive(zerocopy::FromZeros)]
#[repr(C)]
pub struct SiteCache {
    state: State,
    /// By return address and function. `None` for a binding, whose own caller varies.
    callers: Map<Option<Caller>>,
    /// By a return address in a binding and its place on the stack: the place of the next one. A stack is then walked
    /// only once.
    next_places: Map<u64>,
    /// By module id.
    is_binding: Map<bool>,
    own_stack: StackBounds,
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

/// One return address may serve several functions, through a pointer or a tail call.
#[inline(always)]
fn key(return_address: u64, function: &MpiFunction) -> u64 {
    return_address ^ function.name_hash
}

fn place_key(return_address: u64, place: u64) -> u64 {
    return_address.wrapping_mul(0xd6e8_feb8_6659_fd93) ^ place
}

fn intern(log: &mut MpiLog, function: &MpiFunction, frame: Frame) -> Caller {
    let (text, class) = (function.symbol(false).to_bytes(), function.class.number());
    let site = Name { kind: Name::MPI_SITE, frame, text, class, ..Name::default() };
    log.site(names::intern(log.image, site).map_or(0, |name| name.fact.id)).map_or(Caller::Library, Caller::Program)
}

impl SiteCache {
    pub fn start(&mut self, stack: StackBounds) {
        self.walker.start(stack);
        self.own_stack = stack;
        self.next_places.clear();
    }

    /// `caller` refers to the call's return address, on the stack.
    #[inline(always)]
    pub fn site(&mut self, log: &mut MpiLog, state: State, function: &'static MpiFunction, caller: &u64) -> Caller {
        match self.known_site(function, caller) {
            Some(site) if self.state == state => Caller::Program(site),
            _ => self.look_up(log, state, function, caller),
        }
    }

    /// As of the last state that [`Self::site`] was given.
    #[inline(always)]
    pub fn known_site(&mut self, function: &'static MpiFunction, caller: &u64) -> Option<&'static Site> {
        let (mut place, mut address) = (core::ptr::from_ref(caller) as u64, *caller);
        loop {
            match *self.callers.get(key(address, function))? {
                Some(Caller::Program(site)) => return Some(site),
                Some(Caller::Library) => return None,
                None => place = *self.next_places.get(place_key(address, place))?,
            }
            // SAFETY: only a place that is above the one before it, in this thread's stack, is remembered.
            address = unsafe { (place as *const u64).read_volatile() };
        }
    }

    #[inline(never)]
    fn look_up(&mut self, log: &mut MpiLog, state: State, function: &'static MpiFunction, caller: &u64) -> Caller {
        if self.state != state {
            self.state = state;
            self.callers.clear();
            self.next_places.clear();
        }
        let known = self.callers.get(key(*caller, function)).copied();
        let direct = known.unwrap_or_else(|| self.classify(log, function, *caller));
        direct.unwrap_or_else(|| self.site_behind_binding(log, function, caller))
    }

    #[cold]
    fn classify(&mut self, log: &mut MpiLog, function: &'static MpiFunction, return_address: u64) -> Option<Caller> {
        let frame = site::frame_of(log.image, return_address.wrapping_sub(1));
        let caller = match CodeOwner::of(frame, library::current()) {
            CodeOwner::Library | CodeOwner::Component => Some(Caller::Library),
            CodeOwner::Binding => None,
            CodeOwner::Kymo | CodeOwner::Other => Some(intern(log, function, frame)),
        };
        self.callers.insert(key(return_address, function), caller);
        caller
    }

    #[inline(never)]
    fn site_behind_binding(&mut self, log: &mut MpiLog, function: &'static MpiFunction, caller: &u64) -> Caller {
        use core::ops::ControlFlow::{Break, Continue};
        /// Recursion can call a binding from any number of depths.
        const MOST_PLACES: usize = 1 << 12;
        let Self { callers, next_places, is_binding, own_stack, walker, .. } = self;
        if next_places.len() > MOST_PLACES {
            next_places.clear();
        }
        // The last return address so far and its place, for as long as they can be remembered.
        let mut last =
            Some((*caller, core::ptr::from_ref(caller) as u64)).filter(|&(_, place)| own_stack.contains(place));
        let mut site = Frame::default();
        walker.walk_with_return_places(log.image, |frame, place| {
            if let Some((last_address, last_place)) = last.filter(|&(_, last_place)| place > last_place) {
                // SAFETY: it lies in the used part of this thread's stack.
                last = own_stack.contains(place + 7).then(|| (unsafe { (place as *const u64).read_volatile() }, place));
                if last.is_some() {
                    callers.insert(key(last_address, function), None);
                    next_places.insert(place_key(last_address, last_place), place);
                }
            }
            let id = u64::from(frame.module()) + 1;
            let is_skipped = is_binding.get(id).copied().unwrap_or_else(|| {
                let module = modules::by_id(frame.module());
                let is_skipped = module.is_some_and(|module| module.is_runtime() || is_one_of(&BINDINGS, module));
                is_binding.insert(id, is_skipped);
                is_skipped
            });
            if is_skipped {
                return Continue(());
            }
            site = frame;
            Break(())
        });
        let found = intern(log, function, site);
        if let Some((address, _)) = last.filter(|&(address, _)| address != *caller && site != Frame::default()) {
            callers.insert(key(address, function), Some(found));
        }
        found
    }
}
