//! The steps of jobs whose ranks work and then meet at a barrier.

use kymo_analysis::{Analysis, By, Finding, Selection, StepRange, TableKind};
use kymo_format::fact::Pause;
use serde_json::{Value, json};

use crate::job::{Job, PACK, SOLVE, cells, microseconds, name};

const BARRIER_US: u64 = 10;

/// `work` takes a step and a rank, and gives the time in `SOLVE` and then in `PACK`.
fn job(ranks: u32, steps: u64, work: impl Fn(u64, u32) -> [u64; 2]) -> Job {
    let job = Job::new(ranks);
    let length = |step| (0..ranks).map(|rank| work(step, rank).iter().sum::<u64>()).max().unwrap() + BARRIER_US;
    for rank in 0..ranks {
        job.rank(rank, (1..=steps).map(length).sum(), |own| {
            (1..=steps).fold(0, |start, step| {
                let ([solve, pack], end) = (work(step, rank), start + length(step));
                own.run(SOLVE, start..start + solve).run(PACK, start + solve..start + solve + pack);
                own.barrier(start + solve + pack..end);
                end
            });
        });
    }
    job
}

fn rows(analysis: &Analysis) -> Value {
    json!(analysis.table(TableKind::named("steps").unwrap(), By::Job).rows())
}

fn of_steps(first: u64, last: u64) -> Selection {
    Selection { steps: Some(StepRange { first, last }), ..Selection::default() }
}

fn slow_steps(analysis: &Analysis) -> Vec<Finding> {
    analysis.findings().into_iter().filter(|finding| finding.kind == "slow_steps").collect()
}

#[track_caller]
fn assert_about(found: &Value, expected: f64) {
    assert!((found.as_f64().unwrap() / expected - 1.0).abs() < 0.05, "{found} is not {expected}");
}

#[test]
fn each_step_has_its_time_its_waits_and_its_late_rank_whatever_is_selected() {
    let job = job(3, 5, |step, rank| [if u64::from(rank) == step % 3 { 990 + 100 * step } else { 990 }, 0]);
    let all = [
        json!([1, 0.0, 0.0011, 0.0002, 1, 1, false]),
        json!([2, 0.0011, 0.0012, 0.0004, 2, 1, false]),
        json!([3, 0.0023, 0.0013, 0.0006, 0, 1, false]),
        json!([4, 0.0036, 0.0014, 0.0008, 1, 1, false]),
        json!([5, 0.005, 0.0015, 0.001, 2, 1, false]),
    ];
    assert_eq!(rows(&job.open()), json!(all));
    assert_eq!(job.select(of_steps(1, 5)).check_selected_steps(), Ok(Vec::new()));

    let middle = job.select(of_steps(2, 3));
    assert_eq!(rows(&middle), json!(all[1..3]));
    assert_eq!(microseconds(&middle, "waits", json!({}), "wait_s"), 1000.0);
    assert_eq!(rows(&job.select(Selection { from_s: Some(0.0035), ..Selection::default() })), json!(all[3..]));
    assert_eq!(
        rows(&job.select(Selection { ranks: "2".parse().ok(), ..of_steps(2, 3) })),
        json!([[2, 0.0011, 0.0012, 0.0, null, 1, false], [3, 0.0023, 0.0013, 0.0003, 0, 1, false]])
    );
    assert!(job.select(of_steps(5, 6)).check_selected_steps().unwrap_err().contains("1-5"));
}

#[test]
fn the_late_rank_of_a_chain_is_its_root() {
    let job = Job::new(3);
    for rank in 0..3 {
        job.rank(rank, 6000, |own| {
            for at in (0..6000).step_by(1000) {
                match rank {
                    0 => own.receive(at + 100..at + 902, 1),
                    1 => own.receive(at + 100..at + 801, 2).send(at + 900..at + 901, 0),
                    _ => own.send(at + 800..at + 801, 1),
                };
                own.barrier(at + 902..at + 1000);
            }
        });
    }
    assert_eq!(cells(&job.open(), "steps", json!({}), "late_rank"), [2; 6]);
}

