//! x86-64.

/// The widest vectors that both the processor and the kernel support.
pub fn vector_bits() -> u32 {
    if is_x86_feature_detected!("avx512f") {
        512
    } else if is_x86_feature_detected!("avx") {
        256
    } else {
        128
    }
}
