//! Time steps, found from what repeats on a few *reference* threads.
//!
//! | Module | Does |
//! |---|---|
//! | `sequence`, `sequences` | Give MPI calls, parallel regions and user regions one form. |
//! | `period` | Finds the main loop of one sequence, and cuts it into `stretch`es. |
//! | `found` | Chooses the references, and among their loops. |
//! | `rows`, `waiting` | The selected steps, and a consumer: who waited in each, and for whom. |
//! | `slow`, `cause` | Which steps take longer than the rest, and what they do that the rest do not. |
//!
//! Steps are timed on their reference's own clock, as `--from` is, so finding them needs no matching.

mod cause;
mod found;
mod period;
mod rows;
mod sequence;
mod sequences;
mod slow;
mod stretch;
mod waiting;

pub use cause::{Cause, Culprit, Excess};
pub use found::{NoSteps, Steps};
pub use period::LEAST_STEPS;
pub use slow::{Pattern, SlowSteps};
pub use stretch::{Stretch, Timing};
pub use waiting::{StepWait, StepWaits};
