//! `kymo counters`: the counter directory.

use std::path::PathBuf;

use kymo_analysis::counters::{self, Counter};
use kymo_analysis::{Table, Value};
use kymo_format::counters::Backend;
use kymo_format::read::Experiment;

use crate::experiments::newest_experiment;
use crate::render::{self, Format};

/// Placeholder rows for the backends whose counters a program makes, shown until a program has made some.
const PLACEHOLDERS: [(Backend, &str, &str); 2] = [
    (Backend::User, "The program's own, by their names", "no recorded program has called kymo_counter_new"),
    (Backend::Armnn, "An Arm NN application's, by their names", "no application has connected to `kymo run --armnn`"),
];

#[derive(clap::Args)]
pub struct Args {
    /// Also list the counters that this experiment's programs made [default: the newest one here, if any]
    #[arg(value_name = "EXP")]
    experiment: Option<PathBuf>,
    /// How to print the rows
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let path = args.experiment.or_else(|| newest_experiment().ok());
    let directory = counters::directory(path.as_deref().map(Experiment::open).transpose()?.as_ref());
    let mut table = Table::new(&["id", "name", "unit", "backend", "accumulates", "available", "description", "reason"]);
    for Counter { id, backend, name, unit, description, accumulates, unavailable } in directory.iter().cloned() {
        let reason = unavailable.or_else(|| kymo_launch::why_unavailable(id).map(str::to_owned));
        let mut row = vec![id.into(), name.into(), unit.into(), backend.map(Backend::name).into(), accumulates.into()];
        row.extend([reason.is_none().into(), description.into(), reason.into()]);
        table.push(row);
    }
    for (backend, description, reason) in PLACEHOLDERS {
        if directory.iter().all(|counter| counter.backend != Some(backend)) {
            let mut row = vec![Value::Null, format!("[{}]", backend.name()).into(), Value::Null, backend.name().into()];
            row.extend([Value::Null, false.into(), description.into(), reason.into()]);
            table.push(row);
        }
    }
    Ok(render::table(&mut std::io::stdout().lock(), &table, args.format)?)
}
