//! `kymo diff`, on made-up runs whose seconds are exact.

use std::process::Command;

use crate::support::{Finished, Fixture, Run, Scratch, Table};
use kymo_format::stack::Frame;
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage, SyntheticMpi, ticks};

/// Each rank computes in two functions, and then sits in a barrier.
#[derive(Clone, Copy)]
struct Plan {
    ranks: u32,
    solve_s: f64,
    other_s: f64,
    barrier_s: f64,
    preempted_s: f64,
    is_killed: bool,
}

const USUAL: Plan = Plan { ranks: 1, solve_s: 0.6, other_s: 0.3, barrier_s: 0.1, preempted_s: 0.0, is_killed: false };

fn record(fixture: &Fixture, name: &str, plan: Plan) {
    let experiment = SyntheticExperiment::create(&fixture.scratch.join(name)).unwrap();
    let [solve, other] = ["main solve", "main kernel"].map(|names| fixture.stack(names));
    let (cpu_s, end_s) = (plan.solve_s + plan.other_s, plan.solve_s + plan.other_s + plan.barrier_s);
    for rank in 0..plan.ranks {
        let mut image: SyntheticImage = fixture.rank(rank, plan.ranks);
        image.busy(0, 0.0, plan.solve_s, &solve).busy(0, plan.solve_s, cpu_s, &other);
        let mut mpi = SyntheticMpi::init(&mut image, rank, plan.ranks, 10);
        let site = mpi.site("MPI_Barrier", Frame::default());
        mpi.call(site, ticks(cpu_s)..ticks(end_s), &[], &[]).finalize(ticks(end_s));
        drop(mpi);
        if !plan.is_killed {
            image.exit(end_s + plan.preempted_s, cpu_s, plan.preempted_s);
        }
        experiment.add(&image).unwrap();
    }
}

/// Records a run for each time of `solve`, and gives their names as one side.
fn side(fixture: &Fixture, prefix: &str, times_s: &[f64]) -> String {
    let names: Vec<String> = (0..times_s.len()).map(|number| format!("{prefix}{number}")).collect();
    names.iter().zip(times_s).for_each(|(name, &solve_s)| record(fixture, name, Plan { solve_s, ..USUAL }));
    names.join(",")
}

fn diff(scratch: &Scratch, line: &str) -> Command {
    let mut command = scratch.kymo();
    command.arg("diff").args(line.split(' '));
    command
}

fn rows(scratch: &Scratch, line: &str) -> Table {
    Table::parse(&diff(scratch, line).args(["--format", "json"]).succeed())
}

#[track_caller]
fn figures<const N: usize>(rows: &Table, table: &str, name: &str, columns: [&str; N]) -> [f64; N] {
    columns.map(|column| (rows.with("table", table).with("name", name).only().number(column) * 1e3).round() / 1e3)
}

#[track_caller]
fn assert_says(run: Finished, code: i32, words: &str) {
    assert!(run.status.code() == Some(code) && run.stderr.contains(words), "{run}");
}

#[test]
fn rows_are_seconds_so_what_did_not_change_stays_put() {
    let fixture = Fixture::new();
    record(&fixture, "old", USUAL);
    record(&fixture, "new,er", Plan { solve_s: 0.2, barrier_s: 0.15, ..USUAL });
    let (table, seconds) = (rows(&fixture.scratch, "old new,er"), ["old_s", "new_s", "delta_s"]);
    assert_eq!(
        (table.texts("name"), &*table.warnings),
        (vec!["wall", "cpu", "solve", "MPI_Barrier", "kernel", "main"], "")
    );
    assert_eq!(figures(&table, "job", "wall", seconds), [1.0, 0.65, -0.35]);
    assert_eq!(figures(&table, "functions", "kernel", seconds), [0.3, 0.3, 0.0]);
    assert_eq!(figures(&table, "mpi", "MPI_Barrier", seconds), [0.1, 0.15, 0.05]);
    assert!(table.rows.iter().all(|row| row.is_null("delta_low_s") && row.is_null("beyond_noise")), "{table}");
    let inclusive = rows(&fixture.scratch, "old new,er --inclusive --table Functions --top 1");
    assert_eq!((inclusive.rows.len(), figures(&inclusive, "functions", "main", seconds)), (1, [0.9, 0.5, -0.4]));
    assert!(diff(&fixture.scratch, "old new,er").succeed().stdout.contains("One run a side cannot tell"));
}

