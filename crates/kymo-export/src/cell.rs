//! One value of a row that is streamed.

use kymo_analysis::{Table, Value};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Cell<'a> {
    Null,
    Bool(bool),
    /// Wide enough for the tables' unsigned integers and for SQL's signed ones.
    Integer(i128),
    Number(f64),
    Text(&'a str),
}

/// What a column's cells are, unless they are null.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Type {
    Bool,
    Integer,
    Number,
    Text,
}

/// The last words of integer columns' names, which give the type of a column whose cells are all null.
const INTEGER_COLUMNS: &str = "job rank pid line count calls bytes sender receiver code signal threads tasks samples \
                               stacks events allocations gangs workers length thread waits self total step steps \
                               bits depth";

impl Type {
    /// The types must not depend on the run, so that several exports can be read as one.
    pub fn of_columns(table: &Table) -> Vec<(&str, Self)> {
        let names = table.columns().iter().map(String::as_str).enumerate();
        names.map(|(column, name)| (name, Self::of(name, table.rows().iter().map(|row| &row[column])))).collect()
    }

    fn of<'a>(name: &str, mut values: impl Iterator<Item = &'a Value>) -> Self {
        let last_word = name.rsplit('_').next().unwrap_or(name);
        match values.find(|value| **value != Value::Null) {
            _ if matches!(last_word, "s" | "value" | "share") => Self::Number,
            Some(Value::Bool(_)) => Self::Bool,
            Some(Value::Integer(_)) => Self::Integer,
            Some(Value::Number(_)) => Self::Number,
            None if matches!(name, "throttled" | "estimated") => Self::Bool,
            None if INTEGER_COLUMNS.split(' ').any(|word| word == last_word) => Self::Integer,
            _ => Self::Text,
        }
    }
}

impl<'a> From<&'a Value> for Cell<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(*value),
            Value::Integer(value) => (*value).into(),
            Value::Number(value) => Self::Number(*value),
            Value::Text(text) => Self::Text(text),
        }
    }
}

macro_rules! cell_from {
    ($($type:ty => $variant:ident),*) => {$(
        impl<'a> From<$type> for Cell<'a> {
            #[inline]
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

cell_from!(&'a str => Text, u32 => Integer, i32 => Integer, u64 => Integer, i64 => Integer);

impl<'a, T: Into<Cell<'a>>> From<Option<T>> for Cell<'a> {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
