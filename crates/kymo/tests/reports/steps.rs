//! The time steps of real programs: the table, `--step`, and the finding about slow ones.

use crate::support::{EXPERIMENT, KYMO, Mpi, Profile, Run, Scratch, Table, assert_near, program_source};

fn record<'a>(scratch: &'a Scratch, mpi: Mpi, ranks: u32, options: &[&str], words: [&str; 2]) -> Profile<'a> {
    let program = scratch.compile(mpi.c_compiler(), "steps/ring.c", &["-O2", "-g"]);
    let mut launcher = mpi.mpirun(scratch, ranks);
    let run =
        launcher.args([KYMO, "run", "-q", "--force", "-o", EXPERIMENT]).args(options).arg(program).args(words).finish();
    assert_eq!(run.status.success(), words[0] != "killed", "{run}");
    scratch.profile()
}

/// The table, which must number exactly `count` steps, and what is said beside it.
#[track_caller]
fn steps_of(profile: &Profile, count: u64) -> (Table, String) {
    let report = profile.report(&["--table", "steps", "--format", "json"]);
    let table = Table::parse(&report);
    let numbers = table.rows.iter().map(|row| row.number("step") as u64);
    assert!(numbers.eq(1..=count), "{} rows, and not {count}: {}", table.rows.len(), report.stderr);
    (table, report.stderr)
}

#[test]
fn the_loop_around_a_solver_is_found_on_each_mpi_and_on_one_rank() {
    for (mpi, ranks) in [(Mpi::OpenMpi, 2), (Mpi::Mpich, 2), (Mpi::OpenMpi, 1)] {
        let scratch = Scratch::new();
        let profile = record(&scratch, mpi, ranks, &["--budget", "off"], ["solver", "30"]);
        let (_, said) = steps_of(&profile, 30);
        assert!(said.contains("There are 30 steps, marked by MPI_Allreduce from choose_time_step (ring.c:"), "{said}");

        // Step 5 has 3 + 25 % 7 iterations, and step 6 has 3 + 36 % 7.
        let calls = profile.table_with("mpi", &["--step", "5 - 6", "--rank", "0"]);
        assert_eq!(calls.containing("site", "dot_product").sum("calls"), 11.0, "{calls}");
    }
}

#[test]
fn a_master_that_receives_from_each_worker_does_not_set_the_count() {
    let scratch = Scratch::new();
    steps_of(&record(&scratch, Mpi::OpenMpi, 4, &[], ["master", "25"]), 25);
}

#[test]
fn a_thinned_a_paused_and_a_killed_job_keep_their_numbers() {
    let scratch = Scratch::new();
    let thinned = record(&scratch, Mpi::OpenMpi, 1, &["--max-size", "128KiB"], ["hot", "90000"]);
    let last = Table::parse(&thinned.report(&["--table", "steps", "--step", "89001-90000", "--format", "json"]));
    assert_eq!(last.rows.len(), 1000);
    assert!(last.rows.iter().any(|row| *row.value("estimated") == true && row.is_null("wait_s")), "{last}");
    let past = scratch.kymo().args(["report", EXPERIMENT, "--step", "90001"]).finish();
    assert!(past.stderr.contains("choose from 1-90000"), "{past}");

    let (paused, said) = steps_of(&record(&scratch, Mpi::OpenMpi, 2, &[], ["paused", "40"]), 40);
    assert!(paused.rows[11..25].iter().all(|row| *row.value("estimated") == true), "{paused}");
    assert!(!said.contains("leave out"), "{said}");

    steps_of(&record(&scratch, Mpi::OpenMpi, 1, &[], ["killed", "20"]), 20);
}

#[test]
fn parallel_regions_barriers_user_regions_and_hooks_each_mark_steps() {
    let scratch = Scratch::new();
    let record = |program: &str, scenario: &str| {
        let mut run = scratch.kymo_run(&["-q", "--force", "--budget", "off"], &[program, scenario]);
        run.env("OMP_WAIT_POLICY", "passive").succeed();
        scratch.profile()
    };
    let program = scratch.compile_with_api("gcc", "steps/threads.c", &["-O2", "-g", "-fopenmp"]);
    for (scenario, marker) in [
        ("regions", "by the parallel region in regions (threads.c:"),
        ("barriers", "by the barriers of the parallel region in barriers"),
        ("annotated", "by the region 'advance"),
    ] {
        let (table, said) = steps_of(&record(&program, scenario), 40);
        assert!(said.contains(marker) && !said.contains('\u{1b}'), "{said}");
        assert!(table.rows.iter().all(|row| row.is_null("wait_s") && row.is_null("late_rank")), "{table}");
    }
    assert!(steps_of(&record(&program, "plain"), 0).1.contains("no period can be found without"));

    let flags = ["-O2", "-g", "-fopenmp", "-finstrument-functions"];
    let hooked = scratch.compile_with_api("gcc", "steps/threads.c", &flags);
    assert!(steps_of(&record(&hooked, "plain"), 40).1.contains("by the call of advance"));
}

