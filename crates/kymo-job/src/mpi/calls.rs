//! Turns one thread's MPI events into whole calls on the job's clock.

use kymo_format::mpi::{self, Event};
use kymo_format::read::ThreadNumber;

use super::events::EventReader;
use super::sites::{Manner, SiteId, Sites};
use crate::clock::{Clock, Correction, FAR, Time};
use crate::job::Process;

/// A loop that comes back to its poll this soon does nothing else.
const MOST_SPIN_GAP_S: f64 = 5e-6;
const CACHED_SITES: usize = 16;

/// How much of a run of failed polls is time in MPI: all of a tight loop, else only the polls themselves.
pub fn polling_ticks(process: &Process, run: &mpi::Call, polls: u64, ticks: u64) -> u64 {
    let span = run.exited.saturating_sub(run.entered);
    let between_s = process.recorded.timeline.duration_s(span.saturating_sub(ticks));
    if between_s <= polls as f64 * MOST_SPIN_GAP_S { span } else { ticks.min(span) }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Returned,
    /// The thread's records end inside the call, or its return was lost.
    Unfinished,
    /// A run of failed polls, such as calls of `MPI_Test`.
    Polls,
    /// A stretch in which calls were only counted. It has no site, and its operations are the sums of those that it had.
    Counted,
}

/// The calls of a thread never overlap, and never run backwards.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub entered: Time,
    pub exited: Time,
    pub site: SiteId,
    /// Under 1 for a run of polls with the program's own work between them, and 0 for a stretch of counted calls.
    pub share_inside: f32,
    pub manner: Manner,
    pub form: Form,
}

impl Call {
    /// Whether the thread did nothing else meanwhile.
    #[inline]
    pub fn is_all_mpi(&self) -> bool {
        self.share_inside >= 1.0
    }

    /// The time in MPI that `length` of the call holds.
    #[inline]
    pub fn in_mpi(&self, length: Time) -> Time {
        if self.is_all_mpi() { length } else { (length as f64 * f64::from(self.share_inside)) as Time }
    }
}

/// Its methods are inlined into the decoder, so each kind of event costs only what its own arm does.
pub trait CallVisitor {
    /// Takes a send, a receive or another operation of the call that is open.
    fn operation(&mut self, _open: &mut OpenCall, _event: Event) {}
    /// Takes each call after its operations, and returns whether to read on.
    fn call(&mut self, call: Call, entered_tick: u64) -> bool;
}

/// The call that is being read.
pub struct OpenCall<'a> {
    pub process: &'a Process,
    pub clock: Clock<'a>,
    /// Until it is over, `exited` is that of the call before.
    pub call: Call,
    pub entered_tick: u64,
    exited_tick: u64,
    is_open: bool,
    sites: &'a Sites,
    /// The process's own id for a site, then what `site` returns for it.
    cached_sites: [(u32, SiteId, Manner); CACHED_SITES],
}

