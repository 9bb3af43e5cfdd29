//! Whether the first finding names the fault that was planted, and how close its gain is to what the fix saves.

mod outcome;
mod score;
mod trial;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use crate::bench::Bench;
use crate::corpus::{self, Program};
use crate::figure::{self, Figure};

#[derive(clap::Args)]
#[group(id = "accuracy")]
pub struct Options {
    /// In `accuracy`, run only the programs whose PART/NAME contains one of these
    #[arg(long, value_name = "TEXT", value_delimiter = ',')]
    only: Vec<String>,
    /// In `accuracy`, keep each experiment as FOLDER/PART/NAME, in place of an earlier one
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
}

impl Options {
    fn selects(&self, part: &str, program: &Program) -> bool {
        let path = format!("{part}/{}", program.name);
        self.only.is_empty() || self.only.iter().any(|text| path.contains(text))
    }
}

pub fn measure(bench: &Bench, options: &Options) -> Result<Vec<Figure>> {
    let (mut figures, mut failures) = (Vec::new(), Vec::new());
    for part in corpus::PARTS {
        let programs = corpus::programs(part)?;
        let selected = Vec::from_iter(programs.iter().filter(|program| options.selects(part, program)));
        eprintln!("{part}: {} of {} programs", selected.len(), programs.len());
        let mut outcomes = Vec::new();
        for program in selected {
            let kept = options.keep.as_ref().map(|folder| folder.join(part).join(&program.name));
            match trial::run(bench, program, kept.as_deref()) {
                Ok(outcome) => {
                    eprintln!("  {:26} {outcome}", program.name);
                    outcomes.push(outcome);
                }
                Err(error) => {
                    eprintln!("  {:26} FAILED {error:#}", program.name);
                    failures.push(program.name.clone());
                }
            }
        }
        figures.extend(score::figures(part, &outcomes));
    }
    if !failures.is_empty() {
        let others = Vec::from_iter(figures.into_iter().map(|figure| ("accuracy", figure)));
        bail!("{} failed. The other programs:\n{}", failures.join(", "), figure::table(&others, false));
    }
    ensure!(!figures.is_empty(), "no program's name contains {}", options.only.join(" or "));
    Ok(figures)
}
