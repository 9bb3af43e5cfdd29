//! Walks the points of all threads forwards, and keeps by how much each is ahead of the measured run, in every lane.
//!
//! A saving adds to a thread's lead. At a wait it may add the time that it waited, but it cannot get further ahead than
//! any edge allows. A thread's points are walked until one needs a partner that is not that far yet, and then the partner's
//! are. So the work grows with the points, however long the chains of waits.

use kymo_job::{FAR, Time};
use rustc_hash::FxHashMap;

use super::points::{Edge, PointKind, Points, Source};
use super::scenario::Scenario;
use crate::graph::{Key, ThreadIndex};

/// Points that are kept from earlier rounds: of all threads together, and of one.
const KEPT_POINTS: usize = 1 << 16;
const KEPT_IN_THREAD: std::ops::Range<usize> = 4..2048;
/// The collectives that are kept. Past twice as many, the older half are forgotten.
const KEPT_COLLECTIVES: usize = 1 << 15;
/// What an edge allows once a scenario has dropped it.
const UNLIMITED_NS: f64 = 1e24;

struct Thread {
    /// Ascending. The first is before all others.
    times: Vec<Time>,
    /// For each of them, by lane. While a wait is being settled, one more row follows.
    leads_ns: Vec<f64>,
    /// Earlier points than this have been thinned out.
    whole_from: Time,
    /// Its points that are yet to be walked: their shard, their indices, and the time of the first.
    shard: u32,
    next: u32,
    end: u32,
    next_time: Time,
    /// How many of that point's edges have been applied.
    edges_done: u32,
    is_being_walked: bool,
}

struct Collective {
    /// The arrivals that are yet to be looked up.
    arrivals: Vec<(ThreadIndex, Time)>,
    /// By lane: the latest replayed arrival of the others, less `base`.
    latest_ns: Vec<f64>,
    base: Time,
}

pub struct Leads {
    lanes: usize,
    threads: Vec<Thread>,
    kept: usize,
    /// The newer ones, and the older.
    collectives: [FxHashMap<Key, Collective>; 2],
    /// By lane: what each hop of a message adds to the lead that its edge allows, and the same for a stall.
    of_hop_ns: Vec<f64>,
    of_stall_ns: Vec<f64>,
    partner_ns: Vec<f64>,
}

impl Leads {
    pub fn new(threads: usize, scenarios: &[Scenario]) -> Self {
        let lanes = scenarios.len() + 1;
        let by_lane = |of: fn(&Scenario) -> f64| [0.0].into_iter().chain(scenarios.iter().map(of)).collect();
        let thread = |_| Thread {
            times: vec![-FAR],
            leads_ns: vec![0.0; lanes],
            whole_from: -FAR,
            shard: 0,
            next: 0,
            end: 0,
            next_time: Time::MAX,
            edges_done: 0,
            is_being_walked: false,
        };
        Self {
            lanes,
            threads: (0..threads).map(thread).collect(),
            kept: (KEPT_POINTS / threads.max(1)).clamp(KEPT_IN_THREAD.start, KEPT_IN_THREAD.end),
            collectives: <_>::default(),
            of_hop_ns: by_lane(|it| if it.has_no_waits { UNLIMITED_NS } else { -it.latency_ns }),
            of_stall_ns: by_lane(|it| if it.has_no_waits || it.has_progress { UNLIMITED_NS } else { 0.0 }),
            partner_ns: vec![0.0; lanes],
        }
    }

    /// By lane, after its last point.
    pub fn of(&self, thread: ThreadIndex) -> &[f64] {
        let leads_ns = &self.threads[thread.index()].leads_ns;
        &leads_ns[leads_ns.len() - self.lanes..]
    }

