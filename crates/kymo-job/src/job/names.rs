//! What one image's ids stand for, and how often each was counted.

use std::collections::BTreeMap;

use kymo_format::chunk::Kind;
use kymo_format::read::Image;
use kymo_format::sample::Frame;
use kymo_format::{counts, device, fact, mpi};
use serde::{Deserialize, Serialize};

use super::identity::text;

/// A [`fact::Name`], whose constants say what the fields hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Name {
    pub kind: u32,
    pub frame: Frame,
    pub text: String,
    pub file: String,
    pub line: u32,
    /// Of an MPI site.
    pub class: Option<mpi::Class>,
}

impl Name {
    /// Whether it is entered and left.
    pub fn is_region(&self) -> bool {
        matches!(self.kind, fact::Name::FUNCTION | fact::Name::REGION | fact::Name::FORT_FUNCTION)
    }

    /// The frames that follow `frame` in a heap's or a device's site.
    pub fn callers(&self) -> impl Iterator<Item = Frame> {
        let has_callers = matches!(self.kind, fact::Name::HEAP_SITE | device::name::CALL_SITE);
        kymo_format::heap::read_callers(if has_callers { &self.text } else { "" })
    }

    pub fn has_frame(&self) -> bool {
        self.kind == device::name::CALL_SITE
            || matches!(
                self.kind,
                fact::Name::FUNCTION | fact::Name::BLOCK | fact::Name::MPI_SITE | fact::Name::HEAP_SITE
            )
            || self.kind == kymo_format::openmp::name::SITE
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Count {
    /// May be [`counts::ANY_THREAD`].
    pub thread: u32,
    pub id: u32,
    /// Never 0.
    pub count: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Names {
    pub by_id: BTreeMap<u32, Name>,
    pub counts: Vec<Count>,
}

impl Names {
    pub fn define(&mut self, name: fact::Name) {
        let fact::Name { id, kind, frame, line, .. } = name;
        let class = (kind == fact::Name::MPI_SITE).then(|| mpi::Class::of_site(&name));
        self.by_id.insert(id, Name { kind, frame, text: text(name.text), file: text(name.file), line, class });
    }

    /// Returns how many pages could not be read.
    pub fn read_counts(&mut self, image: &Image) -> u64 {
        let mut unreadable = 0;
        for page in image.lanes(Kind::COUNTS).flatten() {
            let Ok(records) = image.records(page) else {
                unreadable += 1;
                continue;
            };
            let count = |(id, count)| Count { thread: page.header.thread, id, count };
            self.counts.extend(counts::decode(page.header.sequence, &records).map(count));
        }
        unreadable
    }

    /// Each count whose id is defined, with its name.
    pub fn counted(&self) -> impl Iterator<Item = (Count, &Name)> {
        self.counts.iter().filter_map(|count| Some((*count, self.by_id.get(&count.id)?)))
    }
}
