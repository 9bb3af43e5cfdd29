//! An experiment, as `kymo report` shows it.

use std::fmt;
use std::path::PathBuf;

use serde_json::{Map, Value};

use super::nextest::assert_runs_alone;
use super::{Finished, Run, Scratch};

pub struct Profile<'a> {
    pub(super) scratch: &'a Scratch,
    pub path: PathBuf,
}

impl Profile<'_> {
    /// `kymo report EXP OPTIONS`, which must succeed.
    #[track_caller]
    pub fn report(&self, options: &[&str]) -> Finished {
        self.scratch.kymo().arg("report").arg(&self.path).args(options).succeed()
    }

    #[track_caller]
    pub fn table(&self, name: &str) -> Table {
        self.table_with(name, &[])
    }

    #[track_caller]
    pub fn table_with(&self, name: &str, options: &[&str]) -> Table {
        Table::parse(&self.report(&[&["--table", name, "--format", "json"], options].concat()))
    }

    /// The sampled seconds in a function and all that it calls.
    #[track_caller]
    pub fn total_s(&self, function: &str) -> f64 {
        self.table("functions").with("function", function).sum("total_s")
    }

    /// Checks [`Self::total_s`] against what the function burned, with room for sampling's own error.
    #[track_caller]
    pub fn assert_burned(&self, function: &str, seconds: f64) {
        let functions = self.table("functions");
        let total_s = functions.with("function", function).sum("total_s");
        assert_near(total_s, seconds, 0.2, format!("{function} in {functions}"));
    }

    #[track_caller]
    pub fn assert_stacks_reach_their_root(&self) {
        let processes = self.table("processes");
        let (samples, incomplete) = (processes.sum("samples"), processes.sum("incomplete_stacks"));
        // Rounded up, since a few hundred samples cannot tell one in a thousand from one in a million.
        let holds = samples > 0.0 && incomplete <= (samples / 1000.0).ceil();
        assert!(holds, "{incomplete} of {samples}: {}", self.table("stacks").containing("stack", "[incomplete]"));
    }
}

#[derive(Clone)]
pub struct Table {
    pub rows: Vec<Row>,
    /// What the report said on standard error.
    pub warnings: String,
}

impl Table {
    #[track_caller]
    pub fn parse(report: &Finished) -> Self {
        let rows: Vec<_> = serde_json::from_str(&report.stdout).unwrap_or_else(|error| panic!("{error}: {report}"));
        Self { rows: rows.into_iter().map(Row).collect(), warnings: report.stderr.clone() }
    }

    pub fn filter(&self, keep: impl Fn(&Row) -> bool) -> Self {
        Self { rows: self.rows.iter().filter(|row| keep(row)).cloned().collect(), warnings: self.warnings.clone() }
    }

    /// The rows whose column equals a text or an integer.
    pub fn with(&self, column: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        self.filter(|row| *row.value(column) == value)
    }

    /// The rows whose text column contains `part`.
    pub fn containing(&self, column: &str, part: &str) -> Self {
        self.filter(|row| row.value(column).as_str().is_some_and(|text| text.contains(part)))
    }

    pub fn sum(&self, column: &str) -> f64 {
        self.rows.iter().map(|row| row.number(column)).sum()
    }

    pub fn texts(&self, column: &str) -> Vec<&str> {
        self.rows.iter().map(|row| row.text(column)).collect()
    }

    #[track_caller]
    pub fn only(&self) -> &Row {
        assert_eq!(self.rows.len(), 1, "{self}");
        &self.rows[0]
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{} rows", self.rows.len())?;
        self.rows.iter().take(30).try_for_each(|row| writeln!(out, "{row:.600}"))?;
        write!(out, "{}", self.warnings)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row(pub Map<String, Value>);

impl Row {
    #[track_caller]
    pub fn value(&self, column: &str) -> &Value {
        self.0.get(column).unwrap_or_else(|| panic!("no column {column} in {self}"))
    }

    #[track_caller]
    pub fn number(&self, column: &str) -> f64 {
        self.value(column).as_f64().unwrap_or_else(|| panic!("{column} is no number in {self}"))
    }

    #[track_caller]
    pub fn text(&self, column: &str) -> &str {
        self.value(column).as_str().unwrap_or_else(|| panic!("{column} is no text in {self}"))
    }

    pub fn is_null(&self, column: &str) -> bool {
        self.value(column).is_null()
    }
}

impl fmt::Display for Row {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&Value::Object(self.0.clone()).to_string())
    }
}

/// `tolerance` is a fraction of `expected`. More than 5% is room for chance, so the test must then be a timed one.
#[track_caller]
pub fn assert_near(actual: f64, expected: f64, tolerance: f64, context: impl fmt::Display) {
    if tolerance > 0.05 {
        assert_runs_alone();
    }
    let is_near = (actual - expected).abs() <= expected * tolerance;
    assert!(is_near, "{actual} is not within {}% of {expected}: {context}", tolerance * 100.0);
}
