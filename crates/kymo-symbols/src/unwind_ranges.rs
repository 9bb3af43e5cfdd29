//! Function boundaries from `.eh_frame`, which survives stripping.

use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, EhFrame, UnwindSection};
use object::{Object, ObjectSection};

use super::dwarf;

pub struct UnwindRanges(Vec<Range<u64>>);

impl UnwindRanges {
    pub fn read(file: &object::File) -> Self {
        let Some(section) = file.section_by_name(".eh_frame") else { return Self(Vec::new()) };
        let mut eh_frame = EhFrame::new(section.data().unwrap_or_default(), dwarf::endian(file));
        eh_frame.set_address_size(if file.is_64() { 8 } else { 4 });
        let bases = BaseAddresses::default().set_eh_frame(section.address());

        let mut ranges = Vec::new();
        let mut entries = eh_frame.entries(&bases);
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(function) = partial.parse(EhFrame::cie_from_offset)
                && function.len() > 0
            {
                ranges.push(function.initial_address()..function.end_address());
            }
        }
        ranges.sort_unstable_by_key(|range| range.start);
        Self(ranges)
    }

    pub fn containing(&self, address: u64) -> Option<&Range<u64>> {
        let after = self.0.partition_point(|range| range.start <= address);
        self.0[..after].last().filter(|range| range.contains(&address))
    }

    pub fn starting_at(&self, address: u64) -> Option<&Range<u64>> {
        self.containing(address).filter(|range| range.start == address)
    }

    pub fn starts(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|range| range.start)
    }
}
