//! How images join into processes, and what is said of gaps, on synthetic experiments.

use std::fs;
use std::path::PathBuf;

use kymo_analysis::{Analysis, By, Ending, Options, TableKind, Value};
use kymo_format::fact::{self, ChildEnd, ClockPair, Exec, Exit, Lost, Notice, Start, ThreadUsage, Usage};
use kymo_format::layout;
use kymo_format::live::Losses;
use kymo_format::sample::Sample;
use kymo_format::stack::Frame;
use kymo_format::synthetic::{EPOCH_NS, SyntheticExperiment, SyntheticImage, ticks};
use tempfile::TempDir;

const STACK: &[Frame] = &[Frame::new(Frame::NO_MODULE, 1)];

struct Fixture {
    directory: TempDir,
    experiment: SyntheticExperiment,
}

impl Fixture {
    fn new() -> Self {
        let directory = TempDir::new().unwrap();
        Self { experiment: SyntheticExperiment::create(directory.path()).unwrap(), directory }
    }

    fn add(&self, image: &SyntheticImage) -> PathBuf {
        self.experiment.add(image).unwrap()
    }

    fn open(&self) -> Analysis {
        Analysis::open(self.directory.path(), Options::default()).unwrap()
    }

    /// Some columns of `processes`, one string a row.
    fn rows(&self, by: By, columns: &str) -> Vec<String> {
        let table = self.open().table(TableKind::named("processes").unwrap(), by);
        let cell = |row: &[Value], name| {
            let column = table.columns().iter().position(|column| column == name).unwrap();
            serde_json::to_string(&row[column]).unwrap().replace('"', "")
        };
        table
            .rows()
            .iter()
            .map(|row| Vec::from_iter(columns.split(' ').map(|name| cell(row, name))).join(" "))
            .collect()
    }

    #[track_caller]
    fn assert_warnings(&self, parts: &[&str]) {
        let warnings = self.open().findings().into_iter().filter(|finding| finding.is_warning());
        let texts = Vec::from_iter(warnings.map(|finding| finding.text));
        let all_match = texts.len() == parts.len() && texts.iter().zip(parts).all(|(text, part)| text.contains(part));
        assert!(all_match, "{texts:#?}");
    }
}

fn start(pid: u32, parent_pid: u32, command: &str) -> Start<'_> {
    Start { pid, parent_pid, host: b"no such host", command: command.as_bytes(), ..Start::default() }
}

fn usage(at_s: f64, user_s: f64, system_s: f64) -> Usage {
    Usage { tick: ticks(at_s), user_ns: ticks(user_s), system_ns: ticks(system_s), max_rss_bytes: 0 }
}

fn exec(at_s: f64, path: &str) -> Exec<'_> {
    Exec { tick: ticks(at_s), failed: false, path: path.as_bytes() }
}

fn child_end(pid: u32, at_s: f64, wait_status: u32) -> ChildEnd {
    ChildEnd { pid, realtime_ns: EPOCH_NS + ticks(at_s), wait_status, ..ChildEnd::default() }
}

#[test]
fn each_exec_image_has_its_own_share_of_the_time() {
    let fixture = Fixture::new();
    let mut shell = SyntheticImage::new(start(7, 1, "sh"), 0);
    shell.fact(exec(0.1, "/missing")).fact(Exec { failed: true, ..exec(0.1, "") });
    fixture.add(shell.fact(usage(1.0, 0.05, 0.25)).fact(exec(1.0, "/bin/app")));
    // Its first record of usage comes after 0.03 s of loading; the builder's own, of zero, is moved out of the way.
    let mut app = SyntheticImage::new(start(7, 1, "app"), ticks(1.5) + 1);
    app.fact(usage(1.5, 0.07, 0.26)).busy(0, 2.0, 3.0, STACK).fact(usage(4.0, 1.07, 0.5));
    fixture.add(app.fact(Exit { tick: ticks(4.0), code: 3 }));
    assert_eq!(
        fixture.rows(By::Job, "command status exit_code wall_s cpu_s system_s startup_s sampled_s"),
        ["app exited 3 2.53 1.27 0.25 0.02 1.0", "sh exited null 1.0 0.3 0.25 0.0 0.0"]
    );
    assert_eq!(fixture.open().overview(1).ending, Some(Ending::Exited(3)));
    fixture.assert_warnings(&[]);
}

