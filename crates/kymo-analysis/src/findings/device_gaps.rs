//! What the figures of devices lack.

use std::collections::BTreeMap;

use kymo_format::device::{gap, name};

use super::subject;
use crate::Analysis;
use crate::job::{Ending, Process};

fn sentence(cause: u32, detail: &str, count: u64, who: &str) -> Option<String> {
    let untimed = |why: String| Some(format!("Kernels and copies of {who} were not timed on the device: {why}."));
    let events = |what: &str| Some(format!("The OpenACC runtime of {who} raised events {what}: {count}."));
    match cause {
        gap::UNREADABLE_EVENT => events("that are of no known kind, and were left out"),
        gap::NO_SIZE => events("without a size, whose bytes are missing"),
        gap::END_WITHOUT_START => events("that end what never began, and were left out"),
        gap::START_WITHOUT_END => events("that begin what never ended, and have no time"),
        gap::UNKNOWN_FREE => events("that free unknown memory, and were left out"),
        gap::TRANSFERS_UNSEEN => Some(format!(
            "The transfers of {who} are missing or incomplete, since kymo could not watch libgomp's plugin. \
             Link libgomp as a shared library."
        )),
        gap::NO_CUPTI => untimed("CUPTI was not found. Set CUDA_HOME, or KYMO_CUPTI to its path or to off".into()),
        gap::UNKNOWN_CUPTI => untimed(format!(
            "its CUPTI{} is not one that kymo knows. Set KYMO_CUPTI to that of CUDA 11.8 to 13.4",
            if detail == "0" { String::new() } else { format!(", of API version {detail},") }
        )),
        gap::CUPTI_REFUSED => untimed(format!(
            "CUPTI refused to start, with error {detail}. Run no other profiler, and set KYMO_CUPTI to one that is \
             no newer than the driver"
        )),
        gap::CUPTI_TAKEN => untimed(
            "CUPTI serves one tool, and the program had loaded it for another. If that is not switched on, set \
             KYMO_CUPTI to the same library"
                .into(),
        ),
        gap::CUPTI_DROPPED => Some(format!(
            "CUPTI dropped records of {who}, or gave no times for them, so device times are low: {count}."
        )),
        gap::CUPTI_UNFLUSHED => Some(format!(
            "The last kernels and copies of {who} may be missing: there was no normal exit to fetch them from CUPTI, \
             or the program started a tool of its own that took them."
        )),
        _ => None,
    }
}

/// The gaps in measured time are among these only once something has replayed the records.
pub fn find(analysis: &Analysis) -> Vec<String> {
    let mut gaps: BTreeMap<(u32, &str), (u64, Vec<&Process>)> = BTreeMap::new();
    let mut add = |cause, detail, count: u64, process| {
        let (sum, processes) = gaps.entry((cause, detail)).or_default();
        *sum = sum.saturating_add(count);
        processes.push(process);
    };
    for process in analysis.selected() {
        let counted = process.recorded.names.counted().filter(|(_, name)| name.kind == name::GAP);
        for (count, name) in counted.filter(|it| it.1.line != gap::CUPTI_UNFLUSHED || process.ending != Ending::Running)
        {
            add(name.line, &name.text, count.count, process);
        }
    }
    let accounts = Vec::from_iter(analysis.has_replayed_devices().then(|| analysis.devices()).into_iter().flatten());
    for (process, account) in accounts.iter().filter(|(_, account)| account.unended > 0) {
        add(gap::START_WITHOUT_END, "", account.unended, process);
    }
    let mut texts = Vec::from_iter(gaps.into_iter().filter_map(|((cause, detail), (count, mut processes))| {
        processes.sort_by_key(|process| process.index);
        processes.dedup_by_key(|process| process.index);
        sentence(cause, detail, count, &subject::of(&processes))
    }));
    texts.extend(accounts.iter().any(|(_, account)| account.is_estimated).then(|| {
        "Some operations on devices were only counted, so their share in this range is an estimate.".to_owned()
    }));
    texts
}
