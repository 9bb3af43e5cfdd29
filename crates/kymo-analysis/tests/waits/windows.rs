//! Blame in a job whose calls are recorded only in rare windows, each too short to hold a sample.

use fastrand::Rng;
use kymo_analysis::Supposition;
use kymo_format::fact::Notice;
use kymo_format::mpi::{Call, Event, Pattern};
use kymo_format::synthetic::WORLD;
use serde_json::json;

use crate::job::{Job, name, waited};
use crate::replay::{assert_within, predict, with_share};

const STEP: u64 = 100;
const EARLY_WORK: u64 = 10;
const LATE_WORK: u64 = 98;
/// A window and the stretch of counted steps after it.
const CYCLE_STEPS: u64 = 6000;
const WINDOW_STEPS: u64 = 16;
const PHASE_STEPS: u64 = 40_000;
/// By phase: the late rank's main function, and one that has a quarter of its steps.
const FUNCTIONS: [[u64; 2]; 2] = [[0x100, 0x200], [0x300, 0x400]];
const EARLY_FUNCTION: u64 = 0x500;

/// In `slow_step`, the early rank loses its core as the barrier ends, and leaves it half a window late.
fn write(job: &Job, random: &mut Rng, slow_step: Option<u64>) {
    let steps = 13 * CYCLE_STEPS + WINDOW_STEPS;
    for (rank, work) in [(0, LATE_WORK), (1, EARLY_WORK)] {
        job.rank(rank, steps * STEP, |own| {
            own.mpi.image.fact(Notice { kind: Notice::MPI_THINNED, errno: 0 });
            for step in 0..steps {
                let (at, counted) = (step * STEP, CYCLE_STEPS - WINDOW_STEPS);
                let late = FUNCTIONS[(step / PHASE_STEPS) as usize][usize::from(random.u8(..4) == 0)];
                if slow_step.is_some_and(|slow| (slow + 1..=slow + WINDOW_STEPS / 2).contains(&step)) {
                    continue;
                }
                own.run(if rank == 0 { late } else { EARLY_FUNCTION }, at..at + work);
                if step > 0 && step % CYCLE_STEPS == 0 {
                    let stretch = Call { site: 0, entered: (at - counted * STEP) * 1000, exited: at * 1000 };
                    let (site, ticks) = (own.site("MPI_Barrier"), counted * (STEP - work) * 1000);
                    own.mpi.event(stretch, Event::Counted { site, calls: counted, ticks });
                }
                if step % CYCLE_STEPS < WINDOW_STEPS {
                    let lost_steps = if rank == 1 && slow_step == Some(step) { WINDOW_STEPS / 2 } else { 0 };
                    own.barrier(at + work..at + STEP * (1 + lost_steps));
                } else {
                    own.mpi.next_collective(WORLD, Pattern::AllToAll, None);
                }
            }
        });
    }
}

#[test]
fn a_window_is_blamed_on_the_samples_of_its_own_phase() {
    for seed in 0..10 {
        let job = Job::new(2);
        write(&job, &mut Rng::with_seed(seed), None);
        let analysis = job.open();
        for functions in FUNCTIONS {
            let [main, other] = functions.map(|it| waited(&analysis, json!({"rank": 1, "cause_function": name(it)})));
            let expected = (PHASE_STEPS * (LATE_WORK - EARLY_WORK)) as f64;
            assert!(((main + other) / expected - 1.0).abs() < 0.11, "seed {seed}: {main} and {other} µs");
            assert!((main / (main + other) - 0.75).abs() < 0.06, "seed {seed}: {main} and {other} µs");
        }
    }
}

#[test]
fn one_slow_call_in_a_window_does_not_hide_the_waiting_before_it() {
    let [usual, with_slow_call] = [None, Some(5 * CYCLE_STEPS + 4)].map(|slow_step| {
        let job = Job::new(2);
        write(&job, &mut Rng::with_seed(0), slow_step);
        waited(&job.open(), json!({"rank": 1}))
    });
    assert!((with_slow_call / usual - 1.0).abs() < 0.005, "{with_slow_call} and {usual} µs");
}

