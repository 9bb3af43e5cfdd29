//! One module a table. A line in [`TableKind::ALL`] puts it in every output.

mod findings;
mod flang_lines;
mod functions;
mod lines;
mod marks;
mod messages;
mod processes;
mod regions;
mod stacks;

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
        Self { name: "functions", build: functions::build },
        Self { name: "stacks", build: stacks::build },
        Self { name: "lines", build: lines::build },
        Self::REGIONS,
        Self { name: "marks", build: marks::build },
        Self { name: "messages", build: messages::build },
    ];

    pub const FINDINGS: Self = Self { name: "findings", build: findings::build };
    pub const REGIONS: Self = Self { name: "regions", build: regions::build };

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|kind| kind.name.eq_ignore_ascii_case(name.trim())).copied()
    }
}

impl Analysis {
    pub fn table(&self, kind: TableKind, by: By) -> Table {
        (kind.build)(self, by)
    }
}
