//! Feeds made-up experiments to all that reads them. `scripts/fuzz` does it with coverage, and a seeded test without.
//!
//! | Module | Does |
//! |---|---|
//! | `case` | An experiment as pieces with no checksums or lengths to spoil, and those as one string of bytes. |
//! | `taken_apart`, `put_together` | From a directory to pieces, and back with every checksum right. |
//! | `seeds` | The sound experiments to start from. |
//! | `mutation` | Changes a number, some bytes or a piece. |
//! | `reading` | Asks for the tables, the exports, the viewer's page or the live views. |
//! | `ffi` | What libFuzzer calls. |

mod case;
#[allow(unsafe_code)]
mod ffi;
mod mutation;
mod put_together;
mod reading;
mod seeds;
mod taken_apart;

pub use case::Case;
pub use seeds::seeds;
