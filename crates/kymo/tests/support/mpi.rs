//! Both of Debian's MPI libraries, kept to loopback and shared memory.

use std::process::Command;

use super::Scratch;

#[derive(Clone, Copy, Debug)]
pub enum Mpi {
    OpenMpi,
    Mpich,
}

impl Mpi {
    pub const ALL: [Self; 2] = [Self::OpenMpi, Self::Mpich];

    pub fn c_compiler(self) -> &'static str {
        match self {
            Self::OpenMpi => "mpicc.openmpi",
            Self::Mpich => "mpicc.mpich",
        }
    }

    /// The library's compiler of this name, such as `mpif90`.
    pub fn compiler(self, name: &str) -> String {
        self.c_compiler().replace("mpicc", name)
    }

    /// The launcher and its arguments, to be followed by a program.
    pub fn launcher(self, ranks: u32) -> Vec<String> {
        let launcher = match self {
            Self::OpenMpi => {
                "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 \
                 --mca btl self,vader --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1"
            }
            Self::Mpich => "mpirun.mpich -launcher fork -hosts 127.0.0.1 -iface lo -genv UCX_TLS self,sm",
        };
        format!("{launcher} -np {ranks}").split_whitespace().map(str::to_owned).collect()
    }

    /// The same, as a command.
    pub fn mpirun(self, scratch: &Scratch, ranks: u32) -> Command {
        let words = self.launcher(ranks);
        let mut command = scratch.command(&words[0]);
        // Jobs that start together race to make Open MPI's directory in a shared TMPDIR.
        command.args(&words[1..]).env("TMPDIR", scratch.path());
        command
    }
}
