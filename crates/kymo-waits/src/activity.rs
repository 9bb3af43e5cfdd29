//! What a thread can be doing.

use kymo_format::stack::Frame;
use kymo_job::mpi::{SiteId, Sites};
use kymo_job::{BinaryId, Code, Instruction, Job, Location, Process};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// Time in these belongs to the line that called them: nobody mends a straggler by editing the C library.
const LANGUAGE_LIBRARIES: [&str; 16] = [
    "libc",
    "libm",
    "libmvec",
    "libpthread",
    "librt",
    "libdl",
    "ld",
    "linux",
    "[vdso]",
    "libgcc_s",
    "libstdc++",
    "libc++",
    "libgfortran",
    "libgomp",
    "libomp",
    "libiomp5",
];
const MPI_LIBRARY_PREFIXES: [&str; 3] = ["libmpi", "libpmpi", "libfmpi"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Activity {
    /// An index into [`Activities`].
    Code(u32),
    /// In MPI, and not waiting.
    Call(SiteId),
    /// In an MPI call that was not recorded.
    OtherMpi,
    /// In kymo's hooks and wrappers.
    Kymo,
    Blocked,
    Preempted,
    System,
    Paused,
    /// Too brief for the samples to tell.
    Unsampled,
}

impl Activity {
    /// False for a sample in MPI or in kymo.
    #[inline]
    pub(crate) fn is_work(self) -> bool {
        !matches!(self, Self::OtherMpi | Self::Kymo)
    }
}

/// The sampled lines of a job, numbered alike by every process of a cluster.
pub struct Activities {
    /// Sorted, and indexed by [`Activity::Code`].
    locations: Vec<Location>,
    instructions: FxHashMap<Instruction, (Role, Activity)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Program,
    Language,
    Mpi,
}

impl Activities {
    pub fn new(job: &Job, code: &Code) -> Self {
        let mut locations = Vec::from_iter(code.innermost_locations().map(|(_, location)| location));
        locations.sort_unstable();
        locations.dedup();
        let mut roles = FxHashMap::default();
        let describe = |(instruction, location)| {
            let role = match instruction {
                Instruction::At(binary, _) => *roles.entry(binary).or_insert_with(|| role(binary, job)),
                Instruction::Generated => Role::Program,
                _ => Role::Language,
            };
            (instruction, (role, Activity::Code(locations.partition_point(|&other| other < location) as u32)))
        };
        Self { instructions: code.innermost_locations().map(describe).collect(), locations }
    }

    pub fn location(&self, activity: Activity) -> Option<Location> {
        if let Activity::Code(index) = activity { Some(self.locations[index as usize]) } else { None }
    }

    /// The function, and its site.
    pub fn names(&self, activity: Activity, sites: &Sites, code: &Code) -> (String, String) {
        let same = |name: &str| (name.to_owned(), name.to_owned());
        match activity {
            Activity::Code(index) => {
                let location = self.locations[index as usize];
                (code.name(location).to_owned(), code.site(location))
            }
            Activity::Call(site) => {
                let (call, caller) = sites.columns(site, code);
                (call.to_owned(), caller.unwrap_or_else(|| call.to_owned()))
            }
            Activity::OtherMpi => same("[other MPI]"),
            Activity::Kymo => same(kymo_profile::KYMO),
            Activity::Blocked => same("[blocked]"),
            Activity::Preempted => ("[blocked]".to_owned(), "[waiting for a core]".to_owned()),
            Activity::System => same("[system]"),
            Activity::Paused => same("[paused]"),
            Activity::Unsampled => same("[unsampled]"),
        }
    }

    /// `stack` is root first.
    pub(crate) fn of_stack(&self, stack: &[Frame], process: &Process) -> Activity {
        if stack.last().is_some_and(|&leaf| process.recorded.modules.instruction(leaf) == Instruction::Runtime) {
            return Activity::Kymo;
        }
        let (mut own, mut leaf) = (None, None);
        for &frame in stack {
            match self.instructions.get(&process.recorded.modules.instruction(frame)) {
                Some((Role::Mpi, _)) => return Activity::OtherMpi,
                Some(&(Role::Program, activity)) => own = Some(activity),
                Some(&(Role::Language, activity)) => leaf = Some(activity),
                None => {}
            }
        }
        own.or(leaf).or_else(|| Some(self.instructions.get(&Instruction::Unknown)?.1)).unwrap_or(Activity::Unsampled)
    }
}

fn role(binary: BinaryId, job: &Job) -> Role {
    let name = job.binaries.get(binary).path.file_name().unwrap_or_default().to_string_lossy();
    match name.split(['.', '-']).next().unwrap_or_default() {
        stem if MPI_LIBRARY_PREFIXES.iter().any(|prefix| stem.starts_with(prefix)) => Role::Mpi,
        stem if LANGUAGE_LIBRARIES.contains(&stem) && (name.contains(".so") || name.starts_with('[')) => Role::Language,
        _ => Role::Program,
    }
}
