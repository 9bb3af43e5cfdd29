//! Samples: a call stack, and the CPU time that it stands for. Encoding is safe in a signal handler.
//!
//! | Field | Holds |
//! |---|---|
//! | head | `periods << 2`, plus 2 if the period follows, plus 1 if the stack did not reach its root |
//! | period | nanoseconds; given in a chunk's first sample and when it changes |
//! | time | ticks since the previous sample, or since the header's `first_tick`; wraps |
//! | cost | what the thread's previous sample took to walk and store, in units of [`COST_TICKS`] |
//! | kept | how many frames, from the root, are those of the chunk's previous sample |
//! | added | how many frames follow, towards the leaf |
//! | frames | each `distance << 1`, plus 1 if a module id follows; else the module is the guess's |
//!
//! A frame is coded as its address's distance from a guess, doubled if forward and else doubled less one. The guess is
//! the frame that last followed the same caller in an earlier sample of the chunk, as kept in a table of [`GUESSES`]
//! places, and else the caller itself. A call site usually leads to one function, so most frames take a byte or two.

use crate::limits::{self, Refusal};
use crate::wire::{MAX_NUMBER_BYTES, Malformed, Reader, Writer};

/// The most frames stored. A deeper stack loses its middle to a [`Frame::ELIDED`].
pub const MAX_DEPTH: usize = limits::STACK_FRAMES.most;
/// Any sample fits in this.
pub const MAX_BYTES: usize = 6 * MAX_NUMBER_BYTES + MAX_DEPTH * MAX_FRAME_BYTES;
/// A distance of 50 bits, and a module id.
const MAX_FRAME_BYTES: usize = 8 + 3;
pub const COST_TICKS: u64 = 64;
pub const GUESSES: usize = 512;

/// An instruction: the one interrupted, or a call, which is one byte before its return address.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    zerocopy::FromBytes,
    zerocopy::IntoBytes,
    zerocopy::Immutable,
)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
#[repr(transparent)]
pub struct Frame(u64);

impl Frame {
    const ADDRESS_BITS: u32 = 48;
    /// The module of code that no file holds. Its addresses are the process's own.
    pub const NO_MODULE: u16 = 0;
    pub const ELIDED: Self = Self::new(u16::MAX, 0);

    /// `address` is as the ELF file has it, not as mapped.
    #[inline]
    pub const fn new(module: u16, address: u64) -> Self {
        Self((module as u64) << Self::ADDRESS_BITS | address & ((1 << Self::ADDRESS_BITS) - 1))
    }

    pub fn from_le_bytes(bytes: [u8; 8]) -> Self {
        Self(u64::from_le_bytes(bytes))
    }

    #[inline]
    pub fn module(self) -> u16 {
        (self.0 >> Self::ADDRESS_BITS) as u16
    }

    #[inline]
    pub fn address(self) -> u64 {
        self.0 & ((1 << Self::ADDRESS_BITS) - 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample<'a> {
    pub tick: u64,
    /// More than one where the signal source is coarser than the period.
    pub periods: u64,
    pub period_ns: u64,
    pub reached_root: bool,
    pub previous_cost_ticks: u64,
    /// Root first.
    pub stack: &'a [Frame],
}

impl Sample<'_> {
    pub fn weight_ns(&self) -> u64 {
        self.periods.saturating_mul(self.period_ns)
    }
}

/// The previous sample of a chunk, which the next is coded against.
#[derive(zerocopy::FromZeros)]
pub struct Context {
    tick: u64,
    period_ns: u64,
    depth: usize,
    stack: [Frame; MAX_DEPTH],
    guesses: Guesses,
}

#[derive(zerocopy::FromZeros)]
struct Guesses([Frame; GUESSES]);

impl Guesses {
    fn place(caller: Frame) -> usize {
        (crate::scatter(caller.0) >> 32) as usize % GUESSES
    }

    fn after(&self, caller: Frame) -> Frame {
        Some(self.0[Self::place(caller)]).filter(|&guess| guess != Frame::default()).unwrap_or(caller)
    }

    fn learn(&mut self, mut caller: Frame, added: &[Frame]) {
        for &frame in added {
            self.0[Self::place(core::mem::replace(&mut caller, frame))] = frame;
        }
    }
}

impl Context {
    pub fn new(first_tick: u64) -> Self {
        Self {
            tick: first_tick,
            period_ns: 0,
            depth: 0,
            stack: [Frame::default(); MAX_DEPTH],
            guesses: Guesses([Frame::default(); GUESSES]),
        }
    }

    pub fn start_chunk(&mut self, first_tick: u64) {
        (self.tick, self.period_ns, self.depth) = (first_tick, 0, 0);
        self.guesses.0.fill(Frame::default());
    }

