//! `regions`, `marks` and Flang's tables on synthetic experiments, whose right answers are exact.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::support::{Fixture, Run};
use kymo_format::calls::{self, Hook, Transfer};
use kymo_format::chunk::Kind;
use kymo_format::counts::ANY_THREAD;
use kymo_format::fact::{GeneratedCode, GeneratedLines, Mark, Name, Pause, Start, ThreadCost, ThreadUsage};
use kymo_format::filters::Filters;
use kymo_format::layout::{self, BinaryKey};
use kymo_format::settings::{Flag, Settings};
use kymo_format::stack::Frame;
use kymo_format::synthetic::{SyntheticImage, ticks};

type Event = calls::Event<std::vec::IntoIter<u32>>;

const REGIONS: &str = "name,kind,calls,self_s,total_s,throttled";

/// Events such as `1.5:+2`, after their time in seconds: `+ID` enters, `-` exits, `-N` closes the call with N newer
/// ones, `@ID` is a line, and `=ID,ID` is a stack record.
fn events(script: &str) -> Vec<(u64, Event)> {
    let event = |word: &str| {
        let (time, event) = word.split_once(':').unwrap();
        let numbers: Vec<u32> = event[1..].split_terminator(',').map(|it| it.parse().unwrap()).collect();
        let event = match &event[..1] {
            "+" => Event::Enter { id: numbers[0] },
            "-" => Event::Close { newer: numbers.first().map_or(0, |&newer| newer as usize) },
            "@" => Event::Line { id: numbers[0] },
            _ => Event::Stack { depth: numbers.len(), listed: numbers.into_iter() },
        };
        (ticks(time.parse().unwrap()), event)
    };
    script.split_whitespace().map(event).collect()
}

fn named(id: u32, kind: u32, text: &str) -> Name<'_> {
    Name { id, kind, text: text.as_bytes(), ..Name::default() }
}

fn pause(at_s: f64, is_paused: bool) -> Pause {
    Pause { tick: ticks(at_s), is_paused, is_final: false }
}

fn mark(at_s: f64, kind: u32, label: &str, cpu_s: f64) -> Mark<'_> {
    Mark { tick: ticks(at_s), kind, cpu_ns: ticks(cpu_s), max_rss_bytes: 4096, label: label.as_bytes() }
}

impl Fixture {
    /// Ids 1 to 3 are the functions `main`, `solve` and `kernel`, and 4 and 5 the regions `a` and `b`.
    fn instrumented(&self, rank: u32, ranks: u32) -> SyntheticImage {
        let mut image = self.rank(rank, ranks);
        for (id, frame) in (1..).zip(self.stack("main solve kernel")) {
            image.fact(Name { id, kind: Name::FUNCTION, frame, ..Name::default() });
        }
        image.fact(named(4, Name::REGION, "a")).fact(named(5, Name::REGION, "b"));
        image
    }

    /// One rank that exits at 10 s, and has used no CPU time.
    fn with(fill: impl FnOnce(&Self, &mut SyntheticImage)) -> Self {
        let fixture = Self::new();
        let mut image = fixture.instrumented(0, 1);
        fill(&fixture, &mut image);
        fixture.experiment.add(image.exit(10.0, 0.0, 0.0)).unwrap();
        fixture
    }

    fn with_calls(script: &str) -> Self {
        Self::with(|_, image| _ = image.calls(0, &events(script)))
    }

    fn launch_file(&self, name: &str, bytes: &[u8]) {
        fs::write(self.experiment.run_directory().join(format!("{}0", layout::LAUNCH_PREFIX)).join(name), bytes)
            .unwrap();
    }

    fn filter(&self, include: &[&str], exclude: &[&str], follow: Option<&str>) -> Filters {
        let [include, exclude] = [include, exclude].map(|globs| globs.iter().map(|&glob| glob.to_owned()).collect());
        let filters = Filters { include, exclude, follow: follow.map(str::to_owned) };
        self.launch_file(layout::FILTERS, &serde_json::to_vec(&filters).unwrap());
        filters
    }

