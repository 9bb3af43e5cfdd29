//! What a counter is, as a program or kymo defines it.

use kymo_format::counters::Backend;
use kymo_format::fact;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Counter {
    /// A program's own counter may have a different id in each process.
    pub id: u32,
    pub backend: Option<Backend>,
    pub name: String,
    pub unit: String,
    pub description: String,
    pub accumulates: bool,
    /// Why it has no values.
    pub unavailable: Option<String>,
}

impl From<fact::Counter<'_>> for Counter {
    fn from(fact: fact::Counter) -> Self {
        let [name, unit, description, reason] = [fact.name, fact.unit, fact.description, fact.unavailable]
            .map(|text| String::from_utf8_lossy(text).into_owned());
        let (backend, unavailable) = (Backend::from_number(fact.backend), Some(reason).filter(|it| !it.is_empty()));
        Self { id: fact.id, backend, name, unit, description, accumulates: fact.accumulates, unavailable }
    }
}
