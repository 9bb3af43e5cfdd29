//! What a process of several threads saves.
//!
//! Since its threads were last in step, the busiest thread or lock has decided how long that took. So the process saves
//! what that one does, and while that one idled, what the work on the leader's path does. But this helps only until another
//! takes over: each has room for its idle time and for what it saves itself, and the least room is all that can be gained.

use std::collections::BTreeMap;

use kymo_format::chunk::MetricId;
use kymo_format::situation::LockId;
use kymo_job::{Process, ThreadNumber, Time};

use super::effects::{Effects, Plan};
use super::savings::{Savings, chance_ns};
use crate::activity::Activity;
use crate::samples::{Awaited, Sample, SideBySide, ThreadSample};

/// A thread that goes on to work, or to another wait, after waiting for this many periods shows that the threads are in step.
const LEAST_WAIT_PERIODS: Time = 4;
/// A thread with no sample for so long may have ended. If it has not, it begins anew with its next.
const FORGOTTEN_PERIODS: Time = 64;
const MOST_LOCKS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Resource {
    Thread(ThreadNumber),
    Lock(LockId),
}

/// One resource's use since the threads were last in step.
struct Use {
    /// Of its work alone.
    work: Savings,
    /// Its samples on the path.
    on_path: Savings,
    /// How often it went from work to idleness, or back.
    turns: u32,
    /// By lane: its time at locks that the lane removes.
    locking_ns: Vec<f64>,
    is_in_teams: bool,
    last_seen: Time,
    last_worked: Time,
    /// For other threads, since then.
    wait: Option<Wait>,
}

#[derive(Clone, Copy)]
struct Wait {
    /// The program's line, if the stack has any.
    place: Option<Activity>,
    since: Time,
}

pub struct Takeover<'a> {
    process: &'a Process,
    leader: ThreadNumber,
    workers: SideBySide<'a>,
    uses: BTreeMap<Resource, Use>,
    /// The path since the threads were last in step, in teams and outside them.
    in_teams: Savings,
    serial: Savings,
    /// By lane: what has been saved of it so far.
    granted_ns: Vec<f64>,
    removes_locks: Vec<bool>,
    period_ns: Time,
    shares: Vec<f32>,
}

impl<'a> Takeover<'a> {
    pub fn new(workers: SideBySide<'a>, process: &'a Process, leader: ThreadNumber, plan: &Plan) -> Self {
        let lanes = plan.lanes();
        Self {
            process,
            leader,
            workers,
            uses: BTreeMap::new(),
            in_teams: Savings::new(lanes),
            serial: Savings::new(lanes),
            granted_ns: vec![0.0; lanes],
            removes_locks: (0..lanes).map(|lane| plan.removes_locks(lane)).collect(),
            period_ns: 1,
            shares: vec![0.0; lanes],
        }
    }

    /// Takes the workers' samples until `end`, and leaves out those before `start`.
    pub fn read_workers(&mut self, plan: &Plan, effects: &Effects, (start, end): (Time, Time), spread_ns: &mut [f64]) {
        while let Some((thread, own)) = self.workers.next_before(end) {
            if own.sample.time >= start {
                self.add_own(plan, effects, thread, &own, spread_ns);
            }
        }
    }