    /// Standard error has one line for each part, in order.
    #[track_caller]
    fn assert_says(&self, options: &str, parts: &[&str]) {
        let said = self.scratch.kymo().arg("report").args(options.split_whitespace()).finish().stderr;
        let all_match =
            said.lines().count() == parts.len() && said.lines().zip(parts).all(|(it, part)| it.contains(part));
        assert!(all_match, "{said}");
    }
}

#[test]
fn recursion_counts_once_even_across_ids_and_open_functions_end_with_their_thread() {
    let fixture = Fixture::with(|fixture, image| {
        image.fact(Name { id: 6, kind: Name::FUNCTION, frame: fixture.stack("solve")[0], ..Name::default() });
        image.calls(0, &events("0:= 0:+1 1:+2 2:+6 3:+3")).calls(0, &events("3:=1,2,6,3 4:- 5:- 7:-"));
        image.calls(1, &events("1:= 1:+3"));
        image.fact(ThreadUsage { thread: 1, first_tick: ticks(1.0), last_tick: ticks(1.5), ..ThreadUsage::default() });
    });
    let rows = [REGIONS, "solve,function,2,5,6,false", "main,function,1,4,10,false", "kernel,function,2,1.5,1.5,false"];
    fixture.assert_csv("--table regions", &rows);
    fixture.assert_says("--table regions", &[]);
    let clipped =
        [REGIONS, "solve,function,0,1.5,2.5,false", "kernel,function,1,1,1,false", "main,function,0,0,2.5,false"];
    fixture.assert_csv("--table regions --from 2.5 --to 5", &clipped);
}

#[test]
fn repairs_are_reported_once_with_their_counts_and_names() {
    let fixture = Fixture::with(|_, image| {
        image.fact(named(6, Name::OVERLAP, "a")).fact(named(7, Name::UNMATCHED_END, "x"));
        image.fact(named(8, Name::UNMATCHED_END, "y")).fact(named(9, Name::MISSED_EXIT, ""));
        image.calls(0, &events("0:= 1:+4 2:+5 4:-1")).counts(0, &[0, 0, 0, 0, 0, 0, 1, 2, 1, 5]);
        image.counts(1, &[0, 0, 0, 0, 0, 0, 0, 1]);
    });
    fixture.assert_csv("--table regions", &[REGIONS, "b,user,1,8,8,false", "a,user,1,1,3,false"]);
    let parts = [
        "nothing open, 4 times: 'x' × 3, 'y' × 1.",
        "newer one was open, once: 'a'.",
        "exit hook, 5 times.",
        "never ended, once: 'b'.",
    ];
    fixture.assert_says("--table regions", &parts);
    fixture.assert_says("--table functions", &parts[..3]);
}

#[test]
fn a_throttled_name_has_exact_calls_and_leaves_its_time_with_its_caller() {
    let fixture = Fixture::with(|_, image| {
        image.calls(0, &events("0:= 0:+1 1:+2 2:+3 3:- 5:- 6:-"));
        image.counts(1, &[0, 0, 1000]).counts(ANY_THREAD, &[0, 0, 0, 7]);
        image.fact(ThreadCost { thread: 0, hook_ticks: ticks(1.0 / 512.0), storing_ticks: ticks(0.125) });
    });
    let rows = [REGIONS, "main,function,1,5,6,false", "kernel,function,8,1,1,false", "solve,function,1001,,,true"];
    fixture.assert_csv("--table regions", &rows);
    fixture.assert_csv("--table regions --to 60", &rows);
    fixture.assert_says("--table regions", &["7 times: 'kernel'. It was counted and not timed."]);
    assert!(fixture.report("--table regions --by thread --format csv").contains("\n0,1000,,kernel,function,7,0,0,"));
    let clipped = [REGIONS, "main,function,1,3,4,false", "kernel,function,1,1,1,false", "solve,function,,,,true"];
    fixture.assert_csv("--table regions --to 4", &clipped);
    fixture.assert_says("--table regions --to 4", &["cannot be placed"]);

    assert_eq!(fixture.scratch.profile().table("processes").only().number("overhead_s"), 0.125 + 1.0 / 512.0);
    let summary = fixture.report("");
    let rows: Vec<String> = summary.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect();
    assert!(
        rows.contains(&"main 1 5.000 6.000".into()) && rows.contains(&"solve 1001 - throttled".into()),
        "{summary}"
    );
}

