//! Experiments that were made up: each limit is named when it is passed, and nothing blocks or writes outside.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::support::{EXPERIMENT, Fixture, Run, Scratch, assert_says_once};
use kymo_format::calls::Event::{Close, Enter, Stack};
use kymo_format::chunk::{Codec, Header, Kind};
use kymo_format::fact::{Asleep, ClockPair, Exit, Lost, Mark, MpiGroup, MpiStart, Name};
use kymo_format::limits::{self, Limit};
use kymo_format::live::Losses;
use kymo_format::mpi::{Call, Event};
use kymo_format::stack::{self, Frame};
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage, SyntheticMpi, ticks};
use kymo_format::{VERSION, codec, layout};

const COMMANDS: [&str; 5] = ["report", "export --to perfetto -o -", "view -o page.html", "stacks", "counters"];

fn experiment_of(images: &[SyntheticImage]) -> (Scratch, Vec<PathBuf>) {
    let scratch = Scratch::new();
    let experiment = SyntheticExperiment::create(&scratch.join(EXPERIMENT)).unwrap();
    let streams = images.iter().map(|image| experiment.add(image).unwrap()).collect();
    (scratch, streams)
}

fn with_region() -> SyntheticImage {
    let mut image = SyntheticImage::rank(0, 1);
    image.fact(Name { id: 1, kind: Name::REGION, text: b"step", ..Name::default() });
    image
}

/// `add` is given the most that is allowed, and then one more. A call that is recorded afterwards is always read.
#[track_caller]
fn assert_refused_past(limit: Limit, add: impl Fn(&mut SyntheticImage, usize)) {
    for amount in [limit.most, limit.most + 1] {
        let mut image = with_region();
        add(&mut image, amount);
        image.calls(1, &[(1, Enter { id: 1 }), (2, Close { newer: 0 })]).exit(1.0, 1.0, 0.0);
        let (scratch, streams) = experiment_of(&[image]);
        let regions = scratch.profile().table("regions");
        regions.assert_calls(&[("step", 1)]);
        if amount > limit.most {
            assert_says_once(&regions, &[streams[0].to_str().unwrap(), &limit.to_string()]);
        } else {
            assert!(!regions.warnings.contains("limit"), "{regions}");
        }
    }
}

fn number(value: usize) -> [u8; 4] {
    [value as u8 | 0x80, (value >> 7) as u8 | 0x80, (value >> 14) as u8 | 0x80, (value >> 21) as u8]
}

/// Of `count` ranks from `first` on.
fn group(image: &mut SyntheticImage, first: usize, count: usize) {
    image.fact(MpiGroup { number: first as u32, first: 0, runs: [first, 1, count].map(number).as_flattened() });
}

#[test]
fn records_past_their_size_are_refused() {
    assert_refused_past(limits::CHUNK_BYTES, |image, bytes| _ = image.chunk(Kind(999), 0, 0, 0, &vec![0; bytes]));
    // Four numbers and the label's length take seven bytes.
    assert_refused_past(limits::FACT_BYTES, |image, bytes| {
        image.fact(Mark { label: &vec![b'x'; bytes - 7], ..Mark::default() });
    });
}

#[test]
fn a_chunk_that_inflates_past_a_limit_is_refused() {
    let header = Header { codec: Codec::DEFLATE, ..Header::new(Kind(999), 0, 0, 0) };
    // Random bits, which deflate to a fifth or so.
    let mut random = fastrand::Rng::with_seed(4);
    let records = Vec::from_iter((0..limits::CHUNK_BYTES.most).map(|_| random.u8(..2)));
    let deflated = codec::to_deflated_chunk(header, &records).split_off(size_of::<Header>() + 3);
    assert_refused_past(limits::CHUNK_BYTES, |image, claimed| {
        image.chunk_with(header, &[&number(claimed)[..], &deflated].concat());
    });
    assert_refused_past(limits::INFLATED_BYTES, |image, ratio| _ = image.chunk_with(header, &number(4 * ratio)));
}

