//! AArch64.

const NEON_BITS: u32 = 128;

/// SVE's length, which the program inherits. The kernel refuses the question where there is no SVE.
pub fn vector_bits() -> u32 {
    rustix::thread::sve_vector_length_configuration().map_or(NEON_BITS, |sve| 8 * sve.vector_length_in_bytes)
}
