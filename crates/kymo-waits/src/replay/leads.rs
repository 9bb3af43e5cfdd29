//! Walks the points of all threads forwards, and keeps by how much each is ahead of the measured run, in every lane.
//!
//! A saving adds to a thread's lead. At a wait it may add the time that it waited, but it cannot get further ahead than
//! any edge allows. A thread's points are walked until one needs a partner that is not that far yet, and then the partner's
//! are. So the work grows with the points, however long the chains of waits.

use std::array;

use kymo_job::{FAR, Time};
use rustc_hash::FxHashMap;

use super::points::{Edge, PointKind, Points, Source};
use super::scenario::Scenario;
use crate::graph::{Key, ThreadIndex};

/// Points that are kept from earlier rounds: of all threads together, and of one.
const KEPT_POINTS: usize = 1 << 14;
const KEPT_IN_THREAD: std::ops::Range<usize> = 4..2048;
/// The collectives that are kept. Past twice as many, the older half are forgotten.
const KEPT_COLLECTIVES: usize = 1 << 15;
/// What an edge allows once a scenario has dropped it.
const UNLIMITED_NS: f64 = 1e24;
const MOST_LANES: usize = 48;

pub trait Leads: Send {
    /// Takes the points of all shards in one round.
    fn walk(&mut self, shards: &[Points]);
    /// After the thread's last point.
    fn of(&self, thread: ThreadIndex, lane: usize) -> f64;
}

/// The walk is much faster if the compiler knows the number of lanes.
pub fn new(threads: usize, scenarios: &[Scenario]) -> Box<dyn Leads> {
    match scenarios.len() + 1 {
        ..=2 => Box::new(Walk::<2>::new(threads, scenarios)),
        3..=10 => Box::new(Walk::<10>::new(threads, scenarios)),
        11..=22 => Box::new(Walk::<22>::new(threads, scenarios)),
        _ => Box::new(Walk::<MOST_LANES>::new(threads, scenarios)),
    }
}

struct Thread<const LANES: usize> {
    /// Its leads from each time on, ascending. The first is before all others.
    history: Vec<(Time, [f64; LANES])>,
    /// Earlier points than this have been thinned out.
    whole_from: Time,
    /// Its points that are yet to be walked: their shard, their indices, and the time of the first.
    shard: u32,
    next: u32,
    end: u32,
    next_time: Time,
    is_being_walked: bool,
}

/// A thread that is being walked.
struct Frame<const LANES: usize> {
    thread: ThreadIndex,
    until: Time,
    /// While it needs a partner: how many edges of its next point have been applied, and its lead after those.
    paused: Option<(u32, [f64; LANES])>,
}

struct Collective<const LANES: usize> {
    /// The arrivals that are yet to be looked up.
    arrivals: Vec<(ThreadIndex, Time)>,
    /// The latest replayed arrival of the others, less `base`.
    latest_ns: [f64; LANES],
    base: Time,
}

/// A thread that must first be walked until a time.
type Needed = (ThreadIndex, Time);

struct Walk<const LANES: usize> {
    threads: Vec<Thread<LANES>>,
    /// Those that scenarios have. The others are ignored.
    lanes: usize,
    kept: usize,
    /// The newer ones, and the older.
    collectives: [FxHashMap<Key, Collective<LANES>>; 2],
    /// What each hop of a message adds to the lead that its edge allows, and the same for a stall.
    of_hop_ns: [f64; LANES],
    of_stall_ns: [f64; LANES],
}

impl<const LANES: usize> Leads for Walk<LANES> {
    fn walk(&mut self, shards: &[Points]) {
        let met = self.begin_round(shards);
        let mut stack = Vec::new();
        for &(thread, _) in shards.iter().flat_map(|points| &points.threads) {
            stack.push(Frame { thread, until: Time::MAX - 1, paused: None });
            while let Some(frame) = stack.last_mut() {
                let needed = self.walk_thread(shards, frame).err();
                self.threads[frame.thread.index()].is_being_walked = needed.is_some();
                match needed {
                    Some((thread, until)) => stack.push(Frame { thread, until, paused: None }),
                    None => _ = stack.pop(),
                }
            }
        }
        // Members that come in later rounds need these, whose points may be thinned out by then.
        for instance in met {
            _ = self.settle_arrivals(instance);
        }
    }

