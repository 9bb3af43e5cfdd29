//! Matching goes in rounds. Jobs that take many must give what adding up their messages one by one does.

use std::ops::Range;

use kymo_analysis::{Analysis, By, Options, TableKind, Value};
use kymo_format::mpi::{Envelope, Event, Pattern, Posted};
use kymo_format::stack::Frame;
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage, SyntheticMpi, WORLD};

/// One call, in nanoseconds.
#[derive(Clone)]
enum Call {
    Send(Range<u64>, u32),
    Receive(Range<u64>, u32),
    Probe(Range<u64>, u32),
    /// With when it was posted.
    Complete(Range<u64>, u32, u64),
    Collective(Range<u64>, Pattern),
    Local(u64),
}

fn analyse(ranks: &[Vec<Call>], end: u64) -> (tempfile::TempDir, Analysis) {
    let directory = tempfile::tempdir().unwrap();
    let experiment = SyntheticExperiment::create(directory.path()).unwrap();
    for (rank, calls) in (0..).zip(ranks) {
        let mut image = SyntheticImage::rank(rank, ranks.len() as u32);
        let mut mpi = SyntheticMpi::init(&mut image, rank, ranks.len() as u32, 1);
        let [site, local] = ["MPI_Any", "MPI_Irecv"].map(|call| mpi.site(call, Frame::default()));
        let mut probed = None;
        for call in calls.iter().cloned() {
            let mut next = |peer| mpi.next_message(Envelope { communicator: WORLD, peer, tag: 0 }, false, 8);
            match call {
                Call::Send(span, peer) => mpi.send(site, span, peer, 0, 8),
                Call::Receive(span, peer) => {
                    let message = probed.take().unwrap_or_else(|| next(peer));
                    mpi.call(site, span, &[], &[Event::Received { message, posted: None }])
                }
                Call::Probe(span, peer) => {
                    let message = *probed.insert(next(peer));
                    mpi.call(site, span, &[], &[Event::Probed { message }])
                }
                Call::Complete(span, peer, tick) => {
                    let received = Event::Received { message: next(peer), posted: Some(Posted { site: local, tick }) };
                    mpi.call(site, span, &[], &[received])
                }
                Call::Collective(span, pattern) => mpi.collective(site, span, pattern, None, &[]),
                Call::Local(tick) => mpi.call(local, tick..tick + 1, &[], &[]),
            };
        }
        mpi.finalize(end);
        drop(mpi);
        experiment.add(image.exit(end as f64 / 1e9, 0.0, 0.0)).unwrap();
    }
    let analysis = Analysis::open(directory.path(), Options::default()).unwrap();
    (directory, analysis)
}

/// By rank.
fn nanoseconds(analysis: &Analysis, table: &str, column: &str, ranks: usize) -> Vec<u64> {
    let (table, mut sums) = (analysis.table(TableKind::named(table).unwrap(), By::Rank), vec![0.0; ranks]);
    let column = table.columns().iter().position(|name| name == column).unwrap();
    for row in table.rows() {
        if let (Value::Integer(rank), Value::Number(seconds)) = (&row[0], &row[column]) {
            sums[*rank as usize] += seconds * 1e9;
        }
    }
    sums.into_iter().map(|sum| sum.round() as u64).collect()
}

#[test]
fn random_jobs_wait_exactly_as_long_as_their_calls_say() {
    for (seed, ranks, operations) in [(1, 2, 20_000), (2, 7, 30_000), (3, 300, 60_000)] {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut calls, mut now, mut waited) = (vec![Vec::new(); ranks], vec![10; ranks], vec![0; ranks]);
        let mut messages = 0;
        for operation in 0..operations {
            if random.usize(..10 * ranks) == 0 {
                let pattern = [Pattern::AllToAll, Pattern::Prefix][random.usize(..2)];
                let (last, mut latest) = (*now.iter().max().unwrap(), 0);
                for rank in 0..ranks {
                    latest = if pattern == Pattern::Prefix { now[rank].max(latest) } else { last };
                    waited[rank] += latest - now[rank];
                    calls[rank].push(Call::Collective(now[rank]..latest + 5, pattern));
                    now[rank] = latest + 10;
                }
                continue;
            }
            // For a while, only two ranks have anything to do.
            let active = if operation / 5_000 % 3 == 1 { 2 } else { ranks };
            let sender = random.usize(..active);
            let receiver = (sender + random.usize(1..active)) % active;
            let [sent, posted] = [sender, receiver].map(|rank| now[rank] + random.u64(..50_000));
            let (done, is_eager) = (sent.max(posted) + 5, random.bool());
            calls[sender].push(Call::Send(sent..if is_eager { sent } else { done + 2 }, receiver as u32));
            if random.bool() {
                calls[receiver].push(Call::Probe(posted..done, sender as u32));
                calls[receiver].push(Call::Receive(done + 1..done + 2, sender as u32));
                waited[sender] += if is_eager { 0 } else { done + 1 - sent };
            } else {
                calls[receiver].push(Call::Receive(posted..done, sender as u32));
                waited[sender] += if is_eager { 0 } else { posted.saturating_sub(sent) };
            }
            waited[receiver] += sent.saturating_sub(posted);
            (now[sender], now[receiver], messages) = (if is_eager { sent } else { done } + 5, done + 5, messages + 1);
        }
        let end = now.iter().max().unwrap() + 10;
        let (_directory, analysis) = analyse(&calls, end);
        assert_eq!(nanoseconds(&analysis, "mpi", "wait_s", ranks), waited, "seed {seed}");
        assert_eq!(nanoseconds(&analysis, "mpi", "unmatched_s", ranks), vec![0; ranks], "seed {seed}");
        let on_path: u64 = nanoseconds(&analysis, "critical_path", "time_s", ranks).iter().sum();
        assert!(on_path.abs_diff(end) < 1_000, "seed {seed}: {on_path} of {end}");
        analysis.trace().transfers(|_| messages -= 1);
        assert_eq!(messages, 0, "seed {seed}");
    }
}

#[test]
fn a_send_whose_receive_completes_beyond_the_lookahead_has_unmatched_time_and_no_invented_wait() {
    let mut receiver = Vec::from_iter((0..20_000).map(|index| Call::Local(50_000 + 10 * index)));
    receiver.push(Call::Complete(300_000..300_010, 0, 50_000));
    let (_directory, analysis) = analyse(&[vec![Call::Send(10_000..50_100, 1)], receiver], 400_000);
    assert_eq!(nanoseconds(&analysis, "mpi", "wait_s", 2), [0, 0]);
    assert_eq!(nanoseconds(&analysis, "mpi", "unmatched_s", 2), [40_000, 0]);
}
