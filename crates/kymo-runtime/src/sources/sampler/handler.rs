//! The signal handler. It runs with other signals blocked, takes no lock and allocates nothing.

use core::num::NonZeroU64;
use core::sync::atomic::Ordering::Relaxed;

use kymo_format::sample::Sample;
use kymo_format::situation::Situation;

use super::cause::{self, Cause};
use super::thread::{SAMPLED_THREAD, SampledThread, Sampling};
use crate::os::Tid;
use crate::os::signal::{bit, change_mask};
use crate::recorder::{self, Image, budget, contended_locks, state, threads};
use crate::{arch, signals};

/// After a sample, the program runs at least this many times as long before the next: very deep stacks at a high
/// rate would otherwise leave it no time at all.
const PROGRAM_SHARE: u64 = 3;
/// A tick that finds the kernel this soon after a signal of kymo's has found it returning from that signal.
const OWN_SIGNAL_US: u64 = 10;

#[derive(Clone, Copy)]
struct Interruption<'a> {
    image: &'static Image,
    thread: &'static SampledThread,
    context: &'a libc::ucontext_t,
}

/// False for a signal of the program's own.
pub fn on_signal(info: &libc::siginfo_t, context: &libc::ucontext_t) -> bool {
    let Some(cause) = cause::of(info) else { return false };
    if let (Some(image), Some(thread)) = (recorder::image().filter(|image| !image.has_ended()), SAMPLED_THREAD.get()) {
        signals::on_own_stack(&mut || {
            // SAFETY: the kernel's set is the first word of the C library's.
            if unsafe { *(&raw const context.uc_sigmask).cast::<u64>() } & bit(libc::SIGBUS) != 0 {
                // The program blocked SIGBUS by a raw system call. Writing the sample may raise it, and blocked it
                // would kill.
                change_mask(libc::SIG_UNBLOCK, bit(libc::SIGBUS) & !signals::held());
            }
            thread.sampling.with(|sampling| Interruption { image, thread, context }.handle(cause, sampling));
            crate::regions::after_sample(image, context);
        });
    }
    true
}