    fn of(&self, thread: ThreadIndex, lane: usize) -> f64 {
        self.threads[thread.index()].latest().1[lane]
    }
}

impl<const LANES: usize> Walk<LANES> {
    fn new(threads: usize, scenarios: &[Scenario]) -> Self {
        assert!(scenarios.len() < LANES, "too many scenarios");
        let by_lane =
            |of: fn(&Scenario) -> f64| array::from_fn(|lane| scenarios.get(lane.wrapping_sub(1)).map_or(0.0, of));
        let thread = |_| Thread {
            history: vec![(-FAR, [0.0; LANES])],
            whole_from: -FAR,
            shard: 0,
            next: 0,
            end: 0,
            next_time: Time::MAX,
            is_being_walked: false,
        };
        Self {
            threads: (0..threads).map(thread).collect(),
            lanes: scenarios.len() + 1,
            kept: (KEPT_POINTS / threads.max(1)).clamp(KEPT_IN_THREAD.start, KEPT_IN_THREAD.end),
            collectives: <_>::default(),
            of_hop_ns: by_lane(|it| if it.has_no_waits { UNLIMITED_NS } else { -it.latency_ns }),
            of_stall_ns: by_lane(|it| if it.has_no_waits || it.has_progress { UNLIMITED_NS } else { 0.0 }),
        }
    }

    /// Returns the collectives that have new arrivals.
    fn begin_round(&mut self, shards: &[Points]) -> Vec<Key> {
        if self.collectives[0].len() >= KEPT_COLLECTIVES {
            self.collectives[1] = std::mem::take(&mut self.collectives[0]);
        }
        let mut met = Vec::new();
        for (shard, points) in (0..).zip(shards) {
            let mut next = 0;
            for &(thread, end) in &points.threads {
                let it = &mut self.threads[thread.index()];
                it.thin_out(self.kept);
                it.history.reserve_exact((end - next) as usize);
                (it.shard, it.next, it.end, it.next_time) = (shard, next, end, points.points[next as usize].time);
                next = end;
            }
            for &(instance, thread, time) in &points.arrivals {
                let [newer, older] = &mut self.collectives;
                let new = || Collective { arrivals: Vec::new(), latest_ns: [f64::MIN; LANES], base: time };
                let collective = newer.entry(instance).or_insert_with(|| older.remove(&instance).unwrap_or_else(new));
                met.extend(collective.arrivals.is_empty().then_some(instance));
                collective.arrivals.push((thread, time));
            }
        }
        met
    }

    #[inline(always)]
    fn walk_thread(&mut self, shards: &[Points], frame: &mut Frame<LANES>) -> Result<(), Needed> {
        let index = frame.thread.index();
        self.threads[index].is_being_walked = true;
        while self.threads[index].next_time <= frame.until {
            let it = &self.threads[index];
            let (points, &(last_time, mut lead_ns)) = (&shards[it.shard as usize], it.latest());
            match &points.points[it.next as usize].kind {
                &PointKind::Saving(first) => {
                    let saved_ns = &points.saved_ns[first as usize..][..self.lanes];
                    lead_ns.iter_mut().zip(saved_ns).for_each(|(lead_ns, &saved_ns)| *lead_ns += f64::from(saved_ns));
                }
                PointKind::Wait { waited_ns, edges } => {
                    let first;
                    (first, lead_ns) = frame
                        .paused
                        .take()
                        .unwrap_or_else(|| (edges.start, lead_ns.map(|it| it + f64::from(*waited_ns))));
                    for edge in first..edges.end {
                        if let Err(needed) = self.limit(&mut lead_ns, &points.edges[edge as usize], points) {
                            frame.paused = Some((edge, lead_ns));
                            return Err(needed);
                        }
                    }
                }
            }
            let it = &mut self.threads[index];
            it.history.push((it.next_time.max(last_time), lead_ns));
            it.next += 1;
            it.next_time = if it.next < it.end { points.points[it.next as usize].time } else { Time::MAX };
        }
        Ok(())
    }

