//! A table in each format.

use std::io::{self, Write};

use kymo_analysis::{Table, Value};
use kymo_export::Cell;

use super::columns::{Align, aligned};

/// In text, a column with a longer cell moves to the right, so that the figures stay in sight.
const WIDE_CHARACTERS: usize = 40;
const TABLE_DECIMALS: usize = 3;
/// A single event may last nanoseconds.
const QUERY_DECIMALS: usize = 9;
const CSV_BUFFER_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Csv,
}

pub fn table(out: &mut dyn Write, table: &Table, format: Format) -> io::Result<()> {
    if format == Format::Text {
        return out.write_all(text(table).as_bytes());
    }
    let mut rows = Rows::new(out, table.columns(), format);
    table.rows().iter().try_for_each(|row| rows.push(&row.iter().map(Cell::from).collect::<Vec<_>>()))?;
    rows.finish()
}

fn spelt(cell: Cell, decimals: usize) -> String {
    match cell {
        Cell::Null => "-".to_owned(),
        Cell::Bool(value) => if value { "yes" } else { "no" }.to_owned(),
        Cell::Integer(value) => value.to_string(),
        Cell::Number(value) => format!("{value:.decimals$}"),
        Cell::Text(text) => text.to_owned(),
    }
}

fn text(table: &Table) -> String {
    let cells = |column: usize| table.rows().iter().map(move |row| &row[column]);
    let is_wide = |column| cells(column).any(|it| matches!(it, Value::Text(text) if text.len() > WIDE_CHARACTERS));
    let mut order: Vec<usize> = (0..table.columns().len()).collect();
    // A table of words alone, as `doctor` gives, has no figures to keep in sight.
    if order.iter().any(|&column| table.columns()[column].ends_with("_s")) {
        order.sort_by_key(|&column| is_wide(column));
    }
    let align = |&column: &usize| match cells(column).any(|it| matches!(it, Value::Integer(_) | Value::Number(_))) {
        true => Align::Right,
        false => Align::Left,
    };
    let cell = |value: &Value| spelt(value.into(), TABLE_DECIMALS);
    let mut rows = vec![order.iter().map(|&column| table.columns()[column].clone()).collect()];
    rows.extend(table.rows().iter().map(|row| order.iter().map(|&column| cell(&row[column])).collect()));
    aligned(&rows, &order.iter().map(align).collect::<Vec<_>>())
}

/// Writes rows as they come. Only text waits for the last one, since its columns line up.
pub struct Rows<'a> {
    out: &'a mut dyn Write,
    columns: &'a [String],
    format: Format,
    count: usize,
    lines: Vec<Vec<String>>,
    aligns: Vec<Align>,
}

impl<'a> Rows<'a> {
    pub fn new(out: &'a mut dyn Write, columns: &'a [String], format: Format) -> Self {
        Self { out, columns, format, count: 0, lines: vec![columns.to_vec()], aligns: vec![Align::Left; columns.len()] }
    }

    /// Writes the heading at the first row or at the end, so that a query that fails before then prints nothing.
    fn begin(&mut self) -> io::Result<()> {
        match self.format {
            Format::Text => Ok(()),
            Format::Json => self.out.write_all(b"["),
            Format::Csv => csv(self.out, self.columns.iter().map(|name| Cell::Text(name))),
        }
    }

    pub fn push(&mut self, row: &[Cell]) -> io::Result<()> {
        self.count += 1;
        if self.count == 1 {
            self.begin()?;
        }
        match self.format {
            Format::Text => {
                let numbers =
                    row.iter().zip(&mut self.aligns).filter(|(it, _)| matches!(it, Cell::Integer(_) | Cell::Number(_)));
                numbers.for_each(|(_, align)| *align = Align::Right);
                self.lines.push(row.iter().map(|&cell| spelt(cell, QUERY_DECIMALS)).collect());
                Ok(())
            }
            Format::Json => {
                self.out.write_all(if self.count > 1 { b",\n  " } else { b"\n  " })?;
                json(self.out, self.columns, row)
            }
            Format::Csv => csv(self.out, row.iter().copied()),
        }
    }

    /// Keeps the decimals that some number of the column needs.
    fn drop_zeros(&mut self, column: usize) {
        let is_fraction = |text: &&mut String| text.contains('.') && text.parse::<f64>().is_ok();
        let cells = self.lines[1..].iter_mut().map(|line| &mut line[column]).filter(is_fraction);
        let cells: Vec<_> = cells.filter(|_| self.aligns[column] == Align::Right).collect();
        let zeros = cells.iter().map(|text| text.len() - text.trim_end_matches('0').len()).min().unwrap_or(0);
        cells.into_iter().for_each(|text| text.truncate(text.len() - zeros.min(QUERY_DECIMALS - 1)));
    }

    pub fn finish(mut self) -> io::Result<()> {
        if self.count == 0 {
            self.begin()?;
        }
        match self.format {
            Format::Text => {
                (0..self.columns.len()).for_each(|column| self.drop_zeros(column));
                self.out.write_all(aligned(&self.lines, &self.aligns).as_bytes())
            }
            Format::Json => self.out.write_all(if self.count == 0 { b"]\n" } else { b"\n]\n" }),
            Format::Csv => Ok(()),
        }
    }
}

/// One object, with its fields in the order of the columns.
fn json(out: &mut dyn Write, columns: &[String], row: &[Cell]) -> io::Result<()> {
    for (column, (name, cell)) in columns.iter().zip(row).enumerate() {
        out.write_all(if column > 0 { b", " } else { b"{" })?;
        serde_json::to_writer(&mut *out, name)?;
        out.write_all(b": ")?;
        serde_json::to_writer(&mut *out, cell)?;
    }
    out.write_all(b"}")
}

fn csv<'a>(out: &mut dyn Write, row: impl Iterator<Item = Cell<'a>>) -> io::Result<()> {
    let field = |cell| match cell {
        Cell::Null => String::new(),
        Cell::Bool(value) => value.to_string(),
        Cell::Integer(value) => value.to_string(),
        Cell::Number(value) => value.to_string(),
        // A spreadsheet would run it as a formula.
        Cell::Text(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => format!("'{text}"),
        Cell::Text(text) => text.to_owned(),
    };
    // Through memory, because the csv crate's errors hide that a pipe has closed.
    let mut writer = csv::WriterBuilder::new().buffer_capacity(CSV_BUFFER_BYTES).from_writer(Vec::new());
    writer.write_record(row.map(field))?;
    writer.flush()?;
    out.write_all(writer.get_ref())
}
