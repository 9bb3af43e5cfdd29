//! Folded stacks, for flamegraph.pl and speedscope: a line for each stack, with its microseconds or events.

use std::collections::BTreeMap;
use std::io::{self, Write};

use kymo_analysis::{Analysis, By, TableKind, Value};

pub fn write(analysis: &Analysis, out: &mut dyn Write) -> io::Result<()> {
    // Readers that draw lines in their order need them sorted.
    let mut amounts: BTreeMap<String, f64> = BTreeMap::new();
    let unit = if analysis.metric().is_time() { 1e6 } else { 1.0 };
    for row in analysis.table(TableKind::STACKS, By::Job).rows() {
        if let [Value::Text(stack), amount, ..] = &row[..] {
            *amounts.entry(one_line(stack)).or_default() += amount.number().unwrap_or(0.0) * unit;
        }
    }
    amounts.iter().filter(|it| *it.1 > 0.0).try_for_each(|(stack, amount)| writeln!(out, "{stack} {amount:.0}"))
}

/// The table has already taken the semicolons out of the names.
fn one_line(stack: &str) -> String {
    let mut line = String::with_capacity(stack.len());
    for character in stack.trim_end_matches(' ').chars() {
        match character {
            // Readers in JavaScript break lines at these two as well.
            '\u{2028}' | '\u{2029}' => line.extend(character.escape_default()),
            _ if character.is_control() => line.extend(character.escape_default()),
            _ => line.push(character),
        }
    }
    // flamegraph.pl would take a number at the end for the first count of a comparison.
    if let Some(space) = line.rfind(' ').filter(|&at| line[at + 1..].chars().all(|it| it.is_ascii_digit() || it == '.'))
    {
        line.replace_range(space..=space, "_");
    }
    line
}
