//! A rank's MPI calls, made up from exact numbers.
//!
//! ```
//! use kymo_format::{stack::Frame, synthetic::{SyntheticImage, SyntheticMpi}};
//!
//! let mut image = SyntheticImage::rank(0, 2);
//! let mut mpi = SyntheticMpi::init(&mut image, 0, 2, 1_000);
//! let site = mpi.site("MPI_Send", Frame::new(1, 0x40));
//! mpi.send(site, 2_000..2_500, 1, 7, 64).finalize(3_000);
//! ```

use std::collections::HashMap;
use std::ops::Range;

use super::SyntheticImage;
use crate::chunk::Kind;
use crate::fact::{MpiCommunicator, MpiFinalize, MpiGroup, MpiStart, Name};
use crate::mpi::{
    Call, Class, Collective, Context, Counter, Envelope, Event, MAX_RECORD_BYTES, Message, Ordinal, Pattern, WORLD_ID,
    members,
};
use crate::stack::Frame;
use crate::wire::Writer;

/// The number of `MPI_COMM_WORLD`, and of its group.
pub const WORLD: u32 = 1;
/// About as the runtime has it.
const CHUNK_BYTES: usize = 63 << 10;

/// Stores its last chunk when dropped. It gives out name ids from 1.
pub struct SyntheticMpi<'a> {
    pub image: &'a mut SyntheticImage,
    thread: u32,
    context: Box<Context>,
    records: Vec<u8>,
    ticks: Range<u64>,
    names: u32,
    communicators: u32,
    ordinals: HashMap<(Envelope, bool), u64>,
    collectives: HashMap<u32, u64>,
}

impl<'a> SyntheticMpi<'a> {
    /// `MPI_Init` returns at `tick`.
    pub fn init(image: &'a mut SyntheticImage, rank: u32, ranks: u32, tick: u64) -> Self {
        image.fact(MpiStart { tick, rank: Some(rank), ranks: Some(ranks), ..MpiStart::default() });
        let mut mpi = Self {
            image,
            thread: 0,
            context: Box::new(Context::new(0)),
            records: Vec::new(),
            ticks: 0..0,
            names: 0,
            communicators: 0,
            ordinals: HashMap::new(),
            collectives: HashMap::new(),
        };
        mpi.communicator(WORLD_ID, &Vec::from_iter(0..ranks));
        mpi
    }

    pub fn finalize(&mut self, tick: u64) {
        self.end_chunk().image.fact(MpiFinalize { tick });
    }

    /// With the class of the MPI function that `call` names.
    pub fn site(&mut self, call: &str, frame: Frame) -> u32 {
        let class = Class::of_function(call).number();
        self.define(Name { kind: Name::MPI_SITE, frame, text: call.as_bytes(), class, ..Name::default() })
    }

    /// The id under which to give its count to [`SyntheticImage::counts`].
    pub fn counter(&mut self, counter: Counter) -> u32 {
        match counter {
            Counter::Calls { site } => site,
            _ => self.define(counter.name().expect("every other counter has a name")),
        }
    }

    fn define(&mut self, name: Name) -> u32 {
        self.names += 1;
        self.image.fact(Name { id: self.names, ..name });
        self.names
    }

    /// Returns its number, which is its group's too.
    pub fn communicator(&mut self, id: u64, ranks: &[u32]) -> u32 {
        self.communicators += 1;
        let (number, mut runs) = (self.communicators, vec![0; 32 * (1 + ranks.len())]);
        let (length, _) = members::encode(ranks, &mut runs);
        self.image.fact(MpiGroup { number, first: 0, runs: &runs[..length] });
        self.image.fact(MpiCommunicator { number, id, group: number, remote_group: None });
        number
    }

    /// Later events are this thread's.
    pub fn on_thread(&mut self, thread: u32) -> &mut Self {
        self.end_chunk().thread = thread;
        self
    }

    pub fn end_chunk(&mut self) -> &mut Self {
        if !self.records.is_empty() {
            self.image.chunk(Kind::MPI, self.thread, self.ticks.start, self.ticks.end, &self.records);
            self.records.clear();
        }
        self
    }

    pub fn event(&mut self, call: Call, event: Event) -> &mut Self {
        if self.records.len() > CHUNK_BYTES {
            self.end_chunk();
        }
        if self.records.is_empty() {
            self.ticks.start = call.entered;
            self.context.start_chunk(call.entered);
        }
        self.ticks.end = call.exited;
        let mut buffer = [0; MAX_RECORD_BYTES];
        let mut writer = Writer::new(&mut buffer);
        self.context.encode(&call, &event, &mut writer);
        let length = writer.wanted();
        self.records.extend(&buffer[..length]);
        self
    }

    /// A call that has not returned.
    pub fn enter(&mut self, site: u32, tick: u64, before: &[Event]) -> &mut Self {
        let call = Call { site, entered: tick, exited: tick };
        [Event::Enter].iter().chain(before).fold(self, |mpi, &event| mpi.event(call, event))
    }

    /// A whole call, with the events before and after its exit.
    pub fn call(&mut self, site: u32, ticks: Range<u64>, before: &[Event], after: &[Event]) -> &mut Self {
        let call = Call { site, entered: ticks.start, exited: ticks.end };
        let entered = self.enter(site, ticks.start, before);
        [Event::Exit].iter().chain(after).fold(entered, |mpi, &event| mpi.event(call, event))
    }

    /// The next message of a channel. Dropping it makes a gap.
    pub fn next_message(&mut self, envelope: Envelope, is_send: bool, bytes: u64) -> Message {
        let next = self.ordinals.entry((envelope, is_send)).or_default();
        *next += 1;
        Message { envelope, ordinal: Ordinal::Known(*next - 1), bytes }
    }

    pub fn next_collective(&mut self, communicator: u32, pattern: Pattern, root: Option<u32>) -> Collective {
        let next = self.collectives.entry(communicator).or_default();
        *next += 1;
        Collective { communicator, ordinal: *next - 1, pattern, root }
    }

    /// A blocking standard send on the world.
    pub fn send(&mut self, site: u32, ticks: Range<u64>, peer: u32, tag: i32, bytes: u64) -> &mut Self {
        let envelope = Envelope { communicator: WORLD, peer, tag };
        let message = self.next_message(envelope, true, bytes);
        let sent = Event::Sent { message, is_synchronous: false, is_blocking: true };
        self.call(site, ticks, &[Event::Awaits { envelope, is_send: true }], &[sent])
    }

    /// A blocking receive on the world.
    pub fn receive(&mut self, site: u32, ticks: Range<u64>, peer: u32, tag: i32, bytes: u64) -> &mut Self {
        let envelope = Envelope { communicator: WORLD, peer, tag };
        let received = Event::Received { message: self.next_message(envelope, false, bytes), posted: None };
        self.call(site, ticks, &[Event::Awaits { envelope, is_send: false }], &[received])
    }

    /// A blocking collective on the world, with what it moves.
    pub fn collective(
        &mut self,
        site: u32,
        ticks: Range<u64>,
        pattern: Pattern,
        root: Option<u32>,
        after: &[Event],
    ) -> &mut Self {
        let collective = self.next_collective(WORLD, pattern, root);
        self.call(site, ticks, &[Event::Collective { collective, is_blocking: true }], after)
    }
}

impl Drop for SyntheticMpi<'_> {
    fn drop(&mut self) {
        self.end_chunk();
    }
}
