//! One module a source, and a line in [`ALL`].

mod armnn;
mod calls;
mod counters;
mod device;
mod heap;
mod io;
mod mpi;
mod openmp;
mod sampler;

use kymo_job::Process;

use crate::Analysis;
use crate::source::{Cost, Source, Threads};

/// This is the order of their gaps. Of two spans that begin at one moment, the earlier source's is the outer.
pub const ALL: &[&dyn Source] = &[
    &armnn::Armnn,
    &sampler::Sampler,
    &counters::Counters,
    &calls::Calls,
    &openmp::OpenMp,
    &mpi::Mpi,
    &device::Devices,
    &heap::Heap,
    &io::Io,
];

/// The overhead of all sources' events.
pub fn cost(analysis: &Analysis, process: &Process, threads: Threads) -> Cost {
    ALL.iter().map(|source| source.cost(analysis, process, threads)).sum()
}
