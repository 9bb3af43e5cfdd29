//! Follows the matched calls, and gathers for each kind of wait what both sides did before it.
//!
//! Two threads that were last in step at one moment differ, by the time that one of them waits, by exactly what the
//! other did more of since. Single waits are often too short to hold a sample, so like waits share an [`Account`].

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::activity::{Activities, Activity, Samples};
use super::history::{Entry, History};
use super::matching::{Matcher, Outcome, Wait, WaitKind};
use super::sites::{Manner, SiteId};
use super::steps::Steps;
use super::time::{Time, overlap};
use super::unsampled::{LaneTimes, Unsampled};
use crate::Analysis;

/// Briefer things are sampled by their length: now and then, one stands for those before it.
const GRAIN_NS: Time = 20_000;
/// The histories of all lanes together, and of one.
const MOST_ENTRIES: usize = 1 << 21;
const ENTRIES_IN_LANE: Range<usize> = 128..2048;
/// Past this, a lane opens an account only for a wait that is notable among its own.
const FREE_ACCOUNTS: usize = 32;
const MOST_FREE_ACCOUNTS: usize = 1 << 16;
const NOTABLE_WAIT_SHARE: Time = 50;
const REMEMBERED_MEETINGS: usize = 4;

/// What fills a stretch of a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Doing {
    /// Outside MPI. The samples say more.
    Work,
    Known(Activity),
    /// With the index of its account.
    Waiting(u32),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct AccountKey {
    pub site: SiteId,
    pub kind: WaitKind,
    /// `None` for small waits for too many different lanes.
    pub late: Option<u32>,
    pub is_selected: bool,
    /// How large the waits are beside the time in which they built up. Large ones would drown among small ones.
    steepness: u8,
}

pub struct Account {
    pub lane: u32,
    pub key: AccountKey,
    /// Within the selected time.
    pub waited_ns: Time,
    /// What the late lane and the waiting one did. Samples and stretches are both here, so `Work` counts twice.
    pub late: FxHashMap<Doing, f64>,
    pub own: FxHashMap<Doing, f64>,
    /// The waiting that those stand for, and the part of it that was looked into.
    pub explained_ns: f64,
    pub examined_ns: f64,
    unexamined_ns: Time,
}

#[derive(Clone, Copy, Default)]
pub struct SiteWaits {
    pub waited_ns: Time,
    /// Whether some call had all its partners.
    pub is_known: bool,
    /// The rest of the time of the calls that lacked one.
    pub unknown_ns: Time,
}

/// What is left of a lane once it has been followed.
#[derive(Default)]
pub struct LaneReport {
    /// An index into the job's processes.
    pub process: usize,
    pub thread: u32,
    /// These two are of the selected time.
    pub sites: FxHashMap<SiteId, SiteWaits>,
    pub sampled_ns: FxHashMap<Activity, Time>,
    pub selected_outside_ns: Time,
    pub times: LaneTimes,
    pub unsampled: Unsampled,
}

struct Track<'a> {
    report: LaneReport,
    samples: Samples<'a>,
    selected: Range<Time>,
    pauses: Vec<Range<Time>>,
    mpi_span: Range<Time>,
    stretches: History<Doing>,
    sampled: History<Activity>,
    /// Until when the lane has been followed, and until when `stretches` tell of it.
    now: Time,
    written: Time,
    accounts: FxHashMap<AccountKey, u32>,
    waited_ns: Time,
    /// When it was last in step with the members of a communicator, latest first.
    meetings: Vec<(u32, Time)>,
}

impl<'a> Track<'a> {
    fn new(steps: &Steps<'a>, entries: usize) -> Self {
        let (process, thread, mut clock) = (steps.process, steps.thread, steps.clock.clone());
        let mut mpi_span = clock.mpi_span();
        if let Some(usage) = process.recorded.threads.get(&thread) {
            mpi_span.start = mpi_span.start.max(clock.time(usage.first_tick));
        }
        Self {
            report: LaneReport { process: process.index, thread, ..LaneReport::default() },
            selected: clock.selected(),
            pauses: clock.pauses(),
            samples: Samples::new(process, thread, clock),
            stretches: History::new(entries),
            sampled: History::new(entries),
            now: mpi_span.start,
            written: mpi_span.start,
            mpi_span,
            accounts: FxHashMap::default(),
            waited_ns: 0,
            meetings: Vec::new(),
        }
    }

    #[inline]
    fn paused_ns(&self, span: &Range<Time>) -> Time {
        let pauses = &self.pauses[self.pauses.partition_point(|pause| pause.end <= span.start)..];
        pauses.iter().take_while(|pause| pause.start < span.end).map(|pause| overlap(pause, span)).sum()
    }

