//! Perfetto's protobuf. Its reader sorts by time, so the tracks are written one after another.

mod proto;
mod sequence;

use std::io::{self, Write};

use kymo_analysis::trace::{self, LabelId, MpiOperation, ProcessId, Span, Trace, TrackId, Visitor};
use kymo_analysis::{Passes, ThreadNumber};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::frames::{Frames, numbered};
use crate::pace::{self, Pace};
use crate::timeline::{Origin, title};
use proto::{
    Callstack, CounterDescriptor, DebugAnnotation, InternedData, Packet, PerfSample, ProcessDescriptor,
    ThreadDescriptor, TrackDescriptor, TrackEvent,
};
use sequence::{Sequence, Text};

/// Above all of Linux's. For threads, whose ids are not recorded, and for a pid that comes twice.
const FIRST_SPARE_ID: u32 = 5_000_000;

/// What Perfetto knows a process or thread by.
#[derive(Clone, Copy)]
struct Known {
    uuid: u64,
    id: u32,
}

#[derive(Clone, Copy)]
struct InternedLabel {
    category: u64,
    name: u64,
    site: Option<u64>,
}

struct Writer<'a> {
    trace: &'a Trace<'a>,
    out: Sequence<'a>,
    processes: Vec<Known>,
    tracks: Vec<Known>,
    labels: Vec<Option<InternedLabel>>,
    frames: Frames<'a>,
    has_stack: Vec<bool>,
}

pub fn write(trace: &Trace, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = Writer {
        trace,
        out: Sequence::new(out, Origin::of(trace)),
        processes: Vec::new(),
        tracks: Vec::new(),
        labels: vec![None; trace.labels().len()],
        frames: Frames::of(trace),
        has_stack: vec![false; trace.stack_count()],
    };
    writer.describe_tracks();
    writer.define_frames();
    let progress = pace::over_tracks("Exporting", trace);
    for track in trace.track_ids() {
        trace.walk(track, &mut Slices { writer: &mut writer, pace: Pace::new(&progress, trace, track) });
        writer.samples(track);
        writer.out.flush()?;
    }
    drop(progress);
    writer.marks();
    (0..trace.processes().len() as u32).for_each(|process| writer.counters(ProcessId(process)));
    writer.messages_and_waits();
    writer.critical_path()?;
    writer.out.flush()
}

fn child(parent_uuid: u64, name: &str) -> TrackDescriptor {
    TrackDescriptor { parent_uuid, name: name.to_owned(), ..<_>::default() }
}

fn counter(parent_uuid: u64, name: &str, unit: &str) -> TrackDescriptor {
    TrackDescriptor { counter: Some(CounterDescriptor { unit_name: unit.to_owned() }), ..child(parent_uuid, name) }
}

