//! Folded stacks, for flamegraph.pl and speedscope: a line for each stack, with its CPU microseconds.

use std::collections::BTreeMap;
use std::io::{self, Write};

use kymo_analysis::{Analysis, By, TableKind, Value};

pub fn write(analysis: &Analysis, out: &mut dyn Write) -> io::Result<()> {
    // Readers that draw lines in their order need them sorted.
    let mut seconds: BTreeMap<String, f64> = BTreeMap::new();
    for row in analysis.table(TableKind::STACKS, By::Job).rows() {
        if let [Value::Text(stack), Value::Number(self_s)] = &row[..] {
            *seconds.entry(one_line(stack)).or_default() += self_s;
        }
    }
    seconds.iter().try_for_each(|(stack, seconds)| writeln!(out, "{stack} {:.0}", seconds * 1e6))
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
