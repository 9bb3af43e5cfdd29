//! Predicts the run's length under the changes that a user supposes.

use std::collections::BTreeMap;

use kymo_job::mpi::SiteId;
use kymo_job::{Ending, FunctionId, Location, Metric, Process, Ranks};
use kymo_profile::is_mpi_call;
use kymo_waits::replay::{Change, Left, Replay, Scenario, Work};

use crate::{Analysis, By, Table, Value};

/// Less of the ranks' time is not worth a caution.
const NOTABLE_SHARE: f64 = 0.02;
/// With fewer, chance alone moves a function's time by over a fifth.
const FEW_SAMPLES: f64 = 25.0;

/// Functions go by their names in the tables.
#[derive(Default)]
pub struct Supposition<'a> {
    /// Each with the share of its time that it keeps.
    pub scaled: Vec<(&'a str, f64)>,
    /// Where `scaled` holds. `None` for everywhere.
    pub on: Option<&'a Ranks>,
    pub balanced: Vec<&'a str>,
    pub has_ideal_network: bool,
    pub latency_s: f64,
}

impl Supposition<'_> {
    /// Of `scaled` and `balanced` together.
    pub const MOST_FUNCTIONS: usize = 30;
}

impl Analysis {
    /// One row, and the limits of its prediction.
    pub fn predict(&self, supposed: &Supposition) -> (Table, Vec<String>) {
        let mut scenario = if supposed.has_ideal_network { self.ideal_network() } else { Scenario::default() };
        scenario.latency_ns = supposed.latency_s * 1e9;
        for &(name, left) in &supposed.scaled {
            let left = supposed.on.map_or(Left::Everywhere(left as f32), |ranks| {
                let chosen = self.job.processes.iter().filter(|it| it.rank.is_some_and(|rank| ranks.contains(rank)));
                Left::In(chosen.map(|process| (process.index, left as f32)).collect())
            });
            let transfers = Change::new(Work::Transfers(self.calls_within(name)), left.clone());
            scenario.changes.extend([Change::new(Work::Within(self.functions_called(name)), left), transfers]);
        }
        for name in &supposed.balanced {
            let change = Change::new(Work::Within(self.functions_called(name)), Left::Everywhere(1.0));
            scenario.changes.push(Change { is_spread: true, ..change });
        }
        let replay = self.replay(&[scenario]);
        let start_s = self.job.processes.iter().map(|process| process.start_s).fold(self.end_s(), f64::min);
        let (measured_s, cost_s, gain_s) = (self.end_s() - start_s, replay.cost_s(), replay.gain_s(0));
        let mut table = Table::new(&["measured_s", "predicted_s", "gain_s", "kymo_s"]);
        table.push([measured_s, (measured_s - cost_s - gain_s).max(0.0), gain_s, cost_s].map(Value::seconds).into());

        let mut limits = self.limits_of(&replay);
        let names = supposed.scaled.iter().map(|&(name, _)| name).chain(supposed.balanced.iter().copied());
        limits.extend(names.filter_map(|name| self.why_too_few_samples(name)));
        if (supposed.has_ideal_network || supposed.latency_s > 0.0) && self.job.worlds().next().is_none() {
            limits.push("No MPI was recorded, so the network changes nothing.".to_owned());
        }
        (table, limits)
    }

    /// Whether a name in the tables is that of code, and no stand-in such as `[blocked]`.
    pub fn is_code(&self, name: &str) -> bool {
        self.code.functions().any(|(_, function)| function.name == name && function.module.is_some())
            || self.mpi_call_names().contains(name)
    }

    fn functions_called(&self, name: &str) -> Vec<FunctionId> {
        self.code.functions().filter(|(_, function)| function.name == name).map(|(id, _)| id).collect()
    }