impl Writer<'_> {
    fn describe_tracks(&mut self) {
        let (mut pids, mut spare_id) = (FxHashSet::default(), FIRST_SPARE_ID);
        let mut spare = || {
            spare_id += 1;
            spare_id
        };
        for process in self.trace.processes() {
            let pid = if process.pid > 0 && pids.insert(process.pid) { process.pid } else { spare() };
            let process_labels = vec![process.host.clone()];
            let process = Some(ProcessDescriptor { pid, process_name: title(process), process_labels });
            self.processes.push(Known { uuid: self.out.track(TrackDescriptor { process, ..<_>::default() }), id: pid });
        }
        for track in self.trace.tracks() {
            let process = self.processes[track.process.index()];
            let tid = if track.thread == Some(ThreadNumber::MAIN) { process.id } else { spare() };
            let thread =
                track.thread.map(|_| ThreadDescriptor { pid: process.id, tid, thread_name: track.name.clone() });
            let descriptor = match thread {
                Some(_) => TrackDescriptor { thread, ..<_>::default() },
                None => child(process.uuid, &track.name),
            };
            self.tracks.push(Known { uuid: self.out.track(descriptor), id: tid });
        }
    }

    fn define_frames(&mut self) {
        for (iid, frame) in numbered(&self.frames.distinct) {
            let frame = proto::Frame {
                iid,
                function_name_id: self.out.intern(Text::Function, frame.function),
                mapping_id: self.out.intern(Text::Module, frame.module.unwrap_or("[unknown]")),
                // Frames are told apart by this.
                rel_pc: iid,
                source_path_iid: frame.file.map(|file| self.out.intern(Text::File, file)),
                line_number: frame.line,
            };
            self.out.define(InternedData { frames: vec![frame], ..<_>::default() });
        }
    }

    fn process_of(&self, track: TrackId) -> Known {
        self.processes[self.trace.tracks()[track.index()].process.index()]
    }

    /// Perfetto's samples have no weight, so a counter adds up what they stand for.
    fn samples(&mut self, track: TrackId) {
        let (trace, pid, thread) = (self.trace, self.process_of(track).id, self.tracks[track.index()]);
        let (metric, mut total, mut total_track) = (trace.metric(), 0u64, None);
        trace.samples(track, |sample| {
            let callstack_iid = u64::from(sample.stack.0) + 1;
            if !std::mem::replace(&mut self.has_stack[sample.stack.index()], true) {
                let mut frame_ids: Vec<u64> = self.frames.upwards(sample.stack).collect();
                frame_ids.reverse();
                let callstacks = vec![Callstack { iid: callstack_iid, frame_ids }];
                self.out.define(InternedData { callstacks, ..<_>::default() });
            }
            let cpu_mode =
                if sample.state == trace::State::User { PerfSample::USER_MODE } else { PerfSample::KERNEL_MODE };
            let perf_sample = Some(PerfSample { pid, tid: thread.id, callstack_iid, cpu_mode });
            self.out.at(sample.time, Packet { perf_sample, ..Packet::default() });
            total = total.saturating_add(sample.weight);
            let uuid = *total_track.get_or_insert_with(|| {
                let unit = if metric.is_time() { "s" } else { "events" };
                self.out.track(counter(thread.uuid, &format!("sampled {}", metric.title()), unit))
            });
            self.value(sample.time, uuid, metric.figure(total));
        });
    }

    fn value(&mut self, time: trace::Time, uuid: u64, value: f64) {
        let event = TrackEvent { double_counter_value: Some(value), ..<_>::default() };
        self.out.event(time, uuid, TrackEvent::COUNTER, event);
    }

    fn named(&mut self, category: &str, name: &str, numbers: &[(&str, i64)]) -> TrackEvent {
        TrackEvent {
            category_iid: Some(self.out.intern(Text::Category, category)),
            name_iid: Some(self.out.intern(Text::Name, name)),
            debug_annotations: numbers.iter().map(|&(name, number)| self.number(name, number)).collect(),
            ..<_>::default()
        }
    }

    fn number(&mut self, name: &str, number: i64) -> DebugAnnotation {
        DebugAnnotation {
            name_iid: self.out.intern(Text::ArgumentName, name),
            int_value: Some(number),
            ..<_>::default()
        }
    }

    #[inline]
    fn labelled(&mut self, id: LabelId) -> TrackEvent {
        let InternedLabel { category, name, site } = *self.labels[id.index()].get_or_insert_with(|| {
            let label = &self.trace.labels()[id.index()];
            InternedLabel {
                category: self.out.intern(Text::Category, label.kind.name()),
                name: self.out.intern(Text::Name, &label.name),
                site: label.site.as_ref().map(|site| self.out.intern(Text::Argument, site)),
            }
        });
        let mut event = TrackEvent { category_iid: Some(category), name_iid: Some(name), ..<_>::default() };
        if site.is_some() {
            let name_iid = self.out.intern(Text::ArgumentName, "site");
            event.debug_annotations.push(DebugAnnotation { name_iid, int_value: None, string_value_iid: site });
        }
        event
    }

    fn slice(&mut self, uuid: u64, start: trace::Time, end: trace::Time, event: TrackEvent) {
        self.out.event(start, uuid, TrackEvent::BEGIN, event);
        self.out.event(end, uuid, TrackEvent::END, TrackEvent::default());
    }

    fn marks(&mut self) {
        let (trace, mut tracks) = (self.trace, FxHashMap::default());
        for mark in trace.marks() {
            let process = self.processes[mark.process.index()].uuid;
            let uuid = *tracks.entry(process).or_insert_with(|| self.out.track(child(process, "marks")));
            let event = self.named(&format!("{}_mark", mark.kind), mark.label, &[]);
            self.out.event(mark.time, uuid, TrackEvent::INSTANT, event);
        }
    }

    fn counters(&mut self, process: ProcessId) {
        let (trace, parent, mut tracks) = (self.trace, self.processes[process.index()].uuid, FxHashMap::default());
        trace.counters(process, |trace::Reading { time, counter: it, value }| {
            let uuid = *tracks.entry(&it.name).or_insert_with(|| self.out.track(counter(parent, &it.name, &it.unit)));
            self.value(time, uuid, value);
        });
    }

    /// A flow joins two instants: one at the entry to the sending call, and one at the return of the receiving one.
    fn messages_and_waits(&mut self) {
        let (trace, mut flows, mut wait_tracks) = (self.trace, 0, FxHashMap::default());
        let rank = |track| trace.process_of(track).rank.map_or(-1, |rank| rank.0.into());
        trace.matches(Passes::empty(), |matches| {
            matches.transfers(|transfer| {
                flows += 1;
                let numbers = [("bytes", transfer.bytes as i64), ("tag", transfer.tag.into())];
                let sent = TrackEvent { flow_id: Some(flows), ..self.named("message", "send", &numbers) };
                let received = TrackEvent { terminating_flow_id: Some(flows), ..self.named("message", "receive", &[]) };
                let [sender, receiver] = [transfer.sender, transfer.receiver].map(|it| self.tracks[it.index()].uuid);
                self.out.event(transfer.sent, sender, TrackEvent::INSTANT, sent);
                self.out.event(transfer.received, receiver, TrackEvent::INSTANT, received);
            });
            matches.waits(|wait| {
                let uuid = *wait_tracks.entry(wait.track).or_insert_with(|| {
                    let name = format!("{} waits", trace.tracks()[wait.track.index()].name);
                    let process = self.process_of(wait.track).uuid;
                    self.out.track(child(process, &name))
                });
                let event =
                    self.named("wait", wait.kind.name(), wait.late.map(|late| ("late_rank", rank(late))).as_slice());
                self.slice(uuid, wait.start, wait.end, event);
            });
        });
    }

    fn critical_path(&mut self) -> io::Result<()> {
        let (trace, mut tracks) = (self.trace, FxHashMap::default());
        trace.critical_path(|leg| {
            let process = trace.process_of(leg.track);
            let uuid = *tracks.entry(process.world).or_insert_with(|| self.out.track(child(0, "critical path")));
            let event = self.named("critical_path", &title(process), &[]);
            self.slice(uuid, leg.start, leg.end, event);
        })
    }
}

struct Slices<'w, 'a> {
    writer: &'w mut Writer<'a>,
    pace: Pace<'w>,
}

impl Visitor for Slices<'_, '_> {
    const NEEDS_OPERATIONS: bool = false;

    fn begin(&mut self, span: &Span, _: &[MpiOperation]) {
        let Self { writer, pace } = self;
        let mut event = writer.labelled(span.label);
        event.debug_annotations.extend((span.bytes > 0).then(|| writer.number("bytes", span.bytes as i64)));
        event.debug_annotations.extend((!span.is_call).then(|| writer.number("calls", 0)));
        writer.out.event(span.start, writer.tracks[span.track.index()].uuid, TrackEvent::BEGIN, event);
        pace.reach(span.start);
    }

    fn end(&mut self, span: &Span, _: &[MpiOperation]) {
        let uuid = self.writer.tracks[span.track.index()].uuid;
        self.writer.out.event(span.end, uuid, TrackEvent::END, TrackEvent::default());
    }
}
