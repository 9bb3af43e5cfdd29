//! What the figures of instrumented code lack, and what was repaired in them. Each cause gives one sentence.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use kymo_format::fact::Name;

use super::subject;
use crate::Analysis;
use kymo_job::{Ending, Process};
use kymo_profile::calls::{Measured, RegionId, Transfers, is_throttling};

const MOST_NAMED: usize = 5;
const NAME_CHARACTERS: usize = 60;

/// How often something happened, by the name of the region, which is empty where there is none.
#[derive(Default)]
struct Tally<'a>(BTreeMap<&'a str, u64>);

impl<'a> Tally<'a> {
    fn add(&mut self, name: &'a str, count: u64) {
        let sum = self.0.entry(name).or_default();
        *sum = sum.saturating_add(count);
    }

    /// `WHAT: 3 times ('a' 2, 'b' 1). OUTCOME`
    fn sentence(&self, what: &str, outcome: &str) -> Option<String> {
        let total = self.0.values().copied().reduce(u64::saturating_add).filter(|&total| total > 0)?;
        let times = if total == 1 { "once".to_owned() } else { format!("{total} times") };
        let mut named = Vec::from_iter(self.0.iter().filter(|(name, _)| !name.is_empty()));
        named.sort_by_key(|&(_, count)| Reverse(count));
        let mut list: Vec<String> = match named[..] {
            [] => return Some(format!("{what}, {times}. {outcome}")),
            [(name, &count)] if count == total => vec![quoted(name)],
            _ => named.iter().take(MOST_NAMED).map(|(name, count)| format!("{} × {count}", quoted(name))).collect(),
        };
        list.extend((named.len() > MOST_NAMED).then(|| format!("and {} more", named.len() - MOST_NAMED)));
        Some(format!("{what}, {times}: {}. {outcome}", list.join(", ")))
    }
}

fn quoted(name: &str) -> String {
    match name.char_indices().nth(NAME_CHARACTERS) {
        Some((cut, _)) => format!("'{}...'", &name[..cut]),
        None => format!("'{name}'"),
    }
}

/// Those that take no replay to find.
pub fn from_facts(analysis: &Analysis) -> Vec<String> {
    let mut texts = repairs(analysis);
    texts.extend(unmatched_patterns(analysis));
    let is_throttled = |name| analysis.catalog().named().any(|it| it.name == name && it.counted.is_throttled);
    texts.extend(analysis.job.selection.region.as_deref().filter(|&name| is_throttled(name)).map(|name| {
        format!(
            "{} was throttled, so --region misses the samples in its counted calls. Run with --budget off.",
            quoted(name)
        )
    }));
    texts
}

/// Those that bear only on measured figures.
pub fn from_replay(analysis: &Analysis) -> Vec<String> {
    let lanes =
        || analysis.job.selected().flat_map(|it| analysis.call_times().of(it).iter().map(move |lane| (it, lane)));
    let transfers = |count: fn(&Transfers) -> u64, what, outcome| {
        Tally([("", lanes().map(|(_, lane)| count(&lane.transfers)).sum())].into()).sentence(what, outcome)
    };
    let unreadable: u64 = lanes().map(|(_, lane)| lane.folded.outcome.unreadable_chunks).sum();
    let texts = [
        (unreadable > 0).then(|| format!("Calls are missing from {unreadable} damaged chunks, and so is their time.")),
        lanes().find_map(|(_, lane)| lane.folded.outcome.refusal.clone()),
        left_open(analysis, lanes()),
        transfers(
            |it| it.overlaps,
            "A blocking Flang transfer overlapped another with the same peer",
            "Each keeps its own time.",
        ),
        transfers(|it| it.unmatched, "A Flang _done or await hook matched no transfer", "It was ignored."),
        transfers(|it| it.unfinished, "A Flang transfer or await had no _done", "It adds no time."),
    ];
    texts.into_iter().flatten().chain(untimed(analysis)).collect()
}

