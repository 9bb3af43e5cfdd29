//! Follows one process's OpenMP teams, reading its threads side by side in the order of time. It sums each region's
//! times, and tells the dependency graph of each fork, barrier and join. Memory grows with the threads, not with the run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;

use kymo_format::chunk::Kind;
use kymo_format::openmp::{Activity, Event, Measure};
use kymo_job::{Process, ThreadNumber, openmp_events};

use super::{RecordedWaits, RegionTime, Share, excess};

/// A thread's part in one team.
struct Part {
    /// An index into the threads.
    thread: usize,
    activity: Activity,
    /// When the activity began, and until when its time has been added to `share`.
    began_tick: u64,
    since_tick: u64,
    share: Share,
    barriers_passed: u64,
    /// How busy it had been at the team's last barrier.
    earlier_busy: f64,
}

#[derive(Default)]
struct Team {
    region: u32,
    open_tick: u64,
    /// The opener's is the first.
    parts: Vec<Part>,
    barriers_passed: u64,
    /// The last to arrive at the latest barrier that was passed.
    last_arrival: Option<Arrival>,
    /// Whether some thread's records have a stretch that was only counted.
    is_mixed: bool,
    uneven: f64,
    /// When its latest phase began, and whether some of that was only counted.
    phase_tick: u64,
    is_phase_mixed: bool,
    /// Its phases that were recorded whole, and their length.
    recorded_phases: f64,
    phases_time: f64,
}

#[derive(Default)]
struct Thread {
    number: ThreadNumber,
    records: u64,
    /// The teams that it opened, outermost first.
    opened: Vec<Team>,
    /// As a worker.
    joined: Option<Membership>,
    /// While it waits for a lock: the site, and since when.
    lock_wait: Option<(u32, u64)>,
}

/// Indices: of the thread that opened a team, of the team in its `opened`, and of the member in the team's `parts`.
#[derive(Clone, Copy, PartialEq)]
struct Membership {
    opener: usize,
    team: usize,
    part: usize,
}

/// Ascending spans of ticks, each with the length of those before it.
struct Spans(Vec<(Range<u64>, u64)>);

impl Spans {
    fn new(spans: impl Iterator<Item = Range<u64>>) -> Self {
        let with_earlier = |sum: &mut u64, span: Range<u64>| {
            let earlier = std::mem::replace(sum, sum.saturating_add(span.end - span.start));
            Some((span, earlier))
        };
        Self(spans.scan(0, with_earlier).collect())
    }

    fn until(&self, tick: u64) -> u64 {
        let begun = &self.0[..self.0.partition_point(|(span, _)| span.start < tick)];
        begun.last().map_or(0, |(span, earlier)| earlier + (tick.min(span.end) - span.start))
    }

    fn between(&self, from_tick: u64, to_tick: u64) -> f64 {
        self.until(to_tick).saturating_sub(self.until(from_tick)) as f64
    }

    /// 1 if `tick` lies in a span, else 0.
    fn count(&self, tick: u64) -> f64 {
        self.between(tick, tick.saturating_add(1))
    }
}

/// The moment at which a thread came to a fork, a barrier or a join.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub thread: ThreadNumber,
    pub tick: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncKind {
    /// A worker begins, after the opener.
    Fork,
    /// A thread goes on, after the last of its team has come.
    Barrier,
    /// The opener goes on, after each worker.
    Join,
}

/// A thread's time at a fork, a barrier or a join.
pub struct Synchronisation<'a> {
    pub kind: SyncKind,
    pub region: u32,
    pub arrival: Arrival,
    pub end_tick: u64,
    /// Whom it could not go on without. `None` where that is unknown, since some of the team's time was only counted.
    pub awaited: Option<&'a [Arrival]>,
}

/// One thread's records. `None` stands where some are missing.
struct Events<'a> {
    rest: Box<dyn Iterator<Item = (u64, Option<Event>)> + Send + Sync + 'a>,
    /// The event of the thread's pending [`Turn`].
    next: Option<Event>,
}

/// A thread's next record: its tick, its place among those of that tick, and the thread's index.
type Turn = Reverse<(u64, u8, usize)>;

/// A coarse clock gives many records one tick. A team then opens before it is joined, and closes after.
fn turn(thread: usize, events: &mut Events) -> Option<Turn> {
    let (tick, event) = events.rest.next()?;
    events.next = event;
    let order = u8::from(!matches!(event, Some(Event::Open { .. }))) + u8::from(event == Some(Event::Close));
    Some(Reverse((tick, order, thread)))
}

