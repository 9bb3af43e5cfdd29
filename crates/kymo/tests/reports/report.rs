//! `kymo report` on synthetic experiments, whose right answers are exact.

use std::fs;
use std::time::{Duration, SystemTime};

use crate::support::{EXPERIMENT, Fixture, Run, Scratch, Table, program_source};
use kymo_format::fact::Start;
use kymo_format::sample::Sample;
use kymo_format::stack::Frame;
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage};

impl Fixture {
    /// Two ranks; rank 1 mostly waits for rank 0.
    fn two_ranks() -> Self {
        let fixture = Self::new();
        let send = fixture.stack("main exchange mpi:mpi_send_ runtime mpi:PMPI_Send mpi:progress");
        for (rank, work_s) in [(0, 1.5), (1, 0.25)] {
            let mut image = fixture.rank(rank, 2);
            image.busy(0, 0.0, work_s, &fixture.stack("_start main solve solve kernel"));
            image.busy(0, work_s, 1.9, &send).busy(0, 1.9, 2.0, &fixture.stack("main solve"));
            fixture.experiment.add(image.exit(2.0, 2.0, 0.0)).unwrap();
        }
        fixture
    }
}

#[test]
fn functions_count_recursion_once_and_fold_mpi() {
    Fixture::two_ranks().assert_csv(
        "--table functions",
        &[
            "function,module,file,self_s,total_s,system_s,blocked_s",
            "MPI_Send,libmpi.so.40,,2.05,2.05,0,0",
            "kernel,app,named_functions.c,1.75,1.75,0,0",
            "solve,app,named_functions.c,0.2,1.95,0,0",
            "exchange,app,named_functions.c,0,2.05,0,0",
            "main,app,named_functions.c,0,4,0,0",
        ],
    );
}

#[test]
fn stacks_and_lines_split_by_rank_and_thread() {
    let fixture = Fixture::two_ranks();
    fixture.assert_csv(
        "--table stacks --by rank --top 3",
        &[
            "rank,stack,self_s,system_s,blocked_s",
            "1,main;exchange;MPI_Send,1.65,0,0",
            "0,main;solve;solve;kernel,1.5,0,0",
            "0,main;exchange;MPI_Send,0.4,0,0",
        ],
    );
    fixture.assert_csv(
        "--table LINES --by Thread --rank 0",
        &[
            "rank,pid,thread,file,line,function,self_s,count,time_s,system_s,blocked_s,called_from,omp_thread",
            "0,1000,0,named_functions.c,3,kernel,1.5,,,0,0,,",
            "0,1000,0,,,MPI_Send,0.4,,,0,0,,",
            "0,1000,0,named_functions.c,5,solve,0.1,,,0,0,,",
        ],
    );
    let unfolded = fixture.report("--table stacks --internals --top 1 --format csv");
    assert!(unfolded.ends_with(";PMPI_Send;progress,2.05,0,0\n"), "{unfolded}");
}

#[test]
fn a_time_range_selects_samples_and_clips_processes() {
    let fixture = Fixture::two_ranks();
    let range = "--from 1 --to 1750ms --rank 0";
    fixture.assert_csv(
        &format!("--table stacks {range}"),
        &["stack,self_s,system_s,blocked_s", "main;solve;solve;kernel,0.5,0,0", "main;exchange;MPI_Send,0.25,0,0"],
    );
    let processes = fixture.report(&format!("--table processes --format csv {range}"));
    assert!(processes.ends_with("\n0,1000,node,app,exited,0,,1,0.75,0.75,0,,,,0.75,750,0,0,0,0\n"), "{processes}");
}

