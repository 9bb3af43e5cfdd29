//! One module a table. A line in [`TableKind::ALL`] puts it in every output.

mod findings;
mod functions;
mod lines;
mod processes;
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
    ];

    pub const FINDINGS: Self = Self { name: "findings", build: findings::build };

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|kind| kind.name.eq_ignore_ascii_case(name.trim())).copied()
    }
}

impl Analysis {
    pub fn table(&self, kind: TableKind, by: By) -> Table {
        (kind.build)(self, by)
    }
}