/// What a process's recorded teams add up to.
pub struct TeamTimes {
    /// In ticks, by the region's id.
    pub regions: BTreeMap<u32, RegionTime>,
    /// The most threads that were in teams at once.
    pub most_threads: u32,
    /// By thread, in the selected time.
    pub records: BTreeMap<ThreadNumber, u64>,
    /// In ticks, by thread and the site's id.
    pub lock_waits: BTreeMap<(ThreadNumber, u32), RecordedWaits>,
}

pub struct TeamReader<'a> {
    events: Vec<Events<'a>>,
    turns: BinaryHeap<Turn>,
    end_tick: u64,
    selected_ticks: Range<u64>,
    threads: Vec<Thread>,
    selected: Spans,
    recorded: Spans,
    regions: BTreeMap<u32, RegionTime>,
    lock_waits: BTreeMap<(ThreadNumber, u32), RecordedWaits>,
    in_teams: u32,
    most_in_teams: u32,
}

impl<'a> TeamReader<'a> {
    pub fn new(process: &'a Process) -> Self {
        let (image, pauses) = (&process.recorded.image, &process.recorded.pauses);
        let streams = || image.thread_streams(Kind::OPENMP);
        let mut events =
            Vec::from_iter(streams().map(|it| Events { rest: Box::new(openmp_events(image, it)), next: None }));
        Self {
            turns: events.iter_mut().enumerate().filter_map(|(thread, events)| turn(thread, events)).collect(),
            events,
            end_tick: process.recorded.timeline.tick_at(process.end_s),
            selected_ticks: process.selected_ticks(),
            threads: streams().map(|stream| Thread { number: stream.thread, ..Thread::default() }).collect(),
            selected: Spans::new(pauses.recorded_parts(process.selected_ticks())),
            recorded: Spans::new(pauses.recorded_parts(0..u64::MAX)),
            regions: BTreeMap::new(),
            lock_waits: BTreeMap::new(),
            in_teams: 0,
            most_in_teams: 0,
        }
    }

    /// The tick of the next record.
    pub fn next_tick(&self) -> Option<u64> {
        self.turns.peek().map(|Reverse((tick, ..))| *tick)
    }

    /// Reads one record, and tells of the synchronisations that it ends. Returns false if there was none.
    pub fn read(&mut self, visit: &mut impl FnMut(Synchronisation)) -> bool {
        let Some(Reverse((tick, _, thread))) = self.turns.pop() else { return false };
        let event = self.events[thread].next;
        self.turns.extend(turn(thread, &mut self.events[thread]));
        self.end_tick = self.end_tick.max(tick);
        self.threads[thread].records += u64::from(self.selected_ticks.contains(&tick));
        let arrival = Arrival { thread: self.threads[thread].number, tick };
        self.count_lock_wait(thread, tick, event);
        match event {
            Some(Event::Open { region }) => {
                self.note_entry(thread, tick);
                let parts = vec![Part::new(thread, Activity::ForkOrJoin, tick)];
                self.threads[thread].opened.push(Team {
                    region,
                    open_tick: tick,
                    phase_tick: tick,
                    parts,
                    ..Team::default()
                });
                visit(Synchronisation { kind: SyncKind::Fork, region, arrival, end_tick: tick, awaited: Some(&[]) });
            }
            Some(Event::Close) => {
                self.tell_of_join(thread, tick, visit);
                self.close(thread, tick);
            }
            Some(Event::Join { region, opener }) => {
                self.leave(thread, tick);
                let opener = ThreadNumber(opener);
                if let Some(open_tick) = self.join(thread, tick, region, opener) {
                    let awaited = [Arrival { thread: opener, tick: open_tick }];
                    visit(Synchronisation {
                        kind: SyncKind::Fork,
                        region,
                        arrival,
                        end_tick: tick,
                        awaited: Some(&awaited),
                    });
                }
            }
            Some(Event::Follow { .. }) => self.leave(thread, tick),
            Some(Event::Switch { activity, .. }) => self.switch(thread, tick, activity, visit),
            None => {
                self.close_all(thread, tick);
                self.leave(thread, tick);
            }
        }
        true
    }

