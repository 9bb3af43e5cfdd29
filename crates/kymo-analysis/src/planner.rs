//! Runs the passes that a question needs, once each, and keeps their results.
//!
//! A pass is a function in one of the crates below, whose arguments are all that it reads. So each method here shows
//! what its pass depends on.

use std::collections::BTreeMap;
use std::sync::{OnceLock, PoisonError};

use kymo_job::mpi::Sites;
use kymo_job::{Clocks, ProcessIndex};
use kymo_profile::calls::{CallTimes, Catalog};
use kymo_profile::device::DeviceTotals;
use kymo_profile::line_counts::CountedCode;
use kymo_profile::machine_code::{HotCode, Hottest};
use kymo_symbols::loops::Wanted;
use kymo_waits::graph::{Consumer, Graph, Round};
use kymo_waits::openmp::OpenMpTimes;
use kymo_waits::steps::{Cause, NoSteps, SlowSteps, StepWaits, Steps};
use kymo_waits::workloads::Workloads;
use kymo_waits::{Activities, Blame, CriticalPath, Legs, MpiTotals, Totals, UsefulTimes};

use crate::fixes::Gains;
use crate::replaying::Replaying;
use crate::{Analysis, code_suspects};

bitflags::bitflags! {
    /// The passes that read records. A question names those that it needs, and gets their warnings and no others.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Passes: u32 {
        /// The times of instrumented functions and regions.
        const CALLS = 1;
        const MPI_TOTALS = 1 << 1;
        const BLAME = 1 << 2 | Self::MPI_TOTALS.bits();
        const CRITICAL_PATH = 1 << 3 | Self::BLAME.bits();
        const EFFICIENCY = 1 << 4 | Self::MPI_TOTALS.bits();
        const OPENMP = 1 << 5;
        const DEVICES = 1 << 6;
        /// The replay of every fix that a finding may propose.
        const GAINS = 1 << 7 | Self::MPI_TOTALS.bits() | Self::OPENMP.bits() | Self::STEPS.bits();
        const STEPS = 1 << 8;
        const STEP_WAITS = 1 << 9 | Self::STEPS.bits() | Self::MPI_TOTALS.bits();
        const SLOW_STEPS = 1 << 10 | Self::STEPS.bits() | Self::BLAME.bits();

        /// The passes that count events, from which kymo's own overhead is estimated.
        const EVENTS = Self::CALLS.bits() | Self::MPI_TOTALS.bits() | Self::OPENMP.bits() | Self::DEVICES.bits();
        const FINDINGS = Self::EVENTS.bits() | Self::EFFICIENCY.bits() | Self::GAINS.bits() | Self::SLOW_STEPS.bits();
        /// The passes whose gaps also affect a timeline.
        const SPANS = Self::CALLS.bits() | Self::MPI_TOTALS.bits();
    }
}

impl Analysis {
    /// Runs each of `passes` that has not run. Passes over the dependency graph share one matching of the messages, so
    /// ask for them together. Never call this from a rayon task: a worker that is running a pass may steal that task,
    /// which then deadlocks waiting for the same pass.
    pub fn run(&self, passes: Passes) {
        self.follow_graph(passes, None);
        let runs: [(Passes, &dyn Fn()); 7] = [
            (Passes::CALLS, &|| _ = self.call_times()),
            (Passes::MPI_TOTALS, &|| _ = self.mpi_totals()),
            (Passes::CRITICAL_PATH, &|| _ = self.critical_path()),
            (Passes::OPENMP, &|| _ = self.openmp()),
            (Passes::DEVICES, &|| _ = self.devices()),
            (Passes::STEPS, &|| _ = self.steps()),
            (Passes::SLOW_STEPS, &|| _ = self.slow_steps()),
        ];
        for (_, run) in runs.iter().filter(|(pass, _)| passes.contains(*pass)) {
            run();
        }
    }

