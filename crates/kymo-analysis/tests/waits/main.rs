//! Matching, blame and clocks, on synthetic experiments whose answers are exact. Times here are microseconds.

mod faults;
mod job;
mod phases;
mod program;
mod replay;
mod steps;
mod windows;

use job::{Job, PACK, SOLVE, cells, microseconds, name, waited};
use kymo_analysis::trace::seconds;
use kymo_analysis::{Analysis, Finding, Passes, Selection};
use kymo_format::fact::Pause;
use kymo_format::mpi::{Call, Counter, Event, Message, OUTSIDE, Ordinal, Pattern, Posted, Target, Traffic};
use serde_json::{Value, json};

fn stragglers(analysis: &Analysis) -> Vec<Finding> {
    analysis.findings().into_iter().filter(|finding| finding.kind == "straggler").collect()
}

fn says(analysis: &Analysis, words: &str) -> bool {
    analysis.gaps(Passes::all()).iter().any(|gap| gap.text.contains(words))
}

#[test]
fn the_example_of_the_architecture_has_its_numbers() {
    let job = Job::new(3);
    job.rank(0, 80_002, |rank| _ = rank.run(SOLVE, 0..60_000).send(60_000..60_001, 1).run(PACK, 60_001..80_002));
    job.rank(1, 80_002, |rank| {
        rank.run(SOLVE, 0..20_000).receive(20_000..60_001, 0).run(PACK, 60_001..80_000).send(80_000..80_001, 2);
    });
    job.rank(2, 80_002, |rank| _ = rank.run(SOLVE, 0..20_000).receive(20_000..80_001, 1));
    let analysis = job.open();
    for (rank, cause, function, expected) in [(1, 0, SOLVE, 40_000.0), (2, 0, SOLVE, 40_000.0), (2, 1, PACK, 20_000.0)]
    {
        let found = waited(&analysis, json!({"rank": rank, "cause_rank": cause, "cause_function": name(function)}));
        assert!((found - expected).abs() < 500.0, "{found} µs of rank {rank} go to rank {cause}");
    }
    assert_eq!(waited(&analysis, json!({"kind": "late_sender"})), 100_000.0);
}

#[test]
fn only_a_send_that_outlasts_the_posting_of_its_receive_waited() {
    let job = Job::new(2);
    job.rank(0, 9000, |rank| _ = rank.send(100..110, 1).send(1000..3050, 1).send(6000..6010, 1));
    job.rank(1, 9000, |rank| {
        let received = rank.receive(500..510, 0).post(3000, 0);
        (3100..3300).for_each(|at| _ = rank.call("MPI_Start", at..at + 1, &[], &[]));
        rank.call("MPI_Wait", 4000..4010, &[], &[received]).receive(5000..6020, 0);
    });
    let analysis = job.open();
    assert_eq!(waited(&analysis, json!({"rank": 0, "kind": "late_receiver", "cause_rank": 1})), 2000.0);
    assert_eq!(waited(&analysis, json!({"rank": 1, "kind": "late_sender"})), 1000.0);
    assert_eq!(microseconds(&analysis, "mpi", json!({}), "wait_s"), 3000.0);
    assert_eq!(cells(&analysis, "mpi", json!({"call": "MPI_Irecv"}), "bytes"), [8]);

    let part = job.select(Selection { from_s: Some(0.002), to_s: Some(0.0055), ..Selection::default() });
    assert_eq!(waited(&part, json!({})), 1500.0);
    assert_eq!(cells(&part, "mpi", json!({"call": "MPI_Send"}), "calls"), [0]);
    assert_eq!(microseconds(&part, "critical_path", json!({}), "time_s"), 3500.0);
}

