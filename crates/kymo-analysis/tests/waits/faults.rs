//! Each fault among ranks makes one finding, of its own kind, whose gain is what mending it saves.

use kymo_analysis::{Analysis, Finding};
use kymo_format::mpi::{Envelope, Event, Posted};
use kymo_format::synthetic::WORLD;
use serde_json::json;

use crate::job::{Job, PACK, SOLVE, name, waited};
use crate::program::{Exchange, Program, Step};
use crate::replay::assert_within;

fn faults(analysis: &Analysis) -> Vec<Finding> {
    analysis.findings().into_iter().filter(|finding| !finding.is_warning()).collect()
}

/// Checks that `program` has one finding, that `mended` has none, and that the gain is their difference.
#[track_caller]
fn only_fault(program: &Program, mended: &Program, kind: &str) -> Finding {
    assert_eq!(faults(&mended.record().open()), []);
    let found = faults(&program.record().open());
    assert!(matches!(&found[..], [only] if only.kind == kind && only.advice.is_some()), "{found:#?}");
    let real_s = program.length_s() - mended.length_s();
    assert_within(found[0].gain_s.unwrap(), real_s, 0.08 * real_s);
    found[0].clone()
}

fn with_barriers(mut program: Program) -> Program {
    let barrier = Step { work: vec![Vec::new(); program.steps[0].work.len()], exchange: Exchange::Barrier };
    program.steps = program.steps.into_iter().flat_map(|step| [step, barrier.clone()]).collect();
    program
}

#[test]
fn a_surplus_in_one_function_is_that_functions() {
    let program = Program::of(4, 60, Exchange::Shift, |_, rank| {
        vec![(SOLVE, if rank == 2 { 25_000 } else { 5_000 }), (PACK, 20_000)]
    });
    let found =
        only_fault(&program, &program.changed(|_, it, time| if it == SOLVE { 10_000 } else { time }), "straggler");
    assert_eq!((&*found.ranks.list(), &found.sites[0].function), ("2", &name(SOLVE)));
    assert_eq!([&found.evidence["is_spread"], &found.evidence["is_slower_in_everything"]], [false, false]);
}

#[test]
fn a_rank_that_is_slower_in_everything_may_have_more_work_or_a_slower_core() {
    let work = |_, rank| Vec::from_iter((1..=12).map(|it| (it * 0x100, if rank == 0 { 4_800 } else { 3_000 })));
    let program = Program::of(2, 30, Exchange::Barrier, work);
    let found = only_fault(&program, &program.changed(|_, _, _| 3_900), "straggler");
    assert_eq!([&found.evidence["is_spread"], &found.evidence["is_slower_in_everything"]], [true, true]);
    assert!(found.text.contains("1.6×") && found.text.contains("more work or a slower core"), "{}", found.text);
}

#[test]
fn a_load_that_moves_is_no_straggler_however_fast_it_moves() {
    for (ranks, steps_a_turn, exchange) in
        [(2, 1, Exchange::Barrier), (2, 30, Exchange::Barrier), (6, 1, Exchange::Barrier), (3, 10, Exchange::Shift)]
    {
        let load =
            |step, rank| if step / steps_a_turn % ranks == u64::from(rank) { 10_000 + 6_000 * ranks } else { 10_000 };
        let program = Program::of(ranks as u32, 60, exchange, |step, rank| vec![(SOLVE, load(step, rank))]);
        let found = only_fault(&program, &program.changed(|_, _, _| 16_000), "moving_imbalance");
        assert_eq!((found.ranks.count(), &found.sites[0].function), (ranks, &name(SOLVE)));
    }
}

#[test]
fn a_pipeline_that_drains_in_every_step_is_serialised() {
    for ranks in [2, 5] {
        let [program, mended] = [Exchange::Pipeline, Exchange::Shift]
            .map(|exchange| with_barriers(Program::of(ranks, 30, exchange, |_, _| vec![(SOLVE, 20_000)])));
        let found = only_fault(&program, &mended, "serialised");
        assert_eq!((&found.sites[0].function, &found.evidence["call"]["name"]), (&name(SOLVE), &json!("MPI_Recv")));
    }
}

