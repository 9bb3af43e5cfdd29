//! Who waits for whom, and what counts as a deadlock, in made-up jobs that were killed after ten seconds.

use std::io::Write;

use crate::support::{EXPERIMENT, Run, Scratch};
use kymo_analysis::live::Watch;
use kymo_format::fact::{ClockPair, MpiFinalize};
use kymo_format::layout;
use kymo_format::mpi::{ANY_RANK, Call, Envelope, Event, Pattern, Posted};
use kymo_format::stack::Frame;
use kymo_format::synthetic::{EPOCH_NS, SyntheticExperiment, SyntheticImage, SyntheticMpi, WORLD, ticks};

fn pair(seconds: f64) -> ClockPair {
    ClockPair { tick: ticks(seconds), monotonic_ns: ticks(seconds), realtime_ns: EPOCH_NS + ticks(seconds) }
}

fn killed_job(ranks: u32, act: impl Fn(u32, &mut SyntheticMpi)) -> Scratch {
    let scratch = Scratch::new();
    let experiment = SyntheticExperiment::create(&scratch.join(EXPERIMENT)).unwrap();
    for rank in 0..ranks {
        let mut image = SyntheticImage::rank(rank, ranks);
        act(rank, &mut SyntheticMpi::init(&mut image, rank, ranks, 10));
        let stream = experiment.add(image.fact(pair(10.0))).unwrap();
        std::fs::write(stream.with_file_name(layout::END), "").unwrap();
    }
    scratch
}

fn stacks(ranks: u32, act: impl Fn(u32, &mut SyntheticMpi)) -> String {
    killed_job(ranks, act).kymo().arg("stacks").succeed().stdout
}

fn from(peer: u32) -> Event {
    Event::Awaits { envelope: Envelope { communicator: WORLD, peer, tag: 5 }, is_send: false }
}

fn to(peer: u32) -> Event {
    Event::Awaits { envelope: Envelope { communicator: WORLD, peer, tag: 5 }, is_send: true }
}

fn block_at(mpi: &mut SyntheticMpi, seconds: f64, call: &str, events: &[Event]) {
    let site = mpi.site(call, Frame::default());
    mpi.enter(site, ticks(seconds), events);
}

fn block(mpi: &mut SyntheticMpi, call: &str, events: &[Event]) {
    block_at(mpi, 2.0, call, events);
}

fn barrier(mpi: &mut SyntheticMpi) {
    let collective = mpi.next_collective(WORLD, Pattern::AllToAll, None);
    block(mpi, "MPI_Barrier", &[Event::Collective { collective, is_blocking: true }]);
}

#[track_caller]
fn assert_verdict(text: &str, is_deadlock: bool, part: &str) {
    assert!(text.contains("Deadlock") == is_deadlock && text.contains(part), "{text}");
}

#[test]
fn a_long_ring_is_one_short_cycle_and_one_stack() {
    let text = stacks(500, |rank, mpi| block(mpi, "MPI_Recv", &[from((rank + 1) % 500)]));
    assert_verdict(&text, true, "rank 6 (MPI_Recv) -> ... 492 more -> rank 499 (MPI_Recv) -> rank 0\n");
    assert!(text.contains("ranks 0-499: in MPI_Recv for 8.0 s") && text.lines().count() < 20, "{text}");
}

#[test]
fn sends_deadlock_unless_their_peers_are_receiving() {
    let text = stacks(2, |rank, mpi| block(mpi, "MPI_Send", &[to(1 - rank)]));
    assert_verdict(&text, true, "rank 0: waits for rank 1 to receive (tag 5)");
    let text = stacks(2, |rank, mpi| block(mpi, "MPI_Sendrecv", &[to(1 - rank), from(1 - rank)]));
    assert_verdict(&text, false, "rank 1 is receiving its message");
    assert_verdict(&stacks(1, |_, mpi| block(mpi, "MPI_Ssend", &[to(0)])), true, "rank 0 (MPI_Ssend) -> rank 0");
}

#[test]
fn a_send_that_may_be_filling_a_posted_receive_is_only_a_possible_deadlock() {
    let with_receiver = |poster: &str, has_ended: bool, call: &str| {
        stacks(2, |rank, mpi| {
            if rank == 0 {
                return block(mpi, "MPI_Send", &[to(1)]);
            }
            let [site, wait] = [poster, "MPI_Wait"].map(|name| mpi.site(name, Frame::default()));
            mpi.call(site, 20..30, &[], &[]);
            if has_ended {
                mpi.call(wait, 40..50, &[], &[Event::ReceiveCancelled { posted: Posted { site, tick: 20 } }]);
            }
            let envelope = Envelope { communicator: WORLD, peer: 0, tag: 6 };
            block(mpi, call, &[Event::Awaits { envelope, is_send: false }]);
        })
    };
    for poster in ["MPI_Irecv", "MPI_Recv_init"] {
        let text = with_receiver(poster, false, "MPI_Recv");
        assert_verdict(&text, false, "Possible deadlock, unless a send is only slow: rank 0 (MPI_Send) -> rank 1 (");
        assert!(text.contains("[unless a receive that it posted") && !text.contains("Cannot go on"), "{text}");
    }
    for text in [with_receiver("MPI_Irecv", true, "MPI_Recv"), with_receiver("MPI_Irecv", false, "MPI_Wait")] {
        assert!(text.contains("Deadlock: rank 0 (MPI_Send)") && !text.contains("unless"), "{text}");
    }
}

