//! One module a case.

pub mod accuracy;
mod calls;
mod counters;
mod export;
mod heap;
mod loops;
pub mod matching;
mod memory;
mod mpi;
mod openacc;
mod overhead;
mod placing;
mod release;
mod sampling;
mod scale;
mod starts;
mod startup;
mod switching;
mod viewer;
mod whatif;
mod wide;

use std::fmt;

use anyhow::Result;

use crate::bench::Bench;
use crate::figure::Figure;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Case {
    /// The time and bytes that a sample takes
    Sampling,
    /// What the stacks of kernel time and blocked time cost
    Placing,
    /// Recording an empty program, against uftrace
    Startup,
    /// Threads and processes that end at once, and the cost that kymo reports for them
    Starts,
    /// Extra memory a process and a thread
    Memory,
    /// Function hooks, against the floor and uftrace
    Calls,
    /// Updating a user counter, and capturing counters often
    Counters,
    /// How much LAMMPS and Quantum ESPRESSO slow down
    Overhead,
    /// The same in ten seconds and five minutes, by switching the recording on and off
    Switching,
    /// Loops of nothing but MPI or OpenMP calls, and the cost that kymo reports for them
    Loops,
    /// Latency added to a message, against EZTrace
    Mpi,
    /// Matching messages and blaming waits
    Matching,
    /// The summary of 10,000 ranks and 100 million MPI calls
    Scale,
    /// The same calls on 100,000 ranks, and the memory of each rank of `analyze`
    Wide,
    /// The findings and their gains, on programs with a planted fault and on sound ones
    Accuracy,
    /// Predicting away a delay that was planted in LAMMPS and Quantum ESPRESSO
    Whatif,
    /// What --heap adds to an allocation, against heaptrack
    Heap,
    /// The viewer's first picture and its zoom, on 100 million events
    Viewer,
    /// What is added to an OpenACC compute construct on the host
    Openacc,
    /// Exporting and querying a long trace
    Export,
    /// The summary, the index, matching and the recorder, against the first release
    Release,
}

impl Case {
    pub fn measure(self, bench: &Bench, accuracy: &accuracy::Options) -> Result<Vec<Figure>> {
        match self {
            Self::Sampling => sampling::measure(bench),
            Self::Placing => placing::measure(bench),
            Self::Startup => startup::measure(bench),
            Self::Starts => starts::measure(bench),
            Self::Memory => memory::measure(bench),
            Self::Calls => calls::measure(bench),
            Self::Counters => counters::measure(bench),
            Self::Overhead => overhead::measure(bench),
            Self::Switching => switching::measure(bench),
            Self::Loops => loops::measure(bench),
            Self::Mpi => mpi::measure(bench),
            Self::Matching => matching::measure(bench),
            Self::Scale => scale::measure(bench),
            Self::Wide => wide::measure(bench),
            Self::Accuracy => accuracy::measure(bench, accuracy),
            Self::Whatif => whatif::measure(bench),
            Self::Heap => heap::measure(bench),
            Self::Viewer => viewer::measure(bench),
            Self::Openacc => openacc::measure(bench),
            Self::Export => export::measure(bench),
            Self::Release => release::measure(bench),
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&format!("{self:?}").to_lowercase())
    }
}
