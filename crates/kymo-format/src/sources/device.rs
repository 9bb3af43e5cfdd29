//! Accelerators: what the host asks of a device, and what the device does. Encoding is safe in a signal handler.
//!
//! A record is the number `delta << 2 | tag`, an [`Operation`]'s id, and the numbers below. `delta` is the ticks since
//! the chunk's previous record, or since the header's `first_tick`.
//!
//! | Tag | [`Moment`] | Numbers |
//! |---|---|---|
//! | 0 | `Open` | |
//! | 1, 2 | `Close`, `CloseInner` | measures |
//! | 3 | `Delivery` | `ago`, measures |
//!
//! [`Measures`] are a mask with a bit for each that is not 0, and then those.
//!
//! # What is only counted
//!
//! Over the budget or the size limit, an outermost operation and all that it causes go to counts in place of records.
//! An operation's name owns one id for each [`Measure`]. What begins in a pause is in neither.

mod operation;

use core::ops::{Index, IndexMut};

pub use operation::{Device, Kind, Operation};

use crate::wire::{Malformed, Reader, Writer};

/// What is missing, or had to be put right.
pub mod gap {
    /// An event whose description was null or too short to tell its kind.
    pub const UNREADABLE_EVENT: u32 = 1;
    /// A transfer or an allocation without a size.
    pub const NO_SIZE: u32 = 2;
    pub const END_WITHOUT_START: u32 = 3;
    pub const START_WITHOUT_END: u32 = 4;
    pub const UNKNOWN_FREE: u32 = 5;
    /// A construct ran on a device of libgomp's, whose plugin is not watched.
    pub const TRANSFERS_UNSEEN: u32 = 6;
    pub const NO_CUPTI: u32 = 7;
    /// The detail is its API version.
    pub const UNKNOWN_CUPTI: u32 = 8;
    /// The detail is its error number.
    pub const CUPTI_REFUSED: u32 = 9;
    /// The program or another tool had loaded it first.
    pub const CUPTI_TAKEN: u32 = 10;
    /// Records that CUPTI dropped, or delivered without times.
    pub const CUPTI_DROPPED: u32 = 11;
    /// Not 0 from CUPTI's start until it has delivered its last records.
    pub const CUPTI_UNFLUSHED: u32 = 12;
    /// kymo left CUPTI to a tool that the program loaded later.
    pub const CUPTI_YIELDED: u32 = 13;
    /// Buffers that CUPTI could not walk to their ends.
    pub const CUPTI_UNREADABLE: u32 = 14;
    /// CUPTI would not tell of some calls of the driver. The detail is its error number.
    pub const CUDA_CALLS_UNHEARD: u32 = 15;
    /// The program loaded the CUDA driver in a run without `--cuda`.
    pub const CUDA_NOT_REQUESTED: u32 = 16;
    /// The driver was told to load another tool in place of kymo's.
    pub const CUDA_OTHER_TOOL: u32 = 17;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// 0 for the end of a data region, which is counted where it begins.
    Count,
    Ticks,
    Bytes,
    /// Transfers of an array that the device had already held as it is.
    Repeats,
    RepeatedBytes,
    /// What the process holds on the device after an allocation or a free. From here on, counts keep the maximum.
    HeldBytes,
    Gangs,
    Workers,
    VectorLength,
}
pub const MEASURES: usize = 9;
/// The measures before this one are sums.
pub const FIRST_MAXIMUM: usize = Measure::HeldBytes as usize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub struct Measures(pub [u64; MEASURES]);

impl Measures {
    pub const ONCE: Self = Self([1, 0, 0, 0, 0, 0, 0, 0, 0]);

    #[inline(always)]
    pub fn with(mut self, measure: Measure, value: u64) -> Self {
        self[measure] = value;
        self
    }
}

impl Index<Measure> for Measures {
    type Output = u64;

