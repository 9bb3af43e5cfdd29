//! Under a size limit every part of a run stays represented, and counts stay exact.

use serde_json::Value;

use crate::support::{EXPERIMENT, KYMO, Mpi, Profile, Run, Scratch, assert_near};

const LIMIT: [&str; 2] = ["--max-size", "128KiB"];

#[track_caller]
fn assert_within_limit(scratch: &Scratch) {
    let streams = ["find", EXPERIMENT, "-name", "*.stream", "-size"];
    assert_ne!(scratch.command_line(&streams).arg("+32k").succeed().stdout, "");
    assert_eq!(scratch.command_line(&streams).arg("+128k").succeed().stdout, "");
}

/// Gives what each rank measured of itself.
fn record_two_acts(scratch: &Scratch, options: &[&str]) -> Vec<Value> {
    let program = scratch.compile(Mpi::OpenMpi.c_compiler(), "mpi/two_acts.c", &["-O2", "-g"]);
    let mut command = Mpi::OpenMpi.mpirun(scratch, 2);
    command.args([KYMO, "run", "-q", "-o", EXPERIMENT]).args(options).args([&program, "30000", "70000"]);
    let mut ranks: Vec<Value> = command.succeed().stdout.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    ranks.sort_by_key(|it| it["rank"].as_u64());
    ranks
}

#[track_caller]
fn assert_counts_are_exact(profile: &Profile) {
    let calls = profile.table("mpi");
    for call in ["MPI_Irecv", "MPI_Isend", "MPI_Waitall"] {
        assert_eq!(calls.with("call", call).sum("calls"), 200_000.0, "{calls}");
    }
    let messages = profile.table("messages").with("kind", "p2p");
    assert_eq!((messages.sum("count"), messages.sum("bytes")), (200_000.0, 1_600_000.0), "{messages}");
}

#[test]
fn timed_a_late_phase_keeps_its_seconds_its_waits_and_its_straggler() {
    let scratch = Scratch::new();
    let (truth, profile) = (record_two_acts(&scratch, &LIMIT), scratch.profile());
    assert_within_limit(&scratch);
    assert_counts_are_exact(&profile);
    let functions = profile.table_with("functions", &["--rank", "0"]);
    for act in ["even_act", "uneven_act"] {
        assert_near(functions.with("function", act).sum("total_s"), truth[0][act].as_f64().unwrap(), 0.1, &functions);
    }

    let waits = profile.table("waits").with("rank", 1).with("call", "MPI_Waitall");
    // Not the difference of the two ranks' work: a rank that is interrupted waits that much less.
    let waited_s = truth[1]["uneven_wait"].as_f64().unwrap();
    // The act's seconds include its looks at the clock, whose share depends on the processor.
    let [own_s, clock_s] = ["uneven_act", "seconds_on"].map(|it| waits.with("cause_function", it).sum("wait_s"));
    assert_near(own_s + clock_s, waited_s, 0.1, &waits);
    let act = functions.with("function", "uneven_act");
    assert_near(own_s, waited_s * act.sum("self_s") / act.sum("total_s"), 0.15, &waits);
    assert_eq!(waits.with("estimated", false).rows, [], "{waits}");
    let calls = profile.table_with("mpi", &["--rank", "1"]).with("call", "MPI_Waitall").with("estimated", true);
    assert_near(calls.only().number("time_s"), truth[1]["MPI_Waitall"].as_f64().unwrap(), 0.1, &calls);

    let findings = profile.table("findings").filter(|row| !row.is_null("gain_s"));
    let first = ["kind", "ranks", "function"].map(|column| findings.rows[0].text(column));
    assert_eq!(first, ["straggler", "0", "uneven_act"], "{findings}");

    let query = "select max(end_s) - min(start_s) as seconds from spans where kind = 'sparse' and name like '%MPI%'";
    let sparse = scratch.kymo().args(["sql", EXPERIMENT, query, "--format", "json"]).succeed();
    let sparse_s = serde_json::from_str::<Value>(&sparse.stdout).unwrap()[0]["seconds"].as_f64();
    assert!(sparse_s > truth[0]["uneven_act"].as_f64(), "{sparse}");
}

