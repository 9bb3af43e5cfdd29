//! What the program counted, against what the experiment holds.

use std::{fmt, fs};

use kymo_format::read::{Experiment, Image};

use crate::support::{EXPERIMENT, Run, Scratch, Table, wait_until};

/// In the ledger's order, each with the query for those recorded or counted.
const KINDS: [(&str, &str); 6] = [
    ("function calls", "select total(calls) from regions where kind = 'function'"),
    ("regions", "select total(calls) from regions where kind = 'user'"),
    ("MPI calls", "select total(calls) from mpi"),
    ("allocations", "select total(allocations) from heap where site glob '__wrap_malloc*'"),
    ("I/O calls", "select total(calls) from io where path glob '*/sink'"),
    ("OpenMP regions", "select total(calls) from openmp"),
];
/// What else must be readable, and true, of any experiment.
const FACTS: [(&str, &str); 6] = [
    ("findings", "select count(*) from findings"),
    ("captures", "select count(*) from counters"),
    ("running", "select count(*) from processes where status = 'running'"),
    ("unended", "select count(*) from processes where status in ('signaled', 'incomplete')"),
    ("samples", "select total(samples) from processes"),
    ("throttled", "select total(calls) from regions where throttled"),
];
pub const MPI_CALLS: usize = 2;
pub const ALLOCATIONS: usize = 3;
pub const LEDGER_BYTES: usize = KINDS.len() * 2 * size_of::<u64>();

/// One kind of event. Of those `begun`, all but at most one a thread are `settled`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Entry {
    pub begun: u64,
    pub settled: u64,
    /// Recorded or counted.
    pub found: u64,
}

pub struct Audit {
    pub entries: [Entry; KINDS.len()],
    /// Events that the runtime says it could not store, of all kinds together.
    pub dropped: u64,
    pub facts: Table,
}

pub fn read_ledger(scratch: &Scratch) -> [Entry; KINDS.len()] {
    let bytes = fs::read(scratch.join("ledger")).unwrap();
    let word = |index: usize| u64::from_ne_bytes(bytes.as_chunks().0[index]);
    std::array::from_fn(|kind| Entry { begun: word(2 * kind), settled: word(2 * kind + 1), found: 0 })
}

impl Audit {
    /// Fails if the experiment does not open.
    #[track_caller]
    pub fn of(scratch: &Scratch) -> Self {
        let columns: Vec<_> =
            KINDS.iter().chain(&FACTS).map(|(name, query)| format!("({query}) as '{name}'")).collect();
        let query = format!("select {}", columns.join(", "));
        let read = || Table::parse(&scratch.kymo().args(["sql", "--format", "json", EXPERIMENT, &query]).succeed());
        let mut facts = read();
        // A process leaves its directory a moment before it is dead.
        wait_until("no process is shown as running", || {
            facts.sum("running") == 0.0 || {
                facts = read();
                false
            }
        });
        let mut entries = read_ledger(scratch);
        entries.iter_mut().zip(KINDS).for_each(|(entry, (name, _))| entry.found = facts.sum(name) as u64);
        let launches = Experiment::open(&scratch.join(EXPERIMENT)).unwrap().launches;
        let images = launches.iter().flat_map(|launch| &launch.images);
        Self { entries, dropped: images.map(|files| Image::open(files, |_| {}).losses.events).sum(), facts }
    }

    pub fn missing(&self) -> u64 {
        self.entries.iter().map(|entry| entry.settled.saturating_sub(entry.found)).sum()
    }

    /// The most that can have been dropped, where every dropped record was one of the ledger's events.
    pub fn most_dropped(&self) -> u64 {
        self.entries.iter().map(|entry| entry.begun.saturating_sub(entry.found)).sum()
    }

    pub fn has_invented(&self) -> bool {
        self.entries.iter().any(|entry| entry.found > entry.begun)
    }

    /// Where nothing was dropped, this holds each kind of event to its own count.
    pub fn is_balanced(&self) -> bool {
        !self.has_invented() && self.missing() <= self.dropped
    }

    /// `may_drop` says whether the disk failed. The limits of `kymo run` only count.
    #[track_caller]
    pub fn assert_balanced(&self, may_drop: bool) {
        // A full disk has no room for a new name or a new page of counts, and the report then says that it cannot tell.
        let is_excused = self.facts.warnings.contains("At least") && !self.has_invented();
        assert!(
            if may_drop { self.is_balanced() || is_excused } else { self.is_balanced() && self.missing() == 0 },
            "{self}"
        );
        assert!(may_drop || !self.facts.warnings.contains("damaged"), "{self}");
        assert!(self.dropped == 0 || self.facts.warnings.contains("dropped"), "{self}");
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for ((name, _), Entry { begun, settled, found }) in KINDS.iter().zip(self.entries) {
            writeln!(out, "{name}: the program counted {settled} to {begun}, and kymo has {found}")?;
        }
        write!(out, "{} events were dropped\n{}", self.dropped, self.facts)
    }
}

/// Of the runs that passed.
#[derive(Default)]
pub struct Totals {
    entries: [Entry; KINDS.len()],
    dropped: u64,
    /// Runs that lost more than they counted as dropped, and said so.
    uncounted_runs: u64,
    throttled: u64,
    samples: u64,
}

impl Totals {
    pub fn of(audit: &Audit) -> Self {
        let [throttled, samples] = ["throttled", "samples"].map(|name| audit.facts.sum(name) as u64);
        Self {
            entries: audit.entries,
            dropped: audit.dropped,
            uncounted_runs: (!audit.is_balanced()).into(),
            throttled,
            samples,
        }
    }

    pub fn add(&mut self, other: &Self) {
        for (sum, entry) in self.entries.iter_mut().zip(other.entries) {
            (sum.begun, sum.found) = (sum.begun + entry.begun, sum.found + entry.found);
        }
        self.dropped += other.dropped;
        self.uncounted_runs += other.uncounted_runs;
        self.throttled += other.throttled;
        self.samples += other.samples;
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{:<16}{:>14}{:>22}", "", "the programs'", "recorded or counted")?;
        for ((name, _), entry) in KINDS.iter().zip(self.entries) {
            writeln!(out, "{name:<16}{:>14}{:>22}", entry.begun, entry.found)?;
        }
        let Self { dropped, uncounted_runs, throttled, samples, .. } = self;
        writeln!(
            out,
            "{throttled} calls were of throttled names, {samples} samples were kept, and {dropped} records dropped."
        )?;
        write!(out, "{uncounted_runs} runs on a full disk lost more than they counted, and said so.")
    }
}
