//! The counter directory, periodic capture, and the counter calls.

use crate::support::{Mpi, Run, Scratch, Table, assert_says_once};

fn program(scratch: &Scratch) -> String {
    scratch.compile_with_api("gcc", "counters/counters.c", &["-O1", "-pthread", "-Wall", "-Werror"])
}

fn values(table: &Table, name: &str) -> Vec<f64> {
    table.with("name", name).rows.iter().map(|row| row.number("value")).collect()
}

#[track_caller]
fn last(table: &Table, name: &str) -> f64 {
    *values(table, name).last().unwrap_or_else(|| panic!("no {name} in {table}"))
}

fn directory(scratch: &Scratch) -> Table {
    Table::parse(&scratch.kymo().args(["counters", "--format", "json"]).succeed())
}

#[test]
fn user_counters_are_exact_across_threads_and_a_child_counts_alone() {
    let scratch = Scratch::new();
    assert!(directory(&scratch).with("backend", "user").only().text("reason").contains("kymo_counter_new"));
    let counters =
        scratch.assert_unharmed(&["--counters", "Steps, residual"], &[&program(&scratch), "totals"]).table("counters");
    assert_eq!((last(&counters, "steps"), last(&counters, "residual")), (4e6, 0.25));
    assert!(values(&counters, "steps").contains(&7.0), "{counters}");
    assert_eq!((counters.with("backend", "user").rows.len(), counters.warnings.as_str()), (counters.rows.len(), ""));
    let listed = directory(&scratch);
    assert_eq!(
        (listed.named("steps").text("unit"), listed.named("steps").value("accumulates")),
        ("cells", &true.into())
    );
    assert_eq!(listed.named("residual").value("accumulates"), false);
}

#[test]
fn fortran_has_the_same_calls() {
    let scratch = Scratch::new();
    let program = scratch.compile_with_api("gfortran", "counters/counted.f90", &["-std=f2008"]);
    let counters = scratch.record(&[], &[&program]).table("counters");
    assert_eq!((last(&counters, "steps"), last(&counters, "residual")), (4e6, 0.25));
}

#[test]
fn counters_past_the_limit_are_reported() {
    let scratch = Scratch::new();
    let counters = scratch.record(&["--backends", "user"], &[&program(&scratch), "many"]).table("counters");
    assert_eq!((last(&counters, "c999"), values(&counters, "c1000")), (999.0, vec![]));
    assert_says_once(&counters, &["first 1000 counters"]);
}

#[test]
fn no_thread_sees_half_of_a_change() {
    let scratch = Scratch::new();
    scratch.record(&[], &[&program(&scratch), "races"]);
}

#[test]
fn a_refused_call_changes_nothing_and_is_explained() {
    let scratch = Scratch::new();
    let counters = scratch.record(&[], &[&program(&scratch), "refused"]).table("counters");
    assert!(last(&counters, "process.rss") > 0.0);
    assert_says_once(&counters, &["'process.rs'", "nearest are process.rss"]);
    assert_says_once(&counters, &["'perv'", "nearest are perf"]);
    assert_says_once(&counters, &["at least 1000 microseconds"]);
}

#[test]
fn timed_process_counters_are_the_programs_own_and_keep_their_period() {
    let scratch = Scratch::new();
    let counters = scratch.record(&["--period", "10 ms"], &[&program(&scratch), "resources"]).table("counters");
    assert!(last(&counters, "process.rss") >= f64::from(32 << 20) && last(&counters, "process.cpu_time") >= 0.099);
    for (name, bytes) in [("process.read_bytes", 32 << 20), ("process.written_bytes", 4 << 20)] {
        assert!((last(&counters, name) / f64::from(bytes) - 1.0).abs() < 0.005, "{}", last(&counters, name));
        assert!(values(&counters, name).is_sorted());
    }
    // A late capture is followed by one on time, so no two share a period.
    let times: Vec<f64> = counters.with("name", "process.rss").rows.iter().map(|row| row.number("time_s")).collect();
    let periods = times[times.len() - 1] / 0.01;
    assert!(times.len() >= 4 && (0.75 * periods..=periods + 2.0).contains(&(times.len() as f64)), "{times:?}");
}

