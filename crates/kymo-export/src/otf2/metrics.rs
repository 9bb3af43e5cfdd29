//! A process's counters, as metric events among the other events of its first thread.

use indexmap::IndexMap;
use kymo_analysis::counters::Counter;
use kymo_analysis::trace::{ProcessId, Trace};

use super::ffi::Events;
use crate::timeline::Origin;

/// By name. A counter's index is its metric's id.
pub type Metrics<'a> = IndexMap<&'a str, &'a Counter>;

struct Reading {
    time: u64,
    metric: u32,
    value: f64,
}

/// The readings that are still to be written, the latest first.
#[derive(Default)]
pub struct Readings(Vec<Reading>);

impl Readings {
    pub fn of<'a>(trace: &'a Trace, process: ProcessId, origin: Origin, metrics: &mut Metrics<'a>) -> Self {
        let mut readings = Vec::new();
        trace.counters(process, |reading| {
            let metric = metrics.insert_full(&reading.counter.name, reading.counter).0 as u32;
            readings.push(Reading { time: origin.until(reading.time), metric, value: reading.value });
        });
        readings.sort_by_key(|reading| reading.time);
        readings.reverse();
        Self(readings)
    }

    pub fn last_time(&self) -> u64 {
        self.0.first().map_or(0, |reading| reading.time)
    }

    #[inline]
    pub fn write_until(&mut self, time: u64, events: &Events) {
        while let Some(reading) = self.0.pop_if(|reading| reading.time <= time) {
            events.metric(reading.time, reading.metric, reading.value);
        }
    }
}
