//! Decodes the last seconds of one image.

use std::collections::BTreeMap;

use kymo_format::chunk::Kind;
use kymo_format::counters::{self, BUILT_IN, Value};
use kymo_format::sample::Context;
use kymo_format::stack::{Frame, Interned};
use kymo_job::ThreadNumber;
use rustc_hash::FxHashMap;

use super::image_state::{ImageState, SeenStack};
use super::{Reading, WINDOW_S};

pub struct RecentSamples {
    /// Each thread's latest, however old.
    pub samples: BTreeMap<ThreadNumber, SeenStack>,
    /// Nanoseconds in the window, by stack.
    pub weights: FxHashMap<Vec<Frame>, u64>,
    /// Of the latest record.
    pub last_tick: u64,
}

impl RecentSamples {
    /// The window ends at the image's latest fact.
    pub fn read(latest: &ImageState) -> Self {
        let mut recent = Self { samples: BTreeMap::new(), weights: <_>::default(), last_tick: latest.last_fact_tick() };
        let (from_s, mut context) = (latest.time_s(recent.last_tick) - WINDOW_S, Context::new(0));
        for (header, records) in latest.chunks(Kind::SAMPLES) {
            _ = context.decode(header.first_tick, records, |sample, Interned { kept, .. }| {
                let last = recent.samples.entry(ThreadNumber(header.thread)).or_default();
                last.frames.splice(kept.., sample.stack[kept..].iter().copied());
                (last.tick, last.reached_root) = (sample.tick, sample.reached_root);
                recent.last_tick = recent.last_tick.max(sample.tick);
                if latest.time_s(sample.tick) > from_s {
                    match recent.weights.get_mut(sample.stack) {
                        Some(weight) => *weight = weight.saturating_add(sample.weight()),
                        None => _ = recent.weights.insert(sample.stack.to_vec(), sample.weight()),
                    }
                }
            });
        }
        recent
    }
}

/// The counters that were captured in the window before `last_s`.
pub fn readings(latest: &ImageState, last_s: f64) -> Vec<Reading> {
    let mut ends: BTreeMap<u32, [(f64, f64); 2]> = BTreeMap::new();
    for (header, records) in latest.chunks(Kind::COUNTERS) {
        _ = counters::decode(header.first_tick, records, |tick, id, value| {
            let value = match value {
                Value::Integer(integer) => integer as f64,
                Value::Real(real) => real,
            };
            let point = (latest.time_s(tick), value);
            if point.0 > last_s - WINDOW_S {
                ends.entry(id).or_insert([point; 2])[1] = point;
            }
        });
    }
    let reading = |(id, [first, last]): (u32, [(f64, f64); 2])| {
        let built_in = BUILT_IN.iter().find(|counter| counter.id == id);
        let built_in = built_in.map(|it| (String::from_utf8_lossy(it.name).into_owned(), it.accumulates));
        let (name, accumulates) = built_in.or_else(|| latest.counters.get(&id).cloned())?;
        let per_second = (accumulates && last.0 > first.0).then(|| (last.1 - first.1) / (last.0 - first.0));
        Some(Reading { name, value: last.1, per_second })
    };
    ends.into_iter().filter_map(reading).collect()
}
