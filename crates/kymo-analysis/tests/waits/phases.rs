//! Blame in random jobs with phases, drifting core speeds, and waits that are shorter than the sampling period.

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use kymo_analysis::Selection;
use serde_json::json;

use crate::job::{Job, PERIOD_NS, cells, name};

const CALL: u64 = 2;
/// Phases change between epochs of 32 samples, so the samples of one epoch may stray over a boundary.
const STRAY_S: f64 = 8.0 * PERIOD_NS as f64 / 1e9;
/// A real sample delays its rank, so short waits are often for the very step that has one.
const SAMPLE_COST: u64 = 8;

struct Phase {
    length: u64,
    /// Each function that all ranks run in a step, and for how long.
    common: Vec<(u64, u64)>,
    /// The rank that does more, in which function, and how much.
    surplus: Option<(usize, u64, u64)>,
}

enum Action {
    Run(u64, Range<u64>),
    Send(Range<u64>),
    Receive(Range<u64>),
    Barrier(Range<u64>),
}

/// Functions may come back in later phases, and a surplus lies in one of its own or in one that all run.
fn random_phase(random: &mut Rng, ranks: usize, index: u64) -> Phase {
    let step = random.u64(40..300);
    let functions = random.choose_multiple(1..=4_u64, random.clone().usize(1..=2));
    let common = Vec::from_iter(functions.iter().map(|it| (0x100 * it + 1, step / functions.len() as u64)));
    let function = if random.u8(..3) == 0 { common[0].0 } else { 0x1001 + 0x100 * index };
    let surplus = (random.u8(..4) > 0).then(|| (random.usize(..ranks), function, step * random.u64(40..150) / 100));
    Phase { length: random.u64(500_000..1_500_000), common, surplus }
}

/// Each step ends in a barrier. In a chain, each rank first passes a message on to the next. Returns the phases' spans.
fn write(job: &Job, phases: &[Phase], is_chain: bool, random: &mut Rng) -> Vec<Range<u64>> {
    let ranks = job.size as usize;
    let (mut actions, mut spans, mut now) = (Vec::from_iter((0..ranks).map(|_| Vec::new())), Vec::new(), 0);
    let drifts = Vec::from_iter((0..ranks).map(|_| (random.f64() * 6.3, 2e5 + random.f64() * 1e6)));
    for phase in phases {
        let start = now;
        while now < start + phase.length {
            let mut done = vec![now; ranks];
            for rank in 0..ranks {
                let slowness = 1.0 + 0.04 * (drifts[rank].0 + now as f64 / drifts[rank].1).sin();
                let surplus = phase.surplus.filter(|it| it.0 == rank).map(|it| (it.1, it.2));
                for (function, usual) in phase.common.iter().copied().chain(surplus) {
                    let (from, length) = (done[rank], usual as f64 * slowness * (0.97 + 0.06 * random.f64()));
                    let has_sample = from * 1000 / PERIOD_NS < (from + length as u64) * 1000 / PERIOD_NS;
                    done[rank] += length as u64 + u64::from(has_sample) * SAMPLE_COST;
                    actions[rank].push(Action::Run(function, from..done[rank]));
                }
                if is_chain && rank > 0 {
                    let received = done[rank].max(done[rank - 1]) + CALL;
                    actions[rank].push(Action::Receive(std::mem::replace(&mut done[rank], received)..received));
                }
                if is_chain && rank + 1 < ranks {
                    actions[rank].push(Action::Send(done[rank]..done[rank] + 1));
                    done[rank] += 1;
                }
            }
            now = done.iter().max().unwrap() + CALL;
            (0..ranks).for_each(|rank| actions[rank].push(Action::Barrier(done[rank]..now)));
        }
        spans.push(start..now);
    }
    for (rank, actions) in (0..).zip(actions) {
        job.rank(rank, now, |own| {
            for action in actions {
                match action {
                    Action::Run(function, span) => own.run(function, span),
                    Action::Send(span) => own.send(span, rank + 1),
                    Action::Receive(span) => own.receive(span, rank - 1),
                    Action::Barrier(span) => own.barrier(span),
                };
            }
        });
    }
    spans
}

