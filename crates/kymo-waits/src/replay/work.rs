//! What each lane saves of one thread's time outside MPI.

use std::ops::Range;
use std::sync::Arc;

use kymo_job::{Clock, Process, ThreadNumber, Time};

use super::effects::{Effects, Plan};
use super::mixes::{Likeness, Mixes, NewSamples, Sampling, SharedMixes};
use super::savings::{Savings, chance_ns};
use super::takeover::Takeover;
use crate::activity::{Activities, Activity, State};
use crate::samples::{Sample, Samples};
use crate::workloads::Crew;

/// Of all threads together, and of one.
const MOST_MIXES: usize = 1 << 19;
const MIXES_IN_THREAD: Range<usize> = 6..1024;
/// The time of counted calls is trusted as much as this many samples are.
const TRUSTED_PERIODS: f64 = 16.0;
const LEAST_COMPUTING_SHARE: f64 = 0.25;

/// What the threads of a shard use in turn.
pub struct Desk<'a> {
    pub plan: &'a Plan<'a>,
    /// `None` for a thread that is alone in its world.
    pub shared: Option<&'a SharedMixes>,
    pub new_samples: NewSamples,
    own: Savings,
    shares: Vec<f32>,
}

impl<'a> Desk<'a> {
    pub fn new(plan: &'a Plan, shared: Option<&'a SharedMixes>) -> Self {
        let lanes = plan.lanes();
        Self { plan, shared, new_samples: <_>::default(), own: Savings::new(lanes), shares: vec![0.0; lanes] }
    }
}

/// A stretch of a thread's time.
pub struct Stretch {
    pub span: Range<Time>,
    /// The part of the span that is work.
    pub length_ns: Time,
    pub likeness: Likeness,
    /// Whether the span has MPI calls that were only counted, whose time is not in `length_ns`.
    pub has_calls: bool,
}

/// Of the stretches so far whose calls were only counted.
#[derive(Default)]
struct CountedCalls {
    length_ns: f64,
    timed_ns: f64,
    /// Of their samples.
    in_calls_ns: f64,
    beside_calls_ns: f64,
}

pub struct WorkPricer<'a> {
    pub effects: Arc<Effects>,
    samples: Samples<'a>,
    takeover: Option<Box<Takeover<'a>>>,
    mixes: Mixes,
    sampling: Sampling,
    selected_from: Time,
    /// The samples of kymo's wrappers that lay within recorded calls.
    pub wrappers_ns: f64,
    /// By lane: the sampled time of all workers that is spread over the job. Empty unless some lane spreads work.
    spread_ns: Vec<f64>,
    /// All work so far, and what its samples are a share of.
    length_ns: f64,
    sampled_ns: f64,
    /// Of the runs of polls so far: the time in user code, and all of it.
    between_polls_ns: (f64, f64),
    counted: CountedCalls,
}

impl<'a> WorkPricer<'a> {
    /// `readers` is how many there are at once in this process, and `threads` how many in the world.
    pub fn new(
        (process, thread, mut clock): (&'a Process, ThreadNumber, Clock<'a>),
        plan: &'a Plan,
        activities: &'a Activities,
        [readers, threads]: [usize; 2],
    ) -> Self {
        let (crew, effects, selected_from) =
            (Crew::of(process), plan.effects_in(process.index), clock.selected().start);
        let is_leader = thread == crew.leader;
        let samples = Samples::of(process, thread, clock, activities, readers).marking(&plan.marks);
        let samples = samples.following_sleeps(is_leader && !crew.does_leader_work());
        let takeover = (is_leader && !crew.is_leader_alone())
            .then(|| Box::new(Takeover::new(samples.side_by_side(&crew.workers), process, thread, plan)));
        let usage = process.recorded.threads.get(&thread);
        let stretch = usage.map_or(1.0, |it| 1.0 + it.preempted_ns as f64 / it.cpu_ns.max(1) as f64);
        let spreads = plan.scenarios.iter().flat_map(|it| &it.changes).any(|change| change.is_spread);
        Self {
            mixes: Mixes::new(&effects, (MOST_MIXES / threads).clamp(MIXES_IN_THREAD.start, MIXES_IN_THREAD.end)),
            effects,
            samples,
            takeover,
            sampling: Sampling { period_ns: process.recorded.samples.totals().period_s() * 1e9, stretch },
            selected_from,
            wrappers_ns: 0.0,
            spread_ns: vec![0.0; if spreads { plan.lanes() } else { 0 }],
            length_ns: 0.0,
            sampled_ns: 0.0,
            between_polls_ns: (0.0, 0.0),
            counted: CountedCalls::default(),
        }
    }

    #[inline]
    pub fn has_sample_before(&self, time: Time) -> bool {
        self.samples.next_time() < time
    }

