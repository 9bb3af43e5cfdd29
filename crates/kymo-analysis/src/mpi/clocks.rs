//! Tightens the alignment of a world's hosts until nothing is received before it was sent.
//!
//! Every message bounds the difference between two clocks, and so does every barrier. Hosts whose clocks break no
//! bound keep them. Otherwise each gets an offset and a drift, and then whatever bends it takes to keep every bound.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use indexmap::IndexSet;
use kymo_format::mpi::{Event, Pattern};
use rustc_hash::FxHashMap;

use super::clock_fit::{Bound, Bounds, SPANS, bend, fit_lines};
use super::identities::{Identities, MessageKey};
use super::sites::Manner;
use super::steps::{Form, Step, Steps};
use super::time::{Clock, Correction, Time};
use super::worlds::World;
use crate::Analysis;

/// Ends that are still unmatched among so many have lost their partners.
const MOST_UNMATCHED: usize = 1 << 20;

/// One for each member.
pub fn corrections(analysis: &Analysis, world: &World) -> Vec<Correction> {
    let mut hosts = IndexSet::new();
    let host_of: Vec<usize> = world.members.iter().map(|it| hosts.insert_full(&it.recorded.identity.host).0).collect();
    let mut by_host = vec![Correction::default(); hosts.len()];
    if hosts.len() > 1 {
        // `MPI_Init` returns at much the same moment everywhere, which is enough to read the lanes in step.
        let (mut inits, mut length_ns) = (vec![0; hosts.len()], SPANS as f64);
        for (process, &host) in world.members.iter().zip(&host_of) {
            let span = Clock::new(process, &by_host[host]).mpi_span();
            (inits[host], length_ns) = (span.start, length_ns.max((span.end - span.start) as f64));
        }
        let spacing_ns = length_ns / SPANS as f64;
        let survey = Survey { analysis, world, host_of: &host_of, spacing_ns };
        let bounds = survey.run(&by_host, &inits);
        if bounds.values().flatten().flatten().any(|bound| bound.slack_ns < 0.0) {
            let lines = fit_lines(&bounds, hosts.len(), length_ns);
            for ((correction, line), &init) in by_host.iter_mut().zip(lines).zip(&inits) {
                let knots_ns = (0..=SPANS).map(|knot| line.at(knot as f64 * spacing_ns)).collect();
                *correction = Correction { first_ns: init as f64, spacing_ns, knots_ns };
            }
            let inits: Vec<Time> = inits.iter().zip(&by_host).map(|(init, it)| init + it.knots_ns[0] as Time).collect();
            bend(&survey.run(&by_host, &inits), &mut by_host);
        }
    }
    host_of.into_iter().map(|host| by_host[host].clone()).collect()
}

struct Survey<'a> {
    analysis: &'a Analysis,
    world: &'a World<'a>,
    /// For each member.
    host_of: &'a [usize],
    spacing_ns: f64,
}

#[derive(Clone, Copy)]
struct Visit {
    host: usize,
    entered: Time,
    exited: Time,
}

impl Survey<'_> {
    /// The tightest bound between each two hosts in each span of the run. `corrections` and `inits` are by host.
    fn run(&self, corrections: &[Correction], inits: &[Time]) -> Bounds {
        let mut lanes = Vec::new();
        for (member, process) in self.world.members.iter().enumerate() {
            let steps = Steps::of(process, &corrections[self.host_of[member]], &self.analysis.mpi.sites);
            lanes.extend(steps.map(|steps| (member, steps)));
        }
        let mut identities = Identities::new(self.analysis, self.world);
        let mut due: BinaryHeap<_> = (0..lanes.len()).map(|lane| Reverse((Time::MIN, lane))).collect();
        let mut messages: FxHashMap<MessageKey, Visit> = FxHashMap::default();
        let mut barriers: FxHashMap<(u32, u64), (Visit, usize)> = FxHashMap::default();
        let (mut bounds, mut deeds) = (BTreeMap::new(), Vec::new());
        let mut precedes = |from: Visit, to: Visit| {
            if from.host != to.host {
                let at_ns = (from.entered - inits[from.host]) as f64;
                let bound = Bound { at_ns, slack_ns: (to.exited - from.entered) as f64 };
                let spans = bounds.entry((from.host, to.host)).or_insert([None::<Bound>; SPANS]);
                let kept = &mut spans[((at_ns / self.spacing_ns) as usize).min(SPANS - 1)];
                *kept = kept.filter(|kept| kept.slack_ns <= bound.slack_ns).or(Some(bound));
            }
        };
        while let Some(Reverse((_, lane))) = due.pop() {
            let (member, ref mut steps) = lanes[lane];
            let Some(step) = steps.next(&mut deeds) else { continue };
            let here = Visit { host: self.host_of[member], entered: step.entered, exited: step.exited };
            due.push(Reverse((step.exited - inits[here.host], lane)));
            for deed in &deeds {
                let (key, is_send) = match deed {
                    Event::Sent { message, .. } => (identities.sent(member, message, || steps.entered_tick), true),
                    Event::Received { message, .. } => (identities.received(member, message), false),
                    Event::Collective { collective, is_blocking: true }
                        if collective.pattern == Pattern::AllToAll && holds_everyone(&step, &deeds) =>
                    {
                        let Some(membership) = identities.membership(member, collective.communicator) else { continue };
                        let communicator = identities.communicator(membership);
                        if communicator.remote.is_empty() {
                            let key = (membership.communicator, collective.ordinal);
                            let (first, seen) = barriers.entry(key).or_insert((here, 0));
                            precedes(*first, here);
                            precedes(here, *first);
                            *seen += 1;
                            if *seen == communicator.members.len() {
                                barriers.remove(&key);
                            }
                        }
                        continue;
                    }
                    _ => continue,
                };
                let Some(key) = key else { continue };
                match messages.remove(&key) {
                    Some(receive) if is_send => precedes(here, receive),
                    Some(send) => precedes(send, here),
                    None => _ = messages.insert(key, here),
                }
            }
            if messages.len() + barriers.len() > MOST_UNMATCHED {
                messages.clear();
                barriers.clear();
            }
        }
        bounds
    }
}

fn holds_everyone(step: &Step, deeds: &[Event]) -> bool {
    let moves_data = || deeds.iter().any(|deed| matches!(deed, Event::Collected { bytes: 1.. }));
    step.form == Form::Call && (step.manner == Manner::Barrier || step.manner == Manner::Exchange && moves_data())
}
