//! Follows the matched calls, and has both sides of each wait testify to what they did before it.
//!
//! Each round takes three steps, with mail between them: lanes learn who waited for them, follow their own calls, and
//! testify to what others waited for.

use std::ops::Range;

use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use super::account::{Account, AccountKey, Doing, LaneReport, Testimony};
use super::history::Room;
use super::in_step::InStep;
use super::track::{self, GRAIN_NS, Track};
use crate::Graph;
use crate::activity::{Activities, Activity};
use crate::matching::{Lane, Matcher, Outcome, Shard, Wait};
use crate::roster::{Inbox, Outbox, Roster};
use crate::unsampled::Unsampled;
use kymo_job::mpi::Step;
use kymo_job::mpi::{Manner, SiteId};
use kymo_job::{Clock, Time};

/// The older part of the histories of all lanes together, and of one.
const MOST_ENTRIES: usize = 1 << 17;
const ENTRIES_IN_LANE: Range<usize> = 128..2048;
/// Past this, a lane opens an account only for a wait that is notable among its own.
const FREE_ACCOUNTS: usize = 1 << 14;
const LEAST_FREE_IN_LANE: usize = 32;
const NOTABLE_WAIT_SHARE: Time = 50;

pub type Accounts = IndexMap<AccountKey, Account, FxBuildHasher>;

/// An account, by its lane and its index there.
type AccountId = (u32, u32);

/// Tells a lane until when another waited for it.
#[derive(Serialize, Deserialize)]
struct Awaited {
    lane: u32,
    by: u32,
    until: Time,
}

/// Asks a late lane what it did.
#[derive(Serialize, Deserialize)]
struct Summons {
    lane: u32,
    account: AccountId,
    span: Range<Time>,
    weight: f64,
}

struct Witness<'a> {
    track: Track<'a>,
    in_step: InStep<'a>,
    /// Whether a call that tells of no message may have had some.
    has_unfollowed_calls: bool,
    accounts: Accounts,
    waited_ns: Time,
    /// For others' accounts.
    testimonies: FxHashMap<AccountId, Testimony>,
}

/// One shard's.
struct Witnesses<'a> {
    first_lane: u32,
    all: Vec<Witness<'a>>,
}

impl<'a> Witnesses<'a> {
    fn of(&mut self, lane: u32) -> &mut Witness<'a> {
        &mut self.all[(lane - self.first_lane) as usize]
    }
}

/// What holds for all lanes.
struct Inquiry<'a> {
    roster: &'a Roster<'a>,
    /// By lane: when it could first call MPI.
    starts: Vec<Time>,
    free_accounts: usize,
}

pub struct Evidence<'a> {
    graph: &'a Graph<'a>,
    inquiry: Inquiry<'a>,
    shards: Vec<Witnesses<'a>>,
}

impl<'a> Evidence<'a> {
    /// Shortens the matcher's rounds, so that the histories hold a round's samples exactly.
    pub fn new(graph: &'a Graph<'a>, activities: &'a Activities, matcher: &mut Matcher<'a>) -> Self {
        let (roster, lanes) = (matcher.roster, matcher.roster.owners.len().max(1));
        // A call may have work before it, a wait, and a rest.
        let for_a_round = 3 * matcher.pace.batch;
        let room = Room {
            for_the_past: (MOST_ENTRIES / lanes).clamp(ENTRIES_IN_LANE.start, ENTRIES_IN_LANE.end),
            for_a_round,
        };
        let periods_s = roster.world.members.iter().filter_map(|process| graph.job.period_s(process));
        if let Some(period_s) = periods_s.reduce(f64::min) {
            matcher.longest_round_ns = (period_s * 1e9) as Time * matcher.pace.batch as Time;
        }
        let place = |lane: u32| {
            let (process, thread) = (roster.process_of(lane), roster.owners[lane as usize].thread);
            (process, thread, Clock::new(process, &roster.corrections[roster.member_of(lane)]))
        };
        let witness = |(process, thread, clock)| Witness {
            track: Track::new(process, thread, clock, activities, room),
            in_step: InStep::default(),
            has_unfollowed_calls: graph.has_unfollowed_calls(process),
            accounts: Accounts::default(),
            waited_ns: 0,
            testimonies: FxHashMap::default(),
        };
        let shard =
            |lanes: Range<u32>| Witnesses { first_lane: lanes.start, all: lanes.map(place).map(witness).collect() };
        let shards = roster.own_shards().iter().map(|members| shard(roster.lanes_of(members))).collect();
        let start = |(process, thread, mut clock)| track::mpi_span(process, thread, &mut clock).start;
        let starts = (0..roster.owners.len() as u32).map(place).map(start).collect();
        let inquiry = Inquiry { roster, starts, free_accounts: (FREE_ACCOUNTS / lanes).max(LEAST_FREE_IN_LANE) };
        Self { graph, inquiry, shards }
    }

