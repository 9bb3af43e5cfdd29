//! What samples measure.

use std::collections::BTreeMap;

use kymo_format::chunk::MetricId;
use kymo_format::fact;
use serde::{Deserialize, Serialize};

use super::identity::text;

/// The same in every process, whatever id each has given it. The default is user CPU time.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Metric {
    pub name: String,
    pub unit: String,
}

impl Default for Metric {
    fn default() -> Self {
        fact::Metric::USER_CPU.into()
    }
}

impl From<fact::Metric<'_>> for Metric {
    fn from(fact: fact::Metric) -> Self {
        Self { name: text(fact.name), unit: text(fact.unit) }
    }
}

/// One image's ids for its metrics.
#[derive(Default, Serialize, Deserialize)]
pub struct Metrics {
    /// All but user CPU time, which needs no declaration.
    declared: BTreeMap<MetricId, Metric>,
}

impl Metrics {
    pub fn declare(&mut self, fact: fact::Metric) {
        if let Ok(id @ 1..) = u8::try_from(fact.id) {
            self.declared.insert(MetricId(id), fact.into());
        }
    }

    pub fn all(&self) -> impl Iterator<Item = (MetricId, Metric)> {
        [(MetricId::USER_CPU, Metric::default())].into_iter().chain(self.declared.clone())
    }

    pub fn id_of(&self, wanted: &Metric) -> Option<MetricId> {
        self.all().find(|(_, metric)| metric == wanted).map(|(id, _)| id)
    }

    pub fn has(&self, id: MetricId) -> bool {
        id == MetricId::USER_CPU || self.declared.contains_key(&id)
    }
}
