//! What the sampler keeps for each thread.

use core::cell::Cell;

use kymo_format::chunk::MetricId;
use kymo_format::sample;
use zerocopy::FromZeros;

use super::detuning::Detuning;
use super::trigger::Trigger;
use crate::os::stack::StackBounds;
use crate::recorder::chunk_writer::ChunkWriter;
use crate::recorder::thread_state::Exclusive;
use crate::recorder::threads::ThreadInfo;
use crate::unwind::Unwinder;

per_thread!(pub SAMPLED_THREAD: SampledThread);

/// Used by its own thread only, and by the handlers that interrupt it.
#[derive(FromZeros)]
pub struct SampledThread {
    pub trigger: Trigger,
    pub chunks: ChunkWriter,
    pub own_stack: Cell<StackBounds>,
    pub sampling: Exclusive<Sampling>,
}

/// What only the signal handler uses.
#[derive(FromZeros)]
pub struct Sampling {
    pub pace: Pace,
    pub encoder: sample::Context,
    pub unwinder: Unwinder,
}

/// What samples have cost lately, which decides whether the next can be taken yet.
#[derive(Default, FromZeros)]
pub struct Pace {
    pub previous_cost_ticks: u64,
    /// The lesser of the last two costs, since either may include a preemption or the discovery of a module.
    pub usual_cost_ticks: u64,
    pub previous_end_tick: u64,
    /// Periods that passed without a sample. They are added to the next sample's weight.
    pub carried_periods: u64,
    /// The cause with which the disk refused the full chunk, or 0; and when to offer it again.
    pub refusal: u64,
    pub retry_tick: u64,
}

pub fn start(new: ThreadInfo, rank: Option<u32>) -> Option<&'static SampledThread> {
    SAMPLED_THREAD.start(|thread| {
        thread.chunks.start_samples(new.number, MetricId::USER_CPU);
        thread.own_stack.set(new.stack);
        thread.trigger.prepare(Detuning::new(rank.unwrap_or(0), new.number))?;
        thread.sampling.with(|sampling| sampling.pace = Pace::default())
    })
}
