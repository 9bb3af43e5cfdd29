//! The classic Flang runtime's hooks. No compiler that emits them can be installed, so the programs call them.

use crate::support::{Scratch, assert_says_once};

fn build(scratch: &Scratch, compiler: &str, source: &str) -> String {
    scratch.compile_as("libflang.so", "gcc", "fort_hooks/defaults.c", &["-shared", "-fPIC"]);
    scratch.compile(compiler, source, &["-O2", "-L.", "-lflang", "-Wl,-rpath,$ORIGIN"])
}

fn driver(scratch: &Scratch) -> String {
    build(scratch, "gcc", "fort_hooks/driver.c")
}

#[test]
fn functions_become_regions_and_line_entries_get_counts_and_time() {
    let scratch = Scratch::new();
    let profile = scratch.assert_unharmed(&[], &[&build(&scratch, "gfortran", "fort_hooks/routines.f90")]);
    let regions = profile.table("regions").with("kind", "fort");
    regions.assert_calls(&[("model", 1), ("relax", 4)]);
    regions.assert_lasted("relax", "self_s", 0.02);
    regions.assert_made_of(&["model", "relax"]);

    let lines = profile.table("lines").with("file", "model.f90");
    for (line, function, count, slept_s) in
        [(2, "model", 1, 0.0), (3, "model", 4, 0.0), (21, "relax", 4, 0.02), (4, "model", 1, 0.005)]
    {
        let row = lines.with("line", line).with("function", function).with("count", count);
        assert!(row.rows.len() == 1 && row.sum("time_s") >= 0.99 * slept_s, "line {line} in {lines}");
    }
    assert!(lines.sum("time_s") <= regions.named("model").number("total_s") + 1e-4, "{lines}");
}

#[test]
fn transfers_are_counted_by_peer_with_bytes_and_time() {
    let scratch = Scratch::new();
    let messages = scratch.assert_unharmed(&[], &[&driver(&scratch), "transfers"]).table("messages");
    let expected = [
        ("fort", 0, 1, 3, 300u64, 0.015),
        ("fort_recv", 2, 0, 1, 5_000_000_000, 0.005),
        ("copy", 0, 0, 1, 64, 0.005),
        ("fort", 0, 3, 1, 30, 0.005),
        ("fort_recv", 4, 0, 1, 40, 0.005),
    ];
    assert_eq!(messages.rows.len(), expected.len(), "{messages}");
    for (kind, sender, receiver, count, bytes, slept_s) in expected {
        let pair = messages.with("kind", kind).with("sender", sender).with("receiver", receiver);
        let row = pair.with("count", count).with("bytes", bytes);
        assert!(row.sum("time_s") >= 0.99 * slept_s, "{kind} from {sender} to {receiver} in {messages}");
    }
}

#[test]
fn the_local_end_of_a_transfer_is_the_rank() {
    let scratch = Scratch::new();
    let launcher = crate::support::Mpi::Mpich.launcher(2);
    let program = driver(&scratch);
    let command: Vec<_> = launcher.iter().map(String::as_str).chain([&program, "transfers"]).collect();
    let messages = scratch.record(&[], &command).table("messages");
    for rank in [0, 1] {
        assert_eq!(messages.with("sender", rank).with("receiver", 3).sum("bytes"), 30.0, "{messages}");
        assert_eq!(messages.with("sender", 4).with("receiver", rank).sum("bytes"), 40.0, "{messages}");
    }
}

#[test]
fn a_pause_stops_these_hooks_too() {
    let scratch = Scratch::new();
    let program = driver(&scratch);
    assert_eq!(scratch.record(&["--paused"], &[&program, "transfers"]).table("messages").rows, []);
    let profile = scratch.record(&["--force", "--paused"], &[&program, "hot_lines"]);
    assert_eq!((profile.table("regions").rows, profile.table("lines").rows), (vec![], vec![]));
}

#[test]
fn hot_lines_keep_exact_counts_at_any_budget() {
    let scratch = Scratch::new();
    let program = driver(&scratch);
    for budget in ["1", "off"] {
        let lines = scratch.record(&["--force", "--budget", budget], &[&program, "hot_lines"]).table("lines");
        assert_eq!(lines.with("file", "hot.f90").with("count", 500_000).rows.len(), 2, "{lines}");
    }
}

#[test]
fn bad_calls_do_no_harm_and_are_reported() {
    let scratch = Scratch::new();
    let profile = scratch.assert_unharmed(&[], &[&driver(&scratch), "bad_calls"]);
    let (regions, messages) = (profile.table("regions"), profile.table("messages"));
    regions.assert_calls(&[("[unnamed]", 2), ("sound", 1)]);
    assert_eq!((messages.only().number("count"), messages.sum("bytes")), (1.0, 0.0));
    assert_says_once(&regions, &["null"]);
    assert_says_once(&regions, &["outside"]);
    assert_says_once(&messages, &["size", "negative"]);
    assert_says_once(&messages, &["no transfer", "3 times"]);
}
