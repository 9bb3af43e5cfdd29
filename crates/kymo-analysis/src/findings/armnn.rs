//! What the Arm NN server could not record.

use kymo_format::fact::Notice;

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
