//! One image's OpenMP regions, and its threads' records of them.

use std::iter::{Peekable, successors};

use kymo_format::fact;
use kymo_format::openmp::{self, Event};
use kymo_format::read::{Image, ThreadStream};
use kymo_format::stack::Frame;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::binaries::{Instruction, Modules};

/// Of teams opened by workers of other teams. Each level at least doubles the threads, so no run has more.
const MOST_LEVELS: usize = 32;

/// A parallel region, as reached by one call stack.
#[derive(Serialize, Deserialize)]
pub struct Region {
    pub is_nested: bool,
    /// Where the outlined body starts.
    body: Option<Frame>,
    /// The opener's, root first.
    stack: Vec<Frame>,
    /// The region that the opener was a worker of, or 0.
    joined: u32,
}

impl Region {
    /// The opener's stack, root first, and then the body if it is known.
    pub fn path(&self, modules: &Modules) -> impl DoubleEndedIterator<Item = Instruction> {
        self.stack.iter().chain(&self.body).map(|&frame| modules.instruction(frame))
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Regions(pub FxHashMap<u32, Region>);

impl Regions {
    /// Takes a name if it is a region's.
    pub fn define(&mut self, fact: &fact::Name) {
        if matches!(fact.kind, fact::Name::OPENMP_REGION | fact::Name::OPENMP_NESTED_REGION) {
            let body = Some(fact.frame).filter(|&frame| frame != Frame::default());
            let is_nested = fact.kind == fact::Name::OPENMP_NESTED_REGION;
            self.0.insert(fact.id, Region { is_nested, body, stack: fact.stack.frames().collect(), joined: fact.line });
        }
    }

    /// A region, and those that its opener's stack continues in.
    pub fn outwards(&self, id: u32) -> impl Iterator<Item = &Region> {
        // A region is named after those around it, so damage cannot make a circle.
        let ids = successors(Some(id), |id| self.0.get(id).map(|region| region.joined).filter(|outer| outer < id));
        ids.map_while(|id| self.0.get(&id)).take(MOST_LEVELS)
    }
}

/// A thread's records, with their ticks. `None` stands where some are missing.
pub fn events<'a>(image: &'a Image, stream: ThreadStream<'a>) -> impl Iterator<Item = (u64, Option<Event>)> + 'a {
    let (mut next_sequence, mut last_tick) = (0, 0);
    stream.chunks.iter().flat_map(move |chunk| {
        let mut events = Vec::from_iter((chunk.header.sequence != next_sequence).then_some((last_tick, None)));
        next_sequence = chunk.header.sequence.wrapping_add(1);
        let decoded = image.records(chunk).ok().and_then(|records| {
            let add = |tick: u64, event| {
                last_tick = tick.max(last_tick);
                events.push((last_tick, Some(event)));
            };
            openmp::decode(chunk.header.first_tick, &records, add).ok()
        });
        events.extend(decoded.is_none().then_some((last_tick, None)));
        events
    })
}

/// Follows one thread through the regions that it works for.
pub struct Worker<'a> {
    events: Peekable<Box<dyn Iterator<Item = (u64, Option<Event>)> + 'a>>,
    region: u32,
}

impl<'a> Worker<'a> {
    pub fn new(image: &'a Image, stream: ThreadStream<'a>) -> Self {
        let events: Box<dyn Iterator<Item = _>> = Box::new(events(image, stream));
        Self { events: events.peekable(), region: 0 }
    }

    /// The region that it last joined, or 0. Ticks must not fall from one call to the next.
    pub fn region_at(&mut self, tick: u64) -> u32 {
        while let Some((_, event)) = self.events.next_if(|&(at, _)| at <= tick) {
            match event {
                Some(Event::Join { region, .. } | Event::Follow { region }) => self.region = region,
                Some(_) => {}
                None => self.region = 0,
            }
        }
        self.region
    }
}