#[test]
fn paused_time_belongs_to_nothing_and_is_not_missed_by_sampling() {
    let fixture = Fixture::new();
    let mut image = fixture.instrumented(0, 1);
    image.fact(pause(2.0, true)).fact(pause(3.0, true)).fact(pause(5.0, false));
    image.fact(Pause { is_final: true, ..pause(8.0, true) }).fact(pause(9.0, false));
    // While paused, `solve` gave way to the region, which the hook at 7 s is the first to tell.
    image.calls(0, &events("0:= 0:+1 1:+2 7:=1,4 7:+3 7.5:- 8.5:="));
    image.busy(0, 0.0, 2.0, &fixture.stack("main")).busy(0, 5.0, 8.0, &fixture.stack("main"));
    fixture.experiment.add(image.exit(10.0, 10.0, 0.0)).unwrap();
    let timed = ["a,user,0,2.5,3,false", "main,function,1,1,5,false", "solve,function,1,1,1,false"];
    fixture.assert_csv("--table regions", &[&[REGIONS], &timed[..], &["kernel,function,1,0.5,0.5,false"]].concat());
    fixture.assert_says("--table regions", &[]);
    assert!(fixture.report("").contains("Recording was paused or ended for 5.00 s of 10.00 s."));
}

#[test]
fn the_summary_says_that_recording_was_never_resumed() {
    let fixture = Fixture::with(|_, image| _ = image.fact(pause(0.0, true)));
    let mut settings = Settings::default();
    settings.set(Flag::START_PAUSED, true);
    fixture.launch_file(layout::SETTINGS, &settings.to_file());
    assert!(fixture.report("").contains("never resumed"));
}

#[test]
fn a_damaged_chunk_loses_only_its_own_calls_and_time() {
    let fixture = Fixture::with(|_, image| {
        image.calls(0, &events("0:= 0:+1 1:+2 2:-")).chunk(Kind::CALLS, 0, ticks(2.0), ticks(6.0), &[0xff]);
        image.calls(0, &events("6:=1,3 7:- 8:-"));
    });
    let rows = [REGIONS, "main,function,1,2,4,false", "kernel,function,0,1,1,false", "solve,function,1,1,1,false"];
    fixture.assert_csv("--table regions", &rows);
    fixture.assert_says("--table regions", &["damaged chunks"]);
}

#[test]
fn filters_leave_time_with_the_caller_and_tell_of_patterns_that_match_nothing() {
    let fixture = Fixture::with_calls("0:= 0:+1 1:+2 2:+4 3:+3 4:- 5:- 6:- 7:-");
    fixture.filter(&[], &["s?lv*", "KERNEL"], None);
    let rows = [REGIONS, "main,function,1,4,7,false", "a,user,1,2,3,false", "kernel,function,1,1,1,false"];
    fixture.assert_csv("--table regions", &rows);
    fixture.assert_says("--table regions", &["--exclude 'KERNEL' matched no"]);

    // `exchange` was never recorded, because the launcher listed it.
    let filters = fixture.filter(&["k*", "solve"], &["solve", "exchange"], None);
    let path = &fixture.binaries[0];
    let listed = kymo_analysis::excluded_functions(Path::new(path), &filters).unwrap();
    let is_listed = fixture.stack("main solve exchange kernel").into_iter().map(|it| listed.contains(&it.address()));
    assert!(listed.is_sorted() && is_listed.eq([true, true, true, false]));
    let directory = fixture.experiment.run_directory().join(layout::EXCLUDED);
    fs::create_dir(&directory).unwrap();
    let key = BinaryKey::from(&fixture.module(crate::support::APP)).to_string();
    fs::write(directory.join(key), Vec::from_iter(listed.iter().flat_map(|it| it.to_le_bytes()))).unwrap();
    fixture.assert_csv("--table regions", &[REGIONS, "a,user,1,2,3,false", "kernel,function,1,1,1,false"]);
    fixture.assert_says("--table regions", &[]);
}

