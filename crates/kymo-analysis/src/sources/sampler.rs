//! The time that sampling missed, and the stacks that it could not walk.

use kymo_format::counters::perf_refusal;
use kymo_format::fact::Notice;
use kymo_job::{Job, Process, TimeRange};

use crate::finding::Gap;
use crate::source::Source;
use crate::{Analysis, Passes};

const MOST_INCOMPLETE_SHARE: f64 = 0.001;
const LEAST_MISSED_SHARE: f64 = 0.1;
const LEAST_MISSED_S: f64 = 0.1;
/// At a low rate, this many samples can be missed by chance.
const LEAST_MISSED_PERIODS: f64 = 10.0;

pub struct Sampler;

impl Source for Sampler {
    fn explain(&self, notice: Notice, who: &str, why: &str) -> Option<Gap> {
        Some(Gap::new(match notice.kind {
            Notice::TIMER_REFUSED => format!("Some threads of {who} got no timer, and were not sampled{why}."),
            Notice::SIGNAL_HELD => {
                format!("Sampling stopped in {who} while the program kept a SIGSTKFLT of its own blocked.")
            }
            Notice::EVENT_REFUSED => {
                format!("An event of --event was not sampled in {who}: {}.", perf_refusal(notice.errno as i32))
            }
            _ => return None,
        }))
    }

    fn gaps(&self, Analysis { job, .. }: &Analysis, _: Passes) -> Vec<Gap> {
        let partly_sampled = Gap::of(job.selected().filter(|process| job.is_partly_sampled(process)), |who| {
            format!(
                "Sampling was off in {who} for part of the run, which sampled times leave out; see `--table marks`."
            )
        });
        [missed(job), partly_sampled, without_kernel_stacks(job), incomplete_stacks(job)]
            .into_iter()
            .flatten()
            .collect()
    }
}

fn missed(job: &Job) -> Option<Gap> {
    let missed = |process: &Process| {
        let is_comparable = process.recorded.losses.samples == 0 && !job.is_partly_sampled(process);
        let period_s = job.period_s(process).filter(|_| is_comparable)?;
        let user_s = process.cpu.user_s - process.startup.user_s;
        // The most that a pause can explain, since nothing tells how busy the threads were during it.
        let paused_s = process.paused_s(TimeRange::ALL) * process.threads().len() as f64;
        // kymo's own threads run between ticks, so the kernel cannot tell their system time from user time.
        let own_s = process.recorded.cost.own_threads_ns as f64 / 1e9;
        let missed_s = user_s - paused_s - own_s - process.recorded.samples.totals().user_ns() as f64 / 1e9;
        let least_s = LEAST_MISSED_S.max(user_s * LEAST_MISSED_SHARE).max(period_s * LEAST_MISSED_PERIODS);
        (missed_s > least_s && process.recorded.damage.is_empty()).then_some((missed_s, user_s))
    };
    let (missed_s, user_s) = job.selected().filter_map(missed).reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
    let affected = || job.selected().filter(|process| missed(process).is_some());
    let cause = if affected().map(|process| process.summed_threads().cpu_s).sum::<f64>() >= missed_s {
        "it has many brief threads, and a thread's start and end cannot be sampled."
    } else {
        "the program may block signals by a system call, or start threads without pthread_create. Between short sleeps or \
         on a busy machine, it may also be system time that the kernel took for user time."
    };
    Gap::of(affected(), |who| {
        format!("Sampling missed {missed_s:.2} s of the {user_s:.2} s of user CPU time in {who}: {cause}")
    })
}

/// Only where that leaves much time without a place.
fn without_kernel_stacks(job: &Job) -> Option<Gap> {
    let is_much = |it: &&Process| it.cpu.system_s > LEAST_MISSED_S.max(it.cpu.total_s() * LEAST_MISSED_SHARE);
    let causes = [
        (Notice::KERNEL_TOO_OLD, "on a kernel this old, sampling it would interrupt system calls"),
        (Notice::KERNEL_UNSAFE, "it uses io_uring or the like, whose calls sampling would interrupt"),
    ];
    causes.into_iter().find_map(|(notice, cause)| {
        let affected = job.selected().filter(is_much).filter(|process| process.recorded.has_notice(notice));
        Gap::of(affected, |who| format!("The kernel time of {who} has no stacks, and is in [system]: {cause}."))
    })
}

fn incomplete_stacks(job: &Job) -> Option<Gap> {
    let totals = job.selected().map(|process| process.selected_samples().totals());
    let (incomplete, all) = totals.fold((0, 0), |sum, it| (sum.0 + it.incomplete_stacks, sum.1 + it.samples));
    (incomplete as f64 > all as f64 * MOST_INCOMPLETE_SHARE).then(|| {
        Gap::new(format!(
            "{incomplete} of {all} stacks did not reach their root, and start at [incomplete]: self times hold, \
             and their callers' totals are too low."
        ))
    })
}
