//! A table in each format.

use std::io::{self, Write};

use kymo_analysis::{Table, Value};

use super::columns::{Align, aligned};

/// In text, a column with a longer cell moves to the right, so that the figures stay in sight.
const WIDE_CHARACTERS: usize = 40;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Csv,
}

pub fn table(out: &mut dyn Write, table: &Table, format: Format) -> io::Result<()> {
    match format {
        Format::Text => out.write_all(text(table).as_bytes()),
        Format::Json => json(out, table),
        Format::Csv => csv(out, table),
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
    let cell = |value: &Value| match value {
        Value::Null => "-".to_owned(),
        Value::Bool(value) => if *value { "yes" } else { "no" }.to_owned(),
        Value::Integer(value) => value.to_string(),
        Value::Number(value) => format!("{value:.3}"),
        Value::Text(text) => text.clone(),
    };
    let mut rows = vec![order.iter().map(|&column| table.columns()[column].clone()).collect()];
    rows.extend(table.rows().iter().map(|row| order.iter().map(|&column| cell(&row[column])).collect()));
    aligned(&rows, &order.iter().map(align).collect::<Vec<_>>())
}

/// One row a line, with its fields in the order of the columns.
fn json(out: &mut dyn Write, table: &Table) -> io::Result<()> {
    write!(out, "[")?;
    for (index, row) in table.rows().iter().enumerate() {
        write!(out, "{}\n  {{", if index > 0 { "," } else { "" })?;
        for (column, (name, value)) in table.columns().iter().zip(row).enumerate() {
            let (name, value) = (serde_json::to_string(name)?, serde_json::to_string(value)?);
            write!(out, "{}{name}: {value}", if column > 0 { ", " } else { "" })?;
        }
        write!(out, "}}")?;
    }
    writeln!(out, "{}]", if table.rows().is_empty() { "" } else { "\n" })
}

fn csv(out: &mut dyn Write, table: &Table) -> io::Result<()> {
    let cell = |value: &Value| match value {
        Value::Null => String::new(),
        Value::Bool(value) => value.to_string(),
        Value::Integer(value) => value.to_string(),
        Value::Number(value) => value.to_string(),
        // A spreadsheet would run it as a formula.
        Value::Text(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => format!("'{text}"),
        Value::Text(text) => text.clone(),
    };
    // Through memory, because the csv crate's errors hide that a pipe has closed.
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(table.columns())?;
    table.rows().iter().try_for_each(|row| writer.write_record(row.iter().map(cell)))?;
    writer.flush()?;
    out.write_all(writer.get_ref())
}
