//! Finds corrections to hosts' clocks that keep the bounds between them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use kymo_job::Correction;

use super::bounds::{Bound, Bounds, SPANS, Spans};

/// Twice what the kernel lets NTP slew a clock.
const MOST_DRIFT: f64 = 1e-3;
const MOST_ITERATIONS: usize = 200;

#[derive(Clone, Copy, Default)]
pub struct Line {
    offset_ns: f64,
    drift: f64,
}

impl Line {
    pub fn at(self, time_ns: f64) -> f64 {
        self.offset_ns + self.drift * time_ns
    }
}

/// A line for each host, along a tree of the pairs with the quickest round trips.
pub fn fit_lines(bounds: &Bounds, hosts: usize, length_ns: f64) -> Vec<Line> {
    let between = |from, to| {
        Vec::from_iter(bounds.get(&(from, to)).into_iter().flat_map(|spans| &**spans).flat_map(|it| &it.0).copied())
    };
    let quickest = |from, to| between(from, to).iter().map(|bound| bound.slack_ns).fold(f64::INFINITY, f64::min);
    let mut neighbours = vec![Vec::new(); hosts];
    for &(from, to) in bounds.keys() {
        let round_trip = (quickest(from, to) + quickest(to, from)) as i64;
        neighbours[from].push((round_trip, to));
        neighbours[to].push((round_trip, from));
    }
    let mut lines: Vec<Option<Line>> = vec![None; hosts];
    for root in 0..hosts {
        let mut reachable = BinaryHeap::from([Reverse((0, root, root))]);
        while let Some(Reverse((_, host, from))) = reachable.pop() {
            if lines[host].is_none() {
                let (base, own) =
                    (lines[from].unwrap_or_default(), fit(&between(from, host), &between(host, from), length_ns));
                lines[host] = Some(Line { offset_ns: base.offset_ns + own.offset_ns, drift: base.drift + own.drift });
                reachable.extend(neighbours[host].iter().map(|&(round_trip, next)| Reverse((round_trip, next, host))));
            }
        }
    }
    lines.into_iter().flatten().collect()
}

/// What to add to a host, given the bounds towards it and back from it.
fn fit(towards: &[Bound], back: &[Bound], length_ns: f64) -> Line {
    let offsets = |drift: f64| {
        let least = towards.iter().map(|it| -it.slack_ns - drift * it.at_ns).fold(f64::NEG_INFINITY, f64::max);
        (least, back.iter().map(|it| it.slack_ns - drift * it.at_ns).fold(f64::INFINITY, f64::min))
    };
    let mut drift = 0.0;
    let (least, most) = offsets(0.0);
    if least > most {
        // The room between the bounds is concave in the drift. A steep drift that few bounds support is not worth it.
        let worth = |drift: f64| {
            let (least, most) = offsets(drift);
            let room = most - least;
            room.min(room / 4.0) - drift.abs() * length_ns / 8.0 * f64::from(room > 0.0)
        };
        let (mut low, mut high) = (-MOST_DRIFT, MOST_DRIFT);
        for _ in 0..80 {
            let third = (high - low) / 3.0;
            (low, high) =
                if worth(low + third) < worth(high - third) { (low + third, high) } else { (low, high - third) };
        }
        drift = low.midpoint(high);
    }
    let (least, most) = offsets(drift);
    let nearest = least.max(0.0).min(most);
    // A clock that is far off is no guide, so messages in both directions are then taken to be equally quick.
    let offset_ns = if most - least < 4.0 * nearest.abs() { least.midpoint(most) } else { nearest };
    Line { offset_ns, drift }
}

/// Moves each knot until the bounds of the spans beside it hold. `bounds` were measured with `corrections` applied.
pub fn bend(bounds: &Bounds, corrections: &mut [Correction]) {
    for knot in 0..=SPANS {
        let tightest = |spans: &Spans| {
            let beside = spans[knot.saturating_sub(1)..(knot + 1).min(SPANS)].iter().flat_map(|it| &it.0);
            beside.map(|bound| bound.slack_ns).reduce(f64::min)
        };
        let slacks: Vec<_> = bounds.iter().filter_map(|(&hosts, spans)| Some((hosts, tightest(spans)?))).collect();
        let mut moved = vec![0.0; corrections.len()];
        for _ in 0..MOST_ITERATIONS {
            let mut all_hold = true;
            for &((from, to), slack_ns) in &slacks {
                let lacking = moved[from] - moved[to] - slack_ns;
                if lacking > 0.0 {
                    moved[from] -= lacking / 2.0 + 1.0;
                    moved[to] += lacking / 2.0 + 1.0;
                    all_hold = false;
                }
            }
            if all_hold {
                break;
            }
        }
        corrections.iter_mut().zip(moved).for_each(|(correction, moved)| correction.knots_ns[knot] += moved);
    }
}
