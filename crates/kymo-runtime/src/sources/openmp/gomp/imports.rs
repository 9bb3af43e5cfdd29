//! What a loaded binary's dynamic section says about its use of OpenMP.

use core::ffi::CStr;

pub use crate::os::binary::{Binary, is_own};

impl Binary {
    /// The targets of its references to OpenMP functions. Until the loader binds one, it points into the binary itself.
    pub fn openmp_references(&self) -> impl Iterator<Item = u64> {
        let is_wanted = |name: &[u8]| {
            name.starts_with(b"GOMP_") && !name.starts_with(b"GOMP_offload")
                || [&b"omp_get_thread_num"[..], b"omp_get_num_threads", b"omp_init_", b"omp_set_", b"omp_test_"]
                    .iter()
                    .any(|prefix| name.starts_with(prefix))
        };
        self.linkage_references().filter(move |it| is_wanted(it.text())).map(|it| it.target())
    }

    /// Whether it was linked before nestable locks changed their layout.
    pub fn has_old_locks(&self) -> bool {
        let needs =
            |version: &CStr| self.strings().split(|&byte| byte == 0).any(|name| name.ends_with(version.to_bytes()));
        needs(c"OMP_1.0") && !needs(c"OMP_3.0")
    }
}
