//! The first view: the findings, and the figures of the summary.

use kymo_analysis::{Analysis, By, Ending, Finding, Passes, TableKind, symbols};
use serde_json::{Value, json};

use crate::index::Class;

const HOTTEST: usize = 12;

pub fn answer(analysis: &Analysis) -> Value {
    analysis.run(Passes::FINDINGS | Passes::EFFICIENCY);
    let (overview, mpi_calls) = (analysis.overview(HOTTEST), analysis.mpi_call_names());
    let spread = |(name, seconds): &(String, Vec<f64>)| {
        let by_rank = || seconds.iter().copied().zip(&overview.ranks);
        let (max_s, max_rank) = by_rank().rev().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((0.0, &None));
        json!({
            "name": name,
            "short": symbols::shorten(name),
            "class": Class::of_function(name, &mpi_calls),
            "min_s": seconds.iter().copied().fold(max_s, f64::min),
            "mean_s": seconds.iter().sum::<f64>() / seconds.len().max(1) as f64,
            "max_s": max_s,
            "max_rank": max_rank,
        })
    };
    let functions: Vec<_> = analysis.function_names().into_iter().map(|name| (symbols::shorten(name), name)).collect();
    let finding = |finding: Finding| {
        let named = functions.iter().filter_map(|(short, name)| Some((place_of(short, &finding.text)?, short, name)));
        let mut named: Vec<_> = named.collect();
        named.sort();
        named.dedup_by_key(|function| function.0);
        let named: Vec<_> = named.into_iter().map(|(_, short, name)| json!({ "name": name, "short": short })).collect();
        json!({ "kind": finding.kind, "is_warning": finding.is_warning(), "text": finding.text, "gain_s": finding.gain_s, "functions": named })
    };
    let efficiency = TableKind::named("efficiency").map(|kind| analysis.table(kind, By::Job));
    json!({
        "findings": analysis.findings().into_iter().map(finding).collect::<Value>(),
        "hottest": overview.hottest.iter().map(spread).collect::<Value>(),
        "efficiency": efficiency.as_ref().map(|table| table.rows()),
        "ranks": overview.ranks.iter().flatten().count(),
        "processes": overview.processes,
        "threads": overview.threads,
        "wall_s": overview.wall_s,
        "cpu_s": overview.cpu_s,
        "overhead_s": overview.overhead_s,
        "samples": overview.samples,
        "paused_s": overview.paused.map(|paused| paused.paused_s),
        "without_lines": overview.without_lines,
        "ending": overview.ending.map(|ending| match ending {
            Ending::Exited(code) => format!("exit {code}"),
            Ending::Signaled(signal) => format!("killed by signal {signal}"),
            Ending::Running => "still running".to_owned(),
            Ending::Unseen | Ending::Replaced => "end not seen".to_owned(),
        }),
    })
}

/// Where a sentence names a function. One called `work` or `time` must not match the sentence's own words, so the name
/// must follow a word that leads to a place.
fn place_of(function: &str, sentence: &str) -> Option<usize> {
    let is_named_at = |&start: &usize| {
        let (before, after) = (&sentence[..start], &sentence[start + function.len()..]);
        let ends = after.is_empty() || after == "." || [" ", ", ", ". ", ": "].iter().any(|end| after.starts_with(end));
        ends && [" in ", " from ", " at "].iter().any(|word| before.ends_with(word))
    };
    sentence.match_indices(function).map(|(start, _)| start).find(is_named_at)
}
