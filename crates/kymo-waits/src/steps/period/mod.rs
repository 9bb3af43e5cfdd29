//! Finds the main loop of one sequence, and cuts it into steps. It reads the sequence three times, and holds no events.
//!
//! | Reading | Module | Finds |
//! |---|---|---|
//! | 1 | `survey` | The *candidates*: symbols that recur over much of the run. |
//! | 2 | `candidate` | For some hundred occurrences of each, what lies between them. |
//! | | `nesting` | The candidates that come once a step: the *markers*. |
//! | 3 | `cut` | Each step's start and end. |

mod candidate;
mod cut;
mod nesting;
mod survey;
#[cfg(test)]
mod tests;

use kymo_job::Time;

use super::sequence::Sequence;
use super::stretch::Stretch;

/// Fewer repetitions are no evidence of a loop.
pub const LEAST_STEPS: u64 = 4;
/// A span that takes this share of the loop is the step's body, and not something that is done now and then.
const LEAST_BODY_SHARE: f64 = 0.5;

#[derive(Debug)]
pub struct Loop {
    /// A symbol that comes in each step.
    pub marker: usize,
    /// Whether the marker's own spans take most of the steps' time.
    pub is_marked_by_body: bool,
    /// In order, and never empty.
    pub stretches: Vec<Stretch>,
    /// The last step before the first pause whose steps could not be counted. 0 if that precedes all steps.
    pub uncounted_after: Option<u64>,
    /// Where steps are known only from the count of a marker that comes several times in each: how many times.
    pub assumed_calls: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoLoop {
    NoPeriod,
    /// What might mark the steps has occurrences with no place in time.
    Unplaced,
}

impl Loop {
    pub fn steps(&self) -> u64 {
        self.stretches.last().map_or(0, Stretch::last)
    }

    pub fn length(&self) -> Time {
        self.stretches.last().zip(self.stretches.first()).map_or(0, |(last, first)| last.end - first.start)
    }

    pub fn find(sequence: &impl Sequence) -> Result<Self, NoLoop> {
        let (symbols, survey) = (sequence.symbols(), survey::Survey::read(sequence));
        let unplaced_depth = survey.least_unplaced_depth(symbols);
        let candidates = candidate::read(sequence, &survey);
        let Some(markers) = nesting::markers(&candidates) else {
            return Err(if unplaced_depth.is_some() { NoLoop::Unplaced } else { NoLoop::NoPeriod });
        };
        let marker = markers.most_time;
        let is_marked_by_body = marker.tally.own_share() >= LEAST_BODY_SHARE;
        // The real steps may be those of the unplaced symbol, and this one what every tenth of them does.
        if unplaced_depth.is_some_and(|depth| depth <= symbols[marker.symbol].depth) && !is_marked_by_body {
            return Err(NoLoop::Unplaced);
        }
        let (stretches, uncounted_after) = cut::steps(sequence, &survey, &markers);
        let assumed_calls =
            Some(markers.best_numbered.grouping.length).filter(|&calls| calls > 1 && survey.has_counted);
        let found = Self { marker: marker.symbol, is_marked_by_body, stretches, uncounted_after, assumed_calls };
        if found.steps() >= LEAST_STEPS { Ok(found) } else { Err(NoLoop::NoPeriod) }
    }
}
