//! The findings, with the summary's sentences. They speak of the whole job, so they do not split by rank.

use crate::{Analysis, By, Finding, Table, Value};

pub fn build(analysis: &Analysis, _: By) -> Table {
    let mut table =
        Table::new(&["kind", "text", "gain_s", "ranks", "function", "file", "line", "advice", "concerns_s"]);
    for Finding { kind, text, gain_s, concerns_s, ranks, sites, advice, .. } in analysis.findings() {
        let mut row =
            vec![kind.into(), text.into(), Value::seconds(gain_s), (ranks.count() > 0).then(|| ranks.list()).into()];
        let (function, file, line) =
            sites.into_iter().next().map_or((None, None, None), |it| (Some(it.function), it.file, it.line));
        row.extend([function.into(), file.into(), line.into(), advice.into(), Value::seconds(concerns_s)]);
        table.push(row);
    }
    table
}
