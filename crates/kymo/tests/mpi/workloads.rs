//! Debian's own builds of real MPI programs, on two ranks, with kymo inside and outside the launcher.

use std::process::Command;

use crate::support::{EXPERIMENT, Finished, KYMO, Mpi, Run, Scratch, program_source};

struct Workload<'a> {
    command: &'a [&'a str],
    /// Picks the lines of output that hold the scientific result.
    is_result: fn(&str) -> bool,
    /// A function in which each rank spends time.
    hot_function: &'a str,
}

impl Workload<'_> {
    fn result<'a>(&self, run: &'a Finished) -> Vec<&'a str> {
        run.stdout.lines().filter(|line| (self.is_result)(line)).collect()
    }

    fn run(&self, scratch: &Scratch, mut launcher: Command) -> Finished {
        launcher.env("TMPDIR", scratch.path()).env("OMP_NUM_THREADS", "1").env("OPENBLAS_NUM_THREADS", "1");
        launcher.args(self.command).succeed()
    }

    /// Gives the two summaries.
    fn assert_profiled_both_ways(&self) -> [String; 2] {
        let scratch = Scratch::new();
        let alone = self.run(&scratch, Mpi::OpenMpi.mpirun(&scratch, 2));
        assert!(!self.result(&alone).is_empty(), "{alone}");

        let mut inside = Mpi::OpenMpi.mpirun(&scratch, 2);
        inside.args([KYMO, "run", "-o", EXPERIMENT, "--"]);
        let mut outside = scratch.kymo_run(&[], &[]);
        outside.args(Mpi::OpenMpi.launcher(2));
        [inside, outside].map(|launcher| {
            let recorded = self.run(&scratch, launcher);
            assert_eq!(self.result(&recorded), self.result(&alone));
            assert_eq!(recorded.stderr.matches("2 ranks ×").count(), 1, "one summary: {recorded}");
            self.assert_profile_is_by_rank(&scratch);
            std::fs::remove_dir_all(scratch.join(EXPERIMENT)).unwrap();
            recorded.stderr
        })
    }

    fn assert_profile_is_by_rank(&self, scratch: &Scratch) {
        let profile = scratch.profile();
        let (processes, functions) = (profile.table("processes"), profile.table_with("functions", &["--by", "rank"]));
        assert_eq!(processes.rows.len(), 2, "{processes}");
        for rank in 0..2 {
            assert_eq!(processes.with("rank", rank).only().number("exit_code"), 0.0);
            let hot = functions.with("rank", rank).containing("function", self.hot_function);
            assert!(hot.sum("total_s") > 0.0, "{functions}");
        }
        profile.assert_stacks_reach_their_root();
    }
}

#[test]
fn lammps_melts_as_it_does_alone_and_its_force_loop_is_named() {
    let lammps = Workload {
        command: &["lmp", "-in", "/usr/share/lammps/examples/melt/in.melt", "-log", "none"],
        is_result: |line| line.trim_start().starts_with("250 "),
        hot_function: "LAMMPS_NS::PairLJCut::compute",
    };
    for summary in lammps.assert_profiled_both_ways() {
        assert!(summary.contains("PairLJCut::compute"), "{summary}");
    }
}

#[test]
fn quantum_espresso_converges_as_it_does_alone_and_its_matrix_products_are_named() {
    let espresso = Workload {
        command: &["pw.x", "-in", &program_source("silicon_carbide.in")],
        is_result: |line| line.starts_with('!'),
        hot_function: "zgemm_",
    };
    espresso.assert_profiled_both_ways();
}