#[test]
fn waitall_counts_overlapping_waits_once_and_a_tight_polling_loop_is_a_wait() {
    let job = Job::new(3);
    job.rank(0, 9000, |rank| {
        let both = [rank.post(10, 1), rank.post(20, 2)];
        let (third, site) = (rank.call("MPI_Waitall", 100..3200, &[], &both).post(4000, 1), rank.site("MPI_Test"));
        let run = Call { site, entered: 4_100_000, exited: 8_000_000 };
        rank.mpi.event(run, Event::Polled { polls: 30_000, ticks: 2_000_000, is_estimated: false });
        rank.call("MPI_Test", 8000..8001, &[], &[third]);
    });
    job.rank(1, 9000, |rank| _ = rank.send(2100..2110, 0).send(7900..7910, 0));
    job.rank(2, 9000, |rank| _ = rank.send(3100..3110, 0));
    let analysis = job.open();
    assert_eq!(waited(&analysis, json!({"call": "MPI_Waitall"})), 3000.0);
    assert_eq!(waited(&analysis, json!({"call": "MPI_Waitall", "cause_rank": 2})), 3000.0);
    assert_eq!(waited(&analysis, json!({"call": "MPI_Test", "cause_rank": 1})), 3800.0);
    assert_eq!(microseconds(&analysis, "mpi", json!({"call": "MPI_Test"}), "time_s"), 3901.0);
}

#[test]
fn each_pattern_of_collective_waits_for_its_own_members() {
    for (pattern, root, expected) in [
        (Pattern::AllToAll, None, [2000.0, 1000.0, 0.0, 1500.0]),
        (Pattern::RootToAll, Some(1), [1000.0, 0.0, 0.0, 500.0]),
        (Pattern::AllToRoot, Some(1), [0.0, 1000.0, 0.0, 0.0]),
        (Pattern::Prefix, None, [0.0, 0.0, 0.0, 1500.0]),
    ] {
        let job = Job::new(4);
        for (rank, came) in (0..).zip([1000, 2000, 3000, 1500]) {
            job.rank(rank, 4000, |rank| _ = rank.collective("MPI_Any", came..3100, pattern, root));
        }
        let analysis = job.open();
        assert_eq!([0, 1, 2, 3].map(|rank| waited(&analysis, json!({"rank": rank}))), expected, "{pattern:?}");
    }
}

#[test]
fn short_waits_down_a_chain_are_blamed_on_the_surplus_and_not_on_what_came_last() {
    let (job, steps, length) = (Job::new(3), 4000, 1700);
    for rank in 0..3 {
        job.rank(rank, steps * length, |own| {
            for at in (0..steps).map(|step| step * length) {
                let solved = at + if rank == 0 { 1200 } else { 400 };
                own.run(SOLVE, at..solved).run(PACK, solved..solved + 400);
                match rank {
                    0 => own.send(at + 1600..at + 1610, 1).barrier(at + 1610..at + length),
                    1 => own
                        .receive(at + 800..at + 1610, 0)
                        .send(at + 1610..at + 1620, 2)
                        .barrier(at + 1620..at + length),
                    _ => own.receive(at + 800..at + 1620, 1).barrier(at + 1620..at + length),
                };
            }
        });
    }
    let analysis = job.select(Selection { ranks: "2".parse().ok(), ..Selection::default() });
    let (all, surplus) = (waited(&analysis, json!({})), json!({"cause_rank": 0, "cause_function": name(SOLVE)}));
    assert_eq!((all, microseconds(&analysis, "mpi", json!({}), "wait_s")), (3_240_000.0, all));
    assert!(waited(&analysis, surplus) > 0.95 * all);

    let analysis = job.open();
    let [found] = &stragglers(&analysis)[..] else { panic!("{:?}", analysis.findings()) };
    assert_eq!((&*found.ranks.list(), &found.sites[0].function), ("0", &name(SOLVE)));
    assert_eq!(found.evidence["victims"]["count"], 2);
    assert!(found.text.starts_with("Rank 0 is the straggler") && found.text.contains("2 ranks spend"), "{found:?}");
    assert!((found.gain_s.unwrap() / (3.2 * 2.0 / 3.0) - 1.0).abs() < 0.05, "{found:?}");
    assert_eq!(microseconds(&analysis, "critical_path", json!({}), "time_s"), 6_800_000.0);
    let solving = microseconds(&analysis, "critical_path", json!({"rank": 0, "function": name(SOLVE)}), "time_s");
    assert!((solving / 4_800_000.0 - 1.0).abs() < 0.02, "{solving}");
    let metric = |name| microseconds(&analysis, "efficiency", json!({"metric": name}), "value");
    assert_eq!(
        [metric("load_balance"), metric("communication"), metric("parallel")],
        [666_667.0, 941_176.0, 627_451.0]
    );
}

