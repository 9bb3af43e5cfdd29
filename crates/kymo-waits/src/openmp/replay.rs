//! Reads a process's lanes side by side, in the order of time. Memory grows with its threads, not with the run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;

use kymo_format::chunk::Kind;
use kymo_format::openmp::{Activity, Event, Measure};

use super::{RegionTime, Share, excess};
use kymo_job::{Process, openmp_events};

/// A thread's part in one team.
struct Part {
    /// An index into the threads.
    thread: usize,
    activity: Activity,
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
    /// Whether some thread's records have a stretch that was only counted.
    is_mixed: bool,
    uneven: f64,
}

#[derive(Default)]
struct Thread {
    number: u32,
    records: u64,
    /// The teams that it opened, outermost first.
    opened: Vec<Team>,
    /// As a worker: the opener, which of its teams, and which part.
    joined: Option<(usize, usize, usize)>,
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

    /// 1 or 0.
    fn count(&self, tick: u64) -> f64 {
        self.between(tick, tick.saturating_add(1))
    }
}

struct Replay {
    threads: Vec<Thread>,
    selected: Spans,
    recorded: Spans,
    regions: BTreeMap<u32, RegionTime>,
    in_teams: u32,
    most_in_teams: u32,
}

/// The recorded time of each region id, in ticks; the most threads that were in teams at once; and each thread's
/// selected records.
pub fn run(process: &Process) -> (BTreeMap<u32, RegionTime>, u32, BTreeMap<u32, u64>) {
    let (image, pauses) = (&process.recorded.image, &process.recorded.pauses);
    let lanes: Vec<_> = image.thread_streams(Kind::OPENMP).collect();
    let mut replay = Replay {
        threads: lanes.iter().map(|lane| Thread { number: lane.thread, ..Thread::default() }).collect(),
        selected: Spans::new(pauses.recorded_parts(process.selected_ticks())),
        recorded: Spans::new(pauses.recorded_parts(0..u64::MAX)),
        regions: BTreeMap::new(),
        in_teams: 0,
        most_in_teams: 0,
    };
    let mut lanes: Vec<_> = lanes.iter().map(|&lane| openmp_events(image, lane).peekable()).collect();
    // A coarse clock gives many records one tick: a team then opens before it is joined, and closes after.
    let turn = |thread, &(tick, event): &(u64, Option<Event>)| {
        let order = u8::from(!matches!(event, Some(Event::Open { .. }))) + u8::from(event == Some(Event::Close));
        Reverse((tick, order, thread))
    };
    let mut turns: BinaryHeap<_> =
        (0..).zip(&mut lanes).filter_map(|(at, lane)| Some(turn(at, lane.peek()?))).collect();
    let selected = process.selected_ticks();
    let mut end_tick = process.recorded.timeline.tick_at(process.end_s);
    while let Some(Reverse((tick, _, thread))) = turns.pop() {
        replay.apply(thread, tick, lanes[thread].next().and_then(|(_, event)| event));
        turns.extend(lanes[thread].peek().map(|next| turn(thread, next)));
        end_tick = end_tick.max(tick);
        replay.threads[thread].records += u64::from(selected.contains(&tick));
    }
    (0..replay.threads.len()).for_each(|thread| replay.close_all(thread, end_tick));
    let records = replay.threads.iter().map(|thread| (thread.number, thread.records)).collect();
    (replay.regions, replay.most_in_teams, records)
}

impl Replay {
    fn apply(&mut self, thread: usize, tick: u64, event: Option<Event>) {
        match event {
            Some(Event::Open { region }) => {
                self.note_entry(thread, tick);
                let parts = vec![Part::new(thread, Activity::ForkOrJoin, tick)];
                self.threads[thread].opened.push(Team { region, open_tick: tick, parts, ..Team::default() });
            }
            Some(Event::Close) => self.close(thread, tick),
            Some(Event::Join { region, opener }) => {
                self.leave(thread, tick);
                self.join(thread, tick, region, opener);
            }
            Some(Event::Follow { .. }) => self.leave(thread, tick),
            Some(Event::Switch { activity, .. }) => self.switch(thread, tick, activity),
            None => {
                self.close_all(thread, tick);
                self.leave(thread, tick);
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

    /// A team with no open lay in a pause, or in records that were lost.
    fn join(&mut self, thread: usize, tick: u64, region: u32, opener: u32) -> Option<()> {
        let opener = self.threads.binary_search_by_key(&opener, |it| it.number).ok().filter(|&it| it != thread)?;
        let team = self.threads[opener].opened.iter().rposition(|team| team.region == region)?;
        self.note_entry(thread, tick);
        let parts = &mut self.threads[opener].opened[team].parts;
        parts.push(Part::new(thread, Activity::Work, tick));
        self.threads[thread].joined = Some((opener, team, parts.len() - 1));
        Some(())
    }

    fn leave(&mut self, thread: usize, tick: u64) {
        if let Some((opener, team, part)) = self.threads[thread].joined.take() {
            self.threads[opener].opened[team].parts[part].switch(Activity::ForkOrJoin, tick, &self.selected);
            self.in_teams -= u32::from(!self.is_in_team(thread));
        }
    }

    fn switch(&mut self, thread: usize, tick: u64, activity: Activity) {
        let Thread { opened, joined, .. } = &self.threads[thread];
        let Some((opener, team, part)) = opened.len().checked_sub(1).map(|team| (thread, team, 0)).or(*joined) else {
            return;
        };
        let team = &mut self.threads[opener].opened[team];
        let part = &mut team.parts[part];
        part.barriers_passed += u64::from((part.activity, activity) == (Activity::Barrier, Activity::Work));
        part.switch(activity, tick, &self.selected);
        team.is_mixed |= activity == Activity::Mixed;
        if part.barriers_passed > team.barriers_passed {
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
            let has_left = self.threads[part.thread].joined.take_if(|it| *it == (opener, depth, index)).is_some();
            self.in_teams -= u32::from((has_left || index == 0) && !self.is_in_team(part.thread));
        }
        team.pass_barrier(tick, &self.selected);
        let (calls, time) = (self.selected.count(team.open_tick), self.selected.between(team.open_tick, tick));
        let region = self.regions.entry(team.region).or_default();
        region.whole += self.recorded.between(team.open_tick, tick);
        if calls + time > 0.0 {
            region.threads = region.threads.max(team.parts.len() as u32);
            region.uneven += team.uneven;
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
        let since_last =
            |part: &mut Part| part.share.busy() - std::mem::replace(&mut part.earlier_busy, part.share.busy());
        if !self.is_mixed {
            self.uneven += excess(self.parts.iter_mut().map(since_last));
        }
    }
}

impl Part {
    fn new(thread: usize, activity: Activity, since_tick: u64) -> Self {
        Self { thread, activity, since_tick, share: Share::default(), barriers_passed: 0, earlier_busy: 0.0 }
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
        self.activity = activity;
    }
}
