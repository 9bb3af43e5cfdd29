//! Counts the events in a chunk that cannot be stored, so that the report can say how many were lost.

use kymo_format::chunk::{Header, Kind};
use kymo_format::counts::{PAGE_BITS, PAGE_IDS};

use super::live_file::Loss;
use super::stream::LossCause;
use super::{Image, names};

pub fn count(image: &Image, header: &Header, records: &[u8], cause: LossCause) {
    let loss = if header.kind == Kind::SAMPLES { Loss::Samples } else { Loss::Events };
    let count = header.kind.count_records(records).unwrap_or_else(|| events_in_page(header.sequence, records));
    image.live.count_loss(loss, count, cause);
}

/// A page of counts holds bytes and ticks as well as events. Only the kind of each id's name tells which is which.
fn events_in_page(sequence: u32, records: &[u8]) -> u64 {
    let first = sequence as usize % (1 << PAGE_BITS) * PAGE_IDS;
    let count_of = |id: usize| {
        let bytes = id.checked_sub(first).and_then(|index| records.as_chunks().0.get(index));
        bytes.map_or(0, |&bytes| u64::from_le_bytes(bytes))
    };
    names::all().flat_map(|name| name.fact.ids_of_events()).map(|id| count_of(id as usize)).sum()
}
