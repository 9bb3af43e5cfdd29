//! Interleaved measurement, medians and their intervals.

use anyhow::Result;

/// One measure of one variant, in the order of the rounds.
pub struct Series(Vec<f64>);

/// Measures every variant once a round, so that drift falls on all alike. Odd rounds run backwards, so that none
/// gains by its place. Gives each variant's measures.
pub fn interleave<const VARIANTS: usize, const MEASURES: usize>(
    rounds: usize,
    variants: [&dyn Fn() -> Result<[f64; MEASURES]>; VARIANTS],
) -> Result<[[Series; MEASURES]; VARIANTS]> {
    let mut results = [(); VARIANTS].map(|()| [(); MEASURES].map(|()| Series(Vec::new())));
    for round in 0..rounds {
        for turn in 0..VARIANTS {
            let variant = if round % 2 == 0 { turn } else { VARIANTS - 1 - turn };
            for (series, value) in results[variant].iter_mut().zip(variants[variant]()?) {
                series.0.push(value);
            }
        }
    }
    Ok(results)
}

impl FromIterator<f64> for Series {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

impl Series {
    /// Round by round.
    pub fn over(&self, other: &Self) -> Self {
        self.0.iter().zip(&other.0).map(|(a, b)| a / b).collect()
    }

    /// Round by round.
    pub fn minus(&self, other: &Self) -> Self {
        self.0.iter().zip(&other.0).map(|(a, b)| a - b).collect()
    }

    pub fn map(&self, change: impl Fn(f64) -> f64) -> Self {
        self.0.iter().copied().map(change).collect()
    }

    pub fn median(&self) -> f64 {
        let sorted = self.sorted();
        (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
    }

    /// Holds the true median with at least 95% confidence, whatever the distribution. Five values are too few.
    pub fn interval(&self) -> Option<(f64, f64)> {
        let sorted = self.sorted();
        let count = sorted.len();
        // The number of values below the true median is binomial. Find the most that is still a 2.5% tail.
        let (mut chance, mut tail) = (0.5_f64.powi(count as i32), 0.0);
        let in_tail = |&below: &usize| {
            tail += chance;
            chance *= (count - below) as f64 / (below + 1) as f64;
            tail <= 0.025
        };
        let outside = (0..count / 2).take_while(in_tail).last()?;
        Some((sorted[outside], sorted[count - 1 - outside]))
    }

    fn sorted(&self) -> Vec<f64> {
        let mut values = self.0.clone();
        values.sort_by(f64::total_cmp);
        values
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    fn one_to(count: u32) -> Series {
        (1..=count).rev().map(f64::from).collect()
    }

    #[test]
    fn medians_and_intervals_are_the_sign_tests() {
        assert_eq!((one_to(5).median(), one_to(5).interval()), (3.0, None));
        assert_eq!((one_to(6).median(), one_to(6).interval()), (3.5, Some((1.0, 6.0))));
        assert_eq!(one_to(20).interval(), Some((6.0, 15.0)));
        assert_eq!(one_to(100).interval(), Some((40.0, 61.0)));
    }

    #[test]
    fn variants_take_turns_at_going_first() {
        let clock = Cell::new(0.0);
        let tick = || Ok([clock.replace(clock.get() + 1.0)]);
        let [[first], [second]] = interleave(3, [&tick, &tick]).unwrap();
        assert_eq!((first.0, second.0), (vec![0.0, 3.0, 4.0], vec![1.0, 2.0, 5.0]));
    }
}