#[test]
fn time_off_the_cpu_is_blocked_and_is_a_straggler_only_if_it_was_not_preemption() {
    for (preempted_s, site, findings) in [(0.0, "[blocked]", 1), (1.0, "[waiting for a core]", 0)] {
        let (job, steps) = (Job::new(2), || (0..100).map(|step| step * 20_000));
        job.rank_on("node", &|time| time * 1000, preempted_s, 0, 2_000_000, |rank| {
            steps().for_each(|at| _ = rank.run(SOLVE, at..at + 9_990).barrier(at + 19_990..at + 20_000));
        });
        job.rank(1, 2_000_000, |rank| {
            steps().for_each(|at| _ = rank.run(SOLVE, at..at + 9_990).barrier(at + 9_990..at + 20_000));
        });
        let analysis = job.open();
        assert!(waited(&analysis, json!({"cause_function": "[blocked]", "cause_site": site})) > 970_000.0, "{site}");
        assert_eq!(stragglers(&analysis).len(), findings, "{site}");
    }
}

#[test]
fn ranks_that_take_turns_at_the_same_work_have_no_straggler() {
    let (job, steps) = (Job::new(2), || (0..100).map(|step| step * 20_000));
    job.rank(0, 2_000_000, |rank| {
        steps().for_each(|at| {
            _ = rank.run(SOLVE, at..at + 9_990).send(at + 9_990..at + 9_995, 1).receive(at + 9_995..at + 20_000, 1)
        });
    });
    job.rank(1, 2_000_000, |rank| {
        steps().for_each(|at| {
            _ = rank.receive(at..at + 10_000, 0).run(SOLVE, at + 10_000..at + 19_990).send(at + 19_990..at + 20_000, 0)
        });
    });
    let analysis = job.open();
    assert!(waited(&analysis, json!({"cause_function": name(SOLVE)})) > 1_900_000.0);
    assert_eq!(stragglers(&analysis), []);
    assert_eq!(microseconds(&analysis, "critical_path", json!({"rank": 1}), "time_s"), 1_000_010.0);
}

#[test]
fn skewed_drifting_and_wandering_clocks_are_mended_by_the_messages() {
    let steps = || (0..1000).map(|step| step * 10_000);
    for (skew_ns, drift, wander_ns) in [(5e6, 0.0, 0.0), (-3e9, 2e-4, 0.0), (3.6e12, -1e-4, 0.0), (2e6, 5e-5, 4e4)] {
        let job = Job::new(3);
        for rank in 0..3 {
            let error = |time_ns: f64| skew_ns + drift * time_ns + wander_ns * (time_ns / 2e9).sin();
            let tick = |time: u64| (1e10 + time as f64 * 1e3 + f64::from(rank) * error(time as f64 * 1e3)) as u64;
            job.rank_on(&format!("node{rank}"), &tick, 0.0, rank, 10_000_000, |own| {
                for at in steps() {
                    match rank {
                        0 => own.send(at + 3000..at + 3005, 1).receive(at + 3005..at + 6010, 1),
                        1 => own
                            .receive(at..at + 3010, 0)
                            .send(at + 4000..at + 4005, 2)
                            .receive(at + 4005..at + 5010, 2)
                            .send(at + 6000..at + 6005, 0),
                        _ => own.receive(at + 10..at + 4010, 1).send(at + 5000..at + 5005, 1),
                    };
                }
            });
        }
        let (analysis, mut latencies) = (job.open(), Vec::new());
        analysis.trace().transfers(|transfer| latencies.push(seconds(transfer.received - transfer.sent)));
        assert_eq!(latencies.len(), 4000);
        // Were one clamped to 0, its reply would take more than the round trip's 20 µs.
        assert!(latencies.iter().all(|latency| (0.0..21e-6).contains(latency)), "{skew_ns} {drift}");
        for (rank, each) in [(0, 2995.0), (1, 3995.0), (2, 3990.0)] {
            let found = waited(&analysis, json!({"rank": rank})) / 1000.0;
            assert!((found - each).abs() < 21.0, "rank {rank} waited {found} at {skew_ns} {drift}");
        }
    }
}

