//! Rows of values under named columns: what every output is made from.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use kymo_job::{Metric, Rank, ThreadNumber};
use rayon::prelude::*;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Value {
    /// Unknown, or not applicable.
    Null,
    Bool(bool),
    Integer(u64),
    Number(f64),
    Text(String),
}

impl Value {
    /// Rounded to the nanosecond, so that sums do not show the noise of floating point.
    pub(crate) fn seconds(seconds: impl Into<Option<f64>>) -> Self {
        seconds.into().map(|seconds| (seconds * 1e9).round() / 1e9 + 0.0).into()
    }

    pub(crate) fn from_nanoseconds(nanoseconds: u64) -> Self {
        Self::Number(nanoseconds as f64 / 1e9)
    }

    /// Seconds, or a count.
    pub(crate) fn from_amount(metric: &Metric, amount: u64) -> Self {
        if metric.is_time() { Self::from_nanoseconds(amount) } else { Self::Integer(amount) }
    }

    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Integer(integer) => Some(integer as f64),
            Self::Number(number) => Some(number),
            _ => None,
        }
    }

    fn variant(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Bool(_) => 1,
            Self::Integer(_) => 2,
            Self::Number(_) => 3,
            Self::Text(_) => 4,
        }
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Integer(a), Self::Integer(b)) => a.cmp(b),
            (Self::Number(a), Self::Number(b)) => a.total_cmp(b),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            _ => self.variant().cmp(&other.variant()),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Null => state.write_u8(0),
            Self::Bool(value) => value.hash(state),
            Self::Integer(value) => value.hash(state),
            Self::Number(value) => value.to_bits().hash(state),
            Self::Text(value) => value.hash(state),
        }
    }
}

macro_rules! value_from {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(&str => Text, String => Text, u32 => Integer, u64 => Integer, f64 => Number, bool => Bool);
value_from!(Rank => Integer, ThreadNumber => Integer);

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// A [`Value`] that is serialized with its variant, for formats that are not self-describing.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Value")]
enum Tagged {
    Null,
    Bool(bool),
    Integer(u64),
    Number(f64),
    Text(String),
}

#[derive(Serialize)]
struct Written<'a>(#[serde(with = "Tagged")] &'a Value);

#[derive(Deserialize)]
struct Read(#[serde(with = "Tagged")] Value);

impl Serialize for Table {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.columns, Vec::from_iter(self.rows.iter().flatten().map(Written))).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Table {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (columns, cells) = <(Vec<String>, Vec<Read>)>::deserialize(deserializer)?;
        let count = cells.len().checked_div(columns.len()).ok_or(serde::de::Error::custom("a table has columns"))?;
        let mut cells = cells.into_iter().map(|cell| cell.0);
        Ok(Self { rows: (0..count).map(|_| cells.by_ref().take(columns.len()).collect()).collect(), columns })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    columns: Vec<String>,
    rows: Vec<Vec<Value>>,
}

impl Table {
    pub fn new(columns: &[&str]) -> Self {
        Self { columns: columns.iter().map(|&name| name.to_owned()).collect(), rows: Vec::new() }
    }

    /// Takes one value a column.
    pub fn push(&mut self, row: Vec<Value>) {
        assert_eq!(row.len(), self.columns.len(), "a row of {:?}", self.columns);
        self.rows.push(row);
    }

    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    pub fn rows(&self) -> &[Vec<Value>] {
        &self.rows
    }

    pub fn truncate(&mut self, rows: usize) {
        self.rows.truncate(rows);
    }

    /// For a row that begins with ranks. The table gains its `job` column with the first row that has one.
    pub(crate) fn push_in_job(&mut self, job: Option<u32>, mut row: Vec<Value>) {
        if job.is_some() {
            self.lead_with_job();
        }
        if self.columns.first().is_some_and(|name| name == "job") {
            row.insert(0, job.into());
        }
        self.push(row);
    }

    /// Puts a `job` column first, unless there is one. It is null in the rows so far.
    pub(crate) fn lead_with_job(&mut self) {
        if !self.columns.iter().any(|name| name == "job") {
            self.columns.insert(0, "job".to_owned());
            self.rows.iter_mut().for_each(|row| row.insert(0, Value::Null));
        }
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|it| it == name)
    }

    /// Adds a last column, with what `value` gives for each row.
    pub(crate) fn add_column(&mut self, name: &str, value: impl Fn(&[Value]) -> Value) {
        self.columns.push(name.to_owned());
        for row in &mut self.rows {
            row.reserve_exact(1);
            row.push(value(row));
        }
    }

    pub(crate) fn change_column(&mut self, name: &str, change: impl Fn(&Value) -> Value) {
        if let Some(column) = self.column(name) {
            self.rows.iter_mut().for_each(|row| row[column] = change(&row[column]));
        }
    }

    pub(crate) fn move_to_end(&mut self, name: &str) {
        if let Some(column) = self.column(name) {
            self.columns[column..].rotate_left(1);
            self.rows.iter_mut().for_each(|row| row[column..].rotate_left(1));
        }
    }

    /// Nulls come last, and equal rows keep their order.
    pub fn sort_by(&mut self, column: usize, is_rising: bool) {
        self.rows.sort_by(|a, b| {
            let (a, b) = (&a[column], &b[column]);
            // A column of counters' values mixes integers and floats.
            let order = a.number().zip(b.number()).map_or_else(|| a.cmp(b), |(a, b)| a.total_cmp(&b));
            (*a == Value::Null).cmp(&(*b == Value::Null)).then(if is_rising { order } else { order.reverse() })
        });
    }

    /// For a table with no time to sort by. Equal rows keep their order.
    pub(crate) fn largest_first(mut self, column: &str) -> Self {
        if let Some(column) = self.columns.iter().position(|name| name == column) {
            self.rows.sort_by(|a, b| b[column].cmp(&a[column]));
        }
        self
    }

    /// By the first column of seconds or of sampled events, descending, then by the whole row so that the order is always the same.
    pub(crate) fn sorted(mut self) -> Self {
        let time = self.columns.iter().position(|name| name.ends_with("_s") || name == "self" || name == "total");
        // Each row's time lies beside it, since following a million rows' pointers takes longer than comparing them.
        let with_time = |row: Vec<Value>| (time.map_or(Value::Null, |time| row[time].clone()), row);
        let mut rows = Vec::from_iter(self.rows.into_iter().map(with_time));
        rows.par_sort_unstable_by(|a, b| b.0.cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
        self.rows = rows.into_iter().map(|(_, row)| row).collect();
        self
    }
}
