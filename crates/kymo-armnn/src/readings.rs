//! One connection's counters: which to ask for, and which of their values to keep.

use std::collections::BTreeMap;

use kymo_format::capture::Capture;
use kymo_format::counters::{Backend, Value};
use kymo_format::fact::Counter;

use crate::peer_state::PeerState;
use crate::protocol::directory::{CounterDescription, MAX_COUNTERS};

/// Arm NN is always asked for its shortest period, and the readings are thinned here. It sleeps a whole period before
/// it exits and takes no last reading, so a long one would delay the application and lose its end.
pub const REQUESTED_PERIOD_US: u32 = 10_000;

struct KnownCounter {
    counter: CounterDescription,
    id: u32,
    /// Of what this connection has sent.
    sum: u64,
}

impl KnownCounter {
    fn fact(&self) -> Counter<'_> {
        let CounterDescription { name, unit, description, is_delta, .. } = &self.counter;
        let backend = Backend::Armnn as u32;
        Counter { id: self.id, backend, accumulates: *is_delta, name, unit, description, unavailable: &[] }
    }
}

/// A time in nanoseconds, and values by id.
pub type Reading = (u64, Vec<(u32, Value)>);

#[derive(Default)]
pub struct Readings {
    by_uid: BTreeMap<u16, KnownCounter>,
    pub selected: Vec<u16>,
    period_ns: u64,
    due_ns: u64,
    /// The latest reading, if it was not due.
    pub withheld: Option<Reading>,
}

impl Readings {
    /// Gives the fact to write if the counter is new.
    pub fn define(&mut self, counter: CounterDescription, state: &mut PeerState) -> Option<Counter<'_>> {
        if self.by_uid.len() >= MAX_COUNTERS || self.by_uid.contains_key(&counter.uid) {
            return None;
        }
        let id = state.counter_id(&counter.name)?;
        Some(self.by_uid.entry(counter.uid).or_insert(KnownCounter { counter, id, sum: 0 }).fact())
    }

    /// Returns whether the selection changed.
    pub fn select(&mut self, capture: &Capture) -> bool {
        let period_ns = u64::from(capture.period_us) * 1000;
        if std::mem::replace(&mut self.period_ns, period_ns) != period_ns {
            self.due_ns = 0;
        }
        let wanted = self.by_uid.iter().filter(|(_, known)| period_ns > 0 && capture.selects(&known.fact()));
        let selected: Vec<u16> = wanted.map(|(&uid, _)| uid).collect();
        std::mem::replace(&mut self.selected, selected) != self.selected
    }

    /// Adds every delta to its total, even of a counter that is not selected. Returns the reading if one is due.
    pub fn take(&mut self, time_ns: u64, values: &[(u16, u32)], state: &mut PeerState) -> Option<Reading> {
        let mut by_id = BTreeMap::new();
        for &(uid, sent) in values {
            let Some(known) = self.by_uid.get_mut(&uid) else { continue };
            known.sum = known.sum.saturating_add(sent.into());
            let number = if known.counter.is_delta { state.add(known.id, sent) } else { sent.into() };
            let value = match known.counter.multiplier {
                1.0 => Value::Integer(number),
                multiplier => Value::Real(number as f64 * multiplier),
            };
            by_id.extend(self.selected.binary_search(&uid).map(|_| (known.id, value)));
        }
        self.withheld = Some((time_ns, Vec::from_iter(by_id))).filter(|(_, values)| !values.is_empty());
        let reading = self.withheld.take_if(|_| time_ns >= self.due_ns)?;
        // On a grid, so that the period does not drift.
        self.due_ns = (time_ns - time_ns.checked_rem(self.period_ns)?).saturating_add(self.period_ns);
        Some(reading)
    }

    /// By Arm NN's own count.
    pub fn inferences(&self) -> u64 {
        self.by_uid.values().find(|known| known.counter.name == b"Inferences run").map_or(0, |known| known.sum)
    }
}
