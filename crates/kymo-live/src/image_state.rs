//! The current state of one image, kept up to date by reading only what has been added to its files.

use std::collections::BTreeMap;
use std::sync::Mutex;

use kymo_format::chunk::{Header, Kind, MetricId};
use kymo_format::fact::{self, ClockPair, Fact, Pause, Usage};
use kymo_format::read::{Follower, ImageFiles};
use kymo_format::stack::Frame;
use kymo_job::{Binaries, Identity, Modules, ThreadNumber, Timeline, launchers, liveness, text};

use super::mpi_state::MpiState;
use super::{Status, WINDOW_S};

/// A stack, and when it was taken.
#[derive(Clone, Default)]
pub struct SeenStack {
    pub tick: u64,
    pub frames: Vec<Frame>,
    pub reached_root: bool,
}

#[derive(Default)]
pub struct WatchedThread {
    pub cpu_ns: u64,
    /// The time of the last usage report in which it had used a fair share of a core.
    pub busy_tick: u64,
    /// Where it was last seen asleep, and its CPU time then.
    pub sleep: Option<(SeenStack, u64)>,
    pub end_tick: Option<u64>,
    pub openmp_number: Option<u32>,
}

/// A thread that uses less CPU time than this between two usage reports counts as asleep.
const BUSY_CPU_NS: u64 = 20_000_000;

#[derive(Default)]
pub struct ImageState {
    pub identity: Identity,
    pub modules: Modules,
    pub threads: BTreeMap<ThreadNumber, WatchedThread>,
    pub mpi: MpiState,
    /// The process's last two usage reports.
    pub usages: [Option<Usage>; 2],
    /// By id: the name, and whether it accumulates.
    pub counters: BTreeMap<u32, (String, bool)>,
    pub is_replaced: bool,
    has_exited: bool,
    pause: Pause,
    first_pair: Option<ClockPair>,
    last_pair: ClockPair,
    timeline: Timeline,
    /// By kind, thread and sequence: the chunks of samples and counters in the window, and always each thread stream's
    /// last.
    chunks: BTreeMap<(Kind, u32, u32), (Header, Vec<u8>)>,
}

pub struct WatchedImage {
    follower: Follower,
    pub latest: ImageState,
    pub launch_has_ended: bool,
    pub status: Status,
    pub damage: Option<String>,
}

impl WatchedImage {
    pub fn new(files: ImageFiles) -> Self {
        Self {
            follower: Follower::new(files),
            latest: ImageState::default(),
            launch_has_ended: false,
            status: Status::Running,
            damage: None,
        }
    }

    pub fn read_new_records(&mut self, binaries: &Mutex<Binaries>) {
        if matches!(self.status, Status::Exited | Status::Killed) {
            return;
        }
        let mut read = self.follower.read_on(|header, records| self.latest.take(header, records, binaries));
        let is_here = liveness::is_on_this_host(&self.latest.identity);
        let is_alive = liveness::is_alive(&self.latest.identity, &self.latest.timeline);
        if !is_alive && !self.latest.has_exited {
            // It may have exited since the read.
            read = self.follower.read_on(|header, records| self.latest.take(header, records, binaries));
        }
        self.status = match () {
            () if self.latest.has_exited => Status::Exited,
            () if is_alive => Status::Running,
            () if is_here || self.launch_has_ended => Status::Killed,
            () => Status::Silent,
        };
        let (path, bytes) = (self.follower.files.stream(), self.follower.damaged_bytes);
        let path = path.display();
        self.damage = match read {
            Err(error) => Some(format!("{path} cannot be read: {error}.")),
            Ok(()) => (bytes > 0).then(|| format!("{path} is damaged: {bytes} bytes were skipped.")),
        };
    }
}

impl ImageState {
    fn take(&mut self, header: &Header, records: &[u8], binaries: &Mutex<Binaries>) {
        match header.kind {
            Kind::FACTS => _ = fact::decode(records, |fact| self.take_fact(fact, binaries)),
            Kind::MPI => self.mpi.take_chunk(header, records),
            Kind::SAMPLES if header.metric != MetricId::CPU => {}
            Kind::SAMPLES | Kind::COUNTERS => {
                let place = (header.kind, header.thread, header.sequence);
                // A chunk may be seen in the live file and then in the stream. The longer copy wins, and then the
                // stream's, which knows its last tick.
                let worth = |header: &Header| (header.length, header.last_tick != u64::MAX);
                if self.chunks.get(&place).is_none_or(|(kept, _)| worth(kept) < worth(header)) {
                    self.chunks.insert(place, (*header, records.to_vec()));
                }
            }
            _ => {}
        }
    }

