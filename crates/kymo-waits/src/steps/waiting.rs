//! How long the selected ranks waited in each step, and for whom.

use std::collections::BTreeMap;
use std::ops::Range;

use kymo_job::mpi::Form;
use kymo_job::{Rank, Time, overlap, seconds};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::found::Steps;
use crate::graph::{Consumer, Round, Shard, WorldThreads};

#[derive(Clone, Copy, Debug, Default)]
pub struct StepWait {
    /// `None` where some rank's calls were not recorded.
    pub wait_s: Option<f64>,
    /// The rank that others waited for most, beyond what it waited itself. So it is the root of a chain of waits.
    pub late: Option<Rank>,
}

/// One for each of [`Steps::rows`], or none without MPI. Only the first process of a cluster has them.
#[derive(Default)]
pub struct StepWaits(pub Vec<StepWait>);

impl StepWaits {
    /// A consumer that fills this result, if the steps are those of the world of `threads`.
    pub fn consumer<'a>(&'a mut self, threads: &'a WorldThreads<'a>, steps: &Steps) -> Option<Box<dyn Consumer + 'a>> {
        threads.world.members.iter().find(|process| process.index == steps.process)?;
        let spans: Vec<Range<Time>> = threads.cluster.broadcast(|| {
            steps.rows(threads.job).iter().map(|row| steps.corrected(&row.span(), threads.clocks)).collect()
        });
        let is_selected = threads.by_shard(|thread| threads.job.selection.has_rank_of(threads.process(thread)));
        let rows = vec![Row::default(); spans.len() + 1];
        let mut summer = Summer { threads, spans, is_selected, rows, open: BTreeMap::new(), result: self };
        let pauses = threads.gather_by_member(|process| threads.clocks.of(process).pauses());
        let mut changes = Changes::default();
        for pause in pauses.iter().flatten() {
            changes.unrecorded.push(rows_in(&summer.spans, pause));
        }
        summer.apply(changes);
        Some(Box::new(summer))
    }
}

#[derive(Clone, Copy, Default)]
struct Row {
    /// Of the waits that begin or end in it.
    waited_ns: Time,
    /// By how much it has more than the row before: of waits that last all through it, and of gaps in the records.
    more_whole_waits: i64,
    more_gaps: i64,
    /// The lateness and the member.
    latest: Option<(Time, usize)>,
}

/// What one shard's calls of one round add. Rows and members are given by their index.
#[derive(Default, Serialize, Deserialize)]
struct Changes {
    waited_ns: FxHashMap<usize, Time>,
    /// By row and member: how long others waited for it, less how long it waited.
    lateness_ns: FxHashMap<(usize, usize), Time>,
    whole_waits: Vec<Range<usize>>,
    unrecorded: Vec<Range<usize>>,
}

struct Summer<'a> {
    threads: &'a WorldThreads<'a>,
    /// By row.
    spans: Vec<Range<Time>>,
    /// For each thread of each shard.
    is_selected: Vec<Vec<bool>>,
    rows: Vec<Row>,
    /// The lateness of each member, in the rows that the matcher has not yet left behind.
    open: BTreeMap<usize, FxHashMap<usize, Time>>,
    result: &'a mut StepWaits,
}

fn rows_in(spans: &[Range<Time>], span: &Range<Time>) -> Range<usize> {
    let first = spans.partition_point(|row| row.end <= span.start);
    first..spans.partition_point(|row| row.start < span.end).max(first)
}

impl Changes {
    fn of(shard: &Shard, is_selected: &[bool], spans: &[Range<Time>], threads: &WorldThreads) -> Self {
        let mut changes = Self::default();
        for (own, &is_selected) in shard.threads().zip(is_selected) {
            for node in own.mpi.nodes() {
                if node.call.form == Form::Counted {
                    changes.unrecorded.push(rows_in(spans, &(node.call.entered..node.call.exited)));
                }
                let Some(wait) = node.wait.filter(|_| is_selected) else { continue };
                let span = node.call.entered..wait.until;
                let mut rows = rows_in(spans, &span);
                for row in rows.next().into_iter().chain(rows.next_back()) {
                    let waited_ns = node.call.in_mpi(overlap(&spans[row], &span));
                    add(changes.lateness_ns.entry((row, threads.member(own.thread))).or_default(), -waited_ns);
                    add(changes.lateness_ns.entry((row, threads.member(wait.late))).or_default(), waited_ns);
                    add(changes.waited_ns.entry(row).or_default(), waited_ns);
                }
                if !rows.is_empty() && node.call.is_all_mpi() {
                    changes.whole_waits.push(rows);
                }
            }
        }
        changes
    }
}

fn add(sum: &mut Time, more: Time) {
    *sum = sum.saturating_add(more);
}

impl Summer<'_> {
    fn apply(&mut self, changes: Changes) {
        for (row, waited_ns) in changes.waited_ns {
            add(&mut self.rows[row].waited_ns, waited_ns);
        }
        for ((row, member), lateness_ns) in changes.lateness_ns {
            add(self.open.entry(row).or_default().entry(member).or_default(), lateness_ns);
        }
        for rows in changes.whole_waits {
            self.rows[rows.start].more_whole_waits += 1;
            self.rows[rows.end].more_whole_waits -= 1;
        }
        for rows in changes.unrecorded {
            self.rows[rows.start].more_gaps += 1;
            self.rows[rows.end].more_gaps -= 1;
        }
    }

    /// Keeps only the latest member of the rows before this one, so that memory does not grow with steps times ranks.
    fn close_before(&mut self, row: usize) {
        let later = self.open.split_off(&row);
        for (row, members) in std::mem::replace(&mut self.open, later) {
            let late = members.into_iter().filter(|it| it.1 > 0).map(|(member, lateness_ns)| (lateness_ns, member));
            self.rows[row].latest = late.chain(self.rows[row].latest).max();
        }
    }
}

impl Consumer for Summer<'_> {
    fn consume(&mut self, round: &Round) {
        let (threads, spans) = (self.threads, &self.spans);
        let shards = round.shards.par_iter().zip(&self.is_selected);
        let own = shards.map(|(shard, is_selected)| Changes::of(shard, is_selected, spans, threads)).collect();
        for changes in threads.cluster.gather_at_first(own) {
            self.apply(changes);
        }
        // A call of a later round may have stopped waiting a little before it returned.
        self.close_before(self.spans.partition_point(|row| row.end <= round.earliest).saturating_sub(1));
    }

    fn finish(mut self: Box<Self>) {
        self.close_before(usize::MAX);
        let (mut whole_waits, mut gaps) = (0, 0);
        for (row, span) in self.rows.iter().zip(&self.spans).filter(|_| self.threads.cluster.is_first()) {
            (whole_waits, gaps) = (whole_waits + row.more_whole_waits, gaps + row.more_gaps);
            let wait_s = seconds(row.waited_ns) + whole_waits as f64 * seconds(span.end - span.start);
            let late = row.latest.map(|(_, member)| self.threads.world.rank(member));
            self.result.0.push(if gaps > 0 { StepWait::default() } else { StepWait { wait_s: Some(wait_s), late } });
        }
    }
}
