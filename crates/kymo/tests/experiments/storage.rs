//! What was recorded survives kills and failing disks, and every loss is reported.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use crate::support::{
    DAMAGES, EXPERIMENT, Finished, Job, KYMO, Profile, Run, Scratch, is_root, program_source, wait_until,
};
use rustix::process::Signal;

const FLAGS: &[&str] = &["-O2", "-g"];

fn two_phases(scratch: &Scratch) -> String {
    scratch.compile("gcc", "two_phases.c", FLAGS)
}

fn allow_second_phase(scratch: &Scratch) {
    fs::write(scratch.join("go"), "").unwrap();
}

/// Kills kymo and two_phases at once, and waits until both are dead.
fn kill_whole_job(scratch: &Scratch, job: Job) {
    job.signal_group(Signal::KILL);
    let pid = job.finish().stdout.split(' ').next().unwrap().to_owned();
    let is_dead = || fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "));
    wait_until("the program is dead", is_dead);
    let _ = fs::remove_file(scratch.join("go"));
}

#[track_caller]
fn assert_loss_is_reported(run: &Finished, profile: &Profile, cause: &str) {
    assert!(run.status.success() && run.stdout.ends_with("done\n"), "{run}");
    let processes = profile.table("processes");
    assert!(processes.sum("dropped_events") > 0.0, "{processes}");
    assert!(processes.warnings.to_lowercase().contains(cause), "{processes}");
    assert!(!profile.table("findings").with("kind", "incomplete_data").rows.is_empty());
    assert!(profile.total_s("first_phase") > 0.0, "{}", profile.table("functions"));
}

#[test]
fn timed_an_experiment_opens_while_it_is_written() {
    let scratch = Scratch::new();
    let job = scratch.kymo_run(&["-q"], &[&two_phases(&scratch), "0.3", "1"]).start();
    job.wait_for_output("waits");
    let profile = scratch.profile();
    assert_eq!(profile.table("processes").only().text("status"), "running");
    profile.assert_burned("first_phase", 0.3);

    allow_second_phase(&scratch);
    let mut seen = 0.0;
    wait_until("the program ends", || {
        let processes = profile.table("processes");
        assert!(processes.sum("samples") >= seen && !processes.warnings.contains("damaged"), "{seen}: {processes}");
        seen = processes.sum("samples");
        job.stdout().contains("done")
    });
    assert!(job.finish().status.success());
    profile.assert_burned("second_phase", 1.0);
}

#[test]
fn killing_the_whole_job_at_any_moment_loses_nothing() {
    let scratch = Scratch::new();
    let program = two_phases(&scratch);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..10 {
        let job = scratch.kymo_run(&["-q", "--force", "--rate", "1000"], &[&program, "0.1", "100"]).start();
        job.wait_for_output("waits");
        let first_phase = scratch.profile().total_s("first_phase");
        allow_second_phase(&scratch);
        let samples = scratch.profile().table("processes").sum("samples");
        std::thread::sleep(Duration::from_micros(random.u64(..100_000)));
        kill_whole_job(&scratch, job);

        let processes = scratch.profile().table("processes");
        assert_eq!(processes.only().text("status"), "incomplete");
        assert!(processes.sum("samples") >= samples && !processes.warnings.contains("damaged"), "{processes}");
        assert!(first_phase > 0.05 && scratch.profile().total_s("first_phase") == first_phase, "{first_phase}");
    }
}

#[test]
fn a_fatal_signal_at_any_moment_even_in_shutdown_is_recorded_as_such() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "timed_signal.c", FLAGS);
    let mut random = fastrand::Rng::with_seed(2);
    for signal in [Signal::KILL, Signal::TERM, Signal::SEGV].map(Signal::as_raw) {
        // Two signals come in the middle of work, and the rest around the time that main returns.
        for (latest_ns, more_work) in [[(50_000_000, "100"); 2].as_slice(), &[(400_000, "0"); 6]].concat() {
            let arguments = [&program, &signal.to_string(), &random.u32(1..latest_ns).to_string(), more_work];
            let run = scratch.kymo_run_under(&["prlimit", "--core=0"], &["-q", "--force"], &arguments).finish();
            let processes = scratch.profile().table("processes");
            if run.status.success() {
                assert_eq!(processes.only().text("status"), "exited", "{run}");
            } else {
                assert_eq!(run.status.signal(), Some(signal), "{run}");
                assert_eq!(processes.only().text("status"), "signaled", "{run}");
                assert!(!processes.only().is_null("signal"), "{processes}");
            }
            assert!(!processes.warnings.contains("damaged"), "{run}\n{processes}");
            assert!(scratch.profile().total_s("before_timer") > 0.025, "{run}\n{processes}");
        }
    }
}

