//! What matching reads.

use kymo_format::fact::Notice;
use kymo_job::mpi::Sites;
use kymo_job::{Cluster, Correction, Job, Process, World};

use crate::identities::Identities;
use crate::roster::Roster;
use crate::totals::MpiTotals;

#[derive(Clone, Copy)]
pub struct Graph<'a> {
    pub job: &'a Job,
    pub sites: &'a Sites,
    pub totals: &'a MpiTotals,
    pub cluster: &'a Cluster,
}

impl<'a> Graph<'a> {
    pub(crate) fn roster<'b>(&'b self, world: &'b World, corrections: &'b [Correction]) -> Roster<'b> {
        Roster::new(world, corrections, self.sites, self.cluster)
    }

    pub(crate) fn identities(&self, members: &[&'a Process]) -> Vec<Identities<'a>> {
        members.iter().map(|process| Identities::new(process, &self.totals.of(process).cancellations)).collect()
    }

    /// Whether a call that tells of no message may have had some.
    pub(crate) fn has_unfollowed_calls(&self, process: &Process) -> bool {
        process.recorded.notices.iter().any(|notice| notice.kind == Notice::MPI_UNKNOWN_COMMUNICATOR)
    }

    /// Whether some of its messages or collectives may be missing from its records.
    pub(crate) fn has_mpi_gaps(&self, process: &Process) -> bool {
        let (recorded, totals) = (&process.recorded, self.totals.of(process));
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
