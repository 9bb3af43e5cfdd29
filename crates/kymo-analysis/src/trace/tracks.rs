//! The processes and their tracks: threads, and the sources' own tracks, such as devices' streams.

use std::collections::BTreeSet;

use kymo_format::chunk::Kind;
use kymo_job::{Rank, ThreadNumber};

use super::{ProcessId, Records, Time, Trace, TrackId};
use crate::source::TrackKey;
use crate::sources;

#[derive(Clone, Debug)]
pub struct Process {
    pub rank: Option<Rank>,
    /// Which `MPI_COMM_WORLD`, since an experiment may hold several jobs.
    pub world: Option<u32>,
    /// As in the tables. `None` unless the experiment has several jobs.
    pub job: Option<u32>,
    pub pid: u32,
    pub host: String,
    /// The program's base name.
    pub name: String,
    pub command: String,
    /// The selected part of its life.
    pub start: Time,
    pub end: Time,
}

#[derive(Clone, Debug)]
pub struct Track {
    pub process: ProcessId,
    /// As in the tables. `None` for a source's own track, which is no recorded thread.
    pub thread: Option<ThreadNumber>,
    /// Its number in its first OpenMP team.
    pub omp_thread: Option<u32>,
    pub name: String,
    pub(super) content: Content,
}

impl Track {
    /// For people, who know OpenMP's threads by OpenMP's numbers.
    pub fn title(&self) -> String {
        self.omp_thread.map_or_else(|| self.name.clone(), |number| format!("OpenMP thread {number}"))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Content {
    Thread(ThreadNumber),
    /// A source's own track, with the source's index in [`sources::ALL`].
    OfSource(usize, TrackKey),
}

impl<'a> Trace<'a> {
    pub(super) fn add_process(&mut self, records: Records<'a>, world: Option<u32>) {
        let (process, id) = (records.process, ProcessId(self.processes.len() as u32));
        for thread in threads(&records) {
            self.threads.insert((process.index, thread), TrackId(self.tracks.len() as u32));
            let (name, content) = (format!("thread {thread}"), Content::Thread(thread));
            let omp_thread = process.recorded.openmp_numbers.get(&thread).copied();
            self.tracks.push(Track { process: id, thread: Some(thread), omp_thread, name, content });
        }
        for (place, source) in sources::ALL.iter().enumerate() {
            let track = |(key, name)| Track {
                process: id,
                thread: None,
                omp_thread: None,
                name,
                content: Content::OfSource(place, key),
            };
            self.tracks.extend(source.tracks(&records).into_iter().map(track));
        }
        for (&id, name) in process.recorded.names.by_id.iter() {
            if let Some(labels) = sources::ALL.iter().find_map(|source| source.labels(self.analysis, process, id, name))
            {
                self.labels.add_name(process, id, labels);
            }
        }

        let (start_s, end_s) = process.range.clip(process.start_s, process.end_s).unwrap_or_default();
        self.processes.push(Process {
            rank: process.rank,
            world,
            job: process.shown_job,
            pid: process.pid,
            host: process.recorded.identity.host.clone(),
            name: process.name().to_owned(),
            command: process.command().unwrap_or_default(),
            start: records.corrected(start_s),
            end: records.corrected(end_s),
        });
        self.records.push(records);
        self.amounts.push(<_>::default());
    }
}

/// A thread that was killed before its first record of usage is known only by its chunks.
fn threads(records: &Records) -> BTreeSet<ThreadNumber> {
    let recorded = &records.process.recorded;
    let mut threads: BTreeSet<ThreadNumber> = records.process.threads().iter().map(|thread| thread.number).collect();
    let streams = [Kind::CALLS, Kind::DEVICE, Kind::MPI, Kind::OPENMP].map(|kind| recorded.image.thread_streams(kind));
    threads.extend(streams.into_iter().flatten().map(|stream| stream.thread));
    threads
}