    fn take_fact(&mut self, fact: Fact, binaries: &Mutex<Binaries>) {
        self.mpi.take_fact(&fact);
        match fact {
            Fact::Start(start) => self.identity = Identity::from_start(start),
            Fact::ClockPair(pair) if pair.tick > self.last_pair.tick || self.first_pair.is_none() => {
                self.last_pair = pair;
                self.timeline = Timeline::new(vec![*self.first_pair.get_or_insert(pair), pair]);
                self.forget_old();
            }
            Fact::Usage(usage) => self.usages = [self.usages[1], Some(usage)],
            Fact::ThreadUsage(usage) => {
                let thread = self.threads.entry(ThreadNumber(usage.thread)).or_default();
                if usage.cpu_ns.saturating_sub(std::mem::replace(&mut thread.cpu_ns, usage.cpu_ns)) > BUSY_CPU_NS {
                    thread.busy_tick = usage.last_tick;
                }
            }
            Fact::Asleep(fact) => {
                let sleep = &mut self.threads.entry(ThreadNumber(fact.thread)).or_default().sleep;
                let frames = match fact.stack.depth() {
                    0 => sleep.take().unwrap_or_default().0.frames,
                    _ => fact.stack.frames().collect(),
                };
                *sleep = Some((SeenStack { tick: fact.tick, frames, reached_root: fact.reached_root }, fact.cpu_ns));
            }
            Fact::OpenMpThread(it) => {
                self.threads.entry(ThreadNumber(it.thread)).or_default().openmp_number = Some(it.number);
            }
            Fact::ThreadEnd(end) => self.threads.entry(ThreadNumber(end.thread)).or_default().end_tick = Some(end.tick),
            Fact::Module(_) | Fact::Name(_) => self.modules.define(&fact, binaries),
            Fact::Counter(counter) => _ = self.counters.insert(counter.id, (text(counter.name), counter.accumulates)),
            Fact::Pause(pause) if pause.tick >= self.pause.tick && !self.pause.is_final => self.pause = pause,
            Fact::Exit(_) => self.has_exited = true,
            Fact::Exec(exec) => self.is_replaced = !exec.failed,
            _ => {}
        }
    }

    /// Bounds memory by the window and the living threads, however long the run.
    fn forget_old(&mut self) {
        let (timeline, now) = (&self.timeline, self.last_pair.tick);
        let is_old = |tick: u64| timeline.duration_s(now.saturating_sub(tick)) > WINDOW_S;
        let mut ended_threads = Vec::new();
        self.threads.retain(|&number, thread| {
            let is_kept = !thread.end_tick.is_some_and(is_old);
            if !is_kept {
                ended_threads.push(number);
            }
            is_kept
        });
        let chunks: Vec<Header> = self.chunks.values().map(|(header, _)| *header).collect();
        for (index, chunk) in chunks.iter().enumerate() {
            let next = chunks.get(index + 1).filter(|next| (next.kind, next.thread) == (chunk.kind, chunk.thread));
            let has_no_thread =
                chunk.kind == Kind::SAMPLES && ended_threads.binary_search(&ThreadNumber(chunk.thread)).is_ok();
            if has_no_thread || next.is_some_and(|next| is_old(next.first_tick.min(chunk.last_tick))) {
                self.chunks.remove(&(chunk.kind, chunk.thread, chunk.sequence));
            }
        }
    }

    /// By thread, and then in order.
    pub fn chunks(&self, kind: Kind) -> impl Iterator<Item = &(Header, Vec<u8>)> {
        self.chunks.range((kind, 0, 0)..=(kind, u32::MAX, u32::MAX)).map(|(_, chunk)| chunk)
    }

    pub fn is_paused(&self) -> bool {
        self.pause.is_paused || self.pause.is_final
    }

    pub fn was_ever_paused(&self) -> bool {
        self.pause != Pause::default()
    }

    pub fn is_launcher(&self) -> bool {
        launchers::name(&self.identity.arguments).is_some()
    }

    pub fn is_on_this_host(&self) -> bool {
        liveness::is_on_this_host(&self.identity)
    }

    /// Seconds since 1970, by its host's clock.
    pub fn time_s(&self, tick: u64) -> f64 {
        let after_s = self.timeline.seconds(tick) - self.timeline.seconds(self.last_pair.tick);
        self.last_pair.realtime_ns as f64 / 1e9 + after_s
    }

    pub fn start_s(&self) -> f64 {
        self.first_pair.unwrap_or_default().realtime_ns as f64 / 1e9
    }

    pub fn last_fact_tick(&self) -> u64 {
        let sleeps = self.threads.values().filter_map(|thread| Some(thread.sleep.as_ref()?.0.tick));
        sleeps.fold(self.last_pair.tick.max(self.mpi.last_tick), u64::max)
    }
}
