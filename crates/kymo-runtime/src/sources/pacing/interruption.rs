//! Measures what a sample's interruption takes from a thread, which the sample's own handler cannot see. In a virtual
//! machine that is most of a sample's cost.
//!
//! The helper has a perf event like the sampler's interrupt it, reads the clock in a loop, and takes the gaps. The signal
//! stays blocked and pending on the helper, so its delivery, a microsecond or so, is left out.

use crate::os::Tid;
use crate::os::perf::{self, SOFTWARE};
use crate::recorder::Image;

const PERIOD_NS: u64 = 150_000;
const GAPS: usize = 5;
/// A turn of the loop takes far less than this.
const LEAST_GAP_NS: u64 = 700;

/// On the helper thread. `None` where perf events are refused.
pub fn measure_ns(image: &Image) -> Option<u64> {
    let attributes =
        perf::Attributes { kind: SOFTWARE, sample_period: PERIOD_NS, flags: perf::USER_ONLY, ..Default::default() };
    let event = perf::open(attributes, 0, Tid(0)).ok()?;
    perf::signal_overflows(&event, Tid::current(), libc::SIGURG).ok()?;
    let ticks_per_ns = image.clock.frequency_so_far().max(1) as f64 / 1e9;
    let ticks = |nanoseconds: u64| (nanoseconds as f64 * ticks_per_ns) as u64;
    let (mut gaps, mut last) = ([0; GAPS], image.now());
    let (least_ticks, give_up_ticks) = (ticks(LEAST_GAP_NS).max(1), ticks(2 * PERIOD_NS));
    for gap in &mut gaps {
        let started = last;
        while *gap == 0 && last.wrapping_sub(started) < give_up_ticks {
            let now = image.now();
            *gap = Some(now.saturating_sub(core::mem::replace(&mut last, now)))
                .filter(|&it| it > least_ticks)
                .unwrap_or(0);
        }
    }
    gaps.sort_unstable();
    // A longer gap is a turn of another thread on this core.
    Some((gaps[GAPS / 2] as f64 / ticks_per_ns) as u64).filter(|&nanoseconds| nanoseconds < PERIOD_NS)
}