#[test]
fn a_master_and_its_worker_that_never_overlap_are_serialised_and_neither_is_the_straggler() {
    let work = |_, rank| vec![if rank == 0 { (PACK, 8_000) } else { (SOLVE, 10_000) }];
    let overlapped = Program::of(2, 100, Exchange::Pipeline, work);
    let found = faults(&with_barriers(overlapped.clone()).record().open());
    assert!(matches!(&found[..], [only] if only.kind == "serialised"), "{found:#?}");
    assert_within(found[0].gain_s.unwrap(), 0.8, 0.02);
    assert_eq!([0, 1].map(|site| found[0].sites[site].function.clone()), [SOLVE, PACK].map(name));
}

#[test]
fn a_master_that_only_hands_out_work_is_no_fault_and_does_not_pass_in_silence() {
    let (job, steps) = (Job::new(3), || (0..50).map(|step| step * 40_000));
    job.rank(0, 2_000_000, |own| {
        for at in steps() {
            own.receive(at..at + 39_992, 1).receive(at + 39_992..at + 39_994, 2);
            own.send(at + 39_994..at + 39_996, 1).send(at + 39_996..at + 39_998, 2);
        }
    });
    for rank in [1, 2] {
        job.rank(rank, 2_000_000, |own| {
            for at in steps() {
                own.run(SOLVE, at..at + 39_990).send(at + 39_990..at + 39_991, 0).receive(at + 39_991..at + 40_000, 0);
            }
        });
    }
    let analysis = job.open();
    assert_eq!(faults(&analysis), []);
    assert!(
        matches!(&analysis.remarks()[..], [only] if only.starts_with("Rank 0 ") && only.ends_with("workers are even."))
    );
}

/// Rank 0 begins to send a megabyte, and computes for 30 ms. The message arrives `after` microseconds after that.
fn overlapped_send(after: i64) -> Job {
    let (job, envelope) = (Job::new(2), |peer| Envelope { communicator: WORLD, peer, tag: 0 });
    let (arrival, length) = ((30_000 + after) as u64, (60_100 + after) as u64);
    let steps = || (0..20).map(|step| step * length);
    job.rank(0, 20 * length, |own| {
        for at in steps() {
            let message = own.mpi.next_message(envelope(1), true, 1 << 20);
            let posted = Posted { site: own.site("MPI_Isend"), tick: at * 1000 };
            own.call(
                "MPI_Isend",
                at..at + 1,
                &[],
                &[Event::Sent { message, is_synchronous: false, is_blocking: false }],
            );
            let done = (at + arrival).max(at + 30_001);
            own.run(SOLVE, at + 1..at + 30_000).call(
                "MPI_Wait",
                at + 30_000..done,
                &[],
                &[Event::SendDone { message, posted, is_synchronous: false }],
            );
            own.barrier(done..at + length);
        }
    });
    job.rank(1, 20 * length, |own| {
        for at in steps() {
            let message = own.mpi.next_message(envelope(0), false, 1 << 20);
            own.call("MPI_Recv", at + 1..at + arrival, &[], &[Event::Received { message, posted: None }]);
            own.run(SOLVE, at + arrival..at + arrival + 30_000).barrier(at + arrival + 30_000..at + length);
        }
    });
    job
}

#[test]
fn a_message_that_moves_only_once_its_sender_is_back_in_mpi_is_a_wait_for_the_sender() {
    let job = overlapped_send(500);
    let analysis = job.open();
    assert_eq!(waited(&analysis, json!({"rank": 1, "kind": "no_progress", "cause_rank": 0})), 20.0 * 29_999.0);
    assert!(
        waited(&analysis, json!({"cause_rank": 0, "cause_function": name(SOLVE)}))
            > 0.95 * waited(&analysis, json!({}))
    );
    let found = faults(&analysis);
    assert!(matches!(&found[..], [only] if only.kind == "no_progress"), "{found:#?}");
    assert_eq!((&*found[0].ranks.list(), &found[0].sites[0].function), ("0", &name(SOLVE)));
    assert_within(found[0].gain_s.unwrap(), 0.6, 0.001);
}

