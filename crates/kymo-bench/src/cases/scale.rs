//! The summary of a job of ten thousand ranks and a hundred million MPI calls, and of a tenth of that.

use anyhow::{Result, ensure};

use crate::bench::{Bench, EXPERIMENT, forget_answers, text};
use crate::figure::Figure;
use crate::jobs::Halo;
use crate::run::Run;
use crate::statistics::interleave;

/// As far apart as NTP leaves a cluster's clocks.
const SKEW_NS: u64 = 2_000_000;

pub struct Written {
    job: Halo,
    pub path: String,
    _directory: Run,
}

impl Written {
    pub fn new(bench: &Bench, ranks: u32, calls_a_rank: u64) -> Result<Self> {
        let (job, directory) = (Halo::on_cluster(ranks, calls_a_rank), bench.run(&["true"])?);
        let (job, path) = (Halo { skew_ns: SKEW_NS, ..job }, directory.path(EXPERIMENT));
        job.write(&path)?;
        // A child starts with its parent's peak of memory, and this resets that.
        std::fs::write("/proc/self/clear_refs", "5")?;
        Ok(Self { job, path: text(&path)?, _directory: directory })
    }

    pub fn checked(&self, run: Run) -> Result<[f64; 2]> {
        let sentence = format!("Rank {} is the straggler", self.job.straggler.unwrap_or(0));
        ensure!(run.stdout.contains(&sentence), "the summary does not name the straggler:\n{}", run.stdout);
        Ok([run.wall_s, run.peak_bytes])
    }

    pub fn report(&self, bench: &Bench) -> Result<[f64; 2]> {
        self.checked(bench.run(&["prlimit", "--nofile=1024", bench.kymo(), "report", &self.path])?)
    }

    pub fn afresh(&self, run: impl Fn() -> Result<[f64; 2]>) -> Result<[f64; 2]> {
        forget_answers(self.path.as_ref()).and_then(|()| run())
    }
}

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let (ranks, calls) = (bench.size(10_000, 200), bench.size(10_000, 1_000));
    let (whole, tenth) = (Written::new(bench, ranks, calls)?, Written::new(bench, ranks / 10, calls)?);
    let first_and_second = || {
        let ([first_s, bytes], [second_s, _]) = (whole.afresh(|| whole.report(bench))?, whole.report(bench)?);
        Ok([first_s, bytes, second_s])
    };
    let padded = |[seconds, bytes]: [f64; 2]| [seconds, bytes, 0.0];
    let small = || tenth.afresh(|| tenth.report(bench)).map(padded);
    let analyze = [bench.kymo(), "analyze", &whole.path];
    let on_one_core =
        || whole.checked(bench.run(&[&["env", "RAYON_NUM_THREADS=1"], &analyze[..]].concat())?).map(padded);
    let on_two_ranks = || whole.checked(bench.mpirun(&analyze)?).map(padded);
    let [[first_s, bytes, second_s], [small_s, small_bytes, _], [one_s, ..], [two_s, ..]] =
        interleave(bench.rounds(3), [&first_and_second, &small, &on_one_core, &on_two_ranks])?;
    Ok(vec![
        Figure::median(format!("{ranks} ranks: the first summary"), &first_s, " s").at_most(30.0),
        Figure::median(format!("{ranks} ranks: its memory"), &bytes.map(|bytes| bytes / 1e9), " GB").at_most(2.0),
        Figure::median(format!("{ranks} ranks: the second summary"), &second_s, " s").at_most(1.0),
        Figure::median("a tenth of the ranks: time, against the whole", &small_s.over(&first_s), "×").at_most(0.1),
        Figure::median("a tenth of the ranks: memory, against the whole", &small_bytes.over(&bytes), "×").at_most(0.1),
        Figure::median(format!("{ranks} ranks: `analyze` on two ranks, against one core"), &two_s.over(&one_s), "×"),
    ])
}