#[test]
fn a_wildcard_or_a_choice_is_stuck_only_if_every_sender_is() {
    for (call, events) in [("MPI_Recv", &[from(ANY_RANK)][..]), ("MPI_Waitany", &[from(1), from(2)])] {
        for is_third_blocked in [false, true] {
            let text = stacks(3, |rank, mpi| match rank {
                0 => block(mpi, call, events),
                _ if rank == 1 || is_third_blocked => block(mpi, "MPI_Recv", &[from(0)]),
                _ => {}
            });
            assert_verdict(&text, is_third_blocked, "waits for rank 0 to send (tag 5)");
        }
    }
}

#[test]
fn a_request_whose_message_was_sent_closes_no_cycle() {
    for was_sent in [false, true] {
        let text = stacks(3, |rank, mpi| match rank {
            0 => block(mpi, "MPI_Waitall", &[from(1), from(2)]),
            1 => {
                let site = mpi.site("MPI_Send", Frame::default());
                mpi.send(site, 20..30, 0, if was_sent { 5 } else { 6 }, 8);
                barrier(mpi);
            }
            _ => {}
        });
        assert_verdict(&text, !was_sent, "rank 1: waits for ranks 0,2 to arrive");
        assert_eq!(text.contains("rank 0: waits for rank 2 to send"), was_sent, "{text}");
    }
}

#[test]
fn a_cycle_that_has_just_formed_is_no_deadlock() {
    let text = stacks(2, |rank, mpi| block_at(mpi, [2.0, 9.9][rank as usize], "MPI_Recv", &[from(1 - rank)]));
    assert_verdict(&text, false, "in MPI_Recv for 0.1 to 8.0 s");
}

#[test]
fn another_thread_at_work_may_still_send() {
    let text = stacks(2, |rank, mpi| {
        block(mpi, "MPI_Recv", &[from(1 - rank)]);
        mpi.image.busy(1, 9.0, 10.0, &[Frame::new(0, 64)]);
    });
    assert_verdict(&text, false, "ranks 0-1, thread 1: computing");
}

#[test]
fn peers_that_have_ended_finalised_or_are_only_counted_are_told_apart() {
    let with_peer = |act: fn(&mut SyntheticMpi)| {
        stacks(2, |rank, mpi| if rank == 0 { block(mpi, "MPI_Recv", &[from(1)]) } else { act(mpi) })
    };
    let text = with_peer(|mpi| _ = mpi.image.exit(3.0, 1.0, 0.0));
    assert_verdict(&text, false, "waits for rank 1 to send (tag 5) [rank 1 has ended]");
    assert!(text.contains("Cannot go on: rank 0\n") && text.contains("rank 1: exited"), "{text}");
    let text = with_peer(|mpi| {
        mpi.image.fact(MpiFinalize { tick: ticks(2.0) });
        block(mpi, "MPI_Finalize", &[]);
    });
    assert_verdict(&text, true, "rank 0 (MPI_Recv) -> rank 1 (MPI_Finalize) -> rank 0");
    let text = with_peer(|mpi| _ = mpi.event(Call::default(), Event::Throttled { is_on: true }));
    assert_verdict(&text, false, "[rank 1 may be in an unrecorded call]");
}

#[test]
fn an_old_sample_is_not_given_as_the_place() {
    let text = stacks(1, |_, mpi| _ = mpi.image.busy(0, 1.0, 3.0, &[Frame::new(0, 64)]));
    assert!(text.contains("its place is unknown, and this is where it was 7.0 s before the end"), "{text}");
}

#[test]
fn a_refresh_reads_only_what_is_new() {
    let scratch = Scratch::new();
    let experiment = SyntheticExperiment::create(&scratch.join(EXPERIMENT)).unwrap();
    let mut image = SyntheticImage::rank(0, 1);
    block(&mut SyntheticMpi::init(&mut image, 0, 1, 10), "MPI_Recv", &[from(0)]);
    let stream = experiment.add(image.fact(pair(10.0))).unwrap();
    let mut watch = Watch::new(&scratch.join(EXPERIMENT), None);
    let mut waited_s = || watch.refresh().unwrap().processes[0].threads[0].wait.as_ref().unwrap().waited_s.round();
    assert_eq!(waited_s(), 8.0);

    let length = stream.metadata().unwrap().len() as usize;
    let blanked = [vec![0; length], kymo_format::fact::to_chunk(&[pair(30.0).into()])].concat();
    std::fs::File::create(&stream).unwrap().write_all(&blanked).unwrap();
    assert_eq!(waited_s(), 28.0);
}
