//! The selected metric on every source line, and how often it ran.

use std::collections::BTreeMap;

use kymo_profile::OwnAndTotal;
use rustc_hash::FxHashSet;

use crate::{Analysis, By, TableKind, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
    pub function: String,
    /// Seconds, or events.
    pub own: f64,
    /// With what it calls. Recursion counts once.
    pub total: f64,
    pub count: Option<u64>,
}

impl Analysis {
    /// By file, line and function. Code without lines is left out.
    pub fn source_lines(&self) -> Vec<SourceLine> {
        let mut lines: BTreeMap<(&str, u32, &str), (OwnAndTotal, Option<u64>)> = BTreeMap::new();
        for stacks in self.profile.by_place(&self.job, By::Job).values() {
            for (stack, amount) in stacks.iter() {
                let mut counted = FxHashSet::default();
                for (height, &location) in stack.iter().rev().enumerate() {
                    let Some((file, line)) = self.code.file(location).zip(location.line) else { continue };
                    let key = (file, line, self.code.name(location));
                    if counted.insert(key) {
                        lines.entry(key).or_default().0.add(amount, height == 0);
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
        let line = |((file, line, function), (time, count)): ((&str, u32, &str), (OwnAndTotal, _))| {
            let [own, total] = [time.own, time.total].map(|amount| self.metric().figure(amount));
            SourceLine { file: file.into(), line, function: function.into(), own, total, count }
        };
        lines.into_iter().map(line).collect()
    }
}
