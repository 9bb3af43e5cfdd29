//! No state of any file of the experiment kills the program.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::support::{EXPERIMENT, Run, Scratch};

const FLAGS: &[&str] = &["-O2", "-g", "-pthread", "-finstrument-functions"];

fn empty(path: &Path) {
    File::create(path).unwrap();
}

fn fill_in_place(path: &Path) {
    let file = File::options().write(true).open(path).unwrap();
    file.write_all_at(&vec![0xff; file.metadata().unwrap().len() as usize], 0).unwrap();
}

fn copy_over(path: &Path) {
    let mut random = fastrand::Rng::with_seed(3);
    fs::write(path, Vec::from_iter(fs::read(path).unwrap().iter().map(|_| random.u8(..)))).unwrap();
}

fn replace_with_fifo(path: &Path) {
    fs::remove_file(path).unwrap();
    Scratch::new().command("mkfifo").arg(path).succeed();
}

/// Damages the files with names like `pattern` in the middle of a run, which must finish.
#[track_caller]
fn run_with_damage(scenario: &str, pattern: &str, damage: fn(&Path)) -> Scratch {
    run_under_with_damage(&[], scenario, pattern, damage)
}

#[track_caller]
fn run_under_with_damage(wrapper: &[&str], scenario: &str, pattern: &str, damage: fn(&Path)) -> Scratch {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "harm/steady_calls.c", FLAGS);
    let options = ["-q", "--rate", "2000", "--exclude", "spin"];
    let job = scratch.kymo_run_under(wrapper, &options, &[&program, scenario]).start();
    job.wait_for_output("ready");
    // A partial copy of a binary may get its final name at any moment.
    let find = ["find", EXPERIMENT, "-type", "f", "-name", pattern, "-not", "-path", "*/binaries/*"];
    let files = scratch.command_line(&find).succeed().stdout;
    assert_ne!(files, "");
    files.lines().for_each(|file| damage(&scratch.join(file)));
    fs::write(scratch.join("go"), "").unwrap();
    let run = job.finish();
    assert!(run.status.success() && run.stdout.ends_with("done\n"), "{scenario} {pattern}: {run}");
    scratch
}

#[track_caller]
fn assert_recording_goes_on_and_says_so(scenario: &str, damage: fn(&Path)) {
    let scratch = run_with_damage(scenario, "*.live", damage);
    let (profile, regions) = (scratch.profile(), scratch.profile().table("regions"));
    assert!(regions.warnings.contains("was cut, overwritten or lost"), "{scenario}: {regions}");
    assert!(regions.named("step").number("calls") < 1e8, "{scenario}: {regions}");
    assert!(profile.total_s("afterwards") > 0.0, "{scenario}: {}", profile.table("functions"));
}

#[test]
fn a_live_file_that_is_emptied_kills_no_program_whatever_it_does_with_sigbus() {
    for scenario in ["plain", "handled", "blocked", "handled_past_wrappers"] {
        assert_recording_goes_on_and_says_so(scenario, empty);
    }
}

#[test]
fn a_thread_waits_while_another_replaces_the_slot_that_both_faulted_in() {
    let slowly =
        ["strace", "-f", "-o", "calls", "--seccomp-bpf", "--trace=mremap", "--inject=mremap:delay_enter=100000"];
    run_under_with_damage(&slowly, "plain", "*.live", empty);
}

#[test]
fn nothing_that_is_written_over_the_live_file_is_trusted() {
    assert_recording_goes_on_and_says_so("plain", fill_in_place);
    assert_recording_goes_on_and_says_so("plain", copy_over);
}

#[test]
fn every_file_may_be_damaged_at_once() {
    for damage in [empty, fill_in_place, copy_over, replace_with_fifo] {
        run_with_damage("plain", "*", damage);
    }
}

#[test]
fn a_stream_that_something_else_has_made_too_long_does_not_kill() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "two_phases.c", &["-O2"]);
    let job = scratch.kymo_run(&["-q"], &["prlimit", "--fsize=10000000", &program, "0.05", "0.05"]).start();
    job.wait_for_output("waits");
    let lengthen = ["find", EXPERIMENT, "-name", "*.stream", "-exec", "truncate", "-s", "10000000", "{}", "+"];
    scratch.command_line(&lengthen).succeed();
    fs::write(scratch.join("go"), "").unwrap();
    let run = job.finish();
    assert!(run.status.success(), "{run}");
}
