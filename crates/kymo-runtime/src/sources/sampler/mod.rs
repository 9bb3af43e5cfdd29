//! Samples each thread's call stack as it uses CPU time.
//!
//! The signal is SIGURG, which is ignored by default: any other kills a program that resets its handlers or execs
//! with one pending. The program still sees a SIGURG of its own, through `signal_actions`, `mask` and `alternate_stack`.

mod alternate_stack;
mod handler;
mod mask;
mod thread;
mod trigger;

use core::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::{Handover, Source};
use crate::recorder::threads::Identity;
use crate::recorder::{Image, steering};
use crate::signal_actions;

/// The period that every thread has been told of.
static PERIOD_NS: AtomicU64 = AtomicU64::new(0);

pub struct Sampler;

impl Source for Sampler {
    fn start_image(&self, _: &'static Image) {
        signal_actions::claim(trigger::SIGNAL, handler::on_signal);
        mask::look_up_next();
        PERIOD_NS.store(steering::sampling_period_ns(), SeqCst);
    }

    fn leave_parent(&self) {
        trigger::leave_parent();
        mask::make_real();
        alternate_stack::remove();
        thread::forget_all();
    }

    fn start_thread(&self, image: &'static Image, new: &Identity) {
        if let Some(thread) = thread::start(new) {
            alternate_stack::install(thread);
            thread.trigger.arm(image);
            mask::make_virtual(thread);
        }
    }

    fn end_thread(&self, image: &'static Image) {
        if let Some(thread) = thread::current() {
            thread.trigger.disarm();
            thread.lane.close(image);
            alternate_stack::remove();
            thread::end();
        }
    }

    fn before_handover(&self, _: Handover) {
        mask::make_real();
    }

    fn after_handover(&self) {
        mask::unblock_again();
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
