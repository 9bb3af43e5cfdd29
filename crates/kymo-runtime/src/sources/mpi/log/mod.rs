//! One thread's MPI records and counts. Each call is recorded, only counted or, in a pause, neither.
//!
//! An action calls `prepare`, `enter` and `before` ahead of the real call, and `exit`, `after` and `finish` behind it. A
//! poll leaves out `enter`, and has `fail_poll` for `exit` if it found nothing.
//!
//! This file has the paths that most calls take, which are inlined into the wrappers.
//!
//! | Module | Job |
//! |---|---|
//! | `records`, `call_counts` | Store events, and totals. |
//! | `counting` | Follows the stretches in which calls are only counted, and picks the calls that are recorded anyway. |
//! | `polls` | Makes one record of a run of failed polls. |

mod call_counts;
mod counting;
mod polls;
mod records;

use core::sync::atomic::AtomicU64;

use kymo_format::mpi::{Call, Event};
use rustix::io::Errno;

use crate::os::list::List;
use crate::recorder::budget::{Stamp, ThreadBudget};
use crate::recorder::live_file::Loss;
use crate::recorder::meter::Meter;
use crate::recorder::state::State;
use crate::recorder::{self, Image, totals};
use call_counts::CallCounts;
pub use call_counts::Site;
use polls::Polls;
use records::Records;

/// The parts of a log that pass from an ended thread to the next.
#[derive(zerocopy::FromZeros)]
#[repr(C)]
pub struct LogBuffers {
    /// The events from before the real call, kept until it is decided whether the call is recorded.
    deferred: List<Event>,
    /// The sites that have skipped the clock or have unplaced time.
    listed: List<&'static Site>,
    records: Records,
    counts: CallCounts,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// It has read no clock, and is counted unless it turns out to be long or to end a run of polls.
    Untimed,
    /// How the call ends decides whether it is recorded.
    Undecided,
    /// The entry is written.
    Recording,
    Counting,
    Off,
}

pub struct MpiLog {
    pub image: &'static Image,
    buffers: &'static mut LogBuffers,
    budget: &'static ThreadBudget,
    has_thread: bool,
    mode: Mode,
    site: &'static Site,
    /// The last call that read the clock.
    call: Call,
    /// As it was when the call in progress began.
    stamp: Stamp,
    /// While the stamp is this, other calls and polls may skip the clock.
    calls_stamp: Stamp,
    polls_stamp: Stamp,
    /// Whether the budget, or something about the call, has it recorded.
    is_wanted: bool,
    /// Whether the call also reads the clock just before the real one, and what it then read.
    is_probed: bool,
    real_entry_tick: u64,
    meter: Meter,
    polls: Polls,
    /// When the present stretch of counted calls began, if this is one.
    counting_since: Option<u64>,
    /// Calls that are still to be recorded for coming after a long time outside MPI.
    burst_left: u32,
}

impl MpiLog {
    /// Without a thread's number, it stays off. `None` without memory.
    pub fn new(
        image: &'static Image,
        buffers: &'static mut LogBuffers,
        budget: &'static ThreadBudget,
        thread: Option<u32>,
    ) -> Option<Self> {
        if let Some(thread) = thread {
            buffers.records.start(thread);
            buffers.counts.start(image, thread);
        }
        Some(Self {
            image,
            site: buffers.counts.site(0, 0)?,
            buffers,
            budget,
            has_thread: thread.is_some(),
            mode: Mode::Off,
            call: Call::default(),
            stamp: Stamp::NONE,
            calls_stamp: Stamp::NONE,
            polls_stamp: Stamp::NONE,
            is_wanted: false,
            is_probed: false,
            real_entry_tick: 0,
            meter: Meter::new(budget),
            polls: Polls::default(),
            counting_since: None,
            burst_left: 0,
        })
    }

    pub fn end(&mut self) {
        if self.has_thread {
            self.end_all_counting(self.image.now());
            self.charge();
            self.buffers.records.end(self.image);
            self.buffers.counts.end(self.image);
        }
    }

