//! How much of the ranks' and threads' time was useful.

use crate::fixes::Fix;
use crate::{Analysis, By, Passes, Table};

pub fn build(analysis: &Analysis, _: By) -> Table {
    let mut table = Table::new(&["metric", "value"]);
    for (metric, value) in analysis.efficiencies() {
        table.push(vec![metric.into(), value.into()]);
    }
    table
}

impl Analysis {
    /// `parallel` is the first, if there are any.
    pub(crate) fn efficiencies(&self) -> Vec<(&'static str, f64)> {
        self.run(Passes::EFFICIENCY | Passes::GAINS);
        let useful = self.useful_times();
        let (mpi, openmp) = (useful.efficiency(), self.openmp().efficiency(&self.job, |it| useful.outside_mpi_s(it)));
        let (load_balance, communication) = mpi.map(|mpi| (mpi.load_balance, mpi.communication)).unzip();
        let parallel = [load_balance, communication, openmp].into_iter().flatten().reduce(|all, value| all * value);
        // No network makes the run shorter than its busiest rank's work.
        let transfer =
            mpi.map(|it| (1.0 - self.gains().of(&Fix::IdealNetwork) / it.run_s).max(it.communication).min(1.0));
        let serialisation =
            communication.zip(transfer).map(|(all, transfer)| if all > 0.0 { all / transfer } else { 1.0 });
        let all = [
            ("parallel", parallel),
            ("load_balance", load_balance),
            ("communication", communication),
            ("serialisation", serialisation),
            ("transfer", transfer),
            ("openmp", openmp),
        ];
        all.into_iter().filter_map(|(metric, value)| Some((metric, value?))).collect()
    }
}
