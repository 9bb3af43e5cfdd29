//! The figures of one part of the corpus.

use super::outcome::{FaultyOutcome, Outcome, SoundOutcome};
use crate::figure::Figure;
use crate::statistics::Series;

const CLOSE_PERCENT: f64 = 25.0;

/// Leaves out the figures that no outcome bears on.
pub fn figures(part: &str, outcomes: &[Outcome]) -> Vec<Figure> {
    let (mut faulty, mut sound) = (Vec::new(), Vec::new());
    for outcome in outcomes {
        match outcome {
            Outcome::Faulty(it) => faulty.push(it),
            Outcome::Sound(it) => sound.push(it),
        }
    }
    let mut figures = if faulty.is_empty() { Vec::new() } else { fault_figures(part, &faulty) };
    if let Some(largest) = sound.iter().copied().map(SoundOutcome::claimed_percent).reduce(f64::max) {
        let name = format!("{part}: largest finding in {} sound programs, of the run", sound.len());
        figures.push(Figure::new(name, largest, "%").at_most(5.0));
    }
    figures
}

fn fault_figures(part: &str, faulty: &[&FaultyOutcome]) -> Vec<Figure> {
    let percent = |count: usize, all: usize| 100.0 * count as f64 / all as f64;
    let right = percent(faulty.iter().filter(|it| it.is_right()).count(), faulty.len());
    let errors = Vec::from_iter(faulty.iter().filter_map(|it| it.gain_error_percent()).map(f64::abs));
    let mut figures = vec![
        Figure::new(format!("{part}: first finding right, of {} faults", faulty.len()), right, "%").at_least(95.0),
        Figure::new(format!("{part}: faults with no gain"), (faulty.len() - errors.len()) as f64, ""),
    ];
    if !errors.is_empty() {
        let close = percent(errors.iter().filter(|&&error| error <= CLOSE_PERCENT).count(), errors.len());
        figures.extend([
            Figure::median(format!("{part}: gain off the real one"), &Series::from_iter(errors), "%").at_most(10.0),
            Figure::new(format!("{part}: gains within {CLOSE_PERCENT}%"), close, "%").at_least(90.0),
        ]);
    }
    figures
}
