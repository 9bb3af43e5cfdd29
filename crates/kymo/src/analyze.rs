//! `kymo analyze`: stores the summary and the tables, so that reports take no analysis.

use std::io::{self, IsTerminal, Write};

use anyhow::Context;
use kymo_analysis::{Answer, Summary, Whole};

use crate::complaint::complain;
use crate::render;
use crate::scope::Scope;
use crate::split::Split;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: Scope,
    /// Store the tables with ranks or threads kept apart
    #[arg(long, value_enum, ignore_case = true)]
    by: Option<Split>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (path, options) = args.scope.locate("--to", None)?;
    let Some(Whole { analysis, store }) = kymo_cluster::analyse(&path, options)? else { return Ok(()) };
    args.scope.check(&analysis, &path)?;

    let mut printed = Ok(());
    let print = |summary: &Answer<Summary>| {
        if !io::stdout().is_terminal() {
            summary.gaps.iter().for_each(complain);
        }
        printed = io::stdout().write_all(render::summary(&summary.body, &path, None).as_bytes());
    };
    store
        .keep_all(&analysis, render::summary_functions(None), Split::by(args.by), print)
        .with_context(|| format!("cannot store the summaries of {}", path.display()))?;
    // Freeing a wide job piece by piece takes seconds, and the process is about to end.
    std::mem::forget(analysis);
    Ok(printed?)
}
