//! Blocking messages around a ring.

use std::path::Path;

use anyhow::Result;
use kymo_format::stack::Frame;
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage, SyntheticMpi};

use super::CALL_NS;

const STEP_NS: u64 = 10_000;
const LATE_NS: u64 = 4_000;

/// In each step every rank sends to the next and receives from the one before. Every other rank waits.
/// Returns the seconds of waiting for late senders.
pub fn ring(path: &Path, ranks: u32, messages: u64) -> Result<f64> {
    let (experiment, steps) = (SyntheticExperiment::create(path)?, messages / u64::from(ranks));
    let end_ns = (steps + 1) * STEP_NS;
    let end_s = end_ns as f64 / 1e9;
    for rank in 0..ranks {
        let mut image = SyntheticImage::rank(rank, ranks);
        image.busy(0, 0.0, end_s, &[Frame::default()]);
        let mut mpi = SyntheticMpi::init(&mut image, rank, ranks, 1);
        let [send, receive] = ["MPI_Send", "MPI_Recv"].map(|call| mpi.site(call, Frame::default()));
        for step in 0..steps {
            let (sent, end) = (step * STEP_NS + 1_000 + u64::from(rank % 2) * LATE_NS, (step + 1) * STEP_NS);
            mpi.send(send, sent..sent + CALL_NS, (rank + 1) % ranks, 0, 8);
            mpi.receive(receive, sent + CALL_NS..end, (rank + ranks - 1) % ranks, 0, 8);
        }
        mpi.finalize(end_ns);
        drop(mpi);
        experiment.add_finished(image.exit(end_s, end_s, 0.0))?;
    }
    Ok((messages / 2 * (LATE_NS - CALL_NS)) as f64 / 1e9)
}
