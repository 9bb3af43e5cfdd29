//! A job at one moment.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use kymo_job::{Rank, Ranks, ThreadNumber};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Status {
    Running,
    Exited,
    /// It is gone, and never called `exit`.
    Killed,
    /// It is on another host, and has written nothing lately.
    Silent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    Computing,
    Mpi,
    Blocked,
    Paused,
    Ended,
    Unknown,
}

impl Status {
    pub fn name(self) -> &'static str {
        ["running", "exited", "killed", "silent"][self as usize]
    }
}

impl State {
    pub fn name(self) -> &'static str {
        ["computing", "mpi", "blocked", "paused", "ended", "unknown"][self as usize]
    }
}

#[derive(Default)]
pub struct Wait {
    pub waited_s: f64,
    pub peers: Ranks,
    /// Whom it waits for and why, or why it waits for no one. May be empty.
    pub text: String,
    pub is_stuck: bool,
}

#[derive(Default)]
pub struct Deadlocks {
    /// Each rank waits in its call for the next, and the last for the first.
    pub cycles: Vec<Vec<(Rank, String)>>,
    /// Further cycles, which hold unless one of their sends is just a long one, into a receive posted earlier.
    pub possible_cycles: Vec<Vec<(Rank, String)>>,
    /// Every rank that can never go on: in a cycle, or waiting for one or for a rank that has ended.
    pub stuck: Ranks,
}

pub struct ThreadSnapshot {
    pub number: ThreadNumber,
    pub openmp_number: Option<u32>,
    pub state: State,
    pub call: Option<String>,
    /// Absent where the call's entry is not recorded.
    pub wait: Option<Wait>,
    /// The innermost.
    pub function: Option<String>,
    /// Sites, root first. Empty if it was never seen.
    pub stack: Vec<String>,
    pub age_s: Option<f64>,
    /// If not, the stack is only where it was last seen.
    pub is_current: bool,
}

pub struct Reading {
    pub name: String,
    pub value: f64,
    /// For a counter that accumulates.
    pub per_second: Option<f64>,
}

pub struct ProcessSnapshot {
    pub rank: Option<Rank>,
    pub pid: u32,
    pub host: String,
    pub program: String,
    pub status: Status,
    pub is_paused: bool,
    /// Of its latest record.
    pub age_s: f64,
    /// In cores, between its last two usage reports.
    pub cpu: Option<f64>,
    /// Empty once it has ended.
    pub threads: Vec<ThreadSnapshot>,
    pub counters: Vec<Reading>,
}

/// Threads in the same state, with the same stack.
pub type Group<'a> = Vec<(&'a ProcessSnapshot, &'a ThreadSnapshot)>;

pub struct HotFunction {
    pub name: String,
    pub self_s: f64,
    pub total_s: f64,
}

pub struct JobSnapshot {
    /// If not, this is the job's last moment, and ages count back from that.
    pub is_running: bool,
    pub has_other_hosts: bool,
    /// Every rank that is recorded, selected or not.
    pub ranks: Ranks,
    /// The selected ones, by rank.
    pub processes: Vec<ProcessSnapshot>,
    /// Of the whole job, whatever is selected.
    pub deadlocks: Deadlocks,
    /// Over the last [`super::WINDOW_S`], the most time of its own first.
    pub functions: Vec<HotFunction>,
    /// One sentence for each file or binary that could not be used.
    pub problems: BTreeSet<String>,
}

impl ProcessSnapshot {
    /// The thread that best shows what the process is doing: one in MPI, else one that computes, else the first.
    pub fn leading_thread(&self) -> Option<&ThreadSnapshot> {
        self.threads.iter().min_by_key(|thread| (thread.state != State::Mpi, thread.state != State::Computing))
    }

    pub fn state(&self) -> State {
        match self.leading_thread() {
            None => State::Ended,
            Some(_) if self.is_paused => State::Paused,
            Some(thread) => thread.state,
        }
    }
}

impl JobSnapshot {
    /// Those with a first thread or in MPI come first, each kind by its lowest rank.
    pub fn groups(&self) -> Vec<Group<'_>> {
        let mut groups: IndexMap<_, Group> = IndexMap::new();
        for (process, thread) in self.processes.iter().flat_map(|it| it.threads.iter().map(move |thread| (it, thread)))
        {
            let key = (process.rank.is_some(), process.status, thread.state, thread.is_current, &thread.stack);
            groups.entry(key).or_default().push((process, thread));
        }
        let mut groups: Vec<Group> = groups.into_values().collect();
        groups.sort_by_key(|group| {
            !group.iter().any(|(_, thread)| thread.number == ThreadNumber::MAIN || thread.state == State::Mpi)
        });
        groups
    }
}