    /// Takes the points of all shards in one round.
    pub fn walk(&mut self, shards: &[Points]) {
        if self.collectives[0].len() >= KEPT_COLLECTIVES {
            self.collectives[1] = std::mem::take(&mut self.collectives[0]);
        }
        let mut met = Vec::new();
        for (shard, points) in (0..).zip(shards) {
            let mut next = 0;
            for &(thread, end) in &points.threads {
                let it = &mut self.threads[thread.index()];
                it.thin_out(self.kept, self.lanes);
                it.times.reserve_exact((end - next) as usize);
                it.leads_ns.reserve_exact((end - next) as usize * self.lanes);
                (it.shard, it.next, it.end, it.next_time) = (shard, next, end, points.points[next as usize].time);
                next = end;
            }
            for &(instance, thread, time) in &points.arrivals {
                let [newer, older] = &mut self.collectives;
                let new = || Collective { arrivals: Vec::new(), latest_ns: vec![f64::MIN; self.lanes], base: time };
                let collective = newer.entry(instance).or_insert_with(|| older.remove(&instance).unwrap_or_else(new));
                met.extend(collective.arrivals.is_empty().then_some(instance));
                collective.arrivals.push((thread, time));
            }
        }
        let mut stack = Vec::new();
        for &(thread, _) in shards.iter().flat_map(|points| &points.threads) {
            stack.push((thread, Time::MAX - 1));
            while let Some(&(thread, until)) = stack.last() {
                self.threads[thread.index()].is_being_walked = true;
                match self.walk_thread(shards, thread, until) {
                    Some(needed) => stack.push(needed),
                    None => {
                        self.threads[thread.index()].is_being_walked = false;
                        stack.pop();
                    }
                }
            }
        }
        // Members that come in later rounds need these, whose points may be thinned out by then.
        for instance in met {
            self.settle_arrivals(instance);
        }
    }

    /// Returns the thread that must be walked first, and how far. `None` once it has reached `until`.
    #[inline]
    fn walk_thread(&mut self, shards: &[Points], thread: ThreadIndex, until: Time) -> Option<(ThreadIndex, Time)> {
        let lanes = self.lanes;
        loop {
            let it = &mut self.threads[thread.index()];
            if it.next_time > until {
                return None;
            }
            let (points, row) = (&shards[it.shard as usize], it.times.len() * lanes);
            let kind = &points.points[it.next as usize].kind;
            if it.leads_ns.len() == row {
                it.leads_ns.extend_from_within(row - lanes..);
                let leads_ns = it.leads_ns[row..].iter_mut();
                match *kind {
                    PointKind::Saving(first) => leads_ns
                        .zip(&points.saved_ns[first as usize..])
                        .for_each(|(lead_ns, &saved_ns)| *lead_ns += f64::from(saved_ns)),
                    PointKind::Wait { waited_ns, .. } => leads_ns.for_each(|lead_ns| *lead_ns += f64::from(waited_ns)),
                }
            }
            if let PointKind::Wait { edges, .. } = kind {
                for index in edges.start + it.edges_done..edges.end {
                    if let Some(needed) = self.apply(&points.edges[index as usize], thread) {
                        self.threads[thread.index()].edges_done = index - edges.start;
                        return Some(needed);
                    }
                }
            }
            let it = &mut self.threads[thread.index()];
            it.times.push(it.next_time.max(it.times[it.times.len() - 1]));
            (it.next, it.edges_done) = (it.next + 1, 0);
            it.next_time = if it.next < it.end { points.points[it.next as usize].time } else { Time::MAX };
        }
    }

