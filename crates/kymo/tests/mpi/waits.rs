//! Faults planted in real MPI programs, and what kymo says of them.

use crate::support::{KYMO, Mpi, Profile, Run, Scratch, Table, assert_near};

/// Gives the experiment, and what the program printed.
fn record<'a>(scratch: &'a Scratch, mpi: Mpi, ranks: u32, name: &str, program: &[&str]) -> (Profile<'a>, String) {
    let run = mpi.mpirun(scratch, ranks).args([KYMO, "run", "-q", "-o", name, "--"]).args(program).succeed();
    (scratch.profile_at(name), run.stdout)
}

fn findings(profile: &Profile, kind: &str) -> Table {
    profile.table("findings").with("kind", kind)
}

#[test]
fn timed_a_chain_of_waits_leads_to_the_line_with_too_much_work() {
    for mpi in Mpi::ALL {
        let scratch = Scratch::new();
        let program = scratch.compile(mpi.c_compiler(), "imbalance.c", &["-O2", "-g"]);
        let (profile, _) = record(&scratch, mpi, 3, "exp", &[&program, "burn", "8", "60", "2", "2"]);
        let (waits, calls) = (profile.table("waits"), profile.table("mpi"));
        assert_near(waits.sum("wait_s"), calls.sum("wait_s"), 1e-6, "the two tables");

        let last = waits.with("rank", 2).with("kind", "late_sender");
        let on_cpu = last.filter(|row| row.value("cause_function") != "[blocked]");
        let solve = last.with("cause_rank", 0).with("cause_site", "solve (imbalance.c:9)");
        assert!(solve.sum("wait_s") > 0.7 * on_cpu.sum("wait_s"), "{}", profile.report(&["--table", "waits"]));
        assert_near(
            profile.table("critical_path").with("rank", 0).with("function", "solve").sum("time_s"),
            0.48,
            0.3,
            "solve",
        );

        let summary = profile.report(&[]).stdout;
        for words in ["Rank 0 is the straggler", "solve", "Messages   0→1  8, 32 B", "--table waits"] {
            assert!(summary.contains(words), "{summary}");
        }
        assert!(summary.lines().count() <= 24, "{summary}");
    }
}

#[test]
fn timed_even_work_gains_what_was_predicted_and_ends_the_finding() {
    let (scratch, mpi) = (Scratch::new(), Mpi::OpenMpi);
    let program = scratch.compile(mpi.c_compiler(), "imbalance.c", &["-O2", "-g"]);
    let (uneven, before_s) = record(&scratch, mpi, 2, "uneven", &[&program, "burn", "3", "100", "900"]);
    let (even, after_s) = record(&scratch, mpi, 2, "even", &[&program, "burn", "3", "500", "500"]);
    let [before_s, after_s] = [before_s, after_s].map(|printed| printed.trim().parse::<f64>().unwrap());

    let stragglers = findings(&uneven, "straggler");
    let text = stragglers.only().text("text");
    assert_eq!(["ranks", "function"].map(|column| stragglers.only().text(column)), ["1", "solve"], "{text}");
    assert_near(before_s - after_s, stragglers.only().number("gain_s"), 0.2, text);
    assert_eq!(findings(&even, "straggler").texts("text"), [""; 0]);
    assert_near(uneven.table("efficiency").with("metric", "load_balance").sum("value"), 5.0 / 9.0, 0.1, "balance");
}

#[test]
fn timed_one_ranks_sleep_is_priced_as_removed() {
    let (scratch, mpi) = (Scratch::new(), Mpi::OpenMpi);
    let program = scratch.compile(mpi.c_compiler(), "imbalance.c", &["-O2", "-g"]);
    let (profile, _) = record(&scratch, mpi, 2, "exp", &[&program, "sleep", "3", "0", "400"]);
    let stragglers = findings(&profile, "straggler");
    let (only, place) = (stragglers.only(), "blocked in usleep from main (imbalance.c:25)");
    assert!(only.text("text").contains(place) && only.text("advice").starts_with("Sleep less"), "{stragglers}");
    assert_near(only.number("gain_s"), 1.2, 0.1, &stragglers);
}

#[test]
fn timed_even_work_on_too_few_cores_has_no_straggler() {
    let (scratch, mpi) = (Scratch::new(), Mpi::OpenMpi);
    let program = scratch.compile(mpi.c_compiler(), "imbalance.c", &["-O2", "-g"]);
    let (profile, _) = record(&scratch, mpi, 5, "exp", &[&program, "burn", "15", "20", "20", "20", "20", "20"]);
    assert!(profile.table("waits").sum("wait_s") > 0.0);
    assert_eq!(findings(&profile, "straggler").texts("text"), [""; 0]);
}

#[test]
fn timed_the_cost_of_recording_a_call_is_kymos_and_comes_first_where_it_is_large() {
    let (scratch, mpi) = (Scratch::new(), Mpi::Mpich);
    let program = scratch.compile(mpi.c_compiler(), "cheap_mpi_calls.c", &["-O2", "-g"]);
    mpi.mpirun(&scratch, 1).args([KYMO, "run", "-q", "-o", "exp", "--budget", "off", &program]).succeed();
    let (profile, functions) = (scratch.profile(), scratch.profile().table("functions"));
    let [caller, kymo] = ["send_nowhere", "[kymo]"].map(|name| functions.with("function", name).sum("total_s"));
    assert!(
        kymo > 0.6 * caller && functions.with("function", "send_nowhere").sum("self_s") < 0.2 * caller,
        "{functions}"
    );
    let overhead_s = profile.table("processes").sum("overhead_s");
    assert!((kymo..1.3 * caller).contains(&overhead_s), "{overhead_s}, {functions}");

    let findings = profile.table("findings");
    let first = &findings.rows[0];
    assert!(first.text("kind") == "profiling_cost" && first.text("advice").contains("--budget"), "{findings}");
    let summary = profile.report(&[]).stdout;
    assert!(summary.lines().nth(3).unwrap().starts_with("! kymo itself took"), "{summary}");
}

#[test]
fn timed_tiny_messages_are_a_finding_until_they_are_batched() {
    let (scratch, mpi) = (Scratch::new(), Mpi::OpenMpi);
    let program = scratch.compile(mpi.c_compiler(), "tiny_messages.c", &["-O2", "-g"]);
    mpi.mpirun(&scratch, 2).args([KYMO, "run", "-q", "-o", "single", "--budget", "off", &program, "1"]).succeed();
    let single = scratch.profile_at("single");
    let found = findings(&single, "tiny_messages");
    assert!(found.only().text("text").starts_with("600000 tiny messages, of 8 bytes"));
    assert!(found.only().text("file").ends_with("/tiny_messages.c") && !found.only().is_null("line"), "{found}");
    let calls = single.table("mpi").with("calls", 600_000);
    let least_s = calls.rows.iter().map(|row| row.number("time_s") - row.number("wait_s")).fold(f64::MAX, f64::min);
    let (gain_s, overhead_s) = (found.only().number("gain_s"), single.table("processes").sum("overhead_s"));
    assert!(
        (least_s - overhead_s..least_s + overhead_s).contains(&gain_s),
        "{overhead_s} s are kymo's\n{calls}\n{found}"
    );
    assert!(overhead_s > 1_200_000.0 * 5e-9, "the calls' cost is in it");
    let (batched, _) = record(&scratch, mpi, 2, "batched", &[&program, "50000"]);
    assert_eq!(findings(&batched, "tiny_messages").texts("text"), [""; 0]);
}
