//! One replay of the whole experiment, with all that it needs.

use kymo_format::mpi::Operation;
use kymo_job::Process;
use kymo_job::mpi::SiteId;
use kymo_waits::graph::{Consumer, WorldThreads};
use kymo_waits::replay::{Change, Inputs, Plan, Replay, Scenario, Work};

use crate::Analysis;

/// More would be an error of measurement.
const MOST_COST_SHARE: f64 = 0.9;

pub struct Replaying<'a> {
    analysis: &'a Analysis,
    plan: Plan<'a>,
    cost_shares: Vec<f32>,
    replay: Replay,
}

impl<'a> Replaying<'a> {
    pub fn new(analysis: &'a Analysis, scenarios: &'a [Scenario]) -> Self {
        let (workloads, processes) = (analysis.workloads(), &analysis.job.processes);
        // The replay takes the samples of kymo's own code out where they fell.
        let cost_share = |process: &Process| {
            let leader = workloads.of(process).leader;
            let sampled_s = analysis.profile.kymo_s(process).get(&leader).copied().unwrap_or(0.0);
            let all_s =
                analysis.overhead(process, Some(leader)).total_s() + process.starts_s * process.selected_share();
            ((all_s - sampled_s) / process.recorded_s().max(f64::MIN_POSITIVE)).clamp(0.0, MOST_COST_SHARE) as f32
        };
        Self {
            analysis,
            plan: Plan::new(scenarios, &analysis.code, analysis.activities(), analysis.mpi_sites()),
            cost_shares: analysis.cluster.broadcast(|| processes.iter().map(cost_share).collect()),
            replay: Replay::default(),
        }
    }

    pub fn consumer<'b>(&'b mut self, threads: &'b WorldThreads<'b>) -> Box<dyn Consumer + 'b> {
        let Self { analysis, plan, cost_shares, replay } = self;
        replay.consumer(threads, inputs(analysis, plan, cost_shares))
    }

    /// After its consumers of all worlds.
    pub fn finish(mut self) -> Replay {
        self.replay.add_lone_processes(self.analysis.graph(), inputs(self.analysis, &self.plan, &self.cost_shares));
        self.replay
    }
}

fn inputs<'a>(analysis: &'a Analysis, plan: &'a Plan, cost_shares: &'a [f32]) -> Inputs<'a> {
    Inputs { plan, activities: analysis.activities(), workloads: analysis.workloads(), cost_shares }
}

impl Analysis {
    /// In a matching of its own.
    pub(crate) fn replay(&self, scenarios: &[Scenario]) -> Replay {
        let mut replaying = Replaying::new(self, scenarios);
        for threads in self.graph().worlds() {
            threads.stream(self.mpi_totals(), vec![replaying.consumer(&threads)]);
        }
        replaying.finish()
    }

    /// Whether a site's calls talk to other ranks, and do not start or end MPI or use a file.
    pub(crate) fn is_communication(&self, site: SiteId) -> bool {
        let operation = self.mpi_sites().get(site).class.operation;
        site != SiteId::UNKNOWN && !matches!(operation, Operation::Init | Operation::Finalize | Operation::File)
    }

    /// Transfers take no time, and so cannot stall.
    pub(crate) fn ideal_network(&self) -> Scenario {
        let sites = self.mpi_sites().ids().filter(|&site| self.is_communication(site));
        let change = Change::removing(Work::Transfers(sites.map(|site| (site, 1.0)).collect()));
        Scenario { has_progress: true, ..Scenario::of([change]) }
    }
}
