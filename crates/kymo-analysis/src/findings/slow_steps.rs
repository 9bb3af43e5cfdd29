//! Time steps that take far longer than the rest, or that grow.

use kymo_job::{Process, SourceSite, StepRange};
use kymo_waits::State;
use kymo_waits::replay::{Change, Left, Scenario, Work};
use kymo_waits::steps::{Cause, Culprit, Pattern, SlowSteps, Steps};
use serde::Serialize;

use super::mpi_call::MpiCall;
use crate::finding::{Evidence, Finding, ranks_of};
use crate::fixes::{Fix, Suspects};
use crate::{Analysis, time_steps};

/// A function is new in the slow steps if all typical ones together have less than this share of its time in those.
const MOST_SHARE_IF_NEW: f64 = 0.02;
/// A function with less of the excess is only the largest of many.
const LEAST_SHARE_TO_NAME_ALONE: f64 = 0.5;
/// Regular work in every few steps is a fault only where it takes more of the run.
const MOST_SHARE_BY_DESIGN: f64 = 0.2;

type Reported<'a> = (&'a Steps, &'a SlowSteps, Option<&'a Cause>);

pub fn suspects(analysis: &Analysis) -> Suspects {
    let (job, steps) = (&analysis.job, analysis.steps().ok());
    let slow = steps.and_then(|steps| SlowSteps::among(steps.selected(job), job.selected_wall_s() * 1e9));
    let suspect = |slow: SlowSteps| {
        let slow_ns: f64 = slow.spans.iter().map(|span| (span.end - span.start) as f64).sum();
        let change = Change::new(Work::All, Left::Everywhere((1.0 - slow.excess_ns / slow_ns).max(0.0) as f32));
        (Fix::TypicalSteps, Scenario::of([Change { during: slow.spans, ..change }]))
    };
    Vec::from_iter(slow.map(suspect))
}

/// Leaves out what a busy machine may have done: it slows steps at random, and in no one function.
fn reported(analysis: &Analysis) -> Option<Reported<'_>> {
    let (steps, (slow, cause)) = (analysis.steps().ok()?, analysis.slow_steps()?);
    let preempted_s = |process: &Process| process.working_threads().iter().filter_map(|it| it.preempted_s).sum();
    let had_cores = || analysis.job.processes.iter().map(preempted_s).fold(0.0, f64::max) < slow.excess_ns / 1e9 / 2.0;
    let is_real = match cause {
        Some(cause @ Cause { culprit: Culprit::Function(..), .. }) => {
            !slow.could_be_chance() || cause.share >= LEAST_SHARE_TO_NAME_ALONE && (is_new(cause) || had_cores())
        }
        _ => matches!(slow.pattern, Pattern::Periodic { .. }) || !slow.could_be_chance() && had_cores(),
    };
    is_real.then_some((steps, slow, cause.as_ref()))
}

fn is_new(cause: &Cause) -> bool {
    cause.time.in_typical_ns < cause.time.in_slow_ns * MOST_SHARE_IF_NEW
}

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    Vec::from_iter(reported(analysis).filter(|it| !is_by_design(analysis, it)).map(|it| finding(analysis, it)))
}

pub fn remark(analysis: &Analysis) -> Option<String> {
    let (steps, slow, cause) = reported(analysis).filter(|it| is_by_design(analysis, it))?;
    let (every, place) = (what_is_slow(slow, steps.count()), describe(analysis, slow, cause?).1.place);
    Some(format!("{every} That is regular work in {place}, and likely meant."))
}

/// Many programs rebuild a list or a table every few steps, so that the others can be fast.
fn is_by_design(analysis: &Analysis, &(_, slow, cause): &Reported) -> bool {
    let is_computing = |it: &Cause| matches!(it.culprit, Culprit::Function(_, State::User)) && it.processes.is_empty();
    matches!(slow.pattern, Pattern::Periodic { .. })
        && cause.is_some_and(is_computing)
        && slow.excess_ns / 1e9 < MOST_SHARE_BY_DESIGN * analysis.job.selected_wall_s()
}