#[test]
fn stacks_past_their_depth_are_refused() {
    assert_refused_past(limits::STACK_FRAMES, |image, frames| {
        image.chunk(Kind::SAMPLES, 0, 0, 0, &[&number(frames << 4)[..], &[0, 0, 0], &vec![0; frames]].concat());
    });
    assert_refused_past(limits::STACK_FRAMES, |image, frames| {
        image.fact(Asleep { stack: stack::Stack::new(&vec![Frame::default(); frames]), ..Asleep::default() });
    });
    let stack = |depth| (1, Stack { depth, listed: Vec::new().into_iter() });
    assert_refused_past(limits::OPEN_CALLS, |image, depth| _ = image.calls(0, &[stack(depth)]));
    assert_refused_past(limits::OPEN_CALLS, |image, depth| {
        _ = image.calls(0, &[stack(depth - 1), (1, Enter { id: 0 })])
    });
}

#[test]
fn ranks_and_groups_past_their_number_are_refused() {
    assert_refused_past(limits::RANKS, |image, ranks| {
        image.fact(MpiStart { rank: Some(0), ranks: Some(ranks as u32), ..MpiStart::default() });
    });
    assert_refused_past(limits::RANKS, |image, members| group(image, 0, members));
    assert_refused_past(limits::GROUP_MEMBERS, |image, members| {
        let each = limits::RANKS.most;
        (0..members).step_by(each).for_each(|done| group(image, done / each, each.min(members - done)));
    });
}

#[test]
fn files_past_their_size_are_refused() {
    let scratch = Scratch::new();
    let launch = scratch.copy_fixture(VERSION).launches.remove(0).directory;
    let files = [
        (scratch.join(EXPERIMENT).join(layout::MANIFEST), limits::SETTINGS_BYTES),
        (launch.join(layout::SETTINGS), limits::SETTINGS_BYTES),
        (launch.join(layout::FILTERS), limits::LIST_BYTES),
    ];
    files.iter().for_each(|(path, limit)| File::create(path).unwrap().set_len(limit.most as u64 + 1).unwrap());
    let regions = scratch.profile().table("regions");
    regions.assert_calls(&[("step", 4)]);
    files.iter().for_each(|(path, limit)| assert_says_once(&regions, &[path.to_str().unwrap(), &limit.to_string()]));
}

/// Were each unlisted call held, this would take a hundred billion steps, and the far id 32 GiB.
#[test]
fn depths_and_ids_that_are_only_claimed_cost_nothing() {
    let mut image = with_region();
    image.fact(Name { id: u32::MAX - 1, kind: Name::REGION, text: b"far", ..Name::default() });
    let stack = |depth| Stack { depth, listed: vec![1].into_iter() };
    let deep = limits::OPEN_CALLS.most;
    let events = [stack(deep), Close { newer: 0 }, Enter { id: 1 }, Close { newer: deep - 1 }, Close { newer: 0 }];
    image.calls(0, &Vec::from_iter((0..125_000).zip(events.into_iter().cycle()))).exit(1.0, 1.0, 0.0);
    let (scratch, _) = experiment_of(&[image]);
    let regions = scratch.profile().table("regions");
    regions.assert_calls(&[("step", 25_000)]);
    assert_eq!(regions.named("step").number("total_s"), 25_000.0 * 4.0 / 1e9);
}

/// `debug_sections` is assembler. The function keeps the name that its symbol gives it.
#[track_caller]
fn assert_debug_information_refused(limit: Limit, debug_sections: &str, flags: &[&str]) {
    let mut fixture = Fixture::new();
    fs::write(fixture.scratch.join("more.s"), format!("{debug_sections}\n.section .note.GNU-stack")).unwrap();
    fixture.binaries[0] = fixture.scratch.compile_as("app", "gcc", "named_functions.c", &[flags, &["more.s"]].concat());
    fixture.experiment.add(fixture.rank(0, 1).busy(0, 0.0, 1.0, &fixture.stack("main")).exit(1.0, 1.0, 0.0)).unwrap();
    for _ in ["resolved", "again"] {
        let functions = fixture.scratch.profile().table("functions");
        assert_eq!(functions.with("function", "main").sum("self_s"), 1.0);
        assert_says_once(&functions, &[&fixture.binaries[0], &limit.to_string()]);
    }
}