#[test]
fn follow_hides_the_descendants_that_do_not_match() {
    let fixture = Fixture::with_calls("0:=");
    for (pid, command) in [(7, "/bin/solver\0"), (8, "/solver/gzip\0")] {
        let start = Start { pid, parent_pid: 1000, host: b"node", command: command.as_bytes(), ..Start::default() };
        fixture.experiment.add(SyntheticImage::new(start, ticks(1.0)).exit(2.0, 0.0, 0.0)).unwrap();
    }
    fixture.filter(&[], &[], Some("^solv"));
    assert_eq!(fixture.scratch.profile().table("processes").texts("command"), ["app", "/bin/solver"]);
}

#[test]
fn flang_lines_have_counts_and_their_own_time() {
    let fixture = Fixture::with(|_, image| {
        let line = |id, text, line| Name { file: b"f.f90", line, ..named(id, Name::FORT_LINE, text) };
        image.fact(named(6, Name::FORT_FUNCTION, "outer")).fact(named(7, Name::FORT_FUNCTION, "inner"));
        image.fact(line(8, "outer", 10)).fact(line(9, "outer", 11)).fact(line(10, "inner", 20));
        image.fact(line(11, "outer", 12)).counts(0, &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 50]);
        image
            .calls(0, &events("0:= 0:+6 1:@8 2:+7 2.5:@10"))
            .calls(0, &events("2.5:=6,7 4:- 5:+4 6:@9 6.5:- 7:@8 8:@11 9:-"));
    });
    let columns = ["file,line,function,self_s,count,time_s,system_s,blocked_s,called_from", ",,[blocked],0,,,0,10,"];
    let kept = ["f.f90,11,outer,0,1,1,0,0,", "f.f90,12,outer,0,51,,0,0,"];
    let all = [&columns[..], &["f.f90,10,outer,0,2,4,0,0,"], &kept, &["f.f90,20,inner,0,1,1.5,0,0,"]];
    fixture.assert_csv("--table lines", &all.concat());
    fixture.filter(&[], &["INNER"], None);
    fixture.assert_csv("--table lines", &[&columns[..], &["f.f90,10,outer,0,2,6,0,0,"], &kept].concat());
    fixture.assert_csv("--table regions", &[REGIONS, "outer,fort,1,7.5,9,false", "a,user,1,1.5,1.5,false"]);
}

#[test]
fn flang_transfers_match_by_peer_and_by_request() {
    use Hook::*;
    let hooks = [
        (0.0, Send, 1, 10, 0),
        (0.5, Recv, 2, 20, 0),
        (1.0, Send, 1, 30, 0),
        (1.5, SendDone, 1, 0, 0),
        (2.0, SendDone, 1, 0, 0),
        (2.5, RecvDone, 2, 0, 0),
        (3.0, RecvDone, 2, 0, 0),
        (3.0, Copy, 0, 5, 0),
        (3.25, CopyDone, 0, 0, 0),
        (4.0, Asend, 3, 100, 7),
        (4.0, Arecv, 3, 200, 8),
        (4.5, AsendDone, 3, 0, 0),
        (5.0, ArecvDone, 3, 0, 0),
        (5.0, Await, 0, 0, 8),
        (8.0, AwaitDone, 0, 0, 8),
        (9.0, Send, -1, 1, 0),
    ];
    let fixture = Fixture::with(|_, image| {
        for (at_s, hook, peer, bytes, request) in hooks {
            let transfer = (ticks(at_s), Event::Transfer(Transfer { hook, peer, bytes, request }));
            image.calls(0, &[events(&format!("{at_s}:=")).remove(0), transfer]);
        }
    });
    let columns = "sender,receiver,kind,count,bytes,time_s";
    let blocking = ["0,1,fort,2,40,2.5", "2,0,fort_recv,1,20,2"];
    let rest = ["0,3,fort,1,100,0.5", "0,0,copy,1,5,0.25", "0,,fort,1,1,0"];
    fixture.assert_csv("--table messages", &[&[columns, "3,0,fort_recv,1,200,4"], &blocking[..], &rest].concat());
    fixture.assert_says("--table messages", &["same peer, once", "matched no transfer, once", "no _done, once"]);
    fixture.assert_csv("--table messages --from 6 --to 7", &[columns, "3,0,fort_recv,0,0,1"]);
}

