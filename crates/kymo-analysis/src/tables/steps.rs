//! The time steps, in order. Rows speak of the whole job, so they do not split by rank.

use kymo_job::seconds;
use kymo_waits::steps::Timing;

use crate::{Analysis, By, Table, Value};

pub fn build(analysis: &Analysis, _: By) -> Table {
    let mut table = Table::new(&["step", "start_s", "time_s", "wait_s", "late_rank", "steps", "estimated"]);
    let waits = &analysis.step_waits().0;
    let Ok(steps) = analysis.steps() else { return table };
    for (index, row) in steps.rows(&analysis.job).into_iter().enumerate() {
        let wait = waits.get(index).copied().unwrap_or_default();
        table.push(vec![
            row.first.into(),
            Value::seconds(seconds(row.start)),
            Value::seconds(row.mean_ns() / 1e9),
            Value::seconds(wait.wait_s.map(|all_s| all_s / row.count as f64)),
            wait.late.into(),
            row.count.into(),
            (row.timing != Timing::Measured).into(),
        ]);
    }
    table
}