/// Seconds by the rank and the function that are blamed.
type Blame = BTreeMap<(Option<u64>, String), f64>;

fn blame(job: &Job, span: Option<&Range<u64>>) -> Blame {
    let (from_s, to_s) = span.map(|span| (span.start as f64 / 1e6, span.end as f64 / 1e6)).unzip();
    let analysis = job.select(Selection { from_s, to_s, ..Selection::default() });
    let [ranks, functions, seconds] =
        ["cause_rank", "cause_function", "wait_s"].map(|it| cells(&analysis, "waits", json!({}), it));
    let mut blame = Blame::new();
    for ((rank, function), seconds) in ranks.iter().zip(functions).zip(seconds) {
        *blame.entry((rank.as_u64(), function.as_str().unwrap_or_default().into())).or_default() +=
            seconds.as_f64().unwrap();
    }
    blame
}

#[test]
fn blame_stays_in_its_phase_and_the_parts_of_any_split_add_up_to_the_whole() {
    // In 25, the straggler's role moves along a chain whose other ranks notice no change.
    for seed in (0..10).chain([25]) {
        let mut random = Rng::with_seed(seed);
        let job = Job::new(random.u32(2..=4));
        let phases =
            Vec::from_iter((0..random.u64(2..=4)).map(|index| random_phase(&mut random, job.size as usize, index)));
        let spans = write(&job, &phases, seed % 2 == 1, &mut random);
        let (whole, end) = (blame(&job, None), spans.last().unwrap().end);

        let mut by_phase = Vec::new();
        for (phase, span) in phases.iter().zip(&spans) {
            let part = blame(&job, Some(span));
            let all_s: f64 = part.values().sum();
            let runs = |function: &str| {
                phase.common.iter().map(|it| it.0).chain(phase.surplus.map(|it| it.1)).any(|it| name(it) == function)
            };
            let elsewhere = part.iter().filter(|((_, function), _)| function.starts_with("[app") && !runs(function));
            let elsewhere_s: f64 = elsewhere.map(|(_, seconds)| seconds).sum();
            assert!(
                elsewhere_s <= (0.1 * all_s).max(STRAY_S),
                "seed {seed}: {span:?} is blamed on other phases' work: {part:?}"
            );
            if let Some((rank, function, _)) = phase.surplus {
                let guilty_s = part.get(&(Some(rank as u64), name(function))).copied().unwrap_or(0.0);
                assert!(guilty_s >= 0.6 * all_s, "seed {seed}: {span:?} misses {}: {part:?}", name(function));
            }
            by_phase.push(part);
        }

        let mut cuts = Vec::from_iter((0..random.usize(1..8)).map(|_| random.u64(1..end)).chain([0, end + 1]));
        cuts.sort_unstable();
        let at_random = Vec::from_iter(cuts.windows(2).map(|cut| blame(&job, Some(&(cut[0]..cut[1])))));
        let all_s: f64 = whole.values().sum();
        for parts in [by_phase, at_random] {
            let mut excess = whole.clone();
            for (cause, seconds) in parts.into_iter().flatten() {
                *excess.entry(cause).or_default() -= seconds;
            }
            let moved_s = excess.values().map(|seconds| seconds.abs()).sum::<f64>() / 2.0;
            assert!(moved_s <= 0.1 * all_s, "seed {seed}: {excess:?} of {whole:?}");
            for (cause, &seconds) in whole.iter().filter(|(_, seconds)| **seconds >= 0.1 * all_s) {
                assert!(
                    excess[cause].abs() <= 0.1 * seconds,
                    "seed {seed}: {cause:?} is off by {} of {seconds}",
                    excess[cause]
                );
            }
        }
    }
}
