//! Where a job's time went. Each pass sums each process alone, and takes what it needs as arguments.
//!
//! | Module | Gives |
//! |---|---|
//! | `samples` | The [`Profile`]: sampled time by call stack, as the user thinks of it. |
//! | `calls` | Measured time in instrumented functions and regions. |
//! | `line_counts` | How often each source line ran. |
//! | `machine_code` | The instructions and loops that the samples landed in. |
//! | `device` | Constructs, kernels and transfers. |
//! | `heap`, `resources` | The heap, and I/O. |

pub mod calls;
pub mod device;
pub mod heap;
pub mod line_counts;
pub mod machine_code;
pub mod resources;
mod samples;

pub use samples::*;
