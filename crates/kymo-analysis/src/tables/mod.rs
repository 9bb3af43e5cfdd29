//! One module a table. A line in [`TableKind::ALL`] puts it in every output.

mod amounts;
mod counters;
mod critical_path;
mod device;
mod efficiency;
mod findings;
mod flang_lines;
mod functions;
mod heap;
mod io;
mod left_out;
mod lines;
mod locks;
mod loops;
mod marks;
mod message_sizes;
mod messages;
mod mpi;
pub(crate) mod omp_threads;
mod openmp;
mod processes;
mod regions;
mod stacks;
mod steps;
mod waits;

use crate::{Analysis, By, Passes, Table};

#[derive(Clone, Copy, Debug)]
pub struct TableKind {
    pub name: &'static str,
    /// The passes that the table's figures come from.
    pub passes: Passes,
    build: fn(&Analysis, By) -> Table,
}

impl TableKind {
    pub const ALL: &[Self] = &[
        Self::FINDINGS,
        Self::new("processes", Passes::empty(), processes::build),
        Self::FUNCTIONS,
        Self::STACKS,
        Self::LINES,
        Self::new("loops", Passes::empty(), loops::build),
        Self::REGIONS,
        Self::new("marks", Passes::empty(), marks::build),
        Self::new("counters", Passes::empty(), counters::build),
        Self::new("mpi", Passes::BLAME, mpi::build),
        Self::new("messages", Passes::CALLS.union(Passes::MPI_TOTALS), messages::build),
        Self::new("message_sizes", Passes::MPI_TOTALS, message_sizes::build),
        Self::new("waits", Passes::BLAME, waits::build),
        Self::new("critical_path", Passes::CRITICAL_PATH, critical_path::build),
        Self::new("efficiency", Passes::EFFICIENCY.union(Passes::GAINS), efficiency::build),
        Self::new("steps", Passes::STEP_WAITS, steps::build),
        Self::new("openmp", Passes::OPENMP, openmp::build),
        Self::new("locks", Passes::OPENMP, locks::build),
        Self::new("device", Passes::DEVICES, device::build),
        Self::new("heap", Passes::empty(), heap::build),
        Self::new("heap_stacks", Passes::empty(), heap::build_stacks),
        Self::new("io", Passes::empty(), io::build),
    ];

    pub const FINDINGS: Self = Self::new("findings", Passes::FINDINGS, findings::build);
    pub const STACKS: Self = Self::new("stacks", Passes::empty(), stacks::build);
    pub const FUNCTIONS: Self = Self::new("functions", Passes::empty(), functions::build);
    pub(crate) const LINES: Self = Self::new("lines", Passes::CALLS, lines::build);
    pub const REGIONS: Self = Self::new("regions", Passes::CALLS, regions::build);

    const fn new(name: &'static str, passes: Passes, build: fn(&Analysis, By) -> Table) -> Self {
        Self { name, passes, build }
    }

    /// Whether it is much smaller than the records that it is made of.
    pub(crate) fn is_storable(self) -> bool {
        self.name != "counters"
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|kind| kind.name.eq_ignore_ascii_case(name.trim())).copied()
    }
}

impl Analysis {
    pub fn table(&self, kind: TableKind, by: By) -> Table {
        let mut table = (kind.build)(self, by);
        // A table that is empty, or has no row of a rank, has the same columns as the others.
        if self.has_several_jobs() && table.columns().first().is_some_and(|name| name == "rank" || name == "sender") {
            table.lead_with_job();
        }
        omp_threads::add(self, &mut table);
        table
    }
}
