//! The same regions as regions.c's `nested`. It links the C timer too, as a program of mixed languages would.

use kymo_api::{Capture, Counter, Region, timer};

unsafe extern "C" {
    safe fn kymo_timer_get_freq() -> u64;
}

fn main() {
    let (start, _outer) = (timer::cycles(), Region::begin("outer"));
    for _ in 0..3 {
        let _inner = Region::begin(&"inner, with no NUL after it"[..5]);
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    kymo_api::mark("done");
    Capture::set(std::time::Duration::from_secs(60), "steps,level", "user").unwrap();
    let capture = Capture::get();
    assert!(capture.period().is_zero() || (capture.counters(), capture.backends()) == ("steps,level", "user"));
    Counter::new("steps", "cells").add(3);
    Counter::new("level", "").set(0.5);
    assert!((timer::cycles() - start) as f64 > 0.029 * timer::frequency() as f64);
    assert!(kymo_timer_get_freq().abs_diff(timer::frequency()) < timer::frequency() / 1000);
}