    /// Returns the bytes used. If the sample does not fit, nothing changes.
    pub fn encode(&mut self, sample: &Sample, buffer: &mut [u8]) -> Option<usize> {
        let previous = self.stack.get(..self.depth)?;
        let kept = previous.iter().zip(sample.stack).take_while(|(old, new)| old == new).count();
        let (shared, added) = sample.stack.split_at_checked(kept)?;
        let new_period = sample.period_ns != self.period_ns;

        let mut writer = Writer::new(buffer);
        writer.number(sample.periods << 2 | u64::from(new_period) << 1 | u64::from(!sample.reached_root));
        if new_period {
            writer.number(sample.period_ns);
        }
        writer.number(sample.tick.wrapping_sub(self.tick));
        writer.number(sample.previous_cost_ticks.saturating_add(COST_TICKS / 2) / COST_TICKS);
        writer.number(kept as u64);
        writer.number(added.len() as u64);
        let last_kept = shared.last().copied().unwrap_or_default();
        let mut caller = last_kept;
        for &frame in added {
            let guess = self.guesses.after(core::mem::replace(&mut caller, frame));
            let distance = frame.address() as i64 - guess.address() as i64;
            writer.number(((distance << 1 ^ distance >> 63) as u64) << 1 | u64::from(frame.module() != guess.module()));
            if frame.module() != guess.module() {
                writer.number(frame.module().into());
            }
        }
        let length = writer.finish()?;

        self.guesses.learn(last_kept, added);
        self.stack.get_mut(kept..sample.stack.len())?.copy_from_slice(added);
        (self.tick, self.period_ns, self.depth) = (sample.tick, sample.period_ns, sample.stack.len());
        Some(length)
    }

    /// Calls `visit` with each sample of a chunk, and how many of its frames are the previous sample's.
    pub fn decode(
        &mut self,
        first_tick: u64,
        records: &[u8],
        mut visit: impl FnMut(&Sample, usize),
    ) -> Result<(), Refusal> {
        self.start_chunk(first_tick);
        let mut reader = Reader::new(records);
        while !reader.is_empty() {
            let head = reader.number()?;
            if head & 2 != 0 {
                self.period_ns = reader.number()?;
            }
            self.tick = self.tick.wrapping_add(reader.number()?);
            let previous_cost_ticks = reader.number()?.saturating_mul(COST_TICKS);
            let kept = reader.number()? as usize;
            if kept > self.depth {
                return Err(Refusal::Malformed);
            }
            self.depth = limits::STACK_FRAMES.check(reader.number()?.saturating_add(kept as u64))?;
            let stack = self.stack.get_mut(..self.depth).ok_or(Malformed)?;
            let (shared, added) = stack.split_at_mut(kept);
            let last_kept = shared.last().copied().unwrap_or_default();
            let mut caller = last_kept;
            for frame in added.iter_mut() {
                let (guess, code) = (self.guesses.after(caller), reader.number()?);
                let module =
                    if code & 1 == 0 { guess.module() } else { reader.number()?.try_into().map_err(|_| Malformed)? };
                let distance = (code >> 2) as i64 ^ -((code >> 1 & 1) as i64);
                *frame = Frame::new(module, guess.address().wrapping_add_signed(distance));
                caller = *frame;
            }
            self.guesses.learn(last_kept, added);
            let (tick, period_ns, periods, reached_root) = (self.tick, self.period_ns, head >> 2, head & 1 == 0);
            visit(&Sample { tick, periods, period_ns, reached_root, previous_cost_ticks, stack }, kept);
        }
        Ok(())
    }
}

/// How many samples a chunk holds, without the room that decoding them takes.
pub fn count(records: &[u8]) -> u64 {
    let mut reader = Reader::new(records);
    let mut skip_sample = || {
        let fields_before_added = if reader.number()? & 2 != 0 { 4 } else { 3 };
        (0..fields_before_added).try_for_each(|_| reader.number().map(drop))?;
        (0..reader.number()?)
            .try_for_each(|_| if reader.number()? & 1 != 0 { reader.number().map(drop) } else { Ok(()) })
    };
    core::iter::from_fn(|| skip_sample().ok()).count() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_samples_round_trip() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut encoder, mut records, mut written) = (Context::new(100), Vec::new(), Vec::new());
        let mut stack = Vec::new();
        for _ in 0..500 {
            stack.truncate(random.usize(..=stack.len()));
            stack.extend((0..random.usize(..40)).map(|_| Frame::new(random.u16(..3), random.u64(..))));
            let sample = Sample {
                tick: random.u64(..),
                periods: random.u64(1..50),
                period_ns: random.u64(1..3),
                reached_root: random.bool(),
                previous_cost_ticks: random.u64(..999) * COST_TICKS,
                stack: &stack,
            };
            assert_eq!(encoder.encode(&sample, &mut [0; 3]), None);
            let mut buffer = [0; MAX_BYTES];
            let length = encoder.encode(&sample, &mut buffer).unwrap();
            records.extend(&buffer[..length]);
            written.push(format!("{sample:?}"));
        }
        let mut read = Vec::new();
        Context::new(0).decode(100, &records, |sample, _| read.push(format!("{sample:?}"))).unwrap();
        assert_eq!(read, written);
        assert_eq!(count(&records), 500);
    }

    #[test]
    fn the_largest_sample_fits_its_bound() {
        let stack: Vec<_> =
            (0..MAX_DEPTH as u16).map(|index| Frame::new(u16::MAX - index, u64::MAX * u64::from(index % 2))).collect();
        let big = u64::MAX;
        let sample = Sample {
            tick: big,
            periods: big,
            period_ns: big,
            reached_root: true,
            previous_cost_ticks: big,
            stack: &stack,
        };
        assert!(Context::new(0).encode(&sample, &mut [0; MAX_BYTES]).is_some());
    }

    #[test]
    fn impossible_depths_are_refused() {
        let decode = |records: &[u8]| Context::new(0).decode(0, records, |_, _| panic!("no sample is valid"));
        assert_eq!(decode(&[4, 0, 0, 1, 0]), Err(Refusal::Malformed));
        assert_eq!(decode(&[4, 0, 0, 0, 0x81, 0x08]), Err(Refusal::Past(&limits::STACK_FRAMES)));
    }
}