#[test]
fn a_fork_that_only_execs_has_no_row_and_an_unrecorded_target_is_named() {
    let fixture = Fixture::new();
    fixture.add(SyntheticImage::new(start(7, 1, "sh"), 0).exit(1.0, 0.0, 0.0));
    fixture.add(SyntheticImage::new(Start { forked: true, ..start(8, 7, "sh") }, 5).fact(exec(0.1, "/opt/static")));
    assert_eq!(fixture.rows(By::Job, "pid"), ["7"]);
    fixture.assert_warnings(&["/opt/static was started and left no record"]);
}

#[test]
fn sleepers_side_by_side_gain_no_more_than_one_of_them_sleeps() {
    let fixture = Fixture::new();
    for pid in 7..12 {
        fixture.add(SyntheticImage::new(start(pid, 1, "app"), 0).busy(0, 0.0, 0.2, STACK).exit(1.0, 0.2, 0.3));
    }
    let findings = fixture.open().findings();
    let gain_s = findings.iter().find(|finding| finding.kind == "blocked").and_then(|finding| finding.gain_s);
    assert!(gain_s.is_some_and(|gain_s| (gain_s - 0.5).abs() < 0.02), "{findings:#?}");
}

#[test]
fn a_kill_during_an_exec_is_not_taken_for_an_exit() {
    for (wait_status, row) in [(Some(11), "signaled 11"), (None, "incomplete null"), (Some(0), "exited null")] {
        let fixture = Fixture::new();
        let stream = fixture.add(SyntheticImage::new(start(7, 1, "sh"), 0).fact(exec(0.1, "/bin/app")));
        let end = Vec::from_iter(wait_status.map(|status| child_end(7, 0.2, status).into()));
        fs::write(stream.with_file_name(layout::END), fact::to_chunk(&end)).unwrap();
        assert_eq!(fixture.rows(By::Job, "status signal"), [row]);
    }
}

#[test]
fn parents_tell_how_and_when_their_children_ended() {
    let fixture = Fixture::new();
    let mut parent = SyntheticImage::new(start(7, 1, "parent"), 0);
    let stream = fixture.add(parent.fact(child_end(8, 2.0, 11)).fact(child_end(8, 6.0, 0)).busy(0, 0.0, 0.5, STACK));
    fixture.add(&SyntheticImage::new(start(8, 7, "crashes"), ticks(0.5)));
    // The same pid again, and reaped long after its exit.
    fixture.add(SyntheticImage::new(Start { birth: 1, ..start(8, 7, "exits") }, ticks(3.0)).exit(4.0, 0.0, 0.0));
    fixture.add(SyntheticImage::new(start(9, 7, "orphan"), 0).busy(0, 0.0, 0.25, STACK));
    let end = ChildEnd { system_ns: ticks(0.25), ..child_end(7, 8.0, 9) };
    fs::write(stream.with_file_name(layout::END), fact::to_chunk(&[end.into()])).unwrap();
    assert_eq!(
        fixture.rows(By::Job, "command status signal wall_s cpu_s"),
        [
            "parent signaled 9 8.0 0.75",
            "crashes signaled 11 1.5 0.0",
            "exits exited null 1.0 0.0",
            "orphan incomplete null 0.2495 0.25"
        ]
    );
    fixture.assert_warnings(&["No end was seen for orphan (pid 9)"]);
}

#[test]
fn a_process_is_running_only_if_its_birth_matches() {
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    let birth: u64 = stat.rsplit(") ").next().unwrap().split(' ').nth(19).unwrap().parse().unwrap();
    for (birth, status) in [(birth, "running"), (birth + 1, "incomplete")] {
        let fixture = Fixture::new();
        let start = Start { birth, host: host.trim().as_bytes(), ..start(std::process::id(), 1, "test") };
        fixture.add(&SyntheticImage::new(start, 0));
        assert_eq!(fixture.rows(By::Job, "status"), [status]);
    }
}

