//! Takes a connection's chunks to the disk on a thread of their own. Past a limit they are dropped and counted.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};

use kymo_format::fact::{self, Lost};
use kymo_format::layout;
use kymo_format::live::Losses;
use kymo_format::read::{ImageFiles, Launch};
use rustix::io::Errno;

use crate::launches::Recording;
use crate::peer_state::PeerState;
use crate::{capture_settings, lock};

/// Of all connections together.
const MAX_QUEUED_BYTES: usize = 64 << 20;
/// What a batch takes in the queue and the allocator, beside its bytes.
const BATCH_OVERHEAD_BYTES: usize = 64;

static QUEUED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Whole chunks.
pub struct Batch {
    pub bytes: Vec<u8>,
    /// 0 for facts, which are bounded in number and never dropped.
    pub events: u64,
}

pub struct Spool {
    queue: mpsc::Sender<Batch>,
    state: Arc<Mutex<PeerState>>,
    max_size: u64,
}

impl Spool {
    /// For the image that `pid` had at `tick`. `recording` ends when the spool is dropped and all is written.
    pub fn start(recording: Recording, state: Arc<Mutex<PeerState>>, pid: u32, tick: u64) -> io::Result<Self> {
        let (queue, batches) = mpsc::channel();
        let spool = Self { queue, state: state.clone(), max_size: recording.launch.settings.max_size };
        let write = move || {
            let (stream, connection) = (stream_of(&recording.launch.directory, pid, tick).transpose(), Arc::new(()));
            if let Some(Ok(stream)) = &stream {
                let (stream, state, connection) = (stream.clone(), state.clone(), connection.clone());
                let _ =
                    std::thread::Builder::new().spawn(move || capture_settings::follow(&stream, &state, &connection));
            }
            let path = stream.map(|stream| stream.map(|stream| stream.with_extension(layout::ARMNN_EXTENSION)));
            match path.map(|path| File::options().create(true).append(true).open(path?)) {
                Some(file) => recording.end(write_all(file, &batches, &state)),
                // The process itself is not recorded, as under `--no-follow`.
                None => batches.iter().for_each(|batch| release(&batch)),
            }
        };
        std::thread::Builder::new().spawn(write).map(|_| spool)
    }

    pub fn push(&self, batch: Batch) {
        let mut state = lock(&self.state);
        if batch.events > 0 && state.bytes + batch.bytes.len() as u64 > self.max_size {
            state.count_loss(batch.events, Losses::OVER_MAX_SIZE);
        } else if batch.events > 0 && QUEUED_BYTES.load(Relaxed) + cost(&batch) > MAX_QUEUED_BYTES {
            state.count_loss(batch.events, Errno::NOBUFS.raw_os_error() as u64);
        } else {
            state.bytes += batch.bytes.len() as u64;
            QUEUED_BYTES.fetch_add(cost(&batch), Relaxed);
            self.queue.send(batch).unwrap_or_else(|unsent| release(&unsent.0));
        }
    }
}

fn cost(batch: &Batch) -> usize {
    batch.bytes.capacity() + BATCH_OVERHEAD_BYTES
}

fn release(batch: &Batch) {
    QUEUED_BYTES.fetch_sub(cost(batch), Relaxed);
}

fn stream_of(launch: &Path, pid: u32, tick: u64) -> io::Result<Option<PathBuf>> {
    let started = |files: &ImageFiles| {
        files.host_and_pid().filter(|(_, found)| *found == pid)?;
        u64::from_str_radix(files.key().file_stem()?.to_str()?.rsplit('.').next()?, 16).ok()
    };
    let images =
        Launch::open(launch)?.images.into_iter().filter_map(|files| Some((started(&files)?, files.key().to_owned())));
    Ok(images.filter(|(started, _)| *started <= tick).max().map(|(_, stream)| stream))
}

/// True if every loss is itself recorded in the file.
fn write_all(mut file: io::Result<File>, batches: &mpsc::Receiver<Batch>, state: &Mutex<PeerState>) -> bool {
    let mut append = |bytes: &[u8]| {
        let errno = |error: &io::Error| error.raw_os_error().unwrap_or(0) as u64;
        file.as_mut().map_err(|error| errno(error))?.write_all(bytes).map_err(|error| errno(&error))
    };
    let mut written_losses = Losses::default();
    for batch in batches.iter().map(Some).chain([None]) {
        if let Some(batch) = batch {
            append(&batch.bytes).unwrap_or_else(|cause| lock(state).count_loss(batch.events, cause));
            release(&batch);
        }
        let losses = lock(state).losses;
        if losses != written_losses && append(&fact::to_chunk(&[Lost { losses }.into()])).is_ok() {
            written_losses = losses;
        }
    }
    written_losses == lock(state).losses
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Seek};

    use kymo_format::chunk::HEADER_BYTES;
    use kymo_format::fact::Fact;

    use super::*;

    #[test]
    fn past_the_limit_events_are_dropped_and_counted_and_facts_are_kept() {
        let ((queue, batches), state) = (mpsc::channel(), Arc::<Mutex<PeerState>>::default());
        let spool = Spool { queue, state: state.clone(), max_size: u64::MAX };
        // Room counts, so a batch need not be full to fill the queue.
        let batch = |byte, events| {
            let mut bytes = Vec::with_capacity(MAX_QUEUED_BYTES / 4 - BATCH_OVERHEAD_BYTES);
            bytes.push(byte);
            Batch { bytes, events }
        };
        (0..6).for_each(|number| spool.push(batch(number, 10)));
        spool.push(batch(9, 0));
        drop(spool);

        let (mut file, mut written) = (tempfile::tempfile().unwrap(), Vec::new());
        assert!(write_all(file.try_clone(), &batches, &state));
        file.rewind().and_then(|()| file.read_to_end(&mut written)).unwrap();
        let (lost_fact, rest) = written[1..].split_at(written.len() - 5);
        assert_eq!((written[0], rest, QUEUED_BYTES.load(Relaxed)), (0, &[1, 2, 3, 9][..], 0));
        let losses = Losses { events: 20, cause: Errno::NOBUFS.raw_os_error() as u64, ..Losses::default() };
        let mut found = None;
        fact::decode(&lost_fact[HEADER_BYTES..], |fact| found = Some(fact == Fact::Lost(Lost { losses }))).unwrap();
        assert_eq!(found, Some(true));
    }
}
