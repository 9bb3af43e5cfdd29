//! What the OpenMP figures lack.

use kymo_format::fact::Notice;

use super::subject;
use crate::{Analysis, Passes};
use kymo_job::Process;

pub fn of_notice(kind: u32, who: &str) -> Option<String> {
    Some(match kind {
        Notice::OPENMP_OTHER_TOOL => format!(
            "OpenMP regions of {who} were not recorded: the runtime takes one OMPT tool, and it has another. \
             Run without that tool, OMP_TOOL_LIBRARIES or ThreadSanitizer to see them."
        ),
        Notice::OPENMP_TOO_MANY_TASK_BODIES => {
            format!(
                "{who} has too many task constructs: the tasks of some are not counted, and may pass for idle time."
            )
        }
        Notice::OPENMP_TOO_MANY_STACKS => {
            format!("{who} opened parallel regions from too many call stacks: some workers' stacks start at [elided].")
        }
        _ => return None,
    })
}

pub fn find(analysis: &Analysis, passes: Passes) -> Vec<String> {
    let is_unheard = |process: &&Process| {
        let was_said = process.recorded.notices.iter().any(|it| it.kind == Notice::OPENMP_OTHER_TOOL);
        process.recorded.openmp.0.is_empty() && !was_said && analysis.profile.has_openmp_bodies(process)
    };
    let unheard: Vec<&Process> = analysis.job.selected().filter(is_unheard).collect();
    let mut texts = Vec::from_iter((!unheard.is_empty()).then(|| {
        format!(
            "OpenMP regions of {} were not recorded: the program has an OMPT tool of its own, OMP_TOOL is disabled, \
             or its runtime is linked statically or has no OMPT.",
            subject::of(&unheard)
        )
    }));
    if passes.contains(Passes::OPENMP) {
        let untimed = analysis
            .openmp()
            .by_process(&analysis.job)
            .map(|(_, account)| account.untimed_waits)
            .fold(0, u64::saturating_add);
        texts.extend((untimed > 0).then(|| {
            format!(
                "{untimed} waits among tiny OpenMP tasks were not timed, and count as work. --budget off times them."
            )
        }));
        texts.extend(analysis.openmp().by_process(&analysis.job).any(|(_, account)| account.is_estimated).then(|| {
            "Some OpenMP constructs were only counted, so their share in this range is an estimate.".to_owned()
        }));
    }
    texts
}
