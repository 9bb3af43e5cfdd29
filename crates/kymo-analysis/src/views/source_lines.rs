//! Sampled time on every source line, and how often it ran.

use std::collections::BTreeMap;

use kymo_profile::FunctionTime;
use rustc_hash::FxHashSet;

use crate::{Analysis, By, TableKind, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
    pub function: String,
    pub self_s: f64,
    /// With what it calls. Recursion counts once.
    pub total_s: f64,
    pub count: Option<u64>,
}

impl Analysis {
    /// By file, line and function. Code without lines is left out.
    pub fn source_lines(&self) -> Vec<SourceLine> {
        let mut lines: BTreeMap<(&str, u32, &str), (FunctionTime, Option<u64>)> = BTreeMap::new();
        for stacks in self.profile.by_place(&self.job.processes, By::Job).values() {
            for (stack, nanoseconds) in stacks.iter() {
                let mut counted = FxHashSet::default();
                for (height, &location) in stack.iter().rev().enumerate() {
                    let Some((file, line)) = self.code.file(location).zip(location.line) else { continue };
                    let key = (file, line, self.code.name(location));
                    if counted.insert(key) {
                        lines.entry(key).or_default().0.add(nanoseconds, height == 0);
                    }
                }
            }
        }
        let table = self.table(TableKind::LINES, By::Job);
        for row in table.rows() {
            if let [Value::Text(file), Value::Integer(line), Value::Text(function), _, Value::Integer(count), ..] =
                &row[..]
            {
                lines.entry((file, *line as u32, function)).or_default().1 = Some(*count);
            }
        }
        let line = |((file, line, function), (time, count)): ((&str, u32, &str), (FunctionTime, _))| {
            let (self_s, total_s) = (time.self_ns as f64 / 1e9, time.total_ns as f64 / 1e9);
            SourceLine { file: file.into(), line, function: function.into(), self_s, total_s, count }
        };
        lines.into_iter().map(line).collect()
    }
}
