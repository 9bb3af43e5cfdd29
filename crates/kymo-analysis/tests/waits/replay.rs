//! Predictions, against what the changed program really takes.

use fastrand::Rng;
use kymo_analysis::{Analysis, Ranks, Selection, Supposition};
use kymo_format::fact::Pause;
use kymo_format::mpi::{Event, Pattern};
use kymo_format::synthetic::WORLD;
use serde_json::json;

use crate::job::{Job, PACK, SOLVE, microseconds, name};
use crate::program::{Exchange, Program, Step};

/// `predicted_s`, and the limits.
pub fn predict(analysis: &Analysis, supposed: &Supposition) -> (f64, Vec<String>) {
    let (table, limits) = analysis.predict(supposed);
    assert_eq!(table.columns()[..3], ["measured_s", "predicted_s", "gain_s"]);
    (table.rows()[0][1].number().unwrap(), limits)
}

pub fn with_share(analysis: &Analysis, function: u64, left: f64) -> f64 {
    predict(analysis, &Supposition { scaled: vec![(&name(function), left)], ..Supposition::default() }).0
}

#[track_caller]
pub fn assert_within(actual_s: f64, expected_s: f64, tolerance_s: f64) {
    assert!(
        (actual_s - expected_s).abs() <= tolerance_s,
        "{actual_s} s is not within {tolerance_s} s of {expected_s} s"
    );
}

#[test]
fn the_example_of_the_architecture_has_its_gains() {
    let work = |_, rank| vec![if rank == 0 { (SOLVE, 60_000) } else { (PACK, 40_000) }];
    let job = Program { transfer: 0, ..Program::of(2, 1, Exchange::Barrier, work) }.record();
    let analysis = job.open();
    assert_within(with_share(&analysis, SOLVE, 1.0), 0.06, 1e-6);
    assert_within(with_share(&analysis, PACK, 0.0), 0.06, 1e-6);
    assert_within(with_share(&analysis, SOLVE, 0.75), 0.045, 1e-6);
    assert_within(with_share(&analysis, SOLVE, 0.5), 0.04, 1e-6);
    assert_within(with_share(&analysis, PACK, 2.0), 0.08, 1e-6);
}

fn random_program(random: &mut Rng, typical: u64) -> Program {
    use Exchange::*;
    let ranks = random.usize(2..7);
    let mut step = |_| Step {
        work: (0..ranks).map(|_| [SOLVE, PACK].map(|it| (it, random.u64(typical / 4..typical * 2))).into()).collect(),
        exchange: [Shift, Shift, Pipeline, Barrier, Broadcast, Reduce][random.usize(..6)],
    };
    let cycle = Vec::from_iter((0..3).map(&mut step));
    Program {
        steps: cycle.into_iter().cycle().take((2_000_000 / typical) as usize).collect(),
        transfer: typical / 10,
        latency: 0,
    }
}

#[test]
fn any_program_is_predicted_as_it_would_run_whether_its_work_is_longer_than_a_sample_or_shorter() {
    for seed in 0..16 {
        let random = &mut Rng::with_seed(seed);
        let program = random_program(random, if seed % 2 == 0 { 30_000 } else { 700 });
        let job = program.record();
        let (analysis, solve, measured_s) = (job.open(), name(SOLVE), program.length_s());
        let check = |supposed: Supposition, changed: Program, share: f64| {
            let (predicted_s, real_s) = (predict(&analysis, &supposed).0, changed.length_s());
            assert!(
                (predicted_s - real_s).abs() <= share * measured_s,
                "seed {seed}: {predicted_s} s, really {real_s} s"
            );
        };
        check(Supposition::default(), program.clone(), 1e-9);
        let ideal = Supposition { has_ideal_network: true, ..Supposition::default() };
        check(ideal, Program { transfer: 0, ..program.clone() }, 0.002);
        let slower = Supposition { latency_s: 300e-6, ..Supposition::default() };
        check(slower, Program { latency: 300, ..program.clone() }, 0.002);
        for left in [0.0, 0.5, 2.0] {
            let scaled = |function, time| if function == SOLVE { (time as f64 * left) as u64 } else { time };
            let everywhere = Supposition { scaled: vec![(&solve, left)], ..Supposition::default() };
            check(everywhere, program.changed(|_, function, time| scaled(function, time)), 0.03);
            let on: Ranks = "1".parse().unwrap();
            let on_one = Supposition { scaled: vec![(&solve, left)], on: Some(&on), ..Supposition::default() };
            check(
                on_one,
                program.changed(|rank, function, time| if rank == 1 { scaled(function, time) } else { time }),
                0.03,
            );
        }
    }
}

#[test]
fn brief_work_on_many_ranks_is_not_lost_to_the_chance_of_sampling() {
    let program = Program::of(64, 1000, Exchange::Barrier, |step, rank| {
        let jitter = (step * 31 + u64::from(rank) * 17) % 41;
        vec![(PACK, 800 + jitter), (SOLVE, 200)]
    });
    let real_s = program.changed(|_, function, time| if function == SOLVE { 0 } else { time }).length_s();
    assert_within(with_share(&program.record().open(), SOLVE, 0.0), real_s, 0.1 * (program.length_s() - real_s));
}

