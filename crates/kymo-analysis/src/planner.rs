//! Runs the passes that a question needs, once each, and keeps their results.
//!
//! A pass is a function in one of the crates below, whose arguments are all that it reads. So each method here shows
//! what its pass depends on.

use std::io;
use std::sync::{Mutex, OnceLock, PoisonError};

use kymo_job::mpi::Sites;
use kymo_profile::calls::{CallTimes, Catalog};
use kymo_profile::device::DeviceTotals;
use kymo_profile::line_counts::CountedCode;
use kymo_waits::openmp::OpenMpTimes;
use kymo_waits::{Activities, Blame, Clocks, CriticalPath, Graph, Legs, MpiTotals, Singles, UsefulTimes};

use crate::Analysis;

bitflags::bitflags! {
    /// The passes that read records. A question names those that it needs, and gets their warnings and no others.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Passes: u8 {
        /// The times of instrumented functions and regions.
        const CALLS = 1;
        const MPI_TOTALS = 1 << 1;
        const BLAME = 1 << 2 | Self::MPI_TOTALS.bits();
        const CRITICAL_PATH = 1 << 3 | Self::BLAME.bits();
        const EFFICIENCY = 1 << 4 | Self::MPI_TOTALS.bits();
        const OPENMP = 1 << 5;
        const DEVICES = 1 << 6;

        /// Those that count events, which kymo's own cost is worked out from.
        const COST = Self::CALLS.bits() | Self::MPI_TOTALS.bits() | Self::OPENMP.bits() | Self::DEVICES.bits();
        const FINDINGS = Self::COST.bits() | Self::BLAME.bits();
        /// Those whose gaps are gaps in a timeline too.
        const SPANS = Self::CALLS.bits() | Self::MPI_TOTALS.bits();
    }
}

#[derive(Default)]
pub struct Results {
    catalog: OnceLock<Catalog>,
    counted_code: OnceLock<CountedCode>,
    call_times: OnceLock<CallTimes>,
    devices: OnceLock<DeviceTotals>,
    openmp: OnceLock<OpenMpTimes>,
    mpi_sites: OnceLock<Sites>,
    activities: OnceLock<Activities>,
    mpi_totals: OnceLock<MpiTotals>,
    clocks: OnceLock<Clocks>,
    /// Held while messages are matched, so that two questions at once do not both match them.
    matching: Mutex<()>,
    blame: OnceLock<Blame>,
    legs: OnceLock<Vec<io::Result<Legs>>>,
    useful_times: OnceLock<UsefulTimes>,
    critical_path: OnceLock<CriticalPath>,
}

impl Analysis {
    /// Runs those that have not run. The ones that follow the dependency graph share one matching of the messages, so
    /// ask for them together. Ask outside parallel tasks: one that waits for a pass could be handed a part of it.
    pub fn run(&self, passes: Passes) {
        self.follow_graph(passes, None);
        let runs: [(Passes, &dyn Fn()); 6] = [
            (Passes::CALLS, &|| _ = self.call_times()),
            (Passes::MPI_TOTALS, &|| _ = self.mpi_totals()),
            (Passes::CRITICAL_PATH, &|| _ = self.critical_path()),
            (Passes::EFFICIENCY, &|| _ = self.useful_times()),
            (Passes::OPENMP, &|| _ = self.openmp()),
            (Passes::DEVICES, &|| _ = self.devices()),
        ];
        for (_, run) in runs.iter().filter(|(pass, _)| passes.contains(*pass)) {
            run();
        }
    }

    /// Matches the messages once, for `singles` and for those of `passes` that need it and have not run.
    pub(crate) fn follow_graph(&self, passes: Passes, singles: Option<Singles>) {
        let results = &self.results;
        let _matching = results.matching.lock().unwrap_or_else(PoisonError::into_inner);
        let mut blame = (passes.contains(Passes::BLAME) && results.blame.get().is_none()).then(Blame::default);
        let mut legs = (passes.contains(Passes::CRITICAL_PATH) && results.legs.get().is_none()).then(Vec::new);
        if blame.is_some() || legs.is_some() || singles.is_some() {
            self.graph().stream(
                self.clocks(),
                blame.as_mut().map(|it| (it, self.activities())),
                legs.as_mut(),
                singles,
            );
        }
        _ = (blame.map(|it| results.blame.set(it)), legs.map(|it| results.legs.set(it)));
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
        self.results.counted_code.get_or_init(|| CountedCode::read(&self.job, &self.search))
    }

    pub(crate) fn call_times(&self) -> &CallTimes {
        self.results.call_times.get_or_init(|| CallTimes::sum(&self.job, self.catalog(), &self.cluster))
    }

    pub(crate) fn devices(&self) -> &DeviceTotals {
        self.results.devices.get_or_init(|| DeviceTotals::sum(&self.job, &self.code, &self.cluster))
    }

    pub(crate) fn openmp(&self) -> &OpenMpTimes {
        self.results.openmp.get_or_init(|| OpenMpTimes::sum(&self.job, &self.code, &self.cluster))
    }

    pub(crate) fn mpi_sites(&self) -> &Sites {
        self.results.mpi_sites.get_or_init(|| Sites::new(&self.job, &self.code))
    }

    pub(crate) fn activities(&self) -> &Activities {
        self.results.activities.get_or_init(|| Activities::new(&self.job, &self.code))
    }

    pub(crate) fn mpi_totals(&self) -> &MpiTotals {
        self.results.mpi_totals.get_or_init(|| MpiTotals::sum(&self.job, self.mpi_sites(), &self.cluster))
    }

    pub(crate) fn graph(&self) -> Graph<'_> {
        Graph { job: &self.job, sites: self.mpi_sites(), totals: self.mpi_totals(), cluster: &self.cluster }
    }

    pub(crate) fn clocks(&self) -> &Clocks {
        self.results.clocks.get_or_init(|| Clocks::align(&self.graph()))
    }

    pub(crate) fn blame(&self) -> &Blame {
        self.followed(Passes::BLAME, &self.results.blame)
    }

    pub(crate) fn legs(&self) -> &[io::Result<Legs>] {
        self.followed::<Vec<_>>(Passes::CRITICAL_PATH, &self.results.legs)
    }

    pub(crate) fn useful_times(&self) -> &UsefulTimes {
        self.results.useful_times.get_or_init(|| UsefulTimes::sum(&self.graph(), self.clocks()))
    }

    pub(crate) fn critical_path(&self) -> &CriticalPath {
        self.results.critical_path.get_or_init(|| {
            let legs = self.legs();
            CriticalPath::new(&self.graph(), self.clocks(), self.blame(), legs, self.activities())
        })
    }
}