    fn add_own(
        &mut self,
        plan: &Plan,
        effects: &Effects,
        thread: ThreadNumber,
        own: &ThreadSample,
        spread: &mut [f64],
    ) {
        let (sample, resource) = (&own.sample, Resource::Thread(thread));
        let is_work = sample.activity.is_work() && !sample.setting.is_waiting;
        if !own.is_asleep {
            self.period_ns = sample.weight_ns.max(1);
        }
        let least_wait_ns = LEAST_WAIT_PERIODS * self.period_ns;
        let is_locking = sample.setting.is_in_lock_call || matches!(own.awaited, Awaited::HolderOf(_));
        let place = own.has_own_line.then(|| sample.activity.line_alone());
        let wait = (!is_locking && own.awaited != Awaited::Nobody).then_some(Wait { place, since: own.start() });
        let goes_on = |last: Wait| is_work || wait.is_some_and(|wait| wait.place != last.place);
        let is_released =
            |it: &Use| it.wait.is_some_and(|last| goes_on(last) && own.start() - last.since >= least_wait_ns);
        if self.uses.get(&resource).is_none_or(is_released) {
            self.begin_in_step(own.start());
        }
        let lanes = plan.lanes();
        let user = self.uses.entry(resource).or_insert_with(|| Use::new(lanes, own.start()));
        user.last_seen = sample.time;
        user.is_in_teams |= sample.setting.is_in_team;
        let unlocked = || plan.unlocked_lanes(effects, sample).filter(|_| is_locking);
        let weight_ns =
            sample.weight_ns as f64 * if own.is_asleep && is_locking { sleep_scale(self.process, thread) } else { 1.0 };
        unlocked().for_each(|lane| user.locking_ns[lane] += weight_ns);
        if !is_work {
            user.wait = match user.wait {
                Some(last) if !goes_on(last) => Some(last),
                Some(_) => wait,
                // The start of a sleep may be in no sample.
                None => wait.map(|wait| Wait { since: wait.since.min(user.last_worked), ..wait }),
            };
            return;
        }
        plan.savings(effects, sample, &mut self.shares, Some(spread));
        unlocked().for_each(|lane| self.shares[lane] = 1.0);
        user.add(sample, &self.shares, user.is_in_teams == sample.setting.is_in_team);
        let (lock, is_in_teams) = (Resource::Lock(own.held_lock), user.is_in_teams);
        let has_room = || self.uses.range(Resource::Lock(LockId::NONE)..).count() < MOST_LOCKS;
        if own.held_lock.is_some() && own.surely_holds && (self.uses.contains_key(&lock) || has_room()) {
            let held = self.uses.entry(lock).or_insert_with(|| Use::new(lanes, own.start()));
            (held.is_in_teams, held.last_seen) = (is_in_teams, sample.time);
            held.add(sample, &self.shares, true);
        }
    }

    fn begin_in_step(&mut self, now: Time) {
        self.uses.retain(|_, it| now - it.last_seen < FORGOTTEN_PERIODS * self.period_ns);
        for it in self.uses.values_mut() {
            it.work.clear();
            it.on_path.clear();
            it.locking_ns.fill(0.0);
            (it.turns, it.last_worked, it.wait) = (0, it.last_worked.max(now - self.period_ns), None);
        }
        self.in_teams.clear();
        self.serial.clear();
        self.granted_ns.fill(0.0);
    }

    /// Takes the path's next sample, with what each lane saves of it. Lowers `shares` to what the process saves.
    pub fn limit(&mut self, sample: &Sample, shares: &mut [f32]) {
        if sample.activity == Activity::Kymo || sample.weight_ns == 0 {
            return;
        }
        if sample.setting.is_in_team { &mut self.in_teams } else { &mut self.serial }.add(sample.weight_ns, shares);
        let user = self.uses.get_mut(&Resource::Thread(sample.activity.thread(self.leader)));
        if let Some(user) = user.filter(|it| it.is_in_teams == sample.setting.is_in_team && !sample.setting.is_waiting)
        {
            user.on_path.add(sample.weight_ns, shares);
        }
        let busiest = self.busiest();
        for (lane, share) in shares.iter_mut().enumerate().skip(1) {
            let saved_ns = self.saved_ns(lane, busiest.and_then(|it| self.uses.get(&it)));
            let more_ns = saved_ns - std::mem::replace(&mut self.granted_ns[lane], saved_ns);
            *share = (more_ns / sample.weight_ns as f64) as f32;
        }
    }

    /// The part of the path that the threads share: in teams if there is any, else all.
    fn shared(&self) -> (&Savings, bool) {
        if self.in_teams.samples > 0 { (&self.in_teams, true) } else { (&self.serial, false) }
    }

