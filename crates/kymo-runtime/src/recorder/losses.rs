//! Counts the events in a chunk that cannot be stored, so that the report can say how many were lost.

use kymo_format::chunk::{Header, Kind};
use kymo_format::counts::{PAGE_BITS, PAGE_IDS};
use kymo_format::fact::Name;
use kymo_format::{calls, counters, device, io, mpi, openmp, sample};

use super::live_file::Loss;
use super::stream::LossCause;
use super::{Image, names};

pub fn count(image: &Image, header: &Header, records: &[u8], cause: LossCause) {
    let (loss, count) = match header.kind {
        Kind::SAMPLES => (Loss::Samples, sample::count(records)),
        Kind::CALLS => (Loss::Events, calls::count(records)),
        Kind::COUNTERS => (Loss::Events, counters::count(records)),
        Kind::DEVICE => (Loss::Events, device::count(records)),
        Kind::MPI => (Loss::Events, mpi::count(records)),
        Kind::OPENMP => (Loss::Events, openmp::count(records)),
        _ => (Loss::Events, events_in_page(header.sequence, records)),
    };
    image.live.count_loss(loss, count, cause);
}

/// A page of counts holds bytes and ticks as well as events. Only the kind of each id's name tells which is which.
fn events_in_page(sequence: u32, records: &[u8]) -> u64 {
    let first = sequence as usize % (1 << PAGE_BITS) * PAGE_IDS;
    let count_of = |id: usize| {
        let bytes = id.checked_sub(first).and_then(|index| records.as_chunks().0.get(index));
        bytes.map_or(0, |&bytes| u64::from_le_bytes(bytes))
    };
    const TEAMS_OPENED: u32 = openmp::name::FIRST_MEASURE + openmp::Measure::Calls as u32;
    let events_of = |&Name { kind, id, .. }: &Name| match kind {
        Name::FUNCTION..=Name::BLOCK
        | Name::MPI_SITE
        | Name::MPI_FAILED_POLLS
        | Name::HEAP_SITE
        | TEAMS_OPENED
        | device::name::OPERATION => count_of(id as usize),
        Name::IO_FILE => io::Op::ALL.iter().map(|op| count_of(id as usize + op.index(io::Measure::Calls))).sum(),
        _ => 0,
    };
    names::all().map(|name| events_of(&name.fact)).sum()
}
