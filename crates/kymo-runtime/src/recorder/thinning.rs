//! Stores a chunk of samples in the room that it has earned, by keeping some of them with greater weights.
//!
//! The samples are sorted by stack, root first, and one is kept at every step of their running weight. So each subtree of
//! the call tree keeps its weight to within one step, where a random choice would be off by the root of their number. A
//! sample that is kept is a real one, with its own time, so ranges of time and blame work as before.
//!
//! Nothing that is stored is ever rewritten. The slot is emptied only after the thinned chunk has been appended, so a kill
//! or a full disk at any moment leaves one of the two.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kymo_format::chunk::{Codec, Header, MetricId};
use kymo_format::live::Losses;
use kymo_format::sample::{self, Sample};
use kymo_format::situation::Situation;
use kymo_format::stack::Frame;
use rustix::io::Errno;

use super::Image;
use super::room::{CHUNK_BYTES, Use};
use super::stream::LossCause;
use super::thread_state::Exclusive;
use crate::os::list::List;
use crate::os::pool::Pool;
use crate::os::stack;

/// A chunk repeats the stacks that it uses, so one of fewer bytes would hold little else.
const LEAST_BYTES: u64 = 512;
/// A chunk with more holds too much of its thread's time for another thread to stand for it.
const BRIEF_RECORD_BYTES: usize = 8 << 10;
const USUAL_FRAME_BYTES: u64 = 4;
/// A stack loses its recursion if it is deeper than this, and the room would not hold [`FEW_STACKS`] like it.
const SHALLOW_FRAMES: u64 = 64;
const FEW_STACKS: u64 = 16;
/// Where there is no pace to go by, blocked time may take this part of the room.
const BLOCKED_PARTS: u64 = 8;

static THINNERS: Pool<Exclusive<Thinner>> = Pool::new();

/// The samples of brief threads that had no room. The next such thread that has some stands for them.
#[derive(Default)]
pub struct PassedOver {
    weight: AtomicU64,
    samples: AtomicU64,
}

impl Image {
    /// At the image's end, for those that no thread has stood for.
    pub fn count_passed_over_as_lost(&self) {
        if let samples @ 1.. = self.passed_over.samples.swap(0, Relaxed) {
            self.live.count_loss(super::live_file::Loss::Samples, samples, LossCause(Losses::OVER_MAX_SIZE));
        }
    }
}

/// Appends a chunk that will not grow any more.
pub fn append(image: &Image, header: &Header, records: &[u8]) -> Result<(), LossCause> {
    let (room, passed_over) = (&image.room, &image.passed_over);
    let (earned_bytes, bytes_left) = (earned_bytes(image, header), room.bytes_left().saturating_sub(CHUNK_BYTES));
    let room_use = use_of(header);
    let store = |header: &Header, records: &[u8]| {
        image.append(header, records).map(|()| image.spend_on_chunk(room_use, records.len() as u64))
    };
    if records.len() as u64 <= earned_bytes.min(bytes_left) {
        return store(header, records);
    }
    let thin = |thinner: &mut Thinner| {
        let interruption_ticks =
            image.cost.interruption_ns.load(Relaxed) * image.clock.frequency_so_far() / 1_000_000_000;
        let most_frames = SHALLOW_FRAMES.max(earned_bytes / (FEW_STACKS * USUAL_FRAME_BYTES)) as usize;
        let weight = thinner.read(header.first_tick, records, interruption_ticks, most_frames).ok_or(Errno::NOMEM)?;
        let mut more_weight = 0;
        let deepest = thinner.stacks.iter().map(|stack| stack.frames().len() as u64).max().unwrap_or(0);
        let one_sample_bytes = (deepest + 8) * USUAL_FRAME_BYTES;
        let is_brief = header.metric == MetricId::CPU
            && earned_bytes < LEAST_BYTES
            && records.len() < BRIEF_RECORD_BYTES
            && !image.has_ended();
        let most_bytes = earned_bytes.max(one_sample_bytes).max(if is_brief { LEAST_BYTES } else { 0 }).min(bytes_left);
        if is_brief && !image.admits(Use::Samples) && room.bytes_left() > 0 {
            passed_over.weight.fetch_add(weight, Relaxed);
            passed_over.samples.fetch_add(thinner.samples.len() as u64, Relaxed);
            return Ok(());
        } else if is_brief {
            more_weight = passed_over.weight.swap(0, Relaxed);
            passed_over.samples.store(0, Relaxed);
        }
        let thinned =
            thinner.thin(header.first_tick, more_weight, most_bytes as usize, kymo_format::scatter(image.now()));
        store(&Header { codec: Codec::THINNED, ..*header }, thinned.ok_or(LossCause(Losses::OVER_MAX_SIZE))?)
    };
    let thinner = THINNERS.take().ok_or(Errno::NOMEM)?;
    let result = stack::on_spare(|| thinner.with(thin));
    // SAFETY: taken above, and no longer borrowed.
    unsafe { THINNERS.give_back(thinner) };
    result.flatten().unwrap_or(Err(Errno::NOMEM.into()))
}