#[test]
fn a_missing_rank_leaves_its_partners_waits_unknown_and_the_others_known() {
    let job = Job::new(3);
    job.rank(0, 9000, |rank| _ = rank.send(2000..2010, 1).receive(3000..5000, 2).barrier(5000..6000));
    job.rank(1, 9000, |rank| _ = rank.receive(1000..2020, 0).barrier(3000..6000));
    let analysis = job.open();
    assert_eq!(cells(&analysis, "mpi", json!({"call": "MPI_Recv"}), "wait_s"), [json!(null), json!(0.001)]);
    assert_eq!(cells(&analysis, "mpi", json!({"call": "MPI_Barrier"}), "wait_s"), [Value::Null, Value::Null]);
    assert!(says(&analysis, "0.006 s in MPI calls whose partners went unrecorded"));
}

#[test]
fn a_pause_or_throttling_shifts_no_later_match_and_counts_stay_exact() {
    let job = Job::new(2);
    job.rank(0, 9000, |rank| {
        rank.mpi.image.fact(Pause { tick: 500_000, is_paused: true, is_final: false });
        rank.mpi.image.fact(Pause { tick: 2_500_000, is_paused: false, is_final: false });
        let (_paused, _counted) = (rank.message(1, true), rank.message(1, true));
        let site = rank.send(6000..6010, 1).site("MPI_Send");
        let (traffic, to, size_class) = (Traffic::PointToPoint, Target::Rank(1), 4);
        rank.mpi.counter(Counter::Bytes { site });
        rank.mpi.counter(Counter::Messages { traffic, to, size_class });
        rank.mpi.counter(Counter::MessageBytes { traffic, to, size_class });
        rank.mpi.image.counts(0, &[0, 1, 8, 1, 8]);
    });
    job.rank(1, 9000, |rank| _ = rank.receive(1000..2000, 0).receive(3000..3500, 0).receive(5000..6020, 0));
    let analysis = job.open();
    assert_eq!(waited(&analysis, json!({})), 1000.0);
    assert_eq!(microseconds(&analysis, "mpi", json!({"rank": 1}), "unmatched_s"), 1500.0);
    assert_eq!(cells(&analysis, "messages", json!({"sender": 0, "receiver": 1, "count": 2}), "bytes"), [16]);
    assert_eq!(cells(&analysis, "message_sizes", json!({"min_bytes": 8, "max_bytes": 15}), "count"), [2]);
    assert!(says(&analysis, "were only counted"));
}

#[test]
fn cancelled_sends_and_late_ordinals_match_the_right_message() {
    let job = Job::new(2);
    job.rank(0, 9000, |rank| {
        let (message, posted) = (rank.message(1, true), Posted { site: rank.site("MPI_Isend"), tick: 1_500_000 });
        rank.call("MPI_Isend", 1500..1501, &[], &[Event::Sent { message, is_synchronous: false, is_blocking: false }]);
        rank.send(3000..3010, 1).call(
            "MPI_Wait",
            4000..4010,
            &[],
            &[Event::SendCancelled { message, later: 1, posted }],
        );
    });
    job.rank(1, 9000, |rank| {
        let message = Message { ordinal: Ordinal::Later(7), ..rank.message(0, false) };
        rank.call("MPI_Recv", 1000..3020, &[], &[Event::Received { message, posted: None }]);
        rank.call("MPI_Wait", 8000..8010, &[], &[Event::Resolved { token: 7, ordinal: 0 }]);
    });
    let analysis = job.open();
    assert_eq!(waited(&analysis, json!({})), 2000.0);
    assert_eq!(cells(&analysis, "messages", json!({}), "count"), [1]);
}

