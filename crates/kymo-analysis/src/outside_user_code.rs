//! What the summary says of time in the kernel, asleep and at locks: one sentence each, where there is much of it.

use std::collections::BTreeMap;

use kymo_job::{By, Location, Metric, Process, SourceSite, ThreadNumber, WORKING_SHARE};
use kymo_profile::{Lock, is_mpi_call, program_site};

use crate::Analysis;
use crate::wording::subject;

const LEAST_SHARE: f64 = 0.2;
const LEAST_LOCK_SHARE: f64 = 0.1;
const LEAST_S: f64 = 0.1;
/// A site with this much of the time stands for all of it.
const NEARLY_ALL: f64 = 0.9;

/// Seconds by the program's site, and the library's function that it called there. `None` has no stack.
type BySite = BTreeMap<Option<(Location, Location)>, f64>;

impl Analysis {
    pub fn outside_user_code(&self) -> Vec<String> {
        let blocked = self.blocked_time().or_else(|| self.awaited_sleeps());
        [self.kernel_time(), blocked, self.lock_time()].into_iter().flatten().collect()
    }

    fn site_and_callee(&self, stack: &[Location]) -> Option<(Location, Location)> {
        let site = program_site(&self.code, stack)?;
        // A row for unplaced time is in no binary.
        self.code.function(site.function).module.as_ref()?;
        Some((site, Location { file: None, line: None, ..*stack.last()? }))
    }

    /// `, most of all in usleep from poll (input.c:12)`.
    fn place_in_words(&self, by_site: &BySite) -> String {
        let largest = by_site.iter().max_by(|a, b| a.1.total_cmp(b.1));
        let Some((Some((site, callee)), seconds)) = largest else { return String::new() };
        let most = if *seconds < NEARLY_ALL * by_site.values().sum::<f64>() { "most of all " } else { "" };
        let callee =
            (callee.function != site.function).then(|| kymo_symbols::shorten(self.code.name(*callee)) + " from ");
        format!(", {most}in {}{}", callee.unwrap_or_default(), self.short_site(*site))
    }

    fn short_site(&self, location: Location) -> String {
        SourceSite::short(&self.code.source_site(location))
    }

    /// MPI's share is left out, since its calls have their own lines.
    fn kernel_time(&self) -> Option<String> {
        let (mut by_site, mut cpu_s) = (BySite::new(), 0.0);
        for (stack, amount) in
            self.profile.by_place_of(&Metric::Cpu, &self.job, By::Job).values().flat_map(|it| it.with_parts())
        {
            cpu_s += amount.value as f64 / 1e9;
            if amount.system_ns > 0 && !stack.iter().any(|&at| is_mpi_call(&self.code, at)) {
                *by_site.entry(self.site_and_callee(&stack)).or_default() += amount.system_ns as f64 / 1e9;
            }
        }
        let kernel_s: f64 = by_site.values().sum();
        (kernel_s > LEAST_S.max(cpu_s * LEAST_SHARE)).then(|| {
            format!("The kernel took {kernel_s:.2} s of {cpu_s:.2} s of CPU time{}.", self.place_in_words(&by_site))
        })
    }

    /// Of the working thread that slept longest.
    fn blocked_time(&self) -> Option<String> {
        let most_cpu_s = self.job.selected().map(|process| process.cpu.total_s()).fold(0.0, f64::max);
        let working = self.job.selected().filter(|process| process.cpu.total_s() >= most_cpu_s * WORKING_SHARE);
        let threads = working.flat_map(|process| self.sleeps_by_thread(process).map(move |it| (process, it)));
        let sums =
            threads.map(|(process, (thread, by_site))| (by_site.values().sum::<f64>(), process, thread, by_site));
        let (blocked_s, process, thread, by_site) = sums.max_by(|a, b| a.0.total_cmp(&b.0))?;
        let (from_s, to_s) = process.range.clip(process.start_s, process.end_s)?;
        let who = self.process_in_words(process);
        let who =
            if thread == ThreadNumber::MAIN { who } else { format!("In {who}, {}", process.thread_in_words(thread)) };
        (blocked_s > LEAST_S.max((to_s - from_s) * LEAST_SHARE)).then(|| {
            format!(
                "{who} was blocked for {blocked_s:.2} s of {:.2} s{}.",
                to_s - from_s,
                self.place_in_words(&by_site)
            )
        })
    }

