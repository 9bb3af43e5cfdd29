//! Tells the libraries that come with a compiler, the C library or MPI from the program's own, by their file names.

use kymo_format::runtime_libraries::{LANGUAGES, OPENMP};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    /// A language's runtime, whose functions a program calls by name or its compiler calls for it.
    Language,
    /// The dynamic loader and the vDSO, which work for the C library.
    Loader,
    OpenMp,
    Mpi,
}

const MPI_PREFIXES: [&str; 3] = ["libmpi", "libpmpi", "libfmpi"];

impl Library {
    /// `module` is a binary's base name.
    pub fn of(module: &str) -> Option<Self> {
        match stem(module) {
            "[vdso]" | "vdso" => Some(Self::Loader),
            stem if MPI_PREFIXES.iter().any(|prefix| stem.starts_with(prefix)) => Some(Self::Mpi),
            _ if !module.contains(".so") => None,
            stem if stem == "ld" || stem.starts_with("ld-linux") => Some(Self::Loader),
            stem if LANGUAGES.contains(&stem) => Some(Self::Language),
            stem if OPENMP.contains(&stem) => Some(Self::OpenMp),
            _ => None,
        }
    }
}

/// A Fortran runtime may be linked into the program, as Flang's usually is. Only its functions' names then tell.
pub fn is_of_fortran_runtime(function: &str) -> bool {
    ["_gfortran_", "_gfortrani_", "_Fortran", "Fortran::"].iter().any(|prefix| function.starts_with(prefix))
}

/// What all versions of a library have in common: `libc` of `libc.so.6` and `libc-2.28.so`, and `libgfortran` of a
/// Python wheel's `libgfortran-040039e1.so.5`.
pub fn stem(module: &str) -> &str {
    let name = module.split('.').next().unwrap_or_default();
    let is_version = |part: &str| part.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    name.split_once('-').filter(|(_, rest)| is_version(rest)).map_or(name, |(stem, _)| stem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_is_known_under_each_of_its_file_names() {
        for name in ["libc.so.6", "libc-2.28.so", "libgfortran-040039e1-0352e75f.so.5.0.0", "libflang_rt.runtime.so"] {
            assert_eq!(Library::of(name), Some(Library::Language), "{name}");
        }
        for name in ["ld-linux-x86-64.so.2", "ld-2.28.so", "[vdso]"] {
            assert_eq!(Library::of(name), Some(Library::Loader), "{name}");
        }
        for name in ["ld", "ld.gold", "libm", "libc-client.so.2007e", "libcurl.so.4", "libcaf_core.so"] {
            assert_eq!(Library::of(name), None, "{name}");
        }
    }
}
