//! What a table leaves out by design.

use kymo_format::settings::Flag;

use super::{TableKind, messages};
use crate::Analysis;

impl TableKind {
    /// For a table that has no rows.
    pub(crate) fn why_empty(self) -> Option<String> {
        let source = match self.name {
            "regions" => "kymo_region_begin, or code built with -finstrument-functions",
            "mpi" => "a program that calls a shared MPI library",
            "openmp" => "OpenMP's parallel regions",
            "device" => "OpenACC, OpenMP offload, or CUDA with `kymo run --cuda`",
            _ => return None,
        };
        Some(format!("The {} table is empty: its rows come from {source}.", self.name))
    }
}

impl Analysis {
    /// Why a table lacks rows, where no gap says so.
    pub fn why_left_out(&self, table: TableKind) -> Option<String> {
        let name = table.name;
        if name == "messages" && messages::sums_collectives(self) {
            let advice = "Choose a few senders with --rank to see each pair.";
            return Some(format!(
                "There are too many pairs of ranks, so each sender's collectives are summed, with no receiver. {advice}"
            ));
        }
        let (option, flag) = [("heap", Flag::HEAP), ("io", Flag::IO)].into_iter().find(|it| name.starts_with(it.0))?;
        if self.job.selected().any(|process| self.job.settings(process).is_some_and(|settings| !settings.has(flag))) {
            Some(format!(
                "The {name} table has only what was recorded with `kymo run --{option}`; run again with that."
            ))
        } else {
            let advice = "To record only part of a run, pause the rest or use --window.";
            let is_cut = self.job.selected().any(|process| !process.is_whole());
            is_cut.then(|| format!("The {name} table holds whole-run totals, so a range of time has none. {advice}"))
        }
    }
}
