//! One query, by SQLite. The database is a temporary one that spills to disk, and holds only what the query reads.

mod functions;
mod load;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::mpsc;

use kymo_analysis::{Analysis, By, TableKind};
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode};

use crate::cell::{Cell, Type};
use crate::raw::Raw;

/// Without a journal, since nothing is ever rolled back. The cache is in KiB.
const SETTINGS: &str = "PRAGMA journal_mode = OFF; PRAGMA cache_size = -65536; PRAGMA threads = 4";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the query is empty; give one, such as 'select * from functions'")]
    Empty,
    #[error("SQL can only read the tables; give a SELECT")]
    NotReading,
    #[error("there is more than one statement; give one at a time, and name the parts of a query with WITH")]
    Several,
    #[error("there is no table '{0}'; choose from {names}", names = table_names().join(", "))]
    NoTable(String),
    /// With each table that the query names and its columns.
    #[error("{0}; {1}")]
    NoColumn(String, String),
    #[error("the temporary database cannot be written ({0}); select fewer ranks or less time, or set TMPDIR")]
    NoSpace(String),
    #[error("the query fails: {0}")]
    Other(String),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let (code, message) = match error {
            rusqlite::Error::Empty => return Self::Empty,
            rusqlite::Error::MultipleStatement => return Self::Several,
            rusqlite::Error::SqlInputError { error, msg, .. } => (Some(error.code), msg),
            other => (other.sqlite_error_code(), other.to_string()),
        };
        match (code, message.strip_prefix("no such table: ")) {
            (Some(ErrorCode::AuthorizationForStatementDenied), _) => Self::NotReading,
            (Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure | ErrorCode::CannotOpen), _) => {
                Self::NoSpace(message)
            }
            (_, Some(name)) => Self::NoTable(name.split_once('.').map_or(name, |(_, table)| table).to_owned()),
            _ => Self::Other(message),
        }
    }
}

pub fn table_names() -> Vec<&'static str> {
    TableKind::ALL.iter().map(|kind| kind.name).chain(Raw::ALL.map(Raw::name)).collect()
}

/// Ready to run.
pub struct Query<'a> {
    connection: Connection,
    text: &'a str,
    /// The tables that the query names, with their columns.
    tables: Vec<(&'static str, Vec<String>)>,
    columns: Vec<String>,
}

impl<'a> Query<'a> {
    pub fn prepare(analysis: &Analysis, text: &'a str) -> Result<Self, Error> {
        let connection = Connection::open("")?;
        connection.execute_batch(SETTINGS)?;
        connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        functions::register(&connection)?;
        let mut query = Self { connection, text, tables: Vec::new(), columns: Vec::new() };
        // Only SQLite's own parser knows which tables a query needs, and some are slow to make.
        let read = loop {
            match query.inspect() {
                Ok(read) => break read,
                Err(Error::NoTable(name)) => query.create(analysis, name)?,
                Err(Error::Other(message)) if message.contains("column") && !query.tables.is_empty() => {
                    let has = query.tables.iter().map(|(name, columns)| format!("{name} has {}", columns.join(", ")));
                    return Err(Error::NoColumn(message, has.collect::<Vec<_>>().join("; ")));
                }
                Err(other) => return Err(other),
            }
        };
        // SQLite does not tell of the columns that a join reads by USING or NATURAL.
        let lower = text.to_ascii_lowercase();
        let words: BTreeSet<&str> = lower.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').collect();
        let is_wanted = |column: &str| read.contains(column) || words.contains(column) || words.contains("natural");
        let raws: Vec<Raw> = Raw::ALL.into_iter().filter(|raw| query.names(raw.name())).collect();
        if !raws.is_empty() {
            let trace = analysis.trace();
            raws.into_iter().try_for_each(|raw| load::raw_rows(&query.connection, &trace, raw, is_wanted))?;
        }
        query.allow_only_reading(|_| {})?;
        Ok(query)
    }

    /// Compiles the query, and gives the names of the columns that it reads.
    fn inspect(&mut self) -> Result<BTreeSet<String>, Error> {
        let (sender, read) = mpsc::channel();
        self.allow_only_reading(move |column| _ = sender.send(column.to_owned()))?;
        let compiled = self
            .connection
            .prepare(self.text)
            .map(|statement| (statement.readonly(), statement.column_names().map(str::to_owned).collect::<Vec<_>>()));
        self.connection.authorizer(None::<fn(AuthContext) -> Authorization>)?;
        let (true, names) = compiled? else { return Err(Error::NotReading) };
        self.columns = distinct(names);
        Ok(read.try_iter().collect())
    }

    fn allow_only_reading(&mut self, on_read: impl Fn(&str) + Send + 'static) -> rusqlite::Result<()> {
        self.connection.authorizer(Some(move |context: AuthContext| match context.action {
            AuthAction::Read { column_name, .. } => {
                on_read(column_name);
                Authorization::Allow
            }
            AuthAction::Select | AuthAction::Recursive | AuthAction::Function { .. } => Authorization::Allow,
            _ => Authorization::Deny,
        }))
    }

    fn create(&mut self, analysis: &Analysis, typed: String) -> Result<(), Error> {
        let is_it = |name: &&str| name.eq_ignore_ascii_case(&typed) && !self.names(name);
        let (name, columns) = if let Some(raw) = Raw::ALL.into_iter().find(|raw| is_it(&raw.name())) {
            let columns: Vec<(&str, Type)> = raw.columns(analysis.has_several_jobs(), analysis.metric());
            load::create(&self.connection, raw.name(), &columns)?;
            (raw.name(), columns.iter().map(|(name, _)| (*name).to_owned()).collect())
        } else if let Some(&kind) = TableKind::ALL.iter().find(|kind| is_it(&kind.name)) {
            let table = analysis.table(kind, By::Rank);
            load::report_table(&self.connection, kind.name, &table)?;
            (kind.name, table.columns().to_vec())
        } else {
            return Err(Error::NoTable(typed));
        };
        self.tables.push((name, columns));
        Ok(())
    }

    pub fn names(&self, table: &str) -> bool {
        self.tables.iter().any(|(name, _)| *name == table)
    }

    /// The names of the result's columns, which are all distinct.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// Streams the rows for as long as `visit` returns true.
    pub fn run<E: From<Error>>(&self, mut visit: impl FnMut(&[Cell]) -> Result<bool, E>) -> Result<(), E> {
        let mut statement = self.connection.prepare(self.text).map_err(Error::from)?;
        let mut rows = statement.query([]).map_err(Error::from)?;
        while let Some(row) = rows.next().map_err(Error::from)? {
            let values = (0..self.columns.len()).map(|column| row.get_ref_unwrap(column));
            let texts: Vec<Cow<str>> =
                values.clone().map(|value| String::from_utf8_lossy(value.as_bytes().unwrap_or_default())).collect();
            let cells = values.zip(&texts).map(|(value, text)| match value {
                ValueRef::Null => Cell::Null,
                ValueRef::Integer(integer) => integer.into(),
                ValueRef::Real(real) => Cell::Number(real),
                ValueRef::Text(_) | ValueRef::Blob(_) => Cell::Text(text),
            });
            if !visit(&cells.collect::<Vec<_>>())? {
                break;
            }
        }
        Ok(())
    }
}

/// A JSON object would lose the first of two columns with one name.
fn distinct(names: Vec<String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let unseen = |name: String| {
        let mut spellings = std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}:{number}")));
        spellings.find(|spelling| seen.insert(spelling.clone())).unwrap_or_default()
    };
    names.into_iter().map(unseen).collect()
}