#[test]
fn launchers_and_their_helpers_stay_out_and_missing_ranks_get_the_right_command() {
    let fixture = Fixture::new();
    fixture.add(SyntheticImage::new(start(7, 1, "/usr/bin/mpirun.openmpi"), 0).exit(5.0, 0.0, 0.0));
    fixture.add(SyntheticImage::new(start(8, 7, "ssh"), 1).exit(5.0, 0.0, 0.0));
    fixture.assert_warnings(&[
        "none of its ranks. To reach other hosts, put kymo after the launcher: `mpirun.openmpi ... kymo run",
    ]);
    let rank = Start { rank: Some(0), ranks: Some(4), ..start(9, 7, "app") };
    fixture.add(SyntheticImage::new(rank, ticks(1.0)).exit(3.0, 0.0, 0.0));
    assert_eq!(fixture.rows(By::Job, "rank command"), ["0 app"]);
    assert!((fixture.open().end_s() - 2.0).abs() < 1e-9, "time counts from the rank's start");
    fixture.assert_warnings(&["no record of ranks 1-3"]);
}

#[test]
fn hosts_are_aligned_by_realtime_at_any_tick_rate() {
    let fixture = Fixture::new();
    let stream = fixture.add(SyntheticImage::rank(0, 2).exit(1.0, 0.0, 0.0));
    let tick = |seconds: u64| 999 + seconds * 2_394_454_321;
    let pair = |at| ClockPair {
        tick: tick(at),
        monotonic_ns: ticks(5e5 + at as f64),
        realtime_ns: EPOCH_NS + ticks(3.0 + at as f64),
    };
    let start = Start { rank: Some(1), ..start(5, 1, "app") };
    let facts = [start.into(), pair(0).into(), pair(1).into(), Exit { tick: tick(10), code: 0 }.into()];
    fs::write(stream.with_file_name("far.5.0.stream"), fact::to_chunk(&facts)).unwrap();
    assert!((fixture.open().end_s() / 13.0 - 1.0).abs() < 5e-6);
}

#[test]
fn threads_have_their_own_times_and_sleepers_do_not_count() {
    let thread = |thread, last_s, cpu_s, preempted_s| ThreadUsage {
        thread,
        first_tick: 0,
        last_tick: ticks(last_s),
        cpu_ns: ticks(cpu_s),
        preempted_ns: ticks(preempted_s),
    };
    let fixture = Fixture::new();
    let mut image = SyntheticImage::new(Start { interruption_ns: 30_000, ..start(7, 1, "app") }, 0);
    let period_ns = ticks(1.0);
    image.samples(
        0,
        &[Sample {
            tick: 1,
            periods: 1,
            period: period_ns,
            reached_root: true,
            situation: <_>::default(),
            previous_cost_ticks: 6400,
            stack: STACK,
        }],
    );
    fixture.add(image.fact(thread(1, 2.0, 0.01, 0.5)).exit(3.0, 1.0, 0.05));
    let columns = "threads wall_s cpu_s blocked_s preempted_s samples overhead_s";
    assert_eq!(fixture.rows(By::Job, columns), ["2 3.0 1.0 1.95 0.55 1 0.0000364"]);
    assert_eq!(fixture.rows(By::Thread, columns), ["1 3.0 1.0 1.95 0.05 1 0.0000364", "1 2.0 0.01 1.49 0.5 0 0.0"]);
    assert_eq!(fixture.open().overview(1).threads, 1);
    fixture.assert_warnings(&[]);

    fixture.add(image.fact(thread(1, 2.0, 0.45, 0.45)));
    fixture.assert_warnings(&["the program waited for a core 26% of the time"]);
}

#[test]
fn losses_notices_and_missed_time_are_each_explained() {
    let fixture = Fixture::new();
    let lost = |cause| Lost { losses: Losses { samples: 5, events: 2, facts: 0, cause } };
    fixture.add(SyntheticImage::rank(0, 4).fact(lost(28)).exit(1.0, 1.0, 0.0));
    fixture.add(SyntheticImage::rank(1, 4).fact(lost(Losses::OVER_MAX_SIZE)).exit(1.0, 1.0, 0.0));
    let notice = |kind| Notice { kind, errno: 19 };
    let mut image = SyntheticImage::rank(2, 4);
    fixture.add(image.fact(notice(Notice::PERF_REFUSED)).fact(notice(Notice::MAPPING_REFUSED)).exit(1.0, 0.0, 0.0));
    fixture.add(SyntheticImage::rank(3, 4).busy(0, 0.0, 0.5, STACK).exit(1.0, 1.0, 0.0));
    assert_eq!(fixture.rows(By::Job, "dropped_events"), ["7", "7", "0", "0"]);
    fixture.assert_warnings(&[
        "7 records of app (rank 0) were dropped: No space left on device",
        "--max-size",
        "refused a shared mapping to app (rank 2): No such device",
        "Sampling missed 0.50 s of the 1.00 s of user CPU time in app (rank 3)",
    ]);
}