    fn process_in_words(&self, process: &Process) -> String {
        if self.job.selected().nth(1).is_some() { subject::of(&[process]) } else { process.name().to_owned() }
    }

    /// Of the process whose first thread waited longest for threads that did not compute.
    fn awaited_sleeps(&self) -> Option<String> {
        let held_up = self.job.selected().filter_map(|process| Some((self.profile.held_up_s(process)?, process)));
        let ((waited_s, process), mut by_site) = (held_up.max_by(|a, b| a.0.total_cmp(&b.0))?, BySite::new());
        for sleep in self.profile.sleeps(process, &self.code).filter(|sleep| sleep.thread != ThreadNumber::MAIN) {
            *by_site.entry(self.site_and_callee(&sleep.stack)).or_default() += sleep.seconds;
        }
        let ((from_s, to_s), blocked_s) = (process.range.clip(process.start_s, process.end_s)?, by_site.values().sum());
        (waited_s.min(blocked_s) > LEAST_S.max((to_s - from_s) * LEAST_SHARE)).then(|| {
            let (who, place) = (self.process_in_words(process), self.place_in_words(&by_site));
            let waited = format!("{who} waited {waited_s:.2} s of {:.2} s for its other threads", to_s - from_s);
            format!("{waited}, which were blocked for {blocked_s:.2} s in all{place}. See --table critical_path.")
        })
    }

    fn sleeps_by_thread(&self, process: &Process) -> impl Iterator<Item = (ThreadNumber, BySite)> {
        let mut by_thread: BTreeMap<ThreadNumber, BySite> = BTreeMap::new();
        for sleep in self.profile.sleeps(process, &self.code) {
            *by_thread.entry(sleep.thread).or_default().entry(self.site_and_callee(&sleep.stack)).or_default() +=
                sleep.seconds;
        }
        let working = Vec::from_iter(process.working_threads().into_iter().map(|thread| thread.number));
        // Without a stack, a sleep may be a wait for other threads, or the start of MPI.
        if working == [ThreadNumber::MAIN] && !process.recorded.mpi.is_used {
            for (thread, seconds) in self.profile.unplaced_sleeps(process) {
                *by_thread.entry(thread).or_default().entry(None).or_default() += seconds;
            }
        }
        by_thread.into_iter().filter(move |(thread, _)| working.binary_search(thread).is_ok())
    }

    fn lock_time(&self) -> Option<String> {
        let mut by_site: BTreeMap<(Location, Lock), BTreeMap<Option<Location>, f64>> = BTreeMap::new();
        for waits in self.job.selected().flat_map(|process| self.profile.lock_waits(process, &self.code)) {
            *by_site.entry((waits.site, waits.kind)).or_default().entry(waits.holder).or_default() += waits.wait_s;
        }
        let sums = by_site.into_iter().map(|(site, holders)| (holders.values().sum::<f64>(), site, holders));
        let (wait_s, (site, kind), holders) = sums.max_by(|a, b| a.0.total_cmp(&b.0))?;
        let (holder, held_s) = holders.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let lock = match kind {
            Lock::Critical => "a critical section",
            Lock::Atomic => "an atomic update",
            Lock::Mutex => "a mutex",
            Lock::ReadWrite | Lock::OpenMp => "a lock",
        };
        let most = if held_s < NEARLY_ALL * wait_s { "most of all " } else { "" };
        let holder = holder.map(|holder| format!(", {most}while its holder was in {}", self.short_site(holder)));
        (wait_s > LEAST_S.max(self.job.selected_wall_s() * self.job.concurrent_ranks() * LEAST_LOCK_SHARE)).then(|| {
            let (site, holder) = (self.short_site(site), holder.unwrap_or_default());
            let least = if self.why_lock_waits_are_missing().is_some() { "at least " } else { "" };
            format!("Threads waited {least}{wait_s:.2} s for {lock} in {site}{holder}. See --table locks.")
        })
    }
}
