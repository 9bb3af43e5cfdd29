//! The part of `lines` that comes from Flang's line hook.

use kymo_format::fact;
use kymo_job::{Count, Name, Process};
use kymo_profile::calls::{RegionId, is_throttling};
use rustc_hash::FxHashMap;

use crate::aggregate::Aggregator;
use crate::{Analysis, By, Value};

fn key(name: &Name) -> (&str, u32, &str) {
    (&name.file, name.line, &name.text)
}

fn counts(process: &Process) -> impl Iterator<Item = (Count, &Name)> {
    process.recorded.names.counted().filter(|(_, name)| name.kind == fact::Name::FORT_LINE)
}

/// Adds `count` and `time_s` by file, line and function.
pub fn add(analysis: &Analysis, by: By, rows: &mut Aggregator) {
    // Each throttled line, with whether its count can be placed in the selected time.
    let mut throttled = FxHashMap::default();
    for process in analysis.job.selected() {
        for (_, name) in counts(process).filter(|(count, _)| is_throttling(count.thread)) {
            *throttled.entry(key(name)).or_insert(true) &= process.is_whole();
        }
    }
    let has_lines =
        |process: &&Process| process.recorded.names.by_id.values().any(|it| it.kind == fact::Name::FORT_LINE);
    for process in analysis.job.selected().filter(has_lines) {
        let mut add = |thread, id, count: u64, ticks| {
            let meaning = analysis.catalog().meaning(process, id);
            let name = process.recorded.names.by_id.get(&id).filter(|_| meaning.region != RegionId::NONE);
            let Some(name) = name else { return };
            let is_placed = throttled.get(&key(name)).copied();
            let count = Some(count).filter(|_| is_placed != Some(false));
            let is_timed = is_placed.is_none() && meaning.timed != RegionId::NONE;
            let time_s = is_timed.then(|| process.recorded.timeline.duration_s(ticks));
            let key = vec![name.file.as_str().into(), name.line.into(), name.text.as_str().into(), Value::Null];
            let measures =
                super::amounts::line_measures(analysis.metric(), <_>::default(), count.into(), time_s.into());
            rows.add(by.place(process, thread), key, &measures);
        };
        for measured in analysis.call_times().of(process) {
            measured.lines.iter().for_each(|(&id, totals)| add(measured.thread, id, totals.count, totals.ticks));
        }
        for (count, _) in counts(process).filter(|(count, _)| process.is_whole() || is_throttling(count.thread)) {
            add(count.thread, count.id, count.count, 0);
        }
    }
}
