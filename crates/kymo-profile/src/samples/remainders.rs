//! The time that no sample has placed: the kernel's exact totals for each thread, less the samples.

use kymo_format::chunk::MetricId;
use kymo_job::{Code, Location, Node, PathTree, Process, Thread, ThreadNumber, TimeRange};

use super::{Idleness, State, Weight, idleness};

pub const SYSTEM: &str = "[system]";
pub const BLOCKED: &str = "[blocked]";
pub const PREEMPTED: &str = "[preempted]";
pub const UNSAMPLED: &str = "[unsampled]";
pub const PAUSED: &str = "[paused]";

/// The stacks, of one frame each, that stand for such time.
#[derive(Clone, Copy)]
pub struct Rows {
    pub system: Node,
    pub blocked: Node,
    pub preempted: Node,
    pub unsampled: Node,
    pub paused: Node,
    /// Unlike the others, it has samples: those of sleeps in kymo's own code.
    pub kymo: Node,
}

impl Rows {
    pub fn locations(code: &mut Code) -> [Location; 5] {
        [SYSTEM, BLOCKED, PREEMPTED, UNSAMPLED, PAUSED].map(|name| code.sourceless(name, None))
    }

    pub fn new(tree: &mut PathTree<Location>, locations: [Location; 5], kymo: Location) -> Self {
        let [system, blocked, preempted, unsampled, paused] = locations.map(|location| tree.insert([location]));
        Self { system, blocked, preempted, unsampled, paused, kymo: tree.insert([kymo]) }
    }

    pub fn has(self, tree: &PathTree<Location>, location: Location) -> bool {
        let Self { system, blocked, preempted, unsampled, paused, .. } = self;
        [system, blocked, preempted, unsampled, paused].iter().any(|&row| tree.upwards(row).next() == Some(location))
    }
}

/// One thread's, in seconds of the selected time.
#[derive(Clone, Copy, Default)]
pub struct Remainder {
    pub thread: ThreadNumber,
    pub system_s: f64,
    pub blocked_s: f64,
    /// These three are only for wall time.
    pub preempted_s: f64,
    pub unsampled_s: f64,
    pub paused_s: f64,
    /// Whether `blocked_s` is idle time.
    pub is_idle: bool,
    /// Samples of sleeps can add up to more than the thread slept, by chance. This takes that out.
    pub sleep_scale: f64,
    /// The same for all of its samples and its life. It is 1 but for wall time.
    pub scale: f64,
}

/// A thread's selected samples, in seconds.
#[derive(Clone, Copy, Default)]
struct Placed {
    user_s: f64,
    kernel_s: f64,
    asleep_s: f64,
    /// Two parts of that.
    idle_s: f64,
    in_kymo_s: f64,
}

/// By thread. With `is_wall`, each thread's samples and remainder add up to its life.
pub fn of(process: &Process, weights: &[Weight], rows: Rows, is_wall: bool) -> Vec<Remainder> {
    let (threads, samples) = (process.threads(), &process.recorded.samples);
    let mut placed = vec![Placed::default(); threads.len()];
    for weight in weights {
        let Ok(index) = threads.binary_search_by_key(&weight.thread, |thread| thread.number) else { continue };
        let (placed, seconds) = (&mut placed[index], weight.amount as f64 / 1e9);
        match weight.state {
            State::User => placed.user_s += seconds,
            State::Kernel => placed.kernel_s += seconds,
            State::Asleep(_) => placed.asleep_s += seconds,
            State::Event => {}
        }
        placed.idle_s += if weight.idleness == Idleness::Idle { seconds } else { 0.0 };
        placed.in_kymo_s +=
            if weight.stack == rows.kymo && matches!(weight.state, State::Asleep(_)) { seconds } else { 0.0 };
    }
    let sampled_s = |metric, thread: &Thread| samples.of_thread(metric, thread.number).unwrap_or_default().sampled_s();
    let unsampled_cpu_s = |thread: &Thread| (thread.cpu_s - sampled_s(MetricId::CPU, thread)).max(0.0);
    // The kernel splits CPU time only for the whole process, whose threads share it by what their samples lack.
    let system_s = unplaced_system_s(process, placed.iter().map(|it| it.kernel_s).sum());
    let outside_threads_s = process.startup.system_s + process.summed_threads().cpu_s;
    let lacking_s = threads.iter().map(unsampled_cpu_s).sum::<f64>() + outside_threads_s;
    let resting = idleness::resting_threads(&threads);
    let remainder = |(thread, placed): (&Thread, Placed)| {
        let (life, is_first) = (Life::of(process, thread), thread.number == ThreadNumber::MAIN);
        let (slept_s, sampled_sleep_s) = (thread.blocked_s.unwrap_or(0.0), sampled_s(MetricId::BLOCKED, thread));
        let is_over = sampled_sleep_s > slept_s && process.has_final_totals() && thread.blocked_s.is_some();
        let in_program_s = placed.asleep_s - placed.in_kymo_s;
        let own_lack_s = unsampled_cpu_s(thread) + if is_first && !is_wall { outside_threads_s } else { 0.0 };
        let remainder = Remainder {
            thread: thread.number,
            system_s: if lacking_s > 0.0 { system_s * own_lack_s / lacking_s } else { system_s * f64::from(is_first) },
            blocked_s: (slept_s - sampled_sleep_s).max(0.0) * life.share,
            is_idle: match in_program_s == 0.0 {
                true => resting.contains(&thread.number) || !is_first && !process.recorded.openmp.0.is_empty(),
                false => placed.idle_s > in_program_s / 2.0,
            },
            sleep_scale: if is_over { slept_s / sampled_sleep_s } else { 1.0 },
            scale: 1.0,
            ..Remainder::default()
        };
        if thread.span_s.is_none() || !is_wall && life.is_whole {
            return remainder;
        } else if !is_wall {
            return remainder.limited_to(life.recorded_s + if is_first { outside_threads_s } else { 0.0 }, placed);
        }
        let preempted_s = thread.preempted_s.unwrap_or(0.0) * life.share;
        let unsampled_s = (unsampled_cpu_s(thread) * life.share - remainder.system_s).max(0.0);
        Remainder { preempted_s, unsampled_s, ..remainder }.fitted_to(life, placed, process.has_final_totals())
    };
    threads.iter().zip(placed).map(remainder).collect()
}

