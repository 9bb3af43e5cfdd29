//! Turns a lane's events into whole calls on the job's clock.

use kymo_format::chunk::Kind;
use kymo_format::mpi::{Call, Event};

use super::events::Events;
use super::sites::{Manner, SiteId, Sites};
use super::time::{Clock, Correction, FAR, Time};
use super::totals::polling_ticks;
use crate::job::Process;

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
    begun: Option<Event>,
    last_exited: Time,
}

impl<'a> Steps<'a> {
    /// One for each thread that called MPI.
    pub fn of(process: &'a Process, correction: &'a Correction, sites: &'a Sites) -> impl Iterator<Item = Self> {
        let images = process.recorded.mpi.image.iter();
        let lanes = images.flat_map(|image| image.lanes(Kind::MPI).map(move |lane| (image, lane)));
        lanes.map(move |(image, lane)| Self {
            process,
            thread: lane[0].header.thread,
            clock: Clock::new(process, correction),
            entered_tick: 0,
            sites,
            cached_sites: [(0, SiteId::UNKNOWN, Manner::Other); CACHED_SITES],
            events: Events::new(image, lane),
            begun: None,
            last_exited: -FAR,
        })
    }

    #[inline(always)]
    fn next_event(&mut self) -> Option<Event> {
        loop {
            match self.events.next()? {
                Event::Awaits { .. }
                | Event::AwaitsCollective { .. }
                | Event::Polling
                | Event::Throttled { .. }
                | Event::Resolved { .. } => {}
                event => return Some(event),
            }
        }
    }

    /// Replaces `deeds` with what the step did.
    #[inline]
    pub fn next(&mut self, deeds: &mut Vec<Event>) -> Option<Step> {
        deeds.clear();
        let first = self.begun.take().or_else(|| self.next_event())?;
        let mut call = *self.events.call();
        let mut form = match first {
            Event::Polled { polls, ticks } => {
                let span = call.exited.saturating_sub(call.entered).max(1);
                let share = polling_ticks(self.process, &call, polls, ticks) as f32 / span as f32;
                return Some(self.step(call, Form::Polls(share)));
            }
            Event::Enter => Form::Unfinished,
            Event::Exit => Form::Call,
            deed => {
                deeds.push(deed);
                Form::Call
            }
        };
        while let Some(event) = self.next_event() {
            let own = self.events.call();
            if matches!(event, Event::Enter | Event::Polled { .. }) || own.entered != call.entered {
                self.begun = Some(event);
                break;
            }
            match event {
                Event::Exit => (call.exited, form) = (own.exited, Form::Call),
                deed => deeds.push(deed),
            }
        }
        Some(self.step(call, form))
    }

    #[inline]
    fn step(&mut self, call: Call, form: Form) -> Step {
        let cached = &mut self.cached_sites[call.site as usize % CACHED_SITES];
        if cached.0 != call.site {
            let site = self.sites.id(self.process, call.site);
            *cached = (call.site, site, self.sites.get(site).manner);
        }
        self.entered_tick = call.entered;
        let is_cut_off = form == Form::Unfinished && self.begun.is_none();
        // A thread that moves between cores may see the counter step back.
        let entered = self.clock.time(call.entered).max(self.last_exited);
        self.last_exited = if is_cut_off { self.clock.end() } else { self.clock.time(call.exited) }.max(entered);
        Step { entered, exited: self.last_exited, site: cached.1, manner: cached.2, form }
    }
}
