//! One process's heap totals, by source line and by call stack.

use std::collections::BTreeMap;

use kymo_format::fact::Name as Kind;
use kymo_format::heap::{Change, MEASURES, Measure};
use kymo_format::stack::Frame;
use kymo_job::{Code, Ending, Location, Name, Process, SourceSite};

use crate::resources::measured;

/// C++ compiles these into the program. They may call the program's own functions in turn.
const TEMPLATE_PREFIXES: [&str; 3] = ["std::", "__gnu_cxx::", "operator new"];
/// The entry points of runtimes that may be linked into the program. All that these call is theirs too.
const RUNTIME_PREFIXES: [&str; 3] = ["_gfortran", "_FortranA", "__cxa_"];

#[derive(Clone, Copy, Default)]
pub struct HeapTotals {
    pub allocations: u64,
    pub bytes: u64,
    pub peak_bytes: u64,
    /// Unknown unless the process exited: one that was killed, or replaced, never got to free its blocks.
    pub leaked_bytes: Option<u64>,
}

/// A site, and one way to it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct HeapStack {
    pub site: SourceSite,
    /// As many as were recorded, innermost first.
    pub callers: Vec<String>,
}

pub fn allocations(process: &Process) -> u64 {
    let of_site = |(.., counts): (_, _, [u64; MEASURES])| counts[Measure::Allocations as usize];
    measured(process, Kind::HEAP_SITE).map(of_site).fold(0, u64::saturating_add)
}

/// The most that the process held at once.
pub fn peak_bytes(process: &Process) -> Option<u64> {
    let peak = |(.., counts): (_, _, [u64; MEASURES])| counts[Measure::PeakBytes as usize];
    measured(process, Kind::HEAP_PROCESS).map(peak).max()
}

pub fn by_site(code: &Code, process: &Process) -> BTreeMap<SourceSite, HeapTotals> {
    totals_by(process, |name, _| Some(site_among(&own_locations(code, process, name), code)))
}

pub fn by_stack(code: &Code, process: &Process) -> BTreeMap<HeapStack, HeapTotals> {
    totals_by(process, |name, allocations| {
        // A name without any only sums the stacks that end in its frame.
        let locations = (allocations > 0).then(|| own_locations(code, process, name))?;
        let callers = locations.iter().skip(1).filter(|&&caller| !has_prefix(code, caller, &TEMPLATE_PREFIXES));
        let callers = callers.map(|&caller| code.site(caller)).collect();
        Some(HeapStack { site: site_among(&locations, code), callers })
    })
}

/// `row_of` is given each name, with its number of allocations.
fn totals_by<Row: Ord>(process: &Process, row_of: impl Fn(&Name, u64) -> Option<Row>) -> BTreeMap<Row, HeapTotals> {
    let mut recorded: Vec<(u32, &Name, [u64; MEASURES])> = measured(process, Kind::HEAP_SITE).collect();
    recorded.sort_by_key(|(_, name, _)| name.stack.is_empty());
    // The live bytes of a frame alone include those of the longer stacks that start with it.
    let mut live_in_stacks: BTreeMap<(u16, u64), u64> = BTreeMap::new();
    let (mut numbers, mut number_by_id, mut rows) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
    for (id, name, [allocations, bytes, mut live_bytes, peak_bytes]) in recorded {
        let in_stacks = live_in_stacks.entry((name.frame.module(), name.frame.address())).or_default();
        if name.stack.is_empty() {
            let shared = live_bytes.min(*in_stacks);
            (live_bytes, *in_stacks) = (live_bytes - shared, *in_stacks - shared);
        } else {
            *in_stacks = in_stacks.saturating_add(live_bytes);
        }
        let Some(row) = row_of(name, allocations) else { continue };
        let number = *numbers.entry(row).or_insert(rows.len());
        rows.resize(numbers.len(), HeapTotals::default());
        number_by_id.insert(id, number);
        let totals = &mut rows[number];
        totals.allocations = totals.allocations.saturating_add(allocations);
        totals.bytes = totals.bytes.saturating_add(bytes);
        let live_bytes = totals.leaked_bytes.unwrap_or(0).saturating_add(live_bytes);
        totals.peak_bytes = totals.peak_bytes.max(peak_bytes).max(live_bytes);
        totals.leaked_bytes = Some(live_bytes);
    }
    raise_peaks_to_snapshots(process, &number_by_id, &mut rows);
    let has_exited = process.recorded.exit.is_some() && matches!(process.ending, Ending::Exited(_));
    let finished =
        |totals: HeapTotals| HeapTotals { leaked_bytes: totals.leaked_bytes.filter(|_| has_exited), ..totals };
    numbers.into_iter().map(|(row, number)| (row, finished(rows[number]))).filter(|it| it.1.allocations > 0).collect()
}

fn raise_peaks_to_snapshots(process: &Process, number_by_id: &BTreeMap<u32, usize>, rows: &mut [HeapTotals]) {
    // Other threads go on while a snapshot is taken, so it may show together what never was.
    let most_bytes = peak_bytes(process).unwrap_or(0);
    for changes in process.recorded.heap_snapshots.unbroken_runs() {
        let (mut by_site, mut by_row, mut changed_rows) = (BTreeMap::new(), BTreeMap::<usize, u64>::new(), Vec::new());
        for change in changes {
            match change {
                Change::Site { id, live_bytes } => {
                    let Some(&number) = number_by_id.get(&id) else { continue };
                    let (before, sum) =
                        (by_site.insert(id, live_bytes).unwrap_or(0), by_row.entry(number).or_default());
                    *sum = sum.wrapping_sub(before).wrapping_add(live_bytes);
                    changed_rows.push(number);
                }
                Change::End => {
                    for number in changed_rows.drain(..) {
                        rows[number].peak_bytes = rows[number].peak_bytes.max(by_row[&number].min(most_bytes));
                    }
                }
            }
        }
    }
}

fn has_prefix(code: &Code, location: Location, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| code.name(location).starts_with(prefix))
}

fn site_among(locations: &[Location], code: &Code) -> SourceSite {
    locations.first().map_or_else(SourceSite::unknown, |&location| code.source_site(location))
}

/// Innermost first: from the program's own call, or else the outermost that was recorded, to no further than `main`.
fn own_locations(code: &Code, process: &Process, name: &Name) -> Vec<Location> {
    let is_code = |frame: &Frame| ![Frame::default(), Frame::ELIDED].contains(frame);
    let inlined = |frame| {
        let call = process.recorded.modules.instruction(frame);
        // A runtime's entry point may have left no frame.
        let entry = code.callee(call).map(Location::of).filter(|&entry| has_prefix(code, entry, &RUNTIME_PREFIXES));
        entry.into_iter().chain(code.locations(call).iter().rev().copied())
    };
    let mut all: Vec<Location> =
        [name.frame].into_iter().chain(name.callers()).filter(is_code).flat_map(inlined).collect();
    let is_main = |&location: &Location| code.is_fortran_program(location) || code.name(location) == "main";
    let before_start = all.iter().skip(1).position(|&location| code.name(location) == "_start");
    if let Some(outermost) = all.iter().position(is_main).or(before_start) {
        all.truncate(outermost + 1);
    }
    let past_runtime = all.iter().rposition(|&it| has_prefix(code, it, &RUNTIME_PREFIXES)).map_or(0, |index| index + 1);
    let own = (past_runtime..all.len()).find(|&index| !has_prefix(code, all[index], &TEMPLATE_PREFIXES));
    all.split_off(own.unwrap_or(all.len().saturating_sub(1)))
}
