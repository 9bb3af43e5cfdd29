//! The tables with a row for each event.

use kymo_analysis::progress::Progress;
use kymo_analysis::trace::{self, MpiOperation, StackId, Time, Trace, TrackId};
use kymo_analysis::{Metric, Rank};
use rustc_hash::FxHashMap;

use crate::cell::{Cell, Type};
use crate::pace::Pace;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Raw {
    Samples,
    Spans,
    Transfers,
}

fn seconds(nanoseconds: Time) -> Cell<'static> {
    Cell::Number(trace::seconds(nanoseconds))
}

impl Raw {
    pub const ALL: [Self; 3] = [Self::Samples, Self::Spans, Self::Transfers];

    pub fn name(self) -> &'static str {
        match self {
            Self::Samples => "samples",
            Self::Spans => "spans",
            Self::Transfers => "transfers",
        }
    }

    /// `job` comes last, in an experiment that has several.
    pub fn columns(self, has_jobs: bool, metric: &Metric) -> Vec<(&'static str, Type)> {
        use Type::{Integer, Number, Text};
        let weight = if metric.is_time() { ("weight_s", Number) } else { ("weight", Integer) };
        let place = [("rank", Integer), ("pid", Integer), ("thread", Integer)];
        let parts: &[&[_]] = match self {
            Self::Samples => &[
                &place,
                &[("time_s", Number), weight, ("function", Text), ("module", Text), ("file", Text)],
                &[("line", Integer), ("stack", Text), ("state", Text), ("omp_thread", Integer)],
            ],
            Self::Spans => &[
                &place,
                &[("track", Text), ("start_s", Number), ("end_s", Number), ("duration_s", Number), ("depth", Integer)],
                &[("kind", Text), ("name", Text), ("site", Text), ("calls", Integer), ("bytes", Integer)],
                &[("peer", Integer), ("tag", Integer), ("omp_thread", Integer)],
            ],
            Self::Transfers => &[
                &[("sender", Integer), ("sender_thread", Integer), ("receiver", Integer), ("receiver_thread", Integer)],
                &[("sent_s", Number), ("received_s", Number), ("tag", Integer), ("bytes", Integer)],
            ],
        };
        parts.concat().into_iter().chain(has_jobs.then_some(("job", Integer))).collect()
    }

    /// `tracks` does not apply to the transfers, which come from one pass over all of them.
    pub fn rows(self, trace: &Trace, tracks: &[TrackId], progress: &Progress, mut visit: impl FnMut(&[Cell])) {
        let paced = tracks.iter().map(|&track| (track, Pace::new(progress, trace, track)));
        let has_jobs = trace.has_several_jobs();
        let mut visit = |track, row: &[Cell]| match has_jobs {
            true => visit(&[row, &[trace.process_of(track).job.into()]].concat()),
            false => visit(row),
        };
        match self {
            Self::Samples => paced.for_each(|(track, pace)| samples(trace, track, pace, &mut |row| visit(track, row))),
            Self::Spans => paced.for_each(|(track, pace)| spans(trace, track, pace, &mut |row| visit(track, row))),
            Self::Transfers => transfers(trace, visit),
        }
    }
}

fn place(trace: &Trace, track: TrackId) -> [Cell<'static>; 3] {
    let process = trace.process_of(track);
    [process.rank.map(u64::from).into(), process.pid.into(), trace.tracks()[track.index()].thread.map(u64::from).into()]
}

fn samples(trace: &Trace, track: TrackId, mut pace: Pace, visit: &mut impl FnMut(&[Cell])) {
    let [rank, pid, thread] = place(trace, track);
    let omp_thread = trace.tracks()[track.index()].omp_thread.into();
    let mut stacks: FxHashMap<StackId, String> = FxHashMap::default();
    trace.samples(track, |sample| {
        // As the `stacks` table spells it.
        let names = || trace.frames(sample.stack).into_iter().map(|frame| frame.function.replace(';', ","));
        let stack = stacks.entry(sample.stack).or_insert_with(|| names().collect::<Vec<_>>().join(";")).as_str();
        let leaf = trace.stack(sample.stack).1;
        let weight = if trace.metric().is_time() { seconds(sample.weight as Time) } else { sample.weight.into() };
        let [function, module, file] = [Some(leaf.function), leaf.module, leaf.file].map(Cell::from);
        visit(&[
            rank,
            pid,
            thread,
            seconds(sample.time),
            weight,
            function,
            module,
            file,
            leaf.line.into(),
            stack.into(),
            sample.state.name().into(),
            omp_thread,
        ]);
        pace.reach(sample.time);
    });
}

fn spans(trace: &Trace, track: TrackId, mut pace: Pace, visit: &mut impl FnMut(&[Cell])) {
    let ([rank, pid, thread], track_name) = (place(trace, track), trace.tracks()[track.index()].name.as_str().into());
    let omp_thread = trace.tracks()[track.index()].omp_thread.into();
    trace.spans(track, |span, operations| {
        let (label, (peer, tag)) = (&trace.labels()[span.label.index()], partner(operations));
        visit(&[
            rank,
            pid,
            thread,
            track_name,
            seconds(span.start),
            seconds(span.end),
            seconds(span.end - span.start),
            span.depth.into(),
            label.kind.name().into(),
            label.name.as_str().into(),
            label.site.as_deref().into(),
            u32::from(span.is_call).into(),
            span.bytes.into(),
            peer.map(u64::from).into(),
            tag.into(),
            omp_thread,
        ]);
        pace.reach(span.end);
    });
}

/// The peer's rank and the tag, for a call that has exactly one operation.
#[inline]
fn partner(operations: &[MpiOperation]) -> (Option<Rank>, Option<i32>) {
    let (rank, tag) = match *operations {
        [MpiOperation::Send { message, .. } | MpiOperation::Receive { message, .. }] => {
            (Some(message.peer), Some(message.tag))
        }
        [MpiOperation::Collective { collective, .. }] => (collective.root, None),
        [MpiOperation::OneSided { target, .. }] => (Some(target), None),
        _ => (None, None),
    };
    (rank.filter(|&rank| rank != Rank::OUTSIDE), tag)
}

fn transfers(trace: &Trace, mut visit: impl FnMut(TrackId, &[Cell])) {
    trace.transfers(|it| {
        let [[sender, _, sender_thread], [receiver, _, receiver_thread]] =
            [it.sender, it.receiver].map(|track| place(trace, track));
        let (sent, received) = (seconds(it.sent), seconds(it.received));
        visit(
            it.sender,
            &[sender, sender_thread, receiver, receiver_thread, sent, received, it.tag.into(), it.bytes.into()],
        );
    });
}
