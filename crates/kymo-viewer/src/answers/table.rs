//! Any of the report's tables, sorted and searched.

use std::collections::BTreeMap;

use kymo_analysis::{By, TableKind, Value, symbols};
use serde_json::json;

use super::Context;
use crate::question::{Split, TablePart};

/// This many rows are shown beneath a finding, where there is no room for whole names.
const EVIDENCE_ROWS: usize = 3;

pub fn answer(context: &Context, part: &TablePart) -> Result<serde_json::Value, String> {
    let kind = TableKind::named(&part.name).ok_or_else(|| format!("There is no table called '{}'.", part.name))?;
    let by = match part.by {
        Split::Job => By::Job,
        Split::Rank => By::Rank,
        Split::Thread => By::Thread,
    };
    // These two tables can outgrow any memory.
    let expected = match kind.name {
        "messages" => context.analysis.message_pairs(by),
        "counters" => context.readings,
        _ => 0,
    };
    if expected > context.most_built_rows {
        return Err(format!("This table would have some {expected} rows. Choose fewer ranks or less time."));
    }
    let (mut table, search) = (context.analysis.table(kind, by), part.search.trim().to_lowercase());
    if let Some(column) = part.sort.as_deref().and_then(|name| table.column(name)) {
        table.sort_by(column, part.rising);
    }
    let is_found = |value: &Value| matches!(value, Value::Text(text) if text.to_lowercase().contains(&search));
    let mut rows: Vec<_> = table.rows().iter().filter(|row| search.is_empty() || row.iter().any(is_found)).collect();
    let total = rows.len();
    rows.truncate(context.most_rows);
    let cells = rows.iter().take(EVIDENCE_ROWS).flat_map(|row| table.columns().iter().zip(*row));
    let short: BTreeMap<_, _> = cells.filter_map(|(column, cell)| shortened(column, cell)).collect();
    let note = context.analysis.why_left_out(kind, by);
    Ok(
        json!({ "columns": table.columns(), "rows": rows, "total": total, "note": note, "short": Vec::from_iter(short) }),
    )
}

/// A function or a site, and its short form.
fn shortened<'a>(column: &str, cell: &'a Value) -> Option<(&'a str, String)> {
    let Value::Text(text) = cell else { return None };
    let (function, place) = text.split_at(text.rfind(" (").filter(|_| text.ends_with(')')).unwrap_or(text.len()));
    ["function", "site", "region"]
        .iter()
        .any(|end| column.ends_with(end))
        .then(|| (&text[..], symbols::shorten(function) + place))
}
