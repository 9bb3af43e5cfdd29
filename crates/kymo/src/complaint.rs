//! How every warning and error is told.

use std::fmt::Display;
use std::io::{self, Write};

use crate::{progress, render};

/// One line on standard error, in one write so that ranks do not interleave. A closed stream is no reason to panic.
pub fn complain(message: impl Display) {
    let line = format!("kymo: {}\n", render::printable(&message.to_string()));
    progress::make_way(|| drop(io::stderr().write_all(line.as_bytes())));
}
