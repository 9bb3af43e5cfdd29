//! Loops that do nothing but call MPI or OpenMP: how much they slow down at the defaults, and whether kymo says so.

use anyhow::Result;
use serde_json::Value;

use crate::bench::Bench;
use crate::figure::Figure;
use crate::run::Run;
use crate::statistics::interleave;

/// Ranks or threads.
const WORKERS: f64 = 2.0;
const MOST_SLOWDOWN: f64 = 1.3;
const MOST_HALO_SLOWDOWN: f64 = 1.5;

/// Each loop's name and turns.
const MPI: [(&str, u32); 6] = [
    ("test", 10_000_000),
    ("testany", 2_000_000),
    ("iprobe", 6_000_000),
    ("halo", 1_000_000),
    ("allreduce", 1_000_000),
    ("pingpong", 1_000_000),
];
const OPENMP: [(&str, u32); 6] = [
    ("atomic", 6_000_000),
    ("critical", 6_000_000),
    ("barrier", 1_500_000),
    ("region", 400_000),
    ("task", 800_000),
    ("dynamic", 10_000_000),
];
/// Nothing was tuned on these, so they show whether the reported cost can be trusted elsewhere.
const UNTUNED_MPI: [(&str, u32); 4] =
    [("persistent", 1_000_000), ("waitany", 300_000), ("wildcard", 1_000_000), ("alltoall", 1_000_000)];
const UNTUNED_OPENMP: [(&str, u32); 2] = [("lock", 30_000_000), ("reduction", 1_000_000)];

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    let program = bench.compile("mpicc.openmpi", "mpi_loops", &[])?;
    let subject = Subject { bench, library: "MPI", program, launch: Bench::mpirun };
    figures.extend(subject.measure_all(&MPI, &UNTUNED_MPI)?);
    for (library, compiler) in [("libgomp", "gcc"), ("libomp", "clang")] {
        let program = bench.compile(compiler, "openmp_loops", &["-fopenmp", "-latomic"])?;
        let subject = Subject { bench, library, program, launch: Bench::run };
        figures.extend(subject.measure_all(&OPENMP, &UNTUNED_OPENMP)?);
    }
    Ok(figures)
}

struct Subject<'a> {
    bench: &'a Bench,
    library: &'static str,
    program: String,
    launch: fn(&Bench, &[&str]) -> Result<Run>,
}

impl Subject<'_> {
    fn measure_all(&self, tuned: &[(&str, u32)], untuned: &[(&str, u32)]) -> Result<Vec<Figure>> {
        // The loop's time leaves out the start and the end, so the reported cost must too.
        let [_, fixed_s] = self.recorded(tuned[0].0, "0")?;
        let mut figures = Vec::new();
        for &(name, turns) in tuned {
            let [slowdown, others @ ..] = self.measure(name, turns, fixed_s)?;
            figures.push(slowdown.at_most(if name == "halo" { MOST_HALO_SLOWDOWN } else { MOST_SLOWDOWN }));
            figures.extend(others);
        }
        for &(name, turns) in untuned {
            figures.extend(self.measure(name, turns, fixed_s)?);
        }
        Ok(figures)
    }

    fn measure(&self, name: &str, turns: u32, fixed_s: f64) -> Result<[Figure; 3]> {
        let turns = self.bench.size(turns, turns / 100).to_string();
        let bare = || Ok([(self.launch)(self.bench, &[&self.program, name, &turns])?.printed("loop_s")?, 0.0]);
        let [[bare_s, _], [recorded_s, overhead_s]] =
            interleave(self.bench.rounds(11), [&bare, &|| self.recorded(name, &turns)])?;
        let slowdown = recorded_s.over(&bare_s);
        let real = slowdown.map(|ratio| 100.0 * (1.0 - 1.0 / ratio));
        let reported = overhead_s.map(|seconds| 100.0 * (seconds - fixed_s) / WORKERS).over(&recorded_s);
        let allowed = (real.median().abs() / 3.0).max(2.0);
        let label = |figure: &str| format!("{} {name}: {figure}", self.library);
        Ok([
            Figure::median(label("over bare"), &slowdown, "×"),
            Figure::median(label("kymo's real share"), &real, "%"),
            Figure::median(label("reported less real"), &reported.minus(&real), " points").within(allowed),
        ])
    }

    /// The loop's seconds, and those that kymo says it took.
    fn recorded(&self, name: &str, turns: &str) -> Result<[f64; 2]> {
        let run = (self.launch)(self.bench, &self.bench.under_kymo(&[], &[&self.program, name, turns]))?;
        let processes: Vec<Value> = serde_json::from_str(&self.bench.report(&run, "processes")?.stdout)?;
        Ok([run.printed("loop_s")?, processes.iter().filter_map(|row| row["overhead_s"].as_f64()).sum()])
    }
}
