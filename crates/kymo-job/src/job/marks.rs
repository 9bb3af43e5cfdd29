//! Labelled moments of one process.

use kymo_format::fact;

use super::{Ending, Process};

#[derive(Clone, Copy)]
pub struct Mark<'a> {
    pub time_s: f64,
    pub kind: &'static str,
    pub label: &'a str,
    /// This and the memory include the process's earlier images.
    pub cpu_s: f64,
    pub max_rss_bytes: Option<u64>,
}

const LIFECYCLE: &str = "lifecycle";

impl Process {
    /// In the order of time, from `start` to `end`. There is no `end` where none was seen.
    pub fn marks(&self) -> Vec<Mark<'_>> {
        let lifecycle =
            |label, time_s, cpu_s, max_rss_bytes| Mark { time_s, kind: LIFECYCLE, label, cpu_s, max_rss_bytes };
        let earlier_s = self.earlier.total_s();
        let mut marks = vec![lifecycle("start", self.start_s, earlier_s, None)];
        marks.extend(self.recorded.marks.iter().map(|mark| Mark {
            time_s: self.recorded.timeline.seconds(mark.tick).max(self.start_s),
            kind: match mark.kind {
                fact::Mark::USER => "user",
                fact::Mark::CONTROL => "control",
                _ => LIFECYCLE,
            },
            label: &mark.label,
            cpu_s: mark.cpu_s,
            max_rss_bytes: Some(mark.max_rss_bytes),
        }));
        if !matches!(self.ending, Ending::Running | Ending::Unseen) {
            let periodic = self.recorded.usages.iter().map(|usage| usage.max_rss_bytes);
            let peak = periodic.chain(marks.iter().filter_map(|mark| mark.max_rss_bytes)).max();
            marks.push(lifecycle("end", self.end_s, earlier_s + self.cpu.total_s(), peak));
        }
        marks
    }

    /// The times of the first mark labelled `from`, and of the next one labelled `to`.
    pub fn between(&self, from: &str, to: &str) -> Option<(f64, f64)> {
        let mut marks = self.marks().into_iter();
        Some((marks.find(|mark| mark.label == from)?.time_s, marks.find(|mark| mark.label == to)?.time_s))
    }
}
