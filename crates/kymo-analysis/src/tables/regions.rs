//! Measured time in each instrumented function and region.

use kymo_profile::calls::{RegionId, summed_totals};

use crate::aggregate::Aggregator;
use crate::{Analysis, By, Table, Value};

pub fn build(analysis: &Analysis, by: By) -> Table {
    let mut rows = Aggregator::new(by, &["name", "kind"], &["calls", "self_s", "total_s", "throttled"]);
    for process in analysis.job.selected() {
        for ((thread, name), totals) in analysis.call_times().in_armnn(process) {
            let [self_s, total_s] =
                [totals.self_ticks, totals.total_ticks].map(|it| process.recorded.timeline.duration_s(it));
            let measures: [Value; 4] = [totals.calls.into(), self_s.into(), total_s.into(), false.into()];
            rows.add(by.place(process, *thread), vec![name.as_str().into(), "armnn".into()], &measures);
        }
        let mut add = |thread, id, calls: u64, ticks: [u64; 2]| {
            let region = analysis.catalog().region(id);
            let is_throttled = region.counted.is_throttled;
            let [self_s, total_s] =
                ticks.map(|ticks| (!is_throttled).then(|| process.recorded.timeline.duration_s(ticks)));
            let calls = Some(calls).filter(|_| !region.counted.is_unplaced);
            let measures: [Value; 4] = [calls.into(), self_s.into(), total_s.into(), is_throttled.into()];
            rows.add(by.place(process, thread), vec![region.name.into(), region.kind.name().into()], &measures);
        };
        let mut summed = summed_totals(process, analysis.catalog());
        for measured in analysis.call_times().of(process) {
            for (&id, totals) in &measured.folded.regions {
                let more = summed.remove(&(measured.thread, id)).unwrap_or_default();
                let self_ticks = totals.self_ticks.saturating_add_signed(more.self_ticks);
                let total_ticks = totals.total_ticks.saturating_add(more.total_ticks);
                add(measured.thread, id, totals.calls.saturating_add(more.calls), [self_ticks, total_ticks]);
            }
        }
        for ((thread, id), totals) in summed {
            add(thread, id, totals.calls, [totals.self_ticks.max(0) as u64, totals.total_ticks]);
        }
        for (count, _) in process.recorded.names.counted().filter(|(_, name)| name.is_region()) {
            let meaning = analysis.catalog().meaning(process, count.id);
            let is_shown = process.is_whole() || analysis.catalog().region(meaning.region).counted.is_unplaced;
            if meaning.region != RegionId::NONE && is_shown {
                let calls = if meaning.called == RegionId::NONE { 0 } else { count.count };
                add(count.thread, meaning.region, calls, [0; 2]);
            }
        }
    }
    rows.finish()
}
