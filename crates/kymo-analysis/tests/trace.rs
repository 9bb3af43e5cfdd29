//! The streams of single events, on synthetic experiments. Ticks are nanoseconds.

use kymo_analysis::trace::{MpiOperation, Span, Trace, TrackId, Visitor};
use kymo_analysis::{Analysis, By, Options, Selection, TableKind, Value};
use kymo_format::calls::Event::{Close, Enter};
use kymo_format::chunk::Kind;
use kymo_format::fact::{Name, Pause};
use kymo_format::mpi::{Envelope, Event, Pattern, Posted};
use kymo_format::openmp::{self, Activity};
use kymo_format::stack::Frame;
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage, SyntheticMpi, WORLD};

const SITE: Frame = Frame::new(1, 0x100);

fn with_trace<T>(images: &mut [SyntheticImage], selection: Selection, test: impl FnOnce(&Trace, &Analysis) -> T) -> T {
    let directory = tempfile::TempDir::new().unwrap();
    let experiment = SyntheticExperiment::create(directory.path()).unwrap();
    images.iter_mut().for_each(|image| _ = experiment.add(image.exit(1.0, 0.0, 0.0)).unwrap());
    let analysis = Analysis::open(directory.path(), Options { selection, ..Options::default() }).unwrap();
    test(&analysis.trace(), &analysis)
}

/// `depth name start-end`, with a `+` after the name of what is no call.
fn spans(trace: &Trace, track: u32) -> String {
    let mut spans = Vec::new();
    trace.spans(TrackId(track), |&Span { start, end, depth, label, is_call, .. }, _| {
        let (name, piece) = (&trace.labels()[label.index()].name, if is_call { "" } else { "+" });
        spans.push(format!("{depth} {name}{piece} {start}-{end}"));
    });
    spans.join(", ")
}

fn with_regions(names: &[&str]) -> SyntheticImage {
    let mut image = SyntheticImage::rank(0, 1);
    for (id, name) in (101..).zip(names) {
        image.fact(Name { id, kind: Name::REGION, text: name.as_bytes(), ..Name::default() });
    }
    image
}

#[test]
fn regions_that_overlap_nest_in_pieces_with_mpi_calls_inside() {
    let mut image = with_regions(&["a", "b"]);
    image.calls(
        0,
        &[(10, Enter { id: 101 }), (20, Enter { id: 102 }), (50, Close { newer: 1 }), (90, Close { newer: 0 })],
    );
    let mut mpi = SyntheticMpi::init(image.module(1, "/absent/app"), 0, 1, 1);
    let site = mpi.site("MPI_Send", SITE);
    mpi.send(site, 30..40, 0, 7, 8).finalize(95);
    drop(mpi);
    let found = with_trace(&mut [image], Selection::default(), |trace, _| spans(trace, 0));
    assert_eq!(found, "2 MPI_Send 30-40, 1 b 20-50, 0 a 10-50, 0 b+ 50-90");
}

#[derive(Default)]
struct Checker {
    open: Vec<Span>,
    now: i64,
}

impl Visitor for Checker {
    fn begin(&mut self, span: &Span, _: &[MpiOperation]) {
        assert!(span.start >= self.now && span.depth as usize == self.open.len());
        self.now = span.start;
        self.open.push(*span);
    }

    fn end(&mut self, span: &Span, _: &[MpiOperation]) {
        assert!(span.end >= self.now);
        assert_eq!(self.open.pop().map(|open| Span { end: span.end, ..open }), Some(*span));
        self.now = span.end;
    }
}

