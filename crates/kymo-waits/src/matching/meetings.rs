//! The collectives that some member has come to, until all have left. Each round, every shard adds its news.

use kymo_format::mpi::Pattern;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::outcome::Arrival;
use crate::identities::Key;

/// So many more open collectives prompt a search for those that will never be whole.
const SWEEP_EVERY: usize = 1 << 14;

/// One member's part in one collective.
#[derive(Clone, Copy)]
pub struct Seat {
    pub key: Key,
    /// The process's own number for it.
    pub communicator: u32,
    pub position: u32,
    pub pattern: Pattern,
    pub is_root: bool,
    /// False for the idle members of an intercommunicator, and where there is no root.
    pub has_root: bool,
}

/// Whom a member could not leave without.
pub enum Needed {
    Nobody,
    Member(Arrival),
    /// Some member that matters has not been seen.
    Unseen,
}

#[derive(Default, Serialize, Deserialize)]
struct Attendance {
    size: u32,
    came: u32,
    left: u32,
    last: Option<Arrival>,
    root: Option<Arrival>,
    is_prefix: bool,
}

fn keep_later(kept: &mut Option<Arrival>, arrival: Option<Arrival>) {
    if kept.map(|kept| kept.time) < arrival.map(|arrival| arrival.time) {
        *kept = arrival;
    }
}

/// What one shard has seen since the last round. Some arrivals matter to one position.
#[derive(Default, Serialize, Deserialize)]
pub struct News(FxHashMap<Key, (Attendance, Vec<(u32, Arrival)>)>);

impl News {
    pub fn come(&mut self, seat: &Seat, size: u32, arrival: Arrival) {
        let (attendance, by_position) = self.0.entry(seat.key).or_default();
        (attendance.size, attendance.came) = (size, attendance.came + 1);
        keep_later(&mut attendance.last, Some(arrival));
        keep_later(&mut attendance.root, seat.is_root.then_some(arrival));
        if seat.pattern == Pattern::Prefix {
            attendance.is_prefix = true;
            by_position.push((seat.position, arrival));
        }
    }

    /// The member in `seat` sends to its neighbour at `position`.
    pub fn contribute(&mut self, seat: &Seat, position: u32, arrival: Arrival) {
        self.0.entry(seat.key).or_default().1.push((position, arrival));
    }

    pub fn leave(&mut self, seat: &Seat) {
        self.0.entry(seat.key).or_default().0.left += 1;
    }
}

#[derive(Default)]
struct Meeting {
    attendance: Attendance,
    /// By position. In a prefix: the last of the members up to there. Among neighbours: the last that sends there.
    latest: FxHashMap<u32, Arrival>,
    /// How many of a prefix's first members have all come.
    unbroken: u32,
    has_outlived_a_sweep: bool,
}

impl Meeting {
    fn note_at(&mut self, position: u32, arrival: Arrival) {
        let kept = self.latest.entry(position).or_insert(arrival);
        *kept = if kept.time < arrival.time { arrival } else { *kept };
    }

    fn add(&mut self, more: Attendance, by_position: Vec<(u32, Arrival)>) {
        let all = &mut self.attendance;
        (all.size, all.is_prefix) = (all.size.max(more.size), all.is_prefix || more.is_prefix);
        (all.came, all.left) = (all.came.saturating_add(more.came), all.left.saturating_add(more.left));
        keep_later(&mut all.last, more.last);
        keep_later(&mut all.root, more.root);
        by_position.into_iter().for_each(|(position, arrival)| self.note_at(position, arrival));
        while self.attendance.is_prefix && self.latest.contains_key(&self.unbroken) {
            if let Some(&before) = self.unbroken.checked_sub(1).and_then(|before| self.latest.get(&before)) {
                self.note_at(self.unbroken, before);
            }
            self.unbroken += 1;
        }
    }
}

pub struct Meetings {
    open: FxHashMap<Key, Meeting>,
    open_after_sweep: usize,
    /// If so, a member that has not been seen may have come all the same.
    pub world_has_gaps: bool,
}

impl Meetings {
    pub fn new(world_has_gaps: bool) -> Self {
        Self { open: FxHashMap::default(), open_after_sweep: 0, world_has_gaps }
    }

    /// Takes those of all shards.
    pub fn learn(&mut self, news: impl Iterator<Item = News>) {
        for (key, (attendance, by_position)) in news.flat_map(|news| news.0) {
            let meeting = self.open.entry(key).or_default();
            meeting.add(attendance, by_position);
            if meeting.attendance.left >= meeting.attendance.size {
                self.open.remove(&key);
            }
        }
        if self.world_has_gaps && self.open.len() >= self.open_after_sweep + SWEEP_EVERY {
            self.open.retain(|_, it| {
                !std::mem::replace(&mut it.has_outlived_a_sweep, true) || it.attendance.left < it.attendance.came
            });
            self.open_after_sweep = self.open.len();
        }
    }

    pub fn needed(&self, seat: &Seat) -> Needed {
        let Some(Meeting { attendance, latest, unbroken, .. }) = self.open.get(&seat.key) else {
            return Needed::Unseen;
        };
        let (position, is_whole) = (seat.position, attendance.came >= attendance.size);
        let needed = match seat.pattern {
            Pattern::RootToAll if seat.is_root || !seat.has_root => return Needed::Nobody,
            Pattern::AllToRoot if !seat.is_root => return Needed::Nobody,
            Pattern::Prefix if position == 0 => return Needed::Nobody,
            Pattern::RootToAll => attendance.root,
            Pattern::AllToAll | Pattern::AllToRoot | Pattern::Loose => attendance.last.filter(|_| is_whole),
            Pattern::Prefix => latest.get(&(position - 1)).copied().filter(|_| position <= *unbroken),
            Pattern::Neighbours if self.world_has_gaps && !is_whole => None,
            Pattern::Neighbours => return latest.get(&position).copied().map_or(Needed::Nobody, Needed::Member),
        };
        needed.map_or(Needed::Unseen, Needed::Member)
    }
}