fn use_of(header: &Header) -> Use {
    if header.metric == MetricId::BLOCKED { Use::Blocked } else { Use::Samples }
}

/// This stream's part of what samples may take in the time since the chunk began.
fn earned_bytes(image: &Image, header: &Header) -> u64 {
    let (room, age_us) = (&image.room, image.age_us());
    let is_blocked_time = header.metric == MetricId::BLOCKED;
    if image.has_ended() && is_blocked_time {
        return (room.bytes_left() / BLOCKED_PARTS).saturating_sub(CHUNK_BYTES);
    } else if image.has_ended() {
        // No doubling is left to save for, and each thread has one open chunk.
        let threads = room.sampled_threads.fetch_update(Relaxed, Relaxed, |threads| threads.checked_sub(1));
        return (room.bytes_left() / u64::from(threads.unwrap_or(1))).saturating_sub(CHUNK_BYTES);
    }
    let Some(pace) = room.pace(use_of(header), age_us) else {
        // A chunk that crosses into the paced part takes about one doubling's share of that.
        let bytes = room.unpaced_bytes_left().max(room.bytes_left() / 16);
        return if is_blocked_time { bytes / BLOCKED_PARTS } else { bytes };
    };
    let span_us = image.now().saturating_sub(header.first_tick) as f64 * 1e6 / image.clock.frequency_so_far() as f64;
    // The pace is inverse to the age, so it was faster in the middle of the span.
    let mean_pace = pace * age_us as f64 / (age_us as f64 - span_us / 2.0).max(age_us as f64 / 2.0);
    let streams = if is_blocked_time { 1 } else { room.sampled_threads.load(Relaxed).max(1) };
    (mean_pace * span_us) as u64 / u64::from(streams)
}

#[derive(Clone, Copy)]
struct ReadSample {
    tick: u64,
    weight: u64,
    /// Its place in the chunk.
    index: u32,
    situation: Situation,
    /// An index into the stacks.
    stack: u32,
    reached_root: bool,
    /// How many steps fall on it.
    steps: u64,
    step_weight: u64,
}

#[derive(Clone, Copy, Default)]
struct ReadStack {
    /// Where its frames are, unless no sample has this id.
    start: u32,
    end: u32,
    /// Its place when the stacks are sorted.
    rank: u32,
}

