//! A function's instructions with their time, beneath the source lines that they come from.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use kymo_analysis::symbols::loops::Width;
use kymo_analysis::{Table, Value};

use super::columns::{Align, aligned, printable};
use super::source::{self, SourceMap};

/// Deeper loops are drawn no further in.
const MOST_BARS: usize = 8;
const MOST_SOURCE_CHARACTERS: usize = 100;

/// One row of [`kymo_analysis::Disassembly::instructions`].
#[derive(Clone, Copy)]
struct Row<'a>(&'a Table, &'a [Value]);

impl<'a> Row<'a> {
    fn value(self, column: &str) -> &'a Value {
        self.0.column(column).map_or(&Value::Null, |column| &self.1[column])
    }

    fn text(self, column: &str) -> Option<&'a str> {
        if let Value::Text(text) = self.value(column) { Some(text) } else { None }
    }

    fn integer(self, column: &str) -> Option<usize> {
        self.value(column).number().map(|number| number as usize)
    }

    fn differs(self, other: Option<Self>, columns: &[&str]) -> bool {
        other.is_none_or(|other| columns.iter().any(|column| self.value(column) != other.value(column)))
    }
}

/// The source files that have been read, by their names in the table.
struct Sources<'a> {
    maps: &'a [SourceMap],
    recorded: Option<SystemTime>,
    lines: BTreeMap<&'a str, Vec<String>>,
    /// Those that may have changed since the run.
    newer: Vec<&'a str>,
}

impl<'a> Sources<'a> {
    /// `name:line`, and the line's text if the file can be read.
    fn quote(&mut self, file: &'a str, line: usize) -> String {
        let lines = self.lines.entry(file).or_insert_with(|| {
            let path = source::moved(Path::new(file), self.maps);
            self.newer.extend(source::is_newer(&path, self.recorded).then_some(file));
            source::read(&path).unwrap_or_default().lines().map(|line| line.trim().replace('\t', " ")).collect()
        });
        let text = lines.get(line.wrapping_sub(1)).into_iter().flat_map(|text| text.chars());
        let name = file.rsplit('/').next().unwrap_or(file);
        format!("{name}:{line}  {}", String::from_iter(text.take(MOST_SOURCE_CHARACTERS)))
    }
}

/// `recorded` is when the run began.
pub fn disassembly(
    out: &mut dyn Write,
    function: &str,
    instructions: &Table,
    maps: &[SourceMap],
    recorded: Option<SystemTime>,
) -> io::Result<()> {
    let mut sources = Sources { maps, recorded, lines: BTreeMap::new(), newer: Vec::new() };
    let rows = Vec::from_iter(instructions.rows().iter().map(|row| Row(instructions, row)));
    for (index, copy) in rows.chunk_by(|a, b| !a.differs(Some(*b), &["symbol", "module"])).enumerate() {
        let [symbol, module] = ["symbol", "module"].map(|column| copy[0].text(column).unwrap_or_default());
        let within = if symbol == function { String::new() } else { format!(", as part of {symbol}") };
        let gap = if index > 0 { "\n" } else { "" };
        writeln!(out, "{gap}{}", printable(&format!("{function} in {module}{within}")))?;
        out.write_all(listing(copy, &instructions.columns()[2..4], &mut sources).as_bytes())?;
    }
    for file in sources.newer {
        writeln!(out, "! {} is newer than the run, so its lines may have moved.", printable(file))?;
    }
    Ok(())
}

fn listing<'a>(rows: &[Row<'a>], amounts: &[String], sources: &mut Sources<'a>) -> String {
    let decimals = if amounts[0].ends_with("_s") { 3 } else { 0 };
    let mut lines = vec![vec![amounts[0].clone(), amounts[1].clone(), "address".to_owned(), String::new()]];
    let (mut previous, mut announced) = (None, BTreeSet::new());
    for &row in rows {
        let bars = "| ".repeat(row.integer("depth").unwrap_or(0).min(MOST_BARS));
        let mut note = |text: String| lines.push(vec![String::new(), String::new(), String::new(), text]);
        let begins_loop = row.text("loop_address").is_some_and(|address| announced.insert(address));
        if let Some(site) = row.text("loop").filter(|_| begins_loop) {
            let width = row.integer("vector_bits").map_or(Width::Scalable, |bits| Width::of_bits(bits as u32));
            note(format!("{}+ loop in {site}, {width}", &bars[bars.len().min(2)..]));
        }
        if let Some((file, line)) = row.text("file").zip(row.integer("line"))
            && row.differs(previous, &["file", "line"])
        {
            note(format!("{bars}# {}", sources.quote(file, line)));
        }
        let amount = |column: &String| {
            let amount = row.value(column).number().filter(|&amount| amount > 0.0);
            amount.map(|amount| format!("{amount:.decimals$}")).unwrap_or_default()
        };
        let [address, text] = ["address", "instruction"].map(|column| row.text(column).unwrap_or_default());
        lines.push(vec![amount(&amounts[0]), amount(&amounts[1]), address.to_owned(), format!("{bars}    {text}")]);
        previous = Some(row);
    }
    aligned(&lines, &[Align::Right, Align::Right, Align::Right, Align::Left])
}
