//! Accelerators: what their figures lack, what recording them cost, and their spans.

mod gaps;
mod spans;

use kymo_format::device::{Kind, Measure};
use kymo_format::fact;
use kymo_job::{Name, Process, ThreadNumber};
use kymo_profile::device::Subject;

use crate::finding::Gap;
use crate::source::{Cost, Source, Threads, TrackKey};
use crate::spans::{Edges, Interval, Label, Labels, Records, SpanKind};
use crate::{Analysis, Passes};

/// The overhead on the host of recording one construct, launch, transfer or wait.
const OPERATION_NS: u64 = 200;

pub struct Devices;

impl Source for Devices {
    fn gaps(&self, analysis: &Analysis, passes: Passes) -> Vec<Gap> {
        gaps::find(analysis, passes)
    }

    fn cost(&self, analysis: &Analysis, process: &Process, threads: Threads) -> Cost {
        let totals = analysis.devices().of(process).into_iter().flat_map(|all| &all.totals);
        totals.filter(|it| threads.has(it.thread)).map(|it| Cost::of(it.measures[Measure::Count], OPERATION_NS)).sum()
    }

    fn labels(&self, analysis: &Analysis, process: &Process, id: u32, name: &Name) -> Option<Vec<Label>> {
        if name.kind != fact::Name::DEVICE_OPERATION {
            return None;
        }
        let subject = Subject::of(&analysis.code, process, id)?;
        let kind = if subject.kind == Kind::Wait { SpanKind::DeviceWait } else { SpanKind::Device };
        Some(vec![Label::new(kind, &subject.title(), subject.site)])
    }

    fn thread_spans<'a>(
        &self,
        _: &'a Analysis,
        records: &'a Records,
        thread: ThreadNumber,
        labels: &'a Labels,
    ) -> Option<Box<dyn Edges + 'a>> {
        Some(Box::new(spans::Operations::of(records, thread, labels)?))
    }

    fn tracks(&self, records: &Records) -> Vec<(TrackKey, String)> {
        spans::tracks(records)
    }

    fn track_spans(&self, records: &Records, track: TrackKey, labels: &Labels, visit: &mut dyn FnMut(Interval)) {
        spans::visit(records, track, labels, visit);
    }
}
