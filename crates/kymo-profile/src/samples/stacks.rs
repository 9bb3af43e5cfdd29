//! Sums one metric by stack, with the rows for what no sample has placed.

use std::collections::{BTreeMap, BTreeSet};

use kymo_job::{By, FunctionId, Job, Location, Metric, Node, PathTree, Place, Process, ThreadNumber};
use rustc_hash::FxHashMap;

use super::remainders::{self, Remainder};
use super::{Idleness, Profile, State, Weight};

/// Less unplaced time is the rounding of clocks, and gets no row unless the rows must add up to a life.
const LEAST_REMAINDER_S: f64 = 0.000_5;

/// What one stack weighs, in nanoseconds or events.
#[derive(Clone, Copy, Default)]
pub struct Amount {
    /// Of the metric that was asked for.
    pub value: u64,
    /// These two are the same whatever that is.
    pub system_ns: u64,
    pub blocked_ns: u64,
}

/// One metric in one place, by stack.
pub struct Stacks<'a> {
    tree: &'a PathTree<Location>,
    amounts: FxHashMap<Node, Amount>,
}

/// A function's or a line's amount, without and with what it calls.
#[derive(Clone, Copy, Default)]
pub struct OwnAndTotal {
    pub own: u64,
    pub total: u64,
}

impl OwnAndTotal {
    pub fn add(&mut self, amount: u64, is_own: bool) {
        self.total = self.total.saturating_add(amount);
        self.own = self.own.saturating_add(if is_own { amount } else { 0 });
    }
}

impl Amount {
    pub fn add(&mut self, other: Self) {
        self.value = self.value.saturating_add(other.value);
        self.system_ns = self.system_ns.saturating_add(other.system_ns);
        self.blocked_ns = self.blocked_ns.saturating_add(other.blocked_ns);
    }
}

/// Which time a view counts.
#[derive(Clone, Copy)]
struct View<'a> {
    metric: &'a Metric,
    shows_idle_time: bool,
}

impl View<'_> {
    fn amount(self, state: State, idleness: Idleness, amount: u64) -> Amount {
        let only_if = |is_counted: bool| if is_counted { amount } else { 0 };
        let is_blocked = matches!(state, State::Asleep(_)) && (idleness == Idleness::No || self.shows_idle_time);
        let is_value = match (self.metric, state) {
            (Metric::Event(_), _) | (_, State::Event) => !self.metric.is_time() && state == State::Event,
            (Metric::Cpu, _) => matches!(state, State::User | State::Kernel),
            (Metric::Wall, _) => idleness != Idleness::Idle || self.shows_idle_time,
            (Metric::System, _) => state == State::Kernel,
            (Metric::Blocked, _) => is_blocked,
        };
        let is_blocked = is_blocked || is_value && matches!(state, State::Asleep(_));
        Amount { value: only_if(is_value), system_ns: only_if(state == State::Kernel), blocked_ns: only_if(is_blocked) }
    }
}

