//! The same regions as regions.c's `nested`. It links the C timer too, as a program of mixed languages would.

use kymo_api::{Region, timer};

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
    assert!((timer::cycles() - start) as f64 > 0.029 * timer::frequency() as f64);
    assert!(kymo_timer_get_freq().abs_diff(timer::frequency()) < timer::frequency() / 1000);
}
