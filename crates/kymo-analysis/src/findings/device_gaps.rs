//! What the figures of devices lack.

use std::collections::BTreeMap;

use kymo_format::device::gap;
use kymo_format::fact::Name;

use super::subject;
use crate::{Analysis, Passes};
use kymo_job::{Ending, Process};

/// CUPTI's error where another tool has subscribed.
const HAS_SUBSCRIBER: &str = "39";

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
        gap::NO_CUPTI => untimed("CUPTI was not found. Set CUDA_HOME, or KYMO_CUPTI to its path".into()),
        gap::UNKNOWN_CUPTI => untimed(format!(
            "its CUPTI{} is not one that kymo knows. Set KYMO_CUPTI to that of CUDA 11.8 to 13.4",
            if detail == "0" { String::new() } else { format!(", of API version {detail},") }
        )),
        gap::CUPTI_REFUSED if detail == HAS_SUBSCRIBER => {
            untimed("CUPTI serves one tool, and another had it, such as Nsight or cuda-gdb".into())
        }
        gap::CUPTI_REFUSED => untimed(format!(
            "CUPTI refused to start, with error {detail}. Set KYMO_CUPTI to one that is no newer than the driver"
        )),
        gap::CUDA_OTHER_TOOL => {
            untimed("CUDA serves one tool, and CUDA_INJECTION64_PATH names another. Unset it".into())
        }
        gap::CUPTI_YIELDED => Some(format!(
            "The later kernels, copies and CUDA calls of {who} are missing: CUPTI serves one tool, and the program \
             loaded or called it for its own. If that one stays off, set KYMO_CUPTI to the program's library."
        )),
        gap::CUDA_CALLS_UNHEARD => Some(format!(
            "Some CUDA calls of {who} are missing, and their kernels and copies have no site: CUPTI would not tell of \
             them, with error {detail}."
        )),
        gap::CUPTI_UNREADABLE => Some(format!(
            "CUPTI delivered buffers of {who} that could not be read to their ends, so device times are low: {count}."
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
             or it kept them."
        )),
        _ => None,
    }
}

pub fn find(analysis: &Analysis, passes: Passes) -> Vec<String> {
    let mut gaps: BTreeMap<(u32, &str), (u64, Vec<&Process>)> = BTreeMap::new();
    let mut add = |cause, detail, count: u64, process| {
        let (sum, processes) = gaps.entry((cause, detail)).or_default();
        *sum = sum.saturating_add(count);
        processes.push(process);
    };
    for process in analysis.job.selected() {
        let counted = process.recorded.names.counted().filter(|(_, name)| name.kind == Name::DEVICE_GAP);
        for (count, name) in counted.filter(|it| it.1.line != gap::CUPTI_UNFLUSHED || process.ending != Ending::Running)
        {
            add(name.line, &name.text, count.count, process);
        }
    }
    let accounts = Vec::from_iter(
        passes.contains(Passes::DEVICES).then(|| analysis.devices().by_process(&analysis.job)).into_iter().flatten(),
    );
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
