//! All that announcing a message needs to know of the rank at its other end, in one look-up.

use kymo_format::fact::Notice;
use kymo_job::{Process, Rank};

use super::threads::WorldThreads;
use crate::totals::{MpiTotals, Totals};

#[derive(Clone, Copy)]
pub struct Peer {
    rank: Rank,
    pub host: u32,
    pub shard: u16,
    /// Whether some of its messages or collectives may be missing from its records.
    pub has_gaps: bool,
}

/// One for each of the world's members, and so in the order of their ranks.
pub struct Peers(pub Vec<Peer>);

impl Peers {
    /// Without `totals`, every peer is taken to have gaps.
    pub fn new(threads: &WorldThreads, totals: Option<&MpiTotals>) -> Self {
        let gaps = threads.gather_by_member(|process| totals.is_none_or(|it| has_gaps(process, it.of(process))));
        let peer = |(member, has_gaps): (usize, bool)| Peer {
            rank: threads.world.rank(member),
            host: threads.members[member].host,
            shard: threads.members[member].shard as u16,
            has_gaps,
        };
        Self(gaps.into_iter().enumerate().map(peer).collect())
    }

    /// `None` if it was not recorded.
    #[inline(always)]
    pub fn of_rank(&self, rank: Rank) -> Option<Peer> {
        self.0.get(rank.0 as usize).filter(|peer| peer.rank == rank).or_else(|| self.search(rank)).copied()
    }

    #[cold]
    fn search(&self, rank: Rank) -> Option<&Peer> {
        self.0.binary_search_by_key(&rank, |peer| peer.rank).ok().map(|member| &self.0[member])
    }
}

fn has_gaps(process: &Process, totals: &Totals) -> bool {
    const NOTICES: [u32; 3] = [Notice::MPI_UNKNOWN_COMMUNICATOR, Notice::MPI_UNORDERED, Notice::MPI_IN_CALLBACK];
    let recorded = &process.recorded;
    [totals.counted_calls, totals.unreadable_chunks, recorded.mpi.missing_chunks, recorded.losses.events] != [0; 4]
        || recorded.mpi.finalize_tick.is_none()
        || !recorded.pauses.spans.is_empty()
        || !recorded.damage.is_empty()
        || recorded.notices.iter().any(|notice| NOTICES.contains(&notice.kind))
}
