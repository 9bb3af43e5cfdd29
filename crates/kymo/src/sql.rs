//! `kymo sql`: one query over the report's tables and the raw events.

use std::io::{self, BufWriter, Write};

use anyhow::Context;
use kymo_analysis::{By, Passes, TableKind};
use kymo_export::sql::{Query, table_names};

use crate::complaint::complain;
use crate::render::{Format, Rows};
use crate::row_limit::{TEXT_ROWS, row_limit};
use crate::scope::Scope;

#[derive(clap::Args)]
#[command(override_usage = "kymo sql [OPTIONS] [EXP] <QUERY>", after_help = format!("Tables: {}", table_names().join(", ")))]
pub struct Args {
    #[command(flatten)]
    scope: Scope,
    /// A SELECT in SQLite's dialect, or - to read it from standard input
    query: Option<String>,
    /// How to print rows
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Only the first N rows, or `all` [default: 40 in text, else all]
    #[arg(long, value_name = "N", value_parser = row_limit)]
    top: Option<usize>,
}

impl Args {
    /// A lone argument is the query, wherever the options stand.
    fn take_query(&mut self) -> anyhow::Result<String> {
        let typed = match self.query.take() {
            Some(query) => query,
            None => {
                let lone = self.scope.excerpt.experiment.take().filter(|lone| !lone.is_dir());
                let lone = lone.context("the query is missing; end with one, such as 'select * from functions'")?;
                lone.to_string_lossy().into_owned()
            }
        };
        match typed.as_str() {
            "-" => io::read_to_string(io::stdin()).context("cannot read the query from standard input"),
            _ => Ok(typed),
        }
    }
}

pub fn run(mut args: Args) -> anyhow::Result<()> {
    let text = args.take_query()?;
    let (path, options) = args.scope.locate("--to", None)?;
    let analysis = args.scope.open(&path, options)?;
    let query = Query::prepare(&analysis, &text)?;

    let without_spans = query.names("spans").then(|| analysis.why_spans_are_missing()).flatten();
    let named = TableKind::ALL.iter().filter(|kind| query.names(kind.name));
    let of_events = [("spans", Passes::SPANS), ("transfers", Passes::MPI_TOTALS)];
    let of_events = of_events.into_iter().filter(|(name, _)| query.names(name)).map(|(_, passes)| passes);
    let passes = named.clone().map(|kind| kind.passes).chain(of_events).collect();
    analysis.gaps(passes).iter().for_each(|gap| complain(&gap.text));
    named.filter_map(|&kind| analysis.why_left_out(kind, By::Rank)).chain(without_spans).for_each(complain);

    let most = args.top.unwrap_or(if args.format == Format::Text { TEXT_ROWS } else { usize::MAX });
    let (mut out, mut count) = (BufWriter::new(io::stdout().lock()), 0);
    let mut rows = Rows::new(&mut out, query.columns(), args.format);
    query.run(|row| {
        count += 1;
        if count <= most {
            rows.push(row)?;
        }
        anyhow::Ok(count <= most)
    })?;
    rows.finish()?;
    if count > most && args.top.is_none() {
        writeln!(out, "... and more; --top all shows every row.")?;
    }
    Ok(out.flush()?)
}
