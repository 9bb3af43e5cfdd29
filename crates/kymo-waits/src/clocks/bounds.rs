//! What messages tell of the difference between two hosts' clocks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The run is cut into this many spans, and each keeps only its tightest bounds.
pub const SPANS: usize = 32;
/// The most bounds that a span keeps. With noisy times, a hull has only a handful.
const MOST_IN_SPAN: usize = 24;

/// Something on one host happened `slack_ns` before its consequence on another. With true clocks it is not negative.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bound {
    /// From the return of `MPI_Init`.
    pub at_ns: f64,
    pub slack_ns: f64,
}

/// The bounds that are the tightest under some drift: the lower convex hull of them all, in the order of time.
#[derive(Default, Serialize, Deserialize)]
pub struct Tightest(pub Vec<Bound>);

pub type Spans = [Tightest; SPANS];

/// By the host of the cause, then that of the consequence.
pub type Bounds = BTreeMap<(usize, usize), Box<Spans>>;

#[inline]
fn is_below(middle: Bound, before: Bound, after: Bound) -> bool {
    (middle.slack_ns - before.slack_ns) * (after.at_ns - before.at_ns)
        < (after.slack_ns - before.slack_ns) * (middle.at_ns - before.at_ns)
}

impl Tightest {
    #[inline]
    pub fn add(&mut self, bound: Bound) {
        let hull = &mut self.0;
        let mut at = hull.iter().rposition(|it| it.at_ns <= bound.at_ns).map_or(0, |before| before + 1);
        match (hull[..at].last(), hull.get(at)) {
            (Some(same), _) if same.at_ns == bound.at_ns && same.slack_ns <= bound.slack_ns => return,
            (Some(same), _) if same.at_ns == bound.at_ns => {
                at -= 1;
                hull.remove(at);
            }
            (Some(&before), Some(&after)) if !is_below(bound, before, after) => return,
            _ => {}
        }
        let mut replaced = at..at;
        while replaced.start >= 2 && !is_below(hull[replaced.start - 1], hull[replaced.start - 2], bound) {
            replaced.start -= 1;
        }
        while replaced.end + 1 < hull.len() && !is_below(hull[replaced.end], bound, hull[replaced.end + 1]) {
            replaced.end += 1;
        }
        hull.splice(replaced, [bound]);
        if hull.len() > MOST_IN_SPAN {
            hull.remove(if hull[0].slack_ns > hull[MOST_IN_SPAN].slack_ns { 0 } else { MOST_IN_SPAN });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_under_any_drift_is_kept() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..200 {
            let mut number = || f64::from(random.u32(..60));
            let all: Vec<Bound> = (0..100).map(|_| Bound { at_ns: number(), slack_ns: number() }).collect();
            let mut kept = Tightest::default();
            all.iter().for_each(|&bound| kept.add(bound));
            for drift in [-8.0, -0.5, 0.0, 0.25, 4.0] {
                let least = |it: &[Bound]| it.iter().map(|it| it.slack_ns + drift * it.at_ns).reduce(f64::min);
                assert_eq!(least(&kept.0), least(&all));
            }
        }
    }
}
