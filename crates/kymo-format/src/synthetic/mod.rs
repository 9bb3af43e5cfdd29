//! Experiments made up from exact numbers, for testing what reads them. One tick is one nanosecond.

mod mpi;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use zerocopy::IntoBytes;

pub use self::mpi::{SyntheticMpi, WORLD};
use crate::chunk::{Header, Kind, MetricId};
use crate::fact::{self, ChildEnd, ClockPair, Exit, Fact, Inventory, Module, Start, ThreadUsage, Usage};
use crate::manifest::Manifest;
use crate::read::Launch;
use crate::sample::{self, Sample};
use crate::settings::Settings;
use crate::stack::Frame;
use crate::{VERSION, calls, finish, layout, live, wire};

/// The realtime of tick 0.
pub const EPOCH_NS: u64 = 1_800_000_000_000_000_000;
const SECOND: u64 = 1_000_000_000;

pub struct SyntheticExperiment {
    run_directory: PathBuf,
}

impl SyntheticExperiment {
    pub fn create(path: &Path) -> io::Result<Self> {
        let manifest = Manifest { kymo_format: VERSION, job: "synthetic".into(), run: 1 };
        std::fs::create_dir_all(manifest.run_directory(path))?;
        std::fs::write(path.join(layout::MANIFEST), manifest.to_file())?;
        Ok(Self { run_directory: manifest.run_directory(path) })
    }

    pub fn run_directory(&self) -> &Path {
        &self.run_directory
    }

    /// Stores the image in its launch's directory, which has no end yet. Returns the path of its stream.
    pub fn add(&self, image: &SyntheticImage) -> io::Result<PathBuf> {
        let launch = self.run_directory.join(format!("{}{}", layout::LAUNCH_PREFIX, image.launch));
        std::fs::create_dir_all(&launch)?;
        std::fs::write(launch.join(layout::SETTINGS), Settings::default().to_file())?;
        let path = launch.join(&image.file_name);
        if image.exit_tick.is_none() {
            std::fs::write(path.with_extension(layout::LIVE_EXTENSION), [0; live::SLOT_ALIGNMENT])?;
        }
        std::fs::write(&path, &image.stream).map(|()| path)
    }

    /// Stores the last image of a launch, and ends that as `kymo run` does. Returns the path of its rank file.
    pub fn add_finished(&self, image: &SyntheticImage) -> io::Result<PathBuf> {
        let directory = self.add(image)?.with_file_name("").components().collect::<PathBuf>();
        let realtime_ns = EPOCH_NS + image.exit_tick.ok_or(io::Error::other("the image has not exited"))?;
        let end = ChildEnd { pid: image.pid, realtime_ns, ..ChildEnd::default() };
        let inventory = Inventory { images: Launch::open(&directory)?.images.len() as u64 };
        std::fs::write(directory.join(layout::END), fact::to_chunk(&[end.into(), inventory.into()]))?;
        match finish::to_rank_file(&Launch::open(&directory)?, |_| Ok(()))? {
            true => Ok(layout::rank_file(&directory)),
            false => Err(io::Error::other("the launch is not of one process")),
        }
    }
}

pub struct SyntheticImage {
    launch: u32,
    file_name: String,
    start_tick: u64,
    stream: Vec<u8>,
    pid: u32,
    exit_tick: Option<u64>,
    sequences: BTreeMap<(Kind, MetricId, u32), u32>,
}

impl SyntheticImage {
    /// An image that starts at `tick`, on a host whose clocks agree with the ticks.
    pub fn new(start: Start, tick: u64) -> Self {
        let host = String::from_utf8_lossy(start.host);
        let mut image = Self {
            launch: start.rank.unwrap_or(0),
            file_name: format!("{host}.{}.{tick:x}.{}", start.pid, layout::STREAM_EXTENSION),
            start_tick: tick,
            stream: Vec::new(),
            pid: start.pid,
            exit_tick: None,
            sequences: BTreeMap::new(),
        };
        let pair = |tick| ClockPair { tick, monotonic_ns: tick, realtime_ns: EPOCH_NS + tick };
        image.fact(start).fact(pair(tick)).fact(pair(tick + 1)).fact(Usage { tick, ..Usage::default() });
        image
    }

