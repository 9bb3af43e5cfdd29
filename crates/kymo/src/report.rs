//! `kymo report`: the summary, a table, or a view of the call stacks.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use anyhow::{bail, ensure};
use kymo_analysis::{Analysis, By, Options, Passes, Store, Table, TableKind, Value};

use crate::complaint::complain;
use crate::experiments::recorded_at;
use crate::names::{find_function, nearest};
use crate::render::{self, Format, SourceMap};
use crate::row_limit::{TEXT_ROWS, row_limit};
use crate::scope::Scope;
use crate::split::Split;

/// The tables that `--region` narrows.
const SAMPLED_TABLES: [&str; 4] = ["functions", "stacks", "lines", "loops"];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: Scope,
    #[arg(long, value_name = "NAME", group = "view", value_parser = table_kind, help = format!("Print one table: {}", table_names()))]
    table: Option<TableKind>,
    /// Print the call tree
    #[arg(long, group = "view")]
    tree: bool,
    /// Print a function's time by its callers
    #[arg(long, value_name = "FUNCTION", group = "view")]
    callers: Option<String>,
    /// Print a function's time by what it calls
    #[arg(long, value_name = "FUNCTION", group = "view")]
    callees: Option<String>,
    /// Print a function's source, with the time on each line and each loop's vector width
    #[arg(long, value_name = "FUNCTION", group = "view")]
    source: Option<String>,
    /// Print a function's instructions, with their time, source lines and loops
    #[arg(long, value_name = "FUNCTION", group = "view")]
    disassemble: Option<String>,
    /// How to print rows; with no table named, JSON and CSV give the findings
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Keep ranks or threads apart in a table
    #[arg(long, value_enum, ignore_case = true)]
    by: Option<Split>,
    /// Only the samples taken while this region or instrumented function was open
    #[arg(long, value_name = "NAME")]
    region: Option<String>,
    /// Only the first N rows, or `all` [default: 40 in text, else all]
    #[arg(long, value_name = "N", value_parser = row_limit)]
    top: Option<usize>,
    /// Only the first N levels of the tree
    #[arg(long, value_name = "N", requires = "tree", value_parser = clap::value_parser!(u32).range(1..))]
    depth: Option<u32>,
    /// Order a table's rows by this column: the largest first, or text from A
    #[arg(long, value_name = "COLUMN", conflicts_with_all = ["tree", "source"])]
    sort: Option<String>,
    /// Read source files that were under OLD from NEW; may be repeated
    #[arg(long, value_name = "OLD=NEW")]
    source_map: Vec<SourceMap>,
}

fn table_names() -> String {
    TableKind::ALL.iter().map(|kind| kind.name).collect::<Vec<_>>().join(", ")
}

fn table_kind(name: &str) -> Result<TableKind, String> {
    TableKind::named(name).ok_or_else(|| {
        let nearest = nearest(name, TableKind::ALL.iter().map(|kind| kind.name));
        format!("no such table; the nearest is {}, of {}", nearest[0], table_names())
    })
}

/// The one-screen summary, gaps included.
pub fn summary(experiment: &Path) -> anyhow::Result<String> {
    let (store, open) =
        (Store::open(experiment, &Options::default())?, || Analysis::open(experiment, Options::default()));
    Ok(render::summary(&store.summary(render::summary_functions(None), open)?.body, experiment, None))
}

pub fn run(args: Args) -> anyhow::Result<()> {
    args.check()?;
    let (path, options) = args.scope.locate("--to", args.region.clone())?;
    let mut out = BufWriter::new(io::stdout().lock());
    match args.callers.as_ref().or(args.callees.as_ref()).or(args.source.as_ref()).or(args.disassemble.as_ref()) {
        None if !args.tree => args.print_answer(&mut out, &path, options)?,
        function => args.print_view(&mut out, &path, options, function)?,
    }
    Ok(out.flush()?)
}

impl Args {
    fn by(&self) -> By {
        Split::by(self.by)
    }

    fn open(&self, path: &Path, options: Options) -> anyhow::Result<Analysis> {
        let analysis = self.scope.open(path, options)?;
        check_region(&analysis).map(|()| analysis)
    }

    /// The summary, or a table.
    fn print_answer(&self, out: &mut dyn Write, path: &Path, options: Options) -> anyhow::Result<()> {
        let (store, open) = (Store::open(path, &options)?, || self.open(path, options));
        if !self.is_summary() {
            let answer = store.table(self.table.unwrap_or(TableKind::FINDINGS), self.by(), open)?;
            answer.gaps.iter().chain(&answer.left_out).for_each(complain);
            return self.print(out, answer.body);
        }
        let answer = store.summary(render::summary_functions(self.top), open)?;
        // On a terminal, the summary would show each gap twice.
        if !io::stdout().is_terminal() {
            answer.gaps.iter().for_each(complain);
        }
        Ok(out.write_all(render::summary(&answer.body, path, self.top).as_bytes())?)
    }

