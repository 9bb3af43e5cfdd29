//! One image's operations on devices, and where their records are. Those are decoded only on demand.

use std::collections::BTreeMap;

use kymo_format::chunk::Kind as ChunkKind;
use kymo_format::device::{self, Device, Kind, Operation, name};
use kymo_format::fact;

use kymo_format::read::{Chunk, Image};
use serde::{Deserialize, Serialize};

use super::identity::text;
use crate::counter::Counter;

#[derive(Default, Serialize, Deserialize)]
pub struct Devices {
    /// By id. The name is kept beside it.
    pub operations: BTreeMap<u32, (Operation<'static>, String)>,
    /// What the process holds on each device.
    pub memory: BTreeMap<Device, Counter>,
    /// One for each thread, in order and never empty.
    pub lanes: Vec<Vec<Chunk>>,
    pub last_tick: u64,
    /// Whether a lane's numbering skips a chunk.
    pub lacks_chunks: bool,
}

pub fn device_name(device: Device) -> Option<String> {
    match device {
        Device::Unknown => None,
        Device::Host => Some("host".to_owned()),
        Device::Nvidia(number) => Some(format!("nvidia:{number}")),
        Device::Radeon(number) => Some(format!("radeon:{number}")),
        Device::Other(number) => Some(format!("other:{number}")),
    }
}

fn memory_counter(device: Device) -> Counter {
    Counter {
        id: u32::MAX - device.to_number() as u32,
        backend: None,
        name: device_name(device).map_or("device.memory".to_owned(), |name| format!("device.memory.{name}")),
        unit: "bytes".to_owned(),
        description: "What the program has allocated on the device".to_owned(),
        accumulates: false,
        unavailable: None,
    }
}

impl Devices {
    /// Takes a name if it is an operation's.
    pub fn define(&mut self, fact: &fact::Name) {
        if let Some(Ok(operation)) = (fact.kind == name::OPERATION).then(|| Operation::read(fact.text)) {
            let Operation { kind, device, site, stream, echoes, name } = operation;
            self.operations.insert(fact.id, (Operation { kind, device, site, stream, echoes, name: &[] }, text(name)));
            self.memory.extend((kind == Kind::Alloc).then(|| (device, memory_counter(device))));
        }
    }

    pub fn index(&mut self, image: &Image) {
        for lane in image.lanes(ChunkKind::DEVICE) {
            let Some(last) = lane.last() else { continue };
            self.lacks_chunks |= last.header.sequence as usize >= lane.len();
            // A chunk that is still in its slot does not tell its last tick.
            let records = image.records(last).unwrap_or_default();
            _ = device::decode(last.header.first_tick, &records, |tick, _| self.last_tick = self.last_tick.max(tick));
            self.lanes.push(lane.to_vec());
        }
    }
}
