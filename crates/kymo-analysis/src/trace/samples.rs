//! Single samples, with the stacks that the tables show.

use std::iter::successors;

use rustc_hash::FxHashMap;

use super::{StackId, Time, Trace, TrackId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub track: TrackId,
    pub time: Time,
    pub stack: StackId,
    /// The CPU time that it stands for.
    pub weight_ns: u64,
}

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
    /// In the order of time.
    pub fn samples(&self, track: TrackId, mut visit: impl FnMut(Sample)) {
        let (records, profile) = (self.records_of(track), &self.analysis.profile);
        let (process, selected) = (records.process, records.process.selected_samples());
        let Some(metric) = process.recorded.metrics.id_of(&self.analysis.job.selection.metric) else { return };
        let Some(thread) = self.tracks[track.index()].thread.filter(|&it| selected.of_thread(metric, it).is_some())
        else {
            return;
        };
        // A running job has taken more since it was opened.
        let is_wanted = |_, tick| tick <= selected.last_tick && process.has_tick(tick);
        let (mut clock, mut stacks, mut time) = (records.clock(), FxHashMap::default(), Time::MIN);
        process.recorded.visit_samples(metric, thread, is_wanted, |tree, leaf, sample| {
            if let Some(stack) = *stacks.entry(leaf).or_insert_with(|| profile.find(process, tree, leaf)?.index()) {
                time = time.max(clock.time(sample.tick));
                visit(Sample { track, time, stack: StackId(stack), weight_ns: sample.weight() });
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
