//! Follows the timeline's graph to the inferences and layers that ran, keeping only what later messages can need.
//!
//! ```text
//! network ─child─► layer ─child─► workload ─execution_of─► workload_execution ◄─child─ inference
//! ```
//!
//! When the timeline is switched on after a network was loaded, Arm NN replays the network's structure, and there makes
//! every workload a child of every layer but the inputs and outputs. Both come in the order of execution, so the nth
//! workload is the nth layer's. Where they differ in number, the layer is unknown.

use std::collections::{HashMap, VecDeque};

use crate::protocol::messages::{EXECUTION_LINK, LABEL_LINK, Message, RETENTION_LINK};

/// Of each map. What comes past it is ignored.
pub const MAX_ENTRIES: usize = 1 << 16;
/// An input or output layer gets a new workload for each inference, and is never told of the old one's end.
const MAX_WORKLOADS_PER_LAYER: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Inference,
    /// With the guid of its name, if that is known.
    Layer(Option<u64>),
}

pub struct Execution {
    pub subject: Subject,
    pub thread: u32,
    pub begin_ns: u64,
    pub end_ns: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    #[default]
    Other,
    Network,
    Layer,
    Inference,
    WorkloadExecution,
}

#[derive(Clone, Copy)]
struct Event {
    time_ns: u64,
    thread: u32,
}

/// The layers that have named one workload as their child.
#[derive(Clone, Copy)]
struct ParentLayers {
    /// Its position among a layer's children, if that was the same in every layer.
    place: Option<usize>,
    layers: usize,
    last_layer: u64,
}

#[derive(Default)]
struct Entity {
    kind: Kind,
    /// A layer's name, which passes to its workloads and on to their executions.
    name: Option<u64>,
    start: Option<Event>,
    /// The layers of a network, or the workloads of a layer. Each entity is in at most one such list.
    parts: VecDeque<u64>,
    is_part: bool,
    parents: Option<ParentLayers>,
    /// A layer's workloads since one of its own last ran.
    siblings: usize,
    has_run: bool,
}

#[derive(Default)]
pub struct Timeline {
    /// An event class has its name's text.
    labels: HashMap<u64, Box<[u8]>>,
    entities: HashMap<u64, Entity>,
    /// Those not yet linked to an entity.
    events: HashMap<u64, Event>,
    /// In all the lists of parts.
    listed_parts: usize,
    pub inferences: u64,
    /// Whether a message referred to one that never came.
    pub has_gap: bool,
    pub has_overflowed: bool,
}

/// `None` if the key is new and the map is full.
fn with_room<'a, T>(map: &'a mut HashMap<u64, T>, key: u64, is_full: &mut bool) -> Option<&'a mut HashMap<u64, T>> {
    let has_room = map.len() < MAX_ENTRIES || map.contains_key(&key);
    *is_full |= !has_room;
    has_room.then_some(map)
}

impl Timeline {
    pub fn label(&self, guid: u64) -> &[u8] {
        self.labels.get(&guid).map_or(&[], |text| text)
    }

    /// Returns the execution that the message ends, if any.
    pub fn take(&mut self, message: Message) -> Option<Execution> {
        match message {
            Message::Label { guid, text } => self.define(guid, text.into()),
            Message::EventClass { guid, name } => self.define(guid, self.label(name).into()),
            Message::Event { guid, time_ns, thread } => {
                with_room(&mut self.events, guid, &mut self.has_overflowed)?.insert(guid, Event { time_ns, thread });
            }
            Message::Link { kind, head, tail, attribute } => match (kind, self.label(attribute)) {
                (LABEL_LINK, b"name") => self.entity(head)?.name = Some(tail),
                (LABEL_LINK, b"type") => self.entity(head)?.kind = self.kind_named(tail),
                (RETENTION_LINK, b"child") => self.add_child(head, tail)?,
                (RETENTION_LINK, b"execution_of") => self.entity(tail)?.name = self.run(head),
                (EXECUTION_LINK, b"start_of_life") => self.entity(head)?.start = self.events.remove(&tail),
                (EXECUTION_LINK, b"end_of_life") => return self.end(head, tail),
                (EXECUTION_LINK, _) => _ = self.events.remove(&tail),
                _ => {}
            },
            Message::Entity => {}
        }
        None
    }

