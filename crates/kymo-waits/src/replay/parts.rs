//! Joins the replays of an experiment's jobs and lone processes into one length.
//!
//! One that began after others had ended is taken to have waited for them. One whose life holds others' gains what they
//! do, as far as it waited for its children.

use std::ops::Range;

use kymo_job::Time;
use serde::{Deserialize, Serialize};

/// A job, or a process that is in none.
#[derive(Serialize, Deserialize)]
pub struct Part {
    pub span: Range<Time>,
    /// By lane: how much sooner it would end after its start.
    pub saved_ns: Vec<f64>,
    /// The time that it spent waiting for other processes.
    pub idle_ns: f64,
}

/// How much sooner the last part would end in one lane.
pub fn saved_ns(parts: &[Part], lane: usize) -> f64 {
    let mut order = Vec::from_iter(parts);
    order.sort_by_key(|part| (part.span.start, -part.span.end));
    // Each part that is still open, outermost first, with those that it holds.
    let (mut open, mut outermost): (Vec<(&Part, Sequence)>, _) = (Vec::new(), Sequence::default());
    for next in order.into_iter().map(Some).chain([None]) {
        let is_over = |(part, _): &mut (&Part, Sequence)| {
            next.is_none_or(|next| {
                next.span.end > part.span.end || next.span.start >= part.span.end || part.idle_ns <= 0.0
            })
        };
        while let Some((part, held)) = open.pop_if(is_over) {
            let length_ns = (part.span.end - part.span.start) as f64;
            let saved_ns = (part.saved_ns[lane] + held.saved_ns().min(part.idle_ns)).min(length_ns);
            open.last_mut().map_or(&mut outermost, |(_, held)| held).0.push((part.span.clone(), saved_ns));
        }
        open.extend(next.map(|next| (next, Sequence::default())));
    }
    outermost.saved_ns()
}

/// Spans in the order of their starts, each with what it saves.
#[derive(Default)]
struct Sequence(Vec<(Range<Time>, f64)>);

impl Sequence {
    fn saved_ns(self) -> f64 {
        let mut by_end = Vec::from_iter(0..self.0.len());
        by_end.sort_by_key(|&index| self.0[index].0.end);
        let (mut ended, mut replayed_ends) = (by_end.into_iter().peekable(), Vec::new());
        // The latest end so far, as measured and as replayed.
        let mut latest: Option<(f64, f64)> = None;
        let later = |latest: Option<(f64, f64)>, measured: Time, replayed: f64| {
            Some(latest.map_or((measured as f64, replayed), |it| (it.0.max(measured as f64), it.1.max(replayed))))
        };
        for (span, saved_ns) in &self.0 {
            while let Some(index) = ended.next_if(|&it| it < replayed_ends.len() && self.0[it].0.end <= span.start) {
                latest = later(latest, self.0[index].0.end, replayed_ends[index]);
            }
            let lead_ns = latest.map_or(0.0, |(measured, replayed)| measured - replayed);
            replayed_ends.push(span.end as f64 - lead_ns - saved_ns);
        }
        let last = ended.fold(latest, |latest, index| later(latest, self.0[index].0.end, replayed_ends[index]));
        last.map_or(0.0, |(measured, replayed)| measured - replayed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saved(parts: &[(Range<Time>, f64, f64)]) -> f64 {
        let part = |(span, saved_ns, idle_ns): &(Range<Time>, f64, f64)| Part {
            span: span.clone(),
            saved_ns: vec![*saved_ns],
            idle_ns: *idle_ns,
        };
        saved_ns(&Vec::from_iter(parts.iter().map(part)), 0)
    }

    #[test]
    fn savings_add_up_in_a_row_and_the_slowest_decides_side_by_side() {
        assert_eq!(saved(&[(0..100, 30.0, 0.0), (100..200, 20.0, 0.0)]), 50.0);
        assert_eq!(saved(&[(0..100, 30.0, 0.0), (0..90, 0.0, 0.0)]), 10.0);
        assert_eq!(saved(&[(0..100, 0.0, 0.0), (10..90, 50.0, 0.0)]), 0.0);
        assert_eq!(saved(&[(0..100, 30.0, 0.0), (0..90, 0.0, 0.0), (100..150, -5.0, 0.0)]), 5.0);
    }

    #[test]
    fn a_parent_gains_what_its_children_do_as_far_as_it_waited() {
        let children = [(10..50, 20.0, 0.0), (50..90, 30.0, 0.0)];
        assert_eq!(saved(&[&[(0..100, 5.0, 80.0)], &children[..]].concat()), 55.0);
        assert_eq!(saved(&[&[(0..100, 5.0, 10.0)], &children[..]].concat()), 15.0);
        assert_eq!(saved(&[&[(0..100, 90.0, 80.0)], &children[..]].concat()), 100.0);
    }
}