    /// The call tree, or a view of one function.
    fn print_view(
        &self,
        out: &mut dyn Write,
        path: &Path,
        options: Options,
        function: Option<&String>,
    ) -> anyhow::Result<()> {
        let analysis = self.open(path, options)?;
        let function = function.map(|typed| find_function(analysis.function_names(), typed)).transpose()?;
        analysis.gaps(Passes::empty()).iter().for_each(|gap| complain(&gap.text));
        analysis.why_idle_time_is_missing().filter(|_| self.by() != By::Thread).iter().for_each(complain);
        let (is_text, metric) = (self.format == Format::Text, analysis.metric());
        let trees = || {
            let mut trees = analysis.call_trees(self.by());
            for tree in &mut trees {
                tree.nodes.retain(|node| self.depth.is_none_or(|most| node.depth < most as usize));
            }
            trees
        };
        match function {
            Some(function) if self.callers.is_some() => self.print(out, analysis.callers(function, self.by()))?,
            Some(function) if self.callees.is_some() => self.print(out, analysis.callees(function, self.by()))?,
            Some(function) if self.disassemble.is_some() => self.print_disassembly(out, &analysis, function, path)?,
            Some(function) if is_text => {
                let lines = analysis.function_lines(function);
                ensure!(
                    !lines.rows().is_empty(),
                    "{function} has no samples of --metric {metric}; try another, such as wall"
                );
                render::source(out, function, &lines, &self.source_map, recorded_at(path))?;
            }
            Some(function) => self.print(out, analysis.function_lines(function))?,
            None if is_text => render::trees(out, &trees(), metric, self.top.unwrap_or(TEXT_ROWS))?,
            None => self.print(out, analysis.call_table(&trees(), self.by()))?,
        }
        Ok(())
    }

    /// An order or a limit makes it a table, in text too.
    fn print_disassembly(
        &self,
        out: &mut dyn Write,
        analysis: &Analysis,
        function: &str,
        path: &Path,
    ) -> anyhow::Result<()> {
        let disassembly = analysis.disassemble(function).map_err(anyhow::Error::msg)?;
        disassembly.problems.iter().for_each(complain);
        if self.format != Format::Text || self.sort.is_some() || self.top.is_some_and(|rows| rows < usize::MAX) {
            return self.print(out, disassembly.instructions);
        }
        Ok(render::disassembly(out, function, &disassembly.instructions, &self.source_map, recorded_at(path))?)
    }

    fn is_summary(&self) -> bool {
        let names_function =
            [&self.callers, &self.callees, &self.source, &self.disassemble].into_iter().any(Option::is_some);
        self.format == Format::Text && self.table.is_none() && !self.tree && !names_function
    }

    fn check(&self) -> anyhow::Result<()> {
        if self.by.is_some() && self.source.is_some() {
            bail!("--source sums over ranks and threads; leave out --by, and choose ranks with --rank");
        }
        if self.by.is_some() && self.disassemble.is_some() {
            bail!("--disassemble sums over ranks and threads; leave out --by, and choose ranks with --rank");
        }
        if self.by() == By::Thread && self.is_summary() {
            bail!("the summary does not split by thread; name a table, as in --table functions --by thread");
        }
        if self.sort.is_some() && self.is_summary() {
            bail!("--sort orders a table; name one, as in --table functions --sort total_s");
        }
        if let Some(table) = self.table.filter(|table| self.region.is_some() && !SAMPLED_TABLES.contains(&table.name)) {
            bail!(
                "--region chooses samples, and the {} table is not made of them; leave it out, or use --between",
                table.name
            );
        }
        Ok(())
    }

    fn print(&self, out: &mut dyn Write, mut table: Table) -> anyhow::Result<()> {
        if let Some(typed) = &self.sort {
            sort(&mut table, typed)?;
        }
        let is_text = self.format == Format::Text;
        let most = self.top.unwrap_or(if is_text { TEXT_ROWS } else { usize::MAX });
        let left_out = table.rows().len().saturating_sub(most);
        table.truncate(most);
        render::table(out, &table, self.format)?;
        if left_out > 0 && self.top.is_none() {
            writeln!(out, "... and {left_out} more; --top all shows every row.")?;
        }
        Ok(())
    }
}

fn sort(table: &mut Table, typed: &str) -> anyhow::Result<()> {
    let Some(column) = table.columns().iter().position(|name| name.eq_ignore_ascii_case(typed.trim())) else {
        let nearest = nearest(typed, table.columns().iter().map(String::as_str))[0];
        bail!("the table has no column '{typed}'; the nearest is {nearest}, of {}", table.columns().join(", "));
    };
    let is_text = table.rows().iter().any(|row| matches!(row[column], Value::Text(_)));
    table.sort_by(column, is_text);
    Ok(())
}

fn check_region(analysis: &Analysis) -> anyhow::Result<()> {
    let Some(region) = analysis.selection().region.as_deref() else { return Ok(()) };
    let names = analysis.region_names();
    ensure!(
        !names.is_empty(),
        "no regions were recorded; call kymo_region_begin, or build with -finstrument-functions"
    );
    ensure!(
        names.contains(region),
        "no region is called '{region}'; the nearest are {}",
        nearest(region, names.into_iter()).join(", ")
    );
    Ok(())
}
