//! Merges rows that share a key, the same way for every table.

use kymo_job::{By, Place, ThreadNumber};
use rustc_hash::FxHashMap;

use crate::table::{Table, Value};

pub fn place_columns(by: By) -> &'static [&'static str] {
    match by {
        By::Job => &[],
        By::Rank => &["rank"],
        By::Thread => &["rank", "pid", "thread"],
    }
}

pub fn place_cells(by: By, place: Place) -> impl Iterator<Item = Value> {
    let thread = Some(place.thread).filter(|&thread| thread != ThreadNumber::ANY);
    [place.rank.into(), place.pid.into(), thread.into()].into_iter().take(place_columns(by).len())
}

pub struct Aggregator {
    by: By,
    table: Table,
    measures: Vec<&'static str>,
    maxima: &'static [&'static str],
    rows: FxHashMap<(Place, Vec<Value>), Vec<Value>>,
}

impl Aggregator {
    /// Rows with equal `keys` merge, and their `measures` sum.
    pub fn new(by: By, keys: &[&str], measures: &[&'static str]) -> Self {
        Self {
            by,
            table: Table::new(&[place_columns(by), keys, measures].concat()),
            measures: measures.to_vec(),
            maxima: &[],
            rows: FxHashMap::default(),
        }
    }

    /// These measures take the maximum in place of the sum.
    pub fn with_maxima(self, maxima: &'static [&'static str]) -> Self {
        Self { maxima, ..self }
    }

    pub fn add(&mut self, place: Place, key: Vec<Value>, measures: &[Value]) {
        let sums = self.rows.entry((place, key)).or_insert_with(|| vec![Value::Null; measures.len()]);
        for ((sum, measure), name) in sums.iter_mut().zip(measures).zip(&self.measures) {
            match (sum, measure) {
                (most, other) if self.maxima.contains(name) => *most = other.max(most).clone(),
                (Value::Integer(sum), Value::Integer(more)) => *sum = sum.saturating_add(*more),
                (Value::Number(sum), Value::Number(more)) => *sum += more,
                (sum @ Value::Null, first) => *sum = first.clone(),
                _ => {}
            }
        }
    }

    pub fn finish(mut self) -> Table {
        for ((place, key), sums) in self.rows {
            let sums = sums.into_iter().zip(&self.measures).map(|(sum, name)| match sum {
                Value::Number(seconds) if name.ends_with("_s") => Value::seconds(seconds),
                other => other,
            });
            self.table.push_in_job(place.job, place_cells(self.by, place).chain(key).chain(sums).collect());
        }
        self.table.sorted()
    }
}
