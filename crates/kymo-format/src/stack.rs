//! Call stacks: the one model that samples, sleeping threads and sites share. Safe in a signal handler.
//!
//! A stack is a list of [`Frame`]s, root first. It is stored as the id of its longest beginning that the chunk has
//! defined already, and then the frames that follow. Each of those defines the next id, from 1, so a stack that has been
//! seen before costs only its id:
//!
//! ```text
//! stack             stored as               defines
//! main solve dot    0, main solve dot       1 = main, 2 = main solve, 3 = main solve dot
//! main solve axpy   2, axpy                 4 = main solve axpy
//! main solve dot    3
//! ```
//!
//! Ids hold within one chunk. So a definition is committed together with its first use, a damaged or dropped chunk takes
//! no other with it, and the table does not grow with the run. A fact stands alone in its chunk, so its [`Stack`] starts
//! from nothing.
//!
//! A frame is stored as `distance << 1`, plus 1 if a module id follows. `distance` is how far its address lies from a
//! guess, zigzag-coded, and without an id the module is the guess's. The guess is the frame that last followed the same
//! caller in the chunk, and else the caller. A call site usually leads to one function, so most frames take a byte or two.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

use crate::limits::{self, Refusal};
use crate::wire::{Malformed, Reader, Writer};

/// The most frames stored. A deeper stack loses its middle to a [`Frame::ELIDED`].
pub const MAX_DEPTH: usize = limits::STACK_FRAMES.most;
/// A distance of 50 bits, and a module id.
pub const MAX_FRAME_BYTES: usize = 8 + 3;
/// All ids are forgotten before a stack that could take them past this. A chunk of Quantum ESPRESSO's samples, the most
/// varied that were measured, defines about half as many.
const MAX_IDS: usize = 4096;
/// Of the table of guesses, in which a caller's place is `scatter(frame) >> 32`, modulo this. It is 2 KiB to clear.
const PLACES: usize = 1024;

/// One entry of a stack, in 64 bits: a module id, and 48 bits whose meaning depends on that. See [`FrameKind`].
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
#[repr(transparent)]
pub struct Frame(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    /// The instruction that was interrupted, or a call, which is one byte before its return address.
    Native { module: u16, address: u64 },
    /// Something that is no code, by the id of a [`Name`](crate::fact::Name) of kind `FRAME`. Its module id is `0xffff`.
    Named { name: u32 },
    /// A line of a script. `code` is the id of a [`Name`](crate::fact::Name) with its function and file. Its module id
    /// is `0xfffe`, and `code` and `line` have 24 bits each.
    Interpreted { code: u32, line: u32 },
}

impl Frame {
    const ADDRESS_BITS: u32 = 48;
    const LINE_BITS: u32 = 24;
    const INTERPRETED: u16 = u16::MAX - 1;
    const NAMED: u16 = u16::MAX;
    /// The module of code that no file holds. Its addresses are the process's own.
    pub const NO_MODULE: u16 = 0;
    /// Stands for the frames that were left out. No name has this id.
    pub const ELIDED: Self = Self::named(0);

    /// A native frame. `address` is as the ELF file has it, not as mapped.
    #[inline]
    pub const fn new(module: u16, address: u64) -> Self {
        Self((module as u64) << Self::ADDRESS_BITS | address & ((1 << Self::ADDRESS_BITS) - 1))
    }

    pub const fn named(name: u32) -> Self {
        Self::new(Self::NAMED, name as u64)
    }

    /// A line that is too high to store becomes 0, which is an unknown one.
    pub fn interpreted(code: u32, line: u32) -> Self {
        let line = if line >> Self::LINE_BITS == 0 { line } else { 0 };
        Self::new(Self::INTERPRETED, u64::from(code) << Self::LINE_BITS | u64::from(line))
    }

    pub fn kind(self) -> FrameKind {
        let address = self.address();
        match self.module() {
            Self::NAMED => FrameKind::Named { name: address as u32 },
            Self::INTERPRETED => FrameKind::Interpreted {
                code: (address >> Self::LINE_BITS) as u32,
                line: address as u32 % (1 << Self::LINE_BITS),
            },
            module => FrameKind::Native { module, address },
        }
    }

    #[inline]
    pub fn module(self) -> u16 {
        (self.0 >> Self::ADDRESS_BITS) as u16
    }

    #[inline]
    pub fn address(self) -> u64 {
        self.0 & ((1 << Self::ADDRESS_BITS) - 1)
    }

    #[inline]
    fn write_near(self, guess: Self, writer: &mut Writer) {
        let distance = self.address() as i64 - guess.address() as i64;
        writer.number(((distance << 1 ^ distance >> 63) as u64) << 1 | u64::from(self.module() != guess.module()));
        if self.module() != guess.module() {
            writer.number(self.module().into());
        }
    }

