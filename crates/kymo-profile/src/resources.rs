//! One process's heap and I/O totals. They are counts, so they have no thread and no place in time.

use std::collections::BTreeMap;

use kymo_format::fact::Name as Kind;
use kymo_format::stack::Frame;
use kymo_format::{heap, io};
use kymo_job::{Code, Ending, Location, Name, Process, SourceSite};

/// C++ compiles these into the program.
const LIBRARY_PREFIXES: [&str; 3] = ["std::", "__gnu_cxx::", "operator new"];

#[derive(Clone, Copy, Default)]
pub struct HeapTotals {
    pub allocations: u64,
    pub bytes: u64,
    pub peak_bytes: u64,
    /// Unknown unless the process exited: one that was killed, or replaced, never got to free its blocks.
    pub leaked_bytes: Option<u64>,
}

pub struct IoTotals<'a> {
    pub path: &'a str,
    pub op: io::Op,
    pub calls: u64,
    pub bytes: u64,
    pub time_s: f64,
}

/// The names of one kind, each with the counts of the ids that it owns.
fn measured<const IDS: usize>(process: &Process, kind: u32) -> impl Iterator<Item = (&Name, [u64; IDS])> {
    let (names, mut totals) = (&process.recorded.names, BTreeMap::new());
    for count in names.counts.iter().filter(|_| process.is_whole()) {
        let owner = names.by_id.range(..=count.id).next_back();
        if let Some((id, name)) = owner.filter(|&(id, name)| name.kind == kind && count.id - id < IDS as u32) {
            totals.entry(id).or_insert((name, [0; IDS])).1[(count.id - id) as usize] = count.count;
        }
    }
    totals.into_values()
}

pub fn allocations(process: &Process) -> u64 {
    let of_site = |(_, counts): (_, [u64; heap::MEASURES])| counts[heap::Measure::Allocations as usize];
    measured(process, Kind::HEAP_SITE).map(of_site).fold(0, u64::saturating_add)
}

/// The most that the process held at once.
pub fn heap_peak_bytes(process: &Process) -> Option<u64> {
    let peak = |(_, counts): (_, [u64; heap::MEASURES])| counts[heap::Measure::PeakBytes as usize];
    measured(process, Kind::HEAP_PROCESS).map(peak).max()
}

pub fn heap_by_site(code: &Code, process: &Process) -> BTreeMap<SourceSite, HeapTotals> {
    let has_exited = process.recorded.exit.is_some() && matches!(process.ending, Ending::Exited(_));
    let mut recorded: Vec<(&Name, [u64; heap::MEASURES])> = measured(process, Kind::HEAP_SITE).collect();
    recorded.sort_by_key(|(name, _)| name.stack.is_empty());
    // The live bytes of a frame alone include those of the longer stacks that start with it.
    let mut live_in_stacks: BTreeMap<(u16, u64), u64> = BTreeMap::new();
    let mut sites: BTreeMap<SourceSite, HeapTotals> = BTreeMap::new();
    for (name, [allocations, bytes, mut live_bytes, peak_bytes]) in recorded {
        let in_stacks = live_in_stacks.entry((name.frame.module(), name.frame.address())).or_default();
        if name.stack.is_empty() {
            let shared = live_bytes.min(*in_stacks);
            (live_bytes, *in_stacks) = (live_bytes - shared, *in_stacks - shared);
        } else {
            *in_stacks = in_stacks.saturating_add(live_bytes);
        }
        let totals = sites.entry(site(code, process, name)).or_default();
        totals.allocations = totals.allocations.saturating_add(allocations);
        totals.bytes = totals.bytes.saturating_add(bytes);
        let live_bytes = totals.leaked_bytes.unwrap_or(0).saturating_add(live_bytes);
        totals.peak_bytes = totals.peak_bytes.max(peak_bytes).max(live_bytes);
        totals.leaked_bytes = Some(live_bytes);
    }
    sites.retain(|_, totals| totals.allocations > 0);
    sites.values_mut().for_each(|totals| totals.leaked_bytes = totals.leaked_bytes.filter(|_| has_exited));
    sites
}

/// The innermost function that is not the C++ library's, or else the outermost that was recorded.
fn site(code: &Code, process: &Process, name: &Name) -> SourceSite {
    let frames = [name.frame].into_iter().filter(|&frame| frame != Frame::default()).chain(name.callers());
    let inlined = |frame| code.locations(process.recorded.modules.instruction(frame)).iter().rev().copied();
    let locations: Vec<Location> = frames.flat_map(inlined).collect();
    let is_own = |&&location: &&Location| !LIBRARY_PREFIXES.iter().any(|it| code.name(location).starts_with(it));
    locations
        .iter()
        .find(is_own)
        .or(locations.last())
        .map_or_else(SourceSite::unknown, |&location| code.source_site(location))
}

pub fn io_by_file(process: &Process) -> impl Iterator<Item = IoTotals<'_>> {
    let of_file = move |(name, counts): (_, [u64; io::MEASURES])| io::Op::ALL.map(|op| (name, op, counts));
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
    files.filter(|(_, counts)| counts[io::INLINE_CALLS] > 0).map(|(name, _)| name.text.as_str())
}
