//! Labelled snapshots, in the order of time. Rows never merge, and belong to no thread.

use crate::{Analysis, By, Table, Value};

pub fn build(analysis: &Analysis, _: By) -> Table {
    let mut marks = Vec::new();
    for process in analysis.job.selected() {
        // Both bounds count, so that `--between` shows its own marks.
        let range = process.range.from_s..=process.range.to_s;
        marks.extend(process.marks().into_iter().filter(|mark| range.contains(&mark.time_s)).map(|it| (process, it)));
    }
    marks.sort_by(|a, b| a.1.time_s.total_cmp(&b.1.time_s).then(a.0.rank.cmp(&b.0.rank)));
    let mut table = Table::new(&["rank", "pid", "time_s", "kind", "label", "cpu_s", "max_rss_bytes"]);
    for (process, mark) in marks {
        let mut row = vec![process.rank.into(), process.pid.into(), Value::seconds(mark.time_s)];
        row.extend([mark.kind.into(), mark.label.into(), Value::seconds(mark.cpu_s), mark.max_rss_bytes.into()]);
        table.push_in_job(process.shown_job, row);
    }
    table
}