    /// Reads the rest.
    pub fn into_times(mut self) -> TeamTimes {
        while self.read(&mut |_| {}) {}
        (0..self.threads.len()).for_each(|thread| self.close_all(thread, self.end_tick));
        let records = self.threads.iter().map(|thread| (thread.number, thread.records)).collect();
        TeamTimes { regions: self.regions, most_threads: self.most_in_teams, records, lock_waits: self.lock_waits }
    }

    fn count_lock_wait(&mut self, thread: usize, tick: u64, event: Option<Event>) {
        let Thread { number, lock_wait, .. } = &mut self.threads[thread];
        if let Some((site, since_tick)) = lock_wait.take().filter(|_| event.is_some()) {
            let waits = self.lock_waits.entry((*number, site)).or_default();
            waits.count += self.selected.count(since_tick);
            waits.time += self.selected.between(since_tick, tick);
        }
        if let Some(Event::Switch { activity: Activity::Lock | Activity::Critical, site }) = event {
            *lock_wait = Some((site, tick));
        }
    }

    /// The workers wait at the barrier that ends a team until the opener has joined them.
    fn tell_of_join(&self, opener: usize, tick: u64, visit: &mut impl FnMut(Synchronisation)) {
        let Some(team) = self.threads[opener].opened.last() else { return };
        let arrivals = Vec::from_iter(team.parts.iter().map(|part| part.arrival(&self.threads, tick)));
        let (region, last) = (team.region, arrivals.iter().copied().max_by_key(|arrival| arrival.tick));
        for (index, (part, &arrival)) in team.parts.iter().zip(&arrivals).enumerate() {
            let is_worker = self.threads[part.thread].joined
                == Some(Membership { opener, team: self.threads[opener].opened.len() - 1, part: index });
            if index == 0 || is_worker {
                let (kind, awaited) =
                    if is_worker { (SyncKind::Barrier, last.as_slice()) } else { (SyncKind::Join, &arrivals[1..]) };
                visit(Synchronisation {
                    kind,
                    region,
                    arrival,
                    end_tick: tick,
                    awaited: (!team.is_mixed).then_some(awaited),
                });
            }
        }
    }

    fn is_in_team(&self, thread: usize) -> bool {
        self.threads[thread].joined.is_some() || !self.threads[thread].opened.is_empty()
    }

    fn note_entry(&mut self, thread: usize, tick: u64) {
        self.in_teams += u32::from(!self.is_in_team(thread));
        if self.selected.count(tick) > 0.0 {
            self.most_in_teams = self.most_in_teams.max(self.in_teams);
        }
    }

    /// Returns when the team was opened, or `None` if its opening lay in a pause, or in records that were lost.
    fn join(&mut self, thread: usize, tick: u64, region: u32, opener: ThreadNumber) -> Option<u64> {
        let opener = self.threads.binary_search_by_key(&opener, |it| it.number).ok().filter(|&it| it != thread)?;
        let team = self.threads[opener].opened.iter().rposition(|team| team.region == region)?;
        self.note_entry(thread, tick);
        let parts = &mut self.threads[opener].opened[team].parts;
        parts.push(Part::new(thread, Activity::Work, tick));
        self.threads[thread].joined = Some(Membership { opener, team, part: parts.len() - 1 });
        Some(self.threads[opener].opened[team].open_tick)
    }

    fn leave(&mut self, thread: usize, tick: u64) {
        if let Some(Membership { opener, team, part }) = self.threads[thread].joined.take() {
            self.threads[opener].opened[team].parts[part].switch(Activity::ForkOrJoin, tick, &self.selected);
            self.in_teams -= u32::from(!self.is_in_team(thread));
        }
    }

    fn switch(&mut self, thread: usize, tick: u64, activity: Activity, visit: &mut impl FnMut(Synchronisation)) {
        let Thread { opened, joined, .. } = &self.threads[thread];
        let as_opener = opened.len().checked_sub(1).map(|team| Membership { opener: thread, team, part: 0 });
        let Some(Membership { opener, team, part }) = as_opener.or(*joined) else { return };
        let Team { region, ref parts, barriers_passed, mut last_arrival, is_mixed, .. } =
            self.threads[opener].opened[team];
        let leaves_barrier = (parts[part].activity, activity) == (Activity::Barrier, Activity::Work);
        let is_first_to_leave = leaves_barrier && parts[part].barriers_passed >= barriers_passed;
        if is_first_to_leave {
            last_arrival =
                parts.iter().map(|part| part.arrival(&self.threads, tick)).max_by_key(|arrival| arrival.tick);
        }
        if leaves_barrier {
            let (arrival, awaited) =
                (parts[part].arrival(&self.threads, tick), (!is_mixed).then_some(last_arrival.as_slice()));
            visit(Synchronisation { kind: SyncKind::Barrier, region, arrival, end_tick: tick, awaited });
        }
        let team = &mut self.threads[opener].opened[team];
        team.parts[part].barriers_passed += u64::from(leaves_barrier);
        team.parts[part].switch(activity, tick, &self.selected);
        (team.last_arrival, team.is_mixed) = (last_arrival, is_mixed || activity == Activity::Mixed);
        team.is_phase_mixed |= activity == Activity::Mixed;
        if is_first_to_leave {
            team.pass_barrier(tick, &self.selected);
        }
    }

