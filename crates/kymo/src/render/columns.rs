//! Lays text out for a terminal.

use unicode_width::UnicodeWidthStr;

/// Of the summary.
pub const WIDTH: usize = 100;

/// A longer cell pushes the rest of its own row along, and leaves the other rows as they are.
const MOST_PADDED: usize = 60;

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Left,
    Right,
}

/// Users' text, with control characters spelt out so that it cannot steer the terminal.
pub fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            printable.extend(character.escape_default());
        } else {
            printable.push(character);
        }
    }
    printable
}

/// One printable line for each row.
pub fn aligned(rows: &[Vec<String>], aligns: &[Align]) -> String {
    let rows: Vec<Vec<String>> = rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0).min(MOST_PADDED);
    let widths: Vec<usize> = (0..aligns.len()).map(width).collect();
    let mut text = String::new();
    for row in &rows {
        let padded = row.iter().zip(&widths).zip(aligns).map(|((cell, width), align)| {
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            if *align == Align::Left { format!("{cell}{padding}") } else { padding + cell }
        });
        text += padded.collect::<Vec<_>>().join("  ").trim_end();
        text.push('\n');
    }
    text
}
