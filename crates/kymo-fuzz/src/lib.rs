//! Feeds made-up experiments to all that reads them. `scripts/fuzz` does it with coverage, and a seeded test without.
//!
//! | Module | Does |
//! |---|---|
//! | `case` | An experiment as pieces with no checksums or lengths to spoil, and those as one string of bytes. |
//! | `from_files`, `to_files` | From a directory to pieces, and back with every checksum right. |
//! | `rank_files` | Finishes a launch, and changes its index and its list of members behind right checksums. |
//! | `seeds` | The sound experiments to start from. |
//! | `mutation` | Changes a number, some bytes or a piece. |
//! | `reading` | Asks for the tables, the exports, the viewer's page or the live views. |
//! | `ffi` | What libFuzzer calls. |

mod case;
#[allow(unsafe_code)]
mod ffi;
mod from_files;
mod mutation;
mod rank_files;
mod reading;
mod seeds;
mod to_files;

pub use case::Case;
pub use seeds::seeds;
