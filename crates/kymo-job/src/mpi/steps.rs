//! Turns a lane's events into whole calls on the job's clock.

use kymo_format::chunk::Kind;
use kymo_format::mpi::{Call, Event};

use super::events::Events;
use super::sites::{Manner, SiteId, Sites};
use crate::clock::{Clock, Correction, FAR, Time};
use crate::job::Process;

/// A loop that comes back to its poll this soon does nothing else.
const MOST_SPIN_GAP_S: f64 = 5e-6;

/// How much of a run of failed polls is time in MPI: all of a tight loop, else only the polls themselves.
pub fn polling_ticks(process: &Process, run: &Call, polls: u64, ticks: u64) -> u64 {
    let span = run.exited.saturating_sub(run.entered);
    let between_s = process.recorded.timeline.duration_s(span.saturating_sub(ticks));
    if between_s <= polls as f64 * MOST_SPIN_GAP_S { span } else { ticks.min(span) }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Call,
    /// The lane ends inside the call.
    Unfinished,
    /// A run of failed polls, with the share of it that is time in MPI.
    Polls(f32),
}

/// Steps of a lane never overlap, and never run backwards.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub entered: Time,
    pub exited: Time,
    pub site: SiteId,
    pub manner: Manner,
    pub form: Form,
}

impl Step {
    /// Whether the thread did nothing else meanwhile.
    #[inline]
    pub fn is_all_mpi(&self) -> bool {
        !matches!(self.form, Form::Polls(share) if share < 1.0)
    }

    /// The time in MPI that `length` of the step holds.
    #[inline]
    pub fn in_mpi(&self, length: Time) -> Time {
        if let Form::Polls(share) = self.form { (length as f64 * f64::from(share)) as Time } else { length }
    }
}

/// What an event means for the shape of a step.
#[derive(Clone, Copy, PartialEq)]
enum Sign {
    Enter,
    Exit,
    Polled,
    Deed,
    Nothing,
}

impl Sign {
    /// A deed goes straight to `deeds`, which spares copying it about.
    #[inline(always)]
    fn of(event: Event, deeds: &mut Vec<Event>, is_wanted: impl Fn(&Event) -> bool) -> Self {
        match event {
            Event::Enter => Self::Enter,
            Event::Exit => Self::Exit,
            Event::Awaits { .. }
            | Event::AwaitsCollective { .. }
            | Event::Polling
            | Event::Throttled { .. }
            | Event::Resolved { .. } => Self::Nothing,
            Event::Polled { .. } => {
                deeds.push(event);
                Self::Polled
            }
            _ if !is_wanted(&event) => Self::Nothing,
            _ => {
                deeds.push(event);
                Self::Deed
            }
        }
    }
}

const CACHED_SITES: usize = 32;

pub struct Steps<'a> {
    pub process: &'a Process,
    pub thread: u32,
    pub clock: Clock<'a>,
    /// The entry to the last step, as recorded.
    pub entered_tick: u64,
    sites: &'a Sites,
    cached_sites: [(u32, SiteId, Manner); CACHED_SITES],
    events: Events<'a>,
    /// The first event of the next step.
    begun: Sign,
    first_deed: Option<Event>,
    last_exited: Time,
}

impl<'a> Steps<'a> {
    /// One for each thread that called MPI.
    pub fn of(process: &'a Process, correction: &'a Correction, sites: &'a Sites) -> impl Iterator<Item = Self> {
        let lanes = process.recorded.image.thread_streams(Kind::MPI);
        lanes.filter_map(move |lane| Self::new(process, lane.thread, correction, sites))
    }

    /// `None` in a process without MPI.
    pub fn new(process: &'a Process, thread: u32, correction: &'a Correction, sites: &'a Sites) -> Option<Self> {
        process.recorded.mpi.is_used.then_some(&process.recorded.image).map(|image| Self {
            process,
            thread,
            clock: Clock::new(process, correction),
            entered_tick: 0,
            sites,
            cached_sites: [(0, SiteId::UNKNOWN, Manner::Other); CACHED_SITES],
            events: Events::new(image, image.thread_stream(Kind::MPI, thread).chunks),
            begun: Sign::Nothing,
            first_deed: None,
            last_exited: -FAR,
        })
    }

    /// Replaces `deeds` with what the step did.
    #[inline(always)]
    pub fn next(&mut self, deeds: &mut Vec<Event>) -> Option<Step> {
        self.next_with(deeds, |_| true)
    }

    /// The same, where only some deeds matter. The others may be left out.
    #[inline(always)]
    pub fn next_with(&mut self, deeds: &mut Vec<Event>, is_wanted: impl Fn(&Event) -> bool + Copy) -> Option<Step> {
        deeds.clear();
        let mut first = std::mem::replace(&mut self.begun, Sign::Nothing);
        if first != Sign::Enter {
            deeds.extend(self.first_deed.take());
            if first == Sign::Nothing {
                first = self.first_sign(deeds)?;
            }
        }
        let mut call = *self.events.call();
        if let Some(&Event::Polled { polls, ticks }) = deeds.first() {
            deeds.clear();
            let span = call.exited.saturating_sub(call.entered).max(1);
            let share = polling_ticks(self.process, &call, polls, ticks) as f32 / span as f32;
            return Some(self.step(call, Form::Polls(share)));
        }
        let mut form = if first == Sign::Enter { Form::Unfinished } else { Form::Call };
        let begun = self.events.find_map(
            #[inline(always)]
            |its_call, event| match Sign::of(event, deeds, is_wanted) {
                Sign::Nothing => None,
                Sign::Deed if its_call.entered == call.entered => None,
                Sign::Exit if its_call.entered == call.entered => {
                    (call.exited, form) = (its_call.exited, Form::Call);
                    None
                }
                sign => Some(sign),
            },
        );
        self.begun = begun.unwrap_or(Sign::Nothing);
        if matches!(self.begun, Sign::Deed | Sign::Polled) {
            self.first_deed = deeds.pop();
        }
        Some(self.step(call, form))
    }

    #[cold]
    fn first_sign(&mut self, deeds: &mut Vec<Event>) -> Option<Sign> {
        self.events.find_map(|_, event| Some(Sign::of(event, deeds, |_| true)).filter(|&sign| sign != Sign::Nothing))
    }

    #[inline(always)]
    fn step(&mut self, call: Call, form: Form) -> Step {
        let cached = &mut self.cached_sites[call.site as usize % CACHED_SITES];
        if cached.0 != call.site {
            let site = self.sites.id(self.process, call.site);
            *cached = (call.site, site, self.sites.get(site).manner());
        }
        self.entered_tick = call.entered;
        let is_cut_off = form == Form::Unfinished && self.begun == Sign::Nothing;
        // A thread that moves between cores may see the counter step back.
        let entered = self.clock.time(call.entered).max(self.last_exited);
        self.last_exited = if is_cut_off { self.clock.end() } else { self.clock.time(call.exited) }.max(entered);
        Step { entered, exited: self.last_exited, site: cached.1, manner: cached.2, form }
    }
}