/// Records two_phases at 2 kHz, and checks that its samples are either stood for or counted as dropped.
fn record_within_tiny_limit(scratch: &Scratch, limit: &str) -> Finished {
    allow_second_phase(scratch);
    let options = ["--max-size", limit, "--rate", "2000"];
    let run = scratch.kymo_run(&options, &[&two_phases(scratch), "0.5", "1"]).finish();
    assert!(run.status.success() && run.stdout.ends_with("done\n"), "{run}");
    let processes = scratch.profile().table("processes");
    let is_short = processes.sum("sampled_s") < 0.9 * (processes.sum("cpu_s") - processes.sum("system_s"));
    assert!(!is_short || processes.sum("dropped_events") > 0.0, "{processes}");
    let oversized = scratch.command_line(&["find", EXPERIMENT, "-name", "*.stream", "-size", "+16k"]).succeed();
    assert_eq!(oversized.stdout, "");
    run
}

#[test]
fn with_no_room_even_for_thinned_samples_they_are_only_counted() {
    let scratch = Scratch::new();
    // About half of the run's chunks fit, each thinned to its least.
    let run = record_within_tiny_limit(&scratch, "4KiB");
    assert_loss_is_reported(&run, &scratch.profile(), "--max-size");
}

#[test]
fn where_thinned_samples_barely_fit_a_loss_is_reported_only_if_there_is_one() {
    let scratch = Scratch::new();
    // Whether the last chunks fit depends on the depths of the stacks that are kept.
    record_within_tiny_limit(&scratch, "8KiB");
    let processes = scratch.profile().table("processes");
    assert!(processes.warnings.contains("--max-size"), "{processes}");
    assert_eq!(processes.warnings.contains("dropped"), processes.sum("dropped_events") > 0.0, "{processes}");
}

#[test]
fn a_file_size_limit_does_not_kill_the_program() {
    let scratch = Scratch::new();
    allow_second_phase(&scratch);
    let program = ["prlimit", "--fsize=131072", &two_phases(&scratch), "0.5", "1.5"];
    let run = scratch.kymo_run(&["--rate", "2000"], &program).finish();
    assert_loss_is_reported(&run, &scratch.profile(), "large");
}

#[test]
fn the_bytes_and_ticks_beside_lost_counts_are_not_taken_for_events() {
    let scratch = Scratch::new();
    // The live file has room for the loss counters and no more, and the stream for no page of counts.
    let script = "exec 3>/dev/null; i=0; while [ $i -lt 500 ]; do i=$((i + 1)); : >file$i; printf %9999s >&3; done";
    let profile = scratch.record(&["--io", "--rate", "0"], &["prlimit", "--fsize=4096", "sh", "-c", script]);
    let processes = profile.table("processes");
    assert!((1000.0..10_000.0).contains(&processes.sum("dropped_events")), "{processes}");
    assert!(processes.warnings.contains("At least"), "{processes}");
}

#[test]
fn a_name_that_cannot_be_stored_makes_the_loss_a_lower_bound_whatever_is_dropped_later() {
    for (late_file, is_lower_bound) in [("first", false), ("second", true)] {
        let scratch = Scratch::new();
        // A failed exec writes facts, and past the maximum size each mark is dropped.
        let script = format!(
            "shopt -s execfail; exec 2>/dev/null; echo >&2; : >first; ulimit -f 0; exec ./missing; : >{late_file}; \
             kill -USR1 $$; kill -KILL $$"
        );
        let options = ["-q", "--io", "--rate", "0", "--period", "0", "--max-size", "1", "-l", "USR1"];
        scratch.kymo_run(&options, &["bash", "-c", &script]).finish();
        let warnings = scratch.profile().table("processes").warnings;
        assert!(warnings.contains("large") && warnings.contains("At least") == is_lower_bound, "{warnings}");
    }
}

#[test]
fn a_program_that_may_write_no_file_at_all_finishes() {
    let scratch = Scratch::new();
    let script = format!("prlimit --fsize=0 {} 0.2 | cat", scratch.compile("gcc", "burn.c", FLAGS));
    let run = scratch.assert_ends_as_unprofiled(&[], &["sh", "-c", &script]);
    assert_eq!(run.stdout, "done\n");
    assert_ne!(scratch.profile().table("functions").warnings, "");
}

#[test]
fn timed_a_disk_that_fills_does_not_kill_the_program() {
    let scratch = Scratch::new();
    let mut command = scratch.command_line(&["unshare", "--mount"]);
    if !is_root() {
        command.arg("--map-root-user");
    }
    command.args(["sh", &program_source("full_disk.sh"), KYMO, "run", "-o", "disk/exp", "--rate", "2000"]);
    let run = command.args([&two_phases(&scratch), "0.2", "1"]).finish();
    assert_loss_is_reported(&run, &scratch.profile(), "space");
    scratch.profile().assert_burned("first_phase", 0.2);
}

