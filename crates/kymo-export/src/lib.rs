//! An experiment in other tools' formats, and under SQL. Nothing here prints, and no trace is ever whole in memory.
//!
//! | Module | Does |
//! |---|---|
//! | `perfetto`, `otf2`, `pprof`, `folded`, `parquet` | One format each. |
//! | `destination` | Builds an export beside its place, and moves it there once it is whole. |
//! | `raw`, `cell` | The tables of single events, which SQL and Parquet share. |
//! | `sql` | Loads what a query reads into SQLite, and lets it do nothing else. |
//! | `timeline` | Titles and times, for the two formats that have them. |
//! | `frames`, `pace` | Number the frames of stacks, and tell how far a pass over the tracks has come. |

mod cell;
mod destination;
pub mod folded;
mod frames;
pub mod otf2;
mod pace;
pub mod parquet;
pub mod perfetto;
pub mod pprof;
mod raw;
pub mod sql;
mod timeline;

pub use cell::Cell;
pub use destination::{Destination, Shape};