#[test]
fn what_could_not_be_known_has_a_name() {
    let fixture = Fixture::new();
    let [main, kernel] = fixture.stack("main kernel")[..] else { panic!() };
    let sample = |stack, periods, reached_root| Sample {
        tick: 5,
        periods,
        period: 1_000_000,
        reached_root,
        situation: <_>::default(),
        previous_cost_ticks: 0,
        stack,
    };
    let (whole, odd) = ([main, kernel], [main, Frame::ELIDED, Frame::new(77, 1), Frame::new(Frame::NO_MODULE, 9)]);
    let samples = [sample(&whole[..], 4, true), sample(&whole, 3, false), sample(&odd, 2, true), sample(&[], 1, false)];
    fixture.experiment.add(fixture.rank(0, 1).samples(0, &samples).exit(0.01, 0.01, 0.0)).unwrap();
    fixture.assert_csv(
        "--table stacks",
        &[
            "stack,self_s,system_s,blocked_s",
            "main;kernel,0.004,0,0",
            "[incomplete];main;kernel,0.003,0,0",
            "main;[elided];[unknown];[generated code],0.002,0,0",
            "[incomplete],0.001,0,0",
        ],
    );
    for format in ["text", "json", "csv"] {
        let stderr = fixture.scratch.profile().report(&["--table", "lines", "--format", format]).stderr;
        assert!(stderr.starts_with("kymo: 2 of 4 stacks did not reach their root"), "{stderr}");
    }
}

#[test]
fn the_tree_callers_callees_and_source_agree_with_the_totals() {
    let fixture = Fixture::two_ranks();
    let tree = [
        "total_s   share  self_s  function",
        "  4.000  100.0%   0.000  main",
        "  2.050   51.2%   0.000    exchange",
        "  2.050   51.2%   2.050      MPI_Send",
        "  1.950   48.8%   0.200    solve",
        "... and 2 smaller; --top all shows every call.",
    ];
    assert_eq!(fixture.report("--tree --top 4").lines().collect::<Vec<_>>(), tree);
    fixture.assert_csv(
        "--callers SOLVE",
        &["caller,site,total_s", "solve,solve (named_functions.c:5),1.75", "main,main (named_functions.c:13),0.2"],
    );
    fixture.assert_csv("--callees solve", &["callee,total_s", "kernel,1.75", "[self],0.2"]);
    assert!(fixture.report("--source solve").contains("\n 0.200    1.950     5  void solve(void) {}\n"));
    assert!(fixture.report("--source MPI_Send").contains("has no source lines"));

    let moved = ["--source", "solve", "--source-map", &format!("{}=moved", program_source(""))];
    assert!(fixture.scratch.profile().report(&moved).stdout.contains("Cannot read that file"));
    fs::create_dir(fixture.scratch.join("moved")).unwrap();
    fs::write(fixture.scratch.join("moved/named_functions.c"), b"\n\n\n\nmoved \x1b[2J \xff\n").unwrap();
    assert!(fixture.scratch.profile().report(&moved).stdout.contains("5  moved \\u{1b}[2J \u{fffd}\n"));
    let edited = fs::File::open(fixture.scratch.join("moved/named_functions.c")).unwrap();
    for (time, is_newer) in [(SystemTime::UNIX_EPOCH, false), (SystemTime::now() + Duration::from_secs(60), true)] {
        edited.set_modified(time).unwrap();
        assert_eq!(fixture.scratch.profile().report(&moved).stdout.contains("newer than the run"), is_newer);
    }
}

#[test]
fn the_summary_gives_the_hot_functions_by_rank() {
    let summary = Fixture::two_ranks().report("");
    let words = summary.split_whitespace().collect::<Vec<_>>().join(" ");
    // The made-up samples lie on whichever instruction the compiler put first.
    let words = words.replace(" (100% on memory)", "");
    let expected = [
        "app 2 ranks × 1 thread 2.00 s exit 0",
        "Wall time: 49% computing, 51% in MPI.",
        "No fault stands out. kernel (named_functions.c:3) is most worth tuning: twice its speed would save about 0.12 s, or 6%.",
        "CPU seconds rank 0 rank 1",
        "MPI_Send 0.40 1.65",
        "kernel 1.50 0.25",
        "solve 0.10 0.10",
        "Profiling cost about 0.000 s, 0.0% of the CPU time, for 4000 samples.",
        "Next: kymo report exp --source kernel",
    ];
    assert!(words.starts_with(&expected.join(" ")), "{summary}");
}