#[test]
fn the_gate_fails_only_on_a_change_above_both_the_limit_and_the_noise() {
    let fixture = Fixture::new();
    let old = side(&fixture, "old", &[0.58, 0.6, 0.62]);
    let slow = side(&fixture, "slow", &[0.73, 0.75, 0.77]);
    let noisy = side(&fixture, "noisy", &[0.5, 0.75, 1.0]);
    let gate = |line: String| diff(&fixture.scratch, &format!("{line} --fail-above")).arg("5 %").finish();
    // Both deviations are 0.02, so the interval is 2.776 × 0.02 × √(2/3) either way.
    let table = rows(&fixture.scratch, &format!("{old} {slow}"));
    assert_eq!(figures(&table, "job", "wall", ["delta_low_s", "delta_high_s"]), [0.105, 0.195]);
    assert_eq!(table.with("beyond_noise", true).texts("name"), ["wall", "cpu", "solve"]);

    assert_says(gate(format!("{old} {slow}")), 1, "Failed: the wall time changed by +0.150 ± 0.045 s (+15.0%)");
    assert_says(gate(format!("{old} slow1")), 1, "+0.150 ± 0.099 s");
    assert_says(gate("old1 slow1".into()), 1, "one run a side");
    assert_says(gate(format!("{old} {noisy}")), 0, "within the noise");
    assert_says(gate(format!("{old} {old}")), 0, "within the limit of 5%");
    assert_says(gate(format!("{slow} {old}")), 0, "-0.150");
    assert_says(gate(format!("{old} {slow} --row SOLVE")), 1, "solve changed by +0.150");
    assert_says(gate(format!("{old} {slow} --row mpi:mpi_barrier")), 0, "MPI_Barrier changed by");
    assert_says(diff(&fixture.scratch, "old1 slow1 --fail-above 15").finish(), 0, "within the limit of 15%");

    let mut unread = diff(&fixture.scratch, "old1 slow1 --fail-above 5%");
    assert_eq!(unread.stdout(std::io::pipe().unwrap().1).output().unwrap().status.code(), Some(1));
}

#[test]
fn a_few_samples_more_are_no_regression() {
    let fixture = Fixture::new();
    let [old, new] = [("old", 0.002), ("new", 0.004)].map(|(name, time_s)| side(&fixture, name, &[time_s; 2]));
    for sides in [format!("{old} {new}"), "old0 new0".into()] {
        assert_says(diff(&fixture.scratch, &format!("{sides} --fail-above 5 --row solve")).finish(), 0, "noise");
    }
}

#[test]
fn with_more_ranks_what_fails_to_scale_comes_first() {
    let fixture = Fixture::new();
    record(&fixture, "two", Plan { ranks: 2, ..USUAL });
    record(&fixture, "four", Plan { ranks: 4, solve_s: 0.3, barrier_s: 0.05, ..USUAL });
    let (strong, scaling) = (rows(&fixture.scratch, "two four"), ["ideal_s", "excess_s", "efficiency"]);
    assert_eq!(strong.texts("name")[..3], ["wall", "cpu", "kernel"]);
    assert_eq!(figures(&strong, "job", "wall", scaling), [0.5, 0.15, 0.769]);
    assert_eq!(figures(&strong, "functions", "kernel", scaling), [0.6, 0.6, 0.5]);
    assert_eq!(figures(&strong, "functions", "solve", scaling), [1.2, 0.0, 1.0]);
    let weak = rows(&fixture.scratch, "two four --weak");
    assert_eq!(figures(&weak, "functions", "kernel", scaling), [1.2, 0.0, 1.0]);
    assert!(diff(&fixture.scratch, "two four").succeed().stdout.contains("+0.600         50%  kernel"));
    assert_says(diff(&fixture.scratch, "two,four two").finish(), 2, "have 2 and 4 ranks");
}

#[test]
fn what_spoils_a_comparison_is_said_and_bad_input_is_refused() {
    let fixture = Fixture::new();
    record(&fixture, "old", USUAL);
    record(&fixture, "busy", Plan { preempted_s: 0.3, ..USUAL });
    record(&fixture, "killed", Plan { is_killed: true, ..USUAL });
    for (line, code, words) in [
        ("old busy", 0, "load differed, so wall times may mislead: threads waited for a core 25% of the time in busy"),
        ("old busy --fail-above 5", 1, "the wall time changed by +0.300"),
        ("old busy --fail-above 5 --row cpu", 0, "the cpu time changed by +0.000"),
        ("old killed", 0, "killed has no recorded end"),
        ("old killed --fail-above 5", 2, "cannot judge"),
        ("old,./old, old", 0, "./old is named twice"),
        ("old ,", 2, "names no experiment"),
        ("old old,gone", 2, "gone"),
        ("old old --fail-above -5", 2, "a percentage"),
        ("old old --row solve", 2, "--fail-above"),
        ("old old --fail-above 5 --row solv", 2, "the nearest are solve"),
        ("old old --between start nowhere", 2, "in old: no mark is labelled 'nowhere'"),
    ] {
        assert_says(diff(&fixture.scratch, line).finish(), code, words);
    }
}

#[test]
fn real_runs_give_the_reports_seconds_and_what_was_not_recorded_is_unknown() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "burn.c", &["-g", "-finstrument-functions"]);
    scratch.kymo().args(["run", "-q", "-o", "old", "--rate", "0", "true"]).succeed();
    let profile = scratch.record(&["--budget", "off"], &[&program, "0.1"]);
    let table = rows(&scratch, "old exp --inclusive").with("name", "work");
    let reported = [("functions", "function"), ("regions", "name")].map(|(name, key)| {
        assert!(table.with("table", name).only().is_null("old_s"), "{table}");
        profile.table(name).with(key, "work").only().number("total_s")
    });
    assert_eq!(["functions", "regions"].map(|name| table.with("table", name).only().number("new_s")), reported);
    assert_says(diff(&scratch, "old exp --fail-above 5 --row work").finish(), 2, "2 rows are called 'work'");
    assert_says(diff(&scratch, "old exp --fail-above 5 --row regions:work").finish(), 2, "not timed in every run");
}
