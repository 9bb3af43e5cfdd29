//! The single events of the selected ranks and times: the one source of timelines, raw SQL tables and exports.
//!
//! Events are streamed, and hold ids in place of text. Each stream can be read any number of times, and different
//! tracks side by side. What was only counted has no events, and [`crate::Selection::region`] does not apply.
//!
//! | Module | Gives |
//! |---|---|
//! | `tracks`, `labels` | Where events happen, and what spans are called. |
//! | `samples` | Samples and their stacks. |
//! | `span`, `walk`, `nesting` | One stack a track, merged from the calls and from `mpi_calls` and `openmp`. |
//! | `armnn`, `intervals` | Tracks that are no threads. |
//! | `device` | Accelerators, on both kinds of track. |
//! | `matches` | Messages, waits and the critical path. |
//! | `moments` | Marks and counters. |
//! | `only_counted` | How many calls have no spans. |

mod armnn;
mod device;
mod intervals;
mod labels;
mod matches;
mod moments;
mod mpi_calls;
mod nesting;
mod only_counted;
mod openmp;
mod samples;
mod span;
mod tracks;
mod walk;

use std::ops::Range;

pub use kymo_format::mpi::Communicator;
use kymo_format::read::Image;
use rustc_hash::FxHashMap;

use labels::Labels;
pub use labels::{Label, SpanKind};
pub use matches::{Leg, Transfer, Wait};
pub use moments::{Mark, Reading};
pub use samples::{Frame, Sample};
pub use span::{Collective, Deed, Message, Span, Visitor};
pub use tracks::{Process, Track};

use crate::Analysis;
use kymo_job::counters::{Counter, directory};
use kymo_job::{Clock, Correction, FAR};
pub use kymo_job::{Time, seconds};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub u32);

        impl $name {
            #[inline(always)]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// A place in [`Trace::processes`].
    ProcessId,
    /// A place in [`Trace::tracks`].
    TrackId,
    /// A place in [`Trace::labels`].
    LabelId,
    /// Below [`Trace::stack_count`]. A caller's is less than its callee's.
    StackId
}

pub struct Trace<'a> {
    analysis: &'a Analysis,
    processes: Vec<Process>,
    /// One for each of `processes`.
    records: Vec<Records<'a>>,
    tracks: Vec<Track>,
    /// By the index of the job's process, and thread.
    threads: FxHashMap<(usize, u32), TrackId>,
    labels: Labels,
    built_in_counters: Vec<Counter>,
}

/// What one process's events are read from.
struct Records<'a> {
    process: &'a kymo_job::Process,
    correction: &'a Correction,
    /// When it was recording within the selected time.
    windows: Vec<Range<Time>>,
}

impl<'a> Records<'a> {
    fn new(process: &'a kymo_job::Process, correction: &'a Correction) -> Self {
        let mut clock = Clock::new(process, correction);
        let ticks = process.recorded.pauses.recorded_parts(process.selected_ticks());
        let windows = ticks.map(|ticks| clock.span(ticks)).collect();
        Self { process, correction, windows }
    }

    fn clock(&self) -> Clock<'_> {
        Clock::new(self.process, self.correction)
    }

    /// For a time by the process's own host.
    fn corrected(&self, time_s: f64) -> Time {
        ((time_s * 1e9 + self.correction.at(time_s * 1e9)).round() as Time).clamp(-FAR, FAR)
    }

    fn image(&self) -> &Image {
        &self.process.recorded.image
    }

    /// The parts of a span that are selected and recorded.
    fn clip(&self, span: Range<Time>) -> impl Iterator<Item = Range<Time>> {
        let later = &self.windows[self.windows.partition_point(|window| window.end <= span.start)..];
        let parts = later.iter().map(move |window| window.start.max(span.start)..window.end.min(span.end));
        parts.take_while(|part| !part.is_empty())
    }
}

impl Analysis {
    pub fn trace(&self) -> Trace<'_> {
        let mut worlds = vec![None; self.job.processes.len()];
        for (number, world) in (0..).zip(kymo_job::worlds(&self.job.processes)) {
            world.members.iter().for_each(|process| worlds[process.index] = Some(number));
        }
        let mut selected: Vec<_> =
            (self.job.processes.iter().zip(worlds)).filter(|(process, _)| self.job.is_selected(process)).collect();
        selected.sort_by_key(|(process, world)| (process.rank.is_none(), process.job, process.rank, *world));
        let (processes, records, tracks, threads) = <_>::default();
        let (labels, built_in_counters) = (Labels::new(self), directory(None));
        let mut trace = Trace { analysis: self, processes, records, tracks, threads, labels, built_in_counters };
        for (process, world) in selected {
            trace.add_process(Records::new(process, self.clocks().correction(process)), world);
        }
        trace
    }
}

impl Trace<'_> {
    /// By job and rank, and then by start.
    pub fn processes(&self) -> &[Process] {
        &self.processes
    }

    pub fn has_several_jobs(&self) -> bool {
        self.analysis.has_several_jobs()
    }

    /// By process, with threads before streams.
    pub fn tracks(&self) -> &[Track] {
        &self.tracks
    }

    pub fn track_ids(&self) -> impl ExactSizeIterator<Item = TrackId> + use<> {
        (0..self.tracks.len() as u32).map(TrackId)
    }

    pub fn process_of(&self, track: TrackId) -> &Process {
        &self.processes[self.tracks[track.index()].process.index()]
    }

    /// Some may have no spans.
    pub fn labels(&self) -> &[Label] {
        &self.labels.all
    }

    /// `number` is from one of that process's [`Deed`]s.
    pub fn communicator(&self, process: ProcessId, number: u32) -> Option<Communicator<'_>> {
        self.records[process.index()].process.recorded.mpi.definitions.communicator(number)
    }

    fn records_of(&self, track: TrackId) -> &Records<'_> {
        &self.records[self.tracks[track.index()].process.index()]
    }
}
