//! Accelerators: what their figures lack, what recording them cost, and their spans.

mod gaps;
mod spans;

use kymo_format::device::{Kind, Measure};
use kymo_format::fact;
use kymo_format::settings::Settings;
use kymo_job::{Name, Process, ThreadNumber};
use kymo_profile::device::Subject;

use crate::finding::Gap;
use crate::source::{Burden, LOWER_BUDGET, Source, TrackKey};
use crate::spans::{Edges, Interval, Label, Labels, Records, SpanKind};
use crate::{Analysis, Passes};

pub struct Devices;

impl Source for Devices {
    fn gaps(&self, analysis: &Analysis, passes: Passes) -> Vec<Gap> {
        gaps::find(analysis, passes)
    }

    fn events(&self, analysis: &Analysis, process: &Process) -> u64 {
        let totals = analysis.devices().of(process).into_iter().flat_map(|all| &all.totals);
        totals.map(|it| it.measures[Measure::Count]).fold(0, u64::saturating_add)
    }

    fn burden(&self, settings: &Settings) -> Option<Burden> {
        Some(Burden {
            events: "operations of devices",
            distortion: "The host's part of short operations looks longer than it is.",
            advice: if settings.budget_ppm > Settings::default().budget_ppm {
                LOWER_BUDGET
            } else {
                "Record a part of the run with --window."
            },
        })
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
