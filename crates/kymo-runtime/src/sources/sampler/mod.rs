//! Samples each thread's call stack as it uses CPU time.
//!
//! `signals` chooses the signal, and shares it with the program.

mod detuning;
mod handler;
mod thread;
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
        with_all_blocked(|| thread.trigger.disarm());
    }
}

fn arm() {
    if let Some((thread, image)) = SAMPLED_THREAD.get().zip(recorder::image()) {
        thread.trigger.arm(image);
    }
}

pub struct Sampler;

impl Source for Sampler {
    fn start_image(&self, _: &'static Image) {
        signals::start_sampling(&signals::SamplerHooks { on_signal: handler::on_signal, disarm, arm });
        PERIOD_NS.store(steering::sampling_period_ns(), SeqCst);
    }

    fn after_fork(&self) {
        trigger::after_fork();
        SAMPLED_THREAD.forget_all();
    }

    fn start_thread(&self, image: &'static Image, new: ThreadInfo) {
        if let Some(thread) = thread::start(new, image.rank) {
            thread.trigger.arm(image);
        }
    }

    unsafe fn end_thread(&self, image: &'static Image) {
        let finish = |thread: &thread::SampledThread| {
            thread.trigger.disarm();
            let was_sampled = thread.chunks.open_slot().is_some();
            thread.chunks.close(image);
            if was_sampled {
                image.room.sampled_threads.fetch_sub(1, SeqCst);
            }
        };
        // SAFETY: the caller's promise.
        unsafe { SAMPLED_THREAD.end(finish) };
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