    fn define(&mut self, guid: u64, text: Box<[u8]>) {
        if let Some(labels) = with_room(&mut self.labels, guid, &mut self.has_overflowed) {
            labels.insert(guid, text);
        }
    }

    fn entity(&mut self, guid: u64) -> Option<&mut Entity> {
        Some(with_room(&mut self.entities, guid, &mut self.has_overflowed)?.entry(guid).or_default())
    }

    fn kind_named(&self, label: u64) -> Kind {
        match self.label(label) {
            b"network" => Kind::Network,
            b"layer" => Kind::Layer,
            b"inference" => Kind::Inference,
            b"workload_execution" => Kind::WorkloadExecution,
            _ => Kind::Other,
        }
    }

    fn add_child(&mut self, parent: u64, child: u64) -> Option<()> {
        let owner = self.entities.get_mut(&parent).filter(|it| matches!(it.kind, Kind::Network | Kind::Layer))?;
        let follows_run = std::mem::take(&mut owner.has_run);
        let (kind, name, place) = (owner.kind, owner.name, if follows_run { 0 } else { owner.siblings });
        owner.siblings = place + 1;
        let part = self.entity(child)?;
        if kind == Kind::Layer {
            let known = part.parents.get_or_insert(ParentLayers { place: Some(place), layers: 0, last_layer: parent });
            if known.layers == place {
                part.name = name;
            }
            let place = known.place.filter(|&first| first == place);
            *known = ParentLayers { place, layers: known.layers + 1, last_layer: parent };
        }
        if std::mem::replace(&mut part.is_part, true) || self.listed_parts >= MAX_ENTRIES {
            return None;
        }
        let parts = &mut self.entities.get_mut(&parent)?.parts;
        parts.push_back(child);
        self.listed_parts += 1;
        if follows_run && parts.len() > MAX_WORKLOADS_PER_LAYER {
            let oldest = parts.pop_front()?;
            self.listed_parts -= 1;
            self.forget(oldest);
        }
        Some(())
    }

    /// Gives the name of the workload's layer, if that is certain.
    fn run(&mut self, workload: u64) -> Option<u64> {
        let &Entity { name, parents, .. } = self.entities.get(&workload)?;
        let ParentLayers { place, layers, last_layer } = parents?;
        let layer = self.entities.get_mut(&last_layer)?;
        layer.has_run |= layers == 1;
        name.filter(|_| place.is_some() && layers == layer.siblings)
    }

    fn forget(&mut self, guid: u64) {
        let mut ended = vec![guid];
        while let Some(guid) = ended.pop() {
            let parts = self.entities.remove(&guid).unwrap_or_default().parts;
            self.listed_parts -= parts.len();
            ended.extend(parts);
        }
    }

    fn end(&mut self, guid: u64, event: u64) -> Option<Execution> {
        let end = self.events.remove(&event);
        let found = self.entities.get(&guid).map(|entity| (entity.kind, entity.name, entity.start));
        self.forget(guid);
        let (subject, start, end) = match (found, end) {
            (Some((Kind::Inference, _, Some(start))), Some(end)) => (Subject::Inference, start, end),
            (Some((Kind::WorkloadExecution, name, Some(start))), Some(end)) => (Subject::Layer(name), start, end),
            (Some((Kind::Network | Kind::Layer, ..) | (Kind::Other, _, Some(_))), _) => return None,
            _ => {
                self.has_gap = true;
                return None;
            }
        };
        self.has_gap |= subject == Subject::Layer(None);
        self.inferences += u64::from(subject == Subject::Inference);
        Some(Execution { subject, thread: start.thread, begin_ns: start.time_ns, end_ns: end.time_ns })
    }

    #[cfg(test)]
    pub fn kept(&self) -> usize {
        self.entities.len() + self.events.len() + self.listed_parts
    }
}
