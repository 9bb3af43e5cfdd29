//! Captured values, in the order of time. Rows never merge, and belong to no thread.

use kymo_format::counters;
use kymo_job::counters::{directory, read};

use crate::{Analysis, By, Table, Value};

pub fn build(analysis: &Analysis, _: By) -> Table {
    let (built_in, mut readings) = (directory(None), Vec::new());
    for process in analysis.job.selected() {
        read(process, &built_in, |time_s, counter, value| readings.push((time_s, process, counter, value)));
    }
    readings.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.rank.cmp(&b.1.rank)));
    let mut table = Table::new(&["rank", "pid", "time_s", "backend", "name", "value", "unit"]);
    for (time_s, process, counter, value) in readings {
        let value = match value {
            counters::Value::Integer(integer) => u64::try_from(integer).map_or((integer as f64).into(), Value::from),
            counters::Value::Real(real) => real.is_finite().then_some(real).into(),
        };
        let mut row = vec![process.rank.into(), process.pid.into(), Value::seconds(time_s)];
        row.extend([counter.backend.map(|it| it.name()).into(), counter.name.as_str().into(), value]);
        row.push(counter.unit.as_str().into());
        table.push_in_job(process.shown_job, row);
    }
    table
}
