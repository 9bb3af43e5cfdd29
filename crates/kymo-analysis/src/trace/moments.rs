//! Marks, and the values of counters.

use kymo_format::counters::Value;
use kymo_job::counters::{self, Counter};

use super::{ProcessId, Time, Trace};

/// A row of the `marks` table.
#[derive(Clone, Copy, Debug)]
pub struct Mark<'a> {
    pub process: ProcessId,
    pub time: Time,
    pub kind: &'static str,
    pub label: &'a str,
}

/// A row of the `counters` table.
#[derive(Clone, Copy, Debug)]
pub struct Reading<'a> {
    pub time: Time,
    pub counter: &'a Counter,
    /// Finite.
    pub value: f64,
}

impl Trace<'_> {
    /// In the order of time.
    pub fn marks(&self) -> Vec<Mark<'_>> {
        let mut marks = Vec::new();
        for (process, records) in (0..).map(ProcessId).zip(&self.records) {
            let range = records.process.range.from_s..=records.process.range.to_s;
            let selected = records.process.marks().into_iter().filter(|mark| range.contains(&mark.time_s));
            marks.extend(selected.map(|it| Mark {
                process,
                time: records.corrected(it.time_s),
                kind: it.kind,
                label: it.label,
            }));
        }
        marks.sort_by_key(|mark| mark.time);
        marks
    }

    /// Each counter's readings come in the order of time.
    pub fn counters<'a>(&'a self, process: ProcessId, mut visit: impl FnMut(Reading<'a>)) {
        let records = &self.records[process.index()];
        counters::read(records.process, &self.built_in_counters, |time_s, counter, value| {
            let value = match value {
                Value::Integer(integer) => integer as f64,
                Value::Real(real) => real,
            };
            if value.is_finite() {
                visit(Reading { time: records.corrected(time_s), counter, value });
            }
        });
    }
}
