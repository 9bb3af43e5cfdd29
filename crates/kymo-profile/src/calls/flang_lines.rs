//! Counts and times the lines of Flang functions. A line's time leaves out the timed functions that it calls.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::catalog::{Meanings, RegionId};
use super::replay::{Span, Visitor};
use super::stopwatch::{Stopwatch, Windows};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct LineTotals {
    pub count: u64,
    pub ticks: u64,
}

/// A timed function that is open.
struct Function {
    depth: usize,
    region: RegionId,
    line: Option<u32>,
}

pub struct LineTimer<'a> {
    meanings: &'a Meanings,
    stopwatch: Stopwatch<'a>,
    /// Of all open spans.
    depth: usize,
    functions: Vec<Function>,
    charged_until: u64,
    lines: BTreeMap<u32, LineTotals>,
}

impl<'a> LineTimer<'a> {
    pub fn new(meanings: &'a Meanings, windows: &'a Windows) -> Self {
        let stopwatch = windows.stopwatch();
        Self { meanings, stopwatch, depth: 0, functions: Vec::new(), charged_until: 0, lines: BTreeMap::new() }
    }

    fn charge(&mut self, tick: u64) {
        let now = self.stopwatch.read(tick);
        if let Some(line) = self.functions.last().and_then(|function| function.line) {
            self.lines.entry(line).or_default().ticks += now - self.charged_until;
        }
        self.charged_until = now;
    }

    pub fn finish(mut self) -> BTreeMap<u32, LineTotals> {
        self.lines.retain(|_, totals| *totals != LineTotals::default());
        self.lines
    }
}

impl Visitor for LineTimer<'_> {
    fn begin(&mut self, tick: u64, id: u32, _: bool) {
        self.charge(tick);
        let meaning = self.meanings.get(id);
        if meaning.timed != RegionId::NONE && !meaning.is_user {
            self.functions.push(Function { depth: self.depth, region: meaning.timed, line: None });
        }
        self.depth += 1;
    }

    fn end(&mut self, span: Span) {
        self.charge(span.end);
        self.depth -= 1;
        let older = self.functions.iter().rposition(|function| function.depth < span.depth).map_or(0, |at| at + 1);
        if self.functions.get(older).is_some_and(|function| function.depth == span.depth) {
            self.functions.remove(older);
        }
        self.functions[older..].iter_mut().for_each(|function| function.depth -= 1);
    }

    fn line(&mut self, tick: u64, id: u32) {
        self.charge(tick);
        self.lines.entry(id).or_default().count += self.stopwatch.count(tick);
        let timed = self.meanings.get(id).timed;
        // The time of a throttled or excluded function stays with the line that called it.
        if timed != RegionId::NONE
            && let Some(function) = self.functions.iter_mut().rfind(|function| function.region == timed)
        {
            function.line = Some(id);
        }
    }
}
