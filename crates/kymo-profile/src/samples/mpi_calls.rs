//! Recognises MPI's entry points, in every language binding.

use kymo_job::{Code, FunctionId, Instruction, Location};
use kymo_symbols::libraries::Library;
use rustc_hash::{FxHashMap, FxHashSet};

const FORTRAN_SUFFIXES: [&str; 5] = ["_f08ts_large", "_f08_large", "_f08ts", "_f08", "_f"];

pub struct MpiCalls {
    /// For each entry point, the location that stands for it and all that it calls.
    folds: FxHashMap<FunctionId, Location>,
    /// The call that each site makes.
    sites: FxHashMap<Instruction, Location>,
}

impl MpiCalls {
    /// `sites` are the recorded ones, each with its call's name.
    pub fn new<'a>(code: &mut Code, sites: impl Iterator<Item = (Instruction, &'a str)>) -> Self {
        let entries = Vec::from_iter(code.functions().filter_map(|(id, function)| {
            let module = function.module.clone()?;
            Some((id, c_name(code.plain_name(id), &module)?, module))
        }));
        let (mut folds, mut modules) = (FxHashMap::default(), FxHashMap::default());
        for (id, name, module) in &entries {
            folds.insert(*id, code.sourceless(name, Some(module.clone())));
            // The C library's name sorts before those of its bindings.
            modules.entry(name.as_str()).and_modify(|least| *least = module.min(*least)).or_insert(module);
        }

        let libraries = code.functions().filter_map(|(_, function)| function.module.as_ref());
        let any_library = libraries.filter(|module| is_library(module)).min().cloned();
        let (mut calls, usual_module) =
            (FxHashMap::default(), modules.values().min().copied().or(any_library.as_ref()));
        // In order, so that every process of a cluster gives the same ids.
        let mut sites = Vec::from_iter(FxHashSet::from_iter(sites));
        sites.sort_unstable();
        for same_place in sites.chunk_by(|a, b| a.0 == b.0) {
            // Through a pointer or a tail call, one site may make several calls.
            if let &[(site, call)] = same_place
                && let Some(module) = modules.get(call).copied().or(usual_module)
            {
                let location = code.sourceless(call, Some(module.clone()));
                folds.insert(location.function, location);
                calls.insert(site, location);
            }
        }
        Self { folds, sites: calls }
    }

    /// A stack, root first, up to the wrapper of its outermost recorded call. What lies beneath need not bear the call's
    /// name: an entry point may jump to a nameless body, as Intel MPI's do, and the wrapper asks MPI questions too.
    pub fn down_to_wrapper<'a>(&self, stack: &'a [Instruction]) -> &'a [Instruction] {
        let is_call = |pair: &[Instruction]| pair[1] == Instruction::Runtime && self.sites.contains_key(&pair[0]);
        stack.windows(2).position(is_call).map_or(stack, |site| &stack[..site + 2])
    }

    /// The call in whose wrapper a stack ends, root first. kymo's frames have no names, and without this the call's
    /// time would be the caller's own.
    pub fn in_wrapper(&self, stack: &[Instruction]) -> Option<Location> {
        let site = stack.iter().rposition(|&at| at != Instruction::Runtime).filter(|site| site + 1 < stack.len())?;
        self.sites.get(&stack[site]).copied()
    }

    pub fn is_site(&self, instruction: Instruction) -> bool {
        self.sites.contains_key(&instruction)
    }

    /// Ends a stack, root first, at its outermost MPI call, and says whether it has one.
    pub fn fold(&self, stack: &mut Vec<Location>) -> bool {
        let call = stack.iter().enumerate().find_map(|(depth, at)| Some((depth, *self.folds.get(&at.function)?)));
        if let Some((depth, call)) = call {
            stack.splice(depth.., [call]);
        }
        call.is_some()
    }
}

pub fn is_mpi_call(code: &Code, location: Location) -> bool {
    let function = code.function(location.function);
    function.module.as_ref().is_some_and(|module| c_name(code.plain_name(location.function), module).is_some())
}

fn is_library(module: &str) -> bool {
    Library::of(module) == Some(Library::Mpi)
}

fn c_name(function: &str, module: &str) -> Option<String> {
    if !is_library(module) {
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
