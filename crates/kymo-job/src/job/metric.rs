//! What samples measure.

use std::collections::BTreeMap;
use std::fmt;

use kymo_format::chunk::MetricId;
use kymo_format::event::Event;
use kymo_format::fact;
use serde::{Deserialize, Serialize};

use super::identity::text;

/// What a view of the stacks measures.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Metric {
    /// In user code and the kernel.
    #[default]
    Cpu,
    /// All of each thread's life.
    Wall,
    System,
    Blocked,
    /// A count, by the event's name.
    Event(String),
}

impl Metric {
    pub const OF_TIME: [Self; 4] = [Self::Cpu, Self::Wall, Self::System, Self::Blocked];

    pub fn from_name(typed: &str) -> Option<Self> {
        let of_time = Self::OF_TIME.into_iter().find(|it| it.to_string().eq_ignore_ascii_case(typed.trim()));
        of_time.or_else(|| Event::from_name(typed).map(|event| Self::Event(event.to_string())))
    }

    /// Amounts of time are nanoseconds.
    pub fn is_time(&self) -> bool {
        !matches!(self, Self::Event(_))
    }

    /// An amount as it is shown: seconds, or a count.
    pub fn figure(&self, amount: u64) -> f64 {
        if self.is_time() { amount as f64 / 1e9 } else { amount as f64 }
    }

    /// What columns call a function's own amount, and that with its callees.
    pub fn columns(&self) -> [&'static str; 2] {
        if self.is_time() { ["self_s", "total_s"] } else { ["self", "total"] }
    }

    /// For a heading: `CPU time`.
    pub fn title(&self) -> &str {
        match self {
            Self::Cpu => "CPU time",
            Self::Wall => "wall time",
            Self::System => "kernel time",
            Self::Blocked => "blocked time",
            Self::Event(name) => name,
        }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Cpu => "cpu",
            Self::Wall => "wall",
            Self::System => "system",
            Self::Blocked => "blocked",
            Self::Event(name) => name,
        })
    }
}

/// One image's ids for the events that it sampled.
#[derive(Default, Serialize, Deserialize)]
pub struct Metrics {
    events: BTreeMap<MetricId, String>,
}

impl Metrics {
    pub fn declare(&mut self, fact: fact::Metric) {
        if let Some(id) = u8::try_from(fact.id).ok().map(MetricId).filter(|&id| id >= MetricId::FIRST_DECLARED) {
            self.events.insert(id, text(fact.name));
        }
    }

    pub fn events(&self) -> impl Iterator<Item = &str> {
        self.events.values().map(String::as_str)
    }

    /// The streams whose samples a metric is made of.
    pub fn ids_of(&self, metric: &Metric) -> Vec<MetricId> {
        match metric {
            Metric::Cpu | Metric::System => vec![MetricId::CPU],
            Metric::Wall => vec![MetricId::CPU, MetricId::BLOCKED],
            Metric::Blocked => vec![MetricId::BLOCKED],
            Metric::Event(wanted) => self.events.iter().filter(|it| it.1 == wanted).map(|it| *it.0).collect(),
        }
    }

    pub fn has(&self, id: MetricId) -> bool {
        id < MetricId::FIRST_DECLARED || self.events.contains_key(&id)
    }
}
