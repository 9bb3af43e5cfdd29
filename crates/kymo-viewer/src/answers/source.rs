//! Source files, with the time on each line and how often it ran.

use std::collections::{BTreeMap, BTreeSet};

use kymo_analysis::{Analysis, SourceLine, symbols};
use serde_json::{Value, json};

use super::Context;

const MOST_FUNCTIONS: usize = 5000;
/// Of a longer file, only the lines around those with figures are sent.
const MOST_WHOLE_LINES: usize = 4000;
const CONTEXT_LINES: u32 = 5;
const MOST_LINE_CHARACTERS: usize = 400;

/// Each function of each file, with its hottest line. The most self time comes first.
pub fn files(analysis: &Analysis) -> Value {
    let mut functions: BTreeMap<(&str, &str), (f64, &SourceLine)> = BTreeMap::new();
    let lines = analysis.source_lines();
    for line in &lines {
        let (self_s, hottest) = functions.entry((&line.file, &line.function)).or_insert((0.0, line));
        *self_s += line.own;
        if (line.own, line.total, line.count) > (hottest.own, hottest.total, hottest.count) {
            *hottest = line;
        }
    }
    let mut functions: Vec<_> = functions.into_values().collect();
    functions.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.total.total_cmp(&a.1.total)));
    let function = |(self_s, SourceLine { file, function, line, .. }): &(f64, &SourceLine)| json!({ "name": function, "short": symbols::shorten(function), "file": file, "line": line, "self_s": self_s });
    json!({
        "functions": functions.iter().take(MOST_FUNCTIONS).map(function).collect::<Value>(),
        "left_out": functions.len().saturating_sub(MOST_FUNCTIONS),
        "without_lines": analysis.overview(0).without_lines,
    })
}

/// Reads a file only if the selected samples or counts lie in it.
pub fn listing(context: &Context, file: &str) -> Result<Value, String> {
    let mut figures: BTreeMap<u32, (f64, f64, Option<u64>)> = BTreeMap::new();
    for line in context.analysis.source_lines().into_iter().filter(|line| line.file == file) {
        let (self_s, total_s, count) = figures.entry(line.line).or_default();
        // Functions that share a line, as a lambda and its caller do, are on the same stacks.
        (*self_s, *total_s) = (*self_s + line.own, (*self_s + line.own).max(line.total).max(*total_s));
        *count = line.count.map(|more| more.saturating_add(count.unwrap_or(0))).or(*count);
    }
    if figures.is_empty() {
        return Err(format!("Nothing that is selected was recorded in {file}."));
    }
    let (text, problem) = match (context.read_source)(file) {
        Ok(source) if source.is_newer_than_run => {
            (source.text, Some("This file is newer than the run, so its lines may have moved.".to_owned()))
        }
        Ok(source) => (source.text, None),
        Err(error) => (
            String::new(),
            Some(format!("Cannot read this file: {error}. If it has moved, give --source-map OLD=NEW.")),
        ),
    };
    let lines: Vec<&str> = text.lines().collect();
    let mut shown: BTreeSet<u32> = figures.keys().copied().collect();
    if lines.len() <= MOST_WHOLE_LINES {
        shown.extend(1..=lines.len() as u32);
    } else {
        let around = |&line: &u32| {
            line.saturating_sub(CONTEXT_LINES).max(1)..=line.saturating_add(CONTEXT_LINES).min(lines.len() as u32)
        };
        shown.extend(figures.keys().flat_map(around));
    }
    let row = |line: u32| {
        let code = lines.get((line as usize).wrapping_sub(1)).unwrap_or(&"");
        let mut cut: String = code.chars().take(MOST_LINE_CHARACTERS).collect();
        cut.extend((cut.len() < code.len()).then_some('…'));
        let (self_s, total_s, count) = figures.get(&line).copied().unwrap_or_default();
        json!([line, cut, self_s, total_s, count])
    };
    Ok(
        json!({ "lines": shown.into_iter().map(row).collect::<Value>(), "has_text": !lines.is_empty(), "problem": problem }),
    )
}