#[test]
fn a_message_that_moved_while_its_sender_computed_did_not_stall() {
    // It arrived before the sender was back, or too soon after to have been sent only then.
    for after in [-5_000, 5] {
        let job = overlapped_send(after);
        let analysis = job.open();
        assert_eq!(waited(&analysis, json!({"kind": "no_progress"})), 0.0);
        assert!(faults(&analysis).iter().any(|finding| finding.kind == "transfer"), "{:#?}", faults(&analysis));
    }
}

#[test]
fn waiting_that_no_pattern_explains_is_still_said() {
    let (job, steps) = (Job::new(2), || (0..100).map(|step| step * 20_000));
    job.rank_on("node", &|time| time * 1000, 1.0, 0, 2_000_000, |rank| {
        steps().for_each(|at| _ = rank.run(SOLVE, at..at + 9_990).barrier(at + 19_990..at + 20_000));
    });
    job.rank(1, 2_000_000, |rank| {
        steps().for_each(|at| _ = rank.run(SOLVE, at..at + 9_990).barrier(at + 9_990..at + 20_000));
    });
    let found = faults(&job.open());
    assert!(matches!(&found[..], [only] if only.kind == "unexplained_wait" && only.gain_s.is_none()), "{found:#?}");
    assert_within(found[0].concerns_s.unwrap(), 0.5, 0.01);
    assert_eq!(found[0].sites[0].function, "[waiting for a core]");
}

#[test]
fn a_finding_under_two_percent_of_the_run_is_in_the_table_and_not_in_the_summary() {
    let work = |_, rank| vec![(PACK, 100_000), (SOLVE, if rank == 0 { 3_000 } else { 0 })];
    let job = Program::of(2, 200, Exchange::Barrier, work).record();
    let analysis = job.open();
    assert!(matches!(&faults(&analysis)[..], [only] if only.kind == "straggler"), "{:#?}", faults(&analysis));
    let summary = analysis.summary(10).body;
    assert_eq!(summary.findings, [""; 0]);
    let tuning = summary.tuning.unwrap();
    assert_eq!(tuning.site.function, name(PACK));
    assert_within(tuning.gain_s, 10.0, 0.1);
}

#[test]
fn a_stragglers_growing_steps_are_no_second_finding() {
    let load = |step, rank| if rank == 0 { 1_000 + 100 * step * step } else { 1_000 + 5 * step * step };
    let program = Program::of(2, 30, Exchange::Barrier, |step, rank| vec![(SOLVE, load(step, rank))]);
    let found = faults(&program.record().open());
    assert!(matches!(&found[..], [it] if it.kind == "straggler" && it.text.contains("The steps grow")), "{found:#?}");
}

#[test]
fn a_brief_stall_does_not_rename_the_long_wait_before_it() {
    let (job, envelope) = (Job::new(2), |peer| Envelope { communicator: WORLD, peer, tag: 0 });
    job.rank(0, 46_000, |own| {
        let message = own.mpi.next_message(envelope(1), true, 1 << 20);
        let posted = Posted { site: own.site("MPI_Isend"), tick: 40_000 * 1000 };
        let sent = Event::Sent { message, is_synchronous: false, is_blocking: false };
        own.run(SOLVE, 1..40_000).call("MPI_Isend", 40_000..40_001, &[], &[sent]);
        let done = Event::SendDone { message, posted, is_synchronous: false };
        own.run(PACK, 40_001..45_000).call("MPI_Wait", 45_000..45_500, &[], &[done]);
    });
    job.rank(1, 46_000, |own| {
        let message = own.mpi.next_message(envelope(0), false, 1 << 20);
        own.call("MPI_Recv", 1..45_500, &[], &[Event::Received { message, posted: None }]);
    });
    assert_eq!(waited(&job.open(), json!({"rank": 1, "kind": "late_sender"})), 39_999.0);
}
