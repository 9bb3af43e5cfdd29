//! How far the difference of two means can be trusted.

/// Student's t for 95% on both sides, by degrees of freedom.
const CRITICAL_VALUES: [(f64, f64); 12] = [
    (1.0, 12.706),
    (1.5, 6.017),
    (2.0, 4.303),
    (3.0, 3.182),
    (4.0, 2.776),
    (5.0, 2.571),
    (7.0, 2.365),
    (10.0, 2.228),
    (15.0, 2.131),
    (30.0, 2.042),
    (60.0, 2.000),
    (f64::INFINITY, 1.960),
];

/// One figure over the runs of one side.
#[derive(Clone, Copy)]
pub struct Series {
    pub mean: f64,
    runs: f64,
    /// Between runs, if there are several.
    variance: Option<f64>,
}

impl Series {
    pub fn of(values: &[f64]) -> Self {
        let runs = values.len() as f64;
        let mean = values.iter().sum::<f64>() / runs;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Self { mean, runs, variance: (runs > 1.0).then(|| squares / (runs - 1.0)) }
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self { mean: self.mean * factor, variance: self.variance.map(|it| it * factor * factor), ..self }
    }
}

/// Half the width of the 95% interval of the difference of the means, by Welch's method. A single run is taken to
/// vary as the other side's do. `None` if both sides have one.
pub fn margin(one: Series, other: Series) -> Option<f64> {
    let sides = [one, other];
    let borrowed = one.variance.or(other.variance)?;
    let errors = sides.map(|side| side.variance.unwrap_or(borrowed) / side.runs);
    let error = errors[0] + errors[1];
    let freedom = match one.variance.and(other.variance) {
        Some(_) => error.powi(2) / (errors[0].powi(2) / (one.runs - 1.0) + errors[1].powi(2) / (other.runs - 1.0)),
        None => one.runs + other.runs - 2.0,
    };
    Some(if error > 0.0 { critical_value(freedom) * error.sqrt() } else { 0.0 })
}

/// Like [`margin`], for an error whose variance is known.
pub fn known_margin(variance: f64) -> f64 {
    critical_value(f64::INFINITY) * variance.sqrt()
}

/// Interpolates in [`CRITICAL_VALUES`]: the logarithm of t is nearly linear in 1 / `freedom`.
fn critical_value(freedom: f64) -> f64 {
    let above = CRITICAL_VALUES.iter().position(|&(listed, _)| listed >= freedom).unwrap_or(0).max(1);
    let [(low, at_low), (high, at_high)] = [CRITICAL_VALUES[above - 1], CRITICAL_VALUES[above]];
    at_low * (at_high / at_low).powf((1.0 / low - 1.0 / freedom) / (1.0 / low - 1.0 / high))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_between_the_listed_ones_are_those_of_the_tables() {
        for (freedom, value) in [(1.0, 12.706), (6.0, 2.447), (8.0, 2.306), (20.0, 2.086), (120.0, 1.980)] {
            assert!((critical_value(freedom) - value).abs() < 0.003, "{freedom}: {}", critical_value(freedom));
        }
    }

    #[test]
    fn the_interval_holds_the_true_difference_19_times_in_20() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut draw = |runs: usize, deviation: f64| {
            let normal = |_| (0..12).map(|_| random.f64() - 0.5).sum::<f64>() * deviation;
            Series::of(&Vec::from_iter((0..runs).map(normal)))
        };
        for (runs, other_runs, deviation) in [(3, 3, 1.0), (5, 5, 4.0), (4, 12, 0.5), (1, 4, 1.0), (40, 40, 1.0)] {
            let holds = |_: &u32| {
                let (one, other) = (draw(runs, 1.0), draw(other_runs, deviation));
                (one.mean - other.mean).abs() <= margin(one, other).unwrap()
            };
            let held = (0..4000).filter(holds).count();
            assert!((3720..3890).contains(&held), "{runs} and {other_runs} runs: {held} of 4000");
        }
    }
}
