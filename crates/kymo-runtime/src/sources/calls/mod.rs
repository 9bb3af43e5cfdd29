//! Calls that the program reports itself. All but the blocks go on the shared stack of `regions`.
//!
//! | Module | Hooks |
//! |---|---|
//! | `functions`, `exclusions` | Those of `-finstrument-functions`, and the functions that the user leaves out |
//! | `api` | `kymo_region_begin` and `kymo_region_end` |
//! | `fort` | Those of classic Flang |
//! | `blocks` | Those of `-fsanitize-coverage=trace-pc` |

mod api;
mod blocks;
mod exclusions;
mod fort;
mod functions;

use core::ffi::CStr;

use super::Source;

pub struct Calls;

impl Source for Calls {
    fn profiler_symbols(&self) -> &'static [&'static str] {
        &["__cyg_profile_", "__fort_prof_"]
    }

    fn replacement(&self, name: &CStr, real: &dyn Fn() -> Option<u64>) -> Option<u64> {
        functions::replacement(name, real)
    }
}
