//! Synthetic MPI jobs of any size, whose waits are known.

use std::path::Path;

use anyhow::Result;
use kymo_format::mpi::synthetic::{SyntheticMpi, WORLD};
use kymo_format::mpi::{Envelope, Event, Pattern, Posted};
use kymo_format::sample::Frame;
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage};

const CALL_NS: u64 = 100;

/// Writes each rank, which is busy until `end_ns`.
fn write(path: &Path, ranks: u32, end_ns: u64, mut script: impl FnMut(u32, &mut SyntheticMpi)) -> Result<()> {
    let (experiment, end_s) = (SyntheticExperiment::create(path)?, end_ns as f64 / 1e9);
    for rank in 0..ranks {
        let mut image = SyntheticImage::rank(rank, ranks);
        image.busy(0, 0.0, end_s, &[Frame::default()]);
        let mut mpi = SyntheticMpi::init(&mut image, rank, ranks, 1);
        script(rank, &mut mpi);
        mpi.finalize(end_ns);
        drop(mpi);
        experiment.add(image.exit(end_s, end_s, 0.0))?;
    }
    Ok(())
}

/// In each step every rank sends to the next and receives from the one before. Every other rank waits.
/// Returns the seconds of waiting for late senders.
pub fn ring(path: &Path, ranks: u32, messages: u64) -> Result<f64> {
    const STEP_NS: u64 = 10_000;
    const LATE_NS: u64 = 4_000;
    let steps = messages / u64::from(ranks);
    write(path, ranks, (steps + 1) * STEP_NS, |rank, mpi| {
        let [send, receive] = ["MPI_Send", "MPI_Recv"].map(|call| mpi.site(call, Frame::default()));
        for step in 0..steps {
            let (sent, end) = (step * STEP_NS + 1_000 + u64::from(rank % 2) * LATE_NS, (step + 1) * STEP_NS);
            mpi.send(send, sent..sent + CALL_NS, (rank + 1) % ranks, 0, 8);
            mpi.receive(receive, sent + CALL_NS..end, (rank + ranks - 1) % ranks, 0, 8);
        }
    })?;
    Ok((messages / 2 * (LATE_NS - CALL_NS)) as f64 / 1e9)
}

/// Ranks on a torus `width` wide work for a random time, then swap messages with their four neighbours, without
/// blocking until one `MPI_Waitall`. Every tenth step ends in an `MPI_Allreduce`. Returns the same as [`ring`].
pub fn halo(path: &Path, ranks: u32, width: u32, messages: u64) -> Result<f64> {
    const STEP_NS: u64 = 200_000;
    const WORK_NS: std::ops::Range<u64> = 100_000..150_000;
    let (steps, mut waited_ns) = (messages / 4 / u64::from(ranks), 0);
    let first_send = |rank: u32, step: u64| {
        let lot = kymo_format::scatter(kymo_format::scatter(step << 32 | u64::from(rank)) >> 29) >> 32;
        step * STEP_NS + WORK_NS.start + lot % (WORK_NS.end - WORK_NS.start)
    };
    write(path, ranks, (steps + 1) * STEP_NS, |rank, mpi| {
        let calls = ["MPI_Irecv", "MPI_Isend", "MPI_Waitall", "MPI_Allreduce"];
        let [post, send, wait, reduce] = calls.map(|call| mpi.site(call, Frame::default()));
        let peers = [1, ranks - 1, width, ranks - width].map(|offset| (rank + offset) % ranks);
        for step in 0..steps {
            let (mut awaited, mut completed, mut last_sent) = (Vec::new(), Vec::new(), 0);
            for (side, peer) in (0..).zip(peers) {
                let envelope = Envelope { communicator: WORLD, peer, tag: side as i32 ^ 1 };
                let tick = step * STEP_NS + 1_000 + side * CALL_NS;
                mpi.call(post, tick..tick + CALL_NS, &[], &[]);
                let (message, posted) = (mpi.next_message(envelope, false, 8_192), Some(Posted { site: post, tick }));
                awaited.push(Event::Awaits { envelope, is_send: false });
                completed.push(Event::Received { message, posted });
                last_sent = last_sent.max(first_send(peer, step) + (side ^ 1) * CALL_NS);
            }
            for (side, peer) in (0..).zip(peers) {
                let (envelope, is_synchronous) = (Envelope { communicator: WORLD, peer, tag: side as i32 }, false);
                let (message, tick) =
                    (mpi.next_message(envelope, true, 8_192), first_send(rank, step) + side * CALL_NS);
                let sent = Event::Sent { message, is_synchronous, is_blocking: false };
                mpi.call(send, tick..tick + CALL_NS, &[], &[sent]);
                awaited.push(Event::Awaits { envelope, is_send: true });
                completed.push(Event::SendDone { message, is_synchronous, posted: Posted { site: send, tick } });
            }
            let entered = first_send(rank, step) + 4 * CALL_NS;
            let exited = entered.max(last_sent) + 1_000;
            waited_ns += last_sent.saturating_sub(entered);
            mpi.call(wait, entered..exited, &awaited, &completed);
            if step % 10 == 9 {
                mpi.collective(reduce, exited..(step + 1) * STEP_NS, Pattern::AllToAll, None, &[]);
            }
        }
    })?;
    Ok(waited_ns as f64 / 1e9)
}
