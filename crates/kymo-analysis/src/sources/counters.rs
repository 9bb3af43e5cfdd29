//! Why counters that were asked for have no values.

use std::collections::{BTreeMap, BTreeSet};

use kymo_format::capture::{self, MAX_NAMES_BYTES};
use kymo_format::counters::Backend;
use kymo_format::fact::{CaptureRefused, Notice};
use kymo_job::counters::{directory, nearest};

use crate::finding::Gap;
use crate::source::Source;
use crate::{Analysis, Passes};

pub struct Counters;

impl Source for Counters {
    fn explain(&self, notice: Notice, who: &str, _: &str) -> Option<Gap> {
        Some(match notice.kind {
            Notice::TOO_MANY_COUNTERS => {
                Gap::new(format!("Only the first 1000 counters of {who} were kept; make fewer."))
            }
            Notice::COUNTERS_THINNED => Gap::new(format!(
                "The counters of {who} were captured less often than asked, to stay within --max-size."
            ))
            .advise("Raise that, or select fewer with --counters."),
            _ => return None,
        })
    }

    fn gaps(&self, analysis: &Analysis, _: Passes) -> Vec<Gap> {
        let built_in = directory(None);
        let defined = analysis.job.processes.iter().flat_map(|process| process.recorded.captures.defined.values());
        let known: BTreeSet<&str> = built_in.iter().chain(defined).map(|counter| counter.name.as_str()).collect();
        let texts = [unavailable(analysis), never_defined(analysis, &known), refusals(analysis, &known)];
        texts.into_iter().flatten().chain(without_mpi(analysis)).map(Gap::new).collect()
    }
}

fn unavailable(analysis: &Analysis) -> Vec<String> {
    let mut by_reason: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for counter in analysis.job.selected().flat_map(|process| process.recorded.captures.defined.values()) {
        if let Some(reason) = &counter.unavailable {
            by_reason.entry(reason).or_default().insert(&counter.name);
        }
    }
    let sentence = |(reason, names)| format!("{} could not be captured: {reason}.", Vec::from_iter(names).join(", "));
    by_reason.into_iter().map(sentence).collect()
}

fn never_defined(analysis: &Analysis, known: &BTreeSet<&str>) -> Vec<String> {
    let mut selected = BTreeSet::new();
    for settings in &analysis.job.launch_settings {
        selected
            .extend(capture::items(settings.capture.names()).map(|name| String::from_utf8_lossy(name).into_owned()));
    }
    selected.extend(analysis.job.selected().flat_map(|process| process.recorded.captures.selected.iter().cloned()));
    selected.retain(|name| !known.iter().any(|known| capture::is_same_name(known.as_bytes(), name.as_bytes())));
    let sentence = |name: String| {
        format!(
            "No process has made the selected counter '{name}'; the nearest are {}.",
            nearest(&name, known.iter().copied())
        )
    };
    selected.into_iter().map(sentence).collect()
}

fn refusals(analysis: &Analysis, known: &BTreeSet<&str>) -> Vec<String> {
    let all: BTreeSet<_> = analysis.job.selected().flat_map(|process| &process.recorded.captures.refusals).collect();
    let sentence = |(cause, name): &(u32, String)| {
        let why = match *cause {
            CaptureRefused::UNKNOWN_COUNTER => {
                format!("there is no counter '{name}'; the nearest are {}", nearest(name, known.iter().copied()))
            }
            CaptureRefused::UNKNOWN_BACKEND => {
                format!(
                    "there is no backend '{name}'; the nearest are {}",
                    nearest(name, Backend::ALL.map(Backend::name).into_iter())
                )
            }
            CaptureRefused::SHORT_PERIOD => "the period must be 0, or at least 1000 microseconds".to_owned(),
            _ => format!("the names take more than {MAX_NAMES_BYTES} bytes"),
        };
        format!("A call of kymo_capture_set changed nothing: {why}.")
    };
    all.into_iter().map(sentence).collect()
}

fn without_mpi(analysis: &Analysis) -> Option<String> {
    let mut settings = analysis.job.launch_settings.iter();
    let captures = || analysis.job.processes.iter().map(|process| &process.recorded.captures);
    let was_asked = settings.any(|it| it.capture.is_active(Backend::Mpi)) || captures().any(|it| it.was_asked_for_mpi);
    (was_asked && !captures().any(|it| it.has_mpi))
        .then(|| "The mpi counters could not be captured: no process has started MPI.".to_owned())
}
