//! One image's counters, and how its settings were changed. The values are decoded only on demand.

use std::collections::{BTreeMap, BTreeSet};

use kymo_format::capture;
use kymo_format::counters::Backend;
use kymo_format::fact::Fact;
use serde::{Deserialize, Serialize};

use super::identity::text;
use crate::counter::Counter;

#[derive(Default, Serialize, Deserialize)]
pub struct Captures {
    /// By id. The built-in ones are here only if they are unavailable.
    pub defined: BTreeMap<u32, Counter>,
    /// The names that were selected while it ran.
    pub selected: BTreeSet<String>,
    /// The causes and names of failed calls of `kymo_capture_set`.
    pub refusals: BTreeSet<(u32, String)>,
    /// The sampling rates that it has acknowledged.
    pub rates_hz: BTreeSet<u32>,
    pub was_asked_for_mpi: bool,
    pub has_mpi: bool,
}

impl Captures {
    /// Gives the fact back, for others to see.
    pub fn note<'a>(&mut self, fact: Fact<'a>) -> Fact<'a> {
        match fact {
            Fact::Counter(counter) => _ = self.defined.insert(counter.id, counter.into()),
            Fact::CaptureRefused(refused) => _ = self.refusals.insert((refused.cause, text(refused.name))),
            Fact::Acknowledgement(answer) => {
                self.rates_hz.insert(answer.rate_hz);
                self.selected.extend(capture::items(answer.counters).map(text));
                self.was_asked_for_mpi |= answer.backends.contains(&(Backend::Mpi as u8));
            }
            Fact::MpiStart(_) => self.has_mpi = true,
            _ => {}
        }
        fact
    }
}
