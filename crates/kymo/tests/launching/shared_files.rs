//! The launcher on a cluster's file systems: what NFS caches or reports late, a site's software, and hostile files.

use std::fs;

use crate::support::{EXPERIMENT, Finished, KYMO, Run, Scratch, is_root};

/// Runs a script as root, with mounts and processes of its own. `$0` is kymo.
fn in_container(scratch: &Scratch, script: &str) -> Finished {
    let user: &[&str] = if is_root() { &[] } else { &["--map-root-user"] };
    let flags = ["--pid", "--mount-proc", "--kill-child", "sh", "-ec", script, KYMO];
    scratch.command("unshare").args(user).args(flags).succeed()
}

/// Two views of one directory stand in for two hosts. Each remembers its failed look-ups, as NFS does.
#[test]
fn hosts_that_remember_failed_look_ups_share_an_experiment_and_print_one_summary() {
    let scratch = Scratch::new();
    let script = r#"
        mkdir server 0 1
        for view in 0 1; do bindfs -o negative_timeout=30 server $view; done
        export SLURM_STEP_ID=0 SLURM_NTASKS=4
        for job in 1 2 3; do
            [ ! -e 1/exp$job/manifest.json ]
            ranks=
            for rank in 0 1 2 3; do
                (cd $((rank % 2)); SLURM_JOB_ID=$job SLURM_PROCID=$rank "$0" run -o exp$job sleep 0.$((rank * 3))) &
                ranks="$ranks $!"
            done
            for rank in $ranks; do wait $rank; done
        done"#;
    let finished = in_container(&scratch, script);
    assert_eq!(finished.stderr.matches("4 ranks").count(), 3, "{finished}");
}

#[test]
fn a_full_disk_that_shows_only_on_closing_is_reported() {
    let scratch = Scratch::new();
    let manifest = scratch.join("exp/manifest.json").display().to_string();
    let failing = ["strace", "-o", "calls", "-P", &manifest, "-e", "inject=close:error=EDQUOT"];
    let finished = scratch.kymo_run_under(&failing, &[], &["true"]).finish();
    assert!(finished.status.code() == Some(125) && finished.stderr.contains("quota"), "{finished}");
    assert!(!scratch.join(EXPERIMENT).exists());
}

#[test]
fn a_copy_that_seems_dead_is_never_overwritten() {
    let scratch = Scratch::new();
    scratch.compile_as("app", "gcc", "burn.c", &["-O2"]);
    // Directories cannot be removed as files can, so these stand for copies that another host goes on with.
    let stall = "./app 0.1; cd exp/run-*/binaries; for copy in *; do rm $copy; mkdir ${copy%.part}.part; done";
    scratch.record(&[], &["sh", "-c", stall]);
    fs::remove_file(scratch.join("app")).unwrap();
    assert!(scratch.profile().total_s("work") > 0.0);
}

#[test]
fn a_sites_libraries_are_not_archived_and_the_users_own_program_beside_them_is() {
    let scratch = Scratch::new();
    scratch.compile_as("libsite.so", "gcc", "burn.c", &["-O2", "-shared", "-fPIC"]);
    scratch.compile_as("app", "gcc", "burn.c", &["-O2"]);
    // The second program is the library's own `main`.
    let script = r#"
        mount -t tmpfs site /opt
        mkdir /opt/vendor /opt/mine
        cp libsite.so /opt/vendor
        cp app /opt/mine
        gcc -o user /opt/vendor/libsite.so
        "$0" run -q -o exp /opt/mine/app 0.1
        "$0" run -q -o site ./user 0.1
        "$0" report site --table functions
        for copy in site/run-*/binaries/*; do ! cmp -s $copy libsite.so || echo archived; done"#;
    let printed = in_container(&scratch, script).stdout;
    assert!(printed.contains("libsite.so") && !printed.contains("archived"), "{printed}");
    assert!(scratch.profile().total_s("work") > 0.0);
}

#[test]
fn no_state_of_the_experiment_changes_the_programs_exit_status() {
    let files = "$(find exp -type f ! -name '*.live')";
    let late_files = "exp/run-*/launch-0";
    for damage in [
        format!("truncate -s 0 {files}"),
        format!("shred -n 1 {files}"),
        format!("for file in {files}; do rm $file; mkdir $file; done"),
        "for file in exp/manifest.json exp/run-*/binaries/* exp/run-*/launch-0/settings; do rm $file; mkfifo $file; done".into(),
        format!("cd {late_files}; mkfifo end.part end notices"),
        format!("cd {late_files}; mkdir end.part end ../summary-1"),
    ] {
        let scratch = Scratch::new();
        scratch.compile_as("app", "gcc", "burn.c", &["-O2"]);
        let finished = scratch.kymo_run(&[], &["sh", "-c", &format!("./app 0.05; {damage}; exit 7")]).finish();
        assert_eq!(finished.status.code(), Some(7), "{finished}");
    }
}
