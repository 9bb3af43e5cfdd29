//! The cost of starts and ends, and summed threads, on synthetic experiments.

use kymo_analysis::{Analysis, By, Options, Selection, TableKind};
use kymo_format::counts::ANY_THREAD;
use kymo_format::fact::{Cost, Exec, Name, Start, ThreadCost};
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage, ticks};
use tempfile::TempDir;

fn experiment(images: &[&SyntheticImage]) -> TempDir {
    let directory = TempDir::new().unwrap();
    let experiment = SyntheticExperiment::create(directory.path()).unwrap();
    images.iter().for_each(|image| _ = experiment.add(image).unwrap());
    directory
}

fn open(directory: &TempDir, to_s: Option<f64>) -> Analysis {
    let selection = Selection { to_s, ..Selection::default() };
    Analysis::open(directory.path(), Options { selection, ..Options::default() }).unwrap()
}

/// Some columns of `processes`, one string a row, in the order of the text.
fn rows(analysis: &Analysis, by: By, columns: &str) -> Vec<String> {
    let table = analysis.table(TableKind::named("processes").unwrap(), by);
    let places = columns.split(' ').map(|name| table.columns().iter().position(|column| column == name).unwrap());
    let cells = |row: &[_]| Vec::from_iter(places.clone().map(|place| serde_json::to_string(&row[place]).unwrap()));
    let mut rows = Vec::from_iter(table.rows().iter().map(|row| cells(row).join(" ").replace('"', "")));
    rows.sort();
    rows
}

fn image(pid: u32, command: &str, forked: bool, at_s: f64) -> SyntheticImage {
    let (parent_pid, command) = (if pid == 7 { 1 } else { 7 }, command.as_bytes());
    SyntheticImage::new(
        Start { pid, parent_pid, forked, host: b"no such host", command, ..Start::default() },
        ticks(at_s),
    )
}

fn with_summed_threads(count: u64, cpu_s: f64) -> SyntheticImage {
    let mut app = image(7, "app", false, 0.0);
    for (id, kind) in [(1, Name::SUMMED_THREADS), (2, Name::SUMMED_THREADS_CPU_NS)] {
        app.fact(Name { id, kind, ..Name::default() });
    }
    app.counts(ANY_THREAD, &[0, count, ticks(cpu_s)]);
    app
}

fn cost(starts_s: f64, load_s: f64, own_threads_s: f64) -> Cost {
    Cost { starts_ns: ticks(starts_s), load_ns: ticks(load_s), own_threads_ns: ticks(own_threads_s), ..Cost::default() }
}

#[test]
fn each_row_has_its_own_starts_the_launchs_load_and_the_cost_of_the_fork_that_led_to_it() {
    let exec = |at_s| Exec { tick: ticks(at_s), failed: false, path: b"/bin/next" };
    let directory = experiment(&[
        image(7, "sh", false, 0.0).fact(cost(9.0, 0.0, 9.0)).fact(cost(0.25, 0.5, 0.125)).exit(8.0, 4.0, 0.0),
        image(8, "sh", true, 1.0).fact(cost(1.0, 0.0, 1.0)).fact(exec(2.0)),
        image(8, "env", false, 3.0).fact(cost(0.25, 0.0, 0.0)).fact(exec(3.5)),
        image(8, "true", false, 5.0).fact(cost(0.125, 0.0, 0.0)).exit(6.0, 0.0, 0.0),
        image(9, "subshell", true, 6.0).fact(cost(0.0625, 0.0, 0.0)).exit(7.0, 0.0, 0.0),
    ]);
    let whole = open(&directory, None);
    assert_eq!(rows(&whole, By::Job, "command overhead_s"), ["env 2.75", "sh 0.875", "subshell 0.0625", "true 0.625"]);
    assert_eq!(whole.overview(1).overhead_s, 4.3125);
    assert_eq!(rows(&whole, By::Thread, "overhead_s"), ["0.0"; 4]);
    assert_eq!(rows(&open(&directory, Some(2.0)), By::Job, "command overhead_s"), ["sh 0.21875"]);
}

#[test]
fn storing_a_chunk_counts_once_though_both_its_thread_and_kymos_spend_the_time() {
    for (own_threads_s, overhead_s) in [(0.75, "0.75"), (0.25, "0.5")] {
        let storing = ThreadCost { thread: 0, hook_ticks: 0, storing_ticks: ticks(0.5) };
        let mut app = image(7, "app", false, 0.0);
        app.fact(storing).fact(cost(0.0, 0.0, own_threads_s)).exit(8.0, 4.0, 0.0);
        assert_eq!(rows(&open(&experiment(&[&app]), None), By::Job, "overhead_s"), [overhead_s]);
    }
}

#[test]
fn summed_threads_are_counted_and_share_one_row() {
    let directory = experiment(&[with_summed_threads(5_000_000, 1.5).exit(4.0, 0.25, 0.0)]);
    let whole = open(&directory, None);
    assert_eq!(rows(&whole, By::Job, "threads"), ["5000001"]);
    assert_eq!(rows(&whole, By::Thread, "thread threads cpu_s wall_s"), ["0 1 0.25 4.0", "null 5000000 1.5 null"]);
    let summed = whole.overview(1).summed_threads;
    assert_eq!((summed.count, summed.cpu_s), (5_000_000, 1.5));
    assert_eq!(rows(&open(&directory, Some(2.0)), By::Thread, "thread cpu_s"), ["0 null", "null null"]);
}

#[test]
fn brief_threads_are_named_as_the_cause_of_their_cost_and_of_missed_samples() {
    let mut app = with_summed_threads(200_000, 3.0);
    app.fact(cost(1.0, 0.0, 0.0)).exit(4.0, 2.0, 0.0);
    let mut child = image(8, "child", false, 1.0);
    child.exit(2.0, 0.0, 0.0);
    let advice = |images: &[&SyntheticImage]| open(&experiment(images), None).findings()[0].advice.clone().unwrap();
    assert!(advice(&[&app]).contains("Reusing threads"));
    assert!(advice(&[&app, &child]).contains("--no-follow"));

    let findings = open(&experiment(&[&app]), None).findings();
    let missed = findings.iter().find(|finding| finding.text.starts_with("Sampling missed")).unwrap();
    assert!(missed.text.contains("brief threads"), "{missed:?}");
}
