//! `--top`, which the verbs that print tables share.

use std::num::NonZeroUsize;

/// Rows of a table in text, unless `--top` is given.
pub const TEXT_ROWS: usize = 40;

pub fn row_limit(text: &str) -> Result<usize, &'static str> {
    let rows = if text.trim().eq_ignore_ascii_case("all") { Ok(NonZeroUsize::MAX) } else { text.trim().parse() };
    rows.map(NonZeroUsize::get).map_err(|_| "give a number from 1 up, or `all`")
}
