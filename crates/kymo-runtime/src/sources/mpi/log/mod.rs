//! One thread's MPI records and counts. Each call is recorded, only counted or, in a pause, neither.
//!
//! An action calls `prepare`, `enter` and `before` ahead of the real call, and `exit` and `after` behind it. A poll
//! leaves out `enter`, and ends in `fail_poll` if it found nothing.

mod budget;
mod call_counts;

use core::sync::atomic::Ordering::{Relaxed, Release};

use kymo_format::chunk::Kind;
use kymo_format::mpi::{Call, Context, Event, MAX_RECORD_BYTES};
use kymo_format::wire::Writer;
use rustix::io::Errno;

use crate::os::list::List;
use crate::recorder::chunk_writer::ChunkWriter;
use crate::recorder::live_file::Loss;
use crate::recorder::slots::{SharedHeader, Slot};
use crate::recorder::{self, Image, totals};
use budget::MpiBudget;
use call_counts::CallCounts;

const SLOT_BYTES: usize = 64 << 10;
/// The most that one call of [`commit`] writes.
const COMMIT_BYTES: usize = 2 * MAX_RECORD_BYTES;
/// A run of this many failed polls is announced, so that a hung rank shows what it is polling for.
const ANNOUNCED_POLLS: u64 = 16;

/// The parts of a log that pass from an ended thread to the next.
#[derive(zerocopy::FromZeros)]
pub struct LogBuffers {
    chunks: ChunkWriter,
    context: Context,
    counts: CallCounts,
    /// The events from before the real call, kept until it is decided whether the call is recorded.
    deferred: List<Event>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// The entry is written.
    Recording,
    /// How the call ends decides whether it is recorded.
    Undecided,
    Counting,
    Off,
}

/// The current run of failed polls, which becomes one record.
#[derive(Clone, Copy, Default)]
struct Polls {
    count: u64,
    ticks: u64,
    span: Call,
}

pub struct MpiLog {
    pub image: &'static Image,
    buffers: &'static mut LogBuffers,
    /// The open chunk, and the length from which it counts as full.
    slot: Option<&'static SharedHeader>,
    full_at: u32,
    has_thread: bool,
    budget: MpiBudget,
    /// What the last [`Event::Throttled`] said.
    is_throttled: bool,
    is_over_max_size: bool,
    mode: Mode,
    call: Call,
    polls: Polls,
}

impl MpiLog {
    /// Without a thread's number, it stays off.
    pub fn new(image: &'static Image, buffers: &'static mut LogBuffers, thread: Option<u32>) -> Self {
        if let Some(thread) = thread {
            buffers.chunks.start(thread);
            buffers.counts.start(image, thread);
        }
        Self {
            image,
            buffers,
            slot: None,
            full_at: 0,
            has_thread: thread.is_some(),
            budget: MpiBudget::new(image),
            is_throttled: false,
            is_over_max_size: false,
            mode: Mode::Off,
            call: Call::default(),
            polls: Polls::default(),
        }
    }

    pub fn end(&mut self) {
        if self.has_thread {
            self.end_polls();
            self.slot = None;
            self.buffers.chunks.close(self.image);
            self.buffers.counts.end(self.image);
        }
    }

    /// The call in progress.
    pub fn call(&self) -> Call {
        self.call
    }

    /// Comes first for every call.
    #[inline(always)]
    pub fn prepare(&mut self, site: u32, is_recording: bool) {
        let (now, last_exit) = (self.image.now(), self.call.exited);
        self.call = Call { site, entered: now, exited: now };
        self.mode = Mode::Undecided;
        self.buffers.deferred.truncate(0);
        self.budget.begin_call(now, last_exit);
        totals::add(totals::MPI_CALLS, 1);
        if !is_recording || !self.has_thread || site == 0 {
            self.switch_off(is_recording && site == 0);
        }
    }

    #[inline(never)]
    fn switch_off(&mut self, is_lost: bool) {
        self.end_polls();
        self.mode = Mode::Off;
        if is_lost {
            self.image.live.count_loss(Loss::Events, 1, Errno::NOMEM.into());
        }
    }

    /// Commits the entry of a call that may block. A poll does without.
    #[inline(always)]
    pub fn enter(&mut self) {
        if self.mode == Mode::Undecided && !self.is_over_max_size && self.budget.allows(0) {
            self.write_entry();
        }
    }