#[test]
fn balancing_evens_out_each_step_even_where_the_totals_are_even_already() {
    for exchange in [Exchange::Barrier, Exchange::Shift] {
        let load = |step: u64, rank: u32| if step / 5 % 4 == u64::from(rank) { 50_000 } else { 10_000 };
        let program = Program::of(4, 40, exchange, |step, rank| vec![(SOLVE, load(step, rank)), (PACK, 10_000)]);
        let even = program.changed(|_, function, time| if function == SOLVE { 20_000 } else { time });
        let supposed = Supposition { balanced: vec!["[app+0x10]"], ..Supposition::default() };
        assert_within(predict(&program.record().open(), &supposed).0, even.length_s(), 0.03 * program.length_s());
    }
}

#[test]
fn a_nonblocking_collective_needs_every_members_start() {
    let job = Job::new(3);
    for (rank, (function, work)) in (0..).zip([(SOLVE, 60_000), (PACK, 40_000), (PACK, 10_000)]) {
        job.rank(rank, 100_000, |own| {
            let collective = own.mpi.next_collective(WORLD, Pattern::AllToAll, None);
            let posted = kymo_format::mpi::Posted { site: own.site("MPI_Iallreduce"), tick: work * 1000 };
            own.run(function, 0..work);
            own.call("MPI_Iallreduce", work..work + 1, &[Event::Collective { collective, is_blocking: false }], &[]);
            own.call("MPI_Wait", work + 1..60_001, &[], &[Event::CollectiveDone { collective, posted }]);
            if rank == 2 {
                own.run(PACK, 60_001..100_000).barrier(100_000..100_000);
            } else {
                own.barrier(60_001..100_000);
            }
        });
    }
    assert_within(with_share(&job.open(), SOLVE, 0.0), 0.08, 1e-4);
}

#[test]
fn a_producer_that_runs_thousands_of_calls_ahead_still_limits_its_consumer() {
    let work = |_, rank| vec![if rank == 0 { (PACK, 100) } else { (SOLVE, 400) }];
    let program = Program { transfer: 2, ..Program::of(2, 30_000, Exchange::Pipeline, work) };
    let real_s = program.changed(|_, function, time| if function == SOLVE { 0 } else { time }).length_s();
    assert_within(with_share(&program.record().open(), SOLVE, 0.0), real_s, 0.01 * real_s);
}

#[test]
fn serialisation_and_transfer_multiply_to_communication() {
    let mut program =
        Program { transfer: 5_000, ..Program::of(2, 20, Exchange::Pipeline, |_, _| vec![(SOLVE, 20_000)]) };
    let barrier = Step { work: vec![Vec::new(); 2], exchange: Exchange::Barrier };
    program.steps = program.steps.into_iter().flat_map(|step| [step, barrier.clone()]).collect();
    let job = program.record();
    let analysis = job.open();
    let metric = |name| microseconds(&analysis, "efficiency", json!({"metric": name}), "value") / 1e6;
    assert_within(metric("serialisation"), 0.5, 1e-3);
    assert_within(metric("transfer"), 0.8 / 1.005, 1e-3);
    assert_within(metric("serialisation") * metric("transfer"), metric("communication"), 1e-5);
}

#[test]
fn a_range_or_a_pause_limits_the_change_and_the_prediction_says_so() {
    let program = Program { transfer: 0, ..Program::of(2, 10, Exchange::Barrier, |_, _| vec![(SOLVE, 100_000)]) };
    let without = Supposition { scaled: vec![("[app+0x10]", 0.0)], ..Supposition::default() };
    let job = program.record();
    assert_eq!(predict(&job.open(), &without).1, [""; 0]);
    let (predicted_s, limits) =
        predict(&job.select(Selection { from_s: Some(0.25), to_s: Some(0.55), ..<_>::default() }), &without);
    assert_within(predicted_s, 0.7, 1e-4);
    assert!(limits[0].contains("only in the selected time"), "{limits:?}");

    let job = Job::new(1);
    job.rank(0, 1_000_000, |own| {
        own.run(SOLVE, 0..400_000).run(SOLVE, 700_000..1_000_000);
        for (tick, is_paused) in [(400_000_000, true), (700_000_000, false)] {
            own.mpi.image.fact(Pause { tick, is_paused, is_final: false });
        }
    });
    let (predicted_s, limits) = predict(&job.open(), &without);
    assert_within(predicted_s, 0.3, 1e-4);
    assert!(limits[0].contains("paused for 0.30 s"), "{limits:?}");
}

#[test]
fn the_waits_for_a_rank_that_was_not_recorded_stay_and_the_prediction_says_so() {
    let job = Job::new(2);
    job.rank(0, 1_000_000, |own| _ = own.run(SOLVE, 0..600_000).barrier(600_000..1_000_000));
    let supposed = Supposition { scaled: vec![("[app+0x10]", 0.5)], has_ideal_network: true, ..Supposition::default() };
    let (predicted_s, limits) = predict(&job.open(), &supposed);
    assert_within(predicted_s, 0.7, 1e-4);
    assert!(limits[0].contains("were not recorded"), "{limits:?}");
}

#[test]
fn the_function_that_is_most_worth_tuning_need_not_be_the_hottest() {
    let work = |_, rank| vec![if rank == 0 { (SOLVE, 60_000) } else { (PACK, 40_000) }];
    let (table, _) = Program::of(4, 10, Exchange::Barrier, work).record().open().worth_tuning();
    assert_eq!(table.columns(), ["function", "self_s", "gain_s"]);
    let [solve, pack, ..] = table.rows() else { panic!("{table:?}") };
    assert_eq!(solve[0], name(SOLVE).into());
    for (cell, expected_s) in [(&solve[1], 0.6), (&solve[2], 0.2), (&pack[1], 1.2), (&pack[2], 0.0)] {
        assert_within(cell.number().unwrap(), expected_s, 0.01);
    }
}
