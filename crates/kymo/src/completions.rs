//! `kymo completions`: the script with which a shell completes verbs and options.

use std::io::{self, Write};

use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Args {
    /// The shell that will read the script
    #[arg(value_enum, ignore_case = true)]
    shell: Shell,
}

pub fn run(args: Args, mut kymo: clap::Command) -> anyhow::Result<()> {
    // Through memory, because the generator panics when a pipe closes.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut kymo, "kymo", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