impl Profile {
    /// Of the selected metric. Idle time is left out, unless threads are kept apart.
    pub fn by_place(&self, job: &Job, by: By) -> BTreeMap<Place, Stacks<'_>> {
        self.by_place_of(&self.metric, job, by)
    }

    /// An event must be the selected one.
    pub fn by_place_of(&self, metric: &Metric, job: &Job, by: By) -> BTreeMap<Place, Stacks<'_>> {
        let view =
            View { metric, shows_idle_time: self.shows_idle_time || by == By::Thread && *metric == Metric::Wall };
        let mut places = BTreeMap::new();
        for process in job.selected() {
            self.visit_amounts(process, view, |thread, stack, amount| {
                let new = || Stacks { tree: &self.tree, amounts: <_>::default() };
                places
                    .entry(by.place(process, thread))
                    .or_insert_with(new)
                    .amounts
                    .entry(stack)
                    .or_default()
                    .add(amount);
            });
        }
        places
    }

    /// What each of a process's threads has at each stack in a sum over threads, in the selected metric.
    pub fn by_thread(&self, process: &Process) -> BTreeMap<(ThreadNumber, Node), u64> {
        let mut values: BTreeMap<_, u64> = BTreeMap::new();
        let view = View { metric: &self.metric, shows_idle_time: self.shows_idle_time };
        self.visit_amounts(process, view, |thread, stack, Amount { value, .. }| {
            if value > 0 {
                let sum = values.entry((thread, stack)).or_default();
                *sum = sum.saturating_add(value);
            }
        });
        values
    }

    /// Whether a stack is one of the rows for unplaced time.
    pub fn is_remainder(&self, stack: Node) -> bool {
        self.rows.zip(self.tree.upwards(stack).next()).is_some_and(|(rows, leaf)| rows.has(&self.tree, leaf))
    }

    /// How many threads have idle time that a sum over threads leaves out of the selected metric, and its seconds.
    pub fn hidden_idle_time(&self, job: &Job) -> (usize, f64) {
        let is_hidden = !self.shows_idle_time && matches!(self.metric, Metric::Wall | Metric::Blocked);
        let (mut threads, mut seconds) = (BTreeSet::new(), 0.0);
        for process in job.selected().filter(|_| is_hidden) {
            let placed = self.weights_of(process).iter().filter(|weight| weight.idleness == Idleness::Idle);
            let unplaced = self.remainders(process, false).into_iter().filter(|it| it.is_idle && it.blocked_s > 0.0);
            let placed = placed.map(|weight| (weight.thread, weight.amount as f64 / 1e9));
            for (thread, idle_s) in placed.chain(unplaced.map(|it| (it.thread, it.blocked_s))) {
                threads.insert((process.index, thread));
                seconds += idle_s;
            }
        }
        (threads.len(), seconds)
    }

    /// A process's unplaced seconds asleep, by thread, where they are not idle time.
    pub fn unplaced_sleeps(&self, process: &Process) -> impl Iterator<Item = (ThreadNumber, f64)> {
        self.remainders(process, false).into_iter().filter(|it| !it.is_idle).map(|it| (it.thread, it.blocked_s))
    }

    /// The same for some of its threads together, idle or not.
    pub fn unplaced_sleep_s(&self, process: &Process, threads: &BTreeSet<ThreadNumber>) -> f64 {
        self.remainders(process, false).iter().filter(|it| threads.contains(&it.thread)).map(|it| it.blocked_s).sum()
    }

    fn remainders(&self, process: &Process, is_wall: bool) -> Vec<Remainder> {
        // Nothing tells how much of it lay in the region.
        let rows = self.rows.filter(|_| !self.is_of_one_region);
        rows.map(|rows| remainders::of(process, self.weights_of(process), rows, is_wall)).unwrap_or_default()
    }

    /// The index of each of a process's weights that has some of the selected metric, and that amount.
    pub(super) fn visit_sampled_values(&self, process: &Process, mut visit: impl FnMut(usize, u64)) {
        let view = View { metric: &self.metric, shows_idle_time: self.shows_idle_time };
        self.visit_indexed_amounts(process, view, |index, _, _, Amount { value, .. }| {
            if let Some(index) = index.filter(|_| value > 0) {
                visit(index, value);
            }
        });
    }

    fn visit_amounts(&self, process: &Process, view: View, mut visit: impl FnMut(ThreadNumber, Node, Amount)) {
        self.visit_indexed_amounts(process, view, |_, thread, stack, amount| visit(thread, stack, amount));
    }

    /// With the index of each amount's weight. Unplaced time has none.
    fn visit_indexed_amounts(
        &self,
        process: &Process,
        view: View,
        mut visit: impl FnMut(Option<usize>, ThreadNumber, Node, Amount),
    ) {
        let (Some(rows), is_wall) = (self.rows, *view.metric == Metric::Wall) else { return };
        // Without the time in user code beside them, `[system]` and `[blocked]` would pass for the whole.
        let has_remainders = is_wall || view.metric.is_time() && !self.unsampled.contains(&process.index.0);
        let remainders = if has_remainders { self.remainders(process, is_wall) } else { Vec::new() };
        let mut visit = |index, thread, stack, amount: Amount| {
            // Beside CPU time, a sleep has a row for its `blocked_s`.
            if amount.value > 0 || *view.metric == Metric::Cpu && amount.blocked_ns > 0 {
                visit(index, thread, stack, amount);
            }
        };
        for index in self.weight_indices(process) {
            let Weight { thread, stack, amount, state, idleness, .. } = self.weights[index];
            let remainder = remainders.binary_search_by_key(&thread, |it| it.thread).ok().map(|it| &remainders[it]);
            let is_asleep = matches!(state, State::Asleep(_));
            let scale = remainder.map_or(1.0, |it| it.scale * if is_asleep { it.sleep_scale } else { 1.0 });
            let amount = if scale == 1.0 { amount } else { (amount as f64 * scale).round() as u64 };
            visit(Some(index), thread, stack, view.amount(state, idleness, amount));
        }
        for it in remainders {
            let idleness = if it.is_idle { Idleness::Idle } else { Idleness::No };
            let parts = [
                (rows.system, State::Kernel, Idleness::No, it.system_s),
                (rows.blocked, State::Asleep(<_>::default()), idleness, it.blocked_s),
                // These are 0 but for wall time, which counts them as it does user time.
                (rows.preempted, State::User, Idleness::No, it.preempted_s),
                (rows.unsampled, State::User, Idleness::No, it.unsampled_s),
                (rows.paused, State::User, Idleness::No, it.paused_s),
            ];
            for (stack, state, idleness, seconds) in parts.into_iter().filter(|it| is_wall || it.3 >= LEAST_REMAINDER_S)
            {
                visit(None, it.thread, stack, view.amount(state, idleness, (seconds * 1e9).round() as u64));
            }
        }
    }
}

