//! The cores that a thread may run on. Launchers and OpenMP runtimes narrow them after the thread has started.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use kymo_format::fact::Affinity;

use super::facts::FactBatch;
use crate::os;

/// One bit a core. On a machine with more cores than that, no affinity is recorded.
const MASK_BYTES: usize = 256;

/// Adds a fact if the mask is not the one whose hash is in `reported`.
pub fn add_if_changed<const BYTES: usize>(
    batch: &mut FactBatch<BYTES>,
    thread: u32,
    tid: os::Tid,
    reported: &AtomicU32,
) {
    let mut mask = [0u8; MASK_BYTES];
    // SAFETY: the mask is valid for writing, and of the size stated.
    let filled =
        unsafe { os::syscall(libc::SYS_sched_getaffinity, [tid.0 as usize, MASK_BYTES, &raw mut mask as usize]) };
    let Some(cores) = filled.ok().and_then(|_| mask.get(..=mask.iter().rposition(|&byte| byte != 0)?)) else { return };
    let hash = cores.iter().fold(0x811c_9dc5, |hash: u32, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    if reported.swap(hash, Relaxed) != hash {
        batch.add(Affinity { thread, cores });
    }
}
