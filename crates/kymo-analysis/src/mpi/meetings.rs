//! The collectives that some member has come to, until all have left.

use kymo_format::mpi::Pattern;
use rustc_hash::FxHashMap;

use super::flights::Arrival;
use super::identities::Membership;

/// So many more open collectives prompt a search for those that will never be whole.
const SWEEP_EVERY: usize = 1 << 14;

/// One member's part in one collective.
#[derive(Clone, Copy)]
pub struct Seat {
    pub membership: Membership,
    pub ordinal: u64,
    pub pattern: Pattern,
    pub is_root: bool,
    /// False for the idle members of an intercommunicator, and where there is no root.
    pub has_root: bool,
}

impl Seat {
    fn key(&self) -> (u32, u64) {
        (self.membership.communicator, self.ordinal)
    }
}

/// Whom a member could not leave without.
pub enum Needed {
    Nobody,
    Member(Arrival),
    /// Some member that matters has not been seen.
    Unseen,
}

#[derive(Default)]
struct Meeting {
    size: u32,
    came: u32,
    left: u32,
    last: Option<Arrival>,
    root: Option<Arrival>,
    /// By position. In a prefix: the last of the members up to there. Among neighbours: the last that sends there.
    latest: Vec<Option<Arrival>>,
    /// How many of a prefix's first members have all come.
    unbroken: usize,
    has_outlived_a_sweep: bool,
}

fn keep_later(kept: &mut Option<Arrival>, arrival: Arrival) {
    if kept.is_none_or(|kept| kept.time < arrival.time) {
        *kept = Some(arrival);
    }
}

impl Meeting {
    fn note_at(&mut self, position: usize, arrival: Arrival) {
        self.latest.resize(self.size as usize, None);
        if let Some(kept) = self.latest.get_mut(position) {
            keep_later(kept, arrival);
        }
    }
}

#[derive(Default)]
pub struct Meetings {
    open: FxHashMap<(u32, u64), Meeting>,
    open_after_sweep: usize,
}

impl Meetings {
    pub fn come(&mut self, seat: &Seat, size: u32, arrival: Arrival) {
        let meeting = self.open.entry(seat.key()).or_insert_with(|| Meeting { size, ..Meeting::default() });
        meeting.came += 1;
        keep_later(&mut meeting.last, arrival);
        if seat.is_root {
            meeting.root = Some(arrival);
        }
        if seat.pattern == Pattern::Prefix {
            meeting.note_at(seat.membership.position as usize, arrival);
            while let Some(Some(_)) = meeting.latest.get(meeting.unbroken) {
                if let Some(before) = meeting.latest[..meeting.unbroken].last().copied().flatten() {
                    meeting.note_at(meeting.unbroken, before);
                }
                meeting.unbroken += 1;
            }
        }
    }

    /// The member in `seat` sends to its neighbour at `position`.
    pub fn contribute(&mut self, seat: &Seat, position: usize, arrival: Arrival) {
        if let Some(meeting) = self.open.get_mut(&seat.key()) {
            meeting.note_at(position, arrival);
        }
    }

    /// Where the world `has_gaps`, a member that has not been seen may have come all the same.
    pub fn needed(&self, seat: &Seat, has_gaps: bool) -> Needed {
        let Some(meeting) = self.open.get(&seat.key()) else { return Needed::Unseen };
        let (position, is_whole) = (seat.membership.position as usize, meeting.came >= meeting.size);
        let needed = match seat.pattern {
            Pattern::RootToAll if seat.is_root || !seat.has_root => return Needed::Nobody,
            Pattern::AllToRoot if !seat.is_root => return Needed::Nobody,
            Pattern::Prefix if position == 0 => return Needed::Nobody,
            Pattern::RootToAll => meeting.root,
            Pattern::AllToAll | Pattern::AllToRoot | Pattern::Loose => meeting.last.filter(|_| is_whole),
            Pattern::Prefix => meeting.latest[..meeting.unbroken].get(position - 1).copied().flatten(),
            Pattern::Neighbours if has_gaps && !is_whole => None,
            Pattern::Neighbours => {
                return meeting.latest.get(position).copied().flatten().map_or(Needed::Nobody, Needed::Member);
            }
        };
        needed.map_or(Needed::Unseen, Needed::Member)
    }

    pub fn leave(&mut self, seat: &Seat, has_gaps: bool) {
        if let Some(meeting) = self.open.get_mut(&seat.key()) {
            meeting.left += 1;
            if meeting.left >= meeting.size {
                self.open.remove(&seat.key());
            }
        }
        if has_gaps && self.open.len() >= self.open_after_sweep + SWEEP_EVERY {
            self.open.retain(|_, it| !std::mem::replace(&mut it.has_outlived_a_sweep, true) || it.left < it.came);
            self.open_after_sweep = self.open.len();
        }
    }
}