    /// Logs an event that is known before the call can block.
    #[inline(always)]
    pub fn before(&mut self, event: Event) {
        match self.mode {
            Mode::Recording => self.write(event),
            Mode::Undecided => _ = self.buffers.deferred.push(event),
            Mode::Counting | Mode::Off => {}
        }
    }

    /// [`Self::prepare`], [`Self::enter`] and [`Self::before`] in one, which is quicker while nothing unusual goes on.
    #[inline(always)]
    pub fn enter_with(&mut self, site: u32, is_recording: bool, event: Event) {
        let is_unusual = self.is_throttled | self.is_over_max_size | self.budget.is_spent() | !is_recording;
        match self.chunk_with_room().filter(|_| !is_unusual && self.polls.count == 0 && site != 0) {
            Some(slot) => {
                let now = self.image.now();
                let call = Call { site, entered: now, exited: now };
                commit(slot, &mut self.buffers.context, &call, [Event::Enter, event]);
                (self.call, self.mode) = (call, Mode::Recording);
                totals::add(totals::MPI_CALLS, 1);
            }
            None => {
                self.prepare(site, is_recording);
                self.enter();
                self.before(event);
            }
        }
    }

    /// The same for [`Self::exit`] and [`Self::after`].
    #[inline(always)]
    pub fn exit_with(&mut self, event: Event) {
        let ticks = self.note_return();
        match self.chunk_with_room().filter(|_| self.mode == Mode::Recording) {
            Some(slot) => {
                commit(slot, &mut self.buffers.context, &{ self.call }, [Event::Exit, event]);
                self.budget.charge();
                totals::add(totals::MPI_BYTES, event.bytes());
            }
            None => {
                self.finish_call(ticks);
                self.after(event);
            }
        }
    }

    /// Whether to log what the call waits for. That takes work, which is wasted unless the call is recorded or
    /// announced.
    #[inline(always)]
    pub fn wants_awaited(&self) -> bool {
        self.mode == Mode::Recording || self.polls.count + 1 == ANNOUNCED_POLLS
    }

    #[inline(always)]
    fn note_return(&mut self) -> u64 {
        self.call.exited = self.image.now().max(self.call.entered);
        // The call forked, and this is the child.
        if !recorder::image().is_some_and(|image| core::ptr::eq(image, self.image)) {
            self.mode = Mode::Off;
        }
        self.call.exited - self.call.entered
    }

    #[inline(always)]
    pub fn exit(&mut self) {
        let ticks = self.note_return();
        self.finish_call(ticks);
    }

    #[inline(always)]
    fn finish_call(&mut self, ticks: u64) {
        if self.mode == Mode::Undecided {
            self.decide(ticks);
        }
        if self.mode == Mode::Recording {
            self.write(Event::Exit);
        }
        self.budget.charge();
    }

    #[inline(never)]
    fn decide(&mut self, ticks: u64) {
        let whole = self.call;
        if !self.is_over_max_size && self.budget.allows(ticks) {
            self.call.exited = whole.entered;
            self.write_entry();
            self.write_deferred();
            self.call = whole;
        } else {
            self.mode = Mode::Counting;
            self.polls.count = 0;
            self.write_throttle_change();
            self.buffers.counts.call(self.image, whole.site, ticks);
        }
    }

    /// In place of [`Self::exit`], for a poll that found nothing.
    #[inline(always)]
    pub fn fail_poll(&mut self) {
        let ticks = self.note_return();
        if self.mode == Mode::Off {
            return;
        }
        self.buffers.counts.failed_poll(self.image, self.call.site, ticks);
        let Polls { count, ticks: earlier, span } = self.polls;
        self.polls = match count {
            0 => Polls { count: 1, ticks, span: self.call },
            _ => Polls { count: count + 1, ticks: earlier + ticks, span: Call { entered: span.entered, ..self.call } },
        };
        self.budget.extend_poll_run(self.polls.span);
        if self.polls.count == ANNOUNCED_POLLS && !self.is_over_max_size && !self.is_throttled {
            self.write_for_call(self.call, Event::Polling);
            self.write_deferred();
        }
    }