#[test]
fn a_thousand_troubled_ranks_fit_one_screen() {
    let fixture = Fixture::new();
    let (kernel, edge) = (fixture.stack("main kernel"), fixture.stack("main kernel_edge"));
    for rank in (0..2000).step_by(2) {
        let mut image = fixture.rank(rank, 10_000);
        image.busy(0, 0.0, 0.01, &edge).busy(0, 0.01, if rank == 700 { 0.51 } else { 0.03 }, &kernel);
        let stream = fixture.experiment.add(image.exit(1.0, 0.03, 0.4)).unwrap();
        fs::write(&stream, [fs::read(&stream).unwrap(), vec![7; 50]].concat()).unwrap();
    }
    let summary = fixture.report("");
    assert!(summary.lines().count() <= 30, "{summary}");
    let words = summary.split_whitespace().collect::<Vec<_>>().join(" ").replace(" (100% on memory)", "");
    for part in [
        "40% without a core. ! The machine was busy",
        "no record of ranks 1,3,5,7,9,11,13,15 and 8992 more",
        "min mean max on rank kernel 0.02 0.02 0.50 700 kernel_edge 0.01 0.01 0.01 0",
    ] {
        assert!(words.contains(part), "{part}\n{summary}");
    }
}

#[test]
fn users_text_stays_text_in_every_format() {
    let scratch = Scratch::new();
    let command = "=cmd(\"a,b\")\x1b[2J\nназад";
    let start = Start { pid: 1, host: b"node", command: command.as_bytes(), ..Start::default() };
    let experiment = SyntheticExperiment::create(&scratch.join(EXPERIMENT)).unwrap();
    experiment.add(SyntheticImage::new(start, 0).exit(1.0, 0.0, 0.0)).unwrap();
    let profile = scratch.profile();
    assert_eq!(profile.table("processes").only().text("command"), command);
    assert!(profile.report(&["--table", "processes", "--format", "CSV"]).stdout.contains(",\"'=cmd(\"\"a,b\"\")"));
    for options in [&[][..], &["--table", "processes"]] {
        assert!(profile.report(options).stdout.contains("\\u{1b}[2J\\nназад"));
    }
    assert_eq!(Table::parse(&profile.report(&["--format", "json"])).texts("kind"), ["blocked"]);
}

#[test]
fn the_newest_experiment_is_the_default() {
    let fixture = Fixture::two_ranks();
    for name in ["a.kymo", "z.kymo"] {
        SyntheticExperiment::create(&fixture.scratch.join(name)).unwrap();
        let manifest = fs::File::open(fixture.scratch.join(name).join("manifest.json")).unwrap();
        manifest.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    fs::create_dir(fixture.scratch.join("newer but no experiment")).unwrap();
    assert!(fixture.report("").starts_with("app "));
    assert!(fixture.report("z.kymo").contains("! Nothing was recorded"));
}

#[test]
fn bad_input_gets_one_line_with_the_cause() {
    let fixture = Fixture::two_ranks();
    fs::create_dir(fixture.scratch.join("future")).unwrap();
    fs::write(fixture.scratch.join("future/manifest.json"), "{\"kymo_format\": 99}").unwrap();
    let assert_refused = |scratch: &Scratch, options: &str, cause: &str| {
        let refused = scratch.kymo().arg("report").args(options.split_whitespace()).finish();
        let outcome = (refused.status.code(), refused.stdout.as_str(), refused.stderr.lines().count());
        assert!(outcome == (Some(2), "", 1) && refused.stderr.contains(cause), "{refused}");
    };
    assert_refused(&Scratch::new(), "", "holds no experiment");
    for (options, cause) in [
        ("nowhere", "nowhere does not exist"),
        ("app", "app is not a kymo experiment"),
        ("future", "format version 99"),
        ("exp --table funtcion", "the nearest is functions"),
        ("exp --callers kernal", "the nearest are kernel,"),
        ("exp --rank 5-7", "no ranks 5-7; choose from ranks 0-1"),
        ("exp --rank 3-1", "0,2-4"),
        ("exp --from 2 --to 1", "is not before"),
        ("exp --top 0", "from 1 up"),
        ("exp --tree --table stacks", "cannot be used with"),
        ("exp --source solve --by rank", "leave out --by"),
        ("exp --by thread", "name a table"),
        ("exp --debug-dir nowhere", "not a directory"),
        ("exp --source-map old", "two directories"),
    ] {
        assert_refused(&fixture.scratch, options, cause);
    }
}
