//! Makes and fills the tables.

use kymo_analysis::Table;
use kymo_analysis::trace::{Trace, TrackId};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Result, Statement};

use crate::cell::{Cell, Type};
use crate::pace;
use crate::raw::Raw;

pub fn create(connection: &Connection, name: &str, columns: &[(&str, Type)]) -> Result<()> {
    let declare = |(name, kind): &(&str, Type)| match kind {
        Type::Bool | Type::Integer => format!("\"{name}\" INTEGER"),
        Type::Number => format!("\"{name}\" REAL"),
        Type::Text => format!("\"{name}\" TEXT"),
    };
    let columns: Vec<String> = columns.iter().map(declare).collect();
    connection.execute_batch(&format!("CREATE TABLE \"{name}\" ({})", columns.join(", ")))
}

pub fn report_table(connection: &Connection, name: &str, table: &Table) -> Result<()> {
    let columns = Type::of_columns(table);
    create(connection, name, &columns)?;
    fill(connection, name, &columns, |insert| {
        table.rows().iter().try_for_each(|row| add(insert, row.iter().map(Cell::from)))
    })
}

/// The columns that are not wanted stay null, which saves most of the time and space.
pub fn raw_rows(connection: &Connection, trace: &Trace, raw: Raw, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
    let wanted = raw
        .columns(trace.has_several_jobs(), trace.metric())
        .into_iter()
        .enumerate()
        .filter(|(place, (name, _))| *place == 0 || is_wanted(name));
    let (places, columns): (Vec<usize>, Vec<_>) = wanted.unzip();
    let tracks: Vec<TrackId> = trace.track_ids().collect();
    fill(connection, raw.name(), &columns, |insert| {
        let mut outcome = Ok(());
        raw.rows(trace, &tracks, &pace::over_tracks("Loading", trace), |row| {
            if outcome.is_ok() {
                outcome = add(insert, places.iter().map(|&place| row[place]));
            }
        });
        outcome
    })
}

fn fill(
    connection: &Connection,
    name: &str,
    columns: &[(&str, Type)],
    add_rows: impl FnOnce(&mut Statement) -> Result<()>,
) -> Result<()> {
    let names: Vec<String> = columns.iter().map(|(name, _)| format!("\"{name}\"")).collect();
    let insert =
        format!("INSERT INTO \"{name}\" ({}) VALUES ({})", names.join(", "), vec!["?"; names.len()].join(", "));
    connection.execute_batch("BEGIN")?;
    add_rows(&mut connection.prepare(&insert)?)?;
    connection.execute_batch("COMMIT")
}

fn add<'a>(insert: &mut Statement, row: impl Iterator<Item = Cell<'a>>) -> Result<()> {
    for (place, cell) in (1usize..).zip(row) {
        let value = match cell {
            Cell::Null => ValueRef::Null,
            Cell::Bool(value) => ValueRef::Integer(value.into()),
            Cell::Integer(value) => value.try_into().map_or(ValueRef::Real(value as f64), ValueRef::Integer),
            Cell::Number(value) => ValueRef::Real(value),
            Cell::Text(text) => ValueRef::Text(text.as_bytes()),
        };
        insert.raw_bind_parameter(place, value)?;
    }
    insert.raw_execute().map(drop)
}
