//! The counter directory: what kymo has built in, and what an experiment's programs have defined.

use std::collections::BTreeMap;

use kymo_format::chunk::Kind;
use kymo_format::counters::{self, BUILT_IN, Backend};
use kymo_format::fact::Fact;
use kymo_format::read::{Experiment, Image, ImageFiles};
use rayon::prelude::*;

pub use crate::counter::Counter;
use crate::job::Process;

const MOST_SUGGESTIONS: usize = 3;

/// By backend and id, one for each name. Without an experiment it starts no thread, so `kymo run` can still fork.
pub fn directory(experiment: Option<&Experiment>) -> Vec<Counter> {
    let built_in = BUILT_IN.iter().map(|&fact| Counter::from(fact));
    let Some(experiment) = experiment else { return built_in.collect() };
    let images: Vec<_> = experiment.launches.iter().flat_map(|launch| &launch.images).collect();
    let defined: Vec<Counter> = images.into_par_iter().flat_map_iter(defined_in).collect();
    let all = built_in.chain(defined);
    let by_name: BTreeMap<_, _> = all.map(|counter| ((counter.backend, counter.name.clone()), counter)).collect();
    let mut counters: Vec<_> = by_name.into_values().collect();
    counters.sort_by_key(|counter| (counter.backend, counter.id));
    counters
}

/// A stream that cannot be read defines nothing. Reports tell of the damage.
fn defined_in(files: &ImageFiles) -> Vec<Counter> {
    let mut counters = Vec::new();
    let note = |fact: Fact| {
        if let Fact::Counter(counter) = fact {
            counters.push(counter.into());
        }
    };
    Image::open(files, note);
    counters
}

/// Visits each selected value, with its time in seconds and its counter.
pub fn read<'a>(
    process: &'a Process,
    built_in: &'a [Counter],
    mut visit: impl FnMut(f64, &'a Counter, counters::Value),
) {
    let (recorded, mut reader) = (&process.recorded, process.recorded.image.reader());
    let counter = |id| recorded.captures.defined.get(&id).or_else(|| built_in.iter().find(|it| it.id == id));
    for chunk in recorded.image.chunks(Kind::COUNTERS) {
        let records = reader.records(chunk).unwrap_or_default();
        let _ = counters::decode(chunk.header.first_tick, records, |tick, id, value| {
            // Arm NN's server is outside the process, and does not see it pause.
            let is_paused = |counter: &Counter| {
                counter.backend == Some(Backend::Armnn)
                    && recorded.pauses.latest_end(tick).is_some_and(|resumed| resumed > tick)
            };
            if let Some(counter) = counter(id).filter(|counter| process.has_tick(tick) && !is_paused(counter)) {
                visit(recorded.timeline.seconds(tick).max(process.start_s), counter, value);
            }
        });
    }
    crate::device_memory::read_memory(process, |tick, counter, bytes| {
        visit(recorded.timeline.seconds(tick), counter, counters::Value::Integer(bytes.cast_signed()));
    });
}

/// The edit distance from what was typed to a name, or to the name without its backend if that is less.
pub fn distance(typed: &str, name: &str) -> usize {
    let (typed, name) = (typed.to_lowercase(), name.to_lowercase());
    let short = name.split_once('.').map_or(name.as_str(), |(_, short)| short);
    strsim::osa_distance(&typed, &name).min(strsim::osa_distance(&typed, short))
}

/// The names closest to `typed`, separated by commas.
pub fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> String {
    let mut names: Vec<&str> = names.collect();
    names.sort_by_cached_key(|name| (distance(typed, name), *name));
    names.dedup();
    names.truncate(MOST_SUGGESTIONS);
    names.join(", ")
}
