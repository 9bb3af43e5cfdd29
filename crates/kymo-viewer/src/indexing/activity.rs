//! Turns a track's spans and samples into trees, among them the one thing that it was doing at each time.
//!
//! Inside an MPI call, a wait or a device's work, the activity is that span, whose ends are exact. Elsewhere it is the
//! function of the sample that covers the time, if any does. A track without samples shows its innermost span.

use std::collections::BTreeSet;
use std::iter::{Flatten, Peekable};
use std::sync::mpsc;

use kymo_analysis::trace::{Frame, MpiOperation, Sample, Span, StackId, Trace, TrackId, Visitor};

use crate::index::{Class, Entry, Label, Labels, MOST_DEPTH, Sink, Summary, Time, Track, TreeWriter};

/// A frame that two samples share is drawn between them, though the thread did not run, if they are this close.
const MOST_BRIDGED_PERIODS: u64 = 25;
const SAMPLES_A_BATCH: usize = 4096;

/// The labels of what a trace names.
pub struct Names {
    pub spans: Vec<Label>,
    /// For each stack: the label of its innermost frame, and its caller's index in this list.
    stacks: Vec<(Label, Option<usize>)>,
}

impl Names {
    pub fn new(trace: &Trace, mpi_calls: &BTreeSet<&str>, labels: &mut Labels) -> Self {
        let spans = trace.labels().iter();
        let spans =
            spans.map(|it| labels.add(Class::of_span(it.kind, &it.name), &it.name, it.site.as_deref())).collect();
        let stack = |(caller, frame): (Option<StackId>, Frame)| {
            (
                labels.add(Class::of_function(frame.function, mpi_calls), frame.function, None),
                caller.map(StackId::index),
            )
        };
        Self { spans, stacks: (0..trace.stack_count() as u32).map(|id| trace.stack(StackId(id))).map(stack).collect() }
    }
}

/// Fills in the track's `activity`, `calls` and `stacks`, and gives its sampled nanoseconds.
pub fn write(trace: &Trace, id: TrackId, names: &Names, sink: &mut Sink, track: &mut Track) -> u64 {
    // Samples and spans both come by callback. To merge them without storing either, the samples get their own thread.
    std::thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(1);
        scope.spawn(move || {
            let mut batch = Vec::new();
            trace.samples(id, |sample| {
                batch.push(sample);
                if batch.len() == SAMPLES_A_BATCH {
                    _ = sender.send(std::mem::take(&mut batch));
                }
            });
            _ = sender.send(batch);
        });
        let mut samples = receiver.into_iter().flatten().peekable();
        let mut merge = Merge {
            names,
            sink,
            is_sampled: samples.peek().is_some(),
            samples,
            now: Time::MIN,
            last_sample: Time::MIN,
            last_function: Class::Compute.unnamed(),
            open: Vec::new(),
            frames: Vec::new(),
            last_frames: Vec::new(),
            activity: TreeWriter::new(Summary::Shares),
            calls: Vec::new(),
            stacks: Vec::new(),
            is_cut: false,
            sampled_ns: 0,
        };
        trace.walk(id, &mut merge);
        merge.advance(Time::MAX);
        let Merge { sink, activity, calls, stacks, is_cut, sampled_ns, .. } = merge;
        (track.activity, track.is_cut) = (activity.finish(sink), is_cut);
        [track.calls, track.stacks] =
            [calls, stacks].map(|trees| trees.into_iter().map(|it| it.finish(sink)).collect());
        sampled_ns
    })
}

struct Merge<'a, 'file> {
    names: &'a Names,
    sink: &'a mut Sink<'file>,
    samples: Peekable<Flatten<mpsc::IntoIter<Vec<Sample>>>>,
    is_sampled: bool,
    /// How far the activity is written.
    now: Time,
    last_sample: Time,
    last_function: Label,
    open: Vec<Label>,
    frames: Vec<Label>,
    last_frames: Vec<Label>,
    activity: TreeWriter,
    calls: Vec<TreeWriter>,
    stacks: Vec<TreeWriter>,
    is_cut: bool,
    sampled_ns: u64,
}

impl Merge<'_, '_> {
    /// Writes the activity up to a time, before which no span begins or ends.
    fn advance(&mut self, until: Time) {
        let span = self.open.last().copied().filter(|span| span.class() != Class::Region || !self.is_sampled);
        while let Some(&sample) = self.samples.peek() {
            // A sample stands for the time before it. Samples come a little unevenly, which is no gap in the work.
            let before = |nanoseconds| sample.time.saturating_sub_unsigned(nanoseconds);
            let follows_on = before(sample.weight.saturating_add(sample.weight / 2)) <= self.last_sample;
            let start = if follows_on { self.last_sample } else { before(sample.weight) };
            let function = self.names.stacks[sample.stack.index()].0;
            let is_due = sample.time <= until;
            if span.is_none() {
                // A sample in a later span says only that the thread was running.
                if is_due || function.class() == Class::Compute {
                    self.last_function = function;
                }
                self.activity.extend(self.sink, start.max(self.now), sample.time.min(until), self.last_function);
            }
            if !is_due {
                break;
            }
            self.add_stack(start, sample);
            (self.last_sample, self.sampled_ns) = (sample.time, self.sampled_ns.saturating_add(sample.weight));
            self.samples.next();
        }
        if let Some(span) = span {
            self.activity.extend(self.sink, self.now, until, span);
        }
        self.now = self.now.max(until);
    }

    fn add_stack(&mut self, start: Time, sample: Sample) {
        let mut frame = Some(sample.stack.index());
        while let Some((label, caller)) = frame.map(|index| self.names.stacks[index]) {
            self.frames.push(label);
            frame = caller;
        }
        self.is_cut |= self.frames.len() > MOST_DEPTH;
        self.frames.reverse();
        let is_soon = sample.time.abs_diff(self.last_sample) <= sample.weight.saturating_mul(MOST_BRIDGED_PERIODS);
        let kept =
            self.frames.iter().zip(&self.last_frames).take_while(|(now, before)| is_soon && now == before).count();
        for (depth, &label) in self.frames.iter().take(MOST_DEPTH).enumerate() {
            let start = if depth < kept { self.last_sample } else { start };
            tree_at(&mut self.stacks, depth).extend(self.sink, start, sample.time, label);
        }
        std::mem::swap(&mut self.frames, &mut self.last_frames);
        self.frames.clear();
    }
}

fn tree_at(trees: &mut Vec<TreeWriter>, depth: usize) -> &mut TreeWriter {
    if trees.len() <= depth {
        trees.resize_with(depth + 1, || TreeWriter::new(Summary::Shares));
    }
    &mut trees[depth]
}

impl Visitor for Merge<'_, '_> {
    const NEEDS_OPERATIONS: bool = false;

    fn begin(&mut self, span: &Span, _: &[MpiOperation]) {
        self.advance(span.start);
        self.open.push(self.names.spans[span.label.index()]);
    }

    fn end(&mut self, span: &Span, _: &[MpiOperation]) {
        self.advance(span.end);
        let Some(label) = self.open.pop() else { return };
        if self.open.len() < MOST_DEPTH {
            let entry = Entry { start: span.start, end: span.end, label, value: span.bytes };
            tree_at(&mut self.calls, self.open.len()).push(self.sink, entry);
        } else {
            self.is_cut = true;
        }
    }
}