    /// Each site of MPI, with the share of its calls that are the function or are made within it. A site knows only its
    /// caller, so the samples tell the rest.
    fn calls_within(&self, name: &str) -> Vec<(SiteId, f32)> {
        // By the caller's line, and by the caller alone: the time within the function, and all of it.
        let mut sampled: BTreeMap<Location, [f64; 2]> = BTreeMap::new();
        let stacks = self.profile.by_place_of(&Metric::Wall, &self.job, By::Job);
        for (stack, amount) in stacks.values().flat_map(|stacks| stacks.iter()) {
            let is_within = stack.iter().any(|&at| self.code.name(at) == name && !is_mpi_call(&self.code, at));
            let call = stack.iter().position(|&at| is_mpi_call(&self.code, at));
            let line = call.and_then(|call| stack[..call].last()).map(|&at| Location { ordinal: None, ..at });
            for key in line.into_iter().chain(stack.iter().map(|at| Location::of(at.function))) {
                let [within, all] = sampled.entry(key).or_default();
                (*within, *all) = (*within + if is_within { amount as f64 } else { 0.0 }, *all + amount as f64);
            }
        }
        let share = |id: SiteId| {
            let site = self.mpi_sites().get(id);
            let Some(caller) = site.caller.filter(|&it| site.call != name && self.code.name(it) != name) else {
                return f32::from(site.call == name || site.caller.is_some());
            };
            let line = sampled.get(&Location { ordinal: None, ..caller });
            // A caller that is not on the same stacks is within the function only by being called from it.
            let of_caller = || sampled.get(&Location::of(caller.function)).filter(|[within, all]| within == all);
            line.or_else(of_caller).map_or(0.0, |[within, all]| (within / all) as f32)
        };
        self.mpi_sites().ids().map(|site| (site, share(site))).filter(|&(_, share)| share > 0.0).collect()
    }

    fn why_too_few_samples(&self, name: &str) -> Option<String> {
        let stacks = self.profile.by_place_of(&Metric::Wall, &self.job, By::Job);
        let totals = stacks.values().flat_map(|stacks| stacks.functions()).filter(|it| self.name(it.0) == name);
        let period_s = self.job.selected().filter_map(|process| self.job.period_s(process)).reduce(f64::max)?;
        let samples = totals.map(|(.., total)| total as f64 / 1e9).sum::<f64>() / period_s;
        (samples < FEW_SAMPLES && !self.mpi_call_names().contains(name)).then(|| {
            format!(
                "{name} has only about {samples:.0} samples, so its time is uncertain. Raise --rate, or run longer."
            )
        })
    }

    /// What a replay could not know.
    pub(crate) fn limits_of(&self, replay: &Replay) -> Vec<String> {
        let (job, mut limits) = (&self.job, Vec::new());
        let mut add = |is_so: bool, limit: String| limits.extend(is_so.then_some(limit));
        let is_cut_short = |it: &Process| matches!(it.ending, Ending::Unseen | Ending::Signaled(_) | Ending::Running);
        add(
            job.selected().any(|process| process.is_top && is_cut_short(process)),
            "The run did not reach its end, so the prediction is for the part that was recorded.".to_owned(),
        );
        let paused_s = job.selected().map(|process| process.paused_s(process.range)).fold(0.0, f64::max);
        add(
            paused_s > 0.0,
            format!("Recording was paused for {paused_s:.2} s. The prediction leaves that time as it was."),
        );
        add(
            job.selection.limits_time(),
            "The changes hold only in the selected time, and the times are those of the whole run.".to_owned(),
        );
        add(
            replay.counted_share() >= NOTABLE_SHARE,
            format!(
                "For {:.0}% of the time, MPI calls were only counted. There the prediction takes all ranks to keep in \
                 step with the busiest.",
                100.0 * replay.counted_share()
            ),
        );
        let lacks_ranks = job.worlds().any(|world| world.members.len() < world.size as usize);
        add(
            lacks_ranks || replay.unmatched_share() >= NOTABLE_SHARE,
            "Some partners of MPI calls were not recorded. The prediction leaves those calls as long as they were, and \
             takes it that the partners would keep up."
                .to_owned(),
        );
        add(
            replay.has_several_callers,
            "Several threads of a rank call MPI. The prediction does not know when they wait for each other."
                .to_owned(),
        );
        let wildcards = self.mpi_totals().calls(job).filter(|(.., totals)| totals.has_wildcards);
        let wildcards_s = wildcards.map(|(it, .., totals)| it.recorded.timeline.duration_s(totals.ticks));
        add(
            wildcards_s.fold(0.0, f64::max) >= NOTABLE_SHARE * job.selected_wall_s(),
            "Ranks receive from MPI_ANY_SOURCE. The prediction keeps the recorded senders, so work that they would \
             share out differently gains less than it could."
                .to_owned(),
        );
        limits.extend(crate::findings::busy_machine::find(self).into_iter().map(|warning| warning.text));
        limits
    }
}