#[test]
fn lammps_has_the_steps_that_its_input_asks_for() {
    let scratch = Scratch::new();
    let mut launcher = Mpi::OpenMpi.mpirun(&scratch, 2);
    launcher.env("OMP_NUM_THREADS", "1").args([KYMO, "run", "-q", "-o", EXPERIMENT, "--", "lmp", "-log", "none"]);
    launcher.args(["-in", "/usr/share/lammps/examples/melt/in.melt"]).succeed();
    let profile = scratch.profile();
    steps_of(&profile, 250);
    let exchanges = |steps| {
        profile.table_with("mpi", &["--step", steps, "--rank", "0"]).containing("site", "exchange").sum("calls")
    };
    assert!(exchanges("21-39") == 0.0 && exchanges("40") > 0.0, "it finds neighbours in every 20th step");
}

#[test]
fn timed_quantum_espresso_has_a_step_for_each_iteration_that_it_prints() {
    let scratch = Scratch::new();
    let mut launcher = Mpi::OpenMpi.mpirun(&scratch, 2);
    launcher.env("OMP_NUM_THREADS", "1").env("OPENBLAS_NUM_THREADS", "1");
    launcher.args([KYMO, "run", "-q", "-o", EXPERIMENT, "--", "pw.x", "-in", &program_source("silicon_carbide.in")]);
    let iterations = launcher.succeed().stdout.matches("iteration #").count();
    steps_of(&scratch.profile(), iterations as u64);
}

#[test]
fn every_verb_takes_steps_and_says_what_is_wrong_with_them() {
    let scratch = Scratch::new();
    let profile = record(&scratch, Mpi::OpenMpi, 2, &[], ["solver", "12"]);
    let kymo = |line: &str| scratch.kymo().args(line.split(' ')).finish();
    let some = profile.table_with("steps", &["--step", "3..5", "--rank", "1"]);
    let starts = |table: &Table| Vec::from_iter(table.rows.iter().map(|it| (it.number("step"), it.number("start_s"))));
    assert_eq!(starts(&some), starts(&profile.table("steps"))[2..5]);

    let query = scratch.kymo().args(["sql", EXPERIMENT, "select sum(step) from steps", "--step", "3:5"]).succeed();
    assert_eq!(query.stdout.split_whitespace().last(), Some("12"), "{query}");
    for verb in ["report exp", "analyze exp", "export exp --to folded -o -", "view exp --force -o page.html"] {
        let (good, bad) = (kymo(&format!("{verb} --step 12")), kymo(&format!("{verb} --step 12-13")));
        assert!(good.status.success(), "{good}");
        assert!(!bad.status.success() && bad.stderr.contains("past the last step; choose from 1-12"), "{bad}");
    }
    for (options, words) in [
        ("--step 0", "steps count from 1"),
        ("--step 5-3", "as in 3-5"),
        ("--step 3,5", "one step or one range"),
        ("--step 3 --from 1s", "cannot be used with"),
        ("--step 3 --to 1s", "cannot be used with"),
        ("--step 3 --between start end", "cannot be used with"),
    ] {
        let refused = kymo(&format!("report exp {options}"));
        assert!(!refused.status.success() && refused.stderr.contains(words), "{refused}");
    }

    let (_, said) = steps_of(&record(&scratch, Mpi::OpenMpi, 2, &[], ["no_loop", "0"]), 0);
    assert!(said.contains("The steps table is empty: no period was found"), "{said}");
    let refused = kymo("report exp --step 1");
    assert!(!refused.status.success() && refused.stderr.contains("no period was found"), "{refused}");
}

#[test]
fn timed_a_slow_phase_of_one_rank_is_named_alike_by_a_cluster() {
    let scratch = Scratch::new();
    let profile = record(&scratch, Mpi::OpenMpi, 2, &[], ["slow_phase", "50"]);
    let findings = profile.table("findings").filter(|row| row.text("text").contains("Steps 21 to 30 take"));
    let finding = findings.only();
    assert_eq!(["ranks", "function"].map(|column| finding.text(column)), ["1", "relax"], "{findings}");
    assert!(finding.text("file").ends_with("ring.c") && finding.text("kind") == "straggler", "{findings}");

    let slow = profile.table_with("steps", &["--step", "21-30"]);
    assert_eq!(slow.with("late_rank", 1).rows.len(), 10, "{slow}");
    assert_near(slow.sum("wait_s"), profile.table_with("waits", &["--step", "21-30"]).sum("wait_s"), 1e-3, "waits");
    assert_near(
        profile.table_with("functions", &["--step", "21-30"]).with("function", "relax").sum("total_s"),
        1.05,
        0.15,
        "relax",
    );

    let answers = || ["steps", "findings"].map(|table| profile.report(&["--table", table, "--step", "2-49"]).stdout);
    let alone = answers();
    Mpi::OpenMpi.mpirun(&scratch, 3).args([KYMO, "analyze", EXPERIMENT, "--step", "2-49"]).succeed();
    assert_eq!(answers(), alone);
}

#[test]
fn timed_a_checkpoint_in_every_tenth_step_is_named_though_it_only_sleeps() {
    let scratch = Scratch::new();
    let profile = record(&scratch, Mpi::OpenMpi, 1, &[], ["checkpoints", "75"]);
    let findings = profile.table("findings").with("function", "write_checkpoint");
    assert!(findings.only().text("text").contains("Every 10th step, from step 10, takes"), "{findings}");
}
