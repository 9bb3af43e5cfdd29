//! What the black-box tests share.
//!
//! ```ignore
//! let scratch = Scratch::new();
//! let program = scratch.compile("gcc", "burn.c", &["-O2", "-g"]);
//! let profile = scratch.assert_unharmed(&[], &[&program, "0.3"]);
//! assert!(profile.table("functions").with("function", "work").sum("total_s") > 0.2);
//! ```

mod damage;
mod fixture;
mod help;
mod host;
mod instrumentation;
mod job;
mod mpi;
mod mpi_record;
mod nextest;
mod profile;
mod program_cache;
mod recorded;
mod repository;
mod sampler;
mod scratch;
mod stall;
mod terminal;
mod user;

pub use damage::DAMAGES;
pub use fixture::{APP, Fixture};
pub use host::Namespaces;
pub use instrumentation::assert_says_once;
pub use job::{Finished, Job, Run, wait_until};
pub use mpi::Mpi;
pub use mpi_record::MpiRecord;
pub use nextest::made_once_a_run;
pub use profile::{Profile, Row, Table, assert_near};
pub use program_cache::Compilation;
pub use recorded::fixture_directory;
pub use repository::{repository, rust_sources};
pub use sampler::with_each_sampler;
pub use scratch::{EXPERIMENT, KYMO, Scratch, program_source};
pub use stall::FULL_PIPE;
pub use terminal::Terminal;
pub use user::is_root;