#[test]
fn between_uses_each_process_s_own_marks() {
    let fixture = Fixture::new();
    for (rank, from_s) in [(0, Some(1.0)), (1, Some(3.0)), (2, None)] {
        let mut image = fixture.instrumented(rank, 3);
        image.fact(mark(0.5, Mark::USER, "done", 0.5));
        if let Some(from_s) = from_s {
            image.fact(mark(from_s, Mark::USER, "Go", 0.5)).fact(mark(4.0, Mark::CONTROL, "done", 0.75));
            image.fact(mark(4.5, Mark::PERIODIC, "Go", 1.0));
        }
        image.calls(0, &events("0:= 0:+1 2:+2 5:- 5:-")).busy(0, 0.0, 5.0, &fixture.stack("main"));
        fixture.experiment.add(image.exit(5.0, 5.0, 0.0)).unwrap();
    }
    let columns = "rank,pid,time_s,kind,label,cpu_s,max_rss_bytes";
    let early = [columns, "0,1000,0,lifecycle,start,0,", "0,1000,0.5,user,done,0.5,4096", "0,1000,1,user,Go,0.5,4096"];
    let late = ["0,1000,4,control,done,0.75,4096", "0,1000,4.5,lifecycle,Go,1,4096", "0,1000,5,lifecycle,end,5,4096"];
    fixture.assert_csv("--table marks --rank 0", &[&early[..], &late].concat());
    fixture.assert_csv("--table marks --rank 0 --between Go Go", &[columns, early[3], late[0], late[1]]);
    fixture.assert_csv(
        "--table stacks --by rank --between go DONE",
        &["rank,stack,self_s,system_s,blocked_s", "0,main,3,0,0", "1,main,1,0,0"],
    );
    fixture.assert_csv("--table stacks --between start end --to 1", &["stack,self_s,system_s,blocked_s", "main,3,0,0"]);
    let rows = [REGIONS, "solve,function,1,3,3,false", "main,function,0,1,4,false"];
    fixture.assert_csv("--table regions --between Go done", &rows);
    let processes = fixture.scratch.profile().table_with("processes", &["--between", "Go", "done"]);
    assert_eq!((processes.sum("wall_s"), processes.sum("cpu_s")), (4.0, 0.5));
    fixture.assert_says("--table stacks --between Go done", &["'done': app (rank 2)"]);
    fixture.assert_says("--between Go stop", &["'stop'; choose from 'Go', 'done', 'end', 'start'"]);
}

#[test]
fn a_user_region_of_the_first_thread_covers_all_samples_and_a_function_only_its_own() {
    let fixture = Fixture::with(|fixture, image| {
        image.calls(0, &events("0:= 1:+4 2:+2 2.5:+2 3:- 3.5:- 4:- 6:+4 7:-")).calls(1, &events("0:= 8:+5 9:-"));
        image.busy(0, 0.0, 10.0, &fixture.stack("main")).busy(1, 3.0, 10.0, &fixture.stack("kernel"));
    });
    fixture.assert_csv("--table stacks --region A", &["stack,self_s,system_s,blocked_s", "main,4,0,0", "kernel,2,0,0"]);
    fixture.assert_csv("--table stacks --region a --to 2", &["stack,self_s,system_s,blocked_s", "main,1,0,0"]);
    fixture.assert_csv("--table stacks --region solve", &["stack,self_s,system_s,blocked_s", "main,1.5,0,0"]);
    fixture.assert_csv("--table stacks --region b", &["stack,self_s,system_s,blocked_s", "kernel,1,0,0"]);
    fixture.assert_says("--region slove", &["the nearest are solve"]);
    fixture.assert_says("--region a --table regions", &["--region chooses samples"]);
}