impl ReadStack {
    fn frames(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Elides the frames that repeat an outer one. The leaf stays, so every function keeps its self and total time.
fn push_without_recursion(frames: &mut List<Frame>, stack: &[Frame]) -> Option<()> {
    let (start, (&leaf, callers)) = (frames.len(), stack.split_last()?);
    for &frame in callers {
        if !frames.get(start..)?.contains(&frame) {
            frames.push(frame)?;
        } else if frames.last() != Some(&Frame::ELIDED) {
            frames.push(Frame::ELIDED)?;
        }
    }
    frames.push(leaf)
}

#[derive(zerocopy::FromZeros)]
struct Thinner {
    context: sample::Context,
    samples: List<ReadSample>,
    /// By their ids in the chunk.
    stacks: List<ReadStack>,
    sorted_stacks: List<u32>,
    frames: List<Frame>,
    cost_ticks: u64,
    interruption_ticks: u64,
    thinned: List<u8>,
}

impl Thinner {
    /// Returns the samples' weight. `None` without memory.
    fn read(&mut self, first_tick: u64, records: &[u8], interruption_ticks: u64, most_frames: usize) -> Option<u64> {
        let Self { context, samples, stacks, sorted_stacks, frames, cost_ticks, .. } = self;
        samples.truncate(0);
        stacks.truncate(0);
        sorted_stacks.truncate(0);
        frames.truncate(0);
        (*cost_ticks, self.interruption_ticks) = (0, interruption_ticks);
        let mut add = |sample: &Sample, id: usize| {
            stacks.lengthen(id + 1)?;
            let stack = stacks.get_mut(id)?;
            if stack.end == 0 {
                stack.start = frames.len() as u32;
                match sample.stack.len() > most_frames {
                    true => push_without_recursion(frames, sample.stack)?,
                    false => sample.stack.iter().try_for_each(|&frame| frames.push(frame))?,
                }
                stack.end = frames.len() as u32;
                sorted_stacks.push(id as u32)?;
            }
            *cost_ticks = cost_ticks.saturating_add(sample.previous_cost_ticks);
            let &Sample { tick, situation, reached_root, .. } = sample;
            let (weight, index, stack) = (sample.weight(), samples.len() as u32, id as u32);
            samples.push(ReadSample { tick, weight, index, situation, stack, reached_root, steps: 0, step_weight: 0 })
        };
        let mut has_memory = true;
        // The slot may have been overwritten. What can still be read is kept.
        let _ = context.decode_while(first_tick, records, |sample, stack| {
            has_memory = add(sample, stack.id).is_some();
            has_memory
        });
        sorted_stacks.sort_unstable_by_key(|&id| stacks.get(id as usize).and_then(|stack| frames.get(stack.frames())));
        for (rank, &id) in (0..).zip(sorted_stacks.iter()) {
            stacks.get_mut(id as usize)?.rank = rank;
        }
        has_memory.then(|| samples.iter().fold(0, |sum: u64, sample| sum.saturating_add(sample.weight)))
    }

    /// Records of at most `most_bytes` that weigh `more_weight` more than those read. `None` if not even one fits.
    fn thin(&mut self, first_tick: u64, more_weight: u64, most_bytes: usize, random: u64) -> Option<&[u8]> {
        /// A sample with a known stack takes about this much.
        const LEAST_SAMPLE_BYTES: usize = 6;
        let mut steps = self.samples.len().min(most_bytes / LEAST_SAMPLE_BYTES) as u64;
        while steps > 0 {
            self.choose(steps, more_weight, random);
            let length = self.encode(first_tick)?;
            if length <= most_bytes {
                return self.thinned.get(..length);
            }
            steps = (steps * most_bytes as u64 / length as u64).min(steps - steps.div_ceil(16));
        }
        None
    }

    /// Leaves the samples in the order of time. Threads that share the stream get steps by their numbers of samples, so that
    /// the long sleeps of idle ones do not take them all.
    fn choose(&mut self, all_steps: u64, more_weight: u64, random: u64) {
        let Self { samples, stacks, .. } = self;
        samples.sort_unstable_by_key(|it| {
            let Situation { thread, is_in_kernel, region, awaited_lock, .. } = it.situation;
            let rank = stacks.get(it.stack as usize).map(|stack| stack.rank);
            (thread, is_in_kernel, region, rank, awaited_lock, it.index)
        });
        let (count, mut earlier) = (samples.len().max(1) as u64, 0);
        for of_thread in samples.chunk_by_mut(|a, b| a.situation.thread == b.situation.thread) {
            let steps = (earlier + of_thread.len() as u64) * all_steps / count - earlier * all_steps / count;
            earlier += of_thread.len() as u64;
            let whole = of_thread.iter().map(|sample| u128::from(sample.weight)).sum::<u128>().max(1);
            let step_weight = (whole as u64).saturating_add(more_weight) / steps.max(1);
            let (mut position, mut passed) = ((u128::from(random >> 32) * whole) >> 32, 0);
            for sample in of_thread {
                position += u128::from(sample.weight) * u128::from(steps);
                (sample.steps, sample.step_weight) = ((position / whole) as u64 - passed, step_weight);
                passed += sample.steps;
            }
        }
        samples.sort_unstable_by_key(|sample| sample.index);
    }

    /// Returns the length. The chosen samples also carry what the others cost.
    fn encode(&mut self, first_tick: u64) -> Option<usize> {
        let chosen = || self.samples.iter().filter(|sample| sample.steps > 0);
        let (count, mut length) = (chosen().count() as u64, 0);
        let cost_ticks = self.cost_ticks + (self.samples.len() as u64 - count) * self.interruption_ticks;
        self.context.start_chunk(first_tick);
        for &ReadSample { tick, weight, mut situation, stack, reached_root, steps, step_weight, .. } in chosen() {
            let (periods, period) = (steps, step_weight);
            let growth = periods as f64 * period as f64 / weight.max(1) as f64;
            situation.sleeps = (f64::from(situation.sleeps) * growth + 0.5) as u32;
            let stack = self.frames.get(self.stacks.get(stack as usize)?.frames())?;
            let previous_cost_ticks = cost_ticks / count;
            self.thinned.lengthen(length + sample::MAX_BYTES)?;
            let sample = Sample { tick, periods, period, reached_root, situation, previous_cost_ticks, stack };
            length += self.context.encode(&sample, self.thinned.get_mut(length..)?)?;
        }
        Some(length)
    }
}

#[cfg(test)]
mod tests {
    use kymo_format::sample::Records;
    use zerocopy::FromZeros;

    use super::*;

    /// The weight of each of the callees of the root, and of each tenth of the time.
    fn weights(records: &[u8]) -> ([u64; 6], [u64; 10]) {
        let (mut by_callee, mut by_tenth) = ([0; 6], [0; 10]);
        let add = |sample: &Sample, _| {
            by_callee[sample.stack[1].address() as usize] += sample.weight();
            by_tenth[sample.tick as usize / 800_000] += sample.weight();
        };
        sample::Context::new(0).decode(0, records, add).unwrap();
        (by_callee, by_tenth)
    }

    #[test]
    fn a_sixtieth_of_the_bytes_keeps_each_function_within_a_step_and_every_part_of_the_time() {
        for seed in 0..20 {
            let (mut random, mut records) = (fastrand::Rng::with_seed(seed), Records::new(0));
            for tick in (0..8000).map(|index| index * 1000) {
                let callee = [5, 10, 20, 35, 60].partition_point(|&share| share <= random.clone().u8(..100)) as u64;
                let stack = [Frame::new(1, 9), Frame::new(1, callee), Frame::new(2, random.u64(..300))];
                let (periods, previous_cost_ticks) = (random.u64(1..3), 64);
                let (period, reached_root, situation) = (1000, true, Situation::default());
                records.push(&Sample {
                    tick,
                    periods,
                    period,
                    reached_root,
                    situation,
                    previous_cost_ticks,
                    stack: &stack,
                });
            }
            let (mut thinner, most_bytes) = (Box::new(Thinner::new_zeroed()), records.bytes.len() / 60);
            let weight = thinner.read(0, &records.bytes, 0, 64).unwrap();
            let thinned = thinner.thin(0, 0, most_bytes, random.u64(..)).unwrap();
            assert!((most_bytes * 3 / 4..=most_bytes).contains(&thinned.len()), "{} bytes", thinned.len());
            let step = weight / sample::count(thinned);
            let ((exact, _), (by_callee, by_tenth)) = (weights(&records.bytes), weights(thinned));
            assert!(exact.iter().zip(by_callee).all(|(exact, kept)| exact.abs_diff(kept) <= step), "{by_callee:?}");
            assert!(by_tenth.iter().all(|&kept| kept > 0), "{by_tenth:?}");
        }
    }

    #[test]
    fn a_stack_that_does_not_fit_is_refused() {
        let (mut records, stack) = (Records::new(0), Vec::from_iter((0..50).map(|at| Frame::new(1, at << 20))));
        records.push(&Sample { periods: 1, period: 1, stack: &stack, ..Sample::default() });
        let mut thinner = Box::new(Thinner::new_zeroed());
        thinner.read(0, &records.bytes, 0, 64).unwrap();
        assert_eq!(thinner.thin(0, 0, 100, 0), None);
    }

    #[test]
    fn a_thread_keeps_its_weight_beside_one_that_outweighs_it() {
        let (mut records, stack) = (Records::new(0), [Frame::new(1, 1)]);
        for tick in 0..2000 {
            let (thread, period) = if tick % 10 == 0 { (1, 1_000_000) } else { (0, 100) };
            let situation = Situation { thread, ..Situation::default() };
            records.push(&Sample { tick, periods: 1, period, situation, stack: &stack, ..Sample::default() });
        }
        let (mut thinner, mut by_thread) = (Box::new(Thinner::new_zeroed()), [0; 2]);
        thinner.read(0, &records.bytes, 0, 64).unwrap();
        let add = |sample: &Sample, _| by_thread[sample.situation.thread as usize] += sample.weight();
        sample::Context::new(0).decode(0, thinner.thin(0, 0, 400, 7).unwrap(), add).unwrap();
        assert!(by_thread[0].abs_diff(180_000) < 100 && by_thread[1].abs_diff(200_000_000) < 100, "{by_thread:?}");
    }
}
