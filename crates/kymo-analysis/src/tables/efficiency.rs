//! How much of the ranks' and threads' time was useful.

use crate::{Analysis, By, Table};

pub fn build(analysis: &Analysis, _: By) -> Table {
    let mut table = Table::new(&["metric", "value"]);
    let useful = analysis.useful_times();
    let (mpi, openmp) =
        (useful.efficiency(), analysis.openmp().efficiency(&analysis.job, |process| useful.outside_mpi_s(process)));
    let (load_balance, communication) = mpi.map(|mpi| (mpi.load_balance, mpi.communication)).unzip();
    let factors = [("load_balance", load_balance), ("communication", communication), ("openmp", openmp)];
    let parallel = factors.iter().filter_map(|(_, value)| *value).reduce(|product, value| product * value);
    for (metric, value) in [("parallel", parallel)].into_iter().chain(factors) {
        if let Some(value) = value {
            table.push(vec![metric.into(), value.into()]);
        }
    }
    table
}
