//! Compares what the program counted with what the experiment holds.

use std::{fmt, fs};

use kymo_format::read::{Experiment, Image};

use crate::support::{EXPERIMENT, Run, Scratch, Table, wait_until};

/// The kinds of event, in the order of `expected_counts.h`. Each has the query for how many kymo recorded or counted.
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
pub const EXPECTED_COUNTS_BYTES: usize = KINDS.len() * 2 * size_of::<u64>();

/// One kind of event. The program counts each as `begun` before kymo can see it, and as `settled` once its thread has
/// gone on. So however the program dies, what is `found` must lie between the two.
#[derive(Clone, Copy, Debug, Default)]
pub struct ExpectedCounts {
    pub begun: u64,
    pub settled: u64,
    /// Recorded or counted.
    pub found: u64,
}

pub struct Audit {
    pub counts: [ExpectedCounts; KINDS.len()],
    /// Events that the runtime says it could not store, of all kinds together.
    pub dropped: u64,
    pub facts: Table,
}

pub fn read_expected_counts(scratch: &Scratch) -> [ExpectedCounts; KINDS.len()] {
    let bytes = fs::read(scratch.join("expected-counts")).unwrap();
    let word = |index: usize| u64::from_ne_bytes(bytes.as_chunks().0[index]);
    std::array::from_fn(|kind| ExpectedCounts { begun: word(2 * kind), settled: word(2 * kind + 1), found: 0 })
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
        let mut counts = read_expected_counts(scratch);
        counts.iter_mut().zip(KINDS).for_each(|(count, (name, _))| count.found = facts.sum(name) as u64);
        let launches = Experiment::open(&scratch.join(EXPERIMENT)).unwrap().launches;
        let images = launches.iter().flat_map(|launch| &launch.images);
        Self { counts, dropped: images.map(|files| Image::open(files, |_| {}).losses.events).sum(), facts }
    }

    pub fn missing(&self) -> u64 {
        self.counts.iter().map(|count| count.settled.saturating_sub(count.found)).sum()
    }

    /// The most that can have been dropped, if every dropped record was an event that the program counts.
    pub fn max_dropped(&self) -> u64 {
        self.counts.iter().map(|count| count.begun.saturating_sub(count.found)).sum()
    }

    pub fn has_surplus(&self) -> bool {
        self.counts.iter().any(|count| count.found > count.begun)
    }

    /// Where nothing was dropped, this holds each kind of event to its own count.
    pub fn is_consistent(&self) -> bool {
        !self.has_surplus() && self.missing() <= self.dropped
    }

    /// `may_drop` says whether the disk failed. The limits of `kymo run` only count.
    #[track_caller]
    pub fn assert_consistent(&self, may_drop: bool) {
        // A full disk has no room for a new name or a new page of counts, and the report then says that it cannot tell.
        let is_excused = self.facts.warnings.contains("At least") && !self.has_surplus();
        assert!(
            if may_drop { self.is_consistent() || is_excused } else { self.is_consistent() && self.missing() == 0 },
            "{self}"
        );
        assert!(may_drop || !self.facts.warnings.contains("damaged"), "{self}");
        assert!(self.dropped == 0 || self.facts.warnings.contains("dropped"), "{self}");
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for ((name, _), ExpectedCounts { begun, settled, found }) in KINDS.iter().zip(self.counts) {
            writeln!(out, "{name}: the program counted {settled} to {begun}, and kymo has {found}")?;
        }
        write!(out, "{} events were dropped\n{}", self.dropped, self.facts)
    }
}

/// Of the runs that passed.
#[derive(Default)]
pub struct Totals {
    counts: [ExpectedCounts; KINDS.len()],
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
            counts: audit.counts,
            dropped: audit.dropped,
            uncounted_runs: (!audit.is_consistent()).into(),
            throttled,
            samples,
        }
    }

    pub fn add(&mut self, other: &Self) {
        for (sum, count) in self.counts.iter_mut().zip(other.counts) {
            (sum.begun, sum.found) = (sum.begun + count.begun, sum.found + count.found);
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
        for ((name, _), count) in KINDS.iter().zip(self.counts) {
            writeln!(out, "{name:<16}{:>14}{:>22}", count.begun, count.found)?;
        }
        let Self { dropped, uncounted_runs, throttled, samples, .. } = self;
        writeln!(
            out,
            "{throttled} calls were of throttled names, {samples} samples were kept, and {dropped} records dropped."
        )?;
        write!(out, "{uncounted_runs} runs on a full disk lost more than they counted, and said so.")
    }
}
