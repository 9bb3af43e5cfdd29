//! Sound experiments that between them hold every kind of chunk, fact and file.

use std::path::Path;
use std::process::Command;

use kymo_analysis::symbols;
use kymo_format::armnn::{self, FIRST_ID};
use kymo_format::chunk::{HEADER_BYTES, Header, MetricId};
use kymo_format::control::{self, Head, PostedMark};
use kymo_format::fact::{
    self, Asleep, Fact, GeneratedCode, GeneratedLines, Metric, Module, Name, Notice, Pause, Start,
};
use kymo_format::mpi::{Call, Counter, Envelope, Event, Message, Ordinal, Pattern, Posted, Target};
use kymo_format::sample::Sample;
use kymo_format::settings::Settings;
use kymo_format::situation::{LockId, LockKind, Situation, SleepKind};
use kymo_format::stack::Frame;
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage, SyntheticMpi, WORLD};
use kymo_format::{VERSION, calls, counters};
use zerocopy::{FromBytes, IntoBytes};

use crate::case::{Case, Piece, Place};

const CRATE: &str = env!("CARGO_MANIFEST_DIR");
const MS: u64 = 1_000_000;

/// Each experiment, with each way to read it.
pub fn seeds() -> Vec<Case> {
    let recorded = |name: &str, first_launch| {
        Case::of_experiment(
            Path::new(&format!("{CRATE}/../kymo-format/fixtures/version-{name}/experiment")),
            first_launch,
        )
    };
    // Those two launches have version 1's callers of a site, and its sleeping threads.
    let recorded = (1..=VERSION).map(|it| recorded(&it.to_string(), 0)).chain([recorded("1-other-sources", 3)]);
    let cases = recorded.chain([rare_mpi(), rare_facts(), with_binary("-gz=none"), with_binary("-gz=zlib")]);
    cases.flat_map(|case| (0..Case::READINGS).map(move |reading| Case { reading, ..case.clone() })).collect()
}

fn case_of(images: &[SyntheticImage]) -> Case {
    let scratch = tempfile::tempdir().unwrap();
    let experiment = SyntheticExperiment::create(scratch.path()).unwrap();
    images.iter().for_each(|image| _ = experiment.add(image).unwrap());
    Case::of_experiment(scratch.path(), 0)
}

/// Two hosts whose clocks disagree, and a job that never ends.
fn rare_mpi() -> Case {
    case_of(&[0, 1].map(|rank| {
        let (host, peer, at) = ([b'a' + rank as u8], 1 - rank, |ms: u64| (ms + 3 * u64::from(rank)) * MS);
        let start = Start { pid: 9, rank: Some(rank), ranks: Some(2), host: &host, ..Start::default() };
        let mut image = SyntheticImage::new(start, 0);
        image.module(1, "app").busy(0, 0.0, 0.02, &[Frame::new(1, 8), Frame::new(1, 16)]);
        let mut mpi = SyntheticMpi::init(&mut image, rank, 2, at(1));
        let [any, barrier, last] = ["MPI_Wait", "MPI_Barrier", "MPI_Finalize"].map(|it| mpi.site(it, Frame::new(1, 8)));
        mpi.send(any, at(2)..at(3), peer, 0, 8).receive(any, at(3)..at(4), peer, 0, 8);
        for (ms, pattern) in (4..).zip([Pattern::AllToAll, Pattern::Prefix, Pattern::Neighbours, Pattern::AllToRoot]) {
            let moves = [Target::Rank(peer), Target::Higher(WORLD)].map(|to| Event::Contributed { to, bytes: 8 });
            mpi.collective(barrier, at(ms)..at(ms + 1), pattern, Some(0), &moves);
        }
        let (envelope, posted) = (Envelope { communicator: WORLD, peer, tag: 1 }, Posted { site: any, tick: at(2) });
        let message = Message { envelope, ordinal: Ordinal::Known(0), bytes: 8 };
        let collective = mpi.next_collective(WORLD, Pattern::Loose, None);
        let events = [
            Event::Sent { message, is_synchronous: true, is_blocking: false },
            Event::Probed { message },
            Event::Received { message: Message { ordinal: Ordinal::Later(1), ..message }, posted: Some(posted) },
            Event::Resolved { token: 1, ordinal: 0 },
            Event::SendDone { message, is_synchronous: true, posted },
            Event::SendCancelled { message, later: 1, posted },
            Event::ReceiveCancelled { posted },
            Event::Collective { collective, is_blocking: false },
            Event::CollectiveDone { collective, posted },
            Event::OneSided { target: peer, bytes: 8, is_get: true },
            Event::File { bytes: 8, is_write: true },
        ];
        mpi.event(
            Call { site: any, entered: at(8), exited: at(9) },
            Event::Polled { polls: 9, ticks: MS / 2, is_estimated: false },
        );
        mpi.call(any, at(9)..at(10), &[], &events);
        mpi.event(Call { site: 0, entered: at(11), exited: at(11) }, Event::Throttled { is_on: true });
        let awaited =
            [Event::Awaits { envelope, is_send: false }, Event::AwaitsCollective { communicator: 1, ordinal: 5 }];
        mpi.enter([any, last][rank as usize], at(12), &awaited);
        _ = [Counter::Ticks { site: any }, Counter::FailedPollTicks { site: any }].map(|it| mpi.counter(it));
        drop(mpi);
        image.counts(0, &[0, 3, 0, 0, MS, MS]);
        image
    }))
}

