//! What happens at set times: the edges of `--window`, and periodic marks.

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use kymo_format::fact::Mark;
use kymo_format::settings::{Flag, Settings};

use crate::recorder::Image;
use crate::recorder::state::{self, Change, is_in_window, window_holds};

static WAS_IN_WINDOW: AtomicBool = AtomicBool::new(false);
static NEXT_MARK_NS: AtomicU64 = AtomicU64::new(0);

pub fn start(image: &Image) {
    // A forked child goes on as its parent was.
    if image.fork_depth == 0 {
        WAS_IN_WINDOW.store(is_in_window(image), Relaxed);
        if image.settings.has(Flag::START_PAUSED) || !WAS_IN_WINDOW.load(Relaxed) {
            state::change(image, Change::Pause);
        }
    }
    NEXT_MARK_NS.store(image.clock.microseconds() * 1000 + image.settings.mark_period_ns, Relaxed);
}

/// Returns the nanoseconds until something is due again.
pub fn run_due_events(image: &Image) -> Option<u64> {
    let Settings { window, mark_period_ns, .. } = image.settings;
    if window == [0; 2] && mark_period_ns == 0 {
        return None;
    }
    let now = image.clock.read();
    match (WAS_IN_WINDOW.swap(window_holds(image, now.realtime_ns), Relaxed), WAS_IN_WINDOW.load(Relaxed)) {
        (false, true) if !image.settings.has(Flag::START_PAUSED) => {
            state::change_and_mark(image, Change::Resume, |_| "window start")
        }
        (true, false) => state::change_and_mark(image, Change::Pause, |_| "window end"),
        _ => {}
    }
    let until_mark = (mark_period_ns > 0).then(|| {
        let now_ns = image.clock.microseconds() * 1000;
        if let Some(late_ns) = now_ns.checked_sub(NEXT_MARK_NS.load(Relaxed)) {
            NEXT_MARK_NS.store(now_ns + mark_period_ns - late_ns % mark_period_ns, Relaxed);
            if state::current().is_recording() {
                state::mark(image, Mark::PERIODIC, b"periodic");
            }
        }
        NEXT_MARK_NS.load(Relaxed) - now_ns
    });
    window.into_iter().filter_map(|edge| edge.checked_sub(now.realtime_ns)).chain(until_mark).min()
}
