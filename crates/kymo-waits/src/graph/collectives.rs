//! The collectives that some member has arrived at, until all have left. Every process of a cluster holds them all, and
//! each round adds every shard's updates.

use kymo_format::mpi::Pattern;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::keys::{Key, MatchKeys};
use super::node::{CallId, Operation};

/// Each time the open collectives grow by this many, a sweep forgets those that some member will never be seen at.
const SWEEP_EVERY: usize = 1 << 14;

/// One member's part in one collective.
#[derive(Clone, Copy)]
pub struct Member {
    pub instance: Key,
    /// The process's own number for the communicator.
    pub communicator: u32,
    pub position: u32,
    pub pattern: Pattern,
    pub is_root: bool,
    /// False for the idle members of an intercommunicator, and where there is no root.
    pub has_root: bool,
}

impl Member {
    pub fn operation(self) -> Operation {
        let Self { instance, communicator, pattern, is_root, has_root, .. } = self;
        Operation::Collective { instance, communicator, pattern, is_root, has_root }
    }
}

/// Whom a member could not leave without.
pub enum Needed {
    Nobody,
    Member(CallId),
    /// Some member that matters has not been seen.
    Unseen,
}

#[derive(Default, Serialize, Deserialize)]
struct Arrivals {
    size: u32,
    arrived: u32,
    left: u32,
    last: Option<CallId>,
    root: Option<CallId>,
    is_prefix: bool,
}

fn keep_later(kept: &mut Option<CallId>, arrival: Option<CallId>) {
    if kept.map(|kept| kept.entered) < arrival.map(|arrival| arrival.entered) {
        *kept = arrival;
    }
}

/// The arrivals and departures that one shard has seen since the last round. In a scan (`Prefix`) or a neighbourhood
/// collective, a member needs only certain others, so those arrivals are listed by position too.
#[derive(Default, Serialize, Deserialize)]
pub struct Updates {
    by_instance: FxHashMap<Key, (Arrivals, Vec<(u32, CallId)>)>,
    /// Whether one of those has members in another job.
    pub reach_outside: bool,
}

impl Updates {
    pub fn arrive(&mut self, member: &Member, size: u32, arrival: CallId) {
        let (arrivals, by_position) = self.by_instance.entry(member.instance).or_default();
        (arrivals.size, arrivals.arrived) = (size, arrivals.arrived + 1);
        keep_later(&mut arrivals.last, Some(arrival));
        keep_later(&mut arrivals.root, member.is_root.then_some(arrival));
        if member.pattern == Pattern::Prefix {
            arrivals.is_prefix = true;
            by_position.push((member.position, arrival));
        }
    }

    /// `member` sends to its neighbour at `position`.
    pub fn contribute(&mut self, member: &Member, position: u32, arrival: CallId) {
        self.by_instance.entry(member.instance).or_default().1.push((position, arrival));
    }

    pub fn leave(&mut self, instance: Key) {
        self.by_instance.entry(instance).or_default().0.left += 1;
    }
}

#[derive(Default)]
struct Instance {
    arrivals: Arrivals,
    /// By position. In a scan: the last to arrive of the members up to there. Among neighbours: the last sender to it.
    latest: FxHashMap<u32, CallId>,
    /// In a scan: all members below this position have arrived.
    unbroken: u32,
    has_outlived_a_sweep: bool,
}

impl Instance {
    fn note_at(&mut self, position: u32, arrival: CallId) {
        let kept = self.latest.entry(position).or_insert(arrival);
        *kept = if kept.entered < arrival.entered { arrival } else { *kept };
    }

    fn add(&mut self, more: Arrivals, by_position: Vec<(u32, CallId)>) {
        let all = &mut self.arrivals;
        (all.size, all.is_prefix) = (all.size.max(more.size), all.is_prefix || more.is_prefix);
        (all.arrived, all.left) = (all.arrived.saturating_add(more.arrived), all.left.saturating_add(more.left));
        keep_later(&mut all.last, more.last);
        keep_later(&mut all.root, more.root);
        for (position, arrival) in by_position {
            self.note_at(position, arrival);
        }
        while self.arrivals.is_prefix && self.latest.contains_key(&self.unbroken) {
            if let Some(&before) = self.unbroken.checked_sub(1).and_then(|before| self.latest.get(&before)) {
                self.note_at(self.unbroken, before);
            }
            self.unbroken += 1;
        }
    }
}

pub struct Collectives {
    open: FxHashMap<Key, Instance>,
    open_after_sweep: usize,
    /// Whether some rank's records are missing or incomplete, so that a member may have come without being seen.
    pub world_has_gaps: bool,
}

impl Collectives {
    pub fn new(world_has_gaps: bool) -> Self {
        Self { open: FxHashMap::default(), open_after_sweep: 0, world_has_gaps }
    }

    /// Takes the updates of all shards.
    pub fn update(&mut self, updates: impl Iterator<Item = Updates>) {
        let instances = updates.flat_map(|updates| {
            self.world_has_gaps |= updates.reach_outside;
            updates.by_instance
        });
        for (key, (arrivals, by_position)) in instances {
            let instance = self.open.entry(key).or_default();
            instance.add(arrivals, by_position);
            if instance.arrivals.left >= instance.arrivals.size {
                self.open.remove(&key);
            }
        }
        if self.world_has_gaps && self.open.len() >= self.open_after_sweep + SWEEP_EVERY {
            self.open.retain(|_, it| {
                !std::mem::replace(&mut it.has_outlived_a_sweep, true) || it.arrivals.left < it.arrivals.arrived
            });
            self.open_after_sweep = self.open.len();
        }
    }

    /// Whom `operation` had to wait for. `keys` are those of the process that completed it.
    pub fn needed(&self, operation: Operation, keys: &mut MatchKeys) -> Needed {
        let Operation::Collective { instance, communicator, pattern, is_root, has_root } = operation else {
            return Needed::Nobody;
        };
        let Some(Instance { arrivals, latest, unbroken, .. }) = self.open.get(&instance) else {
            return Needed::Unseen;
        };
        let mut position = || keys.membership(communicator).map_or(0, |membership| membership.position);
        let is_whole = arrivals.arrived >= arrivals.size;
        let needed = match pattern {
            Pattern::RootToAll if is_root || !has_root => return Needed::Nobody,
            Pattern::AllToRoot if !is_root => return Needed::Nobody,
            Pattern::RootToAll => arrivals.root,
            Pattern::AllToAll | Pattern::AllToRoot | Pattern::Loose => arrivals.last.filter(|_| is_whole),
            Pattern::Prefix => match position().checked_sub(1) {
                Some(before) => latest.get(&before).copied().filter(|_| before < *unbroken),
                None => return Needed::Nobody,
            },
            Pattern::Neighbours if self.world_has_gaps && !is_whole => None,
            Pattern::Neighbours => return latest.get(&position()).copied().map_or(Needed::Nobody, Needed::Member),
        };
        needed.map_or(Needed::Unseen, Needed::Member)
    }
}