#[test]
fn random_regions_nest_and_add_up_to_the_table_whatever_is_paused_or_selected() {
    for seed in 0..100 {
        let (mut random, mut open, mut events, mut tick) = (fastrand::Rng::with_seed(seed), Vec::new(), Vec::new(), 10);
        for _ in 0..60 {
            let id = random.u32(101..105);
            tick += random.u64(..20);
            events.push(match open.iter().rev().position(|&other| other == id) {
                Some(newer) => (tick, Close { newer }),
                None => (tick, Enter { id }),
            });
            if open.extract_if(.., |other| *other == id).count() == 0 {
                open.push(id);
            }
        }
        let mut image = with_regions(&["a", "b", "c", "d"]);
        let gap = events.windows(2).map(|pair| pair[0].0 + 1..pair[1].0).skip(30).find(|gap| gap.start + 1 < gap.end);
        for (tick, is_paused) in gap.into_iter().flat_map(|gap| [(gap.start, true), (gap.end - 1, false)]) {
            image.fact(Pause { tick, is_paused, is_final: false });
        }
        image.calls(0, &events);
        let [from_s, to_s] = [1..200, 400..700].map(|ticks| Some(random.u64(ticks) as f64 / 1e9));
        with_trace(&mut [image], Selection { from_s, to_s, ..Selection::default() }, |trace, analysis| {
            let mut checker = Checker::default();
            trace.walk(TrackId(0), &mut checker);
            assert_eq!(checker.open, []);
            for row in analysis.table(TableKind::REGIONS, By::Job).rows() {
                let (mut calls, mut total_ns) = (0, 0);
                trace.spans(TrackId(0), |span, _| {
                    if Value::from(trace.labels()[span.label.index()].name.as_str()) == row[0] {
                        (calls, total_ns) = (calls + u64::from(span.is_call), total_ns + span.end - span.start);
                    }
                });
                assert_eq!([&row[2], &row[4]], [&calls.into(), &(total_ns as f64 / 1e9).into()], "seed {seed}");
            }
        });
    }
}

#[test]
fn a_workers_team_ends_when_its_opener_closes_it() {
    use openmp::Event::{Close, Join, Open, Switch};
    let (open, join, to) = (Open { region: 1 }, Join { region: 1, opener: 0 }, |activity| Switch { activity, site: 0 });
    let opener = [(10, open), (12, to(Activity::Work)), (50, Close), (50, open), (50, to(Activity::Work)), (70, Close)];
    let worker =
        [(15, join), (20, to(Activity::Lock)), (25, to(Activity::Work)), (30, to(Activity::Barrier)), (50, join)];
    let mut image = SyntheticImage::rank(0, 1);
    image.fact(Name { id: 1, kind: Name::OPENMP_REGION, ..Name::default() });
    image.chunk(Kind::OPENMP, 0, 0, 70, &openmp::to_records(&opener));
    image.chunk(Kind::OPENMP, 1, 0, 50, &openmp::to_records(&worker));
    let [opener, worker] = with_trace(&mut [image], Selection::default(), |trace, _| [0, 1].map(|it| spans(trace, it)));
    assert_eq!(
        opener,
        "1 omp fork or join 10-12, 0 omp parallel 10-50, 1 omp fork or join 50-50, 0 omp parallel 50-70"
    );
    assert_eq!(worker, "1 omp lock 20-25, 1 omp barrier 30-50, 0 omp worker+ 15-50, 0 omp worker+ 50-70");
}

