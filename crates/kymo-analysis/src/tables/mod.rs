//! One module a table. A line in [`TableKind::ALL`] puts it in every output.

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
mod marks;
mod message_sizes;
mod messages;
mod mpi;
mod openmp;
mod processes;
mod regions;
mod stacks;
mod waits;

use crate::{Analysis, By, Table};

#[derive(Clone, Copy, Debug)]
pub struct TableKind {
    pub name: &'static str,
    build: fn(&Analysis, By) -> Table,
}

impl TableKind {
    pub const ALL: &[Self] = &[
        Self::FINDINGS,
        Self { name: "processes", build: processes::build },
        Self::FUNCTIONS,
        Self::STACKS,
        Self::LINES,
        Self::REGIONS,
        Self { name: "marks", build: marks::build },
        Self { name: "counters", build: counters::build },
        Self { name: "mpi", build: mpi::build },
        Self { name: "messages", build: messages::build },
        Self { name: "message_sizes", build: message_sizes::build },
        Self { name: "waits", build: waits::build },
        Self { name: "critical_path", build: critical_path::build },
        Self { name: "efficiency", build: efficiency::build },
        Self { name: "openmp", build: openmp::build },
        Self { name: "device", build: device::build },
        Self { name: "heap", build: heap::build },
        Self { name: "io", build: io::build },
    ];

    pub const FINDINGS: Self = Self { name: "findings", build: findings::build };
    pub const STACKS: Self = Self { name: "stacks", build: stacks::build };
    pub const FUNCTIONS: Self = Self { name: "functions", build: functions::build };
    pub(crate) const LINES: Self = Self { name: "lines", build: lines::build };
    pub const REGIONS: Self = Self { name: "regions", build: regions::build };

    /// Whether it is much smaller than the records that it is made of.
    pub(crate) fn is_a_sum(self) -> bool {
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
        table
    }
}