impl Interruption<'_> {
    fn handle(&self, cause: Cause, sampling: &mut Sampling) {
        let (state, Self { image, thread, .. }) = (state::current(), *self);
        if state.is_stopped() {
            return thread.disarm();
        }
        let (period_ns, is_recording) = (thread.trigger.period_ns(), state.is_recording());
        match cause {
            _ if period_ns == 0 => {}
            Cause::RateChange => {}
            Cause::UserTimer { periods } => self.on_user_time(sampling, periods, is_recording),
            Cause::KernelTimer => {
                let kernel_ns = thread.kernel_timer.on_signal(image, self.context, period_ns, is_recording);
                if kernel_ns > 0 && is_recording {
                    self.on_kernel_time(sampling, kernel_ns, period_ns);
                }
            }
            Cause::PerfOverflow => {
                let is_stale = core::mem::take(&mut sampling.pace.is_overflow_stale);
                if !self.on_events(sampling, is_recording) && !is_stale {
                    self.on_user_time(sampling, 1, is_recording);
                }
                sampling.pace.overflow_end_tick = image.now();
            }
        }
        self.drop_own_events(sampling);
        if thread.trigger.is_outdated() {
            thread.disarm();
            thread.arm(image);
            (sampling.pace.carried_periods, sampling.pace.carried_kernel_ns) = (0, None);
        }
    }

    fn on_user_time(&self, sampling: &mut Sampling, periods: u64, is_recording: bool) {
        let (image, SampledThread { trigger, kernel_timer, .. }) = (self.image, self.thread);
        let period_ns = trigger.period_ns();
        let periods = trigger.corrected_periods(periods, period_ns);
        if !is_recording {
            return trigger.after_paused_signal(image, periods, period_ns);
        }
        sampling.pace.carried_periods += periods;
        if periods > 0 && self.has_room_in_time(sampling) {
            let carried = core::mem::take(&mut sampling.pace.carried_periods);
            let cost_ticks = self.take_sample(sampling, carried, false);
            let usual_ticks = (7 * image.cost.sample_ticks.load(Relaxed) + sampling.pace.usual_cost_ticks) / 8;
            image.cost.sample_ticks.store(usual_ticks, Relaxed);
            budget::after_sample(cost_ticks, image.cost.interruption_ns.load(Relaxed), periods * period_ns);
        }
        trigger.after_signal(image, periods, period_ns);
        if let Some(signal) = trigger.signal() {
            kernel_timer.start(image, signal);
        }
    }

    fn on_kernel_time(&self, sampling: &mut Sampling, kernel_ns: u64, period_ns: u64) {
        let (image, tick) = (self.image, self.image.now());
        let own_signal_ticks = OWN_SIGNAL_US * image.clock.frequency_so_far() / 1_000_000;
        if tick.wrapping_sub(sampling.pace.overflow_end_tick) < own_signal_ticks {
            return;
        }
        // A random start, so that a thread with less than a period in the kernel has its fair chance.
        let at_random = || (kymo_format::scatter(tick) >> 32) % period_ns;
        let owed_ns = sampling.pace.carried_kernel_ns.map_or_else(at_random, NonZeroU64::get) + kernel_ns;
        let periods = if self.has_room_in_time(sampling) { owed_ns / period_ns } else { 0 };
        sampling.pace.carried_kernel_ns = NonZeroU64::new((owed_ns - periods * period_ns).max(1));
        if periods > 0 {
            let cost_ticks = self.take_sample(sampling, periods, true);
            budget::charge_sampling(cost_ticks);
        }
    }

    fn has_room_in_time(&self, Sampling { pace, .. }: &Sampling) -> bool {
        self.image.now().wrapping_sub(pace.previous_end_tick) >= pace.usual_cost_ticks * PROGRAM_SHARE
    }

    /// Returns the ticks that it took.
    fn take_sample(&self, Sampling { pace, writer, unwinder }: &mut Sampling, periods: u64, is_in_kernel: bool) -> u64 {
        let (Self { image, thread, context }, tick) = (*self, self.image.now());
        // SAFETY: the kernel saved these registers when it interrupted this thread.
        let stack = unsafe { unwinder.walk(image, arch::interrupted_registers(context), thread.own_stack.get()) };
        let mut situation = Situation { is_in_kernel, ..Situation::default() };
        if let Some(shared) = threads::own_situation() {
            shared.note_sample(tick);
            situation = Situation { is_in_kernel, ..shared.get() };
        }
        contended_locks::note_held(&mut situation, Tid::current);
        let (period, previous_cost_ticks) = (thread.trigger.period_ns(), pace.previous_cost_ticks);
        let (reached_root, stack) = (stack.reached_root, stack.frames);
        writer.add(image, &Sample { tick, periods, period, reached_root, situation, previous_cost_ticks, stack });
        pace.previous_end_tick = image.now();
        let cost_ticks = pace.previous_end_tick.saturating_sub(tick);
        pace.usual_cost_ticks = cost_ticks.min(pace.previous_cost_ticks);
        pace.previous_cost_ticks = cost_ticks;
        cost_ticks
    }

    /// The handler's own page faults and instructions are not the program's. Their signal is pending by now.
    fn drop_own_events(&self, sampling: &mut Sampling) {
        for (sampler, _) in self.thread.events(self.image) {
            sampling.pace.is_overflow_stale |= sampler.take_overflows().0 > 0;
        }
    }

    /// False if none of the settings' events has overflowed, so that the signal must be the CPU clock's.
    fn on_events(&self, sampling: &mut Sampling, is_recording: bool) -> bool {
        let (Self { image, thread, context }, mut has_overflowed) = (*self, false);
        for (sampler, event) in thread.events(image) {
            let (periods @ 1.., period) = sampler.take_overflows() else { continue };
            has_overflowed = true;
            if is_recording {
                let (tick, registers) = (image.now(), arch::interrupted_registers(context));
                // SAFETY: the kernel saved these registers when it interrupted this thread.
                let stack = unsafe { sampling.unwinder.walk(image, registers, thread.own_stack.get()) };
                let region = threads::own_situation().map_or(0, |shared| shared.get().region);
                let situation = Situation { region, ..Situation::default() };
                let (reached_root, stack, previous_cost_ticks) = (stack.reached_root, stack.frames, 0);
                let sample = Sample { tick, periods, period, reached_root, situation, previous_cost_ticks, stack };
                sampler.writer.with(|writer| writer.add(image, &sample));
                let cost_ticks = image.now().saturating_sub(tick);
                sampling.pace.previous_cost_ticks += cost_ticks;
                budget::charge_sampling(cost_ticks);
            }
            if let Some(signal) = thread.trigger.signal().filter(|_| sampler.review(thread.trigger.period_ns())) {
                sampler.start(image, event, signal);
            }
        }
        has_overflowed
    }
}
