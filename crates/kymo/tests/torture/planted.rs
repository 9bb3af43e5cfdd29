//! The audit can fail.

use super::audit::Audit;
use super::builder::{MpiSource, ProgramBuilder, ProgramSpec};
use super::trial::Trial;
use crate::support::{EXPERIMENT, Run};

#[test]
fn a_planted_loss_or_surplus_of_any_kind_is_caught() {
    let builder = ProgramBuilder::new();
    let mut trial = Trial::new(&builder, 0, 0, true);
    trial.install(ProgramSpec {
        source: "torture/cheat.c",
        flags: "",
        mpi_source: MpiSource::Rounds,
        extra_source: None,
    });
    let kymo = trial.kymo_run();
    let audit_of = |argument: &str| {
        trial.reset();
        trial.command(&kymo).args(["-q", "--force", "-o", EXPERIMENT, "./app", argument]).succeed();
        Audit::of(&trial.scratch)
    };
    let whole = audit_of("nothing");
    whole.assert_consistent(false);
    assert!(whole.counts.iter().all(|count| count.found > 0 && count.found == count.settled), "{whole}");

    let lossy = audit_of("lose_a_round");
    assert!(!lossy.is_consistent() && lossy.counts.iter().all(|count| count.found < count.settled), "{lossy}");
    let padded = audit_of("invent_a_region");
    assert!(!padded.is_consistent() && padded.missing() == 0, "{padded}");
}
