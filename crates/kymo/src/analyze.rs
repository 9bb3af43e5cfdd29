//! `kymo analyze`: stores the summary and the tables, so that reports take no analysis.

use std::io::{self, IsTerminal, Write};

use anyhow::Context;
use kymo_analysis::{Body, Question, Store, TableKind};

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
    let Some(analysis) = kymo_cluster::analyse(&path, options.clone())? else { return Ok(()) };
    args.scope.check(&analysis, &path)?;
    let store = Store::of(&analysis, &options);
    let keep = |question, answer: &_| {
        store
            .keep(&analysis, question, answer)
            .with_context(|| format!("cannot store the summaries of {}", path.display()))
    };

    // Printed first, so that a failure to store does not lose the work.
    let question = render::summary_question(None);
    let answer = analysis.answer(question);
    if !io::stdout().is_terminal() {
        answer.gaps.iter().for_each(complain);
    }
    let printed = match &answer.body {
        Body::Summary(summary) => io::stdout().write_all(render::summary(summary, &path, None).as_bytes()),
        Body::Table(_) => Ok(()),
    };
    keep(question, &answer)?;
    for &kind in TableKind::ALL.iter().filter(|kind| kind.is_a_sum()) {
        let question = Question::Table(kind, Split::by(args.by));
        keep(question, &analysis.answer(question))?;
    }
    Ok(printed?)
}