fn finding(analysis: &Analysis, (steps, slow, cause): Reported) -> Finding {
    let (sites, culprit) = cause.map(|cause| describe(analysis, slow, cause)).unzip();
    let (sites, (first, last)) = (sites.unwrap_or_default(), slow.example);
    let look = match &culprit {
        Some(Extra { state: "mpi", .. }) => " --table mpi",
        Some(Extra { state: "blocked", .. }) => " --tree --metric wall",
        _ => " --tree",
    };
    let command = format!("`kymo report --step {}{look}`", StepRange { first, last });
    let advice = match (&culprit, &slow.pattern) {
        (Some(it), Pattern::Periodic { .. }) if it.state == "blocked" => {
            format!("Make the sleep or I/O in {} shorter or rarer; {command} shows one such step.", it.name)
        }
        (Some(it), Pattern::Periodic { .. }) => {
            format!("Make {} cheaper or rarer; {command} shows one such step.", it.name)
        }
        (Some(it), Pattern::Growing) => format!("Look for what piles up in {}, with {command}.", it.name),
        (Some(it), _) if it.is_new => format!("See what calls {} there, with {command}.", it.name),
        (Some(it), _) => format!("See why {} takes longer there, with {command}.", it.name),
        (None, _) => format!("See what they do with {command}."),
    };
    let at_fault = cause.iter().flat_map(|cause| &cause.processes).map(|it| &analysis.job.processes[it.0]);
    let mut ranks = ranks_of(at_fault);
    let (is_on_some_ranks, reference) = (ranks.count() > 0, &analysis.job.processes[steps.process.0]);
    if !is_on_some_ranks {
        ranks = ranks_of(analysis.job.processes.iter().filter(|process| process.job == reference.job));
    }
    let evidence = Slow {
        which_steps: what_is_slow(slow, steps.count()),
        pattern: slow.pattern.clone(),
        steps: steps.count(),
        slow_steps: slow.count,
        typical_s: slow.typical_ns / 1e9,
        slow_s: slow.slow_ns / 1e9,
        factor: slow.slow_ns / slow.typical_ns,
        excess_s: slow.excess_ns / 1e9,
        extra: culprit,
        is_on_some_ranks,
        job: reference.shown_job,
        limit: time_steps::limit(steps),
    };

    // The replay shortens the work in those steps, and not their MPI calls.
    let is_work = matches!(cause, Some(Cause { culprit: Culprit::Function(..), .. }));
    let gain_s = analysis.gains().get(&Fix::TypicalSteps).filter(|_| is_work);
    let concerns_s = gain_s.is_none().then_some(evidence.excess_s);
    let finding = Finding { ranks, sites, gain_s, concerns_s, advice: Some(advice), ..Finding::default() };
    finding.with_evidence(evidence)
}

fn describe(analysis: &Analysis, slow: &SlowSteps, cause: &Cause) -> (Vec<SourceSite>, Extra) {
    let (sites, name, place, state) = match cause.culprit {
        Culprit::Function(location, state) => {
            let site = analysis.code.source_site(location);
            let (name, place) = (kymo_symbols::shorten(&site.function), site.short());
            (vec![site], name, place, State::name(state))
        }
        Culprit::Call(site) => {
            let call = MpiCall::new(analysis, site);
            (call.sites().collect(), call.name.clone(), call.to_string(), "mpi")
        }
    };
    let is_new = is_new(cause) && slow.pattern != Pattern::Growing;
    (sites, Extra { name, place, state, is_new, excess_s: cause.share * slow.excess_ns / 1e9 })
}

#[derive(Serialize)]
struct Slow {
    /// A sentence, which a finding of the same fault repeats.
    which_steps: String,
    pattern: Pattern,
    /// Of the whole run.
    steps: u64,
    slow_steps: u64,
    /// The times of one step, and their ratio.
    typical_s: f64,
    slow_s: f64,
    factor: f64,
    excess_s: f64,
    extra: Option<Extra>,
    is_on_some_ranks: bool,
    job: Option<u32>,
    /// Where the steps' numbers may not be the program's.
    limit: Option<String>,
}

