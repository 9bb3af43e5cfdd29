//! The map step: what one image's own files say.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use kymo_format::chunk::{Kind, MetricId};
use kymo_format::fact::{ChildEnd, Cost, Exit, Fact, Mark, Name, Notice, ThreadCost, ThreadUsage, Usage};
use kymo_format::live::Losses;
use kymo_format::read::{Image, ImageFiles, Launch, Rank, ThreadNumber, ThreadStream};
use kymo_format::sample::Sample;
use serde::{Deserialize, Serialize};

use super::binaries::{Binaries, Instruction, Modules};
use super::call_chunks::ThreadCalls;
use super::captures::Captures;
use super::device::Devices;
use super::generated::Generated;
use super::heap_snapshots::HeapSnapshots;
use super::identity::{Identity, text};
use super::liveness;
use super::metric::Metrics;
use super::mpi_facts::MpiFacts;
use super::names::Names;
use super::openmp::Regions;
use super::pauses::Pauses;
use super::samples::{Leaf, SampleReader, Samples};
use super::timeline::Timeline;
use crate::path_tree::PathTree;

/// A [`Mark`].
#[derive(Serialize, Deserialize)]
pub struct RecordedMark {
    pub tick: u64,
    pub kind: u32,
    pub cpu_s: f64,
    pub max_rss_bytes: u64,
    pub label: String,
}

impl From<Mark<'_>> for RecordedMark {
    fn from(mark: Mark) -> Self {
        let Mark { tick, kind, max_rss_bytes, .. } = mark;
        Self { tick, kind, cpu_s: mark.cpu_ns as f64 / 1e9, max_rss_bytes, label: text(mark.label) }
    }
}

/// An image that is yet to be read, with what its launch says of it.
#[derive(Serialize, Deserialize)]
pub struct ListedImage {
    place: usize,
    files: ImageFiles,
    launch: usize,
    launch_rank: Option<Rank>,
    launch_notices: Vec<Notice>,
}