    /// Matches the messages once, for `on_round` and for those of `passes` that follow the graph and have not run.
    pub fn follow_graph(&self, passes: Passes, mut on_round: Option<&mut dyn FnMut(&Round)>) {
        fn begun<T: Default>(is_wanted: bool, result: &OnceLock<T>) -> Option<T> {
            (is_wanted && result.get().is_none()).then(T::default)
        }
        fn keep<T>(finished: Option<T>, result: &OnceLock<T>) {
            if let Some(finished) = finished {
                result.get_or_init(|| finished);
            }
        }
        let results = &self.results;
        let _matching = results.matching.lock().unwrap_or_else(PoisonError::into_inner);
        let mut blame = begun(passes.contains(Passes::BLAME), &results.blame);
        let mut legs = begun(passes.contains(Passes::CRITICAL_PATH), &results.legs);
        let mut useful_times = begun(passes.contains(Passes::EFFICIENCY), &results.useful_times);
        let fixes = (passes.contains(Passes::GAINS) && results.gains.get().is_none()).then(|| self.suspects());
        let mut step_waits = begun(passes.contains(Passes::STEP_WAITS), &results.step_waits);
        if blame.is_none()
            && legs.is_none()
            && useful_times.is_none()
            && step_waits.is_none()
            && fixes.is_none()
            && on_round.is_none()
        {
            return;
        }
        let mut replaying = fixes.as_ref().map(|(_, scenarios)| Replaying::new(self, scenarios));
        for threads in self.graph().worlds() {
            let consumers = [
                blame.as_mut().map(|blame| blame.consumer(&threads, self.activities())),
                legs.as_mut().map(|legs| legs.consumer(&threads)),
                useful_times.as_mut().map(|times| times.consumer(&threads, self.mpi_totals())),
                replaying.as_mut().map(|replaying| replaying.consumer(&threads)),
                step_waits.as_mut().and_then(|waits| waits.consumer(&threads, self.steps().ok()?)),
                on_round.as_mut().map(|on_round| Box::new(on_round) as Box<dyn Consumer>),
            ];
            threads.stream(self.mpi_totals(), consumers.into_iter().flatten().collect());
        }
        keep(blame, &results.blame);
        keep(legs, &results.legs);
        keep(useful_times, &results.useful_times);
        let replay = replaying.map(Replaying::finish);
        keep(replay.zip(fixes).map(|(replay, (fixes, _))| Gains::new(fixes, &replay)), &results.gains);
        keep(step_waits, &results.step_waits);
    }

    /// Like [`Self::follow_graph`] for `on_round` alone, with the threads and edges of OpenMP teams in the graph.
    pub fn follow_graph_with_teams(&self, mut on_round: impl FnMut(&Round)) {
        for threads in self.graph().worlds_with_teams() {
            threads.stream(self.mpi_totals(), vec![Box::new(&mut on_round)]);
        }
    }

