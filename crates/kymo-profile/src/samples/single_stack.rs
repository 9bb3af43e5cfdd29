//! Names one stack at a time, for views of a moment.

use kymo_job::{Code, Instruction, Location};

use super::runtime_libraries::RuntimeLibraries;
use super::{KYMO, MpiCalls, frame, own_code, scaffolding};

pub struct StackNamer {
    pub code: Code,
    incomplete: Location,
    kymo: Location,
    calls: MpiCalls,
    runtimes: RuntimeLibraries,
}

/// Root first, and never empty.
pub struct NamedStack {
    pub locations: Vec<Location>,
    /// Whether it ends in an MPI call, whose inner frames are left out.
    pub is_in_mpi: bool,
}

impl StackNamer {
    pub fn new<'a>(mut code: Code, mpi_sites: impl Iterator<Item = (Instruction, &'a str)>) -> Self {
        let [incomplete, kymo] = ["[incomplete]", KYMO].map(|name| code.sourceless(name, None));
        Self {
            incomplete,
            kymo,
            calls: MpiCalls::new(&mut code, mpi_sites),
            runtimes: RuntimeLibraries::new(&mut code),
            code,
        }
    }

    pub fn name(&self, stack: impl Iterator<Item = Instruction>, reached_root: bool) -> NamedStack {
        let whole = Vec::from_iter(stack);
        let stack = self.calls.down_to_wrapper(&whole);
        let frames = frame::frames(stack, &self.code);
        let kept = if reached_root { scaffolding::length(&frames, &self.code) } else { 0 };
        let frames = frame::named(&self.runtimes.fold(&frames, kept, &self.code));
        let mut locations = match reached_root && !frames.is_empty() {
            true => scaffolding::strip(&frames, &self.code),
            false => [&[self.incomplete], &frames.concat()[..]].concat(),
        };
        locations.extend(self.calls.in_wrapper(stack));
        let is_in_mpi = self.calls.fold(&mut locations);
        // A moment in a wrapper still tells which call the thread is in.
        if !is_in_mpi && own_code::program_part(&whole, &self.calls, &self.code).is_some() {
            locations.push(self.kymo);
        }
        NamedStack { locations, is_in_mpi }
    }
}