impl ListedImage {
    pub fn all_of(launches: &[Launch]) -> Vec<Self> {
        let images = (0..).zip(launches).flat_map(|(index, it)| it.images.iter().map(move |files| (index, it, files)));
        let listed = |(place, (index, launch, files)): (usize, (usize, &Launch, &ImageFiles))| Self {
            place,
            files: files.clone(),
            launch: index,
            launch_rank: launch.number().filter(|&number| number > 0 || launches.len() > 1).map(Rank),
            launch_notices: launch.notices.clone(),
        };
        images.enumerate().map(listed).collect()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Recorded {
    /// Where its chunks are. It holds no file open.
    pub image: Image,
    /// An index into the experiment's launches.
    pub launch: usize,
    /// Its place among the images of all launches.
    pub(super) listed: usize,
    pub identity: Identity,
    pub timeline: Timeline,
    pub modules: Modules,
    pub metrics: Metrics,
    pub names: Names,
    pub heap_snapshots: HeapSnapshots,
    generated: Generated,
    /// In the order of time.
    pub marks: Vec<RecordedMark>,
    pub pauses: Pauses,
    pub openmp: Regions,
    /// Each thread's number in its first OpenMP team.
    pub openmp_numbers: BTreeMap<ThreadNumber, u32>,
    pub devices: Devices,
    /// By thread, the cores that it may run on: a bit for each.
    pub affinities: BTreeMap<ThreadNumber, Vec<u8>>,
    pub calls: Vec<ThreadCalls>,
    pub captures: Captures,
    pub mpi: MpiFacts,
    /// In the order of time.
    pub usages: Vec<Usage>,
    pub threads: BTreeMap<ThreadNumber, ThreadUsage>,
    pub cost: Cost,
    pub thread_costs: BTreeMap<ThreadNumber, ThreadCost>,
    pub exit: Option<Exit>,
    /// The tick, and the program's path.
    pub exec: Option<(u64, String)>,
    pub is_alive: bool,
    pub child_ends: Vec<ChildEnd>,
    pub notices: Vec<Notice>,
    pub losses: Losses,
    pub samples: Samples,
    /// One sentence for each file that is damaged.
    pub damage: Vec<String>,
}

impl Recorded {
    pub fn read(listed: &ListedImage, binaries: &Mutex<Binaries>) -> Self {
        let files = &listed.files;
        let (mut identity, mut exit, mut exec, mut cost) = (None, None, None, Cost::default());
        let (mut pairs, mut usages, mut child_ends, mut notices) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (mut modules, mut names, mut threads) = (Modules::default(), Names::default(), BTreeMap::new());
        let (mut generated, mut marks, mut pauses) = (Generated::default(), Vec::new(), Vec::new());
        let (mut mpi, mut devices) = (MpiFacts::default(), Devices::default());
        let (mut openmp, mut affinities) = (Regions::default(), BTreeMap::new());
        let (mut thread_costs, mut heap_snapshots) = (BTreeMap::new(), HeapSnapshots::default());
        let mut openmp_numbers = BTreeMap::new();
        let (mut captures, mut metrics) = (Captures::default(), Metrics::default());
        let mut image = Image::open(files, |fact| match captures.note(fact) {
            Fact::Start(start) => identity = Some(Identity::from_start(start)),
            Fact::ClockPair(pair) => pairs.push(pair),
            Fact::Usage(usage) => usages.push(usage),
            Fact::ThreadUsage(usage) => {
                threads.insert(ThreadNumber(usage.thread), usage);
            }
            Fact::Module(_) => modules.define(&fact, binaries),
            Fact::Metric(metric) => metrics.declare(metric),
            Fact::Name(name) => {
                modules.define(&fact, binaries);
                openmp.define(&name);
                devices.define(&name);
                names.define(name);
            }
            Fact::HeapSnapshots(part) => heap_snapshots.add(part),
            Fact::Affinity(affinity) => _ = affinities.insert(ThreadNumber(affinity.thread), affinity.cores.to_vec()),
            Fact::OpenMpThread(it) => _ = openmp_numbers.insert(ThreadNumber(it.thread), it.number),
            Fact::Mark(mark) => marks.push(RecordedMark::from(mark)),
            Fact::Pause(pause) => pauses.push(pause),
            Fact::GeneratedCode(code) => {
                generated.add_code(code, &mut binaries.lock().unwrap_or_else(PoisonError::into_inner))
            }
            Fact::GeneratedLines(lines) => generated.add_lines(lines),
            Fact::Cost(so_far) => cost = so_far,
            Fact::ThreadCost(so_far) => _ = thread_costs.insert(ThreadNumber(so_far.thread), so_far),
            Fact::Exit(fact) => exit = Some(fact),
            Fact::Exec(fact) => exec = (!fact.failed).then(|| (fact.tick, text(fact.path))),
            Fact::ChildEnd(end) => child_ends.push(end),
            Fact::Notice(notice) if !notices.contains(&notice) => notices.push(notice),
            _ => mpi.add(&fact, &threads),
        });
        notices.extend(&listed.launch_notices);
        usages.sort_by_key(|usage| usage.tick);
        let pair_count = pairs.len();
        marks.sort_by_key(|mark| mark.tick);
        generated.sort();
        let timeline = Timeline::new(pairs);
        // Asked before the slow part, so that a process that ends meanwhile is not taken for killed.
        let is_alive =
            exit.is_none() && identity.as_ref().is_some_and(|identity| liveness::is_alive(identity, &timeline));
        let samples = SampleReader { image: &image, modules: &modules, generated: &generated, metrics: &metrics }
            .read(|_, _| true);
        let calls = ThreadCalls::all_of(&image);
        let mut damage = std::mem::take(&mut image.damage);
        damage.extend(samples.limit.map(|limit| limit.refusal(&files.stream())));
        if names.read_counts(&image) > 0 {
            damage.push(format!("{} is damaged: some of its counts cannot be read.", files.stream().display()));
        }
        if damage.is_empty() && image.losses.events == 0 && image.missing_chunks(Kind::OPENMP) > 0 {
            damage.push(format!("{} is damaged: some of its OpenMP records are missing.", files.stream().display()));
        }
        devices.find_last_tick(&image);
        if damage.is_empty() && image.losses.events == 0 && image.missing_chunks(Kind::DEVICE) > 0 {
            damage
                .push(format!("{} is damaged: some of its records of devices are missing.", files.stream().display()));
        }
        if damage.is_empty() {
            let fault = fault(&image, &samples, identity.is_some());
            damage.extend(fault.map(|fault| format!("{} {fault}.", files.stream().display())));
        }
        let has_no_slots = |notice: &Notice| notice.kind == Notice::MAPPING_REFUSED;
        // The live file is made before the second clock pair is written, and removed only after the exit is.
        if exit.is_none() && !is_alive && pair_count > 1 && !image.had_live_file && !notices.iter().any(has_no_slots) {
            damage.push(format!("{} is missing or empty: the last records may be lost.", files.live().display()));
        }
        let mut identity = identity.unwrap_or_else(|| Identity::from_file_name(files, listed.launch_rank));
        // The launcher's environment is only a guess at what MPI will say.
        if let Some(start) = mpi.start.filter(|start| start.rank.is_some()) {
            (identity.rank, identity.ranks) = (start.rank.map(Rank), start.ranks);
        }
        let losses = image.losses;
        mpi.complete(&image, exit);
        image.close();
        Self {
            image,
            metrics,
            launch: listed.launch,
            listed: listed.place,
            identity,
            mpi,
            timeline,
            modules,
            names,
            heap_snapshots,
            generated,
            marks,
            pauses: Pauses::new(pauses),
            openmp,
            openmp_numbers,
            devices,
            affinities,
            calls,
            captures,
            usages,
            threads,
            cost,
            thread_costs,
            exit,
            exec,
            is_alive,
            child_ends,
            notices,
            losses,
            samples,
            damage,
        }
    }

    /// Keeps about `most` of the clock pairs, and of the records of usage. Both are recorded each second.
    pub fn thinned(mut self, most: usize) -> Self {
        self.timeline.thin(most);
        if self.usages.len() > most {
            let (last, step) = (self.usages.pop(), self.usages.len().div_ceil(most));
            self.usages = self.usages.iter().copied().step_by(step).chain(last).collect();
        }
        self
    }

    /// `is_wanted` is given each sample's thread and tick.
    pub fn read_samples(&self, is_wanted: impl FnMut(ThreadNumber, u64) -> bool) -> Samples {
        self.sample_reader().read(is_wanted)
    }

    /// Streams the samples of one metric and thread. `visit` also gets the tree that holds each sample's stack.
    pub fn visit_samples(
        &self,
        metric: MetricId,
        thread: ThreadNumber,
        mut is_wanted: impl FnMut(u64) -> bool,
        visit: impl FnMut(&PathTree<Instruction>, Leaf, &Sample),
    ) {
        let is_wanted = |sampled, tick| sampled == thread && is_wanted(tick);
        self.sample_reader().add(&mut Samples::default(), self.sample_stream(metric, thread), is_wanted, visit);
    }

    /// The stream that has a thread's samples. That of blocked time has the other threads' too.
    pub fn sample_stream(&self, metric: MetricId, thread: ThreadNumber) -> ThreadStream<'_> {
        let writer = if metric == MetricId::BLOCKED { ThreadNumber::MAIN } else { thread };
        self.image.thread_stream_of(Kind::SAMPLES, metric, writer)
    }

    fn sample_reader(&self) -> SampleReader<'_> {
        SampleReader { image: &self.image, modules: &self.modules, generated: &self.generated, metrics: &self.metrics }
    }

