//! The summary or a table, whole, with what must be said beside it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    Analysis, By, CodeRemark, DeviceOverview, Finding, MpiOverview, Overview, Passes, Table, TableKind, Tuning,
    WallTime,
};

/// Findings that concern less of the run are only in their table.
const LEAST_SHOWN_SHARE: f64 = 0.02;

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

    pub wall_time: WallTime,
    pub parallel_efficiency: Option<f64>,

    /// By the name of a hot function: what its machine code spends its time on.
    pub code_remarks: BTreeMap<String, CodeRemark>,
    /// What is so by design, and might pass for a fault.
    pub remarks: Vec<String>,
    /// Where there is no finding to show.
    pub tuning: Option<Tuning>,
    /// The arguments of `kymo report` that fit this run best.
    pub next: Vec<String>,
    pub regions: Table,
    /// The region that was selected.
    pub region: Option<String>,
    pub mpi: Option<MpiOverview>,
    pub devices: Option<DeviceOverview>,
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
        let (warnings, mut faults): (Vec<_>, Vec<_>) = self.findings().into_iter().partition(Finding::is_warning);
        let least_s = LEAST_SHOWN_SHARE * self.job.selected_wall_s();
        faults.retain(|fault| fault.gain_s.or(fault.concerns_s).is_none_or(|size_s| size_s >= least_s));
        let is_sound = faults.iter().all(|fault| fault.gain_s.or(fault.concerns_s).is_none());
        let (tuning, regions) = (self.best_tuning().filter(|_| is_sound), self.table(TableKind::REGIONS, By::Job));
        let overview = self.overview(functions);
        let remark = |(name, _): &(String, _)| Some((name.clone(), self.code_remark(name)?));
        let summary = Summary {
            code_remarks: overview.hottest.iter().filter_map(remark).collect(),

            overview,
            warnings: warnings.into_iter().map(|warning| warning.text).collect(),

            wall_time: self.wall_time_of(self.working_processes()),
            parallel_efficiency: self.efficiencies().first().map(|&(_, parallel)| parallel),
            remarks: self.remarks(),
            next: self.next_step(faults.first(), tuning.as_ref(), !regions.rows().is_empty()),
            findings: faults.iter().map(Finding::text_with_advice).collect(),
            tuning,
            regions,
            region: self.job.selection.region.clone(),
            mpi: self.mpi_overview(),
            devices: self.device_overview(),
        };
        self.answer(summary, Passes::FINDINGS)
    }
}
