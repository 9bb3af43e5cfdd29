//! MPI: what was called and sent, who waited for whom, and why.
//!
//! | Pass | Modules | Gives |
//! |---|---|---|
//! | Each process alone | `totals`, `traffic`, `efficiency` | Calls, bytes and times. |
//! | Hosts | `worlds`, `clocks` | Which processes are one job, and one clock for them. |
//! | Merge | `steps`, `identities`, `matching` | Each call, with whom it waited for. |
//! | Blame | `evidence`, `verdict`, `chains`, `blame` | What the late thread did more of, followed to its root. |
//! | Path | `critical_path` | What decided the run's length. |

mod activity;
mod blame;
mod chains;
mod clock_fit;
mod clocks;
mod critical_path;
mod efficiency;
mod events;
mod evidence;
mod flights;
mod history;
mod identities;
mod in_time;
mod matching;
mod meetings;
mod overview;
mod sites;
mod spill;
mod steps;
mod time;
mod totals;
mod traffic;
mod unsampled;
mod verdict;
mod worlds;

use std::io;
use std::sync::OnceLock;

use kymo_format::fact::Notice;

pub use activity::Activity;
pub use blame::{Blame, WorldBlame};
use critical_path::CriticalPath;
use matching::Matcher;
pub use matching::Transfer;
pub use overview::{MessageTotal, MpiOverview};
use sites::Sites;
pub use sites::{SiteId, short_site};
pub use steps::{Form, Steps};
pub use time::{Clock, Correction, FAR};
use totals::Totals;
use worlds::World;

use crate::Analysis;
use crate::code::Code;
use crate::job::{Job, Process};

/// Each pass runs once, the first time that something needs it.
pub struct Mpi {
    pub sites: Sites,
    /// For each process.
    totals: OnceLock<Vec<Totals>>,
    /// For each member of each world.
    corrections: OnceLock<Vec<Vec<Correction>>>,
    blame: OnceLock<Blame>,
    critical_path: OnceLock<io::Result<CriticalPath>>,
}

impl Mpi {
    pub fn new(job: &Job, code: &Code) -> Self {
        let (totals, corrections, blame, critical_path) = <_>::default();
        Self { sites: Sites::new(job, code), totals, corrections, blame, critical_path }
    }

    pub fn has_totals(&self) -> bool {
        self.totals.get().is_some()
    }

    pub fn has_blame(&self) -> bool {
        self.blame.get().is_some()
    }

    pub fn critical_path_error(&self) -> Option<&io::Error> {
        self.critical_path.get()?.as_ref().err()
    }
}

impl Analysis {
    /// Streams every message whose two ends were recorded, whatever is selected. Each thread's come in the order received.
    pub fn transfers(&self, mut visit: impl FnMut(Transfer)) {
        for (world, corrections) in self.mpi_worlds() {
            Matcher::new(self, &world, corrections).run(&mut visit, |_| {});
        }
    }

    pub(crate) fn mpi_totals(&self, process: &Process) -> &Totals {
        let read = || self.map_processes("Summing MPI calls", |process| Totals::read(process, &self.mpi.sites));
        &self.mpi.totals.get_or_init(read)[process.index]
    }

    pub(crate) fn mpi_blame(&self) -> &Blame {
        self.mpi.blame.get_or_init(|| Blame::new(self))
    }

    pub(crate) fn critical_path(&self) -> Option<&CriticalPath> {
        self.mpi.critical_path.get_or_init(|| CriticalPath::new(self)).as_ref().ok()
    }

    fn mpi_worlds(&self) -> impl Iterator<Item = (World<'_>, &[Correction])> {
        let worlds = worlds::worlds(&self.job.processes);
        // Here, since a parallel task that began it could be handed another that waits for it.
        worlds.iter().flat_map(|world| world.members.first()).for_each(|process| _ = self.mpi_totals(process));
        let align = || worlds.iter().map(|world| clocks::corrections(self, world)).collect();
        let corrections = self.mpi.corrections.get_or_init(align);
        worlds.into_iter().zip(corrections.iter().map(Vec::as_slice))
    }

    /// Whether a call that tells of no message may have had some.
    fn has_unfollowed_calls(&self, process: &Process) -> bool {
        process.recorded.notices.iter().any(|notice| notice.kind == Notice::MPI_UNKNOWN_COMMUNICATOR)
    }

    /// Whether some of its messages or collectives may be missing from its lanes.
    fn has_mpi_gaps(&self, process: &Process) -> bool {
        let (recorded, totals) = (&process.recorded, self.mpi_totals(process));
        totals.counted_calls + totals.unreadable_chunks + recorded.mpi.missing_chunks + recorded.losses.events > 0
            || recorded.mpi.finalize_tick.is_none()
            || !recorded.pauses.spans.is_empty()
            || !recorded.damage.is_empty()
            || self.has_unfollowed_calls(process)
            || recorded.notices.iter().any(|notice| notice.kind == Notice::MPI_UNORDERED)
    }
}