    /// The leader, unless another has worked more.
    fn busiest(&self) -> Option<Resource> {
        let (shared, is_in_teams) = self.shared();
        let busy_ns = |(&resource, it): (&Resource, &Use)| {
            let head_start_ns = if resource == Resource::Thread(self.leader) { self.period_ns as f64 } else { 0.0 };
            (resource, it.work.weight_ns.min(shared.weight_ns) + head_start_ns)
        };
        let sharers = self.uses.iter().filter(|(_, it)| it.is_in_teams == is_in_teams && it.work.samples > 0);
        sharers.map(busy_ns).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(resource, _)| resource)
    }

    /// Since the threads were last in step.
    fn saved_ns(&self, lane: usize, busiest: Option<&Use>) -> f64 {
        let (Self { in_teams, serial, .. }, period_ns) = (self, self.period_ns as f64);
        let (mut path_ns, (shared, _)) = (in_teams.saved_ns(lane) + serial.saved_ns(lane), self.shared());
        if self.removes_locks[lane] {
            path_ns += self.locking_ns(lane);
        } else if let Some(Use { work, on_path, .. }) = busiest {
            let (busy_ns, others_ns) = (work.weight_ns.min(shared.weight_ns), shared.weight_ns - on_path.weight_ns);
            let of_others = (shared.saved_ns(lane) - on_path.saved_ns(lane)) / others_ns.max(period_ns);
            let of_busiest_ns = busy_ns * work.saved_ns(lane) / work.weight_ns.max(1.0);
            path_ns += of_busiest_ns + (shared.weight_ns - busy_ns) * of_others - shared.saved_ns(lane);
        }
        let mut saved_ns = path_ns;
        for (resource, it) in &self.uses {
            if self.removes_locks[lane] && matches!(resource, Resource::Lock(_)) {
                continue;
            }
            // A team's threads idle between its regions, and gain no room in them by that.
            let (had_ns, between_ns) = match it.is_in_teams {
                true => (in_teams.weight_ns, serial.saved_ns(lane)),
                false => (in_teams.weight_ns + serial.weight_ns, 0.0),
            };
            let room_ns = (had_ns - it.work.weight_ns).max(0.0) + it.work.saved_ns(lane) + between_ns;
            let room_ns = if self.removes_locks[lane] { room_ns.max(it.locking_ns[lane]) } else { room_ns };
            let variation = in_teams.variation(lane) + serial.variation(lane) + it.work.variation(lane);
            if room_ns < saved_ns && room_ns + chance_ns(variation + it.turns as f32, period_ns) < path_ns {
                saved_ns = room_ns;
            }
        }
        saved_ns
    }

    /// What the removed locks cost the threads: their mean, or the most of one if that is more beyond chance.
    fn locking_ns(&self, lane: usize) -> f64 {
        let at_locks = self.uses.values().filter(|it| it.locking_ns[lane] > 0.0);
        let sum_ns: f64 = at_locks.clone().map(|it| it.locking_ns[lane]).sum();
        let surely = |it: &Use| it.locking_ns[lane] - chance_ns(it.turns as f32, self.period_ns as f64);
        at_locks.clone().map(surely).fold(sum_ns / at_locks.count().max(1) as f64, f64::max)
    }
}

/// The sleeps at a busy lock are brief, and the samples miss many. The kernel knows how long the thread slept in all.
fn sleep_scale(process: &Process, thread: ThreadNumber) -> f64 {
    let recorded = &process.recorded;
    let sampled_s = recorded.samples.of_thread(MetricId::BLOCKED, thread).map_or(0.0, |totals| totals.sampled_s());
    let Some(usage) = recorded.threads.get(&thread).filter(|_| sampled_s > 0.0 && recorded.pauses.spans.is_empty())
    else {
        return 1.0;
    };
    let life_s = recorded.timeline.duration_s(usage.last_tick.saturating_sub(usage.first_tick));
    ((life_s - usage.cpu_ns as f64 / 1e9 - usage.preempted_ns as f64 / 1e9) / sampled_s).max(1.0)
}

impl Use {
    fn new(lanes: usize, now: Time) -> Self {
        let (work, locking_ns) = (Savings::new(lanes), vec![0.0; lanes]);
        Self {
            on_path: work.clone(),
            work,
            turns: 0,
            locking_ns,
            is_in_teams: false,
            last_seen: now,
            last_worked: now,
            wait: None,
        }
    }

    fn add(&mut self, sample: &Sample, shares: &[f32], is_counted: bool) {
        if is_counted {
            let has_idled = sample.time - self.last_worked > sample.weight_ns + sample.weight_ns / 2;
            self.turns = self.turns.saturating_add(2 * u32::from(has_idled));
            self.work.add(sample.weight_ns, shares);
        }
        (self.last_worked, self.wait) = (sample.time, None);
    }
}