    /// The part of `span` that is selected, and was recorded.
    #[inline]
    fn selected_ns(&self, span: Range<Time>) -> Time {
        let span = span.start.max(self.selected.start)..span.end.min(self.selected.end);
        (span.end - span.start - if self.pauses.is_empty() { 0 } else { self.paused_ns(&span) }).max(0)
    }

    #[inline(always)]
    fn advance(&mut self, to: Time, doing: Doing, activities: &mut Activities, analysis: &Analysis) {
        if to <= self.now {
            return;
        }
        let (from, is_work) = (std::mem::replace(&mut self.now, to), doing == Doing::Work);
        if to - self.written >= GRAIN_NS {
            self.stretches.push(Entry { end: to, weight_ns: to - self.written, what: doing });
            self.written = to;
        }
        let length = to - from - if self.pauses.is_empty() { 0 } else { self.paused_ns(&(from..to)) };
        if is_work {
            self.report.times.outside_ns += length;
            self.report.selected_outside_ns += self.selected_ns(from..to);
        } else if to <= self.mpi_span.end {
            self.report.times.inside_ns += length;
        }
        while let Some(sample) = self.samples.next_before(to, activities, analysis) {
            if sample.time < from {
                continue;
            }
            if is_work {
                self.report.times.sampled_outside_ns += sample.weight_ns;
                self.sampled.push(Entry { end: sample.time, weight_ns: sample.weight_ns, what: sample.activity });
                if self.selected.contains(&sample.time) {
                    *self.report.sampled_ns.entry(sample.activity).or_default() += sample.weight_ns;
                }
            } else if to <= self.mpi_span.end {
                self.report.times.sampled_inside_ns += sample.weight_ns;
            }
        }
    }

    fn testify(&self, span: Range<Time>, weight: f64, sums: &mut FxHashMap<Doing, f64>) {
        let mut add = |doing, nanoseconds: Time| {
            if nanoseconds != 0 {
                *sums.entry(doing).or_default() += nanoseconds as f64 * weight;
            }
        };
        for stretch in self.stretches.since(span.start).skip_while(|it| it.end - it.weight_ns >= span.end) {
            add(stretch.what, overlap(&(stretch.end - stretch.weight_ns..stretch.end), &span));
        }
        add(Doing::Work, overlap(&(self.written..self.now), &span));
        let paused_ns = self.paused_ns(&span);
        add(Doing::Work, -paused_ns);
        add(Doing::Known(Activity::Paused), paused_ns);
        self.sampled.within(&span).for_each(|sample| add(Doing::Known(sample.what), sample.weight_ns));
    }
}

pub struct Evidence<'a> {
    analysis: &'a Analysis,
    activities: &'a mut Activities,
    tracks: Vec<Track<'a>>,
    accounts: Vec<Account>,
    /// When one of two lanes last ended a wait of the other's, by the lower lane first.
    in_step: FxHashMap<(u32, u32), Time>,
}

impl<'a> Evidence<'a> {
    pub fn new(analysis: &'a Analysis, matcher: &Matcher<'a>, activities: &'a mut Activities) -> Self {
        let entries = (MOST_ENTRIES / matcher.lanes.len().max(1)).clamp(ENTRIES_IN_LANE.start, ENTRIES_IN_LANE.end);
        let mut tracks: Vec<Track> = matcher.lanes.iter().map(|lane| Track::new(&lane.steps, entries)).collect();
        for (lane, track) in tracks.iter_mut().enumerate() {
            track.advance(matcher.lanes[lane].next_entered().unwrap_or(track.now), Doing::Work, activities, analysis);
        }
        Self { analysis, activities, tracks, accounts: Vec::new(), in_step: FxHashMap::default() }
    }

    #[inline]
    pub fn add(&mut self, outcome: &Outcome) {
        let (step, until) = (&outcome.step, outcome.waited_until());
        let waited_ns = step.in_mpi(self.tracks[outcome.lane as usize].selected_ns(step.entered..until));
        let account = outcome.wait.map(|wait| self.add_wait(outcome, wait, waited_ns));

        let Self { analysis, activities, tracks, .. } = self;
        let track = &mut tracks[outcome.lane as usize];
        let is_opaque = outcome.is_bare && analysis.has_unfollowed_calls(&analysis.job.processes[track.report.process]);
        if step.manner != Manner::Local && step.entered < track.selected.end && track.selected.start <= step.exited {
            let lacks_partner = outcome.lacks_partner || is_opaque;
            let unknown_ns = if lacks_partner { step.in_mpi(track.selected_ns(until..step.exited)) } else { 0 };
            let site = track.report.sites.entry(step.site).or_default();
            site.waited_ns += waited_ns;
            site.unknown_ns += unknown_ns;
            site.is_known |= !lacks_partner;
        }
        if step.is_all_mpi() {
            if let Some(account) = account {
                track.advance(until, Doing::Waiting(account), activities, analysis);
            }
            track.advance(step.exited, Doing::Known(Activity::Call(step.site)), activities, analysis);
        }
        if let Some(next_entered) = outcome.next_entered {
            track.advance(next_entered, Doing::Work, activities, analysis);
        }
        if let Some(met) = outcome.met {
            track.meetings.retain(|&(communicator, _)| communicator != met.0);
            track.meetings.truncate(REMEMBERED_MEETINGS - 1);
            track.meetings.insert(0, met);
        }
    }