    fn close_all(&mut self, thread: usize, tick: u64) {
        (0..self.threads[thread].opened.len()).for_each(|_| self.close(thread, tick));
    }

    fn close(&mut self, opener: usize, tick: u64) {
        let Some(mut team) = self.threads[opener].opened.pop() else { return };
        let depth = self.threads[opener].opened.len();
        for (index, part) in team.parts.iter().enumerate() {
            let has_left = self.threads[part.thread]
                .joined
                .take_if(|it| *it == Membership { opener, team: depth, part: index })
                .is_some();
            self.in_teams -= u32::from((has_left || index == 0) && !self.is_in_team(part.thread));
        }
        team.pass_barrier(tick, &self.selected);
        let (calls, time) = (self.selected.count(team.open_tick), self.selected.between(team.open_tick, tick));
        let region = self.regions.entry(team.region).or_default();
        region.whole += self.recorded.between(team.open_tick, tick);
        if calls + time > 0.0 {
            region.threads = region.threads.max(team.parts.len() as u32);
            region.uneven += team.uneven;
            region.recorded_phases += team.recorded_phases;
            region.phases_time += team.phases_time;
            (team.parts[0].share.calls, team.parts[0].share.time) = (calls, time);
            for part in &team.parts {
                let share = Share { present: time, ..part.share };
                region.by_thread.entry(self.threads[part.thread].number).or_default().add(&share, 1.0);
            }
        }
    }
}

impl Team {
    fn pass_barrier(&mut self, tick: u64, selected: &Spans) {
        self.parts.iter_mut().for_each(|part| part.settle(tick, selected));
        self.barriers_passed += 1;
        let (began, is_mixed) =
            (std::mem::replace(&mut self.phase_tick, tick), self.parts.iter().any(|it| it.activity == Activity::Mixed));
        if !std::mem::replace(&mut self.is_phase_mixed, is_mixed) {
            (self.recorded_phases, self.phases_time) =
                (self.recorded_phases + 1.0, self.phases_time + tick.saturating_sub(began) as f64);
        }
        let since_last =
            |part: &mut Part| part.share.busy() - std::mem::replace(&mut part.earlier_busy, part.share.busy());
        if !self.is_mixed {
            self.uneven += excess(self.parts.iter_mut().map(since_last));
        }
    }
}

impl Part {
    fn new(thread: usize, activity: Activity, since_tick: u64) -> Self {
        Self {
            thread,
            activity,
            began_tick: since_tick,
            since_tick,
            share: Share::default(),
            barriers_passed: 0,
            earlier_busy: 0.0,
        }
    }

    fn settle(&mut self, tick: u64, selected: &Spans) {
        let ticks = selected.between(std::mem::replace(&mut self.since_tick, tick), tick);
        match self.activity.measure() {
            Some(Measure::WorkTicks) => self.share.work += ticks,
            Some(Measure::LockTicks) => self.share.lock += ticks,
            Some(Measure::NestedTicks) => self.share.nested += ticks,
            _ => {}
        }
    }

    fn switch(&mut self, activity: Activity, tick: u64, selected: &Spans) {
        self.settle(tick, selected);
        if activity == Activity::Task {
            self.share.tasks += selected.count(tick);
        }
        (self.activity, self.began_tick) = (activity, tick);
    }

    /// At the barrier that ends at `tick`. A thread that runs tasks there arrives after the last of them.
    fn arrival(&self, threads: &[Thread], tick: u64) -> Arrival {
        let is_there = matches!(self.activity, Activity::Barrier | Activity::ForkOrJoin);
        Arrival { thread: threads[self.thread].number, tick: if is_there { self.began_tick } else { tick } }
    }
}
