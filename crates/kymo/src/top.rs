//! `kymo top`: hot functions, and each rank's state and counters.

mod screen;

use std::io::{self, BufWriter, IsTerminal, Write};

use kymo_analysis::live;

use crate::live_subject::Subject;
use crate::render::{self, Format, moment};

const PRINTED_FUNCTIONS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    subject: Subject,
    /// Print one snapshot and end, as happens without a terminal
    #[arg(long)]
    once: bool,
    /// Print one snapshot in this format; JSON and CSV give the processes, unless --table says otherwise
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Print one snapshot of this table
    #[arg(long, value_enum, ignore_case = true, value_name = "NAME")]
    table: Option<Part>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    Processes,
    Functions,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (path, watch, now) = args.subject.first_look()?;
    let has_screen = io::stdin().is_terminal() && io::stdout().is_terminal();
    if has_screen && now.is_running && !args.once && args.format.is_none() && args.table.is_none() {
        return screen::show(path, watch, now);
    }
    let mut out = BufWriter::new(io::stdout().lock());
    match (args.table, args.format.unwrap_or_default()) {
        (None, Format::Text) => {
            let summary = moment::heading(&now, &path) + &moment::states(&now);
            let functions = moment::hot_functions(&now, PRINTED_FUNCTIONS);
            write!(out, "{summary}\n{functions}\n{}", moment::processes(&now.processes))?;
        }
        (Some(Part::Functions), format) => render::table(&mut out, &live::functions_table(&now), format)?,
        (_, format) => render::table(&mut out, &live::processes_table(&now), format)?,
    }
    Ok(out.flush()?)
}
