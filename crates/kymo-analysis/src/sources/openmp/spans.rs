//! One thread's OpenMP teams, and its waits in them. Only the thread that opens a team, its *opener*, records the
//! team's end, so a worker's records are read together with its openers'.

use std::collections::VecDeque;
use std::iter::Peekable;

use kymo_format::chunk::Kind;
use kymo_format::openmp::{Activity, Event};
use kymo_job::{Clock, SourceSite, ThreadNumber, openmp_events};
use rustc_hash::FxHashMap;

use crate::spans::{Beginning, Edges, Label, LabelId, Labels, MpiOperation, Records, SpanKind, Time};

/// The name of a team's span on its opener, and on its workers.
const TEAM: [&str; 2] = ["omp parallel", "omp worker"];
const WAITS: [(Activity, &str); 7] = [
    (Activity::Barrier, "omp barrier"),
    (Activity::ForkOrJoin, "omp fork or join"),
    (Activity::Taskwait, "omp taskwait"),
    (Activity::Lock, "omp lock"),
    (Activity::Critical, "omp critical"),
    (Activity::Ordered, "omp ordered"),
    (Activity::Mixed, "[only counted]"),
];

pub fn team_labels(site: Option<SourceSite>) -> Vec<Label> {
    TEAM.iter().map(|name| Label::new(SpanKind::OpenMp, name, site.clone())).collect()
}

pub fn wait_labels(site: Option<SourceSite>) -> Vec<Label> {
    let kind = |activity| if activity == Activity::Mixed { SpanKind::OpenMp } else { SpanKind::OpenMpWait };
    WAITS.iter().map(|&(activity, name)| Label::new(kind(activity), name, site.clone())).collect()
}

/// Each event with its tick. `None` marks a place where events are missing.
type Events<'a> = Peekable<Box<dyn Iterator<Item = (u64, Option<Event>)> + 'a>>;

fn events<'a>(records: &'a Records, thread: ThreadNumber) -> Events<'a> {
    let image = records.image();
    (Box::new(openmp_events(image, image.thread_stream(Kind::OPENMP, thread))) as Box<dyn Iterator<Item = _>>)
        .peekable()
}

struct Opener<'a> {
    events: Events<'a>,
    /// The regions of its open teams.
    open: Vec<u32>,
}

impl Opener<'_> {
    /// Returns the record's tick.
    fn advance(&mut self, is_due: impl FnOnce(u64) -> bool) -> Option<u64> {
        let (tick, event) = self.events.next_if(|&(tick, _)| is_due(tick))?;
        match event {
            Some(Event::Open { region }) => self.open.push(region),
            Some(Event::Close) => _ = self.open.pop(),
            Some(_) => {}
            None => self.open.clear(),
        }
        Some(tick)
    }

    /// When the team that is joined at `tick` ends, if it was recorded: `u64::MAX` for never.
    fn close_of(&mut self, region: u32, tick: u64) -> Option<u64> {
        while self.advance(|at| at < tick).is_some() {}
        while !self.open.contains(&region) && self.advance(|at| at == tick).is_some() {}
        let (depth, mut close) = (self.open.iter().rposition(|&open| open == region)?, tick);
        while self.open.len() > depth {
            let Some(at) = self.advance(|_| true) else { return Some(u64::MAX) };
            close = at;
        }
        Some(close)
    }
}

pub struct Teams<'a> {
    records: &'a Records<'a>,
    labels: &'a Labels,
    /// The first labels of a team and of a wait whose place is unknown.
    unknown_team: LabelId,
    unknown_wait: LabelId,
    clock: Clock<'a>,
    events: Events<'a>,
    openers: FxHashMap<ThreadNumber, Opener<'a>>,
    /// When the team that this thread is a worker of ends.
    joined_until: Option<u64>,
    /// How many teams this thread has opened and not closed.
    opened: usize,
    is_waiting: bool,
    edges: VecDeque<(Time, Option<Beginning>)>,
}