#[test]
fn a_short_program_gets_its_totals_unless_the_period_is_0() {
    let scratch = Scratch::new();
    let counters = scratch.record(&[], &["true"]).table("counters");
    let listed = directory(&scratch).with("backend", "process");
    assert_eq!(counters.texts("name")[..listed.rows.len()], listed.texts("name"));
    for off in [["--period", "0"], ["-S", "off"], ["--paused", "--no-archive"]] {
        assert_eq!(scratch.record(&[&off[..], &["--force"]].concat(), &["true"]).table("counters").rows, []);
    }
}

#[test]
fn perf_counters_cover_every_thread_and_what_is_lacking_has_no_values() {
    let scratch = Scratch::new();
    let listed = directory(&scratch).with("backend", "perf");
    let counters = scratch.record(&[], &[&program(&scratch), "perf_threads"]).table("counters");
    for row in &listed.rows {
        let name = row.text("name");
        if row.is_null("reason") {
            assert!(last(&counters, name) >= if name == "perf.task_clock" { 0.235 } else { 1.0 }, "{counters}");
        } else {
            assert_eq!(values(&counters, name), [0.0; 0]);
            assert_says_once(&counters, &[name, row.text("reason")]);
        }
    }
}

#[test]
fn without_perf_events_the_backend_is_unavailable() {
    let scratch = Scratch::new();
    let refuse = [&scratch.compile("gcc", "refuse.c", &[]), "perf_event_open"];
    scratch.kymo_run_under(&refuse, &["-q", "--backends", "perf,mpi"], &["true"]).succeed();
    let counters = scratch.profile().table("counters");
    assert_eq!(counters.rows, []);
    assert_says_once(&counters, &["perf.cycles", "perf.task_clock", "could not be captured"]);
    assert_says_once(&counters, &["mpi counters could not be captured"]);
    assert_eq!(directory(&scratch).with("backend", "perf").with("available", true).rows, []);
}

#[test]
fn mpi_counters_total_each_ranks_traffic() {
    let scratch = Scratch::new();
    let program = scratch.compile(Mpi::OpenMpi.c_compiler(), "counters/exchange.c", &[]);
    let kymo = [crate::support::KYMO, "run", "-q", "-o", crate::support::EXPERIMENT, "--backends", "mpi", &program];
    Mpi::OpenMpi.mpirun(&scratch, 2).args(kymo).succeed();
    for rank in 0..2 {
        let counters = scratch.profile().table("counters").with("rank", rank);
        assert_eq!(last(&counters, "mpi.bytes"), 200_000.0);
        assert!((100.0..=103.0).contains(&last(&counters, "mpi.calls")), "{counters}");
    }
}

#[test]
fn bad_options_are_refused_with_the_nearest_names() {
    let scratch = Scratch::new();
    let cases: [(&[&str], &str); 7] = [
        (&["--counters", "process.rs"], "nearest are process.rss"),
        (&["--counters", "proces.rss"], "nearest are process.rss"),
        (&["--counters", "cycles"], "nearest are perf.cycles"),
        (&["--counters", "steps", "--backends", "process"], "no counter 'steps'"),
        (&["--backends", "process,prf"], "nearest are perf"),
        (&["--counters", " , "], "names nothing"),
        (&["--period", "999us"], "from 1ms"),
    ];
    for (options, words) in cases {
        let refused = scratch.kymo_run(options, &["true"]).finish();
        assert!(refused.status.code() == Some(125) && refused.stderr.contains(words), "{refused}");
    }
    let counters = scratch.record(&["--counters", "steps"], &["true"]).table("counters");
    assert_says_once(&counters, &["No process has made", "'steps'"]);
}
