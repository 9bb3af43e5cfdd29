//! The single events of the selected ranks and times: the one source of timelines, raw SQL tables and exports.
//!
//! Events are streamed, and hold ids in place of text. Each stream can be read any number of times, and different
//! tracks side by side. What was only counted has no events, and [`crate::Selection::region`] does not apply.
//!
//! | Module | Gives |
//! |---|---|
//! | `tracks` | Where events happen. |
//! | `samples` | Samples and their stacks. |
//! | `walk` | One stack of spans a track, merged from those of every source. |
//! | `matches` | Messages, waits and the critical path. |
//! | `moments` | Marks and counters. |
//! | `only_counted` | How many calls have no spans. |

mod matches;
mod moments;
mod only_counted;
mod samples;
mod tracks;
mod walk;

use std::sync::OnceLock;

pub use kymo_format::mpi::Communicator;
use kymo_job::counters::{Counter, directory};
use kymo_job::{ProcessIndex, ThreadNumber};
pub use kymo_job::{Time, seconds};
use rustc_hash::FxHashMap;

pub use crate::spans::{
    Collective, Label, LabelId, Message, MpiOperation, ProcessId, Span, SpanKind, StackId, TrackId, Visitor,
};
use crate::spans::{Labels, Records};
use crate::{Analysis, sources};
pub use matches::{Leg, Matches, Transfer, Wait};
pub use moments::{Mark, Reading};
pub use samples::{Frame, Sample, State};
pub use tracks::{Process, Track};

pub struct Trace<'a> {
    analysis: &'a Analysis,
    processes: Vec<Process>,
    /// One for each of `processes`.
    records: Vec<Records<'a>>,
    amounts: Vec<OnceLock<samples::Amounts>>,
    tracks: Vec<Track>,
    /// By the index of the job's process, and thread.
    threads: FxHashMap<(ProcessIndex, ThreadNumber), TrackId>,
    labels: Labels,
    built_in_counters: Vec<Counter>,
}

impl Analysis {
    pub fn trace(&self) -> Trace<'_> {
        let mut worlds = vec![None; self.job.processes.len()];
        for (number, world) in (0..).zip(self.job.worlds()) {
            world.members.iter().for_each(|process| worlds[process.index.0] = Some(number));
        }
        let mut selected: Vec<_> =
            (self.job.processes.iter().zip(worlds)).filter(|(process, _)| self.job.is_selected(process)).collect();
        selected.sort_by_key(|(process, world)| (process.rank.is_none(), process.job, process.rank, *world));
        let (processes, records, amounts, tracks, threads) = <_>::default();
        let (mut labels, built_in_counters) =
            (Labels::new(self.catalog(), self.mpi_sites(), &self.code), directory(None));
        for list in sources::ALL.iter().flat_map(|source| source.stand_in_labels()) {
            labels.add(list);
        }
        let mut trace =
            Trace { analysis: self, processes, records, amounts, tracks, threads, labels, built_in_counters };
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

    /// By process, with threads before the sources' own tracks.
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

    /// `number` is from one of that process's [`MpiOperation`]s.
    pub fn communicator(&self, process: ProcessId, number: u32) -> Option<Communicator<'_>> {
        self.records[process.index()].process.recorded.mpi.definitions.communicator(number)
    }

    fn records_of(&self, track: TrackId) -> &Records<'_> {
        &self.records[self.tracks[track.index()].process.index()]
    }
}
