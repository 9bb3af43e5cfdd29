//! `kymo stacks`: where every rank is now, and whom it waits for.

use std::io::{self, BufWriter, Write};

use kymo_analysis::live;

use crate::live_subject::Subject;
use crate::render::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    subject: Subject,
    /// How to print; JSON and CSV give one row a thread
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (path, _, moment) = args.subject.first_look()?;
    let mut out = BufWriter::new(io::stdout().lock());
    match args.format {
        Format::Text => out.write_all(render::moment::stacks(&moment, &path).as_bytes())?,
        format => render::table(&mut out, &live::stacks_table(&moment), format)?,
    }
    Ok(out.flush()?)
}
