//! The summary or a table, whole, with what must be said beside it.

use serde::{Deserialize, Serialize};

use crate::{Analysis, By, DeviceOverview, MpiOverview, Overview, Passes, Table, TableKind};

#[derive(Serialize, Deserialize)]
pub struct Answer<Body> {
    pub body: Body,
    /// The sentences of [`Analysis::gaps`].
    pub gaps: Vec<String>,
    /// Why a table lacks rows, where no gap says so.
    pub left_out: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub overview: Overview,
    /// The findings' texts: those that limit how far the figures can be trusted, and the others.
    pub warnings: Vec<String>,
    pub findings: Vec<String>,
    pub regions: Table,
    /// The region that was selected.
    pub region: Option<String>,
    pub mpi: Option<MpiOverview>,
    pub devices: Option<DeviceOverview>,
    /// Sentences on much time in the kernel, asleep or at a lock.
    pub outside_user_code: Vec<String>,
}

impl Analysis {
    pub(crate) fn table_answer(&self, kind: TableKind, by: By) -> Answer<Table> {
        let table = self.table(kind, by);
        let left_out = self.why_left_out(kind, by).or_else(|| kind.why_empty().filter(|_| table.rows().is_empty()));
        Answer { left_out, ..self.answer(table, kind.passes) }
    }

    fn answer<Body>(&self, body: Body, passes: Passes) -> Answer<Body> {
        Answer { body, gaps: self.gaps(passes).into_iter().map(|gap| gap.text).collect(), left_out: None }
    }

    /// The summary, which lists at most `functions` of the hottest functions.
    pub fn summary(&self, functions: usize) -> Answer<Summary> {
        let found = self.findings();
        let (regions, region) = (self.table(TableKind::REGIONS, By::Job), self.job.selection.region.clone());
        let (mpi, devices, overview) = (self.mpi_overview(), self.device_overview(), self.overview(functions));
        let (mut warnings, mut findings) = (Vec::new(), Vec::new());
        for finding in found {
            if finding.is_warning() { &mut warnings } else { &mut findings }.push(finding.text);
        }
        let outside_user_code = self.outside_user_code();
        let summary = Summary { overview, warnings, findings, regions, region, mpi, devices, outside_user_code };
        self.answer(summary, Passes::FINDINGS)
    }
}