#[test]
fn a_quiet_thread_that_is_read_far_ahead_takes_no_late_ordinals_from_a_busy_one() {
    const MESSAGES: u64 = 40_000;
    let job = Job::new(2);
    job.rank(0, 10 * MESSAGES, |rank| (0..MESSAGES).for_each(|at| _ = rank.send(10 * at + 4..10 * at + 5, 1)));
    job.rank(1, 10 * MESSAGES, |rank| {
        for at in 0..MESSAGES {
            if at + 1 == MESSAGES {
                rank.mpi.on_thread(1);
            }
            let message = Message { ordinal: Ordinal::Later(at), ..rank.message(0, false) };
            let events = [Event::Received { message, posted: None }, Event::Resolved { token: at, ordinal: at }];
            rank.call("MPI_Recv", 10 * at + 1..10 * at + 6, &[], &events);
        }
    });
    assert_eq!(waited(&job.open(), json!({"kind": "late_sender"})), 3.0 * MESSAGES as f64);
}

#[test]
fn a_barrier_with_another_job_is_unmatched_and_not_free_of_waiting() {
    let job = Job::new(1);
    job.rank(0, 9000, |rank| {
        let merged = rank.mpi.communicator(77, &[0, OUTSIDE]);
        let collective = rank.mpi.next_collective(merged, Pattern::AllToAll, None);
        rank.call("MPI_Barrier", 1000..6000, &[Event::Collective { collective, is_blocking: true }], &[]);
    });
    let analysis = job.open();
    assert_eq!(cells(&analysis, "mpi", json!({}), "wait_s"), [Value::Null]);
    assert_eq!(microseconds(&analysis, "mpi", json!({}), "unmatched_s"), 5000.0);
}

#[test]
fn jobs_that_follow_one_another_never_match_each_other() {
    let mut job = Job::new(2);
    job.rank(0, 9000, |rank| _ = rank.send(2000..2010, 1));
    job.start = 10_000;
    job.rank(1, 19_000, |rank| _ = rank.receive(11_000..12_000, 0));
    job.start = 20_000;
    job.rank(0, 29_000, |rank| _ = rank.send(24_000..24_010, 1));
    job.rank(1, 29_000, |rank| _ = rank.receive(21_000..24_020, 0));
    let (analysis, mut sent) = (job.open(), Vec::new());
    analysis.trace().transfers(|transfer| sent.push(seconds(transfer.sent)));
    assert_eq!((sent, waited(&analysis, json!({}))), (vec![0.024], 3000.0));
}

#[test]
fn one_straggler_is_named_through_a_pipeline_of_many_ranks() {
    let (job, length) = (Job::new(300), 100_000);
    for rank in 0..job.size {
        job.rank(rank, 3 * length, |own| {
            for at in [0, length, 2 * length] {
                let (solved, sent) = (at + if rank == 0 { 90_000 } else { 10_000 }, at + 90_000 + u64::from(rank));
                own.run(SOLVE, at..solved);
                (rank > 0).then(|| own.receive(solved..sent, rank - 1));
                (rank < 299).then(|| own.send(sent..sent + 1, rank + 1));
                own.barrier(sent + 1..at + length);
            }
        });
    }
    let analysis = job.open();
    assert!(waited(&analysis, json!({"rank": 299, "cause_rank": 0})) > 0.95 * waited(&analysis, json!({"rank": 299})));
    let [found] = &stragglers(&analysis)[..] else { panic!("{:?}", analysis.findings()) };
    assert_eq!((&*found.ranks.list(), &found.evidence["victims"]["count"]), ("0", &json!(299)));
}
