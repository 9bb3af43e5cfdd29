//! Keeps the samples that were taken while one region was open.

use std::ops::Range;

use kymo_job::{Process, ThreadNumber};
use rustc_hash::FxHashSet;

use super::catalog::{Catalog, Meanings};
use super::replay::{CallStream, Span, Visitor};

/// A sample's tick and thread.
type Moment = (u64, ThreadNumber);

pub fn keep_samples_inside(process: &mut Process, catalog: &Catalog, name: &str) {
    // A hot function has far more spans than there are samples, so it is the samples that are held in memory.
    let mut moments = Vec::new();
    process.recorded.read_samples(|thread, tick| {
        moments.extend(process.has_tick(tick).then_some((tick, thread)));
        false
    });
    moments.sort_unstable();
    let (meanings, mut kept) = (catalog.meanings(process), FxHashSet::default());
    let is_wanted: Vec<bool> = catalog.regions().map(|region| region.name == name).collect();
    for stream in CallStream::all_of(process) {
        let (meanings, is_wanted, moments, thread) = (&meanings, &is_wanted[..], &moments[..], stream.thread());
        let mut cover = Cover { meanings, is_wanted, moments, passed: 0, user: Vec::new(), function: Vec::new() };
        stream.replay(&mut cover);
        // OpenMP's workers never open the user region that their work is in.
        for (ranges, is_for_all) in [(cover.user, thread == ThreadNumber::MAIN), (cover.function, false)] {
            let covered = ranges.into_iter().flat_map(|range| &moments[range]);
            kept.extend(covered.copied().filter(|moment| is_for_all || moment.1 == thread));
        }
    }
    let samples = process.recorded.read_samples(|thread, tick| kept.contains(&(tick, thread)));
    process.samples_in_range = Some(samples.into());
}

struct Cover<'a> {
    meanings: &'a Meanings,
    /// By region.
    is_wanted: &'a [bool],
    moments: &'a [Moment],
    /// How many `moments` are before the latest end of a wanted span.
    passed: usize,
    /// The moments within wanted spans of either kind, ascending and apart.
    user: Vec<Range<usize>>,
    function: Vec<Range<usize>>,
}

impl Visitor for Cover<'_> {
    fn end(&mut self, span: Span) {
        let meaning = self.meanings.get(span.id);
        if !self.is_wanted[meaning.region.index()] {
            return;
        }
        self.passed += self.moments[self.passed..].iter().take_while(|moment| moment.0 < span.end).count();
        let passed = &self.moments[..self.passed];
        if passed.last().is_some_and(|moment| moment.0 >= span.begin) {
            let ranges = if meaning.is_user { &mut self.user } else { &mut self.function };
            let mut start = passed.partition_point(|moment| moment.0 < span.begin);
            while let Some(earlier) = ranges.pop_if(|earlier| earlier.end >= start) {
                start = start.min(earlier.start);
            }
            ranges.push(start..self.passed);
        }
    }
}