impl<'a> Teams<'a> {
    pub fn of(records: &'a Records, thread: ThreadNumber, labels: &'a Labels) -> Option<Self> {
        (!records.process.recorded.openmp.0.is_empty()).then(|| Self {
            records,
            labels,
            unknown_team: labels.stand_in(&team_labels(None)),
            unknown_wait: labels.stand_in(&wait_labels(None)),
            clock: records.clock(),
            events: events(records, thread),
            openers: FxHashMap::default(),
            joined_until: None,
            opened: 0,
            is_waiting: false,
            edges: VecDeque::new(),
        })
    }

    /// Returns whether there was a record.
    fn read(&mut self) -> bool {
        let next = self.events.next();
        let (tick, event) = next.unwrap_or((u64::MAX, None));
        let is_leaving = matches!(event, None | Some(Event::Join { .. } | Event::Follow { .. }));
        if let Some(until) = self.joined_until.take_if(|until| is_leaving || *until < tick) {
            self.close(until.min(tick), self.opened + 1);
            self.opened = 0;
        }
        match event {
            Some(Event::Open { region }) => {
                self.switch(tick, Activity::Nested, 0);
                self.push(tick, Some(Beginning::plain(self.label(region, self.unknown_team, 0), true)));
                self.opened += 1;
                self.switch(tick, Activity::ForkOrJoin, 0);
            }
            Some(Event::Close) if self.opened > 0 => {
                self.close(tick, 1);
                self.opened -= 1;
            }
            Some(Event::Join { region, opener }) if self.opened == 0 => {
                let new = || Opener { events: events(self.records, ThreadNumber(opener)), open: Vec::new() };
                self.joined_until = self.openers.entry(ThreadNumber(opener)).or_insert_with(new).close_of(region, tick);
                if self.joined_until.is_some() {
                    self.push(tick, Some(Beginning::plain(self.label(region, self.unknown_team, 1), false)));
                }
            }
            Some(Event::Switch { activity, site }) if self.opened > 0 || self.joined_until.is_some() => {
                self.switch(tick, activity, site);
            }
            Some(_) => {}
            None => {
                self.close(tick, self.opened);
                self.opened = 0;
            }
        }
        next.is_some()
    }

    fn switch(&mut self, tick: u64, activity: Activity, site: u32) {
        self.close(tick, 0);
        if let Some(offset) = WAITS.iter().position(|wait| wait.0 == activity) {
            let label = self.label(site, self.unknown_wait, offset);
            self.push(tick, Some(Beginning::plain(label, activity != Activity::Mixed)));
            self.is_waiting = true;
        }
    }

    /// The label at `offset` in the list of name `id`. The list at `unknown` stands in if the name is lost or, in a
    /// damaged file, of the wrong kind.
    fn label(&self, id: u32, unknown: LabelId, offset: usize) -> LabelId {
        let is_alike = |first: &LabelId| self.labels.all[first.index()].name == self.labels.all[unknown.index()].name;
        LabelId(self.labels.of_name(self.records.process, id).filter(is_alike).unwrap_or(unknown).0 + offset as u32)
    }

    /// Ends the open wait, if there is one, and the innermost `teams` teams.
    fn close(&mut self, tick: u64, teams: usize) {
        let spans = teams + usize::from(std::mem::take(&mut self.is_waiting));
        (0..spans).for_each(|_| self.push(tick, None));
    }

    fn push(&mut self, tick: u64, edge: Option<Beginning>) {
        let time = if tick == u64::MAX { self.clock.end() } else { self.clock.time(tick) };
        self.edges.push_back((time, edge));
    }
}

impl Edges for Teams<'_> {
    fn next_time(&mut self) -> Option<Time> {
        while self.edges.is_empty() && self.read() {}
        self.edges.front().map(|&(time, _)| time)
    }

    fn take(&mut self, _: &mut Vec<MpiOperation>) -> Option<Beginning> {
        self.edges.pop_front()?.1
    }
}