    /// For a run of polls with time between them. False if the thread mostly sleeps in such runs, and so only waits.
    #[inline(never)]
    pub fn computes_between_polls(&mut self, span: Range<Time>) -> bool {
        let length_ns = (span.end - span.start) as f64;
        let is_computing = |it: &&Sample| it.activity.is_work() && it.activity.state() == State::User;
        let Some(samples) = self.samples.peek(span) else { return true };
        let (computed_ns, all_ns) = &mut self.between_polls_ns;
        *computed_ns += samples.filter(is_computing).map(|sample| sample.weight_ns as f64).sum::<f64>();
        *all_ns += length_ns;
        self.sampling.period_ns == 0.0 || *computed_ns * self.sampling.stretch >= *all_ns * LEAST_COMPUTING_SHARE
    }

    /// Takes a stretch of counted calls, and their time as it was scaled from the few that read the clock. Returns what the
    /// samples so far say that this must be multiplied by: the clock misses the way into a call and out of it.
    pub fn correct_counted(&mut self, length_ns: f64, timed_ns: f64) -> f64 {
        let it = &mut self.counted;
        let sampled_ns = it.length_ns * it.in_calls_ns / (it.in_calls_ns + it.beside_calls_ns).max(1.0);
        let trusted_ns = TRUSTED_PERIODS * self.sampling.period_ns + 1.0;
        let factor = ((sampled_ns + trusted_ns) / (it.timed_ns + trusted_ns)).max(1.0);
        (it.length_ns, it.timed_ns) = (it.length_ns + length_ns, it.timed_ns + timed_ns);
        factor
    }

    /// Returns the nanoseconds that each lane saves. Stretches must come in the order of time.
    #[inline]
    pub fn price<'d>(&mut self, stretch: &Stretch, desk: &'d mut Desk) -> &'d [f32] {
        desk.own.clear();
        if self.has_sample_before(stretch.span.end) {
            self.take_samples(stretch, desk);
        }
        let (Desk { own, shares: saved_ns, shared, new_samples, .. }, length_ns) = (desk, stretch.length_ns as f64);
        self.length_ns += length_ns;
        let shares = match own.samples {
            0 => self.mixes.pass(stretch.likeness, length_ns),
            _ => {
                let (of_thread, shared) = ((&*self.effects, self.sampling), shared.map(|shared| (shared, new_samples)));
                self.mixes.add((stretch.likeness, length_ns), own, of_thread, shared)
            }
        };
        saved_ns.iter_mut().zip(shares).for_each(|(saved_ns, share)| *saved_ns = share * length_ns as f32);
        // A long stretch's own samples overrule those of the like ones.
        if length_ns > self.sampling.period_ns {
            let whole_ns = self.sampling.whole_ns(own.weight_ns, length_ns);
            let sampled = if whole_ns > 0.0 { own.weight_ns / whole_ns } else { return saved_ns };
            for (lane, saved_ns) in saved_ns.iter_mut().enumerate() {
                let unplaced = f64::from(self.effects.of_unplaced[lane]) * (1.0 - sampled);
                let own_ns = length_ns * (own.saved_ns(lane) / whole_ns + unplaced);
                let period_ns = self.sampling.period_ns * self.sampling.stretch;
                let chance_ns =
                    chance_ns(own.variation(lane), period_ns * f64::from(self.effects.scales[lane].max(1.0)));
                *saved_ns = f64::from(*saved_ns).max(own_ns - chance_ns).min(own_ns + chance_ns) as f32;
            }
        }
        saved_ns
    }

    #[inline(never)]
    fn take_samples(&mut self, Stretch { span, has_calls, .. }: &Stretch, Desk { plan, own, shares, .. }: &mut Desk) {
        while let Some(sample) = self.samples.next_before(span.end) {
            if sample.activity.state() != State::Asleep && sample.weight_ns > 0 {
                self.sampling.period_ns = sample.weight_ns as f64;
            }
            if sample.time < span.start {
                if sample.activity == Activity::Kymo && sample.time >= self.selected_from {
                    self.wrappers_ns += sample.weight_ns as f64;
                }
            } else if *has_calls && sample.activity == Activity::OtherMpi {
                self.counted.in_calls_ns += sample.weight_ns as f64;
            } else {
                self.counted.beside_calls_ns += if *has_calls { sample.weight_ns as f64 } else { 0.0 };
                if let Some(takeover) = &mut self.takeover {
                    let until = (self.selected_from, sample.time + 1);
                    takeover.read_workers(plan, &self.effects, until, &mut self.spread_ns);
                    plan.savings(&self.effects, &sample, shares, None);
                    takeover.limit(&sample, shares);
                } else {
                    plan.savings(&self.effects, &sample, shares, Some(&mut self.spread_ns));
                }
                own.add(sample.weight_ns, shares);
                self.sampled_ns += sample.weight_ns as f64;
            }
        }
    }

    /// By lane: the wall time of all workers that is spread over the job. Empty if no lane spreads any.
    pub fn spread_ns(&self) -> Vec<f64> {
        let scale = self.length_ns / self.sampling.whole_ns(self.sampled_ns, self.length_ns).max(1.0);
        self.spread_ns.iter().map(|sampled_ns| sampled_ns * scale).collect()
    }
}
