//! Captured values, in the order of time. Rows never merge, and belong to no thread.

use std::fs::File;

use kymo_format::counters::{self, Backend};

use crate::counters::{Counter, directory};
use crate::job::Process;
use crate::{Analysis, By, Table, Value};

type Reading<'a> = (f64, &'a Process, &'a Counter, counters::Value);

pub fn build(analysis: &Analysis, _: By) -> Table {
    let (built_in, mut readings) = (directory(None), Vec::new());
    analysis.selected().for_each(|process| read(process, &built_in, &mut readings));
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
        table.push(row);
    }
    table
}

/// The chunks were checked with the rest of the stream, which is where their damage is reported.
fn read<'a>(process: &'a Process, built_in: &'a [Counter], readings: &mut Vec<Reading<'a>>) {
    let (recorded, mut buffer) = (&process.recorded, Vec::new());
    let Ok(stream) = File::open(&recorded.files.stream) else { return };
    let counter = |id| recorded.captures.defined.get(&id).or_else(|| built_in.iter().find(|it| it.id == id));
    for chunk in &recorded.captures.chunks {
        let records = chunk.read(&stream, &mut buffer).unwrap_or_default();
        let _ = counters::decode(chunk.header.first_tick, records, |tick, id, value| {
            // Arm NN's server is outside the process, and does not see it pause.
            let is_paused = |counter: &Counter| {
                counter.backend == Some(Backend::Armnn)
                    && recorded.pauses.latest_end(tick).is_some_and(|resumed| resumed > tick)
            };
            if let Some(counter) = counter(id).filter(|counter| process.has_tick(tick) && !is_paused(counter)) {
                readings.push((recorded.timeline.seconds(tick).max(process.start_s), process, counter, value));
            }
        });
    }
}
