//! What the figures of devices lack.

use std::collections::BTreeMap;

use kymo_format::device::gap;
use kymo_format::fact::Name;
use kymo_job::{Ending, Process};

use crate::finding::{Gap, ranks_of};
use crate::wording::subject;
use crate::{Analysis, Passes};

/// CUPTI's error where another tool has subscribed.
const HAS_SUBSCRIBER: &str = "39";

fn explain(cause: u32, detail: &str, count: u64, who: &str) -> Option<Gap> {
    let untimed = |why: &str| Gap::new(format!("Kernels and copies of {who} were not timed on the device: {why}."));
    let events = |what: &str| Gap::new(format!("The OpenACC runtime of {who} raised events {what}: {count}."));
    Some(match cause {
        gap::UNREADABLE_EVENT => events("that are of no known kind, and were left out"),
        gap::NO_SIZE => events("without a size, whose bytes are missing"),
        gap::END_WITHOUT_START => events("that end what never began, and were left out"),
        gap::START_WITHOUT_END => events("that begin what never ended, and have no time"),
        gap::UNKNOWN_FREE => events("that free unknown memory, and were left out"),
        gap::TRANSFERS_UNSEEN => Gap::new(format!(
            "The transfers of {who} are missing or incomplete, since kymo could not watch libgomp's plugin."
        ))
        .advise("Link libgomp as a shared library."),
        gap::NO_CUPTI => untimed("CUPTI was not found").advise("Set CUDA_HOME, or KYMO_CUPTI to its path."),
        gap::UNKNOWN_CUPTI => {
            let version = if detail == "0" { String::new() } else { format!(", of API version {detail},") };
            untimed(&format!("its CUPTI{version} is not one that kymo knows"))
                .advise("Set KYMO_CUPTI to that of CUDA 11.8 to 13.4.")
        }
        gap::CUPTI_REFUSED if detail == HAS_SUBSCRIBER => {
            untimed("CUPTI serves one tool, and another had it, such as Nsight or cuda-gdb")
        }
        gap::CUPTI_REFUSED => untimed(&format!("CUPTI refused to start, with error {detail}"))
            .advise("Set KYMO_CUPTI to one that is no newer than the driver."),
        gap::CUDA_OTHER_TOOL => {
            untimed("CUDA serves one tool, and CUDA_INJECTION64_PATH names another").advise("Unset it.")
        }
        gap::CUPTI_YIELDED => Gap::new(format!(
            "The later kernels, copies and CUDA calls of {who} are missing: CUPTI serves one tool, and the program \
             loaded or called it for its own."
        ))
        .advise("If that one stays off, set KYMO_CUPTI to the program's library."),
        gap::CUDA_CALLS_UNHEARD => Gap::new(format!(
            "Some CUDA calls of {who} are missing, and their kernels and copies have no site: CUPTI would not tell of \
             them, with error {detail}."
        )),
        gap::CUPTI_UNREADABLE => Gap::new(format!(
            "CUPTI delivered buffers of {who} that could not be read to their ends, so device times are low: {count}."
        )),
        gap::CUPTI_TAKEN => untimed("CUPTI serves one tool, and the program had loaded it for another")
            .advise("If that is not switched on, set KYMO_CUPTI to the same library."),
        gap::CUPTI_DROPPED => Gap::new(format!(
            "CUPTI dropped records of {who}, or gave no times for them, so device times are low: {count}."
        )),
        gap::CUPTI_UNFLUSHED => Gap::new(format!(
            "The last kernels and copies of {who} may be missing: there was no normal exit to fetch them from CUPTI, \
             or it kept them."
        )),
        _ => return None,
    })
}

pub fn find(analysis: &Analysis, passes: Passes) -> Vec<Gap> {
    let mut by_cause: BTreeMap<(u32, &str), (u64, Vec<&Process>)> = BTreeMap::new();
    let mut is_estimated = false;
    for process in analysis.job.selected() {
        let counted = process.recorded.names.counted().filter(|(_, name)| name.kind == Name::DEVICE_GAP);
        let counted =
            counted.filter(|(_, name)| name.line != gap::CUPTI_UNFLUSHED || process.ending != Ending::Running);
        let totals = passes.contains(Passes::DEVICES).then(|| analysis.devices().of(process)).flatten();
        let unended =
            totals.filter(|totals| totals.unended > 0).map(|totals| ((gap::START_WITHOUT_END, ""), totals.unended));
        for (cause, count) in counted.map(|(count, name)| ((name.line, name.text.as_str()), count.count)).chain(unended)
        {
            let (sum, processes) = by_cause.entry(cause).or_default();
            *sum = sum.saturating_add(count);
            if processes.last().is_none_or(|last| last.index != process.index) {
                processes.push(process);
            }
        }
        is_estimated |= totals.is_some_and(|totals| totals.is_estimated);
    }
    let gaps = by_cause.into_iter().filter_map(|((cause, detail), (count, processes))| {
        Some(explain(cause, detail, count, &subject::of(&processes))?.in_ranks(ranks_of(processes)))
    });
    let estimated = "Some operations on devices were only counted, so their share in this range is an estimate.";
    gaps.chain(is_estimated.then(|| Gap::new(estimated))).collect()
}
