//! Real MPI libraries, kept to loopback and shared memory.

use std::process::Command;

use super::{Scratch, repository};

#[derive(Clone, Copy, Debug)]
#[expect(clippy::enum_variant_names, reason = "that is the library's name")]
pub enum Mpi {
    /// Debian's, or the stack that the variable `TEST_OPEN_MPI` names.
    OpenMpi,
    /// Debian's, or the stack that the variable `TEST_MPICH` names.
    Mpich,
    /// One of those of `scripts/install-stacks`, such as `mpich5-abi`.
    Stack(&'static str),
}

impl Mpi {
    pub const ALL: [Self; 2] = [Self::OpenMpi, Self::Mpich];

    /// The library that is really used. `OpenMpi` and `Mpich` are then Debian's.
    fn chosen(self) -> Self {
        let variable = match self {
            Self::OpenMpi => "TEST_OPEN_MPI",
            Self::Mpich => "TEST_MPICH",
            Self::Stack(_) => return self,
        };
        std::env::var(variable).map_or(self, |name| Self::Stack(name.leak()))
    }

    pub fn c_compiler(self) -> &'static str {
        self.compiler("mpicc").leak()
    }

    /// The library's compiler of this name, such as `mpif90`.
    pub fn compiler(self, name: &str) -> String {
        match self.chosen() {
            Self::OpenMpi => format!("{name}.openmpi"),
            Self::Mpich => format!("{name}.mpich"),
            Self::Stack(stack) => stack_command(stack, name),
        }
    }

    /// The launcher and its arguments, to be followed by a program.
    pub fn launcher(self, ranks: u32) -> Vec<String> {
        let split = |line: &str| line.split_whitespace().map(str::to_owned).collect();
        let mut words: Vec<String> = match self.chosen() {
            Self::OpenMpi => split(
                "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 \
                 --mca btl self,vader --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1",
            ),
            Self::Mpich => split("mpirun.mpich -launcher fork -hosts 127.0.0.1 -iface lo -genv UCX_TLS self,sm"),
            Self::Stack(stack) => vec![stack_command(stack, "mpirun")],
        };
        words.extend(["-np".to_owned(), ranks.to_string()]);
        words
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

/// The path of one of a stack's commands.
fn stack_command(stack: &str, name: &str) -> String {
    let path = repository().join(".stacks").join(stack).join("commands").join(name);
    assert!(path.exists(), "the stack {stack} has no {name}; run scripts/install-stacks {stack}");
    path.into_os_string().into_string().unwrap()
}
