//! OpenMP: which team a thread is in, and what it does there. Encoding is safe in a signal handler.
//!
//! A record is the number `delta << 4 | tag`, then the numbers below. `delta` is the ticks since the chunk's previous
//! record, or since the header's `first_tick`.
//!
//! | Tag | Record | Numbers |
//! |---|---|---|
//! | 0 | [`Event::Open`] | region |
//! | 1 | [`Event::Close`] | |
//! | 2 | [`Event::Join`] | region, opener |
//! | 3 | [`Event::Follow`] | region |
//! | 4 and up | [`Event::Switch`], by [`Activity`] | site, or 0 |
//!
//! A worker is in a team from its join until the opener's close, which only the opener's thread stream shows. So a reader
//! takes the threads' streams side by side, in the order of time. What is open at a pause is written at the thread's
//! first event after it, with its true time, so readers take the pauses out.
//!
//! # What is only counted
//!
//! Over the budget or the size limit, a thread's time goes to [`Measure`]s in place of records: while its activity is
//! [`Activity::Mixed`], and all through a team that has no open. Records and counts never overlap. Idle time is not
//! counted, since it is what remains. The counts' chunks have [`COUNTS_THREAD`] added to their thread.

use crate::wire::{MAX_NUMBER_BYTES, Malformed, Reader, Writer};

pub const MAX_RECORD_BYTES: usize = 3 * MAX_NUMBER_BYTES;
/// Keeps a thread's pages of counts apart from those that other sources keep for it.
pub const COUNTS_THREAD: u32 = 6 << 28;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, zerocopy::FromZeros)]
#[repr(u8)]
pub enum Activity {
    /// The region's body, or the rest of a task.
    #[default]
    Work,
    /// A task begins. It is work.
    Task,
    Barrier,
    /// Starting the team, or at the barrier that ends it.
    ForkOrJoin,
    /// A taskwait, or the end of a task group.
    Taskwait,
    Lock,
    /// A critical section, or an atomic one that needs a lock.
    Critical,
    Ordered,
    /// In a region of its own, to which the time belongs.
    Nested,
    /// Changing too fast to record.
    Mixed,
}

impl Activity {
    pub fn from_number(number: u64) -> Option<Self> {
        use Activity::*;
        [Work, Task, Barrier, ForkOrJoin, Taskwait, Lock, Critical, Ordered, Nested, Mixed]
            .get(number as usize)
            .copied()
    }

    /// What its time adds to. `None` for idle time.
    #[inline(always)]
    pub fn measure(self) -> Option<Measure> {
        match self {
            Self::Work | Self::Task => Some(Measure::WorkTicks),
            Self::Lock | Self::Critical | Self::Ordered => Some(Measure::LockTicks),
            Self::Nested => Some(Measure::NestedTicks),
            Self::Barrier | Self::ForkOrJoin | Self::Taskwait | Self::Mixed => None,
        }
    }
}

/// One thread's total for one region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// Teams that it opened.
    Calls,
    /// How long those lasted.
    Ticks,
    /// Teams that it was in, its own too.
    Teams,
    WorkTicks,
    LockTicks,
    NestedTicks,
    Tasks,
    /// Taskwaits among tiny tasks, for which no clock was read. Their time is in the work.
    UntimedWaits,
    /// Estimates of the time in the waits that read no clock. It is in the work too, whether recorded or counted.
    UntimedLockTicks,
    UntimedIdleTicks,
    /// Teams that it opened with no reading of the clock. Their times are scaled from the others.
    UntimedTeams,
}

impl Measure {
    pub const COUNT: usize = 11;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The thread opens a team and is in it, at [`Activity::ForkOrJoin`].
    Open {
        region: u32,
    },
    /// The newest team that this thread opened ends, for all of its threads.
    Close,
    /// The thread starts to work in the newest open team of that region and opener.
    Join {
        region: u32,
        opener: u32,
    },
    /// The thread works in teams of this region that are only counted. Only version 1 writes it, to tell whose stack the
    /// thread's samples continue.
    Follow {
        region: u32,
    },
    Switch {
        activity: Activity,
        site: u32,
    },
}

const FIRST_SWITCH: u64 = 4;

impl Event {
    #[inline(always)]
    pub fn write(self, delta: u64, writer: &mut Writer) {
        let (tag, first, second) = match self {
            Self::Open { region } => (0, Some(region), None),
            Self::Close => (1, None, None),
            Self::Join { region, opener } => (2, Some(region), Some(opener)),
            Self::Follow { region } => (3, Some(region), None),
            Self::Switch { activity, site } => (FIRST_SWITCH + activity as u64, Some(site), None),
        };
        writer.number(delta << 4 | tag);
        first.into_iter().chain(second).for_each(|number| writer.number(number.into()));
    }

    fn read(reader: &mut Reader) -> Result<(u64, Self), Malformed> {
        let head = reader.number()?;
        let mut id = || u32::try_from(reader.number()?).map_err(|_| Malformed);
        let event = match head & 0xf {
            0 => Self::Open { region: id()? },
            1 => Self::Close,
            2 => Self::Join { region: id()?, opener: id()? },
            3 => Self::Follow { region: id()? },
            tag => Self::Switch { activity: Activity::from_number(tag - FIRST_SWITCH).ok_or(Malformed)?, site: id()? },
        };
        Ok((head >> 4, event))
    }
}

/// Calls `visit` with the tick and event of each record of a chunk, up to the first malformed one.
pub fn decode(first_tick: u64, records: &[u8], mut visit: impl FnMut(u64, Event)) -> Result<(), Malformed> {
    let (mut tick, mut reader) = (first_tick, Reader::new(records));
    while !reader.is_empty() {
        let (delta, event) = Event::read(&mut reader)?;
        tick = tick.saturating_add(delta);
        visit(tick, event);
    }
    Ok(())
}

pub fn count(records: &[u8]) -> u64 {
    let mut count = 0;
    let _ = decode(0, records, |_, _| count += 1);
    count
}

/// The records of a chunk whose first tick is 0.
#[cfg(feature = "std")]
pub fn to_records(events: &[(u64, Event)]) -> Vec<u8> {
    crate::wire::to_vec(|writer| {
        let mut last_tick = 0;
        events.iter().for_each(|&(tick, event)| event.write(tick - std::mem::replace(&mut last_tick, tick), writer));
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_event_round_trips_and_a_cut_one_is_malformed() {
        let switches = (0..).map_while(Activity::from_number).map(|activity| Event::Switch { activity, site: 300 });
        let others = [Event::Open { region: 1 }, Event::Close, Event::Follow { region: u32::MAX }];
        let all = switches.chain(others).chain([Event::Join { region: 2, opener: 70_000 }]);
        let events: Vec<_> = (0..).map(|step| 1 << (3 * step)).zip(all.collect::<Vec<_>>()).collect();
        let (records, mut read) = (to_records(&events), Vec::new());
        decode(0, &records, |tick, event| read.push((tick, event))).unwrap();
        assert_eq!(read, events);
        assert_eq!(decode(0, &records[..records.len() - 1], |_, _| {}), Err(Malformed));
    }
}
