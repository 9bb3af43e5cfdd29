//! The summary's sentences. They speak of the whole job, so they do not split by rank.

use crate::{Analysis, By, Table, Value};

pub fn build(analysis: &Analysis, _: By) -> Table {
    let mut table = Table::new(&["kind", "text", "gain_s"]);
    for finding in analysis.findings() {
        table.push(vec![finding.kind.into(), finding.text.into(), Value::seconds(finding.gain_s)]);
    }
    table
}
