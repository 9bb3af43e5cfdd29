//! MPI: what was called and sent, who waited for whom, and why.
//!
//! | Pass | Modules | Gives |
//! |---|---|---|
//! | Each process alone | `totals`, `traffic`, `efficiency` | Calls, bytes and times. |
//! | Hosts | `worlds`, `clocks` | Which processes are one job, and one clock for them. |
//! | Merge | `matching` | Each call, with whom it waited for. |
//! | Blame | `blame` | What the late thread did more of, followed to its root. |
//! | Path | `critical_path` | What decided the run's length. |
//!
//! Each runs once, the first time that something needs it. Those that compare lanes read their `steps` side by side,
//! in the shards of a `roster` and at one `pace`.

mod activity;
mod blame;
mod clocks;
mod critical_path;
mod efficiency;
mod events;
mod identities;
mod in_time;
mod job_numbers;
mod matching;
mod overview;
mod pace;
mod roster;
mod sites;
mod steps;
mod time;
mod totals;
mod traffic;
mod unsampled;
mod worlds;

use std::io;

use kymo_format::fact::Notice;

pub use activity::{Activities, Activity};
use blame::Blame;
pub use blame::{Cause, Waits, WorldBlame};
use critical_path::{CriticalPath, Legs, Tracer};
use identities::Identities;
pub use in_time::Also;
pub use job_numbers::number_jobs;
use matching::{Matcher, Shard};
pub use matching::{Transfer, WaitKind};
pub use overview::{MessageTotal, MpiOverview, RankPair};
use roster::Roster;
use sites::Sites;
pub use sites::{SiteId, short_site};
pub use steps::{Form, Steps};
pub use time::{Clock, Correction, FAR, seconds};
use totals::Totals;
use worlds::World;

use crate::Analysis;
use crate::job::Process;

impl Analysis {
    pub(crate) fn mpi_sites(&self) -> &Sites {
        self.memo.get_or_init(|| Sites::new(&self.job, &self.code))
    }

    pub(crate) fn activities(&self) -> &Activities {
        self.memo.get_or_init(|| Activities::new(self))
    }

    pub(crate) fn mpi_totals(&self, process: &Process) -> &Totals {
        let read = || {
            let sites = self.mpi_sites();
            self.map_processes("Summing MPI calls", |process| Totals::read(process, sites))
        };
        &self.memo.get_or_init::<Vec<Totals>>(read)[process.index]
    }

    pub(crate) fn has_mpi_totals(&self) -> bool {
        self.memo.get::<Vec<Totals>>().is_some()
    }

    pub(crate) fn mpi_blame(&self) -> &Blame {
        self.memo.get_or_init(|| {
            let mut blame = Blame::default();
            self.for_each_roster(|roster| blame.add_world(self, roster, |_| {}));
            blame
        })
    }

    pub(crate) fn has_mpi_blame(&self) -> bool {
        self.memo.get::<Blame>().is_some()
    }

    /// Finds blame and the critical path's legs in one pass, which `on_round` may follow too.
    fn match_for_all(&self, mut on_round: impl FnMut(&Roster, &[Shard])) -> Vec<io::Result<Legs>> {
        let (mut blame, mut legs) = ((!self.has_mpi_blame()).then(Blame::default), Vec::new());
        self.for_each_roster(|roster| {
            let mut tracer = Tracer::new(roster);
            let mut on_round = |shards: &[Shard]| {
                tracer.add_round(shards);
                on_round(roster, shards);
            };
            match &mut blame {
                Some(blame) => blame.add_world(self, roster, on_round),
                None => Matcher::new(self, roster).run(|shards, _| on_round(shards)),
            }
            legs.push(tracer.finish());
        });
        blame.into_iter().for_each(|blame| _ = self.memo.get_or_init(|| blame));
        legs
    }

    fn legs_by_world(&self) -> &Vec<io::Result<Legs>> {
        self.memo.get_or_init(|| self.match_for_all(|_, _| {}))
    }

    pub(crate) fn critical_path(&self) -> &CriticalPath {
        self.memo.get_or_init(|| CriticalPath::new(self))
    }

    pub(crate) fn critical_path_error(&self) -> Option<&str> {
        self.memo.get::<CriticalPath>()?.error.as_deref()
    }

    fn mpi_worlds(&self) -> impl Iterator<Item = (World<'_>, &[Correction])> {
        let worlds = worlds::worlds(&self.job.processes);
        // Before any parallel task needs them.
        worlds.iter().flat_map(|world| world.members.first()).for_each(|process| _ = self.mpi_totals(process));
        let align = || worlds.iter().map(|world| clocks::corrections(self, world)).collect();
        let corrections: &Vec<Vec<Correction>> = self.memo.get_or_init(align);
        worlds.into_iter().zip(corrections.iter().map(Vec::as_slice))
    }

    fn for_each_roster(&self, mut visit: impl FnMut(&Roster)) {
        self.mpi_worlds().for_each(|(world, corrections)| visit(&self.roster(&world, corrections)));
    }

    fn roster<'a>(&'a self, world: &'a World, corrections: &'a [Correction]) -> Roster<'a> {
        Roster::new(world, corrections, self.mpi_sites(), &self.team)
    }

    fn identities<'a>(&'a self, members: &[&'a Process]) -> Vec<Identities<'a>> {
        members.iter().map(|process| Identities::new(process, &self.mpi_totals(process).cancellations)).collect()
    }

    /// Whether a call that tells of no message may have had some.
    fn has_unfollowed_calls(&self, process: &Process) -> bool {
        process.recorded.notices.iter().any(|notice| notice.kind == Notice::MPI_UNKNOWN_COMMUNICATOR)
    }

    /// Whether some of its messages or collectives may be missing from its lanes.
    fn has_mpi_gaps(&self, process: &Process) -> bool {
        let (recorded, totals) = (&process.recorded, self.mpi_totals(process));
        [totals.counted_calls, totals.unreadable_chunks, recorded.mpi.missing_chunks, recorded.losses.events] != [0; 4]
            || recorded.mpi.finalize_tick.is_none()
            || !recorded.pauses.spans.is_empty()
            || !recorded.damage.is_empty()
            || self.has_unfollowed_calls(process)
            || recorded
                .notices
                .iter()
                .any(|notice| matches!(notice.kind, Notice::MPI_UNORDERED | Notice::MPI_IN_CALLBACK))
    }
}