    #[inline]
    pub(crate) fn read_near(guess: Self, reader: &mut Reader) -> Result<Self, Malformed> {
        let code = reader.number()?;
        let module = if code & 1 == 0 { guess.module() } else { reader.number()?.try_into().map_err(|_| Malformed)? };
        Ok(Self::new(module, guess.address().wrapping_add_signed((code >> 2) as i64 ^ -((code >> 1 & 1) as i64))))
    }
}

/// A stack in a fact: its depth, and then its frames. It borrows either the writer's frames or the reader's bytes.
#[derive(Clone, Copy, Default)]
pub struct Stack<'a> {
    frames: &'a [Frame],
    stored: &'a [u8],
}

impl<'a> Stack<'a> {
    /// Root first.
    pub fn new(frames: &'a [Frame]) -> Self {
        Self { frames, stored: &[] }
    }

    /// Root first.
    pub fn frames(self) -> impl Iterator<Item = Frame> + use<'a> {
        let (mut reader, mut frame) = (Reader::new(self.stored), Frame::default());
        self.frames.iter().copied().chain(core::iter::from_fn(move || {
            frame = Frame::read_near(frame, &mut reader).ok()?;
            Some(frame)
        }))
    }

    /// Those that it was made from. Empty for one that was read.
    #[inline]
    pub fn given_frames(self) -> &'a [Frame] {
        self.frames
    }

    pub fn depth(self) -> usize {
        self.frames().count()
    }

    pub(crate) fn write(self, writer: &mut Writer) {
        writer.number(self.depth() as u64);
        let mut caller = Frame::default();
        for frame in self.frames() {
            frame.write_near(caller, writer);
            caller = frame;
        }
    }

    pub(crate) fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let (depth, start) = (reader.number()?, reader.rest());
        skip_frames(depth, reader)?;
        Ok(Self { frames: &[], stored: start.get(..start.len() - reader.rest().len()).ok_or(Malformed)? })
    }
}

impl PartialEq for Stack<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (self.stored, other.stored) {
            ([], []) => self.frames == other.frames,
            _ => self.frames().eq(other.frames()),
        }
    }
}

impl Eq for Stack<'_> {}

impl core::fmt::Debug for Stack<'_> {
    fn fmt(&self, out: &mut core::fmt::Formatter) -> core::fmt::Result {
        out.debug_list().entries(self.frames()).finish()
    }
}

pub(crate) fn skip_frames(count: u64, reader: &mut Reader) -> Result<(), Malformed> {
    (0..count).try_for_each(|_| Frame::read_near(Frame::default(), reader).map(drop))
}

/// What the reader of a chunk knows of a stack beside its frames, so that it need not look at them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interned {
    /// Within the chunk, stacks with one id are equal. Ids count up from 0, so they can index a list.
    pub id: usize,
    /// So many of its first frames are sure to be those of the chunk's previous stack.
    pub kept: usize,
}

/// The stack that an id stands for. Id 0 is the empty stack, and its node is all zeros.
#[derive(Clone, Copy, FromZeros)]
struct Node {
    frame: Frame,
    /// The id of the same stack without `frame`.
    parent: u16,
    depth: u16,
    /// An older id in the same bucket, or 0.
    next: u16,
}

/// The stacks that one chunk has defined. Its writer and each reader build the same table, record by record.
///
/// The size is fixed, so nothing is allocated, and only the pages of the ids in use are ever touched.
#[derive(FromZeros)]
pub(crate) struct StackTable {
    last_id: usize,
    /// How many ids the chunk had used when they were last forgotten.
    forgotten_ids: usize,
    /// Of the current stack, which is the last one written or read.
    depth: usize,
    /// By a hash of the parent and the frame: the newest id. Only the writer looks stacks up.
    buckets: [u16; PLACES],
    /// By a caller's place: the id whose frame last followed it.
    guesses: [u16; PLACES],
    /// The id of each beginning of the current stack.
    ids: [u16; MAX_DEPTH],
    frames: [Frame; MAX_DEPTH],
    nodes: [Node; MAX_IDS + 1],
}

impl StackTable {
    pub fn clear(&mut self) {
        (self.last_id, self.forgotten_ids, self.depth) = (0, 0, 0);
        self.buckets.fill(0);
        self.guesses.fill(0);
    }

    /// The current stack.
    pub fn frames(&self) -> &[Frame] {
        self.frames.get(..self.depth).unwrap_or_default()
    }

