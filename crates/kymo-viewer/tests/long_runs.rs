//! The index, and the work of making it, grow with the records and not with the run's length.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use kymo_analysis::{Analysis, Passes};
use kymo_format::sample::Sample;
use kymo_format::stack::Frame;
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage, SyntheticMpi};
use kymo_viewer::{Options, Viewer};

const RANKS: u32 = 4;
const MESSAGES_A_PAIR: u64 = 20_000;
const SAMPLES_A_RANK: u64 = 1_000;
/// Deeper than the index keeps.
const DEPTH: u32 = 60;
const MINUTE_NS: u64 = 60_000_000_000;
const MONTH_NS: u64 = 30 * 24 * 60 * MINUTE_NS;

/// The same records for any length, spread evenly over it. Each sample's stack shares no frame with the one before, which
/// is the worst case. Returns the bytes of the index.
fn write_and_index(path: &Path, length_ns: u64) -> u64 {
    let experiment = SyntheticExperiment::create(path).unwrap();
    let stacks = [1, 2].map(|module| Vec::from_iter((1..=DEPTH).map(|depth| Frame::new(module, depth.into()))));
    for rank in 0..RANKS {
        let mut image = SyntheticImage::rank(rank, RANKS);
        image.module(1, "/absent/one").module(2, "/absent/two");
        let period = length_ns / SAMPLES_A_RANK;
        let sample = |index: u64| Sample {
            tick: index * period + period / 2,
            periods: 1,
            period,
            reached_root: true,
            situation: <_>::default(),
            previous_cost_ticks: 0,
            stack: &stacks[index as usize % 2],
        };
        image.samples(0, &Vec::from_iter((0..SAMPLES_A_RANK).map(sample)));
        let mut mpi = SyntheticMpi::init(&mut image, rank, RANKS, 1);
        let [send, receive] = ["MPI_Send", "MPI_Recv"].map(|call| mpi.site(call, Frame::default()));
        for sent in (0..MESSAGES_A_PAIR).map(|index| index * (length_ns / MESSAGES_A_PAIR) + 50_000) {
            match rank % 2 {
                0 => mpi.send(send, sent..sent + 100, rank + 1, 0, 8),
                _ => mpi.receive(receive, sent - 40_000..sent + 200, rank - 1, 0, 8),
            };
        }
        mpi.finalize(length_ns);
        drop(mpi);
        experiment.add_finished(image.exit(length_ns as f64 / 1e9, length_ns as f64 / 1e9, 0.0)).unwrap();
    }
    let read_source = Box::new(|_: &str| Err(std::io::ErrorKind::NotFound.into()));
    Viewer::open(path, Options { debug_dirs: Vec::new(), read_source }).unwrap();
    experiment.run_directory().join("viewer.index").metadata().unwrap().blocks() * 512
}

#[test]
fn a_month_takes_little_more_than_a_minute_of_the_same_records_and_stays_within_the_stated_bound() {
    let [minute, month] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [short, long] = [write_and_index(minute.path(), MINUTE_NS), write_and_index(month.path(), MONTH_NS)];
    // A time takes seven bits a byte.
    assert!(long <= short * 3 / 2, "{long} B for a month, and {short} B for a minute");

    // As docs/viewer.md counts them.
    let (calls, messages) = (u64::from(RANKS) * MESSAGES_A_PAIR, u64::from(RANKS / 2) * MESSAGES_A_PAIR);
    let pieces = u64::from(RANKS) * SAMPLES_A_RANK * 50 + calls * 5 + messages;
    assert!((2 * pieces..=40 * pieces).contains(&long), "{long} B for {pieces} pieces");

    // Each round visits every thread. Cut by the rate that was asked for, a month would take one for each message.
    let mut rounds = 0;
    Analysis::open(month.path(), <_>::default()).unwrap().follow_graph(Passes::BLAME, Some(&mut |_| rounds += 1));
    assert!(rounds < MESSAGES_A_PAIR / 100, "{rounds} rounds");
}