/// kymo's own threads are left out, since they are in its cost.
fn unplaced_system_s(process: &Process, selected_kernel_s: f64) -> f64 {
    let (sampled_s, own_s) = (
        process.recorded.samples.totals().kernel_weight as f64 / 1e9,
        process.recorded.cost.own_threads_ns as f64 / 1e9,
    );
    let whole_s = (process.cpu.system_s - sampled_s - own_s).max(0.0);
    let (from_s, to_s) = process.range.clip(process.start_s, process.end_s).unwrap_or_default();
    let recorded_share = 1.0 - process.paused_s(process.range) / (to_s - from_s).max(f64::MIN_POSITIVE);
    whole_s.min(process.cpu_between(from_s, to_s).system_s - selected_kernel_s).max(0.0) * recorded_share.max(0.0)
}

/// The selected part of a thread's life.
#[derive(Clone, Copy, Default)]
struct Life {
    recorded_s: f64,
    paused_s: f64,
    /// What `recorded_s` is of the whole.
    share: f64,
    is_whole: bool,
}

impl Life {
    fn of(process: &Process, thread: &Thread) -> Self {
        let clipped = |(first_s, last_s): (f64, f64)| Some((process.range.clip(first_s, last_s)?, last_s - first_s));
        let Some(((from_s, to_s), whole_s)) = thread.span_s.and_then(clipped) else { return Self::default() };
        let paused_s = process.paused_s(TimeRange { from_s, to_s });
        let recorded_s = (to_s - from_s - paused_s).max(0.0);
        Self {
            recorded_s,
            paused_s,
            share: recorded_s / whole_s.max(f64::MIN_POSITIVE),
            is_whole: recorded_s >= whole_s,
        }
    }
}

impl Remainder {
    fn placed_s(self, placed: Placed) -> f64 {
        placed.user_s + placed.kernel_s + placed.asleep_s * self.sleep_scale
    }

    /// A share of the whole life's totals may be more than the samples leave of a part of it.
    fn limited_to(self, part_s: f64, placed: Placed) -> Self {
        let (left_s, all_s) = ((part_s - self.placed_s(placed)).max(0.0), self.system_s + self.blocked_s);
        let share = if all_s > left_s { left_s / all_s } else { 1.0 };
        Self { system_s: self.system_s * share, blocked_s: self.blocked_s * share, ..self }
    }

    /// Shares out what the samples leave of a life, in the proportions that the parts have now.
    fn fitted_to(self, life: Life, placed: Placed, is_life_final: bool) -> Self {
        let placed_s = self.placed_s(placed);
        let left_s = (life.recorded_s - placed_s).max(0.0);
        let all_s = self.system_s + self.blocked_s + self.preempted_s + self.unsampled_s;
        let part = |part_s: f64| if all_s > 0.0 { left_s * part_s / all_s } else { 0.0 };
        Self {
            system_s: part(self.system_s),
            blocked_s: part(self.blocked_s),
            preempted_s: part(self.preempted_s),
            unsampled_s: if all_s > 0.0 { part(self.unsampled_s) } else { left_s },
            paused_s: life.paused_s,
            scale: if placed_s > life.recorded_s && is_life_final { life.recorded_s / placed_s } else { 1.0 },
            ..self
        }
    }
}
