//! Finds the ranks that can never go on, and the cycles among them.
//!
//! Every blocked rank starts out as *stuck*. A rank is taken off that set as soon as one that is not stuck could let
//! its call return. Those that are left are stuck whatever the others do. In doubt a rank is taken off, so a deadlock
//! that is named is real.

use std::collections::{BTreeMap, BTreeSet};

use kymo_job::Rank;
use rustc_hash::FxHashMap;

/// One thing that a call waits for: a message, or the arrival of a collective's members.
#[derive(Clone, Copy)]
pub struct Need {
    /// An index into the lists of peers.
    pub peers: usize,
    /// If so, one stuck peer is enough to block it, as in a barrier. Otherwise all must be stuck, as for a wildcard
    /// receive.
    pub needs_every_peer: bool,
    /// Whether the call is known to be unable to return without it.
    pub is_unmet: bool,
}

/// What one call needs.
#[derive(Clone, Default)]
pub struct CallNeeds {
    pub needs: Vec<Need>,
    /// Whether it could be blocked on something that is not among the needs.
    pub may_end_otherwise: bool,
    /// Whether one of its sends may be going into a receive of which nothing is recorded.
    pub may_be_in_progress: bool,
}

#[derive(Default)]
pub struct StuckRanks {
    /// The ranks that can never go on, not counting those that have ended.
    pub stuck: BTreeSet<Rank>,
    /// Each rank waits for the next, and the last for the first, which is the lowest.
    pub cycles: Vec<Vec<Rank>>,
}

/// `blocked` has the calls of each rank that can do nothing until one of them returns.
pub fn find_stuck(blocked: &BTreeMap<Rank, Vec<&CallNeeds>>, ended: &BTreeSet<Rank>, peers: &[&[Rank]]) -> StuckRanks {
    let mut stuck: BTreeSet<Rank> = blocked.keys().copied().collect();
    let mut lists_with: FxHashMap<Rank, Vec<usize>> = FxHashMap::default();
    let mut stuck_counts = vec![0; peers.len()];
    for (list, members) in peers.iter().enumerate() {
        for &rank in members.iter().filter(|rank| stuck.contains(rank) || ended.contains(rank)) {
            lists_with.entry(rank).or_default().push(list);
            stuck_counts[list] += 1;
        }
    }
    let mut waiters = vec![Vec::new(); peers.len()];
    for (&rank, needs_by_rank) in blocked {
        needs_by_rank.iter().flat_map(|call_needs| &call_needs.needs).for_each(|need| waiters[need.peers].push(rank));
    }
    let is_blocked_by_stuck = |need: &Need, stuck_counts: &[usize]| {
        stuck_counts[need.peers] >= if need.needs_every_peer { 1 } else { peers[need.peers].len().max(1) }
    };
    let is_stuck = |call_needs: &CallNeeds, counts: &[usize]| {
        call_needs.needs.iter().any(|need| need.is_unmet && is_blocked_by_stuck(need, counts))
            || !call_needs.may_end_otherwise
                && !call_needs.needs.is_empty()
                && call_needs.needs.iter().all(|it| is_blocked_by_stuck(it, counts))
    };

    let mut to_recheck: Vec<Rank> = stuck.iter().copied().collect();
    while let Some(rank) = to_recheck.pop() {
        if !blocked[&rank].iter().all(|call_needs| is_stuck(call_needs, &stuck_counts)) && stuck.remove(&rank) {
            for &list in lists_with.get(&rank).into_iter().flatten() {
                stuck_counts[list] -= 1;
                if stuck_counts[list] == 0 || stuck_counts[list] + 1 == peers[list].len() {
                    to_recheck.extend(&waiters[list]);
                }
            }
        }
    }

    // Two from each list, so that a rank which is on its own list still finds another.
    let first_stuck: Vec<Vec<Rank>> =
        peers.iter().map(|list| list.iter().copied().filter(|rank| stuck.contains(rank)).take(2).collect()).collect();
    let next = |rank: Rank| {
        let held = blocked[&rank]
            .iter()
            .flat_map(|call_needs| &call_needs.needs)
            .filter(|need| is_blocked_by_stuck(need, &stuck_counts));
        let choices = held.flat_map(|need| {
            let is_real = move |&peer: &Rank| peer != rank || peers[need.peers].len() == 1;
            first_stuck[need.peers].iter().copied().filter(is_real).map(move |peer| (!need.is_unmet, peer))
        });
        choices.min().map(|(_, peer)| peer)
    };
    StuckRanks { cycles: cycles(&stuck, next), stuck }
}

fn cycles(ranks: &BTreeSet<Rank>, next: impl Fn(Rank) -> Option<Rank>) -> Vec<Vec<Rank>> {
    let (mut seen, mut cycles) = (BTreeSet::new(), Vec::new());
    for &start in ranks {
        let path: Vec<Rank> =
            std::iter::successors(Some(start), |&rank| next(rank)).take_while(|&rank| seen.insert(rank)).collect();
        let closing = path.last().and_then(|&last| next(last));
        if let Some(entry) = path.iter().position(|&rank| Some(rank) == closing) {
            let mut cycle = path[entry..].to_vec();
            let lowest = (0..cycle.len()).min_by_key(|&index| cycle[index]).unwrap_or(0);
            cycle.rotate_left(lowest);
            cycles.push(cycle);
        }
    }
    cycles
}