    /// The result of a pass that follows the graph.
    fn followed<'a, T>(&self, pass: Passes, result: &'a OnceLock<T>) -> &'a T {
        if result.get().is_none() {
            self.follow_graph(pass, None);
        }
        result.wait()
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        self.results.catalog.get_or_init(|| Catalog::new(&self.job, &self.code))
    }

    pub(crate) fn counted_code(&self) -> &CountedCode {
        self.results.counted_code.get_or_init(|| CountedCode::read(&self.job, &self.code, &self.search))
    }

    /// The few functions that findings and the summary speak of. They have lines only if a finding may need them.
    pub(crate) fn hot_code(&self) -> &HotCode {
        const HOTTEST: Hottest = Hottest { count: 32, least_share: 0.005 };
        self.results.hot_code.get_or_init(|| {
            let shapes = self.machine_code(HOTTEST, Wanted::Shapes);
            if code_suspects::may_have_finding(&self.job, &shapes) {
                self.machine_code(HOTTEST, Wanted::Loops)
            } else {
                shapes
            }
        })
    }

    /// All that could have a row worth reading in a table.
    pub(crate) fn sampled_code(&self) -> &HotCode {
        const HOTTEST: Hottest = Hottest { count: 500, least_share: 0.0 };
        self.results.sampled_code.get_or_init(|| self.machine_code(HOTTEST, Wanted::Loops))
    }

    fn machine_code(&self, hottest: Hottest, wanted: Wanted) -> HotCode {
        HotCode::read(&self.job, &self.code, &self.profile, &self.search, hottest, wanted)
    }

    pub(crate) fn call_times(&self) -> &CallTimes {
        let catalog = self.cluster.is_first().then(|| self.catalog());
        self.results.call_times.get_or_init(|| CallTimes::sum(&self.job, catalog, &self.cluster))
    }

    pub(crate) fn devices(&self) -> &DeviceTotals {
        self.results.devices.get_or_init(|| DeviceTotals::sum(&self.job, &self.code, &self.cluster))
    }

    pub(crate) fn openmp(&self) -> &OpenMpTimes {
        self.results.openmp.get_or_init(|| OpenMpTimes::sum(&self.job, &self.code, &self.cluster))
    }

    pub(crate) fn mpi_sites(&self) -> &Sites {
        self.results.mpi_sites.get_or_init(|| Sites::new(&self.job, &self.code, &self.cluster))
    }

    pub(crate) fn activities(&self) -> &Activities {
        self.results.activities.get_or_init(|| Activities::new(&self.job, &self.code))
    }

    pub(crate) fn mpi_totals(&self) -> &MpiTotals {
        self.mpi_totals_with(BTreeMap::new())
    }

    fn mpi_totals_with(&self, summed: BTreeMap<ProcessIndex, Totals>) -> &MpiTotals {
        self.results.mpi_totals.get_or_init(|| MpiTotals::sum(&self.job, self.mpi_sites(), &self.cluster, summed))
    }

    pub(crate) fn clocks(&self) -> &Clocks {
        self.results.clocks.get_or_init(|| {
            let (clocks, summed) = kymo_waits::align_clocks(&self.job, self.mpi_sites(), &self.cluster);
            if let Some(summed) = summed {
                self.mpi_totals_with(summed);
            }
            clocks
        })
    }

    pub(crate) fn graph(&self) -> Graph<'_> {
        Graph { job: &self.job, sites: self.mpi_sites(), clocks: self.clocks(), cluster: &self.cluster }
    }

    pub(crate) fn blame(&self) -> &Blame {
        self.followed(Passes::BLAME, &self.results.blame)
    }

    pub(crate) fn legs(&self) -> &Legs {
        self.followed(Passes::CRITICAL_PATH, &self.results.legs)
    }

    pub(crate) fn useful_times(&self) -> &UsefulTimes {
        self.followed(Passes::EFFICIENCY, &self.results.useful_times)
    }

    pub(crate) fn workloads(&self) -> &Workloads {
        self.results
            .workloads
            .get_or_init(|| Workloads::sum(&self.job, self.activities(), self.clocks(), &self.cluster))
    }

    pub(crate) fn gains(&self) -> &Gains {
        self.followed(Passes::GAINS, &self.results.gains)
    }

    pub(crate) fn steps(&self) -> Result<&Steps, NoSteps> {
        let find = || Steps::find(&self.job, self.mpi_sites(), &self.code, &self.cluster);
        self.results.steps.get_or_init(find).as_ref().map_err(|reason| *reason)
    }

    pub(crate) fn step_waits(&self) -> &StepWaits {
        self.followed(Passes::STEP_WAITS, &self.results.step_waits)
    }

    pub(crate) fn slow_steps(&self) -> Option<&(SlowSteps, Option<Cause>)> {
        let find = || {
            let (job, steps) = (&self.job, self.steps().ok()?);
            let slow = self.cluster.broadcast(|| SlowSteps::among(steps.selected(job), job.selected_wall_s() * 1e9))?;
            let cause = Cause::find(self.graph(), self.activities(), self.blame(), steps, &slow);
            Some((slow, cause))
        };
        self.results.slow_steps.get_or_init(find).as_ref()
    }

    pub(crate) fn critical_path(&self) -> &CriticalPath {
        self.follow_graph(Passes::CRITICAL_PATH, None);
        self.results
            .critical_path
            .get_or_init(|| CriticalPath::new(self.graph(), self.legs(), self.blame(), self.activities()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{By, Options, TableKind};

    /// A table that used another pass would lack that one's warnings.
    #[test]
    fn a_table_runs_only_the_passes_that_it_names() {
        let (fixture, copy) = (
            concat!(env!("CARGO_MANIFEST_DIR"), "/../kymo-format/fixtures/version-2/experiment"),
            tempfile::tempdir().unwrap(),
        );
        assert!(std::process::Command::new("cp").arg("-a").arg(fixture).arg(copy.path()).status().unwrap().success());
        for &kind in TableKind::ALL {
            let analysis = Analysis::open(&copy.path().join("experiment"), Options::default()).unwrap();
            analysis.table(kind, By::Thread);
            let results = &analysis.results;
            let have_run = [
                (Passes::CALLS, results.call_times.get().is_some()),
                (Passes::MPI_TOTALS, results.mpi_totals.get().is_some()),
                (Passes::BLAME, results.blame.get().is_some()),
                (Passes::CRITICAL_PATH, results.legs.get().is_some()),
                (Passes::EFFICIENCY, results.useful_times.get().is_some()),
                (Passes::GAINS, results.gains.get().is_some()),
                (Passes::OPENMP, results.openmp.get().is_some()),
                (Passes::DEVICES, results.devices.get().is_some()),
                (Passes::STEPS, results.steps.get().is_some()),
                (Passes::STEP_WAITS, results.step_waits.get().is_some()),
                (Passes::SLOW_STEPS, results.slow_steps.get().is_some()),
            ];
            let have_run = Passes::from_iter(have_run.into_iter().filter(|it| it.1).map(|it| it.0));
            assert_eq!(have_run, kind.passes, "{}", kind.name);
        }
    }
}
