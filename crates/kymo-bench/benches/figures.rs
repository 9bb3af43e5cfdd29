use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    kymo_bench::run(kymo_bench::Options::parse())
}