#[test]
fn a_late_sender_gives_a_transfer_a_wait_and_a_handover_of_the_critical_path() {
    let mut images = [0, 1].map(|rank| SyntheticImage::rank(rank, 2));
    let mut mpi = SyntheticMpi::init(images[0].module(1, "/absent/app"), 0, 2, 5);
    let site = mpi.site("MPI_Send", SITE);
    mpi.send(site, 600..610, 1, 7, 64).finalize(620);
    drop(mpi);
    let mut mpi = SyntheticMpi::init(images[1].module(1, "/absent/app"), 1, 2, 5);
    let [post, wait] = ["MPI_Irecv", "MPI_Wait"].map(|call| mpi.site(call, SITE));
    let message = mpi.next_message(Envelope { communicator: WORLD, peer: 0, tag: 7 }, false, 64);
    let received = Event::Received { message, posted: Some(Posted { site: post, tick: 50 }) };
    mpi.call(post, 50..60, &[], &[]).call(wait, 100..650, &[], &[received]).finalize(900);
    drop(mpi);
    with_trace(&mut images, Selection::default(), |trace, _| {
        let (mut transfers, mut waits, mut legs, mut calls) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        trace.matches(kymo_analysis::Passes::empty(), |matches| {
            matches
                .transfers(|it| transfers.push((it.sender.0, it.receiver.0, it.sent..it.received, it.tag, it.bytes)));
            matches.waits(|it| waits.push((it.track.0, it.start..it.end, it.kind.name(), it.late)));
        });
        trace.critical_path(|leg| legs.push((leg.track.0, leg.start..leg.end))).unwrap();
        trace.spans(TrackId(1), |span, operations| calls.push((span.bytes, operations[0])));
        assert_eq!(transfers, [(0, 1, 600..650, 7, 64)]);
        assert_eq!(waits, [(1, 100..600, "late_sender", Some(TrackId(0)))]);
        assert_eq!(legs, [(0, 5..600), (1, 600..900)]);
        assert!(matches!(
            calls[..],
            [(64, MpiOperation::ReceivePosted { request: 1 }), (0, MpiOperation::Receive { request: Some(1), .. })]
        ));
    });
}

#[test]
fn a_collective_that_mpi_rejected_is_a_call_without_a_operation() {
    let mut image = SyntheticImage::rank(0, 1);
    let mut mpi = SyntheticMpi::init(image.module(1, "/absent/app"), 0, 1, 1);
    let (site, collective) = (mpi.site("MPI_Bcast", SITE), mpi.next_collective(WORLD, Pattern::RootToAll, Some(0)));
    let arrival = [Event::Collective { collective, is_blocking: true }];
    mpi.call(site, 10..20, &arrival, &[]).call(site, 30..40, &arrival, &[]).finalize(50);
    drop(mpi);
    let mut operations = Vec::new();
    with_trace(&mut [image], Selection::default(), |trace, _| {
        trace.spans(TrackId(0), |_, own| operations.push(own.len()))
    });
    assert_eq!(operations, [0, 1]);
}

#[test]
fn samples_are_those_of_the_selected_ranks_and_time() {
    let mut images = [0, 1].map(|rank| SyntheticImage::rank(rank, 2));
    for image in &mut images {
        image.module(1, "/absent/app").busy(0, 0.0, 0.5, &[SITE]).busy(3, 0.2, 1.0, &[SITE, Frame::new(1, 0x200)]);
    }
    let selection = Selection { ranks: "1".parse().ok(), from_s: Some(0.3), to_s: Some(0.8), ..Selection::default() };
    with_trace(&mut images, selection, |trace, analysis| {
        assert_eq!(
            trace.tracks().iter().map(|track| track.thread).collect::<Vec<_>>(),
            [0, 3].map(|it| Some(kymo_analysis::ThreadNumber(it)))
        );
        let row = |track| {
            let (mut stack, mut weight_ns) = (String::new(), 0);
            trace.samples(TrackId(track), |sample| {
                assert!((300_000_000..800_000_000).contains(&sample.time));
                stack = trace.frames(sample.stack).iter().map(|it| it.function).collect::<Vec<_>>().join(";");
                weight_ns += sample.weight;
            });
            vec![Value::from(stack), Value::from(weight_ns as f64 / 1e9), 0.0.into(), 0.0.into()]
        };
        // The first thread's work ends at 0.5 s.
        let asleep = vec!["[blocked]".into(), 0.0.into(), 0.0.into(), 0.3.into()];
        assert_eq!(analysis.table(TableKind::named("stacks").unwrap(), By::Job).rows(), [row(1), row(0), asleep]);
    });
}