    /// When the waiting lane and the late one were last in step, before this wait.
    #[inline]
    fn last_in_step(&mut self, outcome: &Outcome, wait: Wait) -> Time {
        let (own, late) = (&self.tracks[outcome.lane as usize], &self.tracks[wait.late.lane as usize]);
        let has_both = |communicator| {
            outcome.met.is_some_and(|met| met.0 == communicator) || late.meetings.iter().any(|it| it.0 == communicator)
        };
        let met = own.meetings.iter().find(|meeting| has_both(meeting.0)).map(|meeting| meeting.1);
        let pair = (outcome.lane.min(wait.late.lane), outcome.lane.max(wait.late.lane));
        let paired = match outcome.met {
            Some(_) => self.in_step.get(&pair).copied(),
            None => self.in_step.insert(pair, outcome.waited_until()),
        };
        met.max(paired).unwrap_or(own.mpi_span.start.max(late.mpi_span.start)).min(outcome.step.entered)
    }

    /// Returns its account.
    fn add_wait(&mut self, outcome: &Outcome, wait: Wait, selected_ns: Time) -> u32 {
        let (step, until, since) = (&outcome.step, outcome.waited_until(), self.last_in_step(outcome, wait));
        let (length_ns, built_up_ns) = (until - step.entered, until - since);
        let steepness = u8::from(length_ns >= built_up_ns / 32) + u8::from(length_ns >= built_up_ns / 4);
        let (late, is_selected) = (Some(wait.late.lane), selected_ns > 0);
        let key = AccountKey { site: step.site, kind: wait.kind, late, is_selected, steepness };
        let index = self.account(outcome.lane, key, length_ns);

        let account = &mut self.accounts[index as usize];
        account.waited_ns += selected_ns;
        account.unexamined_ns += length_ns;
        let is_due = account.unexamined_ns >= GRAIN_NS || built_up_ns >= 8 * GRAIN_NS || account.examined_ns == 0.0;
        if is_due && length_ns > 0 && account.key.late.is_some() {
            let explained_ns = std::mem::take(&mut account.unexamined_ns) as f64;
            let weight = explained_ns / length_ns as f64;
            account.explained_ns += explained_ns;
            account.examined_ns += length_ns as f64;
            self.tracks[wait.late.lane as usize].testify(since..until, weight, &mut account.late);
            self.tracks[outcome.lane as usize].testify(since..step.entered, weight, &mut account.own);
        }
        index
    }

    #[inline]
    fn account(&mut self, lane: u32, mut key: AccountKey, length_ns: Time) -> u32 {
        let track = &mut self.tracks[lane as usize];
        track.waited_ns += length_ns;
        if let Some(&index) = track.accounts.get(&key) {
            return index;
        }
        let is_free = track.accounts.len() < FREE_ACCOUNTS || self.accounts.len() < MOST_FREE_ACCOUNTS;
        if !is_free && length_ns < track.waited_ns / NOTABLE_WAIT_SHARE {
            (key.late, key.steepness) = (None, 0);
        }
        *track.accounts.entry(key).or_insert_with(|| {
            let (late, own) = (FxHashMap::default(), FxHashMap::default());
            let (waited_ns, explained_ns, examined_ns, unexamined_ns) = (0, 0.0, 0.0, 0);
            self.accounts.push(Account { lane, key, waited_ns, late, own, explained_ns, examined_ns, unexamined_ns });
            self.accounts.len() as u32 - 1
        })
    }

    pub fn finish(self) -> (Vec<LaneReport>, Vec<Account>) {
        let finish = |Track { mut report, .. }| {
            let process = &self.analysis.job.processes[report.process];
            let period_s = self.analysis.job.period_s(process).unwrap_or(0.0);
            report.unsampled = Unsampled::estimate(process, report.thread, &report.times, period_s);
            report
        };
        (self.tracks.into_iter().map(finish).collect(), self.accounts)
    }
}
