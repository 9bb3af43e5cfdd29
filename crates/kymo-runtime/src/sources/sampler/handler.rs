//! The signal handler. It runs with other signals blocked, takes no lock and allocates nothing.

use core::sync::atomic::Ordering::Relaxed;

use kymo_format::chunk::Kind;
use kymo_format::sample::{self, Sample};
use rustix::io::Errno;

use super::thread::{Pace, SAMPLED_THREAD, SampledThread, Sampling};
use super::trigger;
use crate::os::signal::{bit, change_mask};
use crate::recorder::live_file::Loss;
use crate::recorder::stream::LossCause;
use crate::recorder::{self, Image, budget, state, thread_state};
use crate::{arch, signals};

/// Some two thousand samples. A larger slot would define each stack less often, and cost every thread more memory.
const SLOT_BYTES: usize = 16 << 10;
/// Once chunks are thinned, each should span much of the run: its few samples then share their stacks.
const PACED_SLOT_BYTES: usize = 64 << 10;
const _: () = assert!(SLOT_BYTES >= kymo_format::live::SLOT_HEADER_BYTES + sample::MAX_BYTES);
/// After a sample, the program runs at least this many times as long before the next: very deep stacks at a high
/// rate would otherwise leave it no time at all.
const PROGRAM_SHARE: u64 = 3;

struct Interruption<'a> {
    image: &'static Image,
    thread: &'static SampledThread,
    context: &'a libc::ucontext_t,
    periods: u64,
}

/// False for a signal of the program's own.
pub fn on_signal(info: &libc::siginfo_t, context: &libc::ucontext_t) -> bool {
    let Some(periods) = trigger::periods_of(info) else { return false };
    if let (Some(image), Some(thread)) = (recorder::image().filter(|image| !image.has_ended()), SAMPLED_THREAD.get()) {
        signals::on_own_stack(&mut || {
            // SAFETY: the kernel's set is the first word of the C library's.
            if unsafe { *(&raw const context.uc_sigmask).cast::<u64>() } & bit(libc::SIGBUS) != 0 {
                // The program blocked SIGBUS by a raw system call. Writing the sample may raise it, and blocked it
                // would kill.
                change_mask(libc::SIG_UNBLOCK, bit(libc::SIGBUS) & !signals::held());
            }
            let mut interruption = Interruption { image, thread, context, periods };
            thread.sampling.with(|sampling| on_own_signal(&mut interruption, sampling));
            crate::regions::after_sample(image, context);
        });
    }
    true
}

fn on_own_signal(interruption: &mut Interruption, sampling: &mut Sampling) {
    let (state, trigger) = (state::current(), &interruption.thread.trigger);
    if state.is_stopped() {
        return trigger.disarm();
    }
    let period_ns = trigger.period_ns();
    if period_ns > 0 && interruption.periods > 0 {
        interruption.periods = trigger.corrected_periods(interruption.periods, period_ns);
        if state.is_recording() {
            if interruption.periods > 0 {
                take_sample(interruption, sampling, period_ns);
            }
            trigger.after_signal(interruption.image, interruption.periods, period_ns);
        } else {
            trigger.after_paused_signal(interruption.image, interruption.periods, period_ns);
        }
    }
    trigger.follow_rate(interruption.image);
    if trigger.period_ns() != period_ns {
        sampling.pace.carried_periods = 0;
    }
}

fn take_sample(
    &Interruption { image, thread, context, periods }: &Interruption,
    sampling: &mut Sampling,
    period_ns: u64,
) {
    let Sampling { pace, encoder, unwinder } = sampling;
    let tick = image.now();
    pace.carried_periods += periods;
    if tick.wrapping_sub(pace.previous_end_tick) < pace.usual_cost_ticks * PROGRAM_SHARE {
        return;
    }
    // SAFETY: the kernel saved these registers when it interrupted this thread.
    let stack = unsafe { unwinder.walk(image, arch::interrupted_registers(context), thread.own_stack.get()) };
    let sample = Sample {
        tick,
        periods: core::mem::take(&mut pace.carried_periods),
        period: period_ns,
        reached_root: stack.reached_root,
        region: thread_state::JOINED_REGION.get() as u32,
        previous_cost_ticks: pace.previous_cost_ticks,
        stack: stack.frames,
    };
    if let Err(cause) = store(image, thread, encoder, pace, &sample) {
        image.live.count_loss(Loss::Samples, 1, cause);
    }
    pace.previous_end_tick = image.now();
    let cost_ticks = pace.previous_end_tick.saturating_sub(tick);
    pace.usual_cost_ticks = cost_ticks.min(pace.previous_cost_ticks);
    pace.previous_cost_ticks = cost_ticks;
    image.cost.sample_ticks.store((7 * image.cost.sample_ticks.load(Relaxed) + pace.usual_cost_ticks) / 8, Relaxed);
    budget::after_sample(cost_ticks, image.cost.interruption_ns.load(Relaxed), periods * period_ns);
}

fn store(
    image: &Image,
    thread: &SampledThread,
    encoder: &mut sample::Context,
    pace: &mut Pace,
    sample: &Sample,
) -> Result<(), LossCause> {
    let chunks = &thread.chunks;
    if pace.refusal == 0 && chunks.write(|room| encoder.encode(sample, room)).is_some() {
        return Ok(());
    } else if sample.tick < pace.retry_tick {
        return Err(LossCause(pace.refusal));
    }
    let is_first = chunks.open_slot().is_none();
    // A full chunk may hold minutes of the run. While the disk refuses it, it stays in its slot and new samples are lost.
    if let Err(cause) = chunks.close_unless_refused(image) {
        (pace.refusal, pace.retry_tick) = (cause.0, sample.tick + image.clock.frequency_so_far());
        return Err(cause);
    }
    pace.refusal = 0;
    if is_first {
        image.room.sampled_threads.fetch_add(1, Relaxed);
    }
    let is_paced = !is_first && image.room.unpaced_bytes_left() < SLOT_BYTES as u64;
    let slot_bytes = if is_paced { PACED_SLOT_BYTES } else { SLOT_BYTES };
    chunks.next_chunk(image, Kind::SAMPLES, slot_bytes, sample.tick).ok_or(Errno::NOMEM)?;
    encoder.start_chunk(sample.tick);
    chunks.write(|room| encoder.encode(sample, room)).map(drop).ok_or(Errno::NOMEM.into())
}
