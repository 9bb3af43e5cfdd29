//! The totals of the selected processes: who called what, and who sent what to whom.

use std::collections::BTreeMap;

use kymo_format::mpi::Traffic;
use kymo_job::mpi::SiteId;
use kymo_job::{By, Job, Process, Rank, ThreadNumber};

use super::{CallTotals, Flow, FlowTotals, MpiTotals, ThreadTotals};

impl Flow {
    /// The `kind` column.
    pub fn kind(self) -> &'static str {
        match self.traffic {
            Traffic::PointToPoint => "p2p",
            Traffic::Collective => "collective",
            Traffic::Put | Traffic::Get => "rma",
        }
    }

    /// Each sender and receiver. A process of another job has no rank.
    pub fn pairs(self, process: &Process) -> impl Iterator<Item = (Option<Rank>, Option<Rank>)> {
        let peers = process.recorded.mpi.definitions.ranks(self.to, process.rank.unwrap_or(Rank::OUTSIDE));
        peers.map(move |peer| match (self.traffic, Some(peer).filter(|&peer| peer < Rank::OUTSIDE)) {
            (Traffic::Get, peer) => (peer, process.rank),
            (_, peer) => (process.rank, peer),
        })
    }
}

impl MpiTotals {
    /// The calls of the selected processes, by thread and site.
    pub fn calls<'a>(
        &'a self,
        job: &'a Job,
    ) -> impl Iterator<Item = (&'a Process, ThreadNumber, SiteId, &'a CallTotals)> {
        let threads = self.threads(job);
        threads.flat_map(|(process, thread, all)| all.calls.iter().map(move |(&site, it)| (process, thread, site, it)))
    }

    fn threads<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = (&'a Process, ThreadNumber, &'a ThreadTotals)> {
        job.selected().flat_map(|it| self.of(it).threads.iter().map(move |(&thread, all)| (it, thread, all)))
    }

    /// The flows of the selected processes, by thread.
    pub fn flows<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = (&'a Process, ThreadNumber, Flow, FlowTotals)> {
        self.threads(job).flat_map(|(process, thread, totals)| {
            let flows = totals.flows.iter().filter(|(_, totals)| totals.count > 0);
            flows.map(move |(&flow, &totals)| (process, thread, flow, totals))
        })
    }

    /// The flows, summed over size classes and over the threads that `by` does not tell apart. Each can stand for
    /// thousands of pairs of ranks.
    pub fn routes<'a>(
        &'a self,
        job: &'a Job,
        by: By,
    ) -> impl Iterator<Item = (&'a Process, ThreadNumber, Flow, FlowTotals)> {
        job.selected().flat_map(move |process| {
            let mut routes: BTreeMap<(ThreadNumber, Flow), FlowTotals> = BTreeMap::new();
            for (&thread, totals) in &self.of(process).threads {
                let thread = if by == By::Thread { thread } else { ThreadNumber::MAIN };
                for (&flow, totals) in totals.flows.iter().filter(|(_, totals)| totals.count > 0) {
                    routes.entry((thread, Flow { size_class: 0, ..flow })).or_default().add(totals);
                }
            }
            routes.into_iter().map(move |((thread, flow), totals)| (process, thread, flow, totals))
        })
    }
}
