//! `kymo man`: manual pages, made from the same text as `--help`.

use std::path::PathBuf;
use std::{fs, io};

use anyhow::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Print this verb's page; read it with `kymo man run | man -l -` [default: kymo's own]
    #[arg(value_name = "VERB")]
    verb: Option<String>,
    /// Write every page into this directory instead
    #[arg(short, long, value_name = "DIR", conflicts_with = "verb")]
    output: Option<PathBuf>,
}

pub fn run(args: Args, kymo: clap::Command) -> anyhow::Result<()> {
    let mut kymo = kymo.disable_help_subcommand(true);
    if let Some(directory) = args.output {
        let written = fs::create_dir_all(&directory).and_then(|()| clap_mangen::generate_to(kymo, &directory));
        return written.with_context(|| format!("cannot write the pages to {}", directory.display()));
    }
    kymo.build();
    let page = match args.verb {
        None => &kymo,
        Some(verb) => kymo.find_subcommand(verb.trim().to_lowercase()).with_context(|| {
            let verbs: Vec<&str> = kymo.get_subcommands().map(clap::Command::get_name).collect();
            format!("there is no verb '{verb}'; choose from {}", verbs.join(", "))
        })?,
    };
    Ok(clap_mangen::Man::new(page.clone()).render(&mut io::stdout().lock())?)
}