/// Pauses, generated code, every kind of frame, a second metric, sleepers, deep and overlapping calls,
/// Arm NN and the control file.
fn rare_facts() -> Case {
    use calls::Event::{Close, Enter, Stack};
    let (mut image, start) = (SyntheticImage::rank(0, 1), Frame::new(Frame::NO_MODULE, 64));
    image.fact(GeneratedCode { tick: 1, start, bytes: 32, name: b"kernel", file: b"kernel.c" });
    image.fact(GeneratedLines { start, table: [0_u32, 7, 16, 9].as_bytes() }).busy(0, 0.0, 0.01, &[start]);
    image.fact(Pause { tick: 3 * MS, is_paused: true, is_final: false }).fact(Pause { tick: 4 * MS, ..<_>::default() });
    image.fact(Asleep {
        tick: 5 * MS,
        thread: 1,
        stack: kymo_format::stack::Stack::new(&[start]),
        ..Asleep::default()
    });
    image.fact(Name { id: 1, kind: Name::REGION, text: b"step", ..Name::default() });
    image.fact(Name { id: 2, kind: Name::PYTHON_CODE, text: b"step", file: b"step.py", ..Name::default() });
    image.fact(Name { id: 3, kind: Name::FRAME, text: b"[named]", ..Name::default() });
    let mixed = [start, Frame::interpreted(2, 7), Frame::named(3)];
    let fault = Sample {
        tick: MS,
        periods: 2,
        period: 9,
        reached_root: true,
        situation: <_>::default(),
        previous_cost_ticks: 0,
        stack: &mixed,
    };
    image.busy(1, 0.0, 0.003, &mixed).fact(Metric { id: 2, name: b"page-faults", unit: b"faults" });
    image.samples_of(MetricId(2), 0, &[fault]).fact(fact::OpenMpThread { thread: 1, number: 1 });
    let lock = LockId::new(LockKind::OpenMpLock, 64);
    let sleep = |tick, situation| Sample { tick, periods: 900, period: 1000, situation, ..fault };
    let waits = [
        sleep(MS, Situation { awaited_lock: lock, sleeps: 2, ..Situation::default() }),
        sleep(2 * MS, Situation { thread: 1, held_lock: lock, ..Situation::default() }),
        sleep(3 * MS, Situation { awaited_thread: 2, sleep_kind: SleepKind::Thread, ..Situation::default() }),
    ];
    let in_kernel = Situation { is_in_kernel: true, ..Situation::default() };
    image.samples_of(MetricId::BLOCKED, 0, &waits).samples(1, &[sleep(4 * MS, in_kernel)]);
    let stack = |depth| Stack { depth, listed: vec![1, 1].into_iter() };
    let events =
        [stack(2), Enter { id: 1 }, Close { newer: 1 }, stack(9), Enter { id: 1 }, Close { newer: 8 }, stack(9)];
    image.calls(0, &Vec::from_iter((1..).map(|ms| ms * MS).zip(events))).exit(0.01, 0.01, 0.0);

    let mut case = case_of(&[image]);
    let names = [(FIRST_ID, Name::ARMNN_INFERENCE), (FIRST_ID + 1, Name::ARMNN_LAYER)];
    let mut facts = names.map(|(id, kind)| Fact::from(Name { id, kind, text: b"layer", ..Name::default() })).to_vec();
    facts.push(fact::Counter { id: FIRST_ID, backend: counters::Backend::Armnn as u32, ..<_>::default() }.into());
    case.add_facts(Place::ArmnnFact, 0, &fact::to_chunk(&facts)[HEADER_BYTES..]);
    let spans = names.map(|(id, _)| armnn::Span { id, tid: 1000, begin: MS, end: 6 * MS });
    let reading = armnn::reading_to_chunk(FIRST_ID, 0, MS, &[(FIRST_ID, counters::Value::Real(f64::NAN))]);
    for chunk in [armnn::spans_to_chunk(FIRST_ID, 0, &spans), reading] {
        let (header, records) = Header::read_from_prefix(&chunk).unwrap();
        case.add_chunk(Place::ArmnnChunk, 0, &header, records);
    }
    let notice = fact::to_chunk(&[Notice { kind: Notice::ARMNN_GAP, errno: 0 }.into()]);
    case.add_facts(Place::NoticeFact, 0, &notice[HEADER_BYTES..]);
    let marks = [PostedMark { sequence: 1, kind: 0, label: b"mark" }];
    let file = control::to_file(&Head::new(&Settings::default()), &marks).unwrap();
    case.pieces.extend([Piece::new(Place::Control, 0, &file[size_of::<u32>()..]), Piece::new(Place::Finished, 0, &[])]);
    case
}

/// An archived binary, with samples and counted blocks all over its code.
fn with_binary(compression: &str) -> Case {
    let scratch = tempfile::tempdir().unwrap();
    let binary = scratch.path().join("library.so");
    let flags = "-g -O1 -fsanitize-coverage=trace-pc -shared -fPIC -nostdlib -Wl,-z,noseparate-code,-z,norelro";
    let mut compiler = Command::new("cc");
    compiler.current_dir(CRATE).args(flags.split(' ')).args([compression, "src/library.c", "-o"]).arg(&binary);
    assert!(compiler.arg(format!("-fdebug-prefix-map={CRATE}=.")).status().unwrap().success());

    let mut image = SyntheticImage::rank(0, 1);
    let code = symbols::functions(&binary, &[]).unwrap()[0].0..;
    let stack = Vec::from_iter(code.step_by(5).take(24).map(|address| Frame::new(1, address)));
    image.fact(Module { id: 1, path: b"library.so", ..Module::default() }).busy(0, 0.0, 0.002, &stack);
    (1..).zip(stack).for_each(|(id, frame)| _ = image.fact(Name { id, kind: Name::BLOCK, frame, ..Name::default() }));
    image.counts(0, &[3; 25]).exit(0.01, 0.01, 0.0);
    let mut case = case_of(&[image]);
    case.pieces.push(Piece::new(Place::Binary, 0, &std::fs::read(binary).unwrap()));
    case
}
