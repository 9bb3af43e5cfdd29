//! `kymo export`: an experiment in another tool's format.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::thread;

use anyhow::{Context, ensure};
use kymo_analysis::{Analysis, By, Metric, Passes, TableKind};
use kymo_export::{Destination, Shape, folded, otf2, parquet, perfetto, pprof};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use crate::complaint::complain;
use crate::scope::Scope;

/// Perfetto's web page runs out of memory not far above this.
const LARGE_TRACE_BYTES: u64 = 1 << 30;
/// Files may still be appearing while an interrupted export is removed.
const REMOVAL_TRIES: usize = 100;

/// Held while an export is moved into place or removed, so that a signal finds it before or after.
static FINISHING: Mutex<()> = Mutex::new(());

#[derive(clap::Args)]
#[command(mut_arg("to", |arg| arg.long("until")))]
pub struct Args {
    /// The format to write
    #[arg(long = "to", value_enum, ignore_case = true)]
    format: Format,
    /// A file, or - for standard output; a directory for otf2 and parquet
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    /// Replace a file, or an earlier export's directory
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    scope: Scope,
    /// The OTF2 library [default: where the loader finds it]
    #[arg(long, value_name = "FILE")]
    otf2_library: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A timeline, for ui.perfetto.dev
    Perfetto,
    /// A timeline, for Vampir and Scalasca
    Otf2,
    /// Sampled stacks, for pprof
    Pprof,
    /// Sampled stacks as text, for flamegraph.pl and speedscope
    #[value(alias = "collapsed")]
    Folded,
    /// Every table, for DuckDB, pandas and Spark
    Parquet,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let library =
        (args.format == Format::Otf2).then(|| otf2::Library::load(args.otf2_library.as_deref())).transpose()?;
    ensure!(
        args.format != Format::Otf2 || args.scope.excerpt.measure.metric == Metric::Cpu,
        "an OTF2 trace has no samples for --metric to choose; export to perfetto, pprof, folded or parquet"
    );
    let failure = || format!("cannot export to {}", args.output.display());
    let signals = Signals::new([SIGINT, SIGTERM, SIGXFSZ])?;
    let destination = args.destination().with_context(failure)?;
    remove_when_ended(signals, destination.as_ref().map(|it| it.staging_directory().to_owned()));
    let (path, options) = args.scope.locate("--until", None)?;
    let analysis = args.scope.open(&path, options)?;

    let path = destination.as_ref().map_or(args.output.clone(), Destination::draft);
    let written = match (args.format, library) {
        (_, Some(library)) => otf2::write(&library, &analysis.trace(), &path),
        (Format::Parquet, _) => parquet::write(&analysis, &analysis.trace(), &path),
        (Format::Perfetto, _) => write_file(&path, |out| perfetto::write(&analysis.trace(), out)),
        (Format::Pprof, _) => write_file(&path, |out| pprof::write(&analysis.trace(), out)),
        _ => write_file(&path, |out| folded::write(&analysis, out)),
    };
    let is_published = destination.is_some();
    let finishing = FINISHING.lock();
    written.and_then(|()| destination.map_or(Ok(()), Destination::publish)).with_context(failure)?;
    drop(finishing);
    args.tell_gaps(&analysis);
    if is_published && io::stderr().is_terminal() {
        complain(args.next_step());
    }
    Ok(())
}

impl Args {
    /// `None` for a pipe or a device, which is written to directly.
    fn destination(&self) -> anyhow::Result<Option<Destination>> {
        let shape = match self.format {
            Format::Otf2 => otf2::SHAPE,
            Format::Parquet => parquet::SHAPE,
            _ => Shape::File,
        };
        let is_standard = is_standard_output(&self.output);
        if !is_standard && !self.output.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            return Ok(Some(Destination::reserve(&self.output, shape, self.force)?));
        }
        ensure!(matches!(shape, Shape::File), "this format is a directory; name a new one");
        let is_readable = self.format == Format::Folded;
        ensure!(
            is_readable || !is_standard || !io::stdout().is_terminal(),
            "this format is not for a terminal; name a file"
        );
        Ok(None)
    }

    fn passes(&self) -> Passes {
        match self.format {
            Format::Folded | Format::Pprof => Passes::empty(),
            // It draws waits and the critical path too.
            Format::Perfetto => Passes::SPANS | Passes::CRITICAL_PATH,
            Format::Otf2 => Passes::SPANS,
            Format::Parquet => Passes::all(),
        }
    }

    fn tell_gaps(&self, analysis: &Analysis) {
        let is_sampled = matches!(self.format, Format::Pprof | Format::Folded);
        let without_spans = if is_sampled { None } else { analysis.why_spans_are_missing() };
        analysis.gaps(self.passes()).into_iter().map(|gap| gap.text).chain(without_spans).for_each(complain);
        analysis.why_idle_time_is_missing().iter().for_each(complain);
        if is_sampled && analysis.table(TableKind::STACKS, By::Job).rows().is_empty() {
            complain("No samples are selected, so the export is empty; --to perfetto has the measured calls too.");
        }
        if self.format == Format::Perfetto && self.output.metadata().is_ok_and(|it| it.len() > LARGE_TRACE_BYTES) {
            complain("The trace may be too large for a browser; --rank, --from and --until export a part.");
        }
    }

    fn next_step(&self) -> String {
        let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
        let path = quoted(&self.output);
        match self.format {
            Format::Perfetto => format!("Next: open {path} at ui.perfetto.dev"),
            Format::Otf2 => format!("Next: vampir {}", quoted(&self.output.join(otf2::ANCHOR))),
            Format::Pprof => format!("Next: go tool pprof -top {path}"),
            Format::Folded => {
                let unit = if self.scope.excerpt.measure.metric.is_time() { "µs" } else { "events" };
                format!("Next: flamegraph.pl --countname {unit} {path} >flames.svg")
            }
            Format::Parquet => format!("Next, in DuckDB: from '{}'", self.output.join("functions/*.parquet").display()),
        }
    }
}

fn is_standard_output(path: &Path) -> bool {
    ["-", "/dev/stdout"].map(Path::new).contains(&path)
}

fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let buffered = |out: &mut dyn Write| {
        let mut out = BufWriter::new(out);
        write(&mut out).and_then(|()| out.flush())
    };
    if is_standard_output(path) {
        return buffered(&mut io::stdout().lock());
    }
    let mut file = File::create(path)?;
    buffered(&mut file)?;
    // A network file system may tell of a full disk only now.
    if file.metadata()?.is_file() { file.sync_all() } else { Ok(()) }
}

/// Catching SIGXFSZ makes a write beyond the file size limit fail, which is cleaned up like any other failure.
fn remove_when_ended(mut signals: Signals, staging_directory: Option<PathBuf>) {
    thread::spawn(move || {
        for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
            let _finishing = FINISHING.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(staging_directory) = &staging_directory {
                (0..REMOVAL_TRIES)
                    .find(|_| fs::remove_dir_all(staging_directory).is_ok() || !staging_directory.exists());
            }
            _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
}