    pub fn add_round(&mut self, shards: &[Shard], horizon: Time) {
        let (inquiry, roster) = (&self.inquiry, self.inquiry.roster);
        let awaited = roster.deliver(shards.par_iter().map(|shard| inquiry.tell_the_late(shard)).collect());
        let follow = |((witnesses, shard), awaited)| inquiry.follow(witnesses, shard, awaited, horizon);
        let summonses = roster.deliver(self.shards.par_iter_mut().zip(shards).zip(awaited).map(follow).collect());
        self.shards.par_iter_mut().zip(summonses).for_each(|(witnesses, summonses)| {
            for Summons { lane, account, span, weight } in summonses.into_letters() {
                let Witness { track, testimonies, .. } = witnesses.of(lane);
                track.testify(span, weight, |doing| doing, testimonies.entry(account).or_default());
            }
        });
    }

    /// For each of this process's lanes.
    pub fn finish(mut self, matcher: Matcher) -> Vec<(LaneReport, Accounts)> {
        let roster = self.inquiry.roster;
        let hand_over = |(witnesses, shard): (&mut Witnesses, Shard)| {
            let mut outbox = roster.outbox();
            for (witness, lane) in witnesses.all.iter_mut().zip(shard.lanes) {
                for (site, waits) in &mut witness.track.report.sites {
                    waits.unknown_ns += lane.overlooked.get(site).unwrap_or(&0);
                }
                for (account, testimony) in std::mem::take(&mut witness.testimonies) {
                    roster.send(&mut outbox, roster.member_of(account.0), (account, testimony));
                }
            }
            outbox
        };
        let testimonies = roster.deliver(self.shards.par_iter_mut().zip(matcher.shards).map(hand_over).collect());
        let close = |(mut witnesses, testimonies): (Witnesses<'a>, Inbox<(AccountId, Testimony)>)| {
            for ((lane, index), testimony) in testimonies.into_letters() {
                witnesses.of(lane).accounts[index as usize].late = testimony;
            }
            witnesses.all.into_iter().map(|Witness { track: Track { mut report, .. }, accounts, .. }| {
                let process = &self.graph.job.processes[report.process];
                let period_s = self.graph.job.period_s(process).unwrap_or(0.0);
                report.unsampled = Unsampled::estimate(process, report.thread, &report.times, period_s);
                (report, accounts)
            })
        };
        self.shards.into_par_iter().zip(testimonies).flat_map_iter(close).collect()
    }
}

impl<'a> Inquiry<'a> {
    /// Those who met all know it already.
    fn tell_the_late(&self, shard: &Shard) -> Outbox<Awaited> {
        let mut outbox = self.roster.outbox();
        for own in &shard.lanes {
            for (_, _, Wait { late, until, .. }) in own.waits().filter(|(_, outcome, _)| outcome.met.is_none()) {
                let awaited = Awaited { lane: late.lane, by: own.number, until };
                self.roster.send(&mut outbox, self.roster.member_of(late.lane), awaited);
            }
        }
        outbox
    }

    #[inline(never)]
    fn follow(
        &self,
        witnesses: &mut Witnesses<'a>,
        shard: &Shard,
        awaited: Inbox<Awaited>,
        horizon: Time,
    ) -> Outbox<Summons> {
        awaited.into_letters().for_each(|it| witnesses.of(it.lane).in_step.was_awaited(it.by, it.until));
        let mut outbox = self.roster.outbox();
        for (witness, lane) in witnesses.all.iter_mut().zip(&shard.lanes) {
            witness.track.begin_round();
            for (step, outcome) in lane.calls() {
                witness.track.advance(step.entered, Doing::Work);
                if outcome.is_some() || step.manner != Manner::Local {
                    self.add_outcome(witness, lane, step, outcome.unwrap_or(&Outcome::default()), &mut outbox);
                }
                if step.is_all_mpi() {
                    witness.track.advance(step.exited, Doing::Known(Activity::Call(step.site)));
                }
            }
            let next_entered = lane.next_entered();
            next_entered.inspect(|&next| witness.track.advance(next.min(horizon), Doing::Work));
            witness.in_step.catch_up(next_entered.unwrap_or(horizon));
        }
        outbox
    }

