//! Instrumented code: what its figures lack, what was repaired in them, and what its hooks cost.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use kymo_format::calls::Sum;
use kymo_format::fact::Name;
use kymo_format::settings::Settings;
use kymo_job::{Ending, Process, SummedCalls};
use kymo_profile::calls::{Measured, RegionId, Transfers, is_throttling};

use crate::finding::{Gap, first_few};
use crate::source::{Burden, LOWER_BUDGET, Source};
use crate::wording::subject;
use crate::{Analysis, Passes};

const MOST_NAMED: usize = 5;
const NAME_CHARACTERS: usize = 60;

pub struct Calls;

impl Source for Calls {
    fn gaps(&self, analysis: &Analysis, passes: Passes) -> Vec<Gap> {
        let mut gaps = first_few(&analysis.counted_code().problems, "gaps are in the line counts");
        gaps.extend(repairs(analysis).into_iter().map(Gap::new));
        gaps.extend(unmatched_patterns(analysis).chain(throttled_region(analysis)).chain(without_spans(analysis)));
        if passes.contains(Passes::CALLS) {
            gaps.extend(from_replay(analysis).into_iter().map(Gap::new));
        }
        gaps
    }

    fn events(&self, analysis: &Analysis, process: &Process) -> u64 {
        let recorded = analysis.call_times().of(process).iter().map(|measured| measured.folded.events);
        // Counts have no place in time.
        let counted = process.recorded.names.counted().filter(|_| process.is_whole()).map(|(count, name)| {
            let hooks =
                if name.is_region() { 2 } else { u64::from(matches!(name.kind, Name::BLOCK | Name::FORT_LINE)) };
            count.count.saturating_mul(hooks)
        });
        let summed = summed_calls(process).filter(|_| process.is_whole()).map(|it| it.amount.saturating_mul(2));
        recorded.chain(counted).chain(summed).fold(0, u64::saturating_add)
    }

    fn burden(&self, settings: &Settings) -> Option<Burden> {
        Some(Burden {
            events: "hooks of instrumented code",
            distortion: "In the regions table, short functions and their callers look slower than they are.",
            advice: if settings.budget_ppm > Settings::default().budget_ppm {
                LOWER_BUDGET
            } else {
                "Build without instrumentation and rely on samples, or leave hot, short functions out with -finstrument-functions-exclude-function-list."
            },
        })
    }
}

/// How often something happened, by the name of the region, which is empty where there is none.
#[derive(Default)]
struct CountsByName<'a>(BTreeMap<&'a str, u64>);

impl<'a> CountsByName<'a> {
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

fn summed_calls(process: &Process) -> impl Iterator<Item = SummedCalls> {
    process.recorded.names.summed_calls().filter(|it| matches!(it.sum, Sum::Calls))
}

fn without_spans(analysis: &Analysis) -> Option<Gap> {
    let mut summed = CountsByName::default();
    for process in analysis.job.selected() {
        for calls in summed_calls(process) {
            let region = analysis.catalog().meaning(process, calls.id).region;
            if region != RegionId::NONE {
                summed.add(analysis.catalog().region(region).name, calls.amount);
            }
        }
    }
    let text = summed.sentence(
        "A call was added to its totals and not stored, to stay within --max-size",
        "Such calls are on no timeline, and ranges and --region miss them.",
    );
    Some(Gap::new(text?).advise("Raise the limit to keep them."))
}

fn throttled_region(analysis: &Analysis) -> Option<Gap> {
    let is_throttled = |name| analysis.catalog().named().any(|it| it.name == name && it.counted.is_throttled);
    let name = quoted(analysis.job.selection.region.as_deref().filter(|&name| is_throttled(name))?);
    let gap = Gap::new(format!("{name} was throttled, so --region misses the samples in its counted calls."));
    Some(gap.advise("Run with --budget off."))
}

/// The gaps that affect only the figures of [`Passes::CALLS`].
fn from_replay(analysis: &Analysis) -> Vec<String> {
    let threads =
        || analysis.job.selected().flat_map(|it| analysis.call_times().of(it).iter().map(move |thread| (it, thread)));
    let transfers = |count: fn(&Transfers) -> u64, what, outcome| {
        CountsByName([("", threads().map(|(_, thread)| count(&thread.transfers)).sum())].into()).sentence(what, outcome)
    };
    let unreadable: u64 = threads().map(|(_, thread)| thread.folded.outcome.unreadable_chunks).sum();
    let texts = [
        (unreadable > 0).then(|| format!("Calls are missing from {unreadable} damaged chunks, and so is their time.")),
        threads().find_map(|(_, thread)| thread.folded.outcome.refusal.clone()),
        left_open(analysis, threads()),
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
    let mut by_kind: BTreeMap<u32, CountsByName> = BTreeMap::new();
    for (count, name) in analysis.job.selected().flat_map(|process| process.recorded.names.counted()) {
        if name.kind >= Name::UNMATCHED_END {
            by_kind.entry(name.kind).or_default().add(&name.text, count.count);
        }
    }
    kinds.into_iter().filter_map(|(kind, what, outcome)| by_kind.get(&kind)?.sentence(what, outcome)).collect()
}

fn unmatched_patterns(analysis: &Analysis) -> impl Iterator<Item = Gap> {
    let mut texts = BTreeSet::new();
    for launch in &analysis.job.filters {
        for (flag, globs) in [("--include", &launch.filters.include), ("--exclude", &launch.filters.exclude)] {
            texts.extend(
                globs
                    .iter()
                    .filter(|glob| !analysis.catalog().has_match(glob))
                    .map(|glob| format!("{flag} '{glob}' matched no instrumented function.")),
            );
        }
    }
    texts.into_iter().map(|text| Gap::new(text).advise("Give a whole name from the regions table, or use *."))
}

fn left_open<'a>(analysis: &Analysis, threads: impl Iterator<Item = (&'a Process, &'a Measured)>) -> Option<String> {
    let mut counts = CountsByName::default();
    for (process, thread) in threads {
        // After a kill or a loss of events, an open region may have been cut off or lost its end.
        if matches!(process.ending, Ending::Exited(_)) && process.recorded.losses.events == 0 {
            let meanings = thread.folded.outcome.left_open.iter().map(|&id| analysis.catalog().meaning(process, id));
            let regions = meanings.filter(|meaning| meaning.is_user && meaning.timed != RegionId::NONE);
            regions.for_each(|meaning| counts.add(analysis.catalog().region(meaning.region).name, 1));
        }
    }
    counts.sentence("A region was never ended", "It was closed at the end of its thread.")
}

/// Calls and Flang lines that were only counted, where the `throttled` column does not say it all.
fn untimed(analysis: &Analysis) -> impl Iterator<Item = String> {
    let (mut threadless, mut unplaced, mut cut) = (CountsByName::default(), CountsByName::default(), Vec::new());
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
