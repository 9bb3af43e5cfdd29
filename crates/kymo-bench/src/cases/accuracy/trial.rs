//! Builds one program of the corpus, records it, and times it with and without its fix.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::outcome::{FaultyOutcome, Finding, Outcome, SoundOutcome};
use crate::bench::{Bench, EXPERIMENT, rows, text};
use crate::corpus::Program;
use crate::run::Run;
use crate::statistics::interleave;

/// These are about the recording, not the program.
const WARNINGS: [&str; 3] = ["incomplete_data", "busy_machine", "profiling_cost"];
/// A fix may reorder sums, and so change a result's last digits.
const RESULT_TOLERANCE: f64 = 1e-5;

/// Moves the experiment to `kept`, if there is one.
pub fn run<'a>(bench: &Bench, program: &'a Program, kept: Option<&Path>) -> Result<Outcome<'a>> {
    let executable = bench.scratch_path(&program.name)?;
    bench.run(&program.build_command(&executable))?;
    let recorded = launch(bench, program, &bench.under_kymo(&[], &[&executable]))?;
    let findings = findings(bench, &recorded)?;
    let outcome = match &program.fault {
        Some(fault) => {
            let (run_s, real_gain_s) = run_and_gain_s(bench, program, &executable)?;
            Outcome::Faulty(FaultyOutcome { fault, first_finding: findings.into_iter().next(), run_s, real_gain_s })
        }
        None => Outcome::Sound(SoundOutcome { findings, recorded_s: longest_process_s(bench, &recorded)? }),
    };
    if let Some(kept) = kept {
        keep(bench, &recorded, kept)?;
    }
    Ok(outcome)
}

fn launch(bench: &Bench, program: &Program, words: &[&str]) -> Result<Run> {
    bench.run(&Vec::from_iter(program.launcher.iter().map(String::as_str).chain(words.iter().copied())))
}

fn findings(bench: &Bench, recorded: &Run) -> Result<Vec<Finding>> {
    let parse = |row: &Value| Finding {
        kind: row["kind"].as_str().unwrap_or_default().to_owned(),
        function: row["function"].as_str().map(str::to_owned),
        gain_s: row["gain_s"].as_f64(),
        concerns_s: row["concerns_s"].as_f64(),
    };
    let rows = rows(&bench.report(recorded, "findings")?)?;
    Ok(rows.iter().map(parse).filter(|finding| !WARNINGS.contains(&finding.kind.as_str())).collect())
}

fn longest_process_s(bench: &Bench, recorded: &Run) -> Result<f64> {
    let processes = rows(&bench.report(recorded, "processes")?)?;
    processes.iter().filter_map(|row| row["wall_s"].as_f64()).reduce(f64::max).context("no process was recorded")
}

/// The launcher's own time is in both variants, so it drops out of the gain.
fn run_and_gain_s(bench: &Bench, program: &Program, executable: &str) -> Result<(f64, f64)> {
    let rebuilt = format!("{executable}-fixed");
    let fixed_executable = match program.fixed_build_command(&rebuilt) {
        Some(command) => bench.run(&command).map(|_| rebuilt.as_str())?,
        None => executable,
    };
    let time_and_result = |words: &[&str]| {
        let run = launch(bench, program, words)?;
        Ok([run.wall_s, run.printed("result")?])
    };
    let (faulty, fixed) = (|| time_and_result(&[executable]), || time_and_result(&[fixed_executable, "fix"]));
    let [[faulty_s, faulty_result], [fixed_s, fixed_result]] = interleave(bench.size(3, 1), [&faulty, &fixed])?;
    let (before, after) = (faulty_result.median(), fixed_result.median());
    ensure!(
        (after - before).abs() <= RESULT_TOLERANCE * before.abs(),
        "the fix turns the result {before} into {after}"
    );
    Ok((faulty_s.median(), faulty_s.minus(&fixed_s).median()))
}

fn keep(bench: &Bench, recorded: &Run, kept: &Path) -> Result<()> {
    if kept.exists() {
        fs::remove_dir_all(kept)?;
    }
    fs::create_dir_all(kept)?;
    // Unlike a rename, `mv` crosses file systems.
    bench.run(&["mv", "-T", &text(&recorded.path(EXPERIMENT))?, &text(&kept.canonicalize()?)?])?;
    Ok(())
}
