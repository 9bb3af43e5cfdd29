//! The one sequence of packets that a trace is, with its tracks and interned text.

use std::io::{self, Write};

use kymo_analysis::trace::Time;
use prost::Message;
use rustc_hash::FxHashMap;

use super::proto::{self, Interned, InternedData, Packet, TrackDescriptor, TrackEvent};
use crate::timeline::Origin;

const BUFFER_BYTES: usize = 1 << 16;

/// Perfetto's tables of text.
#[derive(Clone, Copy)]
pub enum Text {
    Category,
    Name,
    ArgumentName,
    Argument,
    Function,
    Module,
    File,
}

pub struct Sequence<'a> {
    out: &'a mut dyn Write,
    /// After a failure nothing more is written.
    outcome: io::Result<()>,
    buffer: Vec<u8>,
    origin: Origin,
    interned: [FxHashMap<String, u64>; Text::File as usize + 1],
    tracks: u64,
}

impl<'a> Sequence<'a> {
    pub fn new(out: &'a mut dyn Write, origin: Origin) -> Self {
        let mut sequence =
            Self { out, outcome: Ok(()), buffer: Vec::new(), origin, interned: <_>::default(), tracks: 0 };
        sequence.write(Packet { sequence_flags: Packet::STATE_CLEARED, ..Packet::default() });
        sequence
    }

    #[inline]
    fn write(&mut self, packet: Packet) {
        let trace = proto::Trace { packet: Packet { trusted_packet_sequence_id: 1, ..packet } };
        trace.encode_raw(&mut self.buffer);
        if self.buffer.len() >= BUFFER_BYTES {
            if self.outcome.is_ok() {
                self.outcome = self.out.write_all(&self.buffer);
            }
            self.buffer.clear();
        }
    }

    /// Writes what is left, or gives the first failure.
    pub fn flush(&mut self) -> io::Result<()> {
        std::mem::replace(&mut self.outcome, Ok(()))?;
        self.out.write_all(&self.buffer).inspect(|()| self.buffer.clear())
    }

    #[inline]
    pub fn at(&mut self, time: Time, packet: Packet) {
        self.write(Packet { timestamp: Some(self.origin.until(time)), sequence_flags: Packet::NEEDS_STATE, ..packet });
    }

    #[inline]
    pub fn event(&mut self, time: Time, track_uuid: u64, kind: u32, event: TrackEvent) {
        self.at(time, Packet { track_event: Some(TrackEvent { kind, track_uuid, ..event }), ..Packet::default() });
    }

    /// Returns its uuid.
    pub fn track(&mut self, track: TrackDescriptor) -> u64 {
        self.tracks += 1;
        let track = TrackDescriptor { uuid: self.tracks, ..track };
        self.write(Packet { track_descriptor: Some(track.into()), ..Packet::default() });
        self.tracks
    }

    pub fn define(&mut self, data: InternedData) {
        self.write(Packet {
            interned_data: Some(data.into()),
            sequence_flags: Packet::NEEDS_STATE,
            ..Packet::default()
        });
    }

    pub fn intern(&mut self, table: Text, text: &str) -> u64 {
        let known = &mut self.interned[table as usize];
        if let Some(&iid) = known.get(text) {
            return iid;
        }
        let (iid, mut data) = (known.len() as u64 + 1, InternedData::default());
        known.insert(text.to_owned(), iid);
        let list = match table {
            Text::Category => &mut data.event_categories,
            Text::Name => &mut data.event_names,
            Text::ArgumentName => &mut data.debug_annotation_names,
            Text::Argument => &mut data.debug_annotation_string_values,
            Text::Function => &mut data.function_names,
            Text::File => &mut data.source_paths,
            Text::Module => {
                data.mappings.push(proto::Mapping { iid, path_string_id: iid });
                &mut data.mapping_paths
            }
        };
        list.push(Interned { iid, text: text.to_owned() });
        self.define(data);
        iid
    }
}
