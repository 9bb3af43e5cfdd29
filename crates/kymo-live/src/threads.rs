//! Where each thread of one process is, from whichever is newest: its last sample, its last sleep or its open MPI call.

use std::collections::BTreeSet;

use kymo_job::{Instruction, Location, ThreadNumber};
use kymo_profile::StackNamer;
use kymo_symbols as symbols;

use super::image_state::{ImageState, SeenStack, WatchedThread};
use super::mpi_state::OpenCall;
use super::recent::RecentSamples;
use super::{State, ThreadSnapshot};

/// A sample that is this much older than its process's latest record no longer shows where the thread is.
const FRESH_S: f64 = 1.0;
/// Libraries whose threads spin while they have nothing to do.
const SPINNING_LIBRARIES: [&str; 5] = ["libgomp", "libomp", "libiomp", "libopen-pal", "libmpi"];

pub struct LocatedThread<'a> {
    pub snapshot: ThreadSnapshot,
    pub open: Option<&'a OpenCall>,
    /// Whether it runs the program's own code, and so might call MPI next.
    pub is_working: bool,
}

pub struct ThreadLocator<'a> {
    pub latest: &'a ImageState,
    pub recent: &'a RecentSamples,
    /// What ages are counted from.
    pub now_s: f64,
}

impl<'a> ThreadLocator<'a> {
    pub fn instructions(&self) -> impl Iterator<Item = Instruction> + use<'a> {
        let &Self { latest, recent, .. } = self;
        let sleeps = latest.threads.values().filter_map(|thread| Some(&thread.sleep.as_ref()?.0));
        let stacks = sleeps.chain(recent.samples.values()).map(|it| &it.frames).chain(recent.weights.keys());
        let sites = latest.mpi.blocking_calls().filter_map(|open| Some(&latest.mpi.sites.get(&open.call.site)?.frame));
        stacks.flatten().chain(sites).map(|&frame| latest.modules.instruction(frame))
    }

    pub fn mpi_sites(&self) -> impl Iterator<Item = (Instruction, &'a str)> + use<'a> {
        let latest = self.latest;
        latest.mpi.sites.values().map(|site| (latest.modules.instruction(site.frame), site.function.as_str()))
    }

    pub fn threads(&self, namer: &StackNamer) -> Vec<LocatedThread<'a>> {
        let ImageState { threads, mpi, .. } = self.latest;
        let numbers: BTreeSet<&ThreadNumber> = threads
            .keys()
            .chain(self.recent.samples.keys())
            .chain(mpi.threads.keys())
            .chain([&ThreadNumber::MAIN])
            .collect();
        let unreported = WatchedThread::default();
        let threads = numbers.into_iter().map(|number| (*number, threads.get(number).unwrap_or(&unreported)));
        threads.filter(|(_, it)| it.end_tick.is_none()).map(|(number, it)| self.locate(number, it, namer)).collect()
    }

    fn locate(&self, number: ThreadNumber, thread: &WatchedThread, namer: &StackNamer) -> LocatedThread<'a> {
        let &Self { latest, recent, now_s } = self;
        let last_s = latest.time_s(recent.last_tick);
        let is_recent = |tick, seconds| tick != 0 && last_s - latest.time_s(tick) <= seconds;
        let (sample, mpi_thread) = (recent.samples.get(&number), latest.mpi.threads.get(&number));
        let moved_tick = sample.map_or(0, |it| it.tick).max(mpi_thread.map_or(0, |it| it.last_tick));
        let is_asleep =
            thread.sleep.as_ref().is_some_and(|(it, cpu_ns)| *cpu_ns >= thread.cpu_ns && it.tick >= moved_tick);
        let seen_stack = thread.sleep.iter().map(|(sleep, _)| sleep).chain(sample).max_by_key(|it| it.tick);
        let name = |SeenStack { frames, reached_root, .. }: &SeenStack| {
            namer.name(frames.iter().map(|&frame| latest.modules.instruction(frame)), *reached_root)
        };
        let named = seen_stack.map(name);
        let mut locations = named.as_ref().map_or(&[][..], |named| &named.locations).to_vec();
        let mut seen_tick = seen_stack.map(|it| it.tick);
        if is_asleep {
            // Any usage report since then would have shown that it had run.
            seen_tick = seen_tick.max(latest.usages[1].map(|usage| usage.tick));
        }
        let is_sampled = sample.is_some_and(|it| Some(it.tick) == seen_tick && is_recent(it.tick, FRESH_S));
        let mut is_current = is_asleep || is_sampled && !latest.is_paused();
        let is_seen_in_mpi = is_current && named.as_ref().is_some_and(|named| named.is_in_mpi);

        let open = mpi_thread
            .and_then(|mpi_thread| mpi_thread.open.as_ref())
            .filter(|open| !open.is_polling || is_seen_in_mpi);
        let mut call = locations.last().filter(|_| is_seen_in_mpi).map(|&at| namer.code.name(at).to_owned());
        let mut unsampled_call = None;
        if let Some(open) = open.filter(|open| !open.is_polling) {
            (call, is_current) = (Some(latest.mpi.function(&open.call).to_owned()), true);
            if seen_tick.is_none_or(|tick| tick < open.call.entered) {
                let site = latest.mpi.sites.get(&open.call.site).map(|site| latest.modules.instruction(site.frame));
                locations = namer.name(site.into_iter(), false).locations;
                (seen_tick, unsampled_call) = (Some(recent.last_tick), call.clone());
            }
        }
        let state = match () {
            () if call.is_some() => State::Mpi,
            () if is_asleep => State::Blocked,
            () if latest.is_paused() => State::Paused,
            // Usage reports are a second apart.
            () if is_sampled || is_recent(thread.busy_tick, 1.0 + FRESH_S / 2.0) => State::Computing,
            () => State::Unknown,
        };
        let is_in_spinning_library = |at: &Location| {
            let module = namer.code.function(at.function).module.as_deref().unwrap_or_default();
            SPINNING_LIBRARIES.iter().any(|library| module.starts_with(library))
        };
        let is_working = match state {
            State::Blocked => false,
            State::Mpi => open.is_none_or(|open| open.is_polling),
            _ => !locations.last().is_some_and(is_in_spinning_library),
        };
        let function = unsampled_call.clone().or_else(|| Some(symbols::shorten(namer.code.name(*locations.last()?))));
        let stack = locations.iter().map(|&at| namer.code.site(at)).chain(unsampled_call).collect();
        let age_s = seen_tick.map(|tick| (now_s - latest.time_s(tick)).max(0.0));
        let openmp_number = latest.threads.get(&number).and_then(|thread| thread.openmp_number);
        LocatedThread {
            snapshot: ThreadSnapshot {
                number,
                openmp_number,
                state,
                call,
                wait: None,
                function,
                stack,
                age_s,
                is_current,
            },
            open,
            is_working,
        }
    }
}
