//! Arm NN: what its server could not record, and its inferences and layers.

mod spans;

use kymo_format::fact::{self, Notice};
use kymo_job::{Ending, Name, Process};

use crate::finding::Gap;
use crate::source::{Source, TrackKey};
use crate::spans::{Interval, Label, Labels, Records};
use crate::{Analysis, Passes};

const SIGABRT: u32 = 6;

pub struct Armnn;

impl Source for Armnn {
    fn explain(&self, notice: Notice, who: &str, why: &str) -> Option<Gap> {
        Some(match notice.kind {
            Notice::ARMNN_NO_SERVER => {
                Gap::new(format!("Arm NN was not recorded in {who}, because kymo could not listen on its socket{why}."))
            }
            Notice::ARMNN_NO_PEER => Gap::new(format!("No Arm NN runtime connected from {who}."))
                .advise("The application must set m_ProfilingOptions.m_EnableProfiling in its CreationOptions."),
            Notice::ARMNN_INCOMPLETE => Gap::new(format!(
                "The Arm NN server was killed or could not write, so its records of {who} are incomplete."
            )),
            Notice::ARMNN_MALFORMED => Gap::new(format!("Malformed Arm NN packets from {who} were skipped.")),
            Notice::ARMNN_GAP => Gap::new(format!(
                "Part of Arm NN's timeline never arrived from {who}, so some inferences or layers are missing or \
                 show as [unknown]."
            ))
            .advise(
                "Arm NN drops what it cannot send in time, and sends nothing until its timeline is on: set \
                 m_TimelineEnabled.",
            ),
            Notice::ARMNN_OVERFLOW => Gap::new(format!(
                "Arm NN's timeline in {who} has more names or layers than kymo keeps, so some are missing."
            )),
            Notice::ARMNN_OTHER_CLOCK => Gap::new(format!(
                "Arm NN's times in {who} are not on CLOCK_MONOTONIC_RAW. Their lengths hold, but not their place in \
                 the run."
            )),
            Notice::ARMNN_OUTLIVED => {
                Gap::new(format!("Arm NN went on in {who} after the program's end, and that is not recorded."))
            }
            _ => return None,
        })
    }

    /// Arm NN 20.08 throws in the application's own thread when its 60 KiB of buffers are full.
    fn gaps(&self, analysis: &Analysis, _: Passes) -> Vec<Gap> {
        let aborted = |it: &&Process| it.ending == Ending::Signaled(SIGABRT) && it.recorded.image.has_armnn_file;
        Vec::from_iter(Gap::of(analysis.job.selected().filter(aborted), |who| {
            format!(
                "Arm NN was connected when {who} aborted. Its timeline can cause that, with BufferExhaustion or \
                 out_of_range, in a network of many quick layers; --armnn-counters leaves the timeline off."
            )
        }))
    }

    fn labels(&self, _: &Analysis, _: &Process, _: u32, name: &Name) -> Option<Vec<Label>> {
        matches!(name.kind, fact::Name::ARMNN_INFERENCE | fact::Name::ARMNN_LAYER).then(|| spans::labels(&name.text))
    }

    fn stand_in_labels(&self) -> Vec<Vec<Label>> {
        vec![spans::labels(spans::UNKNOWN)]
    }

    fn tracks(&self, records: &Records) -> Vec<(TrackKey, String)> {
        spans::tracks(records)
    }

    fn track_spans(&self, records: &Records, track: TrackKey, labels: &Labels, visit: &mut dyn FnMut(Interval)) {
        spans::visit(records, track, labels, visit);
    }
}
