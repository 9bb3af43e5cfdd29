//! What kymo says is slow in real programs, and what it predicts of a change.

mod alone;
mod first_screen;
mod ranks;
mod threads;

use crate::support::{EXPERIMENT, Profile, Run, Scratch, Table, assert_near};

fn whatif(scratch: &Scratch, changes: &[&str]) -> Table {
    Table::parse(&scratch.kymo().args(["whatif", EXPERIMENT, "--format", "json"]).args(changes).succeed())
}

/// The tolerance is a share of the run.
#[track_caller]
fn assert_gains(scratch: &Scratch, changes: &[&str], expected_s: f64) {
    let table = whatif(scratch, changes);
    let (gain_s, measured_s) = (table.sum("gain_s"), table.sum("measured_s"));
    assert_near(
        measured_s - gain_s,
        measured_s - expected_s,
        0.08 * measured_s / (measured_s - expected_s),
        format!("{changes:?}\n{table}"),
    );
}

/// The findings that are no warnings, and take at least a tenth of the run.
fn faults(profile: &Profile) -> Table {
    let wall_s = profile.table("processes").rows.iter().map(|row| row.number("wall_s")).fold(0.0, f64::max);
    let is_large = |row: &crate::support::Row, column| !row.is_null(column) && row.number(column) >= wall_s / 10.0;
    profile.table("findings").filter(|row| is_large(row, "gain_s") || is_large(row, "concerns_s"))
}

/// Checks that there is one such finding, and gives its text and advice.
#[track_caller]
fn only_fault(profile: &Profile, kind: &str, function: &str, gain_s: Option<f64>) -> String {
    let faults = faults(profile);
    let only = faults.only();
    assert_eq!([only.text("kind"), only.text("function")], [kind, function], "{faults}");
    assert!(!only.is_null("file") && !only.is_null("line"), "{faults}");
    if let Some(gain_s) = gain_s {
        assert_near(only.number("gain_s"), gain_s, 0.25, &faults);
    }
    format!("{} {}", only.text("text"), only.text("advice"))
}
