//! Reads the trace once, and writes the index.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use kymo_analysis::graph::WaitKind;
use kymo_analysis::progress::Progress;
use kymo_analysis::trace::{self, ProcessId, Trace, TrackId, Transfer, Wait};
use kymo_analysis::{Analysis, Passes, TableKind};
use rayon::prelude::*;

use super::activity::{self, Names};
use crate::answers::{self, Context};
use crate::index::{
    Class, Contents, Entry, Index, Label, Labels, Process, SharedFile, Sink, Summary, Track, TreeOffset, TreeWriter,
    number_to_ordered_bits,
};
use crate::question::{Analysed, TablePart};
use crate::timeline;

/// A thread is idle if its sampled time is at most that of its process's busiest thread, divided by this.
const IDLE_DIVISOR: u64 = 200;
/// A table with more rows is not stored in the index, and is built when it is asked for.
const MOST_BUILT_ROWS: u64 = 100_000;

pub fn write(file: &File, analysis: &Analysis, fingerprint: u64) -> io::Result<()> {
    let (shared, trace, mut labels) = (SharedFile::new(file), analysis.trace(), Labels::new());
    let names = Names::new(&trace, &analysis.mpi_call_names(), &mut labels);
    let progress = Progress::begin("Indexing the timeline", trace.tracks().len() as u64);
    let track = |sink: &mut Sink, id: TrackId| {
        let described = &trace.tracks()[id.index()];
        let mut track = Track { process: described.process.index(), name: described.title(), ..Track::default() };
        let sampled_ns = activity::write(&trace, id, &names, sink, &mut track);
        progress.advance(1);
        (track, sampled_ns)
    };
    let tracks =
        mark_idle(Vec::from_iter(trace.track_ids()).into_par_iter().map_init(|| shared.sink(), track).collect());
    drop(progress);
    let mut contents = Contents::default();
    (contents.fingerprint, contents.tracks) = (fingerprint, tracks);
    contents.end = trace.processes().iter().map(|process| process.end).max().unwrap_or(0).max(1);

    let mut sink = shared.sink();
    add_matches(&trace, &mut labels, &mut sink, &mut contents.tracks);
    add_critical_path(&trace, &mut sink, &mut contents.tracks)?;
    contents.events = analysis.events().into_iter().map(str::to_owned).collect();
    contents.command = analysis.overview(0).command;
    let readings = add_processes(&trace, &mut labels, &mut sink, &mut contents);
    let without_spans = analysis.why_spans_are_missing();
    add_answers(analysis, readings, &mut sink, &mut contents);
    contents.gaps = analysis.gaps(Passes::all()).into_iter().map(|gap| gap.text).chain(without_spans).collect();
    contents.labels = labels.into_texts();
    drop(sink);
    Index::finish(file, shared.finish()?, contents, timeline::draw_means)
}

/// Takes each track with its sampled time.
fn mark_idle(mut tracks: Vec<(Track, u64)>) -> Vec<Track> {
    for process in tracks.chunk_by_mut(|a, b| a.0.process == b.0.process) {
        let busiest_ns = process.iter().map(|track| track.1).max().unwrap_or(0);
        for (track, sampled_ns) in &mut process[1..] {
            track.is_idle = track.calls.is_empty() && *sampled_ns <= busiest_ns / IDLE_DIVISOR;
        }
    }
    tracks.into_iter().map(|track| track.0).collect()
}

fn writers(count: usize, summary: Summary) -> Vec<TreeWriter> {
    (0..count).map(|_| TreeWriter::new(summary)).collect()
}

fn add_matches(trace: &Trace, labels: &mut Labels, sink: &mut Sink, tracks: &mut [Track]) {
    fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        mutex.lock().unwrap_or_else(PoisonError::into_inner)
    }
    let wait_labels = |call: &trace::Label| {
        WaitKind::IN_MPI.map(|kind| {
            call.mpi_class.map_or(Label::default(), |_| labels.add(Class::Wait, &call.name, Some(kind.name())))
        })
    };
    let wait_labels = Vec::from_iter(trace.labels().iter().map(wait_labels));
    let trees =
        Vec::from_iter(tracks.iter().map(|_| Mutex::new([Summary::Count, Summary::Shares].map(TreeWriter::new))));
    // A sink leaves the rest of its extent empty, so each thread of the pool keeps its own throughout.
    let sinks = Vec::from_iter((0..rayon::current_num_threads()).map(|_| Mutex::new([sink.another(), sink.another()])));
    trace.matches_in_parallel(Passes::all(), |matches| {
        let [receives, waits] = &mut *lock(&trees[matches.track.index()]);
        let [receive_sink, wait_sink] = &mut *lock(&sinks[rayon::current_thread_index().unwrap_or(0)]);
        matches.transfers(|Transfer { sender, sent, received, bytes, .. }| {
            receives.push(
                receive_sink,
                Entry { start: sent, end: received, label: Label(sender.index() as u32), value: bytes },
            );
        });
        matches.waits(|Wait { start, end, kind, label, late, .. }| {
            let (label, value) =
                (wait_labels[label.index()][kind as usize], late.map_or(0, |late| late.index() as u64 + 1));
            waits.push(wait_sink, Entry { start, end, label, value });
        });
    });
    for (track, trees) in tracks.iter_mut().zip(trees) {
        [track.receives, track.waits] =
            trees.into_inner().unwrap_or_else(PoisonError::into_inner).map(|tree| tree.finish(sink));
    }
}