    #[inline]
    fn add_outcome(
        &self,
        witness: &mut Witness<'a>,
        lane: &Lane,
        step: &Step,
        outcome: &Outcome,
        outbox: &mut Outbox<Summons>,
    ) {
        let until = outcome.wait.map_or(step.entered, |wait| wait.until);
        let (track, lacks_partner) =
            (&mut witness.track, outcome.lacks_partner || !outcome.has_needs && witness.has_unfollowed_calls);
        let waited_ns = step.in_mpi(track.selected_ns(step.entered..until));
        if step.manner != Manner::Local && step.entered < track.selected.end && track.selected.start <= step.exited {
            let unknown_ns = if lacks_partner { step.in_mpi(track.selected_ns(until..step.exited)) } else { 0 };
            let site = track.report.sites.entry(step.site).or_default();
            site.waited_ns += waited_ns;
            site.unknown_ns += unknown_ns;
            site.is_known |= !lacks_partner;
        }
        if let Some(wait) = outcome.wait {
            let since = self.last_in_step(witness, lane.number, step, outcome, wait);
            let (account, weight) = witness.charge(step, wait, since, waited_ns, self.free_accounts);
            if let Some(weight) = weight {
                let summons =
                    Summons { lane: wait.late.lane, account: (lane.number, account), span: since..until, weight };
                self.roster.send(outbox, self.roster.member_of(summons.lane), summons);
            }
            if step.is_all_mpi() {
                witness.track.advance(until, Doing::Waiting(account));
            }
        }
        if let Some((communicator, time)) = outcome.met {
            witness.in_step.meet(self.roster.process_of(lane.number), communicator, time);
        }
    }

    /// When the waiting lane and the late one were last in step, before this wait.
    #[inline]
    fn last_in_step(&self, witness: &mut Witness, lane: u32, step: &Step, outcome: &Outcome, wait: Wait) -> Time {
        let (world, late, in_step) = (self.roster.world, wait.late.lane, &mut witness.in_step);
        in_step.catch_up(step.entered);
        let last =
            in_step.last_with(late, world.rank(self.roster.member_of(late)), world.size, outcome.met.map(|it| it.0));
        if outcome.met.is_none() {
            in_step.pair(late, wait.until);
        }
        last.unwrap_or_else(|| self.starts[lane as usize].max(self.starts[late as usize])).min(step.entered)
    }
}

impl Witness<'_> {
    /// Returns the wait's account and, if the wait is one to look into, for how many like it that stands.
    #[inline]
    fn charge(
        &mut self,
        step: &Step,
        wait: Wait,
        since: Time,
        selected_ns: Time,
        free_accounts: usize,
    ) -> (u32, Option<f64>) {
        let (length_ns, built_up_ns) = (wait.until - step.entered, wait.until - since);
        let steepness = u8::from(length_ns >= built_up_ns / 32) + u8::from(length_ns >= built_up_ns / 4);
        let (late, is_selected) = (Some(wait.late.lane), selected_ns > 0);
        let mut key = AccountKey { site: step.site, kind: wait.kind, late, is_selected, steepness };
        self.waited_ns += length_ns;
        let index = self.accounts.get_index_of(&key).unwrap_or_else(|| {
            if self.accounts.len() >= free_accounts && length_ns < self.waited_ns / NOTABLE_WAIT_SHARE {
                (key.late, key.steepness) = (None, 0);
            }
            let entry = self.accounts.entry(key);
            let index = entry.index();
            entry.or_default();
            index
        });

        let account = &mut self.accounts[index];
        account.waited_ns += selected_ns;
        account.unexamined_ns += length_ns;
        let is_due = account.unexamined_ns >= GRAIN_NS || built_up_ns >= 8 * GRAIN_NS || account.examined_ns == 0.0;
        let weight = (is_due && length_ns > 0 && key.late.is_some()).then(|| {
            let explained_ns = std::mem::take(&mut account.unexamined_ns) as f64;
            account.explained_ns += explained_ns;
            account.examined_ns += length_ns as f64;
            explained_ns / length_ns as f64
        });
        // Only the late lane is blamed, so of the waiting one's calls and waits only the sums matter.
        let listed_as = |doing| match doing {
            Doing::Known(Activity::Call(_)) => Doing::Known(Activity::Call(SiteId::UNKNOWN)),
            Doing::Waiting(_) => Doing::Waiting(0),
            _ => doing,
        };
        weight.inspect(|&weight| self.track.testify(since..step.entered, weight, listed_as, &mut account.own));
        (index as u32, weight)
    }
}