    #[inline(always)]
    fn index(&self, measure: Measure) -> &u64 {
        &self.0[measure as usize]
    }
}

impl IndexMut<Measure> for Measures {
    #[inline(always)]
    fn index_mut(&mut self, measure: Measure) -> &mut u64 {
        &mut self.0[measure as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// An operation begins with no other open on the thread. It matters only if no `Close` follows.
    Open,
    /// That one ends, perhaps as another operation: a construct's device is certain only now.
    Close,
    /// One that it encloses ends.
    CloseInner,
    /// The thread learns of what a device began so many ticks ago.
    Delivery { ago: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub moment: Moment,
    pub operation: u32,
    pub measures: Measures,
}

impl Event {
    #[inline(always)]
    pub fn write(&self, delta: u64, writer: &mut Writer) {
        let (tag, ago) = match self.moment {
            Moment::Open => (0, None),
            Moment::Close => (1, None),
            Moment::CloseInner => (2, None),
            Moment::Delivery { ago } => (3, Some(ago)),
        };
        writer.number(delta << 2 | tag);
        writer.number(self.operation.into());
        if let Some(ago) = ago {
            writer.number(ago);
        }
        if self.moment != Moment::Open {
            writer.number(self.measures.0.iter().rfold(0, |mask, &value| mask << 1 | u64::from(value != 0)));
            self.measures.0.iter().filter(|&&value| value != 0).for_each(|&value| writer.number(value));
        }
    }

    fn read(reader: &mut Reader) -> Result<(u64, Self), Malformed> {
        let (head, operation) = (reader.number()?, reader.number()?.try_into().map_err(|_| Malformed)?);
        let moment = match head & 3 {
            0 => Moment::Open,
            1 => Moment::Close,
            2 => Moment::CloseInner,
            _ => Moment::Delivery { ago: reader.number()? },
        };
        let (mask, mut measures) = (if moment == Moment::Open { 0 } else { reader.number()? }, Measures::default());
        for bit in (0..u64::BITS - mask.leading_zeros()).filter(|bit| mask >> bit & 1 != 0) {
            let value = reader.number()?;
            if let Some(known) = measures.0.get_mut(bit as usize) {
                *known = value;
            }
        }
        Ok((head >> 2, Self { moment, operation, measures }))
    }
}

/// Calls `visit` with the tick and event of each record of a chunk, up to the first malformed one.
pub fn decode(mut tick: u64, records: &[u8], mut visit: impl FnMut(u64, &Event)) -> Result<(), Malformed> {
    let mut reader = Reader::new(records);
    while !reader.is_empty() {
        let (delta, event) = Event::read(&mut reader)?;
        tick = tick.saturating_add(delta);
        visit(tick, &event);
    }
    Ok(())
}

/// The operations that a chunk completes.
pub fn count(records: &[u8]) -> u64 {
    let mut operations = 0;
    let _ = decode(0, records, |_, event| operations += u64::from(event.moment != Moment::Open));
    operations
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_moment_round_trips_and_a_cut_one_is_malformed() {
        let full = Measures::ONCE.with(Measure::Bytes, u64::MAX).with(Measure::VectorLength, 32);
        let all = [
            (Moment::Open, Measures::default()),
            (Moment::CloseInner, full),
            (Moment::Close, Measures::default()),
            (Moment::Delivery { ago: 1 << 40 }, full),
        ];
        let events = all.map(|(moment, measures)| Event { moment, operation: 300, measures });
        let (records, mut read) =
            (crate::wire::to_vec(|writer| events.iter().for_each(|it| it.write(7, writer))), Vec::new());
        decode(100, &records, |tick, event| read.push((tick, *event))).unwrap();
        assert_eq!(read, [107, 114, 121, 128].into_iter().zip(events).collect::<Vec<_>>());
        assert_eq!(count(&records), 3);
        assert_eq!(decode(0, &records[..records.len() - 1], |_, _| {}), Err(Malformed));
    }
}
