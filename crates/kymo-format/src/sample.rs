//! Samples: a call stack, and how much of a metric it stands for. Encoding is safe in a signal handler.
//!
//! The chunk's header names the [`Metric`](crate::fact::Metric), so a thread has one thread stream for each. Blocked time
//! is the exception: the helper samples it for all threads, into one stream.
//!
//! | Field | Holds |
//! |---|---|
//! | head | `added << 4`, plus 8 if `changes` follows, 4 if `period` does, 2 if `periods` does, and 1 if the stack did not reach its root |
//! | changes | a bit for each word of the [`Situation`] that has changed, and then those words. All are 0 at the start of a chunk. |
//! | period | in the metric's unit; 0 at the start of a chunk, and given when it changes |
//! | periods | given unless it is 1 |
//! | time | ticks since the previous sample, or since the header's `first_tick`; wraps |
//! | cost | what the thread's previous sample took to walk and store, in units of [`COST_TICKS`] |
//! | stack | an id, and then `added` frames; see [`crate::stack`] |

use zerocopy::FromZeros;

use crate::limits::Refusal;
use crate::situation::{self, Situation};
use crate::stack::{self, Frame, Interned, MAX_DEPTH, MAX_FRAME_BYTES, StackTable};
use crate::wire::{MAX_NUMBER_BYTES, Malformed, Reader, Writer};

/// Any sample fits in this.
pub const MAX_BYTES: usize = (7 + situation::WORDS) * MAX_NUMBER_BYTES + MAX_DEPTH * MAX_FRAME_BYTES;
/// Some 20 ns, which makes the usual cost one byte.
pub const COST_TICKS: u64 = 64;

const IS_INCOMPLETE: u64 = 1;
const HAS_PERIODS: u64 = 2;
const HAS_PERIOD: u64 = 4;
const HAS_CHANGES: u64 = 8;
const FLAG_BITS: u32 = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample<'a> {
    pub tick: u64,
    /// More than one where the signal source is coarser than the period.
    pub periods: u64,
    /// How much of the metric lies between two samples.
    pub period: u64,
    pub reached_root: bool,
    pub situation: Situation,
    pub previous_cost_ticks: u64,
    /// Root first.
    pub stack: &'a [Frame],
}

impl Sample<'_> {
    /// In the metric's unit.
    pub fn weight(&self) -> u64 {
        self.periods.saturating_mul(self.period)
    }
}

/// What a chunk's samples so far have established, which the next is coded against.
#[derive(FromZeros)]
pub struct Context {
    tick: u64,
    period: u64,
    situation: [u32; situation::WORDS],
    stacks: StackTable,
}

impl Context {
    pub fn new(first_tick: u64) -> Self {
        Self { tick: first_tick, period: 0, situation: <_>::default(), stacks: StackTable::new_zeroed() }
    }

    pub fn start_chunk(&mut self, first_tick: u64) {
        (self.tick, self.period, self.situation) = (first_tick, 0, <_>::default());
        self.stacks.clear();
    }

    /// Returns the bytes used. If the sample does not fit, the chunk is over: [`Self::start_chunk`] must come next.
    pub fn encode(&mut self, sample: &Sample, buffer: &mut [u8]) -> Option<usize> {
        let (added, mut writer) = (self.stacks.look_up(sample.stack), Writer::new(buffer));
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        let words = sample.situation.to_words();
        let changed = || (0..).zip(words).zip(self.situation).filter(|((_, new), old)| new != old).map(|(new, _)| new);
        let flags = flag(!sample.reached_root, IS_INCOMPLETE)
            | flag(sample.periods != 1, HAS_PERIODS)
            | flag(sample.period != self.period, HAS_PERIOD)
            | flag(words != self.situation, HAS_CHANGES);
        writer.number((added.len() as u64) << FLAG_BITS | flags);
        if flags & HAS_CHANGES != 0 {
            writer.number(changed().map(|(index, _)| 1 << index).sum());
            changed().for_each(|(_, word)| writer.number(word.into()));
        }
        if flags & HAS_PERIOD != 0 {
            writer.number(sample.period);
        }
        if flags & HAS_PERIODS != 0 {
            writer.number(sample.periods);
        }
        writer.number(sample.tick.wrapping_sub(self.tick));
        writer.number(sample.previous_cost_ticks.saturating_add(COST_TICKS / 2) / COST_TICKS);
        self.stacks.write(added, &mut writer);
        (self.tick, self.period, self.situation) = (sample.tick, sample.period, words);
        writer.finish()
    }

    /// Calls `visit` with each sample of a chunk.
    pub fn decode(
        &mut self,
        first_tick: u64,
        records: &[u8],
        mut visit: impl FnMut(&Sample, Interned),
    ) -> Result<(), Refusal> {
        self.decode_while(first_tick, records, |sample, stack| {
            visit(sample, stack);
            true
        })
    }

    /// The same for as long as `visit` returns true.
    pub fn decode_while(
        &mut self,
        first_tick: u64,
        records: &[u8],
        mut visit: impl FnMut(&Sample, Interned) -> bool,
    ) -> Result<(), Refusal> {
        self.start_chunk(first_tick);
        let mut reader = Reader::new(records);
        while !reader.is_empty() {
            let head = reader.number()?;
            if head & HAS_CHANGES != 0 {
                let changes = read_changes(&mut reader)?;
                for (_, word) in (0..).zip(&mut self.situation).filter(|(index, _)| changes >> index & 1 != 0) {
                    *word = reader.number()?.try_into().map_err(|_| Malformed)?;
                }
            }
            if head & HAS_PERIOD != 0 {
                self.period = reader.number()?;
            }
            let periods = if head & HAS_PERIODS != 0 { reader.number()? } else { 1 };
            self.tick = self.tick.wrapping_add(reader.number()?);
            let previous_cost_ticks = reader.number()?.saturating_mul(COST_TICKS);
            let interned = self.stacks.read(head >> FLAG_BITS, &mut reader)?;
            let (tick, period, reached_root) = (self.tick, self.period, head & IS_INCOMPLETE == 0);
            let (situation, stack) = (Situation::from_words(self.situation), self.stacks.frames());
            let sample = Sample { tick, periods, period, reached_root, situation, previous_cost_ticks, stack };
            if !visit(&sample, interned) {
                break;
            }
        }
        Ok(())
    }
}