    /// Where the instrumented functions, the counted blocks and the openers of parallel regions are.
    pub fn named_instructions(&self) -> impl Iterator<Item = Instruction> {
        let named = self.names.by_id.values().filter(|name| name.has_frame());
        let openers = self.openmp.0.values().flat_map(|region| region.path(&self.modules));
        let frames = named.flat_map(|name| name.callers().chain([name.frame]));
        frames.map(|frame| self.modules.instruction(frame)).chain(openers)
    }

    pub fn has_notice(&self, kind: u32) -> bool {
        self.notices.iter().any(|notice| notice.kind == kind)
    }

    /// Each with its call's name.
    pub fn mpi_sites(&self) -> impl Iterator<Item = (Instruction, &str)> {
        let sites = self.names.by_id.values().filter(|name| name.kind == Name::MPI_SITE);
        sites.map(|site| (self.modules.instruction(site.frame), site.text.as_str()))
    }

    pub fn first_s(&self) -> f64 {
        let tick = self.usages.first().map(|usage| usage.tick).or(self.timeline.first_pair().map(|pair| pair.tick));
        self.timeline.seconds(tick.unwrap_or(0))
    }

    /// The time of the latest record.
    pub fn last_s(&self) -> f64 {
        let ticks = [
            self.timeline.last_pair().map(|pair| pair.tick),
            self.usages.last().map(|usage| usage.tick),
            self.threads.values().map(|thread| thread.last_tick).max(),
            self.exit.map(|exit| exit.tick),
            self.exec.as_ref().map(|exec| exec.0),
            Some(self.samples.last_tick),
            Some(self.mpi.last_tick),
            Some(self.devices.last_tick),
            self.marks.last().map(|mark| mark.tick),
            self.calls.iter().map(|thread| thread.last_tick).max(),
        ];
        self.timeline.seconds(ticks.into_iter().flatten().max().unwrap_or(0))
    }
}

/// Damage that no checksum shows.
fn fault(image: &Image, samples: &Samples, has_start: bool) -> Option<String> {
    let lost_chunks = samples.unreadable_chunks + if image.losses.samples == 0 { samples.missing_chunks } else { 0 };
    let missing_calls = image.missing_chunks(Kind::CALLS);
    if !has_start {
        Some("lacks its first record, so its process's command is unknown".to_owned())
    } else if image.ends_inside_chunk && !image.had_live_file {
        Some("is cut short: its last records are lost".to_owned())
    } else if missing_calls > 0 && image.losses.events == 0 {
        Some(format!("is damaged: {missing_calls} of its chunks of calls are missing"))
    } else {
        (lost_chunks > 0).then(|| format!("is damaged: samples are missing from {lost_chunks} of its chunks"))
    }
}
