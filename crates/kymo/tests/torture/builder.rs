//! Builds programs that have function hooks, count their own events, and make *rounds*: a few events of every other
//! kind.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex, Once};

use crate::support::{Mpi, Run, Scratch};

const WRAPPED: &str = "-Wl,--wrap=__cyg_profile_func_enter,--wrap=__cyg_profile_func_exit";
const WRAPPED_IN_PROGRAMS: &str = "-Wl,--wrap=kymo_region_begin,--wrap=malloc,--wrap=clock_gettime";
/// Parts of the names of MPI's local queries, which kymo does not record, and of Fortran's special arguments.
const UNRECORDED: &str =
    "comm_rank comm_size comm_group group_incl errhandler get_address type_ wtime _attach fortran_";

/// Where a program's MPI calls come from.
#[derive(Clone, Copy, Debug)]
pub enum MpiSource {
    None,
    /// The rounds make it a job of one rank.
    Rounds,
    Own(Mpi),
}

#[derive(Clone, Copy, Debug)]
pub struct ProgramSpec {
    pub source: &'static str,
    /// Split at spaces.
    pub flags: &'static str,
    pub mpi_source: MpiSource,
    /// A source to link in without hooks.
    pub extra_source: Option<&'static str>,
}

/// Builds each thing once.
pub struct ProgramBuilder {
    scratch: Scratch,
    api_flags: [Vec<String>; 2],
    built: Mutex<HashMap<String, Arc<Once>>>,
}

impl ProgramBuilder {
    pub fn new() -> Self {
        let scratch = Scratch::new();
        let api_flags = ["--cflags", "--libs"].map(|option| scratch.config_flags(&[option]));
        Self { scratch, api_flags, built: Mutex::default() }
    }

    /// A helper or an object file, as it is.
    pub fn plain(&self, compiler: &str, source: &str, flags: &str) -> String {
        let flags: Vec<_> = flags.split_whitespace().chain(self.api_flags[0].iter().map(String::as_str)).collect();
        self.once(format!("{compiler} {source} {flags:?}"), |name| {
            _ = self.scratch.compile_as(name, compiler, source, &flags)
        })
    }

    /// A library whose function calls are counted by the program that loads it.
    pub fn plugin(&self, work: &str) -> String {
        self.plain("gcc", "plugin.c", &format!("-O2 -g -shared -fPIC -finstrument-functions {WRAPPED} -DWORK={work}"))
    }

    pub fn program(&self, program: ProgramSpec) -> String {
        self.once(format!("{program:?}"), |name| {
            let (language, extra) = match program.source.rsplit('.').next() {
                Some("cpp") => (["g++", "mpicxx"], "-DOMPI_SKIP_MPICXX"),
                // gfortran's own `main` has no row.
                Some("F90") => (["gfortran", "mpif90"], "-finstrument-functions-exclude-function-list=main"),
                _ => (["gcc", "mpicc"], ""),
            };
            let compiler = match program.mpi_source {
                MpiSource::None => language[0].to_owned(),
                MpiSource::Rounds => Mpi::Mpich.compiler(language[1]),
                MpiSource::Own(mpi) => mpi.compiler(language[1]),
            };
            let flags = format!("-c -O1 -g -w -pthread -finstrument-functions {extra} {}", program.flags);
            let object = self.plain(&compiler, program.source, &flags);
            let mut link = self.scratch.command(&compiler);
            link.args([
                &object,
                &self.plain("gcc", "torture/expected_counts.c", "-c -O2 -g"),
                &self.rounds(program.mpi_source),
            ]);
            if let MpiSource::Own(_) = program.mpi_source {
                let calls = self.mpi_calls_in(&object);
                let list = String::from_iter(calls.iter().map(|call| format!("COUNT({call})")));
                link.arg(self.plain("gcc", "torture/mpi_calls.c", &format!("-c -O2 -DCALLS={list}")));
                link.args(calls.iter().map(|call| format!("-Wl,--wrap={call}")));
            }
            link.args(program.extra_source.map(|source| self.plain("gcc", source, "-c -O2")));
            link.args([WRAPPED, WRAPPED_IN_PROGRAMS, "-fopenmp", "-rdynamic", "-o", name]);
            link.args(program.flags.split_whitespace()).args(&self.api_flags[1]).succeed();
        })
    }

    fn rounds(&self, mpi_source: MpiSource) -> String {
        let flags = "-c -O2 -g -fopenmp -finstrument-functions";
        match mpi_source {
            MpiSource::Rounds => self.plain(Mpi::Mpich.c_compiler(), "torture/rounds.c", &format!("{flags} -DOWN_MPI")),
            _ => self.plain("gcc", "torture/rounds.c", flags),
        }
    }

    fn mpi_calls_in(&self, object: &str) -> Vec<String> {
        let symbols = self.scratch.command_line(&["nm", "--undefined-only", "--just-symbols", object]).succeed().stdout;
        let is_recorded = |name: &str| name.starts_with("mpi_") && !UNRECORDED.split(' ').any(|it| name.contains(it));
        symbols.lines().filter(|name| is_recorded(&name.to_lowercase())).map(str::to_owned).collect()
    }

    /// Gives the path of what `key` describes. `build` is to make it, under the name that it is given.
    fn once(&self, key: String, build: impl FnOnce(&str)) -> String {
        let name = format!("{:x}.o", BuildHasherDefault::<DefaultHasher>::new().hash_one(&key));
        let once = Arc::clone(self.built.lock().unwrap().entry(key).or_insert_with(|| Arc::new(Once::new())));
        once.call_once_force(|_| build(&name));
        self.scratch.join(name).to_str().unwrap().to_owned()
    }
}
