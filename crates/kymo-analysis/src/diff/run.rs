//! What one experiment brings to a comparison. It is small, so that experiments are opened one at a time.

use std::collections::{BTreeMap, BTreeSet};

use kymo_job::{Code, Ending, FunctionId, Metric};

use super::{Key, Part};
use crate::{Analysis, By, Passes, Table, TableKind, Value};

/// Less waiting for a core than this says nothing of the machine.
const LEAST_PREEMPTED_S: f64 = 0.05;

/// What stays the same of a function from one build to the next.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Signature {
    pub part: Part,
    plain_name: String,
    parameters: Option<String>,
    /// The base name of its file, or else of its binary.
    place: Option<String>,
}

impl Signature {
    fn new(part: Part, code: &Code, id: FunctionId) -> Self {
        let function = code.function(id);
        let place = function.file.as_ref().or(function.module.as_ref()).and_then(|path| path.rsplit('/').next());
        let (plain_name, parameters) = (code.plain_name(id).to_owned(), code.parameters(id).map(str::to_owned));
        Self { part, plain_name, parameters, place: place.map(str::to_owned) }
    }
}

pub struct Run {
    /// Summed over ranks and threads. `None` for a throttled region.
    pub(super) seconds: BTreeMap<Key, Option<f64>>,
    /// What the rows of functions are called here.
    pub(super) names: BTreeMap<Signature, BTreeSet<String>>,
    /// The parts in which a row that is absent took no time. In the others its time is unknown.
    pub(super) recorded: BTreeSet<Part>,
    pub(super) sampled: f64,
    pub(super) samples: u64,
    /// At least 1.
    pub ranks: u64,
    pub hosts: BTreeSet<String>,
    /// The share of their runnable time in which its threads waited for a core.
    pub load: f64,
    pub ending: Option<Ending>,
    pub paused_s: f64,
}

impl Run {
    pub const PASSES: Passes = Passes::CALLS.union(Passes::MPI_TOTALS);

    /// A function's time is its own, or if `is_inclusive` that of what it calls too.
    pub fn of(analysis: &Analysis, is_inclusive: bool) -> Self {
        let mut run = Self {
            seconds: BTreeMap::new(),
            names: BTreeMap::new(),
            recorded: BTreeSet::from([Part::Job, Part::Mpi]),
            sampled: 0.0,
            samples: 0,
            ranks: analysis.job.concurrent_ranks() as u64,
            hosts: BTreeSet::new(),
            load: 0.0,
            ending: analysis.job.processes.iter().filter(|it| it.is_top).map(|it| it.ending).max(),
            paused_s: 0.0,
        };
        let (mut preempted_s, mut cpu_s) = (0.0, 0.0);
        for process in analysis.job.selected() {
            let (from_s, to_s) = process.range.clip(process.start_s, process.end_s).unwrap_or_default();
            run.add(Part::Job, super::CPU, Some(process.cpu_between(from_s, to_s).total_s()));
            let totals = process.selected_samples().totals();
            run.samples += totals.samples;
            run.sampled += totals.sampled_s();
            run.hosts.insert(process.recorded.identity.host.clone());
            run.paused_s = run.paused_s.max(process.paused_s(process.range));
            run.recorded.extend(analysis.job.period_s(process).map(|_| Part::Functions));
            for thread in process.working_threads() {
                preempted_s += thread.preempted_s.unwrap_or(0.0);
                cpu_s += thread.cpu_s;
            }
        }
        if preempted_s >= LEAST_PREEMPTED_S {
            run.load = preempted_s / (preempted_s + cpu_s);
        }

        run.add(Part::Job, super::WALL, Some(analysis.job.selected_wall_s()));
        let functions = analysis.table(TableKind::FUNCTIONS, By::Job);
        run.add_table(Part::Functions, &functions, analysis.metric().columns()[usize::from(is_inclusive)]);
        if *analysis.metric() != Metric::Cpu {
            (run.samples, run.sampled) = samples_of_metric(analysis);
        }
        if !analysis.metric().is_time() {
            // Seconds and events do not go in one column.
            run.seconds.retain(|(part, _), _| *part == Part::Functions);
            return run;
        }
        run.add_table(Part::Regions, &analysis.table(TableKind::REGIONS, By::Job), "total_s");
        // Not through its table, which would match every message to find the waits.
        for (process, _, site, totals) in analysis.mpi_totals().calls(&analysis.job) {
            let call = analysis.mpi_sites().columns(site, &analysis.code).0;
            run.add(Part::Mpi, call, Some(process.recorded.timeline.duration_s(totals.ticks)));
        }
        let sampled = analysis.code.functions().map(|(id, function)| (Part::Functions, id, function.name.as_str()));
        for (part, id, name) in sampled.chain(analysis.catalog().functions().map(|(id, it)| (Part::Regions, id, it))) {
            run.names.entry(Signature::new(part, &analysis.code, id)).or_default().insert(name.to_owned());
        }
        run
    }

    /// Names are in the first column.
    fn add_table(&mut self, part: Part, table: &Table, column: &str) {
        let Some(column) = table.columns().iter().position(|name| name == column) else { return };
        let total = table.column("total_s").filter(|_| part == Part::Functions);
        let is_only_blocked = |row: &[Value]| total.is_some_and(|total| row[total] == Value::Number(0.0));
        for row in table.rows() {
            match (&row[0], &row[column]) {
                // A row that is there only for its blocked time.
                (_, Value::Number(0.0)) if is_only_blocked(row) => {}
                (Value::Text(name), figure) => self.add(part, name, figure.number()),
                _ => {}
            }
        }
    }

    fn add(&mut self, part: Part, name: &str, seconds: Option<f64>) {
        self.recorded.insert(part);
        let sum = self.seconds.entry((part, name.to_owned())).or_insert(Some(0.0));
        *sum = sum.zip(seconds).map(|(sum, seconds)| sum + seconds);
    }

    pub(super) fn seconds_of(&self, key: &Key) -> Option<f64> {
        self.seconds.get(key).copied().unwrap_or(self.recorded.contains(&key.0).then_some(0.0))
    }

    /// The variance that sampling alone gives a function's measured `seconds`.
    pub(super) fn sampling_variance(&self, seconds: f64) -> f64 {
        if self.samples == 0 { 0.0 } else { seconds * (self.sampled - seconds).max(0.0) / self.samples as f64 }
    }
}

/// How many samples the selected metric has, and what they weigh.
fn samples_of_metric(analysis: &Analysis) -> (u64, f64) {
    let (mut samples, mut weight) = (0, 0.0);
    for process in analysis.job.selected() {
        for id in process.recorded.metrics.ids_of(analysis.metric()) {
            for (_, totals) in process.selected_samples().by_thread(id) {
                samples += totals.samples;
                weight += analysis.metric().figure(totals.weight);
            }
        }
    }
    (samples, weight)
}