    /// The call in progress. If that has read no clock, the times are those of the last one that did.
    #[inline(always)]
    pub fn call(&self) -> Call {
        Call { site: self.site.id, ..self.call }
    }

    /// Comes first for every call.
    #[inline(always)]
    pub fn prepare(&mut self, site: &'static Site, state: State, is_poll: bool) {
        (self.site, self.stamp) = (site, self.budget.stamp_in(state));
        if self.stamp == if is_poll { self.polls_stamp } else { self.calls_stamp } && site.stride.skip() {
            (self.mode, self.is_probed) = (Mode::Untimed, false);
            return;
        }
        let (now, last_exit) = (self.image.now(), self.call.exited);
        self.call = Call { site: site.id, entered: now, exited: now };
        (self.mode, self.is_wanted, self.is_probed) = (Mode::Undecided, true, self.meter.is_due());
        self.buffers.deferred.truncate(0);
        totals::add(totals::MPI_CALLS, 1);
        if !(state.is_recording() & self.has_thread & (site.id != 0)) {
            self.switch_off(state.is_recording() && site.id == 0);
        } else if !self.budget.is_recording() {
            self.prepare_outside_window(last_exit);
        }
    }

    /// In place of [`Self::prepare`] for a poll, if it may skip the clock. Returns the counter to add it to if it fails.
    #[inline(always)]
    pub fn skip_poll(&self, site: &Site) -> Option<&'static AtomicU64> {
        let counter = site.failed_polls.get()?;
        (self.budget.stamp() == self.polls_stamp && site.stride.skip()).then_some(counter)
    }

    /// If it has not failed.
    pub fn resume_poll(&mut self, site: &'static Site) {
        (self.site, self.stamp, self.mode, self.is_probed) = (site, self.polls_stamp, Mode::Untimed, false);
    }

    /// For a call that a callback makes.
    pub fn prepare_unrecorded(&mut self) {
        (self.mode, self.is_probed) = (Mode::Off, false);
        totals::add(totals::MPI_CALLS, 1);
    }

    #[inline(never)]
    fn switch_off(&mut self, is_lost: bool) {
        if self.has_thread {
            self.end_all_counting(self.call.entered);
        }
        (self.mode, self.is_probed) = (Mode::Off, false);
        if is_lost {
            self.image.live.count_loss(Loss::Events, 1, Errno::NOMEM.into());
        }
    }

    /// Commits the entry of a call that may block. A poll does without.
    #[inline(always)]
    pub fn enter(&mut self) {
        if self.mode == Mode::Undecided && self.is_wanted {
            self.write_entry();
        }
    }

    /// Logs an event that is known before the call can block.
    #[inline(always)]
    pub fn before(&mut self, event: Event) {
        match (self.mode, event) {
            (Mode::Recording, _) => self.write(event),
            (Mode::Undecided, _) => _ = self.buffers.deferred.push(event),
            // What a call awaits is of no use once it has returned, but a collective has no other record.
            (Mode::Untimed, Event::Collective { .. }) => self.defer_untimed(event),
            _ => {}
        }
    }

    /// [`Self::enter`] and [`Self::before`] in one, which is quicker while nothing unusual goes on.
    #[inline(always)]
    pub fn enter_with(&mut self, event: Event) {
        if self.mode == Mode::Untimed {
            return self.before(event);
        }
        let is_usual = (self.mode == Mode::Undecided) & self.is_wanted & self.follows_a_recorded_call();
        match self.buffers.records.chunk_with_room().filter(|_| is_usual) {
            Some(chunk) => {
                self.buffers.records.commit(chunk, &{ self.call }, [Event::Enter, event]);
                self.mode = Mode::Recording;
            }
            None => self.enter_unusually(event),
        }
    }

    #[inline(never)]
    fn enter_unusually(&mut self, event: Event) {
        self.enter();
        self.before(event);
    }

    /// Whether to log what the call waits for. That takes work, which is wasted unless the call is recorded or
    /// announced.
    #[inline(always)]
    pub fn wants_awaited(&self) -> bool {
        self.mode != Mode::Untimed && (self.mode == Mode::Recording || self.polls.is_announced_next())
    }

    /// Just before the real call.
    #[inline(always)]
    pub fn pass_on(&mut self) {
        if self.is_probed {
            self.real_entry_tick = self.image.now();
        }
    }

    #[inline(always)]
    fn note_return(&mut self) {
        self.call.exited = self.image.now().max(self.call.entered);
        // The call forked, and this is the child.
        if !recorder::image().is_some_and(|image| core::ptr::eq(image, self.image)) {
            self.mode = Mode::Off;
        }
    }

    #[inline(always)]
    pub fn exit(&mut self) {
        if self.mode == Mode::Untimed {
            return self.exit_untimed();
        }
        self.note_return();
        match self.mode {
            Mode::Recording => self.write(Event::Exit),
            _ => self.decide(),
        }
    }

    /// [`Self::exit`] and [`Self::after`] in one.
    #[inline(always)]
    pub fn exit_with(&mut self, event: Event) {
        if self.mode == Mode::Recording {
            self.note_return();
            if let Some(chunk) = self.buffers.records.chunk_with_room().filter(|_| self.mode == Mode::Recording) {
                self.buffers.records.commit(chunk, &{ self.call }, [Event::Exit, event]);
                return totals::add(totals::MPI_BYTES, event.bytes());
            }
        }
        self.exit();
        self.after(event);
    }

    #[inline(always)]
    fn exit_untimed(&mut self) {
        if self.budget.stamp() == self.stamp && self.polls.count == 0 {
            self.site.count_call(self.image, &self.buffers.counts);
        } else {
            self.exit_untimed_unusually();
        }
    }

    /// In place of [`Self::exit`], for a poll that found nothing.
    #[inline(always)]
    pub fn fail_poll(&mut self) {
        match self.mode {
            Mode::Untimed => self.site.count_failed_poll(self.image, &self.buffers.counts),
            _ => self.fail_timed_poll(),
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
            Mode::Untimed | Mode::Counting => {
                _ = self.site.count_event(self.image, &mut self.buffers.counts, &event, ranks)
            }
            Mode::Recording => self.write(event),
            Mode::Undecided | Mode::Off => {}
        }
    }

    /// Comes last for every call.
    #[inline(always)]
    pub fn finish(&mut self) {
        if self.mode == Mode::Recording && (self.meter.add_event() | self.is_probed) {
            self.measure_and_charge();
        }
    }

    #[inline(never)]
    fn measure_and_charge(&mut self) {
        if self.is_probed {
            // Each of the two spans holds one of the call's own readings of the clock.
            let before = self.real_entry_tick.saturating_sub(self.call.entered);
            self.meter.measured(before + self.image.now().saturating_sub(self.call.exited));
        }
        if self.meter.is_spent() {
            self.charge();
        }
    }

    fn charge(&mut self) {
        self.meter.charge(self.image, self.budget, self.buffers.records.take_uncharged_bytes());
    }

    #[inline(always)]
    fn follows_a_recorded_call(&self) -> bool {
        (self.polls.count == 0) & self.counting_since.is_none()
    }

    #[inline(always)]
    fn write_entry(&mut self) {
        if !self.follows_a_recorded_call() {
            self.end_counting(self.call.entered);
        }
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

    /// Writes an event of some other call than the current one.
    #[inline(never)]
    fn write_for_call(&mut self, call: Call, event: Event) {
        let current = core::mem::replace(&mut self.call, call);
        self.write(event);
        self.call = current;
    }

    #[inline(always)]
    fn write(&mut self, event: Event) {
        let (records, is_entry) = (&mut self.buffers.records, matches!(event, Event::Enter));
        let chunk = records.chunk_with_room();
        if let Some(chunk) = chunk.or_else(|| records.next_chunk(self.image, self.budget, self.call.entered, is_entry))
        {
            records.commit(chunk, &self.call, [event]);
        }
    }
}