    /// Limits the thread's newest lead to what the edge allows, or returns the thread that must be walked first.
    #[inline(always)]
    fn apply(&mut self, edge: &Edge, thread: ThreadIndex) -> Option<(ThreadIndex, Time)> {
        match edge.source {
            Source::Thread(partner) | Source::Stall(partner) => {
                if self.threads[partner.index()].is_behind(edge.time) {
                    return Some((partner, edge.time));
                }
                self.threads[partner.index()].lead_at(edge.time, &mut self.partner_ns);
            }
            Source::LastOf(instance) => {
                if let needed @ Some(_) = self.settle_arrivals(instance) {
                    return needed;
                }
                let collective = self.collectives.iter().find_map(|known| known.get(&instance))?;
                let last_ns = (edge.time - collective.base) as f64;
                self.partner_ns
                    .iter_mut()
                    .zip(&collective.latest_ns)
                    .for_each(|(lead, latest)| *lead = last_ns - latest);
            }
        }
        let of_hop_ns = if matches!(edge.source, Source::Stall(_)) { &self.of_stall_ns } else { &self.of_hop_ns };
        let (leads_ns, lag_ns, hops) =
            (&mut self.threads[thread.index()].leads_ns, f64::from(edge.lag_ns), f64::from(edge.hops));
        let row = leads_ns.len() - self.lanes;
        for ((lead_ns, partner_ns), of_hop_ns) in leads_ns[row..].iter_mut().zip(&self.partner_ns).zip(of_hop_ns) {
            let allowed_ns = partner_ns + lag_ns + hops * of_hop_ns;
            *lead_ns = if allowed_ns < *lead_ns { allowed_ns } else { *lead_ns };
        }
        None
    }

    /// Looks up the members' leads at their arrivals, or returns the thread that must be walked first.
    fn settle_arrivals(&mut self, instance: Key) -> Option<(ThreadIndex, Time)> {
        let Collective { arrivals, latest_ns, base } = self.collectives[0].get_mut(&instance)?;
        while let Some(&(member, time)) = arrivals.last() {
            if self.threads[member.index()].is_behind(time) {
                return Some((member, time));
            }
            self.threads[member.index()].lead_at(time, &mut self.partner_ns);
            let measured_ns = (time - *base) as f64;
            latest_ns
                .iter_mut()
                .zip(&self.partner_ns)
                .for_each(|(latest, lead)| *latest = latest.max(measured_ns - lead));
            arrivals.pop();
        }
        *arrivals = Vec::new();
        None
    }
}

impl Thread {
    /// One that is being walked is behind only where two hosts' clocks disagree, and then its latest lead must do.
    #[inline(always)]
    fn is_behind(&self, time: Time) -> bool {
        self.next_time <= time && !self.is_being_walked
    }

    #[inline(always)]
    fn lead_at(&self, time: Time, lead_ns: &mut [f64]) {
        // Most partners are at or just past that time.
        let later = self.times.iter().rev().take(4).take_while(|&&known| known > time).count();
        let known = if later < 4 { self.times.len() - later } else { self.times.partition_point(|&it| it <= time) };
        let (before, lanes) = (known.max(1) - 1, lead_ns.len());
        lead_ns.copy_from_slice(&self.leads_ns[before * lanes..][..lanes]);
        if time < self.whole_from && before > 0 {
            let (from, to) = (self.times[before], self.times[before + 1]);
            let (share, after_ns) = ((time - from) as f64 / (to - from) as f64, &self.leads_ns[(before + 1) * lanes..]);
            lead_ns.iter_mut().zip(after_ns).for_each(|(lead_ns, after_ns)| *lead_ns += (after_ns - *lead_ns) * share);
        }
    }

    /// Keeps the latest points, and as many of the others at even steps. So they grow sparser with age.
    fn thin_out(&mut self, kept: usize, lanes: usize) {
        let (count, half) = (self.times.len(), kept / 2);
        if count <= kept + 1 {
            return;
        }
        let older = (0..half).map(|step| 1 + step * (count - half - 1) / half);
        for (to, from) in (1..).zip(older.chain(count - half..count)) {
            self.times[to] = self.times[from];
            self.leads_ns.copy_within(from * lanes..(from + 1) * lanes, to * lanes);
        }
        self.times.truncate(2 * half + 1);
        self.leads_ns.truncate((2 * half + 1) * lanes);
        self.whole_from = self.times[half + 1];
    }
}
