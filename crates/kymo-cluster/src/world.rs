//! `MPI_COMM_WORLD`, from `MPI_Init` until it is dropped.

use kymo_analysis::Network;

use crate::ffi::Mpi;

/// MPI counts in 32 bits.
const MAX_MESSAGE_BYTES: usize = 1 << 30;

pub struct World {
    mpi: Mpi,
    rank: usize,
    size: usize,
}

impl World {
    pub fn join(mpi: Mpi) -> Self {
        let (rank, size) = mpi.init();
        Self { mpi, rank, size }
    }
}

impl Drop for World {
    /// `MPI_Finalize` is collective, so after a panic it would hang. Exiting without it makes the launcher end the job.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.mpi.finalize();
        }
    }
}

impl Network for World {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    /// A ring exchange: in step N, every rank sends to the one N places after it. Most parts are empty, and cost
    /// nothing.
    fn all_to_all(&self, parts: &[&[u8]]) -> Vec<Vec<u8>> {
        assert_eq!(parts.len(), self.size, "one part for each rank");
        let lengths = self.mpi.exchange_numbers(&Vec::from_iter(parts.iter().map(|part| part.len() as u64)));
        let mut received: Vec<Vec<u8>> = lengths.into_iter().map(|length| vec![0; length as usize]).collect();
        for distance in 0..self.size {
            let (to, from) = ((self.rank + distance) % self.size, (self.rank + self.size - distance) % self.size);
            let mut outgoing = parts[to].chunks(MAX_MESSAGE_BYTES).map(|piece| (to, piece));
            let mut incoming = received[from].chunks_mut(MAX_MESSAGE_BYTES).map(|piece| (from, piece));
            while let pieces @ ((Some(_), _) | (_, Some(_))) = (outgoing.next(), incoming.next()) {
                self.mpi.send_and_receive(pieces.0, pieces.1);
            }
        }
        received
    }
}