fn add_critical_path(trace: &Trace, sink: &mut Sink, tracks: &mut [Track]) -> io::Result<()> {
    let mut legs = writers(tracks.len(), Summary::Shares);
    trace.critical_path(|leg| legs[leg.track.index()].extend(sink, leg.start, leg.end, Class::Compute.unnamed()))?;
    tracks.iter_mut().zip(legs).for_each(|(track, legs)| track.critical_path = legs.finish(sink));
    Ok(())
}

/// Gives the number of counter readings.
fn add_processes(trace: &Trace, labels: &mut Labels, sink: &mut Sink, contents: &mut Contents) -> u64 {
    let mut marks = writers(trace.processes().len(), Summary::Count);
    for mark in trace.marks().into_iter().filter(|mark| !is_start_or_end(mark.kind, mark.label)) {
        let label = labels.add(Class::Compute, mark.label, Some(mark.kind));
        marks[mark.process.index()].push(sink, Entry { start: mark.time, end: mark.time, label, value: 0 });
    }
    let mut readings = 0;
    for ((id, process), marks) in (0..).map(ProcessId).zip(trace.processes()).zip(marks) {
        let counters = counter_trees(trace, id, sink, &mut contents.counters, &mut readings);
        let (rank, pid, name, host) = (process.rank, process.pid, process.name.clone(), process.host.clone());
        contents.processes.push(Process {
            job: process.job,
            rank,
            pid,
            name,
            host,
            marks: marks.finish(sink),
            counters,
        });
    }
    readings
}

/// Every process has these two marks, and its row already shows where it starts and ends.
fn is_start_or_end(kind: &str, label: &str) -> bool {
    kind == "lifecycle" && matches!(label, "start" | "end")
}

fn counter_trees(
    trace: &Trace,
    process: ProcessId,
    sink: &mut Sink,
    known: &mut Vec<(String, String)>,
    readings: &mut u64,
) -> Vec<(usize, TreeOffset)> {
    let mut trees: BTreeMap<u32, (usize, TreeWriter, Option<Entry>)> = BTreeMap::new();
    trace.counters(process, |reading| {
        *readings += 1;
        let counter = reading.counter;
        let (_, tree, last) = trees.entry(counter.id).or_insert_with(|| {
            let place = known.iter().position(|(name, unit)| *name == counter.name && *unit == counter.unit);
            known.extend(place.is_none().then(|| (counter.name.clone(), counter.unit.clone())));
            (place.unwrap_or(known.len() - 1), TreeWriter::new(Summary::ValueRange), None)
        });
        if let Some(last) = last.take() {
            tree.push(sink, Entry { end: reading.time, ..last });
        }
        *last = Some(Entry { start: reading.time, value: number_to_ordered_bits(reading.value), ..Entry::default() });
    });
    let end = trace.processes()[process.index()].end;
    let finish = |(place, mut tree, last): (usize, TreeWriter, Option<Entry>)| {
        if let Some(last) = last {
            tree.push(sink, Entry { end, ..last });
        }
        (place, tree.finish(sink))
    };
    trees.into_values().map(finish).collect()
}

/// Stores the answer that each view first shows, so that reopening an indexed experiment needs no analysis.
fn add_answers(analysis: &Analysis, readings: u64, sink: &mut Sink, contents: &mut Contents) {
    let read_source = &|_: &str| Err(io::ErrorKind::Unsupported.into());
    let context =
        Context { analysis, readings, most_rows: answers::SCREEN_ROWS, most_built_rows: MOST_BUILT_ROWS, read_source };
    let tables =
        TableKind::ALL.iter().map(|kind| Analysed::Table(TablePart { name: kind.name.into(), ..<_>::default() }));
    let flames = [false, true].map(|is_inverted| Analysed::Flame { is_inverted });
    for topic in tables.chain(flames).chain([Analysed::Files, Analysed::Matrix, Analysed::Findings]) {
        let answer = answers::answer(&context, &topic);
        if let Analysed::Table(table) = &topic
            && !answer.as_ref().is_ok_and(|answer| answer["total"] == 0)
        {
            contents.tables.push(table.name.clone());
        }
        if let Ok(answer) = answer {
            contents.add_answer(sink, &topic, answer.to_string().as_bytes());
        }
    }
}
