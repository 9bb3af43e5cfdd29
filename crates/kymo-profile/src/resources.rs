//! One process's I/O totals, and the reading of those and the heap's. They are counts, so they have no thread and no
//! place in time.

use std::collections::BTreeMap;

use kymo_format::fact::Name as Kind;
use kymo_format::io;
use kymo_job::{Name, Process};

pub struct IoTotals<'a> {
    pub path: &'a str,
    pub op: io::Op,
    pub calls: u64,
    pub bytes: u64,
    pub time_s: f64,
}

/// The names of one kind, each with its id and the counts of the ids that it owns.
pub(crate) fn measured<const IDS: usize>(
    process: &Process,
    kind: u32,
) -> impl Iterator<Item = (u32, &Name, [u64; IDS])> {
    let (names, mut totals) = (&process.recorded.names, BTreeMap::new());
    for count in names.counts.iter().filter(|_| process.is_whole()) {
        let owner = names.by_id.range(..=count.id).next_back();
        if let Some((id, name)) = owner.filter(|&(id, name)| name.kind == kind && count.id - id < IDS as u32) {
            totals.entry(id).or_insert((name, [0; IDS])).1[(count.id - id) as usize] = count.count;
        }
    }
    totals.into_iter().map(|(&id, (name, counts))| (id, name, counts))
}

pub fn io_by_file(process: &Process) -> impl Iterator<Item = IoTotals<'_>> {
    let of_file = move |(_, name, counts): (_, _, [u64; io::MEASURES])| io::Op::ALL.map(|op| (name, op, counts));
    measured(process, Kind::IO_FILE).flat_map(of_file).filter_map(|(name, op, counts): (&Name, _, _)| {
        let [calls, bytes, ticks] =
            [io::Measure::Calls, io::Measure::Bytes, io::Measure::Ticks].map(|measure| counts[op.index(measure)]);
        let (bytes, time_s) = (bytes.cast_signed().max(0).cast_unsigned(), process.recorded.timeline.duration_s(ticks));
        (calls > 0).then_some(IoTotals { path: &name.text, op, calls, bytes, time_s })
    })
}

/// The files some of whose bytes went through code that no wrapper sees.
pub fn files_with_inline_io(process: &Process) -> impl Iterator<Item = &str> {
    let files = measured::<{ io::MEASURES }>(process, Kind::IO_FILE);
    files.filter(|(.., counts)| counts[io::INLINE_CALLS] > 0).map(|(_, name, _)| name.text.as_str())
}
