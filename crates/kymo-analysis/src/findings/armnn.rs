//! What the Arm NN server could not record.

use kymo_format::fact::Notice;

use super::subject;
use crate::Analysis;
use kymo_job::{Ending, Process};

const SIGABRT: u32 = 6;

/// Arm NN 20.08 throws in the application's own thread when its 60 KiB of buffers are full.
pub fn aborted(analysis: &Analysis) -> Option<String> {
    let was_connected = |it: &&Process| it.recorded.image.has_armnn_file;
    let aborted = analysis.job.selected().filter(|process| process.ending == Ending::Signaled(SIGABRT));
    let processes: Vec<&Process> = aborted.filter(was_connected).collect();
    (!processes.is_empty()).then(|| {
        format!(
            "Arm NN was connected when {} aborted. Its timeline can cause that, with BufferExhaustion or \
             out_of_range, in a network of many quick layers; --armnn-counters leaves the timeline off.",
            subject::of(&processes)
        )
    })
}

/// `None` for a notice of another kind. `why` is empty, or a colon and the system's error.
pub fn explain(kind: u32, who: &str, why: &str) -> Option<String> {
    Some(match kind {
        Notice::ARMNN_NO_SERVER => {
            format!("Arm NN was not recorded in {who}, because kymo could not listen on its socket{why}.")
        }
        Notice::ARMNN_NO_PEER => format!(
            "No Arm NN runtime connected from {who}. The application must set \
             m_ProfilingOptions.m_EnableProfiling in its CreationOptions."
        ),
        Notice::ARMNN_INCOMPLETE => {
            format!("The Arm NN server was killed or could not write, so its records of {who} are incomplete.")
        }
        Notice::ARMNN_MALFORMED => format!("Malformed Arm NN packets from {who} were skipped."),
        Notice::ARMNN_GAP => format!(
            "Part of Arm NN's timeline never arrived from {who}, so some inferences or layers are missing or \
             show as [unknown]. Arm NN drops what it cannot send in time, and sends nothing until its \
             timeline is on: set m_TimelineEnabled."
        ),
        Notice::ARMNN_OVERFLOW => {
            format!("Arm NN's timeline in {who} has more names or layers than kymo keeps, so some are missing.")
        }
        Notice::ARMNN_OTHER_CLOCK => format!(
            "Arm NN's times in {who} are not on CLOCK_MONOTONIC_RAW. Their lengths hold, but not their place in the run."
        ),
        Notice::ARMNN_OUTLIVED => format!("Arm NN went on in {who} after the program's end, and that is not recorded."),
        _ => return None,
    })
}
