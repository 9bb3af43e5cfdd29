//! An opened experiment. The `planner` runs the passes over it, as questions need them.

use std::collections::BTreeSet;
use std::sync::{Mutex, OnceLock};

use kymo_job::mpi::Sites;
use kymo_job::{Clocks, Cluster, Code, Job, Metric, Ranks, Selection};
use kymo_profile::Profile;
use kymo_profile::calls::{CallTimes, Catalog};
use kymo_profile::device::DeviceTotals;
use kymo_profile::line_counts::CountedCode;
use kymo_profile::machine_code::HotCode;
use kymo_symbols::Search;
use kymo_waits::openmp::OpenMpTimes;
use kymo_waits::steps::{Cause, NoSteps, SlowSteps, StepWaits, Steps};
use kymo_waits::workloads::Workloads;
use kymo_waits::{Activities, Blame, CriticalPath, Legs, MpiTotals, UsefulTimes};

use crate::fixes::Gains;

pub struct Analysis {
    pub(crate) search: Search,
    pub(crate) cluster: Cluster,
    pub(crate) job: Job,
    pub(crate) code: Code,
    pub(crate) profile: Profile,
    pub(crate) results: Results,
}

/// The result of each pass, once it has run.
#[derive(Default)]
pub struct Results {
    pub catalog: OnceLock<Catalog>,
    pub counted_code: OnceLock<CountedCode>,
    pub hot_code: OnceLock<HotCode>,
    pub sampled_code: OnceLock<HotCode>,
    pub call_times: OnceLock<CallTimes>,
    pub devices: OnceLock<DeviceTotals>,
    pub openmp: OnceLock<OpenMpTimes>,
    pub mpi_sites: OnceLock<Sites>,
    pub activities: OnceLock<Activities>,
    pub mpi_totals: OnceLock<MpiTotals>,
    pub clocks: OnceLock<Clocks>,
    /// Held while messages are matched, so that two questions at once do not both match them.
    pub matching: Mutex<()>,
    pub blame: OnceLock<Blame>,
    pub legs: OnceLock<Legs>,
    pub useful_times: OnceLock<UsefulTimes>,
    pub critical_path: OnceLock<CriticalPath>,
    pub workloads: OnceLock<Workloads>,
    pub gains: OnceLock<Gains>,
    pub steps: OnceLock<Result<Steps, NoSteps>>,
    pub step_waits: OnceLock<StepWaits>,
    pub slow_steps: OnceLock<Option<(SlowSteps, Option<Cause>)>>,
}

impl Analysis {
    /// The requested selection, with its marks and region respelt to match the recorded names where those exist.
    pub fn selection(&self) -> &Selection {
        &self.job.selection
    }

    /// What the views of the stacks measure.
    pub fn metric(&self) -> &Metric {
        &self.job.selection.metric
    }

    /// The perf events that any process was asked to sample.
    pub fn events(&self) -> BTreeSet<&str> {
        self.job.processes.iter().flat_map(|process| process.recorded.metrics.events()).collect()
    }

    /// The labels of the marks of all processes.
    pub fn mark_labels(&self) -> BTreeSet<&str> {
        self.job.mark_labels()
    }

    /// The names of the regions and instrumented functions of all processes.
    pub fn region_names(&self) -> BTreeSet<&str> {
        self.catalog().named().map(|region| region.name).collect()
    }

    /// Every rank that was recorded, selected or not.
    pub fn ranks(&self) -> Ranks {
        self.job.processes.iter().filter_map(|process| process.rank).collect()
    }

    /// Whether a rank's number may stand for processes of different MPI worlds.
    pub fn has_several_jobs(&self) -> bool {
        self.job.processes.iter().any(|process| process.shown_job.is_some())
    }

    /// The time of the job's last record.
    pub fn end_s(&self) -> f64 {
        self.job.processes.iter().map(|process| process.end_s).fold(0.0, f64::max)
    }
}
