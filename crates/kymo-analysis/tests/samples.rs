//! Each kind of frame, and more than one metric, on synthetic experiments.

use kymo_analysis::{Analysis, By, Options, Selection, TableKind};
use kymo_format::chunk::MetricId;
use kymo_format::fact::{self, Name};
use kymo_format::sample::Sample;
use kymo_format::stack::Frame;
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage, ticks};
use kymo_job::Metric;
use tempfile::TempDir;

const NATIVE: Frame = Frame::new(Frame::NO_MODULE, 64);
const FAULTS: fact::Metric = fact::Metric { id: 0, name: b"page-faults", unit: b"faults" };

/// Ranks number their names differently, as real ones do.
fn rank(rank: u32) -> (SyntheticImage, [Frame; 3]) {
    let (mut image, [step, norm, wait]) = (SyntheticImage::rank(rank, 2), [1, 2, 3].map(|id| id + 10 * rank));
    image.fact(Name { id: step, kind: Name::PYTHON_CODE, text: b"Solver.step", file: b"solver.py", ..Name::default() });
    image.fact(Name { id: norm, kind: Name::PYTHON_CODE, text: b"norm", file: b"algebra.py", ..Name::default() });
    image.fact(Name { id: wait, kind: Name::FRAME, text: b"[waiting]", ..Name::default() });
    (image, [Frame::interpreted(step, 6), Frame::interpreted(norm, 21), Frame::named(wait)])
}

fn open(images: [SyntheticImage; 2], metric: Metric) -> (Analysis, TempDir) {
    let directory = TempDir::new().unwrap();
    let experiment = SyntheticExperiment::create(directory.path()).unwrap();
    for mut image in images {
        experiment.add_finished(image.exit(3.0, 3.0, 0.0)).unwrap();
    }
    let options = Options { selection: Selection { metric, ..Selection::default() }, ..Options::default() };
    (Analysis::open(directory.path(), options).unwrap(), directory)
}

fn rows(analysis: &Analysis, table: &str, columns: &[&str]) -> Vec<String> {
    let table = analysis.table(TableKind::named(table).unwrap(), By::Job);
    let places = Vec::from_iter(columns.iter().map(|name| table.columns().iter().position(|it| it == name).unwrap()));
    let row = |row: &Vec<_>| serde_json::to_string(&Vec::from_iter(places.iter().map(|&place| &row[place]))).unwrap();
    let mut rows = Vec::from_iter(table.rows().iter().map(row));
    rows.sort();
    rows
}

#[test]
fn interpreted_named_and_native_frames_share_one_stack() {
    let images = [0, 1].map(rank).map(|(mut image, [step, norm, wait])| {
        image.busy(0, 0.0, 1.0, &[step, norm]).busy(0, 1.0, 3.0, &[step, NATIVE, wait]);
        image
    });
    let (analysis, _directory) = open(images, Metric::default());
    let functions = [
        r#"["Solver.step","[python]",0.0,6.0]"#,
        r#"["[generated code]",null,0.0,4.0]"#,
        r#"["[waiting]",null,4.0,4.0]"#,
        r#"["norm","[python]",2.0,2.0]"#,
    ];
    assert_eq!(rows(&analysis, "functions", &["function", "module", "self_s", "total_s"]), functions);
    assert!(rows(&analysis, "lines", &["file", "line", "self_s"]).contains(&r#"["algebra.py",21,2.0]"#.to_owned()));
    assert_eq!(
        rows(&analysis, "stacks", &["stack"]),
        [r#"["Solver.step;[generated code];[waiting]"]"#, r#"["Solver.step;norm"]"#]
    );
}

/// Each rank spends 3 s in `step`, and has 700 faults in `norm` on the same thread.
fn with_faults(declaring_ranks: u32) -> [SyntheticImage; 2] {
    [0, 1].map(|number| {
        let ((mut image, [step, norm, _]), id) = (rank(number), 2 + number);
        if number < declaring_ranks {
            image.fact(fact::Metric { id, ..FAULTS });
        }
        let stack = &[step, norm];
        let sample = Sample {
            tick: ticks(1.0),
            periods: 7,
            period: 100,
            reached_root: true,
            situation: <_>::default(),
            previous_cost_ticks: 0,
            stack,
        };
        image.busy(0, 0.0, 3.0, &[step]).samples_of(MetricId(id as u8), 0, &[sample]);
        image
    })
}

#[test]
fn each_metric_has_its_own_profile_whatever_ids_the_ranks_gave_it() {
    let (cpu, _directory) = open(with_faults(2), Metric::default());
    assert_eq!(rows(&cpu, "functions", &["function", "self_s"]), [r#"["Solver.step",6.0]"#]);
    assert_eq!((rows(&cpu, "processes", &["samples"]), cpu.findings().len()), (vec!["[3000]".to_owned(); 2], 0));

    let (faults, _directory) = open(with_faults(2), Metric::Event("page-faults".to_owned()));
    let (trace, mut found) = (faults.trace(), Vec::new());
    for track in trace.track_ids() {
        trace.samples(track, |sample| found.push((trace.stack(sample.stack).1.function, sample.weight)));
    }
    assert_eq!(found, [("norm", 700); 2]);
    assert_eq!(rows(&faults, "stacks", &["stack", "self"]), [r#"["Solver.step;norm",1400]"#]);
}

#[test]
fn samples_of_an_undeclared_metric_are_left_out_and_reported() {
    let (analysis, _directory) = open(with_faults(1), Metric::default());
    assert_eq!(rows(&analysis, "functions", &["function", "self_s"]), [r#"["Solver.step",6.0]"#]);
    let texts = Vec::from_iter(analysis.findings().into_iter().map(|finding| finding.text));
    assert!(
        matches!(&texts[..], [text] if text.contains("rank-1.stream is damaged: samples are missing")),
        "{texts:?}"
    );
}
