//! Every known way to hurt a program or lose its record, with all sources on. `scripts/torture` asks for the full form.
//!
//! | Module | Its job |
//! |---|---|
//! | `builder` | Builds the other tests' programs so that they count their own events. |
//! | `trial` | One run's directory and options. |
//! | `audit` | Compares the program's counts with the experiment's. |
//! | `catalogue`, `scenario`, `kills`, `thinning` | The cases, and how they run. |

mod audit;
mod builder;
mod catalogue;
mod kills;
mod planted;
mod scenario;
mod thinning;
mod trial;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::thread;

use audit::Totals;
use builder::ProgramBuilder;
use kymo_format::scatter;
use trial::Trial;

const KILLS: u32 = 1000;
const QUICK_KILLS: u32 = 24;
const THINNING_ROUNDS: u32 = 20;

/// `[--quick] [--seed N] [CASE...]`, from the variable `TORTURE`.
struct Options {
    is_quick: bool,
    seed: u64,
    cases: Vec<String>,
}

impl Options {
    fn parse(line: &str) -> Self {
        let (mut options, mut words) = (Self { is_quick: false, seed: 1, cases: Vec::new() }, line.split_whitespace());
        while let Some(word) = words.next() {
            match word {
                "--quick" => options.is_quick = true,
                "--seed" => options.seed = words.next().and_then(|it| it.parse().ok()).expect("--seed takes a number"),
                _ => options.cases.push(word.to_lowercase()),
            }
        }
        options
    }
}

/// One run, named as in `kill/17`.
struct Case {
    family: &'static str,
    number: u32,
    run: Box<dyn Fn(&mut Trial) + Sync>,
}

impl Case {
    fn name(&self) -> String {
        format!("{}/{}", self.family, self.number)
    }

    fn is_named(&self, name: &str) -> bool {
        self.family == name || self.name() == name
    }

    /// A failure gives the command that repeats it.
    fn run_once(&self, options: &Options, builder: &ProgramBuilder) -> Result<Totals, String> {
        let seed = self.family.bytes().fold(options.seed, |seed, byte| scatter(seed.rotate_left(29) ^ u64::from(byte)));
        let mut trial = Trial::new(builder, seed, self.number, options.is_quick);
        let has_passed = catch_unwind(AssertUnwindSafe(|| (self.run)(&mut trial))).is_ok();
        println!("{:<8}{:<28}{}", if has_passed { "ok" } else { "FAILED" }, self.name(), trial.notes.join(", "));
        if has_passed {
            return Ok(trial.totals);
        }
        let (form, kept) = (if options.is_quick { " --quick" } else { "" }, trial.scratch.keep());
        Err(format!("scripts/torture{form} --seed {} {}    # kept in {}", options.seed, self.name(), kept.display()))
    }
}

fn cases(options: &Options) -> Vec<Case> {
    let mut cases = Vec::new();
    for scenario in catalogue::all().into_iter().filter(|it| it.is_quick || !options.is_quick) {
        for number in 0..if options.is_quick { 1 } else { trial::LIMITS.len() as u32 } {
            let scenario = scenario.clone();
            cases.push(Case { family: scenario.name, number, run: Box::new(move |trial| scenario.run(trial)) });
        }
    }
    let kills = 0..if options.is_quick { QUICK_KILLS } else { KILLS };
    cases.extend(kills.map(|number| Case { family: "kill", number, run: Box::new(kills::run) }));
    for number in 0..thinning::STRIKES.len() as u32 * if options.is_quick { 1 } else { THINNING_ROUNDS } {
        let strike = thinning::STRIKES[number as usize % thinning::STRIKES.len()];
        cases.push(Case { family: "thinning", number, run: Box::new(move |trial| thinning::run(trial, strike)) });
    }
    if let Some(unknown) = options.cases.iter().find(|name| !cases.iter().any(|case| case.is_named(name))) {
        let families: Vec<_> = cases.iter().filter(|case| case.number == 0).map(|case| case.family).collect();
        panic!("there is no case {unknown:?}; choose from {}", families.join(", "));
    }
    cases.retain(|case| options.cases.is_empty() || options.cases.iter().any(|name| case.is_named(name)));
    cases
}

#[test]
fn every_run_ends_as_it_would_and_every_event_is_accounted_for() {
    let options = Options::parse(&std::env::var("TORTURE").unwrap_or("--quick".into()));
    let (builder, cases) = (ProgramBuilder::new(), cases(&options));
    let (queue, outcomes) = (Mutex::new(cases.iter()), Mutex::new(Vec::new()));
    let work = || {
        for case in std::iter::from_fn(|| queue.lock().unwrap().next()) {
            let outcome = case.run_once(&options, &builder);
            outcomes.lock().unwrap().push(outcome);
        }
    };
    // The quick form shares the machine with the other tests.
    let workers = if options.is_quick { 1 } else { thread::available_parallelism().map_or(1, usize::from).min(8) };
    thread::scope(|scope| (0..workers).for_each(|_| _ = scope.spawn(work)));

    let (mut totals, mut failures) = (Totals::default(), Vec::new());
    for outcome in outcomes.into_inner().unwrap() {
        outcome.map_or_else(|command| failures.push(command), |run| totals.add(&run));
    }
    println!("\nSeed {}: {} of {} runs passed.\n{totals}", options.seed, cases.len() - failures.len(), cases.len());
    assert!(failures.is_empty(), "to repeat the failures:\n{}", failures.join("\n"));
}
