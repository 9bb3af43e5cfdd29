//! The summary or a table, whole, with what must be said beside it.

use serde::{Deserialize, Serialize};

use crate::{Analysis, By, DeviceOverview, MpiOverview, Overview, Table, TableKind};

#[derive(Clone, Copy, Debug)]
pub enum Question {
    /// With so many of the hottest functions.
    Summary {
        functions: usize,
    },
    Table(TableKind, By),
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub body: Body,
    /// The sentences of [`Analysis::gaps`].
    pub gaps: Vec<String>,
    /// That of [`Analysis::why_left_out`].
    pub left_out: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Body {
    Summary(Box<Summary>),
    Table(Table),
}

#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub overview: Overview,
    /// The findings' texts: those that limit how far the figures can be trusted, and the others.
    pub warnings: Vec<String>,
    pub findings: Vec<String>,
    pub regions: Table,
    /// The one that was selected.
    pub region: Option<String>,
    pub mpi: Option<MpiOverview>,
    pub devices: Option<DeviceOverview>,
}

impl Analysis {
    pub fn answer(&self, question: Question) -> Answer {
        let (body, table) = match question {
            Question::Summary { functions } => (Body::Summary(Box::new(self.summary(functions))), None),
            Question::Table(kind, by) => (Body::Table(self.table(kind, by)), Some(kind)),
        };
        // Only now is it known what the body lacks.
        let gaps = self.gaps().into_iter().map(|gap| gap.text).collect();
        Answer { body, gaps, left_out: table.and_then(|kind| self.why_left_out(kind)) }
    }

    fn summary(&self, functions: usize) -> Summary {
        let (regions, region) = (self.table(TableKind::REGIONS, By::Job), self.selection.region.clone());
        let (mpi, devices, overview) = (self.mpi_overview(), self.device_overview(), self.overview(functions));
        let (mut warnings, mut findings) = (Vec::new(), Vec::new());
        for finding in self.findings() {
            if finding.is_warning() { &mut warnings } else { &mut findings }.push(finding.text);
        }
        Summary { overview, warnings, findings, regions, region, mpi, devices }
    }
}
