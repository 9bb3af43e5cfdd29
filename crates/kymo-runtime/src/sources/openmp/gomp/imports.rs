//! What a loaded binary's dynamic section says about its use of OpenMP.

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;

pub use crate::os::binary::{Binary, is_own};

impl Binary {
    /// What each of its references to an OpenMP function holds: an address of its own until the loader binds it.
    pub fn openmp_references(&self) -> impl Iterator<Item = u64> {
        let is_wanted = |name: &[u8]| {
            name.starts_with(b"GOMP_") && !name.starts_with(b"GOMP_offload")
                || [&b"omp_get_thread_num"[..], b"omp_get_num_threads", b"omp_init_", b"omp_set_", b"omp_test_"]
                    .iter()
                    .any(|prefix| name.starts_with(prefix))
        };
        self.references().filter(move |(name, _)| is_wanted(name)).map(|(_, place)| place.load(Relaxed))
    }

    /// Whether it was linked before nestable locks changed their layout.
    pub fn has_old_locks(&self) -> bool {
        let needs =
            |version: &CStr| self.strings().split(|&byte| byte == 0).any(|name| name.ends_with(version.to_bytes()));
        needs(c"OMP_1.0") && !needs(c"OMP_3.0")
    }
}
