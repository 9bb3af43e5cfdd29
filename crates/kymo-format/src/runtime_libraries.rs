//! The libraries that come with a compiler or the C library, by their file names without a version or an extension.
//!
//! The recorder and the readers both look past them for the program's own call.

pub const LANGUAGES: &[&str] = &[
    // C and C++.
    "libc",
    "libm",
    "libmvec",
    "libpthread",
    "librt",
    "libdl",
    "libgcc_s",
    "libatomic",
    "libstdc++",
    "libc++",
    "libc++abi",
    // gfortran, and OpenCoarrays.
    "libgfortran",
    "libquadmath",
    "libcaf_mpi",
    "libcaf_mpich",
    "libcaf_openmpi",
    // The Flangs, and NVIDIA's compilers.
    "libflang_rt",
    "libFortranRuntime",
    "libFortranDecimal",
    "libflang",
    "libflangrti",
    "libpgmath",
    "libnvf",
    "libnvcpumath",
    // Intel's compilers.
    "libifcore",
    "libifcoremt",
    "libifport",
    "libimf",
    "libsvml",
    "libintlc",
    "libirc",
];
pub const OPENMP: [&str; 4] = ["libgomp", "libomp", "libomp5", "libiomp5"];