#[test]
fn removing_the_experiment_mid_run_does_not_kill_the_program() {
    let scratch = Scratch::new();
    let job = scratch.kymo_run(&["--rate", "2000"], &[&two_phases(&scratch), "0.1", "0.5"]).start();
    job.wait_for_output("waits");
    wait_until("the experiment is removed", || fs::remove_dir_all(scratch.join(EXPERIMENT)).is_ok());
    allow_second_phase(&scratch);
    let run = job.finish();
    assert!(run.status.success() && run.stdout.ends_with("done\n") && run.stderr.contains(EXPERIMENT), "{run}");
    assert!(!scratch.join(EXPERIMENT).exists());
}

#[track_caller]
fn assert_falls_back_and_says_so(scratch: &Scratch, wrapper: &[&str]) {
    allow_second_phase(scratch);
    scratch.kymo_run_under(wrapper, &["-q"], &[&two_phases(scratch), "0.3", "0.3"]).succeed();
    let profile = scratch.profile();
    profile.assert_burned("first_phase", 0.3);
    profile.assert_burned("second_phase", 0.3);
    let processes = profile.table("processes");
    assert!(processes.warnings.contains("each second") && processes.sum("dropped_events") == 0.0, "{processes}");
}

#[test]
fn timed_refused_mapping_falls_back_and_says_so() {
    let scratch = Scratch::new();
    assert_falls_back_and_says_so(&scratch, &[&scratch.compile("gcc", "refuse.c", &[]), "shared_mmap"]);
}

#[test]
fn timed_a_kill_loses_nothing_on_a_file_system_without_fallocate() {
    let scratch = Scratch::new();
    let refuse = scratch.compile("gcc", "refuse.c", &[]);
    let job = scratch.kymo_run_under(&[&refuse, "fallocate"], &["-q"], &[&two_phases(&scratch), "0.3", "0"]).start();
    job.wait_for_output("waits");
    kill_whole_job(&scratch, job);
    scratch.profile().assert_burned("first_phase", 0.3);
    let processes = scratch.profile().table("processes");
    assert!(!processes.warnings.contains("each second"), "{processes}");
}

#[test]
fn timed_slow_reserving_falls_back_and_says_so() {
    let strace = "strace -f --seccomp-bpf -o calls -e trace=pwritev -e inject=pwritev:delay_enter=400ms";
    assert_falls_back_and_says_so(&Scratch::new(), &strace.split(' ').collect::<Vec<_>>());
}

#[test]
fn timed_without_mapping_a_kill_loses_only_the_last_second() {
    let scratch = Scratch::new();
    let refuse = scratch.compile("gcc", "refuse.c", &[]);
    let job = scratch.kymo_run_under(&[&refuse, "shared_mmap"], &["-q"], &[&two_phases(&scratch), "0.3", "0"]).start();
    job.wait_for_output("waits");
    wait_until("the samples are flushed", || scratch.profile().total_s("first_phase") > 0.26);
    kill_whole_job(&scratch, job);
    scratch.profile().assert_burned("first_phase", 0.3);
}

#[test]
fn damage_to_any_file_is_named_and_the_rest_is_read() {
    let scratch = Scratch::new();
    // One process exits and one is killed, so that there is a file of every kind.
    let (burn, two_phases) = (scratch.compile("gcc", "burn.c", FLAGS), two_phases(&scratch));
    let script = format!("{burn} 0.2 >/dev/null; exec {two_phases} 0.2 0");
    let job = scratch.kymo_run(&[], &["sh", "-c", &script]).start();
    job.wait_for_output("waits");
    job.signal(Signal::TERM);
    job.finish();
    let times = |profile: &Profile| {
        let functions = profile.table("functions");
        (["work", "first_phase"].map(|name| functions.with("function", name).sum("total_s")), functions)
    };
    let (whole, intact) = times(&scratch.profile());
    assert!(whole.iter().all(|&seconds| seconds > 0.1), "{intact}");

    let files = scratch.command_line(&["find", EXPERIMENT, "-type", "f", "-printf", "%P\n"]).succeed().stdout;
    assert!(files.contains(".live") && files.contains(".stream"), "{files}");
    let mut faults = Vec::new();
    for (file, (how, damage)) in files.lines().flat_map(|file| DAMAGES.map(|damage| (file, damage))) {
        scratch.command_line(&["cp", "-R", EXPERIMENT, "damaged"]).succeed();
        let path = scratch.join("damaged").join(file);
        damage(&path, fs::read(&path).unwrap()).unwrap();
        let (left, functions) = times(&scratch.profile_at("damaged"));
        if left[0] != whole[0] && left[1] != whole[1] || left[0] > whole[0] || left[1] > whole[1] {
            faults.push(format!("{file} {how}: {left:?} is left of {whole:?}"));
        }
        if left != whole && functions.warnings.replace("/damaged/", "/exp/") == intact.warnings {
            faults.push(format!("{file} {how}: the loss is not reported"));
        }
        fs::remove_dir_all(scratch.join("damaged")).unwrap();
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
