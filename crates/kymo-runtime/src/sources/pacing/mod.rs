//! The helper's part in bounding cost and size: it lowers the rate of sampling, nudges the threads that samples do not
//! reach, and measures what an interruption costs.

mod interruption;

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use kymo_format::settings::Flag;

use super::Source;
use crate::recorder::room::Use;
use crate::recorder::{Image, budget, helper_wakeup, steering, windows};

/// Under a small limit, each doubling of the run's length still gets about this many samples, which are then thinned.
/// That puts a function with 5% of the time within 10% of its true seconds.
const SAMPLES_A_DOUBLING: f64 = 16_384.0;
const USUAL_SAMPLE_BYTES: f64 = 10.0;
/// `--rate auto` keeps samples to this part of the budget, as long as it can by halving [`MOST_AUTO_HALVINGS`] times. It is
/// small, since ranks that wait for one another lose the sum of their interruptions.
const SAMPLES_PART_OF_BUDGET: f64 = 0.25;
/// For this long they may take all of it, so that a short run has enough of them.
const YOUNG_US: u64 = 2_000_000;
/// Until then a sample's cost says little, since many meet a binary or a stack for the first time.
const COLD_US: u64 = 500_000;
/// A rate that has fallen rises again only if samples could be this much dearer. Each change re-arms every thread.
const MARGIN_TO_RISE: f64 = 1.5;
const MOST_AUTO_HALVINGS: u32 = 4;
/// A wake-up of the helper costs more than a sample does, so its nudges are rarer.
const FIRST_NUDGE_PERIOD_US: u64 = 10_000;
/// A process that ends sooner has too few samples to be worth the measurement.
const MEASURE_AFTER_US: u64 = 100_000;

static HAS_MEASURED: AtomicBool = AtomicBool::new(false);
static NEXT_NUDGE_US: AtomicU64 = AtomicU64::new(0);

pub struct Pacing;

impl Source for Pacing {
    fn after_fork(&self) {
        budget::after_fork();
        steering::RATE_HALVINGS.store(0, Relaxed);
        HAS_MEASURED.store(false, Relaxed);
        NEXT_NUDGE_US.store(0, Relaxed);
    }

    unsafe fn end_thread(&self, image: &'static Image) {
        // SAFETY: the caller's promise. Regions end later, and charge nothing as they do.
        unsafe { budget::end_thread(image) };
    }

    fn end_image(&self, image: &'static Image) {
        image.count_passed_over_as_lost();
    }

    fn poll(&self, image: &'static Image) -> Option<u64> {
        let age_us = image.age_us();
        let is_sampled = image.room.sampled_threads.load(Relaxed) > 0 && !image.settings.has(Flag::TIMER_ONLY);
        if is_sampled && age_us >= MEASURE_AFTER_US && !HAS_MEASURED.swap(true, Relaxed) {
            image.cost.interruption_ns.store(interruption::measure_ns(image).unwrap_or(0), Relaxed);
        }
        let halvings = rate_halvings(image, age_us);
        if steering::RATE_HALVINGS.swap(halvings, Relaxed) != halvings {
            helper_wakeup::request();
        }
        // The rule for the rate changes at these ages.
        let next_rule_us = [COLD_US, YOUNG_US].into_iter().find_map(|at_us| at_us.checked_sub(age_us));
        next_rule_us.into_iter().chain(nudge_if_due(age_us)).min().map(|sleep_us| sleep_us * 1000)
    }
}

/// Returns the microseconds until the next nudge, if a thread wants one.
fn nudge_if_due(age_us: u64) -> Option<u64> {
    if let early_us @ 1.. = NEXT_NUDGE_US.load(Relaxed).saturating_sub(age_us) {
        return Some(early_us);
    }
    let period_us = FIRST_NUDGE_PERIOD_US << windows::halvings(age_us);
    budget::nudge_unsampled(period_us * 1000).then(|| {
        NEXT_NUDGE_US.store(age_us + period_us, Relaxed);
        period_us
    })
}

fn rate_halvings(image: &Image, age_us: u64) -> u32 {
    let steering = steering::current();
    if steering.rate_hz == 0 {
        return 0;
    }
    // How many halvings make the period at least half of `needed_us`.
    let towards = |needed_us: f64| ((needed_us * f64::from(steering.rate_hz) / 1e6) as u64).max(1).ilog2();
    let for_room = image.room.pace(Use::Samples, age_us).map_or(0, |pace| {
        let threads = f64::from(image.room.sampled_threads.load(Relaxed).max(1));
        towards(threads * (USUAL_SAMPLE_BYTES / pace).min(age_us as f64 / SAMPLES_A_DOUBLING))
    });
    if steering.is_rate_auto == 0 || age_us < COLD_US {
        return for_room;
    }
    let handler_us = image.cost.sample_ticks.load(Relaxed) as f64 * 1e6 / image.clock.frequency_so_far().max(1) as f64;
    let sample_us = handler_us + image.cost.interruption_ns.load(Relaxed) as f64 / 1000.0;
    let part = if age_us < YOUNG_US { 1.0 } else { SAMPLES_PART_OF_BUDGET };
    let for_cost = |cost_us: f64| image.settings.budget().map_or(0, |budget| towards(2.0 * cost_us / (budget * part)));
    let for_budget =
        steering::RATE_HALVINGS.load(Relaxed).min(for_cost(sample_us * MARGIN_TO_RISE)).max(for_cost(sample_us));
    for_room.max(for_budget.min(MOST_AUTO_HALVINGS)).max(windows::halvings(age_us))
}