impl OpenCall<'_> {
    /// Looks up one of the process's own ids for sites.
    #[inline(always)]
    pub fn site(&mut self, own_id: u32) -> (SiteId, Manner) {
        let cached = &mut self.cached_sites[own_id as usize % CACHED_SITES];
        if cached.0 != own_id {
            let site = self.sites.id(self.process, own_id);
            *cached = (own_id, site, self.sites.get(site).manner());
        }
        (cached.1, cached.2)
    }

    /// Returns whether to read on.
    #[inline(always)]
    fn add(&mut self, recorded: &mpi::Call, event: Event, visitor: &mut impl CallVisitor) -> bool {
        let is_own = self.is_open && self.entered_tick == recorded.entered && self.call.form != Form::Polls;
        match event {
            Event::Enter => return self.begin(recorded, Form::Unfinished, visitor),
            Event::Exit if is_own && self.call.form != Form::Counted => {
                (self.exited_tick, self.call.form) = (recorded.exited, Form::Returned)
            }
            Event::Exit => return self.begin_unusually(recorded, Form::Returned, visitor),
            Event::Polled { polls, ticks, .. } => {
                let goes_on = self.begin_unusually(recorded, Form::Polls, visitor);
                let span = recorded.exited.saturating_sub(recorded.entered).max(1);
                self.call.share_inside = polling_ticks(self.process, recorded, polls, ticks) as f32 / span as f32;
                return goes_on;
            }
            Event::Counted { .. } => {
                if !(is_own && self.call.form == Form::Counted) {
                    self.begin_unusually(recorded, Form::Counted, visitor);
                    self.call.share_inside = 0.0;
                }
                visitor.operation(self, event);
            }
            Event::Awaits { .. }
            | Event::AwaitsCollective { .. }
            | Event::Polling
            | Event::Throttled { .. }
            | Event::Resolved { .. } => {}
            _ => {
                if !is_own {
                    self.begin_unusually(recorded, Form::Returned, visitor);
                }
                visitor.operation(self, event);
            }
        }
        true
    }

    /// For a call with no entry: a run of polls, one that proved long while over the budget, or one after lost records.
    #[inline(never)]
    fn begin_unusually(&mut self, recorded: &mpi::Call, form: Form, visitor: &mut impl CallVisitor) -> bool {
        self.begin(recorded, form, visitor)
    }

    /// Only now is it known that the call before has no more operations.
    #[inline(always)]
    fn begin(&mut self, recorded: &mpi::Call, form: Form, visitor: &mut impl CallVisitor) -> bool {
        let goes_on = !self.is_open || {
            let exited = self.clock.time(self.exited_tick);
            self.end(exited, visitor)
        };
        let ((site, manner), exited) = (self.site(recorded.site), self.call.exited);
        // A thread that moves between cores may see the counter step back.
        let entered = self.clock.time(recorded.entered).max(exited);
        self.call = Call { entered, exited, site, share_inside: 1.0, manner, form };
        (self.entered_tick, self.exited_tick, self.is_open) = (recorded.entered, recorded.exited, true);
        goes_on
    }

    #[inline(always)]
    fn end(&mut self, exited: Time, visitor: &mut impl CallVisitor) -> bool {
        // Copying the whole call just after a store to one field would stall the processor.
        let call = Call { exited: exited.max(self.call.entered), ..self.call };
        self.call.exited = call.exited;
        visitor.call(call, self.entered_tick)
    }

    #[cold]
    fn end_last(&mut self, visitor: &mut impl CallVisitor) {
        if std::mem::take(&mut self.is_open) {
            let is_cut_off = self.call.form == Form::Unfinished;
            let exited = if is_cut_off { self.clock.end() } else { self.clock.time(self.exited_tick) };
            self.end(exited, visitor);
        }
    }
}

pub struct CallReader<'a> {
    pub events: EventReader<'a>,
    open: OpenCall<'a>,
}

impl<'a> CallReader<'a> {
    pub fn new(process: &'a Process, thread: ThreadNumber, correction: &'a Correction, sites: &'a Sites) -> Self {
        let (site, manner) = (SiteId::UNKNOWN, Manner::Other);
        let open = OpenCall {
            process,
            clock: Clock::new(process, correction),
            call: Call { entered: -FAR, exited: -FAR, site, share_inside: 1.0, manner, form: Form::Returned },
            entered_tick: 0,
            exited_tick: 0,
            is_open: false,
            sites,
            cached_sites: [(0, site, manner); CACHED_SITES],
        };
        Self { events: EventReader::new(process, thread), open }
    }

    /// Reads until the visitor has had enough, and never stops inside a call. Returns false at the end of the records.
    #[inline(always)]
    pub fn read(&mut self, visitor: &mut impl CallVisitor) -> bool {
        let has_more = self.events.read_while(
            #[inline(always)]
            |recorded, event| self.open.add(recorded, event, visitor),
        );
        if !has_more {
            self.open.end_last(visitor);
        }
        has_more
    }
}
