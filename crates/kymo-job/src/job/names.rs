//! What one image's ids stand for, and how often each was counted.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use kymo_format::calls::Sum;
use kymo_format::chunk::Kind;
use kymo_format::read::{Image, ThreadNumber};
use kymo_format::stack::Frame;
use kymo_format::{counts, fact, mpi};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::identity::text;

/// A [`fact::Name`], whose constants say what the fields hold.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Name {
    pub kind: u32,
    pub frame: Frame,
    pub text: String,
    pub file: String,
    pub line: u32,
    /// Of an MPI site.
    pub class: Option<mpi::Class>,
    /// The frames that lead to `frame`, root first.
    pub stack: Box<[Frame]>,
}

impl Name {
    /// Whether it is entered and left.
    pub fn is_region(&self) -> bool {
        fact::Name::region_kind(self.kind).is_some()
    }

    /// Of a heap's or a device's site, innermost first.
    pub fn callers(&self) -> impl Iterator<Item = Frame> {
        self.stack.iter().rev().copied()
    }

    /// Whether `frame` is a frame. Some counters keep other numbers in that field.
    pub fn has_frame(&self) -> bool {
        use fact::Name as Kind;
        self.frame != Frame::default()
            && !matches!(self.kind, Kind::SUMMED_CALLS | Kind::MPI_TICKS..=Kind::MPI_MESSAGE_BYTES)
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Count {
    /// May be [`counts::ThreadNumber::ANY`].
    pub thread: ThreadNumber,
    pub id: u32,
    /// Never 0.
    pub count: u64,
}

/// One sum of one thread's calls of a region from one caller, which were timed and have no records.
#[derive(Clone, Copy)]
pub struct SummedCalls {
    pub thread: ThreadNumber,
    pub id: u32,
    /// 0 for none.
    pub caller: u32,
    pub sum: Sum,
    pub amount: u64,
}

type ById = Arc<BTreeMap<u32, Name>>;

fn write_names<S: Serializer>(names: &ById, serializer: S) -> Result<S::Ok, S::Error> {
    (**names).serialize(serializer)
}

fn read_names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ById, D::Error> {
    BTreeMap::deserialize(deserializer).map(Arc::new)
}

/// The names of many images. Ranks that run the same code mostly define the same.
#[derive(Default)]
pub struct SharedNames(HashSet<ById>);

#[derive(Default, Serialize, Deserialize)]
pub struct Names {
    #[serde(serialize_with = "write_names", deserialize_with = "read_names")]
    pub by_id: ById,
    pub counts: Vec<Count>,
}

impl Names {
    pub fn define(&mut self, name: fact::Name) {
        let fact::Name { id, kind, frame, line, .. } = name;
        let class = (kind == fact::Name::MPI_SITE).then(|| mpi::Class::from_number(name.class));
        let stack = name.stack.frames().collect();
        Arc::make_mut(&mut self.by_id)
            .insert(id, Name { kind, frame, text: text(name.text), file: text(name.file), line, class, stack });
    }

    pub fn share(&mut self, shared: &mut SharedNames) {
        match shared.0.get(&self.by_id) {
            Some(same) => self.by_id = same.clone(),
            None => _ = shared.0.insert(self.by_id.clone()),
        }
    }

    /// Returns how many pages could not be read.
    pub fn read_counts(&mut self, image: &Image) -> u64 {
        let mut unreadable = 0;
        for page in image.chunks(Kind::COUNTS) {
            let Ok(records) = image.records(page) else {
                unreadable += 1;
                continue;
            };
            let count = |(id, count)| Count { thread: ThreadNumber(page.header.thread), id, count };
            self.counts.extend(counts::decode(page.header.sequence, &records).map(count));
        }
        unreadable
    }

    pub fn summed_calls(&self) -> impl Iterator<Item = SummedCalls> {
        self.counts.iter().filter_map(|&Count { thread, id, count: amount }| {
            let (first_id, name) =
                self.by_id.range(..=id).next_back().filter(|it| it.1.kind == fact::Name::SUMMED_CALLS)?;
            let sum = *[Sum::Calls, Sum::Ticks, Sum::OutermostTicks].get((id - first_id) as usize)?;
            Some(SummedCalls { thread, id: name.line, caller: name.frame.address() as u32, sum, amount })
        })
    }

    /// Each count whose id is defined, with its name.
    pub fn counted(&self) -> impl Iterator<Item = (Count, &Name)> {
        self.counts.iter().filter_map(|count| Some((*count, self.by_id.get(&count.id)?)))
    }
}
