//! Puts the ranks' open calls together: who waits for whom, and whether that can ever end.

use std::collections::{BTreeMap, BTreeSet};

use kymo_job::{Rank, Ranks};

use super::deadlock::{self, CallNeeds};
use super::dependencies::{Dependencies, RankState};
use super::image_state::WatchedImage;
use super::threads::LocatedThread;
use super::{Deadlocks, Status, Wait};

/// A message in flight ends a wait soon. So a deadlock is named only once its calls were open together for this long.
const MIN_DEADLOCK_S: f64 = 1.0;

/// The call that a rank is blocked in.
struct BlockedCall<'a> {
    function: &'a str,
    entered_s: f64,
    /// The time of the rank's latest record.
    last_s: f64,
}

pub struct LocatedProcess<'a> {
    pub image: &'a WatchedImage,
    /// The time of its latest record.
    pub last_s: f64,
    pub threads: Vec<LocatedThread<'a>>,
}

/// Gives each open call its [`Wait`]. While the job `is_running`, a killed rank has ended; afterwards every rank is
/// taken as it was at its last moment.
pub fn explain(processes: &mut [LocatedProcess], is_running: bool) -> Deadlocks {
    let has_ended =
        |image: &WatchedImage| image.status == Status::Exited || is_running && image.status == Status::Killed;
    let rank_of = |image: &WatchedImage| image.latest.mpi.start.filter(|start| !start.is_spawned)?.rank.map(Rank);
    let (mut members, mut size, mut is_one_world) = (BTreeMap::new(), 0, true);
    for LocatedProcess { image, .. } in processes.iter() {
        let (Some(rank), latest) = (rank_of(image), &image.latest) else { continue };
        let (mpi, has_ended) = (&latest.mpi, has_ended(image));
        let is_recorded = !latest.is_paused() && !mpi.threads.values().any(|thread| thread.is_throttled);
        let may_be_in_unrecorded_call = !has_ended && !is_recorded && mpi.blocking_calls().next().is_none();
        let has_exact_counts = !mpi.has_gaps && !latest.was_ever_paused() && image.damage.is_none();
        let may_be_receiving = !has_exact_counts || mpi.may_have_unawaited_receive();
        is_one_world &= members
            .insert(rank, RankState { mpi, has_exact_counts, may_be_receiving, may_be_in_unrecorded_call, has_ended })
            .is_none();
        size = size.max(mpi.start.and_then(|start| start.ranks).unwrap_or(0));
    }
    let ended: BTreeSet<Rank> = members.iter().filter(|(_, it)| it.has_ended).map(|(&rank, _)| rank).collect();
    // The ranks of jobs that run side by side cannot be told apart.
    let mut graph = Dependencies::new(if is_one_world { members } else { BTreeMap::new() }, size);

    let mut needs_by_rank: BTreeMap<Rank, Vec<CallNeeds>> = BTreeMap::new();
    let mut calls = BTreeMap::new();
    for LocatedProcess { image, last_s, threads } in processes.iter_mut().filter(|it| !has_ended(it.image)) {
        let (latest, rank) = (&image.latest, rank_of(image).filter(|_| is_one_world));
        let mut is_blocked = threads.iter().all(|thread| !thread.is_working) && !latest.is_paused();
        let mut own = Vec::new();
        for LocatedThread { snapshot, open, .. } in threads {
            // A thread that has used MPI and now sleeps outside it may wake and use it again.
            is_blocked &= open.is_some() || !latest.mpi.threads.contains_key(&snapshot.number);
            let Some(open) = open else { continue };
            let entered_s = latest.time_s(open.call.entered);
            let waited_s = (*last_s - entered_s).max(0.0);
            let wait = snapshot.wait.insert(Wait { waited_s, ..Wait::default() });
            let Some(rank) = rank else { continue };
            let explained = graph.explain(rank, &latest.mpi, open);
            wait.peers = Ranks::union(explained.call_needs.needs.iter().map(|need| &graph.peers[need.peers].ranks));
            wait.text = explained.text;
            is_blocked &= waited_s >= MIN_DEADLOCK_S;
            own.push(explained.call_needs);
            calls.insert(rank, BlockedCall { function: latest.mpi.function(&open.call), entered_s, last_s: *last_s });
        }
        if let Some(rank) = rank
            && is_blocked
            && !own.is_empty()
        {
            needs_by_rank.insert(rank, own);
        }
    }

    let peers: Vec<&[Rank]> = graph.peers.iter().map(|peers| &peers.members[..]).collect();
    let find_stuck = |needs_by_rank: &BTreeMap<Rank, Vec<CallNeeds>>, seen_after_s: f64| {
        let current = needs_by_rank.iter().filter(|(rank, _)| calls[rank].last_s >= seen_after_s);
        deadlock::find_stuck(&current.map(|(&rank, own)| (rank, own.iter().collect())).collect(), &ended, &peers)
    };
    // Ranks are read at different moments. One whose latest record is from before the others entered their calls may
    // have gone on since.
    let find_lasting = |needs_by_rank: &BTreeMap<Rank, Vec<CallNeeds>>| {
        let entries =
            find_stuck(needs_by_rank, f64::MIN).cycles.into_iter().flatten().map(|rank| calls[&rank].entered_s);
        find_stuck(needs_by_rank, entries.fold(f64::MIN, f64::max) + MIN_DEADLOCK_S)
    };
    let mut possible = find_lasting(&needs_by_rank).cycles;
    needs_by_rank
        .values_mut()
        .flatten()
        .for_each(|call_needs| call_needs.may_end_otherwise |= call_needs.may_be_in_progress);
    let certain = find_lasting(&needs_by_rank);
    possible.retain(|cycle| !cycle.iter().all(|rank| certain.stuck.contains(rank)));
    for process in processes.iter_mut().filter(|it| rank_of(it.image).is_some_and(|it| certain.stuck.contains(&it))) {
        process
            .threads
            .iter_mut()
            .filter_map(|thread| thread.snapshot.wait.as_mut())
            .for_each(|wait| wait.is_stuck = true);
    }
    let named = |cycle: &Vec<Rank>| cycle.iter().map(|&rank| (rank, calls[&rank].function.to_owned())).collect();
    let [cycles, possible_cycles] = [&certain.cycles, &possible].map(|cycles| cycles.iter().map(named).collect());
    Deadlocks { cycles, possible_cycles, stuck: certain.stuck.into_iter().collect() }
}
