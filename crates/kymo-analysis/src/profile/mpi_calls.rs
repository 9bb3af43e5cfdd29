//! Recognises MPI's entry points, in every language binding.

use rustc_hash::FxHashMap;

use crate::code::{Code, FunctionId, Location};

const LIBRARY_PREFIXES: [&str; 3] = ["libmpi", "libpmpi", "libfmpi"];
const FORTRAN_SUFFIXES: [&str; 5] = ["_f08ts_large", "_f08_large", "_f08ts", "_f08", "_f"];

/// For each entry point, the location that stands for it and all that it calls.
pub fn folds(code: &mut Code) -> FxHashMap<FunctionId, Location> {
    let calls: Vec<_> = code
        .functions()
        .filter_map(|(id, function)| {
            Some((id, c_name(&function.name, function.module.as_ref()?)?, function.module.clone()))
        })
        .collect();
    calls.into_iter().map(|(id, name, module)| (id, code.sourceless(&name, module))).collect()
}

pub fn is_call(code: &Code, location: Location) -> bool {
    let function = code.function(location.function);
    function.module.as_ref().is_some_and(|module| c_name(&function.name, module).is_some())
}

fn c_name(function: &str, module: &str) -> Option<String> {
    if !LIBRARY_PREFIXES.iter().any(|prefix| module.starts_with(prefix)) {
        return None;
    }
    let lower = function.strip_suffix("@plt").unwrap_or(function).trim_end_matches('_').to_ascii_lowercase();
    let (prefix, call) = lower.split_once('_')?;
    let from_fortran = FORTRAN_SUFFIXES.iter().find_map(|suffix| call.strip_suffix(suffix));
    let call = match prefix {
        "mpi" | "pmpi" => from_fortran.unwrap_or(call),
        // These two leave no frame of their own, by a tail call.
        "ompi" if matches!(call, "mpi_finalize" | "mpi_abort") => &call["mpi_".len()..],
        "ompi" => from_fortran?,
        _ => return None,
    };
    let (first, rest) = call.split_at_checked(1)?;
    let is_identifier = call.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_identifier.then(|| format!("MPI_{}{rest}", first.to_ascii_uppercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_binding_gives_the_c_name() {
        let names = "MPI_Comm_rank PMPI_Comm_rank mpi_comm_rank_ pmpi_comm_rank__ MPI_COMM_RANK mpi_comm_rank \
                     mpi_comm_rank_f08_ mpi_comm_rank_f08ts_ ompi_comm_rank_f PMPI_Comm_rank_f08";
        for name in names.split(' ') {
            assert_eq!(c_name(name, "libmpi_mpifh.so.40").as_deref(), Some("MPI_Comm_rank"), "{name}");
        }
        assert_eq!(c_name("ompi_mpi_finalize", "libmpi.so.40").as_deref(), Some("MPI_Finalize"));
    }

    #[test]
    fn internals_and_the_users_own_functions_are_no_calls() {
        for name in ["ompi_request_default_wait", "MPIR_Wait", "mpi_", "mpi_f08_types::equal"] {
            assert_eq!(c_name(name, "libmpich.so.12"), None, "{name}");
        }
        assert_eq!(c_name("mpi_setup_", "libcompile.so"), None);
    }
}
