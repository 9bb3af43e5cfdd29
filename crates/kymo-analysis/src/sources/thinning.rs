//! Where a recording is sparse: a gap for thinned samples, and tracks that show the times that have fewer records.

use kymo_format::chunk::{Codec, Kind};
use kymo_format::fact::Notice;
use kymo_format::mpi::Event;
use kymo_job::mpi::{self, EventReader};
use kymo_job::{Process, ThreadNumber};

use crate::finding::Gap;
use crate::source::{Source, TrackKey};
use crate::spans::{Interval, Label, Labels, Records, SpanKind};
use crate::{Analysis, Passes};

/// The first parts of the tracks' keys. The second is a thread's number, or 0.
const SAMPLES: u64 = 0;
const MPI_CALLS: u64 = 1;

pub struct Thinning;

fn label(track: u64) -> Vec<Label> {
    vec![Label::new(
        SpanKind::Sparse,
        if track == SAMPLES { "[samples thinned]" } else { "[MPI calls only counted]" },
        None,
    )]
}

fn has_thinned_samples(process: &Process) -> bool {
    process.selected_samples().totals().thinned_weight > 0
}

impl Source for Thinning {
    fn gaps(&self, analysis: &Analysis, _: Passes) -> Vec<Gap> {
        let thinned = || analysis.job.selected().filter(|process| has_thinned_samples(process));
        let period_s = thinned().map(|process| process.selected_samples().totals().period_s()).fold(0.0, f64::max);
        let gap = Gap::of(thinned(), |who| {
            format!(
                "The samples of {who} were thinned to stay within --max-size. One stands for about {period_s:.3} s, so \
                 functions with little more than that are rough estimates."
            )
        });
        Vec::from_iter(gap.map(|gap| gap.advise("Raise the limit for finer detail.")))
    }

    fn stand_in_labels(&self) -> Vec<Vec<Label>> {
        vec![label(SAMPLES), label(MPI_CALLS)]
    }

    fn tracks(&self, &Records { process, .. }: &Records) -> Vec<(TrackKey, String)> {
        let samples = has_thinned_samples(process).then(|| ((SAMPLES, 0), "sparse samples".to_owned()));
        let threads = mpi::threads(process).filter(|_| process.recorded.has_notice(Notice::MPI_THINNED));
        samples.into_iter().chain(threads.map(|it| ((MPI_CALLS, it.0), format!("sparse MPI, thread {it}")))).collect()
    }

    fn track_spans(
        &self,
        records: &Records,
        (track, thread): TrackKey,
        labels: &Labels,
        visit: &mut dyn FnMut(Interval),
    ) {
        let (label, mut clock) = (labels.stand_in(&label(track)), records.clock());
        let mut add = |first_tick, last_tick| {
            visit(Interval { start: clock.time(first_tick), end: clock.time(last_tick), label, bytes: 0 });
        };
        if track == MPI_CALLS {
            let mut last_stretch = None;
            EventReader::new(records.process, ThreadNumber(thread)).read_while(|call, event| {
                if matches!(event, Event::Counted { .. }) && last_stretch.replace(*call) != Some(*call) {
                    add(call.entered, call.exited);
                }
                true
            });
            return;
        }
        // The threads' chunks overlap, and are shown as one.
        let chunks = records.image().chunks(Kind::SAMPLES).filter(|chunk| chunk.header.codec == Codec::THINNED);
        let mut spans = Vec::from_iter(chunks.map(|chunk| (chunk.header.first_tick, chunk.header.last_tick)));
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let overlaps = next.0 <= kept.1;
            kept.1 = if overlaps { kept.1.max(next.1) } else { kept.1 };
            overlaps
        });
        spans.into_iter().for_each(|(first_tick, last_tick)| add(first_tick, last_tick));
    }
}
