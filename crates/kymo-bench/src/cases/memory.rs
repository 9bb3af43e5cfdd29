//! Resident memory that recording adds. A page that several processes share is split among them.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::bench::Bench;
use crate::figure::Figure;
use crate::run::Running;
use crate::statistics::interleave;

/// With this many samples and calls, every thread fills its chunks as it would in a long run.
const RECORD_EVERYTHING: [&str; 4] = ["--rate", "10000", "--budget", "off"];
const PATIENCE: Duration = Duration::from_secs(120);

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let program = bench.compile("gcc", "busy_threads", &["-pthread", "-finstrument-functions"])?;
    let (more_threads, seconds) = bench.size((16, "0.3"), (4, "0.1"));
    let many = (1 + more_threads).to_string();
    let [one, many] = [[program.as_str(), "1", seconds], [program.as_str(), &many, seconds]];
    let alone = |program: &[&str]| resident_bytes(bench, program);
    let recorded = |program: &[&str]| resident_bytes(bench, &bench.under_kymo(&RECORD_EVERYTHING, program));
    let [[one_alone, _], [one_recorded, launcher], [many_alone, _], [many_recorded, _]] =
        interleave(bench.rounds(7), [&|| alone(&one), &|| recorded(&one), &|| alone(&many), &|| recorded(&many)])?;

    let a_process = one_recorded.minus(&one_alone);
    let a_thread = many_recorded.minus(&many_alone).minus(&a_process).map(|bytes| bytes / f64::from(more_threads));
    Ok(vec![
        Figure::median("extra a process, with kymo run's own", &a_process.map(|bytes| bytes / 1e6), " MB").at_most(8.0),
        Figure::median("of that, kymo run's own", &launcher.map(|bytes| bytes / 1e6), " MB"),
        Figure::median("extra a thread", &a_thread.map(|bytes| bytes / 1e3), " KB").at_most(256.0),
    ])
}

/// Of all the command's processes, and of those other than the program, while the program waits with its threads.
fn resident_bytes(bench: &Bench, words: &[&str]) -> Result<[f64; 2]> {
    let running = Running::start(bench.command(words))?;
    let measured = waiting_program(&running).and_then(|program| {
        let all = tree_bytes(running.pid())?;
        Ok([all, all - process_bytes(program)?])
    });
    running.finish()?;
    measured
}

/// The program prints its pid once its threads have worked.
fn waiting_program(running: &Running) -> Result<u32> {
    let start = Instant::now();
    loop {
        if let Some(pid) = running.stdout()?.strip_suffix('\n') {
            return Ok(pid.parse()?);
        }
        ensure!(start.elapsed() < PATIENCE && process_bytes(running.pid())? > 0.0, "the program never got ready");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn tree_bytes(pid: u32) -> Result<f64> {
    let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).context("cannot list children")?;
    let beneath: Result<f64> = children.split_whitespace().map(|child| tree_bytes(child.parse()?)).sum();
    Ok(process_bytes(pid)? + beneath?)
}

fn process_bytes(pid: u32) -> Result<f64> {
    let totals = match fs::read_to_string(format!("/proc/{pid}/smaps_rollup")) {
        // It has ended, and is not yet waited for.
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => return Ok(0.0),
        totals => totals?,
    };
    let kibibytes = totals.lines().find_map(|line| line.strip_prefix("Pss:")?.strip_suffix("kB"));
    Ok(kibibytes.context("the kernel gives no resident size")?.trim().parse::<f64>()? * 1024.0)
}
