//! Exact OpenMP figures and findings, on synthetic experiments.

use kymo_analysis::{Analysis, By, Options, Passes, Selection, TableKind};
use kymo_format::chunk::Kind;
use kymo_format::fact::{Affinity, Name, Pause, ThreadUsage};
use kymo_format::openmp::{self, Activity::*, COUNTS_THREAD, Event, Measure};
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage, ticks};

const OPEN: Event = Event::Open { region: 1 };
const JOIN: Event = Event::Join { region: 1, opener: 0 };

fn to(activity: openmp::Activity) -> Event {
    Event::Switch { activity, site: 0 }
}

/// A process with one region, and the events of each thread.
fn process(threads: &[&[(f64, Event)]]) -> SyntheticImage {
    let start = kymo_format::fact::Start { pid: 7, host: b"node", command: b"app\0", ..Default::default() };
    let mut image = SyntheticImage::new(start, 0);
    image.fact(Name { id: 1, kind: Name::OPENMP_REGION, ..Name::default() });
    for (thread, events) in (0..).zip(threads) {
        let events: Vec<_> = events.iter().map(|&(time_s, event)| (ticks(time_s), event)).collect();
        image.chunk(Kind::OPENMP, thread, 0, events.last().unwrap().0, &openmp::to_records(&events));
    }
    image
}

/// From 2 s to 10 s. Thread 0 works 8 s. Thread 1 works 2 s, waits 1 s for a lock, and runs a 1 s task in the barrier.
fn uneven() -> SyntheticImage {
    process(&[
        &[(2.0, OPEN), (2.0, to(Work)), (10.0, to(ForkOrJoin)), (10.0, Event::Close)],
        &[(2.0, JOIN), (3.0, to(Lock)), (4.0, to(Work)), (5.0, to(ForkOrJoin)), (6.0, to(Task)), (7.0, to(ForkOrJoin))],
    ])
}

struct Opened {
    analysis: Analysis,
    _directory: tempfile::TempDir,
}

fn open(images: &[&SyntheticImage], selection: Selection) -> Opened {
    let directory = tempfile::TempDir::new().unwrap();
    let experiment = SyntheticExperiment::create(directory.path()).unwrap();
    images.iter().for_each(|image| _ = experiment.add(image).unwrap());
    let analysis = Analysis::open(directory.path(), Options { selection, ..Options::default() }).unwrap();
    Opened { analysis, _directory: directory }
}

impl Opened {
    fn rows(&self, name: &str, by: By) -> String {
        serde_json::to_string(self.analysis.table(TableKind::named(name).unwrap(), by).rows()).unwrap().replace('"', "")
    }

    fn gains(&self) -> Vec<(&'static str, f64)> {
        let findings = self.analysis.findings().into_iter();
        findings.filter(|it| !it.is_gap()).map(|it| (it.kind, (it.gain_s.unwrap_or(0.0) * 1e6).round() / 1e6)).collect()
    }
}

#[test]
fn work_idle_and_lock_time_fill_the_region() {
    let opened = open(&[uneven().exit(10.0, 10.0, 0.0)], Selection::default());
    assert_eq!(opened.rows("openmp", By::Job), "[[[unknown],1,2,8.0,11.0,4.0,1.0,1]]");
    assert!(opened.rows("openmp", By::Thread).ends_with("[null,7,1,[unknown],0,2,0.0,3.0,4.0,1.0,1,null]]"));
    assert!(opened.rows("efficiency", By::Job).contains("[openmp,0.65"));
    assert_eq!(opened.gains(), [("thread_imbalance", 2.5), ("serial", 1.0)]);
}

#[test]
fn a_range_or_a_pause_clips_spans_and_calls_count_where_they_begin() {
    let expected = "[[[unknown],0,2,3.0,4.5,1.0,0.5,1]]";
    let range = Selection { from_s: Some(3.5), to_s: Some(6.5), ..Selection::default() };
    assert_eq!(open(&[uneven().exit(10.0, 10.0, 0.0)], range).rows("openmp", By::Job), expected);
    let mut paused = uneven();
    for (time_s, is_paused) in [(0.0, true), (3.5, false), (6.5, true)] {
        paused.fact(Pause { tick: ticks(time_s), is_paused, is_final: false });
    }
    assert_eq!(open(&[paused.exit(10.0, 10.0, 0.0)], Selection::default()).rows("openmp", By::Job), expected);
}

#[test]
fn threads_that_take_turns_at_being_slow_are_uneven_and_even_ones_are_not() {
    let gains = |early_s: f64| {
        let mut image = process(&[
            &[(0.0, OPEN), (0.0, to(Work)), (early_s, to(Barrier)), (5.0, to(Work)), (10.0, Event::Close)],
            &[(0.0, JOIN), (5.0, to(Barrier)), (5.0, to(Work)), (5.0 + early_s, to(ForkOrJoin))],
        ]);
        open(&[image.exit(10.0, 10.0, 0.0)], Selection::default()).gains()
    };
    assert_eq!(gains(1.0), [("thread_imbalance", 4.0)]);
    assert_eq!(gains(5.0), []);
}

#[test]
fn a_team_that_never_closed_ends_with_its_process() {
    let mut image = process(&[&[(2.0, OPEN), (2.0, to(Work))], &[(2.0, JOIN), (3.0, to(Barrier))]]);
    let opened = open(&[image.exit(6.0, 6.0, 0.0)], Selection::default());
    assert_eq!(opened.rows("openmp", By::Job), "[[[unknown],1,2,4.0,5.0,3.0,0.0,0]]");
}

#[test]
fn counts_add_to_the_records_and_a_range_takes_a_share_of_them() {
    let mut image = uneven();
    for (id, measure) in (2..).zip([Measure::Calls, Measure::Ticks, Measure::Teams, Measure::WorkTicks]) {
        image.fact(Name { id, kind: Name::OPENMP_FIRST_MEASURE + measure as u32, line: 1, ..Name::default() });
    }
    image.counts(COUNTS_THREAD, &[0, 0, 100, ticks(2.0), 100, ticks(1.0)]);
    image.counts(COUNTS_THREAD + 1, &[0, 0, 0, 0, 100, ticks(2.0)]).exit(12.0, 12.0, 0.0);
    assert_eq!(
        open(&[&image], Selection::default()).rows("openmp", By::Job),
        "[[[unknown],101,2,10.0,14.0,5.0,1.0,1]]"
    );
    let half = open(&[&image], Selection { to_s: Some(6.0), ..Selection::default() });
    assert_eq!(half.rows("openmp", By::Job), "[[[unknown],51,2,5.0,7.5,1.5,1.0,0]]");
    assert!(half.analysis.gaps(Passes::all()).iter().any(|gap| gap.text.contains("is an estimate")));
}

#[test]
fn ranks_on_one_core_are_no_busy_machine_and_ranks_on_two_are() {
    let gains = |masks: [u8; 2]| {
        let [first, second] = [0, 1].map(|rank| {
            let mut image = SyntheticImage::rank(rank, 2);
            image.fact(Affinity { thread: 0, cores: &[masks[rank as usize]] }).exit(10.0, 5.0, 5.0);
            image.fact(ThreadUsage { thread: 1, last_tick: ticks(10.0), ..ThreadUsage::default() });
            image
        });
        open(&[&first, &second], Selection::default()).gains()
    };
    assert_eq!(gains([0b100, 0b100]), [("shared_core", 5.0)]);
    assert_eq!(gains([0b01, 0b10]), [("busy_machine", 0.0)]);
    assert_eq!(gains([0b11, 0b11]), [("busy_machine", 0.0)]);
}