    /// Makes the longest defined beginning of `stack` the current one. Returns the frames that follow it.
    pub fn look_up<'a>(&mut self, stack: &'a [Frame]) -> &'a [Frame] {
        self.make_room();
        self.depth = self.frames().iter().zip(stack).take_while(|(old, new)| old == new).count();
        while let Some(id) = stack.get(self.depth).and_then(|&frame| self.find(self.current_id(), frame)) {
            self.make_last(id);
        }
        stack.get(self.depth..).unwrap_or_default()
    }

    /// After [`Self::look_up`], with what that returned.
    pub fn write(&mut self, added: &[Frame], writer: &mut Writer) {
        writer.number(self.current_id().into());
        for &frame in added {
            frame.write_near(self.guess(), writer);
            self.define(frame);
        }
    }

    /// Makes the stored stack the current one.
    pub fn read(&mut self, added: u64, reader: &mut Reader) -> Result<Interned, Refusal> {
        self.make_room();
        let known =
            u16::try_from(reader.number()?).ok().filter(|&id| usize::from(id) <= self.last_id).ok_or(Malformed)?;
        let (mut id, previous_depth, known_depth) = (known, self.depth, usize::from(self.node(known).depth));
        limits::STACK_FRAMES.check(added.saturating_add(known_depth as u64))?;
        while let Some(place) = usize::from(self.node(id).depth).checked_sub(1)
            && (place >= previous_depth || self.ids.get(place) != Some(&id))
        {
            self.make_last(id);
            id = self.node(id).parent;
        }
        self.depth = known_depth;
        for _ in 0..added {
            self.define(Frame::read_near(self.guess(), reader)?);
        }
        Ok(Interned { id: self.forgotten_ids + usize::from(self.current_id()), kept: self.node(id).depth.into() })
    }

    fn make_room(&mut self) {
        if self.last_id + MAX_DEPTH > MAX_IDS {
            let forgotten_ids = self.forgotten_ids + self.last_id + 1;
            self.clear();
            self.forgotten_ids = forgotten_ids;
        }
    }

    fn node(&self, id: u16) -> Node {
        self.nodes.get(usize::from(id)).copied().unwrap_or(Node::new_zeroed())
    }

    fn current_id(&self) -> u16 {
        self.ids.get(self.depth.wrapping_sub(1)).copied().unwrap_or(0)
    }

    fn find(&self, parent: u16, frame: Frame) -> Option<u16> {
        let newest = self.buckets[place(frame.0 ^ u64::from(parent) << 32)];
        let mut ids = core::iter::successors(Some(newest), |&id| Some(self.node(id).next)).take_while(|&id| id != 0);
        ids.find(|&id| (self.node(id).parent, self.node(id).frame) == (parent, frame))
    }

    fn guess(&self) -> Frame {
        let caller = self.node(self.current_id()).frame;
        match self.guesses[place(caller.0)] {
            0 => caller,
            id => self.node(id).frame,
        }
    }

    /// Gives the next id to the current stack with `frame` added, and makes that the current one.
    fn define(&mut self, frame: Frame) {
        let (parent, id) = (self.current_id(), self.last_id as u16 + 1);
        self.guesses[place(self.node(parent).frame.0)] = id;
        let next = core::mem::replace(&mut self.buckets[place(frame.0 ^ u64::from(parent) << 32)], id);
        if let Some(node) = self.nodes.get_mut(usize::from(id)) {
            *node = Node { frame, parent, depth: self.depth as u16 + 1, next };
        }
        self.last_id = id.into();
        self.make_last(id);
    }

    /// Puts the id's frame in its place, and ends the current stack there.
    fn make_last(&mut self, id: u16) {
        let Node { frame, depth, .. } = self.node(id);
        self.depth = depth.into();
        let place = self.depth.wrapping_sub(1);
        if let (Some(own_id), Some(own_frame)) = (self.ids.get_mut(place), self.frames.get_mut(place)) {
            (*own_id, *own_frame) = (id, frame);
        }
    }
}

fn place(key: u64) -> usize {
    (crate::scatter(key) >> 32) as usize % PLACES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_frame_keeps_its_parts() {
        let frames = [Frame::new(7, 1 << 47), Frame::named(9), Frame::interpreted(1 << 20, 70_000)];
        let kinds = [
            FrameKind::Native { module: 7, address: 1 << 47 },
            FrameKind::Named { name: 9 },
            FrameKind::Interpreted { code: 1 << 20, line: 70_000 },
        ];
        assert_eq!(frames.map(Frame::kind), kinds);
        assert_eq!(Frame::interpreted(3, u32::MAX).kind(), FrameKind::Interpreted { code: 3, line: 0 });
    }
}