fn read_changes(reader: &mut Reader) -> Result<u64, Malformed> {
    Some(reader.number()?).filter(|changes| changes >> situation::WORDS == 0).ok_or(Malformed)
}

/// The records of one chunk, whose first tick is given.
#[cfg(feature = "std")]
pub struct Records {
    context: Context,
    buffer: [u8; MAX_BYTES],
    pub bytes: Vec<u8>,
}

#[cfg(feature = "std")]
impl Records {
    pub fn new(first_tick: u64) -> Self {
        Self { context: Context::new(first_tick), buffer: [0; MAX_BYTES], bytes: Vec::new() }
    }

    /// Its stack must be no deeper than [`MAX_DEPTH`].
    pub fn push(&mut self, sample: &Sample) {
        let length = self.context.encode(sample, &mut self.buffer).expect("any sample fits in MAX_BYTES");
        self.bytes.extend(&self.buffer[..length]);
    }
}

/// How many samples a chunk holds, without the room that decoding them takes.
pub fn count(records: &[u8]) -> u64 {
    let mut reader = Reader::new(records);
    let mut skip_sample = || -> Result<(), Malformed> {
        let head = reader.number()?;
        let changes = if head & HAS_CHANGES != 0 { read_changes(&mut reader)? } else { 0 };
        let numbers_before_frames = 3 + changes.count_ones() + (head & (HAS_PERIOD | HAS_PERIODS)).count_ones();
        (0..numbers_before_frames).try_for_each(|_| reader.number().map(drop))?;
        stack::skip_frames(head >> FLAG_BITS, &mut reader)
    };
    core::iter::from_fn(|| skip_sample().ok()).count() as u64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits;

    fn plain(tick: u64, stack: &[Frame]) -> Sample<'_> {
        Sample { tick, periods: 1, period: 1, reached_root: true, stack, ..Sample::default() }
    }

    /// Old stacks come back among the new ones, which are enough to fill the table many times.
    #[test]
    fn random_samples_round_trip() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut records, mut written, mut stacks) = (Records::new(100), Vec::new(), vec![Vec::new()]);
        for _ in 0..2000 {
            let mut stack = stacks[stacks.len() - random.usize(1..=stacks.len().min(20))].clone();
            if random.bool() {
                stack.truncate(random.usize(..=stack.len()));
                stack.extend((0..random.usize(..40)).map(|_| Frame::new(random.u16(..3), random.u64(..))));
            }
            let sample = Sample {
                tick: random.u64(..),
                periods: random.u64(..4),
                period: random.u64(1..3),
                reached_root: random.bool(),
                situation: Situation::from_words(core::array::from_fn(|_| random.u32(..3))),
                previous_cost_ticks: random.u64(..999) * COST_TICKS,
                stack: &stack,
            };
            records.push(&sample);
            written.push(format!("{sample:?}"));
            stacks.push(stack);
        }
        let (mut read, mut by_id) = (Vec::new(), std::collections::HashMap::new());
        let decoded = Context::new(0).decode(100, &records.bytes, |sample, Interned { id, kept }| {
            assert_eq!(by_id.entry(id).or_insert(sample.stack.to_vec()), sample.stack);
            assert_eq!(sample.stack[..kept], stacks[read.len()][..kept]);
            read.push(format!("{sample:?}"));
        });
        assert_eq!((decoded, read, count(&records.bytes)), (Ok(()), written, 2000));
    }

    #[test]
    fn a_stack_that_the_chunk_has_seen_costs_only_its_id() {
        let [one, other] = [1, 2].map(|module| Vec::from_iter((0..50).map(|step| Frame::new(module, step << 20))));
        let mut records = Records::new(0);
        [&one, &other].into_iter().for_each(|stack| records.push(&plain(0, stack)));
        let defined = records.bytes.len();
        records.push(&plain(0, &one));
        assert_eq!(records.bytes[defined..], [0, 0, 0, 50]);
    }

    #[test]
    fn the_largest_sample_fits_its_bound() {
        let stack: Vec<_> =
            (0..MAX_DEPTH as u16).map(|index| Frame::new(u16::MAX - index, u64::MAX * u64::from(index % 2))).collect();
        let big = u64::MAX;
        let sample = Sample {
            tick: big,
            periods: big,
            period: big,
            reached_root: true,
            situation: Situation::from_words([u32::MAX; _]),
            previous_cost_ticks: big,
            stack: &stack,
        };
        assert!(Context::new(0).encode(&sample, &mut [0; MAX_BYTES]).is_some());
    }

    #[test]
    fn undefined_ids_and_impossible_depths_are_refused() {
        let decode = |records: &[u8]| Context::new(0).decode(0, records, |_, _| panic!("no sample is valid"));
        assert_eq!(decode(&[0, 0, 0, 1]), Err(Refusal::Malformed));
        assert_eq!(decode(&[0x90, 0x80, 0x01, 0, 0, 0]), Err(Refusal::Past(&limits::STACK_FRAMES)));
    }
}