#[test]
fn debug_sections_that_swell_or_nest_too_far_are_refused() {
    assert_debug_information_refused(limits::DECOMPRESSED_BYTES, ".section .debug_addr\n.zero 8000000", &["-g", "-gz"]);
    // A unit and a function that cover every address, and in it one inlined function within another.
    let nested = ".section .debug_abbrev\n.byte 1,0x11,1,0x11,1,0x12,6,0,0, 2,0x2e,1,0x11,1,0x12,6,0,0, 3,0x1d,1,0,0, 0\n\
                  .section .debug_info\n.long 2f-1f\n1: .short 4\n.long 0\n.byte 8\n\
                  .irp kind,1,2\n.byte \\kind\n.quad 1\n.long -1\n.endr\n.fill 200000,1,3\n2:\n\
                  .section .debug_line\n.byte 0";
    assert_debug_information_refused(limits::DEBUG_NESTING, nested, &[]);
}

fn make_fifo(scratch: &Scratch, path: &Path) {
    _ = fs::remove_file(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    scratch.command("mkfifo").arg(path).succeed();
}

fn run_every_command(scratch: &Scratch) {
    for command in COMMANDS {
        let (output, mut words) = (File::create(scratch.join("output")).unwrap(), command.split_whitespace());
        let mut kymo = scratch.kymo();
        let status = kymo.args(words.next()).arg(EXPERIMENT).args(words).stdout(output).output().unwrap();
        assert!(status.status.success(), "{command}: {status:?}");
        _ = fs::remove_file(scratch.join("page.html"));
    }
}

#[test]
fn times_at_the_ends_of_the_clock_overflow_nothing() {
    let images = [(0, u64::MAX), (u64::MAX, 0), (u64::MAX, u64::MAX)].into_iter().zip(0..).map(|(clocks, rank)| {
        let (mut image, (monotonic_ns, realtime_ns)) = (SyntheticImage::rank(rank, 3), clocks);
        image.fact(ClockPair { tick: 2, monotonic_ns, realtime_ns });
        image.fact(Mark { tick: u64::MAX, label: b"last", ..Mark::default() }).fact(Exit { tick: u64::MAX, code: 0 });
        image
    });
    let (scratch, _) = experiment_of(&Vec::from_iter(images));
    run_every_command(&scratch);
    assert_eq!(scratch.profile().table("processes").sum("rank"), 3.0);
}

#[test]
fn the_largest_counts_overflow_nothing() {
    let images = (0..2).map(|rank| {
        let mut image = SyntheticImage::rank(rank, 2);
        let mut mpi = SyntheticMpi::init(&mut image, rank, 2, ticks(0.1));
        let (polls, sites) = (
            Event::Polled { polls: u64::MAX, ticks: 1, is_estimated: false },
            [(); 2].map(|()| mpi.site("MPI_Test", <_>::default())),
        );
        for (site, start) in sites.into_iter().zip([ticks(0.2), ticks(0.3)]) {
            let run = Call { site, entered: start, exited: start + 10 };
            mpi.event(run, Event::Polling).event(run, polls).call(site, start + 20..start + 30, &[], &[]);
        }
        mpi.finalize(ticks(0.9));
        drop(mpi);
        let losses = Losses { samples: u64::MAX, events: u64::MAX, facts: u64::MAX, ..<_>::default() };
        image.counts(0, &[u64::MAX; 3]).fact(Lost { losses }).exit(1.0, 1.0, 0.0);
        image
    });
    let (scratch, _) = experiment_of(&Vec::from_iter(images));
    run_every_command(&scratch);
    for options in [&[][..], &["--from", "0.15s"]] {
        assert_eq!(scratch.profile().table_with("mpi", options).sum("calls"), u64::MAX as f64, "{options:?}");
    }
}

#[test]
fn a_fifo_in_the_place_of_any_file_blocks_nothing() {
    let scratch = Scratch::new();
    let experiment = scratch.copy_fixture(VERSION);
    let ([first, second], run) = (&experiment.launches[..], &experiment.run_directory) else { panic!("two ranks") };
    assert!(second.has_rank_file);
    let killed = first.images.iter().find(|files| files.live().exists()).unwrap();
    let exited = first.images.iter().find(|files| !files.live().exists()).unwrap();
    let mut paths = vec![experiment.path.join(layout::MANIFEST), killed.stream(), exited.live()];
    paths.extend([exited.stream().with_extension(layout::ARMNN_EXTENSION), layout::rank_file(&first.directory)]);
    paths.extend([layout::SETTINGS, layout::FILTERS, layout::NOTICES, layout::END].map(|it| first.directory.join(it)));
    let named = paths.clone();
    paths.extend([layout::CONTROL, "viewer.index", "viewer.part-1"].map(|name| run.join(name)));
    for cache in fs::read_dir(run.join(layout::SYMBOLS)).unwrap().map(|entry| entry.unwrap().path()) {
        paths.extend([layout::BINARIES, layout::EXCLUDED].map(|it| run.join(it).join(cache.file_stem().unwrap())));
        paths.extend(fs::read_to_string(&cache).unwrap().contains("fixture.c").then_some(cache));
    }
    paths.iter().for_each(|path| make_fifo(&scratch, path));
    fs::remove_file(killed.stream()).and_then(|()| symlink(&paths[0], killed.stream())).unwrap();

    run_every_command(&scratch);
    scratch.kymo().args(["ctl", EXPERIMENT, "status"]).finish();
    let regions = scratch.profile().table("regions");
    regions.assert_calls(&[("step", 4)]);
    named.iter().for_each(|path| assert_says_once(&regions, &[path.to_str().unwrap(), "not a regular file"]));
}

#[test]
fn no_link_leads_a_write_out_of_the_experiment() {
    let fixture = Fixture::new();
    let (scratch, run) = (&fixture.scratch, fixture.experiment.run_directory());
    fixture.experiment.add(fixture.rank(0, 1).busy(0, 0.0, 1.0, &fixture.stack("main")).exit(1.0, 1.0, 0.0)).unwrap();
    let (outside, kept) = (scratch.join("outside"), scratch.join("outside/kept"));
    fs::create_dir(&outside).and_then(|()| File::create(&kept)?.write_all(b"kept")).unwrap();
    for (target, name) in [(&outside, layout::SYMBOLS), (&kept, "viewer.index"), (&kept, "viewer.part-1")] {
        symlink(target, run.join(name)).unwrap();
    }
    run_every_command(scratch);
    assert_eq!((fs::read_dir(&outside).unwrap().count(), fs::read(&kept).unwrap()), (1, b"kept".into()));

    fs::rename(run, scratch.join("moved")).and_then(|()| symlink(scratch.join("moved"), run)).unwrap();
    let refused = scratch.kymo().args(["report", EXPERIMENT]).finish();
    assert!(!refused.status.success() && refused.stderr.contains("is a link"), "{refused}");
}

#[test]
fn a_newer_version_is_refused_whatever_else_its_manifest_holds() {
    let scratch = Scratch::new();
    let manifest = scratch.copy_fixture(VERSION).path.join(layout::MANIFEST);
    fs::write(manifest, format!(r#"{{"kymo_format": {}, "job": [1], "run": "first"}}"#, VERSION + 1)).unwrap();
    let refused = scratch.kymo().args(["report", EXPERIMENT]).finish();
    assert!(!refused.status.success() && refused.stderr.contains("use a newer kymo"), "{refused}");
}

/// The fuzz target stops at the libraries, so these reach the code that prints.
#[test]
fn changed_experiments_are_printed_without_a_panic() {
    let commands = ["report", "report --tree", "report --source burn", "report --table marks", "stacks", "top --once"];
    for (number, (mut case, command)) in (0..).zip(kymo_fuzz::seeds().into_iter().zip(commands.iter().cycle())) {
        let scratch = Scratch::new();
        case.mutate(number);
        case.write(&scratch.join(EXPERIMENT));
        let (verb, options) = command.split_once(' ').unwrap_or((command, ""));
        let run = scratch.kymo().args([verb, EXPERIMENT]).args(options.split_whitespace()).finish();
        assert!(matches!(run.status.code(), Some(0..=2)) && !run.stderr.contains("Usage:"), "{number}: {run}");
    }
}
