//! The machine code that the samples landed in. `docs/loops.md` gives the method.
//!
//! | Module | Job |
//! |---|---|
//! | `decoded` | Holds decoded functions, and names their loops. |
//! | `hot_code` | Chooses the hottest functions, and finds the instruction that each sample is due to. |
//! | `mix` | Sums samples by the kind of their instruction, and by loop. |

mod decoded;
mod hot_code;
mod mix;

pub use decoded::{DecodedFunctions, InstructionId, LoopId, own_site};
pub use hot_code::{HotCode, HotStack, Hottest};
pub use mix::Mix;
