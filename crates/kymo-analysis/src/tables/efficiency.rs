//! How much of the ranks' and threads' time was useful.

use crate::{Analysis, By, Table};

pub fn build(analysis: &Analysis, _: By) -> Table {
    let mut table = Table::new(&["metric", "value"]);
    if let Some(mpi) = analysis.mpi_efficiency() {
        let parallel = mpi.load_balance * mpi.communication;
        for (metric, value) in
            [("parallel", parallel), ("load_balance", mpi.load_balance), ("communication", mpi.communication)]
        {
            table.push(vec![metric.into(), value.into()]);
        }
    }
    table
}
