//! What the backends of the built-in counters share.

use kymo_format::capture::Capture;
use kymo_format::counters::{BUILT_IN, Value};

use crate::recorder::Image;

/// The built-in counters that are captured, as bits by id.
#[derive(Clone, Copy)]
pub struct Selected(u64);

impl Selected {
    pub const NONE: Self = Self(0);

    pub fn of(capture: &Capture) -> Self {
        let selected = BUILT_IN.iter().filter(|counter| capture.period_us != 0 && capture.selects(counter));
        Self(selected.fold(0, |bits, counter| bits | 1 << counter.id))
    }

    pub fn has(self, id: u32) -> bool {
        self.0 >> id & 1 != 0
    }

    pub fn without(self, ids: impl Iterator<Item = u32>) -> Self {
        Self(ids.fold(self.0, |bits, id| bits & !(1 << id)))
    }
}

pub fn seconds(nanoseconds: u64) -> Value {
    Value::Real(nanoseconds as f64 / 1e9)
}

/// Says why a built-in counter has no values.
pub fn write_unavailable(image: &Image, id: u32, reason: &[u8]) {
    if let Some(&counter) = BUILT_IN.iter().find(|counter| counter.id == id) {
        image.write(kymo_format::fact::Counter { unavailable: reason, ..counter });
    }
}
