//! Reads a case as one of the commands would. Any answer will do, and so will an error: a panic is the fault.

use std::io;
use std::path::Path;
use std::sync::LazyLock;

use kymo_analysis::live::{self, Watch};
use kymo_analysis::{Analysis, By, Metric, Options, Passes, Selection, TableKind, counters, diff};
use kymo_export::{folded, otf2, parquet, perfetto, pprof};
use kymo_format::control::Control;
use kymo_format::fact::Fact;
use kymo_format::mpi::members;
use kymo_format::read::Experiment;
use kymo_format::{layout, settings};
use kymo_viewer::{Filter, Viewer};

use crate::case::{Case, Place};

/// Each is given the case, the experiment's path and the run's directory.
const READINGS: [fn(&Case, &Path, &Path); 8] = [tables, tables, tables, summary, timelines, directories, page, live];
const PAGE: usize = 6;
/// With more, a row or a file for each rank takes seconds, and rightly so.
const MOST_RANKS_SPELT_OUT: usize = 200;

impl Case {
    pub(crate) const READINGS: u8 = READINGS.len() as u8;

    /// Returns whether it opened as an experiment.
    pub fn read(&self) -> bool {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("experiment");
        let (run, mut ranks) = (self.write(&path), 0);
        self.visit_facts(|fact| match fact {
            Fact::MpiGroup(part) => ranks = ranks.max(part.first as usize + members::count(part.runs)),
            Fact::MpiStart(start) => ranks = ranks.max(start.ranks.unwrap_or(0) as usize),
            _ => {}
        });
        let opens = Experiment::open(&path).is_ok();
        if opens && ranks <= MOST_RANKS_SPELT_OUT {
            READINGS[usize::from(self.reading % Self::READINGS)](self, &path, &run);
        } else if opens {
            summary(self, &path, &run);
        }
        opens
    }

    pub(crate) fn reads_viewer_index(&self) -> bool {
        usize::from(self.reading % Self::READINGS) == PAGE
    }

    fn analysis(&self, path: &Path) -> Analysis {
        let (all, choice) = (Selection::default(), self.reading / Self::READINGS);
        let selection = match choice % 8 {
            2 => Selection { metric: Metric::Wall, ..all },
            3 => Selection { metric: Metric::Event("page-faults".to_owned()), ..all },
            4 => Selection { ranks: "1".parse().ok(), ..all },
            5 => Selection { from_s: Some(0.001), to_s: Some(0.5), ..all },
            6 => Selection { between: Some(["start", "solved"].map(str::to_owned)), ..all },
            7 => Selection { region: Some("step".to_owned()), ..all },
            _ => all,
        };
        Analysis::open(path, Options { selection, internals: choice / 8 == 3, ..Options::default() }).unwrap()
    }
}

fn tables(case: &Case, path: &Path, _: &Path) {
    let (analysis, by) = (case.analysis(path), [By::Job, By::Rank, By::Thread][usize::from(case.reading % 8)]);
    for &kind in TableKind::ALL {
        analysis.table(kind, by);
        analysis.why_left_out(kind, By::Job);
    }
    analysis.gaps(Passes::all());
}

fn summary(case: &Case, path: &Path, _: &Path) {
    let analysis = case.analysis(path);
    _ = (analysis.overview(5), analysis.mpi_overview(), analysis.device_overview(), analysis.findings());
    _ = (analysis.call_tree(), analysis.source_lines(), analysis.worth_tuning());
    for function in analysis.function_names().into_iter().take(2) {
        _ = (analysis.callers(function, By::Job), analysis.callees(function, By::Rank));
        analysis.function_lines(function);
        _ = (analysis.disassemble(function), analysis.code_remark(function));
    }
    let runs = [false, true].map(|is_inclusive| diff::Run::of(&analysis, is_inclusive));
    diff::table(&diff::compare(&runs[..1], &runs[1..], diff::Scaling::Strong), analysis.metric());
}

fn timelines(case: &Case, path: &Path, _: &Path) {
    let analysis = case.analysis(path);
    let (trace, out) = (analysis.trace(), &mut io::sink());
    _ = (perfetto::write(&trace, out), pprof::write(&trace, out), folded::write(&analysis, out));
    analysis.why_spans_are_missing();
}

fn directories(case: &Case, path: &Path, _: &Path) {
    static OTF2: LazyLock<otf2::Library> = LazyLock::new(|| otf2::Library::load(None).unwrap());
    let (analysis, out) = (case.analysis(path), tempfile::tempdir().unwrap());
    _ = match case.reading / Case::READINGS % 3 {
        0 => parquet::write(&analysis, &analysis.trace(), out.path()),
        _ => otf2::write(&OTF2, &analysis.trace(), out.path()),
    };
}

fn page(case: &Case, path: &Path, run: &Path) {
    let open = || {
        let read_source = Box::new(|_: &str| Err(io::ErrorKind::NotFound.into()));
        Viewer::open(path, kymo_viewer::Options { debug_dirs: Vec::new(), read_source }).unwrap()
    };
    let (mut viewer, index) = (open(), run.join("viewer.index"));
    if case.pieces.iter().any(|piece| piece.place == Place::ViewerIndex) && index.exists() {
        drop(viewer);
        case.change_index(&index);
        viewer = open();
    }
    _ = viewer.save(&Filter::default(), false);
}

fn live(_: &Case, path: &Path, run: &Path) {
    let mut watch = Watch::new(path, None);
    for moment in [watch.refresh(), watch.refresh()].map(Result::unwrap) {
        _ = (live::stacks_table(&moment), live::processes_table(&moment));
    }
    counters::directory(Experiment::open(path).ok().as_ref());
    if let Some(control) = Control::from_file(&std::fs::read(run.join(layout::CONTROL)).unwrap_or_default()) {
        control.head.applied_to((&settings::Settings::default()).into(), 0);
        control.marks().for_each(drop);
    }
}
