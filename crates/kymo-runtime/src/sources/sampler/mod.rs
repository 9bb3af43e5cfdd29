//! Samples each thread's call stack as it uses CPU time.
//!
//! `signals` chooses the signal, and shares it with the program.

mod handler;
mod thread;
mod trigger;

use core::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::Source;
use crate::os::signal::with_all_blocked;
use crate::recorder::threads::Identity;
use crate::recorder::{self, Image, steering};
use crate::signals;

/// The period that every thread has been told of.
static PERIOD_NS: AtomicU64 = AtomicU64::new(0);

fn disarm() {
    if let Some(thread) = thread::current() {
        with_all_blocked(|| thread.trigger.disarm());
    }
}

fn arm() {
    if let Some((thread, image)) = thread::current().zip(recorder::image()) {
        thread.trigger.arm(image);
    }
}

pub struct Sampler;

impl Source for Sampler {
    fn start_image(&self, _: &'static Image) {
        signals::start_sampling(&signals::Sampler { on_signal: handler::on_signal, disarm, arm });
        PERIOD_NS.store(steering::sampling_period_ns(), SeqCst);
    }

    fn leave_parent(&self) {
        trigger::leave_parent();
        thread::forget_all();
    }

    fn start_thread(&self, image: &'static Image, new: &Identity) {
        if let Some(thread) = thread::start(new) {
            thread.trigger.arm(image);
        }
    }

    fn end_thread(&self, image: &'static Image) {
        if let Some(thread) = thread::current() {
            thread.trigger.disarm();
            thread.lane.close(image);
            thread::end();
        }
    }

    fn do_chores(&self, image: &'static Image) -> Option<u64> {
        let period_ns = steering::sampling_period_ns();
        if PERIOD_NS.swap(period_ns, SeqCst) != period_ns {
            thread::triggers().for_each(|trigger| trigger.nudge(image));
        }
        trigger::prepare_perf(image);
        None
    }
}