#[test]
fn a_slow_phase_is_put_down_to_the_function_that_grows_on_a_rank_that_is_no_reference() {
    let job = job(80, 100, |step, rank| [if rank == 72 && (61..=70).contains(&step) { 68_000 } else { 3000 }, 2000]);
    let analysis = job.open();
    let [finding] = &Vec::from_iter(analysis.findings().into_iter().filter(|it| !it.is_warning()))[..] else {
        panic!("{:?}", analysis.findings())
    };
    assert_eq!(
        (finding.kind, finding.ranks.list(), &finding.sites[0].function),
        ("straggler", "72".to_owned(), &name(SOLVE))
    );
    let steps = &finding.evidence["slow_steps"];
    assert_eq!(steps["pattern"], json!({"runs": [[61, 70]]}));
    assert_eq!([&steps["extra"]["is_new"], &steps["is_on_some_ranks"]], [false, true]);
    assert_eq!(steps["extra"]["name"], name(SOLVE));
    assert_about(&steps["factor"], 14.0);
    assert!(finding.text.contains("Steps 61 to 70 take 14× as long"), "{}", finding.text);
    assert_eq!(slow_steps(&job.select(of_steps(1, 60))), []);
}

#[test]
fn slow_steps_on_all_ranks_gain_their_excess() {
    let job = job(2, 100, |step, _| [if (61..=70).contains(&step) { 68_000 } else { 3000 }, 2000]);
    let [finding] = &slow_steps(&job.open())[..] else { panic!("{:?}", job.open().findings()) };
    assert_eq!(finding.sites[0].function, name(SOLVE));
    assert_about(&json!(finding.gain_s), 0.65);
    assert!(finding.advice.as_ref().unwrap().contains("--step 61-70"));
}

#[test]
fn what_only_every_tenth_step_does_is_new_in_them() {
    let job = job(2, 95, |step, _| [5000, if step % 10 == 0 { 40_000 } else { 0 }]);
    let finding = slow_steps(&job.open()).remove(0);
    assert_eq!((finding.ranks.list(), &finding.sites[0].function), ("0-1".to_owned(), &name(PACK)));
    assert_eq!(finding.evidence["pattern"], json!({"periodic": {"first": 10, "period": 10}}));
    assert_eq!(finding.evidence["extra"]["is_new"], true);
}

#[test]
fn steps_that_grow_name_the_function_that_does() {
    let job = job(2, 80, |step, _| [9000, 200 * step]);
    let finding = slow_steps(&job.open()).remove(0);
    assert_eq!((&finding.evidence["pattern"], &finding.sites[0].function), (&json!("growing"), &name(PACK)));
    assert_about(&finding.evidence["factor"], 2.4);
}

#[test]
fn a_warm_up_a_small_excess_and_a_lost_core_raise_no_alarm() {
    let warm_up = job(2, 200, |step, _| [10_000, if step <= 2 { 70_000 } else { 0 }]);
    let small = job(2, 1000, |step, _| [10_000, if (500..510).contains(&step) { 15_000 } else { 0 }]);
    let stalled = Job::new(1);
    stalled.rank(0, 1_500_000, |own| {
        (1..=100).fold(0, |start, step| {
            let end = start + if [7, 20, 44, 51, 90].contains(&step) { 110_000 } else { 10_000 };
            own.run(SOLVE, start..start + 9990).barrier(end - 10..end);
            end
        });
    });
    for job in [warm_up, small, stalled] {
        let analysis = job.open();
        assert_ne!(rows(&analysis), json!([]));
        assert_eq!(slow_steps(&analysis), []);
    }
}

#[test]
fn a_recording_that_begins_paused_says_what_its_first_step_is() {
    let job = Job::new(1);
    job.rank(0, 20_000, |own| {
        for (tick, is_paused) in [(1, true), (10_000_000, false)] {
            own.mpi.image.fact(Pause { tick, is_paused, is_final: false });
        }
        (10_000..20_000).step_by(1000).for_each(|at| _ = own.barrier(at + 990..at + 1000));
    });
    assert_eq!(rows(&job.open()).as_array().unwrap().len(), 10);
    let limits = job.select(of_steps(1, 2)).check_selected_steps().unwrap();
    assert!(matches!(&limits[..], [only] if only.contains("first that was recorded")), "{limits:?}");
}

#[test]
fn a_row_stands_for_several_steps_where_there_are_too_many() {
    let job = job(1, 150_001, |_, _| [90, 0]);
    let all = rows(&job.open());
    assert_eq!(all.as_array().unwrap().len(), 75_001);
    assert_eq!(
        [&all[1], &all[75_000]],
        [&json!([3, 0.0002, 0.0001, 0.0, null, 2, false]), &json!([150_001, 15.0, 0.0001, 0.0, null, 1, false])]
    );
}