    /// Logs an event that tells what the call did.
    #[inline(always)]
    pub fn after(&mut self, event: Event) {
        self.after_for_each(event, 1);
    }

    /// The same, for an event that stands for a message to each of several ranks.
    #[inline(always)]
    pub fn after_for_each(&mut self, event: Event, ranks: u64) {
        totals::add(totals::MPI_BYTES, event.bytes().saturating_mul(ranks));
        match self.mode {
            Mode::Recording => self.write(event),
            Mode::Counting => self.buffers.counts.event(self.image, self.call.site, &event, ranks),
            Mode::Undecided | Mode::Off => {}
        }
    }

    #[inline(always)]
    fn write_entry(&mut self) {
        if self.polls.count != 0 {
            self.end_polls();
        }
        self.write_throttle_change();
        self.mode = Mode::Recording;
        self.write(Event::Enter);
    }

    fn write_deferred(&mut self) {
        for index in 0..self.buffers.deferred.len() {
            if let Some(&event) = self.buffers.deferred.get(index) {
                self.write_for_call(self.call, event);
            }
        }
    }

    #[inline(never)]
    fn end_polls(&mut self) {
        let Polls { count: polls, ticks, span } = core::mem::take(&mut self.polls);
        if polls != 0 && !self.is_over_max_size {
            self.write_for_call(span, Event::Polled { polls, ticks });
        }
    }

    #[inline(always)]
    fn write_throttle_change(&mut self) {
        let is_on = self.is_over_max_size || self.budget.is_spent();
        if is_on != self.is_throttled {
            self.is_throttled = is_on;
            self.write_for_call(Call { site: 0, exited: self.call.entered, ..self.call }, Event::Throttled { is_on });
        }
    }

    /// Writes an event of some other call than the current one.
    #[inline(never)]
    fn write_for_call(&mut self, call: Call, event: Event) {
        let current = core::mem::replace(&mut self.call, call);
        self.write(event);
        self.call = current;
    }

    /// It is inlined, so that the event stays in registers and its kind is known when compiling.
    #[inline(always)]
    fn write(&mut self, event: Event) {
        if let Some(slot) = self.chunk_with_room().or_else(|| self.next_chunk(matches!(event, Event::Enter))) {
            commit(slot, &mut self.buffers.context, &self.call, [event]);
        }
    }

    #[inline(always)]
    fn chunk_with_room(&self) -> Option<ChunkWithRoom> {
        let slot = self.slot?;
        let length = slot.length().load(Relaxed);
        (length < self.full_at).then_some(ChunkWithRoom(slot, length))
    }

    #[cold]
    #[inline(never)]
    fn next_chunk(&mut self, is_for_entry: bool) -> Option<ChunkWithRoom> {
        if self.buffers.chunks.next_chunk(self.image, Kind::MPI, SLOT_BYTES, self.call.entered).is_none() {
            self.image.live.count_loss(Loss::Events, is_for_entry.into(), Errno::NOMEM.into());
        }
        let slot = self.buffers.chunks.open_slot();
        self.slot = slot.map(Slot::shared);
        self.full_at = slot.map_or(0, |slot| slot.capacity().saturating_sub(COMMIT_BYTES)) as u32;
        self.is_over_max_size = self.image.is_over_max_size();
        self.buffers.context.start_chunk(self.call.entered);
        self.chunk_with_room()
    }
}

/// An open chunk with [`COMMIT_BYTES`] to spare after this length.
struct ChunkWithRoom(&'static SharedHeader, u32);

#[inline(always)]
fn commit<const EVENTS: usize>(
    ChunkWithRoom(slot, length): ChunkWithRoom,
    context: &mut Context,
    call: &Call,
    events: [Event; EVENTS],
) {
    // SAFETY: there is that much room, and it is not committed yet.
    let mut writer = Writer::new(unsafe { &mut *slot.records().add(length as usize).cast::<[u8; COMMIT_BYTES]>() });
    // Not a loop, so that each event's kind is known when compiling.
    const { assert!(EVENTS <= 2) };
    if let Some(first) = events.first() {
        context.encode(call, first, &mut writer);
    }
    if let Some(second) = events.get(1) {
        context.encode(call, second, &mut writer);
    }
    slot.length().store(length + writer.wanted() as u32, Release);
}
