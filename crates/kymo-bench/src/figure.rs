//! Results, and the table that shows them.

use std::fmt::Display;

use crate::statistics::Series;

pub struct Figure {
    name: String,
    value: f64,
    interval: Option<(f64, f64)>,
    /// Follows the number directly.
    unit: &'static str,
    target: Option<Target>,
}

#[derive(Clone, Copy)]
enum Target {
    AtMost(f64),
    AtLeast(f64),
    /// Of zero.
    Within(f64),
}

impl Figure {
    pub fn new(name: impl Into<String>, value: f64, unit: &'static str) -> Self {
        Self { name: name.into(), value, interval: None, unit, target: None }
    }

    pub fn median(name: impl Into<String>, series: &Series, unit: &'static str) -> Self {
        Self { interval: series.interval(), ..Self::new(name, series.median(), unit) }
    }

    pub fn at_most(self, limit: f64) -> Self {
        Self { target: Some(Target::AtMost(limit)), ..self }
    }

    pub fn at_least(self, limit: f64) -> Self {
        Self { target: Some(Target::AtLeast(limit)), ..self }
    }

    pub fn within(self, limit: f64) -> Self {
        Self { target: Some(Target::Within((limit * 10.0).round() / 10.0)), ..self }
    }

    fn target_and_verdict(&self) -> Option<(String, &'static str)> {
        let (sign, limit, is_met) = match self.target? {
            Target::AtMost(limit) => ('≤', limit, self.value <= limit),
            Target::AtLeast(limit) => ('≥', limit, self.value >= limit),
            Target::Within(limit) => ('±', limit, self.value.abs() <= limit),
        };
        let is_close = self.interval.is_some_and(|(low, high)| {
            let holds = |bound: f64| low < bound && bound < high;
            holds(limit) || sign == '±' && holds(-limit)
        });
        let verdict = match (is_met, is_close) {
            (true, false) => "met",
            (true, true) => "met, within noise",
            (false, true) => "missed, within noise",
            (false, false) => "missed",
        };
        Some((format!("{sign} {limit}{}", self.unit), verdict))
    }
}

/// In Markdown, to be read in a terminal or pasted into the docs.
pub fn table(results: &[(impl Display, Figure)], with_verdicts: bool) -> String {
    let mut rows = vec![["Case", "Figure", "Median", "95% interval", "Target", "Result"].map(String::from)];
    for (case, figure) in results {
        let (target, verdict) = figure.target_and_verdict().unwrap_or_default();
        rows.push([
            case.to_string(),
            figure.name.clone(),
            rounded(figure.value) + figure.unit,
            figure.interval.map(|(low, high)| format!("{} to {}", rounded(low), rounded(high))).unwrap_or_default(),
            target,
            if with_verdicts { verdict.to_owned() } else { String::new() },
        ]);
    }
    let widths: [usize; 6] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    rows.insert(1, widths.map(|width| "-".repeat(width)));
    let line = |row: &[String; 6]| {
        row.iter().zip(widths).map(|(cell, width)| format!("| {cell:width$} ")).collect::<String>() + "|\n"
    };
    rows.iter().map(line).collect()
}

fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0].into_iter().filter(|&size| value.abs() < size).count();
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_follows_the_median_and_admits_noise() {
        let figure = || Figure::median("", &(1..=20).map(f64::from).collect(), "");
        let verdict = |figure: Figure| figure.target_and_verdict().unwrap().1;
        assert_eq!(verdict(figure().at_most(15.0)), "met");
        assert_eq!(verdict(figure().at_most(11.0)), "met, within noise");
        assert_eq!(verdict(figure().at_least(11.0)), "missed, within noise");
        assert_eq!(verdict(figure().at_most(5.0)), "missed");
        assert_eq!(verdict(Figure::new("", -6.0, "").within(5.0)), "missed");
        assert_eq!(verdict(Figure::new("", f64::NAN, "").at_most(5.0)), "missed");
    }
}
