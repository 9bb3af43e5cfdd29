//! The time steps in words: how many there are, what limits their numbers, or why there are none.

use kymo_job::{Cluster, Code, Job, Selection, StepRange, mpi::Sites, seconds};
use kymo_symbols::Search;
use kymo_waits::steps::{LEAST_STEPS, NoSteps, Steps, Timing};

use crate::Analysis;

impl Analysis {
    /// Whether the selected steps exist, and if so, sentences on how far they can be trusted.
    pub fn check_selected_steps(&self) -> Result<Vec<String>, String> {
        let Some(range @ StepRange { first, last }) = self.job.selection.steps else { return Ok(Vec::new()) };
        let steps =
            self.steps().map_err(|it| format!("--step needs time steps, and none were found: {}", why_none(it)))?;
        let Some((from, to)) = steps.stretch_of(first).zip(steps.stretch_of(last)) else {
            return Err(format!("--step {range} is past the last step; choose from 1-{}", steps.count()));
        };
        let estimate = (from.first != first || to.last() != last).then(|| {
            format!(
                "The times of --step {range} are estimated, since the calls around it have no records of their own."
            )
        });
        Ok(limit(steps).into_iter().chain(estimate).collect())
    }

    /// What must be said beside the `steps` table.
    pub(crate) fn steps_note(&self) -> Option<String> {
        let steps = match self.steps() {
            Ok(steps) => steps,
            Err(reason) => return Some(format!("The steps table is empty: {}.", why_none(reason))),
        };
        let rows = steps.rows(&self.job);
        let reference = &self.job.processes[steps.process.0];
        let on_rank = reference.rank.map(|_| format!(" on rank {}", reference.rank_in_words())).unwrap_or_default();
        let mut sentences = vec![format!("There are {} steps, marked by {}{on_rank}.", steps.count(), steps.marker)];
        match rows.first() {
            None => sentences.push("None is in the selected time.".to_owned()),
            Some(row) if row.count > 1 => {
                sentences.push(format!("Each row has the means of {} steps; choose fewer with --step.", row.count));
            }
            Some(_) => {}
        }
        if rows.iter().any(|row| row.timing >= Timing::Shared) {
            sentences.push("Steps whose calls have no records of their own share their time evenly.".to_owned());
        }
        // With --step, that has been said already.
        sentences.extend(limit(steps).filter(|_| self.job.selection.steps.is_none()));
        Some(sentences.join(" "))
    }
}

fn why_none(reason: NoSteps) -> String {
    const MARK_THEM: &str = "put kymo_region_begin and kymo_region_end around a step to mark it";
    match reason {
        NoSteps::NoEvents => {
            format!("no period can be found without MPI calls, OpenMP regions or user regions; {MARK_THEM}")
        }
        NoSteps::NoPeriod => format!(
            "no period was found, since no MPI call, OpenMP region or user region recurs steadily {LEAST_STEPS} times \
             or more over much of the run; {MARK_THEM}"
        ),
        NoSteps::RanksDiffer => format!("no period was found that the ranks share; {MARK_THEM}"),
        NoSteps::OnlyCounted => "what repeats was in part only counted, so the steps cannot be numbered; record again \
                                 with `--budget off` and a larger --max-size"
            .to_owned(),
        NoSteps::Damaged => "records are missing or damaged, so the steps cannot be numbered".to_owned(),
    }
}

pub(crate) fn limit(steps: &Steps) -> Option<String> {
    let paused = steps.uncounted_after.map(|step| match step {
        0 => "Recording was paused before step 1, which is only the first that was recorded.".to_owned(),
        _ => format!("Recording was paused after step {step}, and later numbers leave out the steps of the pause."),
    });
    let assumed = steps.assumed_calls.map(|calls| {
        format!(
            "The steps' numbers assume that each makes {calls} calls at one site, also where calls were only counted."
        )
    });
    paused.into_iter().chain(assumed).reduce(|first, second| format!("{first} {second}"))
}

/// Finds the steps before the job is narrowed, and gives `selection` the time of those in `range`, if they exist.
pub(crate) fn select(
    job: &Job,
    range: StepRange,
    selection: &mut Selection,
    search: &Search,
    cluster: &Cluster,
) -> Result<Steps, NoSteps> {
    let named = cluster.is_first().then(|| job.named_instructions()).into_iter().flatten();
    let code = Code::resolve(&job.binaries, named, search, cluster);
    let steps = Steps::find(job, &Sites::new(job, &code, cluster), &code, cluster)?;
    if let Some(span) = steps.span(range.first, range.last) {
        (selection.from_s, selection.to_s) = (Some(seconds(span.start)), Some(seconds(span.end)));
    }
    Ok(steps)
}