#[test]
fn timed_two_ranks_are_sampled_at_different_periods_so_that_they_cannot_stay_in_step() {
    let scratch = Scratch::new();
    record_two_acts(&scratch, &["--rate", "500"]);
    let query = "select min(weight_s) as period_s from samples where thread = 0 group by rank order by rank";
    let periods = scratch.kymo().args(["sql", EXPERIMENT, query, "--format", "json"]).succeed();
    let period_s = |rank: usize| serde_json::from_str::<Value>(&periods.stdout).unwrap()[rank]["period_s"].as_f64();
    assert_eq!([period_s(0), period_s(1)], [Some(0.002), Some(0.001969443)], "{periods}");
}

#[test]
fn timed_a_limit_far_too_small_keeps_the_counts_and_says_what_it_lacks() {
    let scratch = Scratch::new();
    record_two_acts(&scratch, &["--max-size", "1KiB"]);
    assert_counts_are_exact(&scratch.profile());
    let waits = scratch.profile().table("waits");
    assert!(waits.warnings.contains("were only counted") && waits.warnings.contains("--max-size"), "{waits}");
}

#[test]
fn timed_deep_stacks_that_never_repeat_keep_their_seconds() {
    let scratch = Scratch::new();
    std::fs::write(scratch.join("go"), "").unwrap();
    let program = scratch.compile("gcc", "two_phases.c", &["-O2", "-g"]);
    let profile = scratch.record(&LIMIT, &[&program, "1", "2"]);
    assert_within_limit(&scratch);
    profile.assert_burned("first_phase", 1.0);
    profile.assert_burned("second_phase", 2.0);
}

#[test]
fn timed_regions_keep_their_times_and_marks_and_counters_go_on_to_the_end() {
    let scratch = Scratch::new();
    let program = scratch.compile_with_api("gcc", "api/many_steps.c", &["-O2", "-g"]);
    let run = scratch.kymo_run(&[&LIMIT[..], &["-q", "--period", "1ms"]].concat(), &[&program, "30000"]).succeed();
    let (truth, profile): (Value, _) = (serde_json::from_str(&run.stdout).unwrap(), scratch.profile());
    assert_within_limit(&scratch);

    let regions = profile.table("regions");
    let [whole, step, refine] = ["run", "step", "refine"].map(|name| regions.with("name", name).only().clone());
    assert_eq!([&whole, &step, &refine].map(|it| it.number("calls")), [1.0, 30_000.0, 60_000.0], "{regions}");
    assert_near(step.number("self_s"), truth["step"].as_f64().unwrap(), 0.1, &regions);
    assert_near(refine.number("total_s"), truth["refine"].as_f64().unwrap(), 0.1, &regions);
    assert_near(regions.sum("self_s"), whole.number("total_s"), 1e-6, &regions);
    assert!(regions.warnings.contains("added to its totals and not stored"), "{regions}");
    let late = profile.table_with("regions", &["--from", "1s"]);
    assert!(late.with("name", "step").only().is_null("total_s"), "{late}");

    for table in [profile.table("marks").with("label", "stepped"), profile.table("counters")] {
        let is_in_second_half = |time_s| (0.5..0.97).contains(&(time_s / whole.number("total_s")));
        assert!(table.rows.iter().any(|row| is_in_second_half(row.number("time_s"))), "{table}");
    }
}

#[test]
fn timed_only_an_automatic_rate_falls_to_keep_the_budget() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "burn.c", &["-O2", "-g"]);
    let [automatic, fixed] = ["Auto", "499"].map(|rate| {
        let profile = scratch.record(&["--force", "--budget", "0.01", "--rate", rate], &[&program, "1.5"]);
        profile.assert_burned("work", 1.5);
        profile.table("processes").sum("samples")
    });
    assert!(automatic < fixed / 2.0, "{automatic} and {fixed} samples");
}
