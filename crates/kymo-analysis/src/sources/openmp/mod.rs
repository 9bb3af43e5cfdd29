//! OpenMP: what its figures lack, what recording it cost, and its teams and waits as spans.

mod spans;

use kymo_format::fact::{self, Notice};
use kymo_job::{Name, Process, ThreadNumber};
use kymo_profile::is_in_openmp_runtime;

use crate::finding::Gap;
use crate::source::{Cost, Source, Threads};
use crate::spans::{Edges, Label, Labels, Records};
use crate::{Analysis, Passes};

const RECORD_NS: u64 = 50;

pub struct OpenMp;

impl Source for OpenMp {
    fn explain(&self, notice: Notice, who: &str, _: &str) -> Option<Gap> {
        Some(match notice.kind {
            Notice::OPENMP_OTHER_TOOL => Gap::new(format!(
                "OpenMP regions of {who} were not recorded: the runtime takes one OMPT tool, and it has another."
            ))
            .advise("Run without that tool, OMP_TOOL_LIBRARIES or ThreadSanitizer to see them."),
            Notice::OPENMP_TOO_MANY_TASK_BODIES => Gap::new(format!(
                "{who} has too many task constructs: the tasks of some are not counted, and may pass for idle time."
            )),
            Notice::OPENMP_TOO_MANY_STACKS => Gap::new(format!(
                "{who} opened parallel regions from too many call stacks: some workers' stacks start at [elided]."
            )),
            _ => return None,
        })
    }

    fn gaps(&self, analysis: &Analysis, passes: Passes) -> Vec<Gap> {
        let is_unheard = |process: &&Process| {
            let was_said = process.recorded.notices.iter().any(|it| it.kind == Notice::OPENMP_OTHER_TOOL);
            process.recorded.openmp.0.is_empty() && !was_said && analysis.profile.has_openmp_bodies(process)
        };
        let mut gaps = Vec::from_iter(Gap::of(analysis.job.selected().filter(is_unheard), |who| {
            format!(
                "OpenMP regions of {who} were not recorded: the program has an OMPT tool of its own, OMP_TOOL is \
                 disabled, or its runtime is linked statically or has no OMPT."
            )
        }));
        if passes.contains(Passes::OPENMP) {
            let all = || analysis.openmp().by_process(&analysis.job).map(|(_, times)| times);
            let untimed = all().map(|times| times.untimed_waits).fold(0, u64::saturating_add);
            if untimed > 0 {
                let gap =
                    Gap::new(format!("{untimed} waits among tiny OpenMP tasks were not timed, and count as work."));
                gaps.push(gap.advise("--budget off times them."));
            }
            if all().any(|times| times.is_estimated) {
                gaps.push(Gap::new(
                    "Some OpenMP constructs were only counted, so their share in this range is an estimate.",
                ));
            }
        }
        gaps
    }

    fn cost(&self, analysis: &Analysis, process: &Process, threads: Threads) -> Cost {
        let by_thread = analysis.openmp().of(process).into_iter().flat_map(|times| &times.records);
        by_thread.filter(|(number, _)| threads.has(**number)).map(|(_, &records)| Cost::of(records, RECORD_NS)).sum()
    }

    fn labels(&self, analysis: &Analysis, process: &Process, id: u32, name: &Name) -> Option<Vec<Label>> {
        let code = &analysis.code;
        match name.kind {
            fact::Name::OPENMP_REGION | fact::Name::OPENMP_NESTED_REGION => {
                Some(spans::team_labels(kymo_waits::openmp::location(code, process, id).map(|at| code.source_site(at))))
            }
            fact::Name::OPENMP_SITE => {
                let at = process.recorded.modules.instruction(name.frame);
                let location =
                    code.locations(at).last().filter(|_| name.has_frame() && !is_in_openmp_runtime(code, at));
                Some(spans::wait_labels(location.map(|&location| code.source_site(location))))
            }
            _ => None,
        }
    }

    fn stand_in_labels(&self) -> Vec<Vec<Label>> {
        vec![spans::team_labels(None), spans::wait_labels(None)]
    }

    fn thread_spans<'a>(
        &self,
        _: &'a Analysis,
        records: &'a Records,
        thread: ThreadNumber,
        labels: &'a Labels,
    ) -> Option<Box<dyn Edges + 'a>> {
        Some(Box::new(spans::Teams::of(records, thread, labels)?))
    }
}