fn repairs(analysis: &Analysis) -> Vec<String> {
    let long = format!("It was cut to {} bytes.", Name::MAX_TEXT_BYTES);
    let kinds = [
        (Name::UNMATCHED_END, "An end or exit matched nothing open", "It was ignored."),
        (Name::OVERLAP, "A region ended while a newer one was open", "Both keep their own times."),
        (
            Name::MISSED_EXIT,
            "A longjmp or an exception skipped a function's exit hook",
            "It was closed when that was seen.",
        ),
        (Name::BAD_NAME, "A name was null or empty, or had a negative length", "It was replaced."),
        (Name::LONG_NAME, "A name was too long", &long),
        (Name::BAD_SIZE, "A size was negative", "It counts as 0."),
        (Name::LINE_OUTSIDE_FUNCTION, "A Flang line entry came outside any Flang function", "It was ignored."),
    ];
    let mut tallies: BTreeMap<u32, Tally> = BTreeMap::new();
    for (count, name) in analysis.job.selected().flat_map(|process| process.recorded.names.counted()) {
        if name.kind >= Name::UNMATCHED_END {
            tallies.entry(name.kind).or_default().add(&name.text, count.count);
        }
    }
    kinds.into_iter().filter_map(|(kind, what, outcome)| tallies.get(&kind)?.sentence(what, outcome)).collect()
}

fn unmatched_patterns(analysis: &Analysis) -> BTreeSet<String> {
    let mut texts = BTreeSet::new();
    for launch in &analysis.job.filters {
        for (flag, globs) in [("--include", &launch.filters.include), ("--exclude", &launch.filters.exclude)] {
            texts.extend(globs.iter().filter(|glob| !analysis.catalog().has_match(glob)).map(|glob| {
                format!("{flag} '{glob}' matched no instrumented function. Give a whole name from the regions table, or use *.")
            }));
        }
    }
    texts
}

fn left_open<'a>(analysis: &Analysis, lanes: impl Iterator<Item = (&'a Process, &'a Measured)>) -> Option<String> {
    let mut tally = Tally::default();
    for (process, lane) in lanes {
        // Otherwise the region was cut off, or its end was lost.
        if matches!(process.ending, Ending::Exited(_)) && process.recorded.losses.events == 0 {
            let meanings = lane.folded.outcome.left_open.iter().map(|&id| analysis.catalog().meaning(process, id));
            let regions = meanings.filter(|meaning| meaning.is_user && meaning.timed != RegionId::NONE);
            regions.for_each(|meaning| tally.add(analysis.catalog().region(meaning.region).name, 1));
        }
    }
    tally.sentence("A region was never ended", "It was closed at the end of its thread.")
}

/// Calls and Flang lines that were only counted, where the `throttled` column does not say it all.
fn untimed(analysis: &Analysis) -> impl Iterator<Item = String> {
    let (mut threadless, mut unplaced, mut cut) = (Tally::default(), Tally::default(), Vec::new());
    for process in analysis.job.selected() {
        let mut is_cut = false;
        for (count, name) in process.recorded.names.counted() {
            let region = analysis.catalog().meaning(process, count.id).region;
            if region == RegionId::NONE || !(name.is_region() || name.kind == Name::FORT_LINE) {
                continue;
            }
            let name = analysis.catalog().region(region).name;
            if !process.is_whole() {
                unplaced.add(name, count.count);
                is_cut = true;
            } else if !is_throttling(count.thread) {
                threadless.add(name, count.count);
            }
        }
        cut.extend(is_cut.then_some(process));
    }
    let texts = [
        threadless.sentence(
            "A hook ran in a signal handler that interrupted another, or as its thread started or ended",
            "It was counted and not timed.",
        ),
        unplaced.sentence(
            &format!("A call or line of {} was throttled or otherwise only counted", subject::of(&cut)),
            "Counts have no time, so they cannot be placed in a range; run with --budget off.",
        ),
    ];
    texts.into_iter().flatten()
}
