//! Joins the ranks' open calls: who waits for whom, and whether that can ever end.

use std::collections::{BTreeMap, BTreeSet};

use super::deadlock::{self, Demand};
use super::needs::{Member, World};
use super::threads::Located;
use super::watched::Watched;
use super::{Deadlocks, Status, Wait};
use kymo_job::Ranks;

/// A message in flight ends a wait soon. So a deadlock is named only once its calls were open together for this long.
const SETTLED_S: f64 = 1.0;

pub struct Placed<'a> {
    pub image: &'a Watched,
    /// The time of its latest record.
    pub last_s: f64,
    pub threads: Vec<Located<'a>>,
}

/// Gives each open call its [`Wait`]. While the job `is_running`, a killed rank has ended; afterwards every rank is
/// taken as it was at its last moment.
pub fn explain(processes: &mut [Placed], is_running: bool) -> Deadlocks {
    let has_ended = |image: &Watched| image.status == Status::Exited || is_running && image.status == Status::Killed;
    let rank_of = |image: &Watched| image.latest.mpi.start.filter(|start| !start.is_spawned)?.rank;
    let (mut members, mut size, mut is_one_world) = (BTreeMap::new(), 0, true);
    for Placed { image, .. } in processes.iter() {
        let (Some(rank), latest) = (rank_of(image), &image.latest) else { continue };
        let (mpi, has_ended) = (&latest.mpi, has_ended(image));
        let is_recorded = !latest.is_paused() && !mpi.lanes.values().any(|lane| lane.is_throttled);
        let is_hidden = !has_ended && !is_recorded && mpi.blocking_calls().next().is_none();
        let is_counted = !mpi.has_gaps && !latest.was_ever_paused() && image.damage.is_none();
        let may_be_receiving = !is_counted || mpi.may_have_unawaited_receive();
        is_one_world &=
            members.insert(rank, Member { mpi, is_counted, may_be_receiving, is_hidden, has_ended }).is_none();
        size = size.max(mpi.start.and_then(|start| start.ranks).unwrap_or(0));
    }
    let ended: BTreeSet<u32> = members.iter().filter(|(_, it)| it.has_ended).map(|(&rank, _)| rank).collect();
    // The ranks of jobs that run side by side cannot be told apart.
    let mut world = World::new(if is_one_world { members } else { BTreeMap::new() }, size);

    let mut demands: BTreeMap<u32, Vec<Demand>> = BTreeMap::new();
    let mut calls = BTreeMap::new();
    for Placed { image, last_s, threads } in processes.iter_mut().filter(|it| !has_ended(it.image)) {
        let (latest, rank) = (&image.latest, rank_of(image).filter(|_| is_one_world));
        let mut is_blocked = threads.iter().all(|thread| !thread.is_working) && !latest.is_paused();
        let mut own = Vec::new();
        for Located { now, open, .. } in threads {
            // A thread that has used MPI and now sleeps outside it may wake and use it again.
            is_blocked &= open.is_some() || !latest.mpi.lanes.contains_key(&now.number);
            let Some(open) = open else { continue };
            let entered_s = latest.time_s(open.call.entered);
            let waited_s = (*last_s - entered_s).max(0.0);
            let wait = now.wait.insert(Wait { waited_s, ..Wait::default() });
            let Some(rank) = rank else { continue };
            let explained = world.explain(rank, &latest.mpi, open);
            wait.peers = Ranks::union(explained.demand.needs.iter().map(|need| &world.peers[need.peers].ranks));
            wait.text = explained.text;
            is_blocked &= waited_s >= SETTLED_S;
            own.push(explained.demand);
            calls.insert(rank, (latest.mpi.function(&open.call), entered_s, *last_s));
        }
        demands.extend(rank.filter(|_| is_blocked && !own.is_empty()).map(|rank| (rank, own)));
    }

    let peers: Vec<&[u32]> = world.peers.iter().map(|peers| &peers.members[..]).collect();
    let judge = |demands: &BTreeMap<u32, Vec<Demand>>, seen_after_s: f64| {
        let current = demands.iter().filter(|(rank, _)| calls[rank].2 >= seen_after_s);
        deadlock::judge(&current.map(|(&rank, own)| (rank, own.iter().collect())).collect(), &ended, &peers)
    };
    // Ranks are read at different moments. One that was last heard of before the others entered may have gone on.
    let settled = |demands: &BTreeMap<u32, Vec<Demand>>| {
        let entries = judge(demands, f64::MIN).cycles.into_iter().flatten().map(|rank| calls[&rank].1);
        judge(demands, entries.fold(f64::MIN, f64::max) + SETTLED_S)
    };
    let mut possible = settled(&demands).cycles;
    demands.values_mut().flatten().for_each(|demand| demand.may_end_otherwise |= demand.may_be_under_way);
    let verdict = settled(&demands);
    possible.retain(|cycle| !cycle.iter().all(|rank| verdict.stuck.contains(rank)));
    for process in processes.iter_mut().filter(|it| rank_of(it.image).is_some_and(|it| verdict.stuck.contains(&it))) {
        process.threads.iter_mut().filter_map(|thread| thread.now.wait.as_mut()).for_each(|wait| wait.is_stuck = true);
    }
    let named = |cycle: &Vec<u32>| cycle.iter().map(|&rank| (rank, calls[&rank].0.to_owned())).collect();
    let [cycles, possible_cycles] = [&verdict.cycles, &possible].map(|cycles| cycles.iter().map(named).collect());
    Deadlocks { cycles, possible_cycles, stuck: verdict.stuck.into_iter().collect() }
}
