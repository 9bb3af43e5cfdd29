//! The cores that a thread may run on. Launchers and OpenMP runtimes narrow them after the thread has started.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use kymo_format::fact::Affinity;

use super::facts::Batch;
use crate::os;

/// A machine with more cores than this has bits gets no facts.
const MASK_BYTES: usize = 256;

/// Adds a fact if the mask is not the one whose hash is in `reported`.
pub fn add_if_changed<const BYTES: usize>(batch: &mut Batch<BYTES>, thread: u32, tid: u32, reported: &AtomicU32) {
    let mut mask = [0u8; MASK_BYTES];
    // SAFETY: the mask is valid for writing, and of the size stated.
    let filled = unsafe { os::call(libc::SYS_sched_getaffinity, [tid as usize, MASK_BYTES, &raw mut mask as usize]) };
    let Some(cores) = filled.ok().and_then(|_| mask.get(..=mask.iter().rposition(|&byte| byte != 0)?)) else { return };
    let hash = cores.iter().fold(0x811c_9dc5, |hash: u32, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    if reported.swap(hash, Relaxed) != hash {
        batch.add(Affinity { thread, cores });
    }
}
