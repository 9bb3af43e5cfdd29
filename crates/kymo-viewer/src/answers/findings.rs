//! The first view: the findings, and the figures of the summary.

use std::collections::BTreeSet;

use kymo_analysis::{Analysis, By, Ending, Finding, Passes, SourceSite, TableKind, symbols};
use serde_json::{Value, json};

use crate::index::Class;

const HOTTEST: usize = 12;
/// A finding's text names at most this many sites.
const MOST_SITES: usize = 3;

pub fn answer(analysis: &Analysis) -> Value {
    analysis.run(Passes::FINDINGS);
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
    let sampled = analysis.function_names();
    let listed_files = BTreeSet::from_iter(analysis.source_lines().into_iter().map(|line| line.file));
    let finding = |finding: Finding| {
        let site = |SourceSite { function, file, line, .. }: &SourceSite| {
            let is_sampled = sampled.contains(function.as_str());
            // The page can show only the files that have figures.
            let file = file.as_ref().filter(|&file| listed_files.contains(file));
            json!({ "function": function, "short": symbols::shorten(function), "is_sampled": is_sampled, "file": file, "line": line })
        };
        json!({
            "kind": finding.kind,
            "is_warning": finding.is_warning(),
            "text": finding.text_with_advice(),
            "gain_s": finding.gain_s,
            "evidence": finding.evidence,
            "sites": finding.sites.iter().take(MOST_SITES).map(site).collect::<Value>(),
        })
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
        "remarks": analysis.remarks(),
        "without_lines": overview.without_lines,
        "ending": overview.ending.map(|ending| match ending {
            Ending::Exited(code) => format!("exit {code}"),
            Ending::Signaled(signal) => format!("killed by signal {signal}"),
            Ending::Running => "still running".to_owned(),
            Ending::Unseen | Ending::Replaced => "end not seen".to_owned(),
        }),
    })
}
