//! Sums the inferences and layers that Arm NN timed. A layer runs within an inference, on the same thread.

use std::collections::BTreeMap;

use kymo_format::armnn::{self, Span};
use kymo_format::chunk::Kind;
use kymo_format::fact::Name;
use kymo_job::{Process, ThreadNumber};

use super::fold::Totals;
use super::stopwatch::Windows;

/// By thread and name. Arm NN knows threads by the kernel's ids, of which only the first thread's is recorded.
pub fn measure(process: &Process) -> Vec<((ThreadNumber, String), Totals)> {
    let by_id = fold(process);
    let name = |id| process.recorded.names.by_id.get(&id);
    let is_inference = |id| name(id).is_some_and(|name| name.kind == Name::ARMNN_INFERENCE);
    let mut in_layers: BTreeMap<ThreadNumber, u64> = BTreeMap::new();
    for (&(thread, _), totals) in by_id.iter().filter(|((_, id), _)| !is_inference(*id)) {
        let sum = in_layers.entry(thread).or_default();
        *sum = sum.saturating_add(totals.total_ticks);
    }
    let row = |((thread, id), mut totals): ((ThreadNumber, u32), Totals)| {
        totals.self_ticks = totals.total_ticks;
        // Each runtime has an id of its own for its inferences, and they are shown as one row.
        if let Some(left) = in_layers.get_mut(&thread).filter(|_| is_inference(id)) {
            let taken = totals.total_ticks.min(*left);
            *left -= taken;
            totals.self_ticks -= taken;
        }
        ((thread, name(id).map_or("[unknown]", |name| name.text.as_str()).to_owned()), totals)
    };
    by_id.into_iter().filter(|(_, totals)| *totals != Totals::default()).map(row).collect()
}

/// By thread and id.
fn fold(process: &Process) -> BTreeMap<(ThreadNumber, u32), Totals> {
    let (recorded, mut by_id) = (&process.recorded, BTreeMap::<_, Totals>::new());
    let (windows, mut reader) = (Windows::of(process), recorded.image.reader());
    for chunk in recorded.image.chunks(Kind::ARMNN_SPANS) {
        let records = reader.records(chunk).unwrap_or_default();
        let _ = armnn::decode(chunk.header.first_tick, records, |Span { id, tid, begin, end }| {
            let totals =
                by_id.entry((if tid == process.pid { ThreadNumber::MAIN } else { ThreadNumber::ANY }, id)).or_default();
            let mut stopwatch = windows.stopwatch();
            let (from, to) = (stopwatch.read(begin), stopwatch.read(end));
            totals.total_ticks = totals.total_ticks.saturating_add(to - from);
            if recorded.pauses.latest_end(begin).is_none_or(|resumed| resumed <= begin) {
                totals.calls += stopwatch.count(begin);
            }
        });
    }
    by_id
}
