//! `kymo view`: the page, from a server on loopback or as one file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use kymo_export::{Destination, Shape};
use kymo_viewer::{Filter, Options, Server, SourceFile, Viewer};

use crate::complaint::complain;
use crate::experiments::recorded_at;
use crate::render::{SourceMap, printable, source};
use crate::scope::{Excerpt, check_metric, check_ranks};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    excerpt: Excerpt,
    /// Write one self-contained page of at most 10 MB, and serve nothing
    #[arg(short, long, value_name = "FILE.html")]
    output: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(long, requires = "output")]
    force: bool,
    /// Keep the text of source files out of that page
    #[arg(long, requires = "output")]
    no_source: bool,
    /// Listen on this port [default: any free one]
    #[arg(long, conflicts_with = "output")]
    port: Option<u16>,
    /// Read source files that were under OLD from NEW; may be repeated
    #[arg(long, value_name = "OLD=NEW")]
    source_map: Vec<SourceMap>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let path = args.excerpt.locate("--to")?;
    let [from_s, to_s] = args.excerpt.range_in(&path)?;
    let filter = Filter { ranks: args.excerpt.rank.clone(), from_s, to_s, metric: args.excerpt.measure.metric.clone() };
    match &args.output {
        Some(output) => save(&args, &path, &filter, output),
        None => serve(&args, &path, &filter),
    }
}

fn open(args: &Args, path: &Path, filter: &Filter) -> anyhow::Result<Viewer> {
    let (maps, recorded) = (args.source_map.clone(), recorded_at(path));
    let read_source = Box::new(move |file: &str| {
        let path = source::moved(Path::new(file), &maps);
        Ok(SourceFile { text: source::read(&path)?, is_newer_than_run: source::is_newer(&path, recorded) })
    });
    let viewer = Viewer::open(path, Options { debug_dirs: args.excerpt.debug_dir.clone(), read_source })?;
    check_ranks(args.excerpt.rank.as_ref(), &viewer.ranks(), path, "--rank")?;
    check_metric(&args.excerpt.measure.metric, viewer.events().iter().map(String::as_str), path)?;
    let (from_s, end_s) = (filter.from_s, viewer.end_s());
    ensure!(from_s.unwrap_or(0.0) < end_s, "--from is past the last record, at {end_s:.3} s; give an earlier time");
    viewer.gaps().iter().for_each(complain);
    Ok(viewer)
}

fn serve(args: &Args, path: &Path, filter: &Filter) -> anyhow::Result<()> {
    // First, since indexing can take minutes.
    let port = args.port.unwrap_or(0);
    let server = Server::bind(port).with_context(|| format!("cannot listen on port {port}, so give another --port"))?;
    let (viewer, port) = (open(args, path, filter)?, server.port());
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_else(|_| "HOST".into());
    let user = std::env::var("USER").map(|user| user + "@").unwrap_or_default();
    let login = printable(&format!("{user}{}", host.trim()));
    let mut out = io::stdout().lock();
    write!(
        out,
        "{}\n\nOpen that in a browser, and press Ctrl-C here when done. If this is a cluster, first run on your own machine:\n\n    \
         ssh -N -L {port}:127.0.0.1:{port} {login}\n\nFor a node behind a login node, add -J LOGIN_NODE.\n",
        server.address(filter),
    )?;
    out.flush()?;
    server.serve(&viewer)
}

fn save(args: &Args, path: &Path, filter: &Filter, output: &Path) -> anyhow::Result<()> {
    let name = output.display();
    let reserve = || Destination::reserve(output, Shape::File, args.force);
    let failure = || format!("cannot write {name}");
    // To refuse before the long part, during which Ctrl-C should leave nothing.
    reserve().with_context(failure)?;
    let saved = open(args, path, filter)?.save(filter, !args.no_source)?;
    let write = |destination: Destination| {
        let mut file = File::create(destination.draft())?;
        file.write_all(saved.html.as_bytes())?;
        file.sync_all()?;
        destination.publish()
    };
    reserve().and_then(write).with_context(failure)?;

    let mut lines = vec![format!("Wrote {name}, {:.1} MB. It leaves out:", saved.html.len() as f64 / 1e6)];
    lines.extend(saved.left_out.iter().map(|sentence| format!("  {sentence}")));
    if !saved.sources.is_empty() {
        lines.push("It holds the text of these files, which --no-source keeps out:".into());
        lines.extend(saved.sources.iter().map(|file| format!("  {file}")));
    }
    Ok(lines.iter().try_for_each(|line| writeln!(io::stdout(), "{}", printable(line)))?)
}