/// The function or MPI call whose time differs most.
#[derive(Serialize)]
struct Extra {
    name: String,
    place: String,
    /// `user`, `system`, `blocked` or `mpi`.
    state: &'static str,
    /// Whether typical steps hardly have it.
    is_new: bool,
    excess_s: f64,
}

fn ordinal(number: u64) -> String {
    let suffix = match (number % 10, number % 100) {
        (_, 11..=13) => "th",
        (1, _) => "st",
        (2, _) => "nd",
        (3, _) => "rd",
        _ => "th",
    };
    format!("{number}{suffix}")
}

/// With two or three digits, in the unit that suits a step.
fn duration(seconds: f64) -> String {
    let (scale, unit) = [(1.0, "s"), (1e3, "ms")].into_iter().find(|it| seconds * it.0 >= 1.0).unwrap_or((1e6, "µs"));
    format!("{} {unit}", rounded(seconds * scale))
}

fn rounded(number: f64) -> String {
    format!("{number:.*}", usize::from(number < 9.95))
}

fn what_is_slow(of: &SlowSteps, steps: u64) -> String {
    let (factor, slow, typical) =
        (rounded(of.slow_ns / of.typical_ns), duration(of.slow_ns / 1e9), duration(of.typical_ns / 1e9));
    let subject = match &of.pattern {
        Pattern::Growing => return format!("The steps grow {factor}× over the run, from {typical} to {slow}."),
        Pattern::Periodic { first, period } => format!("Every {} step, from step {first}, takes", ordinal(*period)),
        Pattern::Scattered => format!("{} scattered steps of {steps} take", of.count),
        Pattern::Runs(runs) if of.count == 1 => format!("Step {} takes", runs[0].0),
        Pattern::Runs(runs) => {
            let run = |&(first, last): &(u64, u64)| {
                if first == last { first.to_string() } else { format!("{first} to {last}") }
            };
            let mut runs = Vec::from_iter(runs.iter().map(run));
            let last = runs.pop().unwrap_or_default();
            format!("Steps {}{}{last} take", runs.join(", "), if runs.is_empty() { "" } else { " and " })
        }
    };
    format!("{subject} {factor}× as long as the others: {slow} against {typical}.")
}

impl Evidence for Slow {
    const KIND: &str = "slow_steps";

    fn text(&self, finding: &Finding) -> String {
        let excess = format!("the extra {:.2} s", self.excess_s);
        let cause = match &self.extra {
            None => format!("No samples show where {excess} goes."),
            Some(Extra { place, state, is_new, excess_s, .. }) => {
                let part = match *excess_s >= self.excess_s * LEAST_SHARE_TO_NAME_ALONE {
                    true => format!("Most of {excess} is"),
                    false => format!("Of {excess}, the largest part, {excess_s:.2} s, is"),
                };
                let doing = match *state {
                    "blocked" => "sleep or I/O in",
                    "system" => "kernel time in",
                    _ => "in",
                };
                let ranks = format!(" on {}", kymo_job::in_job(&finding.ranks, self.job));
                let ranks = if self.is_on_some_ranks { ranks.as_str() } else { "" };
                let novelty = match self.pattern {
                    Pattern::Growing => "",
                    _ if *is_new => ", which the others hardly run",
                    _ => ", which the others run more briefly",
                };
                format!("{part} {doing} {place}{ranks}{novelty}.")
            }
        };
        let gain = finding.gain_s.map(|gain_s| format!("Typical steps would save about {gain_s:.2} s."));
        let sentences = [Some(self.which_steps.clone()), Some(cause), gain, self.limit.clone()];
        Vec::from_iter(sentences.into_iter().flatten()).join(" ")
    }
}
