//! Single samples, with the stacks that the tables show.

use std::collections::BTreeMap;
use std::iter::successors;

use kymo_format::chunk::MetricId;
use kymo_job::{Metric, Node, ThreadNumber};
pub use kymo_waits::State;
use rustc_hash::FxHashMap;

use super::{StackId, Time, Trace, TrackId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub track: TrackId,
    pub time: Time,
    pub stack: StackId,
    /// How much of the selected metric it stands for: nanoseconds, or events.
    pub weight: u64,
    pub state: State,
}

/// One process's amounts of the selected metric, by thread and stack.
pub type Amounts = BTreeMap<(ThreadNumber, Node), u64>;

/// An inlined function has a frame of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame<'a> {
    /// Small, and equal for frames of the same row of the `functions` table.
    pub function_id: u32,
    pub function: &'a str,
    pub module: Option<&'a str>,
    /// Where the function is defined.
    pub function_file: Option<&'a str>,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
}

impl<'a> Trace<'a> {
    pub fn metric(&self) -> &'a Metric {
        self.analysis.metric()
    }

    /// Those of the selected metric, in the order of time. Idle time is left out, as in a sum over threads.
    pub fn samples(&self, track: TrackId, mut visit: impl FnMut(Sample)) {
        let ids = self.records_of(track).process.recorded.metrics.ids_of(self.metric());
        let mut sleeps = Vec::new();
        if ids.contains(&MetricId::BLOCKED) {
            let shown = FxHashMap::from_iter(self.amounts(track));
            self.visit_stream(track, MetricId::BLOCKED, |it| {
                sleeps.extend(shown.contains_key(&it.stack).then_some(it))
            });
        }
        let mut sleeps = sleeps.into_iter().peekable();
        for id in ids.into_iter().filter(|&id| id != MetricId::BLOCKED) {
            self.visit_stream(track, id, |sample| {
                std::iter::from_fn(|| sleeps.next_if(|sleep| sleep.time < sample.time)).for_each(&mut visit);
                if *self.metric() != Metric::System || sample.state == State::Kernel {
                    visit(sample);
                }
            });
        }
        sleeps.for_each(visit);
    }

    /// What each stack weighs in the tables, with the rows for time that no sample has placed.
    pub fn amounts(&self, track: TrackId) -> impl Iterator<Item = (StackId, u64)> {
        let (process, thread) = (self.tracks[track.index()].process, self.tracks[track.index()].thread);
        let of_process = || self.analysis.profile.by_thread(self.records_of(track).process);
        let all = self.amounts[process.index()].get_or_init(of_process);
        let own =
            thread.into_iter().flat_map(|it| all.range((it, Node::default())..).take_while(move |at| at.0.0 == it));
        own.filter_map(|(&(_, stack), &amount)| Some((StackId(stack.index()?), amount)))
    }

    fn visit_stream(&self, track: TrackId, id: MetricId, mut visit: impl FnMut(Sample)) {
        let (records, profile) = (self.records_of(track), &self.analysis.profile);
        let (process, selected) = (records.process, records.process.selected_samples());
        let Some(thread) = self.tracks[track.index()].thread.filter(|&it| selected.of_thread(id, it).is_some()) else {
            return;
        };
        // A running job has taken more since it was opened.
        let is_wanted = |tick| tick <= selected.last_tick && process.has_tick(tick);
        let (mut clock, mut stacks, mut time) = (records.clock(), FxHashMap::default(), Time::MIN);
        process.recorded.visit_samples(id, thread, is_wanted, |tree, leaf, sample| {
            if let Some(stack) = *stacks.entry(leaf).or_insert_with(|| profile.find(process, tree, leaf)?.index()) {
                time = time.max(clock.time(sample.tick));
                let on_core = if leaf.is_in_kernel { State::Kernel } else { State::User };
                let state = if id == MetricId::BLOCKED { State::Asleep } else { on_core };
                visit(Sample { track, time, stack: StackId(stack), weight: sample.weight(), state });
            }
        });
    }

    /// The stacks of all samples and of their callers.
    pub fn stack_count(&self) -> usize {
        self.analysis.profile.tree.count()
    }

    /// The caller's stack, and the last frame.
    pub fn stack(&self, id: StackId) -> (Option<StackId>, Frame<'a>) {
        let (code, (caller, location)) = (&self.analysis.code, self.analysis.profile.tree.at(id.index()));
        let function = code.function(location.function);
        let frame = Frame {
            function_id: location.function.number(),
            function: &function.name,
            module: function.module.as_deref(),
            function_file: function.file.as_deref(),
            file: code.file(location),
            line: location.line,
        };
        (caller.index().map(StackId), frame)
    }

    /// Root first.
    pub fn frames(&self, id: StackId) -> Vec<Frame<'a>> {
        let upwards = successors(Some(self.stack(id)), |(caller, _)| Some(self.stack((*caller)?)));
        let mut frames: Vec<_> = upwards.map(|(_, frame)| frame).collect();
        frames.reverse();
        frames
    }
}
