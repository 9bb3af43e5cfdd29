//! Writes a synthetic job call by call, in microseconds, and reads its tables.

use std::ops::Range;

use kymo_analysis::{Analysis, By, Options, Selection, TableKind};
use kymo_format::fact::Start;
use kymo_format::mpi::{Envelope, Event, Message, Pattern, Posted};
use kymo_format::sample::Sample;
use kymo_format::stack::Frame;
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage, SyntheticMpi, WORLD};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const PERIOD_NS: u64 = 2_003_000;
pub const SOLVE: u64 = 0x10;
pub const PACK: u64 = 0x20;
const SPIN: u64 = 0x30;

pub struct Job {
    directory: TempDir,
    experiment: SyntheticExperiment,
    pub size: u32,
    /// When the next ranks start.
    pub start: u64,
}

/// A rank being written. It is on the CPU, and sampled, but for the stretches that it skips.
pub struct Rank<'a> {
    pub mpi: SyntheticMpi<'a>,
    tick: &'a dyn Fn(u64) -> u64,
    sites: Vec<(&'static str, u32)>,
    samples: Vec<(u64, u64)>,
    cpu_ns: u64,
}

impl Rank<'_> {
    pub fn run(&mut self, function: u64, span: Range<u64>) -> &mut Self {
        let (start, length) = ((self.tick)(span.start), (span.end - span.start) * 1000);
        let due = (PERIOD_NS - self.cpu_ns % PERIOD_NS..=length).step_by(PERIOD_NS as usize);
        self.samples.extend(due.map(|after| (start + after - 1, function)));
        self.cpu_ns += length;
        self
    }

    pub fn site(&mut self, call: &'static str) -> u32 {
        self.sites.iter().find(|site| site.0 == call).map(|site| site.1).unwrap_or_else(|| {
            self.sites.push((call, self.mpi.site(call, Frame::new(1, 0x100))));
            self.sites.len() as u32
        })
    }

    pub fn call(&mut self, call: &'static str, span: Range<u64>, before: &[Event], after: &[Event]) -> &mut Self {
        let site = self.site(call);
        self.mpi.call(site, (self.tick)(span.start)..(self.tick)(span.end), before, after);
        self.run(SPIN, span)
    }

    pub fn message(&mut self, peer: u32, is_send: bool) -> Message {
        self.mpi.next_message(Envelope { communicator: WORLD, peer, tag: 0 }, is_send, 8)
    }

    pub fn send(&mut self, span: Range<u64>, peer: u32) -> &mut Self {
        let message = self.message(peer, true);
        self.call("MPI_Send", span, &[], &[Event::Sent { message, is_synchronous: false, is_blocking: true }])
    }

    pub fn receive(&mut self, span: Range<u64>, peer: u32) -> &mut Self {
        let message = self.message(peer, false);
        self.call("MPI_Recv", span, &[], &[Event::Received { message, posted: None }])
    }

    /// Returns the event of its completion.
    pub fn post(&mut self, at: u64, peer: u32) -> Event {
        let posted = Some(Posted { site: self.site("MPI_Irecv"), tick: (self.tick)(at) });
        Event::Received { message: self.call("MPI_Irecv", at..at + 1, &[], &[]).message(peer, false), posted }
    }

    pub fn collective(
        &mut self,
        call: &'static str,
        span: Range<u64>,
        pattern: Pattern,
        root: Option<u32>,
    ) -> &mut Self {
        let collective = self.mpi.next_collective(WORLD, pattern, root);
        self.call(call, span, &[Event::Collective { collective, is_blocking: true }], &[])
    }

    pub fn barrier(&mut self, span: Range<u64>) -> &mut Self {
        self.collective("MPI_Barrier", span, Pattern::AllToAll, None)
    }
}

impl Job {
    pub fn new(size: u32) -> Self {
        let directory = TempDir::new().unwrap();
        Self { experiment: SyntheticExperiment::create(directory.path()).unwrap(), directory, size, start: 0 }
    }

    pub fn rank(&self, rank: u32, end: u64, script: impl FnOnce(&mut Rank)) {
        self.rank_on("node", &|time| time * 1000, 0.0, rank, end, script);
    }

    /// The launcher's environment gives no rank, so all depends on MPI's.
    pub fn rank_on(
        &self,
        host: &str,
        tick: &dyn Fn(u64) -> u64,
        preempted_s: f64,
        rank: u32,
        end: u64,
        script: impl FnOnce(&mut Rank),
    ) {
        let start = Start { pid: 1000 + rank, host: host.as_bytes(), command: b"app\0", ..Start::default() };
        let mut image = SyntheticImage::new(start, tick(self.start));
        let mpi = SyntheticMpi::init(image.module(1, "/absent/app"), rank, self.size, tick(self.start));
        let mut rank = Rank { mpi, tick, sites: Vec::new(), samples: Vec::new(), cpu_ns: 0 };
        script(&mut rank);
        rank.mpi.finalize(tick(end));
        let (samples, cpu_ns) = (std::mem::take(&mut rank.samples), rank.cpu_ns);
        drop(rank);
        let stacks: Vec<_> = samples.iter().map(|&(tick, function)| (tick, [Frame::new(1, function)])).collect();
        let samples = stacks.iter().map(|(tick, stack)| Sample {
            tick: *tick,
            periods: 1,
            period: PERIOD_NS,
            reached_root: true,
            situation: <_>::default(),
            previous_cost_ticks: 0,
            stack,
        });
        image.samples(0, &Vec::from_iter(samples)).exit(tick(end) as f64 / 1e9, cpu_ns as f64 / 1e9, preempted_s);
        self.experiment.add(&image).unwrap();
    }

    pub fn open(&self) -> Analysis {
        self.select(Selection::default())
    }

    pub fn select(&self, selection: Selection) -> Analysis {
        Analysis::open(self.directory.path(), Options { selection, ..Options::default() }).unwrap()
    }
}

/// A column of the rows that have all of `wanted`.
pub fn cells(analysis: &Analysis, table: &str, wanted: Value, column: &str) -> Vec<Value> {
    let table = analysis.table(TableKind::named(table).unwrap(), By::Rank);
    let index = |name: &str| table.columns().iter().position(|column| column == name).unwrap();
    let rows = table.rows().iter().map(|row| json!(row));
    let matches = |row: &Value| wanted.as_object().unwrap().iter().all(|(name, value)| row[index(name)] == *value);
    rows.filter(matches).map(|row| row[index(column)].clone()).collect()
}

pub fn microseconds(analysis: &Analysis, table: &str, wanted: Value, column: &str) -> f64 {
    (cells(analysis, table, wanted, column).iter().map(|cell| cell.as_f64().unwrap()).sum::<f64>() * 1e6).round()
}

pub fn waited(analysis: &Analysis, wanted: Value) -> f64 {
    microseconds(analysis, "waits", wanted, "wait_s")
}

pub fn name(function: u64) -> String {
    format!("[app+{function:#x}]")
}