#[test]
fn a_chunk_that_is_cleanly_missing_is_noticed() {
    let fixture = Fixture::new();
    let mut image = SyntheticImage::rank(0, 1);
    let length = |image: &SyntheticImage| fs::read(fixture.add(image)).unwrap().len();
    let first_chunk = length(&image)..length(image.busy(0, 0.0, 0.01, STACK));
    let stream = fixture.add(image.busy(0, 0.01, 0.02, STACK).exit(0.02, 0.02, 0.0));
    let mut bytes = fs::read(&stream).unwrap();
    bytes.drain(first_chunk);
    fs::write(&stream, bytes).unwrap();
    fixture.assert_warnings(&["samples are missing from 1 of its chunks"]);
}

#[test]
fn any_cut_or_changed_byte_is_reported_and_the_rest_is_read() {
    let fixture = Fixture::new();
    fixture.add(SyntheticImage::rank(0, 2).busy(0, 0.0, 0.005, STACK).exit(1.0, 0.005, 0.0));
    let stream = fixture.add(SyntheticImage::rank(1, 2).busy(0, 0.0, 0.005, STACK).exit(1.0, 0.005, 0.0));
    let whole = fs::read(&stream).unwrap();
    for index in 0..whole.len() {
        let mut changed = whole.clone();
        changed[index] ^= 0x41;
        for bytes in [&whole[..index], &changed] {
            fs::write(&stream, bytes).unwrap();
            assert!(!fixture.open().gaps(kymo_analysis::Passes::all()).is_empty(), "byte {index}");
            let rows = fixture.rows(By::Job, "rank status samples");
            assert!(rows.contains(&"0 exited 5".into()) && rows.iter().any(|row| row.starts_with("1 ")), "{rows:?}");
        }
    }
}

#[test]
fn absurd_numbers_under_good_checksums_cause_no_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut number = move || [0, 1, u64::MAX, 1 << 63, random.u64(..), random.u64(..1 << 32)][random.usize(..6)];
    for _ in 0..100 {
        let fixture = Fixture::new();
        for (pid, tick) in [(1, 0), (1, 1), (2, 2)] {
            let (rank, ranks) = (Some(number() as u32), Some(number() as u32));
            let mut image =
                SyntheticImage::new(Start { rank, ranks, interruption_ns: number(), ..start(pid, 1, "") }, tick);
            for thread in 0..3 {
                let [a, b, c, d] = [(); 4].map(|()| number());
                image.fact(ClockPair { tick: a, monotonic_ns: b, realtime_ns: c });
                image.fact(Usage { tick: b, user_ns: c, system_ns: d, max_rss_bytes: a });
                image.fact(ThreadUsage { thread, first_tick: c, last_tick: d, cpu_ns: a, preempted_ns: b });
                image.fact(ChildEnd { pid: 2, realtime_ns: d, wait_status: a as u32, user_ns: b, system_ns: c });
                image.fact(Lost { losses: Losses { samples: a, events: b, facts: c, cause: d } });
                let sample = Sample {
                    tick: d,
                    periods: a >> 2,
                    period: b,
                    reached_root: true,
                    situation: <_>::default(),
                    previous_cost_ticks: c,
                    stack: STACK,
                };
                image.samples(thread, &[sample, sample]);
            }
            fixture.add(&image);
        }
        for to_s in [None, Some(1.0)] {
            let options = Options { selection: kymo_analysis::Selection { to_s, ..<_>::default() }, ..<_>::default() };
            let analysis = Analysis::open(fixture.directory.path(), options).unwrap();
            // The one stack, and `[system]`.
            assert!(analysis.overview(5).wall_s >= 0.0 && analysis.call_tree().len() <= 2);
            for (kind, by) in TableKind::ALL.iter().flat_map(|&kind| [(kind, By::Job), (kind, By::Thread)]) {
                let is_sound = |value: &Value| !matches!(value, Value::Number(it) if !it.is_finite() || *it < 0.0);
                assert!(analysis.table(kind, by).rows().iter().flatten().all(is_sound), "{}", kind.name);
            }
        }
    }
}
