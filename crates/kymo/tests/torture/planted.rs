//! The audit can fail.

use super::audit::Audit;
use super::trial::Trial;
use super::workshop::{Messages, Recipe, Workshop};
use crate::support::{EXPERIMENT, Run};

#[test]
fn a_planted_loss_or_surplus_of_any_kind_is_caught() {
    let workshop = Workshop::new();
    let mut trial = Trial::new(&workshop, 0, 0, true);
    trial.install(Recipe { source: "torture/cheat.c", flags: "", messages: Messages::Rounds, beside: None });
    let kymo = trial.kymo_run();
    let audit_of = |argument: &str| {
        trial.reset();
        trial.command(&kymo).args(["-q", "--force", "-o", EXPERIMENT, "./app", argument]).succeed();
        Audit::of(&trial.scratch)
    };
    let whole = audit_of("nothing");
    whole.assert_balanced(false);
    assert!(whole.entries.iter().all(|entry| entry.found > 0 && entry.found == entry.settled), "{whole}");

    let lossy = audit_of("lose_a_round");
    assert!(!lossy.is_balanced() && lossy.entries.iter().all(|entry| entry.found < entry.settled), "{lossy}");
    let padded = audit_of("invent_a_region");
    assert!(!padded.is_balanced() && padded.missing() == 0, "{padded}");
}
