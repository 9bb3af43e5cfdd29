//! OpenMP: what its figures lack, what recording it cost, and its teams and waits as spans.

mod spans;

use kymo_format::fact::{self, Notice};
use kymo_format::settings::Settings;
use kymo_job::{Name, Process, ThreadNumber};
use kymo_profile::is_in_openmp_runtime;

use crate::finding::Gap;
use crate::source::{Burden, LOWER_BUDGET, Source};
use crate::spans::{Edges, Label, Labels, Records};
use crate::{Analysis, Passes};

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
            if all().any(|times| times.is_scaled) {
                let gap =
                    Gap::new("Some OpenMP constructs came too fast to be timed each, so their times are estimates.");
                gaps.push(gap.advise("--budget off times them all."));
            }
            if all().any(|times| times.is_estimated) {
                gaps.push(Gap::new(
                    "Some OpenMP constructs were only counted, so their share in this range is an estimate.",
                ));
            }
        }
        gaps
    }

    fn events(&self, analysis: &Analysis, process: &Process) -> u64 {
        analysis
            .openmp()
            .of(process)
            .map_or(0, |times| times.records.values().sum::<u64>().saturating_add(times.counted))
    }

    fn burden(&self, settings: &Settings) -> Option<Burden> {
        Some(Burden {
            events: "OpenMP constructs",
            distortion: "Short regions, barriers and locks look slower than they are.",
            advice: if settings.budget_ppm > Settings::default().budget_ppm {
                LOWER_BUDGET
            } else {
                "`kymo ctl stop` ends most of the cost once you have seen enough; --budget 0 lowers it a little."
            },
        })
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