impl Stacks<'_> {
    /// Each stack that has some of the metric, root first and never empty, with that amount.
    pub fn iter(&self) -> impl Iterator<Item = (Vec<Location>, u64)> {
        self.with_parts().map(|(stack, amount)| (stack, amount.value)).filter(|&(_, value)| value > 0)
    }

    /// The same, with the stacks that have only blocked time beside CPU time.
    pub fn with_parts(&self) -> impl Iterator<Item = (Vec<Location>, Amount)> {
        self.amounts.iter().map(|(&node, &amount)| (self.tree.path(node), amount))
    }

    /// The last location of each of those stacks, with its amount.
    pub fn leaves(&self) -> impl Iterator<Item = (Location, Amount)> {
        self.amounts.iter().filter_map(|(&node, &amount)| Some((self.tree.upwards(node).next()?, amount)))
    }

    /// Each of those stacks, innermost first, with its amount.
    pub fn leaves_and_callers(&self) -> impl Iterator<Item = (impl Iterator<Item = Location>, Amount)> {
        self.amounts.iter().map(|(&node, &amount)| (self.tree.upwards(node), amount))
    }

    /// Each function's own amount, and its total of the metric. Recursion counts once.
    pub fn functions(&self) -> impl Iterator<Item = (FunctionId, Amount, u64)> {
        let mut times: FxHashMap<FunctionId, (Option<Node>, Amount, u64)> = FxHashMap::default();
        for (&node, &amount) in &self.amounts {
            let height = if amount.value > 0 { usize::MAX } else { 1 };
            for (height, location) in self.tree.upwards(node).take(height).enumerate() {
                let (counted_for, own, total) = times.entry(location.function).or_default();
                if height == 0 {
                    own.add(amount);
                }
                if counted_for.replace(node) != Some(node) {
                    *total = total.saturating_add(amount.value);
                }
            }
        }
        times.into_iter().map(|(function, (_, own, total))| (function, own, total))
    }
}
