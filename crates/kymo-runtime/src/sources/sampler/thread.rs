//! What the sampler keeps for each thread.

use core::cell::Cell;

use kymo_format::chunk::MetricId;
use kymo_format::event::Event;
use zerocopy::FromZeros;

use super::detuning::Detuning;
use super::events::{self, EventSampler, EventSamplers};
use super::kernel_timer::KernelTimer;
use super::trigger::Trigger;
use crate::os::memory;
use crate::os::signal::with_all_blocked;
use crate::os::stack::StackBounds;
use crate::recorder::Image;
use crate::recorder::sample_writer::SampleWriter;
use crate::recorder::thread_state::Exclusive;
use crate::recorder::threads::{self, ThreadInfo};
use crate::signals;
use crate::unwind::Unwinder;

per_thread!(pub SAMPLED_THREAD: SampledThread);

/// Used by its own thread only, and by the handlers that interrupt it.
#[derive(FromZeros)]
pub struct SampledThread {
    pub trigger: Trigger,
    pub kernel_timer: KernelTimer,
    /// Only with `--event`.
    events: Cell<Option<&'static EventSamplers>>,
    pub own_stack: Cell<StackBounds>,
    pub sampling: Exclusive<Sampling>,
}

/// What only the signal handler uses.
#[derive(FromZeros)]
#[repr(C)]
pub struct Sampling {
    pub pace: Pace,
    pub writer: SampleWriter,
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
    /// The kernel time that has yet to make up a period.
    pub carried_kernel_ns: Option<core::num::NonZeroU64>,
    /// When the last signal of a perf event was done with.
    pub overflow_end_tick: u64,
    /// Whether the next such signal is that of an overflow inside the handler.
    pub is_overflow_stale: bool,
}

pub fn start(image: &Image, new: ThreadInfo) -> Option<&'static SampledThread> {
    SAMPLED_THREAD.start(|thread| {
        thread.own_stack.set(new.stack);
        thread.trigger.prepare(Detuning::new(image.rank.unwrap_or(0), new.number))?;
        thread.kernel_timer.prepare()?;
        if thread.events.get().is_none() && events::wanted(image).next().is_some() {
            thread.events.set(Some(memory::leak_zeroed()?));
        }
        for (sampler, (metric, event)) in thread.event_samplers().zip(events::wanted(image)) {
            sampler.prepare(new.number, metric, event);
        }
        thread.sampling.with(|sampling| {
            sampling.pace = Pace::default();
            sampling.writer.start(new.number, MetricId::CPU);
        })
    })
}

impl SampledThread {
    fn event_samplers(&self) -> impl Iterator<Item = &'static EventSampler> + use<> {
        self.events.get().into_iter().flat_map(|samplers| &samplers.0)
    }

    pub fn events<'a>(&self, image: &'a Image) -> impl Iterator<Item = (&'static EventSampler, &'a Event)> + use<'a> {
        self.event_samplers().zip(events::wanted(image).map(|(_, event)| event))
    }

    pub fn arm(&self, image: &Image) {
        // Blocked, so that the first signal finds the state set.
        with_all_blocked(|| {
            self.trigger.arm(image);
            let Some(signal) = signals::sampling_signal().filter(|_| self.trigger.period_ns() > 0) else { return };
            // A timer would be much of a brief thread's cost. Such a thread gets it with its first sample.
            if !threads::may_be_brief(self.trigger.period_ns()) {
                self.kernel_timer.start(image, signal);
            }
            self.events(image).for_each(|(sampler, event)| sampler.start(image, event, signal));
        });
    }

    /// With signals blocked.
    pub fn disarm(&self) {
        self.trigger.disarm();
        self.kernel_timer.stop();
        self.event_samplers().for_each(EventSampler::stop);
    }

    /// # Safety
    /// The thread must be ending, with all signals blocked.
    pub unsafe fn end(&self, image: &Image) {
        self.disarm();
        // SAFETY: the caller's promise.
        unsafe {
            self.sampling.with_at_end(|sampling| sampling.writer.close(image));
            self.events(image).for_each(|(sampler, _)| sampler.writer.with_at_end(|writer| writer.close(image)));
        }
    }
}
