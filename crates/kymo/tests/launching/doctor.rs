//! `kymo doctor`, and the choice of cache that it explains.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{KYMO, Mpi, Row, Run, Scratch, Table};
use kymo_clock::{Clock, Component};

fn doctor(kymo: &mut Command) -> Table {
    Table::parse(&kymo.args(["doctor", "--format", "JSON"]).succeed())
}

fn check(kymo: &mut Command, name: &str) -> Row {
    doctor(kymo).with("check", name).only().clone()
}

#[test]
fn every_clock_is_listed_and_the_best_is_chosen_and_measured() {
    let checks = doctor(&mut Scratch::new().kymo());
    for component in Component::ALL {
        let row = checks.with("check", format!("clock {}", component.name()));
        assert!(row.only().text("detail").contains(&format!("priority {};", component.priority())), "{row}");
        assert_eq!(row.only().text("status") == "unavailable", component.check().is_err(), "{row}");
    }
    let (chosen, clock) = (checks.with("status", "chosen"), Clock::best());
    assert_eq!(chosen.only().text("check"), format!("clock {}", clock.component().name()));
    let hertz = chosen.only().text("detail").rsplit(' ').nth(1).unwrap().parse().unwrap();
    crate::support::assert_near(hertz, clock.frequency() as f64, 1e-3, &chosen);
}

#[test]
fn what_the_tests_need_works_and_nothing_is_left_behind() {
    let scratch = Scratch::new();
    let checks = doctor(&mut scratch.kymo());
    for name in ["cpu timer", "runtime", "launcher"] {
        assert_eq!(checks.with("check", name).only().text("status"), "ok", "{checks}");
    }
    for row in &checks.rows {
        assert_eq!(row.is_null("remedy"), !matches!(row.text("status"), "warning" | "failed"), "{row}");
    }
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
    assert!(scratch.kymo().arg("doctor").succeed().stdout.contains("perf_event_paranoid"));
}

#[test]
fn a_refusal_by_the_kernel_is_found_by_trying() {
    let scratch = Scratch::new();
    let refuse = scratch.compile("gcc", "refuse.c", &[]);
    for (call, name) in [("perf_event_open", "perf events"), ("shared_mmap", "directory")] {
        let row = check(&mut scratch.command_line(&[&refuse, call, KYMO]), name);
        assert!(row.text("status") == "warning" && !row.is_null("remedy"), "{row}");
    }
}

#[test]
fn an_unwritable_directory_is_a_failed_check_and_still_exit_0() {
    let scratch = Scratch::new();
    let mut kymo = scratch.kymo_unprivileged();
    // While the cache can still be made.
    assert_ne!(check(&mut scratch.kymo_unprivileged(), "directory").text("status"), "failed");
    fs::set_permissions(scratch.path(), Permissions::from_mode(0o555)).unwrap();
    let row = check(&mut kymo, "directory");
    fs::set_permissions(scratch.path(), Permissions::from_mode(0o755)).unwrap();
    assert_eq!(row.text("status"), "failed");
}

#[test]
fn the_launcher_is_named() {
    let scratch = Scratch::new();
    for (mpi, name) in [(Mpi::OpenMpi, "Open MPI"), (Mpi::Mpich, "Hydra")] {
        let row = check(mpi.mpirun(&scratch, 1).arg(KYMO), "launcher");
        assert!(row.text("detail").starts_with(name) && row.text("detail").ends_with("rank 0 of 1"), "{row}");
    }
}

#[test]
fn an_unfit_cache_is_passed_over_with_the_reason() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.join("shared")).unwrap();
    fs::set_permissions(scratch.join("shared"), Permissions::from_mode(0o777)).unwrap();
    fs::write(scratch.join("file"), "").unwrap();
    for (cache, reason) in [("a b", "space"), ("a:b", "colon"), ("shared", "others can write"), ("file", "exists")] {
        let checks = doctor(scratch.kymo().env("KYMO_CACHE", cache).env("XDG_CACHE_HOME", scratch.join("next")));
        let row = checks.with("check", "cache");
        let detail = row.only().text("detail");
        assert!(detail.starts_with(scratch.join("next/kymo").to_str().unwrap()) && detail.contains(reason), "{row}");
        assert_eq!(checks.with("check", "runtime").only().text("status"), "ok");
    }
    assert_eq!(fs::read_dir(scratch.join("shared")).unwrap().count(), 0);
}

#[test]
fn a_noexec_or_read_only_cache_is_passed_over() {
    let scratch = Scratch::new();
    for (option, reason) in [("noexec", "noexec"), ("ro", "Read-only")] {
        let mount = format!("mkdir {option} && mount -t tmpfs -o {option},mode=700 none {option} && exec \"$@\"");
        let mut kymo = scratch.command_line(&["unshare", "--mount"]);
        kymo.args((!crate::support::is_root()).then_some("--map-root-user")).args(["sh", "-c", &mount, "sh", KYMO]);
        let row = check(kymo.env("KYMO_CACHE", option).env("XDG_CACHE_HOME", scratch.join("next")), "cache");
        assert!(row.text("detail").contains("next/kymo") && row.text("detail").contains(reason), "{row}");
    }
}

#[test]
fn a_damaged_cache_is_mended() {
    let scratch = Scratch::new();
    let runtime_status = || check(scratch.kymo().env("KYMO_CACHE", "cache"), "runtime").text("status").to_owned();
    assert_eq!(runtime_status(), "ok");
    let unpacked = fs::read_dir(scratch.join("cache")).unwrap().next().unwrap().unwrap().path();
    fs::write(unpacked.join("libkymo_runtime.so"), "cut short").unwrap();
    assert_eq!(runtime_status(), "ok");
}
