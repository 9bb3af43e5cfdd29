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
mod thinning;

use kymo_job::Process;

use crate::Analysis;
use crate::source::Source;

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
    &thinning::Thinning,
];

pub fn events(analysis: &Analysis, process: &Process) -> u64 {
    ALL.iter().map(|source| source.events(analysis, process)).fold(0, u64::saturating_add)
}
