//! Samples each thread's call stack as it uses CPU time.
//!
//! | Module | Raises the signal for |
//! |---|---|
//! | `trigger` | Time in user mode |
//! | `kernel_timer`, `tick_schedule` | Time in the kernel |
//! | `events` | The perf events of `--event` |
//!
//! `signals` chooses the signal, and shares it with the program.

mod cause;
mod detuning;
mod events;
mod handler;
mod interruptions;
mod kernel_timer;
mod thread;
mod tick_schedule;
mod trigger;

use core::sync::atomic::{AtomicU64, Ordering::SeqCst};

use self::thread::SAMPLED_THREAD;
use super::Source;
use crate::os::signal::with_all_blocked;
use crate::recorder::threads::ThreadInfo;
use crate::recorder::{self, Image, steering};
use crate::signals;

/// The period that the threads were last told to use.
static PERIOD_NS: AtomicU64 = AtomicU64::new(0);

fn disarm() {
    if let Some(thread) = SAMPLED_THREAD.get() {
        with_all_blocked(|| thread.disarm());
    }
}

fn arm() {
    if let Some((thread, image)) = SAMPLED_THREAD.get().zip(recorder::image()) {
        thread.arm(image);
    }
}

pub struct Sampler;

impl Source for Sampler {
    fn start_image(&self, image: &'static Image) {
        interruptions::prepare();
        events::declare(image);
        signals::start_sampling(&signals::SamplerHooks { on_signal: handler::on_signal, disarm, arm });
        PERIOD_NS.store(steering::sampling_period_ns(), SeqCst);
    }

    fn after_fork(&self) {
        trigger::after_fork();
        interruptions::KERNEL_TIMERS.forget_all();
        SAMPLED_THREAD.forget_all();
    }

    fn start_thread(&self, image: &'static Image, new: ThreadInfo) {
        if let Some(thread) = thread::start(image, new) {
            thread.arm(image);
        }
    }

    unsafe fn end_thread(&self, image: &'static Image) {
        // SAFETY: the caller's promise.
        unsafe { SAMPLED_THREAD.end(|thread| thread.end(image)) };
    }

    fn start_library(&self, _: u64) {
        interruptions::check_new_libraries();
    }

    fn poll(&self, image: &'static Image) -> Option<u64> {
        let period_ns = steering::sampling_period_ns();
        if PERIOD_NS.swap(period_ns, SeqCst) != period_ns {
            trigger::announce_rate_change(image);
        }
        trigger::prepare_perf(image);
        None
    }
}