    /// Lowers a lead to what an edge allows.
    #[inline(always)]
    fn limit(&mut self, lead_ns: &mut [f64; LANES], edge: &Edge, points: &Points) -> Result<(), Needed> {
        let (partner_ns, of_hop_ns) = match edge.source {
            Source::Thread(partner) => (lead_at(&self.threads, partner, edge.time)?, &self.of_hop_ns),
            Source::Stall(partner) => (lead_at(&self.threads, partner, edge.time)?, &self.of_stall_ns),
            Source::LastOf(index) => {
                let instance = points.collectives[index as usize];
                self.settle_arrivals(instance)?;
                let Some(it) = self.collectives.iter().find_map(|known| known.get(&instance)) else { return Ok(()) };
                (it.latest_ns.map(|latest_ns| (edge.time - it.base) as f64 - latest_ns), &self.of_hop_ns)
            }
        };
        for lane in 0..LANES {
            let allowed_ns = partner_ns[lane] + f64::from(edge.lag_ns) + f64::from(edge.hops) * of_hop_ns[lane];
            lead_ns[lane] = if allowed_ns < lead_ns[lane] { allowed_ns } else { lead_ns[lane] };
        }
        Ok(())
    }

    /// Looks up the members' leads at their arrivals.
    fn settle_arrivals(&mut self, instance: Key) -> Result<(), Needed> {
        let Some(Collective { arrivals, latest_ns, base }) = self.collectives[0].get_mut(&instance) else {
            return Ok(());
        };
        while let Some(&(member, time)) = arrivals.last() {
            let lead_ns = lead_at(&self.threads, member, time)?;
            *latest_ns = array::from_fn(|lane| latest_ns[lane].max((time - *base) as f64 - lead_ns[lane]));
            arrivals.pop();
        }
        *arrivals = Vec::new();
        Ok(())
    }
}

#[inline(always)]
fn lead_at<const LANES: usize>(
    threads: &[Thread<LANES>],
    thread: ThreadIndex,
    time: Time,
) -> Result<[f64; LANES], Needed> {
    let Thread { history, whole_from, next_time, is_being_walked, .. } = &threads[thread.index()];
    // One that is being walked is behind only where two hosts' clocks disagree, and then its latest lead must do.
    if *next_time <= time && !is_being_walked {
        return Err((thread, time));
    }
    // Most partners are at or just past that time.
    let later = history.iter().rev().take(4).take_while(|known| known.0 > time).count();
    let known = if later < 4 { history.len() - later } else { history.partition_point(|known| known.0 <= time) };
    let (from, lead_ns) = &history[known.max(1) - 1];
    if time >= *whole_from || known <= 1 {
        return Ok(*lead_ns);
    }
    let (to, next_ns) = &history[known];
    let share = (time - from) as f64 / (to - from) as f64;
    Ok(array::from_fn(|lane| lead_ns[lane] + (next_ns[lane] - lead_ns[lane]) * share))
}

impl<const LANES: usize> Thread<LANES> {
    #[inline(always)]
    fn latest(&self) -> &(Time, [f64; LANES]) {
        &self.history[self.history.len() - 1]
    }

    /// Keeps the latest points, and as many of the others at even steps. So they grow sparser with age.
    fn thin_out(&mut self, kept: usize) {
        let (count, half) = (self.history.len(), kept / 2);
        if count > kept + 1 {
            let older = (0..half).map(|step| 1 + step * (count - half - 1) / half);
            for (to, from) in (1..).zip(older.chain(count - half..count)) {
                self.history[to] = self.history[from];
            }
            self.history.truncate(2 * half + 1);
            self.whole_from = self.history[half + 1].0;
        }
    }
}
