//! A job whose index is large beside the work of analysing it.

use std::path::Path;

use anyhow::Result;
use kymo_format::chunk::Kind;
use kymo_format::mpi::Pattern;
use kymo_format::stack::Frame;
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage, SyntheticMpi};

const END_NS: u64 = 1_000_000;

/// The ranks meet in one barrier. Each also has so many empty `chunks`, and defines so many `sites`.
pub fn padded(path: &Path, ranks: u32, chunks: u64, sites: u32) -> Result<()> {
    let experiment = SyntheticExperiment::create(path)?;
    for rank in 0..ranks {
        let mut image = SyntheticImage::rank(rank, ranks);
        let mut mpi = SyntheticMpi::init(&mut image, rank, ranks, 1);
        let barrier = mpi.site("MPI_Barrier", Frame::default());
        (0..sites).for_each(|_| _ = mpi.site("MPI_Send", Frame::default()));
        mpi.collective(barrier, 2..END_NS, Pattern::AllToAll, None, &[]).finalize(END_NS);
        drop(mpi);
        (0..chunks).for_each(|chunk| _ = image.chunk(Kind::COUNTERS, 0, chunk, chunk, &[]));
        experiment.add_finished(image.exit(END_NS as f64 / 1e9, 0.0, 0.0))?;
    }
    Ok(())
}
