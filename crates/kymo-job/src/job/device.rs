//! One image's operations on devices. Their records are decoded only on demand.

use std::collections::BTreeMap;

use kymo_format::chunk::Kind as ChunkKind;
use kymo_format::device::{self, Device, Kind, Operation};
use kymo_format::fact;
use kymo_format::read::Image;
use serde::{Deserialize, Serialize};

use super::identity::text;
use crate::counter::Counter;

#[derive(Default, Serialize, Deserialize)]
pub struct Devices {
    /// By id. The name is kept beside it.
    pub operations: BTreeMap<u32, (Operation<'static>, String)>,
    /// What the process holds on each device.
    pub memory: BTreeMap<Device, Counter>,
    pub last_tick: u64,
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
        if let Some(Ok(operation)) = (fact.kind == fact::Name::DEVICE_OPERATION).then(|| Operation::read(fact.text)) {
            let Operation { kind, device, site, stream, echoes, name } = operation;
            self.operations.insert(fact.id, (Operation { kind, device, site, stream, echoes, name: &[] }, text(name)));
            self.memory.extend((kind == Kind::Alloc).then(|| (device, memory_counter(device))));
        }
    }

    pub fn find_last_tick(&mut self, image: &Image) {
        for last in image.thread_streams(ChunkKind::DEVICE).filter_map(|stream| stream.chunks.last()) {
            // A chunk that is still in its slot does not tell its last tick.
            let records = image.records(last).unwrap_or_default();
            _ = device::decode(last.header.first_tick, &records, |tick, _| self.last_tick = self.last_tick.max(tick));
        }
    }
}
