//! Gathers the fixes that are worth a replay.
//!
//! One matching of the messages serves both blame and the replay. So each kind of finding first names its suspects, from
//! the samples and totals alone. All are replayed, and the finding then takes the gains of those that blame confirms.

use kymo_waits::replay::Scenario;

use crate::fixes::Fix;
use crate::{Analysis, findings, tuning};

impl Analysis {
    /// Every process of a cluster gets the scenarios, and the first their fixes too.
    pub(crate) fn suspects(&self) -> (Vec<Fix>, Vec<Scenario>) {
        // The first process alone could not run these passes.
        _ = (self.workloads(), self.mpi_totals(), self.openmp(), self.steps());
        let mut fixes = Vec::new();
        let scenarios = self.cluster.broadcast(|| {
            let scenarios;
            (fixes, scenarios) = findings::suspects(self).into_iter().chain(tuning::suspects(self)).unzip();
            scenarios
        });
        (fixes, scenarios)
    }
}
