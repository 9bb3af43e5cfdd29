//! What a process holds on its devices, over time.

use std::collections::BTreeMap;

use kymo_format::device::{Device, Kind, Measure, Moment};

use crate::counter::Counter;
use crate::job::{Process, occurrences};

/// If there are more changes than this, time is cut into at most this many periods. Each keeps only two readings.
const MOST_PERIODS: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
struct Reading {
    tick: u64,
    bytes: u64,
}

#[derive(Default)]
struct Series {
    /// A period lasts `1 << scale` ticks.
    scale: u32,
    /// The highest and the last.
    periods: BTreeMap<u64, [Reading; 2]>,
}

impl Series {
    fn put(&mut self, new: Reading) {
        let [highest, last] = self.periods.entry(new.tick >> self.scale).or_insert([new; 2]);
        *highest = if new.bytes > highest.bytes { new } else { *highest };
        *last = if new.tick >= last.tick { new } else { *last };
    }

    fn add(&mut self, reading: Reading) {
        self.put(reading);
        while self.periods.len() > MOST_PERIODS {
            self.scale += 1;
            std::mem::take(&mut self.periods).into_values().flatten().for_each(|kept| self.put(kept));
        }
    }

    fn readings(self) -> Vec<Reading> {
        let mut readings: Vec<_> = self.periods.into_values().flatten().collect();
        readings.dedup();
        readings
    }
}

/// Each device's ticks and bytes in the selected time, in order.
pub fn read_memory<'a>(process: &'a Process, mut visit: impl FnMut(u64, &'a Counter, u64)) {
    let (devices, selected) = (&process.recorded.devices, process.selected_ticks());
    let mut all: BTreeMap<Device, Series> = BTreeMap::new();
    let streams =
        process.recorded.image.thread_streams(kymo_format::chunk::Kind::DEVICE).filter(|_| !devices.memory.is_empty());
    for it in streams.flat_map(|stream| occurrences(&process.recorded, stream)).filter(|it| it.moment != Moment::Open) {
        let Some((operation, _)) = devices.operations.get(&it.operation) else { continue };
        let tick = match operation.kind {
            Kind::Alloc => it.ticks.end,
            Kind::Free => it.ticks.start,
            _ => continue,
        };
        if selected.contains(&tick) {
            all.entry(operation.device).or_default().add(Reading { tick, bytes: it.measures[Measure::HeldBytes] });
        }
    }
    for (series, counter) in all.into_iter().filter_map(|(device, it)| Some((it, devices.memory.get(&device)?))) {
        series.readings().into_iter().for_each(|reading| visit(reading.tick, counter, reading.bytes));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_the_peak_the_last_reading_and_the_order() {
        let mut series = Series::default();
        let bytes = |tick| if tick == 54_321 { 1000 } else { tick % 7 };
        (0..100_000).for_each(|tick| series.add(Reading { tick, bytes: bytes(tick) }));
        let readings = series.readings();
        assert!(readings.len() <= 2 * MOST_PERIODS && readings.is_sorted_by_key(|it| it.tick));
        assert!(readings.contains(&Reading { tick: 54_321, bytes: 1000 }));
        assert_eq!(readings.last().map(|it| it.tick), Some(99_999));
    }
}