#[test]
fn one_long_wait_in_a_window_stands_for_few_others() {
    const LOST_STEPS: u64 = 12;
    let (steps, even_steps) = (21 * CYCLE_STEPS + WINDOW_STEPS, 7 * CYCLE_STEPS - CYCLE_STEPS / 2);
    let [[even, _], [uneven, _]] = FUNCTIONS;
    // Rank 0 loses its core once: in its work while the ranks are even, or later as it leaves a barrier.
    for (slow_step, is_in_work) in [(3 * CYCLE_STEPS + 2, true), (10 * CYCLE_STEPS + 2, false)] {
        let job = Job::new(2);
        for rank in 0..2 {
            job.rank(rank, steps * STEP, |own| {
                own.mpi.image.fact(Notice { kind: Notice::MPI_THINNED, errno: 0 });
                let (mut counted_us, lost_us) = (0, LOST_STEPS * STEP);
                for step in (0..steps).filter(|step| !(slow_step + 2..slow_step + 2 + LOST_STEPS).contains(step)) {
                    let lost_if = |condition: bool| if condition { lost_us } else { 0 };
                    let [is_leaving, is_late] = [0, 1].map(|after| rank == 0 && step == slow_step + after);
                    let at = step * STEP + lost_if(is_late && !is_in_work);
                    let end = (step + 1) * STEP + lost_if(step == slow_step + 1 || is_leaving && !is_in_work);
                    let usual_work = if rank == 0 || step < even_steps { LATE_WORK } else { EARLY_WORK };
                    let work = usual_work + lost_if(is_late && is_in_work);
                    own.run(if step < even_steps { even } else { uneven }, at..at + work);
                    if step > 0 && step % CYCLE_STEPS == 0 {
                        let (site, calls) = (own.site("MPI_Barrier"), CYCLE_STEPS - WINDOW_STEPS);
                        let stretch = Call { site: 0, entered: (at - calls * STEP) * 1000, exited: at * 1000 };
                        let ticks = std::mem::take(&mut counted_us) * 1000;
                        own.mpi.event(stretch, Event::Counted { site, calls, ticks });
                    }
                    if step % CYCLE_STEPS < WINDOW_STEPS {
                        own.barrier(at + work..end);
                    } else {
                        counted_us += STEP - work;
                        own.mpi.next_collective(WORLD, Pattern::AllToAll, None);
                    }
                }
            });
        }
        let on_uneven = waited(&job.open(), json!({"rank": 1, "cause_function": name(uneven)}));
        let expected = ((steps - even_steps) * (LATE_WORK - EARLY_WORK)) as f64;
        assert!((on_uneven / expected - 1.0).abs() < 0.02, "step {slow_step}: {on_uneven} of {expected} µs");
    }
}

#[test]
fn a_change_between_the_windows_gains_until_the_other_rank_is_the_busiest() {
    let job = Job::new(2);
    write(&job, &mut Rng::with_seed(1), None);
    let (analysis, steps) = (job.open(), (13 * CYCLE_STEPS + WINDOW_STEPS) as f64);
    let names = FUNCTIONS.concat().into_iter().map(name).collect::<Vec<_>>();
    // The first of those functions also makes the call, which goes with it.
    for (left, step) in [(1.0, STEP), (0.5, STEP / 2), (0.0, EARLY_WORK)] {
        let scaled = names.iter().map(|name| (name.as_str(), left)).collect();
        let (predicted_s, limits) = predict(&analysis, &Supposition { scaled, ..Supposition::default() });
        assert_within(predicted_s, steps * step as f64 / 1e6, 0.1);
        assert!(limits[0].contains("only counted"), "{limits:?}");
    }
    assert_within(with_share(&analysis, EARLY_FUNCTION, 0.0), steps * STEP as f64 / 1e6, 0.01);
}