#[test]
fn generated_code_is_named_by_address_and_time() {
    let at = |address| Frame::new(Frame::NO_MODULE, address);
    let load = |at_s, start, bytes, name: &'static str| GeneratedCode {
        tick: ticks(at_s),
        start: at(start),
        bytes,
        name: name.as_bytes(),
        file: b"jit.py",
    };
    let fixture = Fixture::with(|_, image| {
        let table: Vec<u8> = [0u32, 7, 8, 9, 24, 11].into_iter().flat_map(u32::to_le_bytes).collect();
        image.fact(load(1.0, 0x100, 32, "first")).fact(GeneratedLines { start: at(0x100), table: &table });
        image.fact(load(3.0, 0x100, 0, "")).fact(load(4.0, 0x108, 16, "second")).fact(load(8.5, 0xf0, 64, "third"));
        image.busy(0, 0.0, 10.0, &[at(0x110)]);
    });
    let rows = [
        "file,line,function,self_s,count,time_s,system_s,blocked_s,called_from",
        "jit.py,,second,4.5,,,0,0,",
        ",,[generated code],2,,,0,0,",
        "jit.py,9,first,2,,,0,0,",
        "jit.py,,third,1.5,,,0,0,",
        ",,[blocked],0,,,0,10,",
    ];
    fixture.assert_csv("--table lines", &rows);
}

/// The naive replay holds the stack and steps through every nanosecond.
#[test]
fn the_parallel_fold_agrees_with_a_naive_replay() {
    const NAMES: [&str; 8] = ["", "p", "q", "r", "p", "s", "throttled", "t"];
    for seed in 0..6 {
        let (fixture, mut random) = (Fixture::new(), fastrand::Rng::with_seed(seed));
        let mut image = fixture.rank(0, 1);
        (1..).zip(&NAMES[1..]).for_each(|(id, name)| _ = image.fact(named(id, Name::REGION, name)));
        let mut edges = Vec::from_iter((0..6).map(|_| random.u64(..24_000)));
        edges.sort_unstable();
        (0..)
            .zip(&edges)
            .for_each(|(at, &tick)| _ = image.fact(Pause { tick, is_paused: at % 2 == 0, is_final: false }));
        let range = if seed % 2 == 0 { 0..30_000 } else { random.u64(..8) * 1000..random.u64(12..24) * 1000 };

        let (mut stack, mut chunk) = (Vec::new(), events("0:="));
        let mut expected: BTreeMap<&str, [u64; 3]> = BTreeMap::new();
        for tick in 0..24_000 {
            // Some seeds go deeper than a stack record lists, and come back.
            let entering = if seed < 3 {
                0.5
            } else if tick < 9000 {
                0.7
            } else {
                0.3
            };
            if random.u8(..100) == 0 {
                let opening = (tick, Event::Stack { depth: stack.len(), listed: stack.clone().into_iter() });
                image.calls(0, &std::mem::replace(&mut chunk, vec![opening]));
            } else if stack.is_empty() || random.f64() < entering {
                let id = random.u32(1..NAMES.len() as u32);
                stack.push(id);
                chunk.push((tick, Event::Enter { id }));
                expected.entry(NAMES[id as usize]).or_default()[0] += u64::from(range.contains(&tick));
            } else {
                let newer = if random.u8(..10) == 0 { random.usize(..stack.len()) } else { 0 };
                stack.remove(stack.len() - 1 - newer);
                chunk.push((tick, Event::Close { newer }));
            }
            if range.contains(&tick) && edges.iter().filter(|&&edge| edge <= tick).count() % 2 == 0 {
                let timed = || stack.iter().rev().map(|&id| NAMES[id as usize]).filter(|&name| name != "throttled");
                for (&name, [_, own, total]) in &mut expected {
                    *own += u64::from(timed().next() == Some(name));
                    *total += u64::from(name != "throttled" && timed().any(|open| open == name));
                }
            }
        }
        image.calls(0, &chunk).counts(0, &[0, 0, 0, 0, 0, 0, 1]);
        fixture.experiment.add(image.exit(24e-6, 0.0, 0.0)).unwrap();

        let [from, to] = [range.start, range.end].map(|tick| format!("{}us", tick / 1000));
        let table = fixture.scratch.profile().table_with("regions", &["--from", &from, "--to", &to]);
        expected.remove("throttled");
        for (name, figures) in expected {
            let rows = table.with("name", name);
            let found = [rows.sum("calls") as u64, ticks(rows.sum("self_s")), ticks(rows.sum("total_s"))];
            assert_eq!(found, figures, "{name} with seed {seed}");
        }
    }
}