    /// Rank `rank` of `ranks` of a program called `app`, starting at tick 0.
    pub fn rank(rank: u32, ranks: u32) -> Self {
        let (pid, rank, ranks) = (1000 + rank, Some(rank), Some(ranks));
        Self::new(Start { pid, rank, ranks, host: b"node", command: b"app\0", ..Start::default() }, 0)
    }

    pub fn fact<'a>(&mut self, fact: impl Into<Fact<'a>>) -> &mut Self {
        let fact = fact.into();
        if let Fact::Exit(exit) = fact {
            self.exit_tick = Some(exit.tick);
        }
        self.stream.extend(fact::to_chunk(&[fact]));
        self
    }

    pub fn module(&mut self, id: u16, path: &str) -> &mut Self {
        self.fact(Module { id: id.into(), build_id: &id.to_le_bytes(), path: path.as_bytes(), ..Module::default() })
    }

    /// Adds the next chunk of a thread stream.
    pub fn chunk(&mut self, kind: Kind, thread: u32, first_tick: u64, last_tick: u64, records: &[u8]) -> &mut Self {
        self.chunk_with(Header { last_tick, ..Header::new(kind, thread, 0, first_tick) }, records)
    }

    /// The same for any header, whose `sequence` is ignored.
    pub fn chunk_with(&mut self, header: Header, stored: &[u8]) -> &mut Self {
        let sequence = self.sequences.entry(header.thread_stream()).or_default();
        self.stream.extend(Header { sequence: *sequence, ..header }.to_chunk(stored, header.last_tick));
        *sequence += 1;
        self
    }

    /// Adds a chunk of samples of CPU time.
    pub fn samples(&mut self, thread: u32, samples: &[Sample]) -> &mut Self {
        self.samples_of(MetricId::CPU, thread, samples)
    }

    pub fn samples_of(&mut self, metric: MetricId, thread: u32, samples: &[Sample]) -> &mut Self {
        let [first_tick, last_tick] = [samples.first(), samples.last()].map(|it| it.map_or(0, |sample| sample.tick));
        let mut records = sample::Records::new(first_tick);
        samples.iter().for_each(|sample| records.push(sample));
        self.chunk_with(
            Header { metric, last_tick, ..Header::new(Kind::SAMPLES, thread, 0, first_tick) },
            &records.bytes,
        )
    }

    /// Adds a chunk of calls, from ticks and events.
    pub fn calls(&mut self, thread: u32, events: &[(u64, calls::Event<std::vec::IntoIter<u32>>)]) -> &mut Self {
        let [first_tick, last_tick] = [events.first(), events.last()].map(|it| it.map_or(0, |(tick, _)| *tick));
        let records = wire::to_vec(|writer| {
            let mut previous = first_tick;
            events.iter().for_each(|(tick, event)| event.write(tick - std::mem::replace(&mut previous, *tick), writer));
        });
        self.chunk(Kind::CALLS, thread, first_tick, last_tick, &records)
    }

    /// Adds the next page of a thread's counts.
    pub fn counts(&mut self, thread: u32, by_id: &[u64]) -> &mut Self {
        self.chunk(Kind::COUNTS, thread, self.start_tick, self.start_tick, by_id.as_bytes())
    }

    /// Samples `stack` once a millisecond, from one time to another in seconds.
    pub fn busy(&mut self, thread: u32, from_s: f64, to_s: f64, stack: &[Frame]) -> &mut Self {
        let period = SECOND / 1000;
        let at = |tick| Sample { tick, periods: 1, period, reached_root: true, stack, ..Sample::default() };
        let ticks = (ticks(from_s) + period / 2..ticks(to_s)).step_by(period as usize);
        self.samples(thread, &ticks.map(at).collect::<Vec<_>>())
    }

    /// Ends the image with exit code 0, its one thread having run for `cpu_s` and waited for a core `preempted_s`.
    pub fn exit(&mut self, at_s: f64, cpu_s: f64, preempted_s: f64) -> &mut Self {
        let (tick, first_tick, cpu_ns) = (ticks(at_s), self.start_tick, ticks(cpu_s));
        self.fact(Usage { tick, user_ns: cpu_ns, ..Usage::default() })
            .fact(ThreadUsage { thread: 0, first_tick, last_tick: tick, cpu_ns, preempted_ns: ticks(preempted_s) })
            .fact(Exit { tick, code: 0 })
    }
}

pub fn ticks(seconds: f64) -> u64 {
    (seconds * SECOND as f64).round() as u64
}
