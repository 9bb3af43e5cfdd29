//! What a thread can be doing, and the samples that tell it.

use std::collections::VecDeque;

use kymo_format::chunk::Kind;
use kymo_format::read::Chunk;
use kymo_format::sample::Context;
use kymo_format::stack::Frame;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use kymo_job::Location;
use kymo_job::mpi::SiteId;
use kymo_job::mpi::Sites;
use kymo_job::{BinaryId, Instruction, Process};
use kymo_job::{Clock, FAR, Time};
use kymo_job::{Code, Job};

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
    Blocked,
    Preempted,
    System,
    Paused,
    /// Too brief for the samples to tell.
    Unsampled,
}

/// The sampled lines of a job, numbered alike by every process of a cluster.
pub struct Activities {
    /// In order.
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
            Activity::Blocked => same("[blocked]"),
            Activity::Preempted => ("[blocked]".to_owned(), "[waiting for a core]".to_owned()),
            Activity::System => same("[system]"),
            Activity::Paused => same("[paused]"),
            Activity::Unsampled => same("[unsampled]"),
        }
    }

    /// `stack` is root first.
    fn of_stack(&self, stack: &[Frame], process: &Process) -> Activity {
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

#[derive(Clone, Copy)]
pub struct Sample {
    pub time: Time,
    pub weight_ns: Time,
    pub activity: Activity,
}

/// One thread's samples in order, a chunk at a time.
pub struct Samples<'a> {
    process: &'a Process,
    clock: Clock<'a>,
    activities: &'a Activities,
    chunks: &'a [Chunk],
    decoded: VecDeque<Sample>,
    /// No sample that is still to be given is earlier.
    next_time: Time,
}

impl<'a> Samples<'a> {
    pub fn new(process: &'a Process, thread: u32, clock: Clock<'a>, activities: &'a Activities) -> Self {
        let chunks = process.recorded.image.thread_stream(Kind::SAMPLES, thread).chunks;
        Self { process, clock, activities, chunks, decoded: VecDeque::new(), next_time: -FAR }
    }

    #[inline(always)]
    pub fn may_have_one_before(&self, time: Time) -> bool {
        self.next_time < time
    }

    #[inline]
    pub fn next_before(&mut self, time: Time) -> Option<Sample> {
        if self.decoded.is_empty() {
            self.decode();
        }
        self.next_time = self.decoded.front().map_or(FAR, |sample| sample.time);
        self.decoded.pop_front_if(|sample| sample.time < time)
    }

    fn decode(&mut self) {
        let image = &self.process.recorded.image;
        while self.decoded.is_empty()
            && let Some(chunk) = self.chunks.split_off_first()
        {
            let (records, first_tick) = (image.records(chunk).unwrap_or_default(), chunk.header.first_tick);
            // Damage was reported when the job was read.
            _ = Context::new(0).decode(first_tick, &records, |sample, _| {
                let activity = self.activities.of_stack(sample.stack, self.process);
                let weight_ns = sample.weight().min(1 << 40) as Time;
                self.decoded.push_back(Sample { time: self.clock.time(sample.tick), weight_ns, activity });
            });
            self.decoded.shrink_to_fit();
        }
    }
}
