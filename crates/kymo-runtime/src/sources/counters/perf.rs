//! The `perf` backend: an event for each counter on each thread that exists, which later threads inherit.
//!
//! The descriptors are the helper's, so another thread that needs the totals asks the helper to read them.

use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use kymo_format::counters::{self, PERF_EVENTS, PerfEvent, Value};
use rustix::fd::{BorrowedFd, IntoRawFd, OwnedFd};
use rustix::fs::{OFlags, RawDir};
use rustix::io::Errno;
use zerocopy::IntoBytes;

use super::built_in::{Selected, seconds, write_unavailable};
use crate::os::list::List;
use crate::os::{Tid, file, perf, text};
use crate::recorder::{Image, helper_wakeup};

/// How often the events are opened again because a thread was made meanwhile.
const MAX_TRIES: usize = 20;
const TIMEOUT_NS: i64 = 1_000_000_000;
const POLL_INTERVAL_NS: i64 = 100_000;

/// Each total plus one as last read, or 0 where there is none.
static TOTALS: [AtomicU64; PERF_EVENTS.len()] = [const { AtomicU64::new(0) }; PERF_EVENTS.len()];
static LAST_REQUEST: AtomicU32 = AtomicU32::new(0);
static LAST_SERVED: AtomicU32 = AtomicU32::new(0);

pub fn after_fork() {
    TOTALS.iter().for_each(|total| total.store(0, SeqCst));
    LAST_SERVED.store(LAST_REQUEST.load(SeqCst), SeqCst);
}

/// Has the helper open and read the selected events. If it does not answer, they are left out of the result.
pub fn wait_for_helper(selected: Selected) -> Selected {
    if !PERF_EVENTS.iter().any(|event| selected.has(event.id)) {
        return selected;
    }
    let request = LAST_REQUEST.fetch_add(1, SeqCst) + 1;
    helper_wakeup::request();
    for _ in 0..TIMEOUT_NS / POLL_INTERVAL_NS {
        if LAST_SERVED.load(SeqCst) >= request {
            return selected;
        }
        let _ = rustix::thread::nanosleep(&rustix::thread::Timespec { tv_sec: 0, tv_nsec: POLL_INTERVAL_NS });
    }
    selected.without(PERF_EVENTS.iter().map(|event| event.id))
}

pub fn last_read(add: &mut impl FnMut(u32, Value)) {
    for (event, total) in PERF_EVENTS.iter().zip(&TOTALS) {
        if let Some(total) = total.load(SeqCst).checked_sub(1) {
            add(event.id, if event.id == counters::TASK_CLOCK { seconds(total) } else { Value::Integer(total as i64) });
        }
    }
}

#[derive(zerocopy::FromZeros)]
pub struct PerfEvents {
    counters: [PerfCounter; PERF_EVENTS.len()],
    threads: List<Tid>,
}

#[derive(zerocopy::FromZeros)]
struct PerfCounter {
    descriptors: List<i32>,
    is_refused: bool,
    /// What events that are closed by now had counted.
    earlier: u64,
    total: u64,
}

impl PerfEvents {
    /// For a new helper, which has none of the last one's descriptors.
    pub fn forget_descriptors(&mut self) {
        self.counters.iter_mut().for_each(PerfCounter::forget_descriptors);
    }

    /// Opens what is newly selected and closes what no longer is, and answers any thread that waits.
    pub fn update(&mut self, image: &Image, selected: Selected) {
        let request = LAST_REQUEST.load(SeqCst);
        for (counter, event) in self.counters.iter_mut().zip(&PERF_EVENTS) {
            match (selected.has(event.id), counter.descriptors.is_empty()) {
                (true, true) if !counter.is_refused => {
                    if let Err(errno) = counter.open(event, &mut self.threads) {
                        counter.close();
                        counter.is_refused = true;
                        write_unavailable(image, event.id, counters::perf_refusal(errno.raw_os_error()).as_bytes());
                    }
                }
                (false, false) => {
                    counter.read();
                    counter.close();
                }
                _ => {}
            }
        }
        if request != LAST_SERVED.load(SeqCst) {
            self.read();
            LAST_SERVED.store(request, SeqCst);
        }
    }

    pub fn read(&mut self) {
        for (counter, shared) in self.counters.iter_mut().zip(&TOTALS) {
            shared.store(counter.read().map_or(0, |total| total + 1), SeqCst);
        }
    }
}

impl PerfCounter {
    /// A thread that is made meanwhile may or may not have inherited an event, so then all start over.
    fn open(&mut self, event: &PerfEvent, threads: &mut List<Tid>) -> Result<(), Errno> {
        for _ in 0..MAX_TRIES {
            threads.truncate(0);
            for_each_thread(|tid| _ = threads.push(tid))?;
            for &tid in threads.iter() {
                match open_event(event, tid) {
                    Ok(opened) => self.descriptors.push(opened.into_raw_fd()).ok_or(Errno::NOMEM)?,
                    Err(Errno::SRCH) => {}
                    Err(errno) => return Err(errno),
                }
            }
            let mut is_complete = true;
            for_each_thread(|tid| is_complete &= threads.contains(&tid))?;
            if is_complete {
                return Ok(());
            }
            self.close();
        }
        Err(Errno::AGAIN)
    }

    /// `None` if it is not open, or has had no turn on the processor's counters.
    fn read(&mut self) -> Option<u64> {
        self.descriptors.first()?;
        let mut sum = 0;
        for &descriptor in self.descriptors.iter() {
            let mut reading = [0u64; 3];
            // SAFETY: this helper opened it, and has not closed it.
            rustix::io::read(unsafe { BorrowedFd::borrow_raw(descriptor) }, reading.as_mut_bytes()).ok()?;
            // Where events outnumber the processor's counters they take turns, and each is scaled to the whole time.
            let [count, enabled_ns, running_ns] = reading.map(u128::from);
            sum += if running_ns >= enabled_ns { count } else { (count * enabled_ns).checked_div(running_ns)? };
        }
        self.total = self.total.max(self.earlier + sum as u64);
        Some(self.total)
    }

    fn close(&mut self) {
        // SAFETY: this helper opened them, and they are forgotten next.
        self.descriptors.iter().for_each(|&descriptor| unsafe { rustix::io::close(descriptor) });
        self.forget_descriptors();
    }

    fn forget_descriptors(&mut self) {
        self.descriptors.truncate(0);
        self.earlier = self.total;
    }
}

/// Visits every thread of the process but the calling one, which is the helper.
fn for_each_thread(mut visit: impl FnMut(Tid)) -> Result<(), Errno> {
    let (mut buffer, helper) = ([MaybeUninit::uninit(); 2048], Tid::current());
    let mut entries = RawDir::new(file::open(c"/proc/self/task", OFlags::RDONLY | OFlags::DIRECTORY)?, &mut buffer);
    while let Some(entry) = entries.next() {
        let tid = text::number(entry?.file_name().to_bytes(), 10).map(|tid| Tid(tid as u32));
        if let Some(tid) = tid.filter(|&tid| tid != helper) {
            visit(tid);
        }
    }
    Ok(())
}

/// Before Linux 5.13, forked children inherit the event too.
fn open_event(event: &PerfEvent, tid: Tid) -> Result<OwnedFd, Errno> {
    const INHERIT: u64 = 1 << 1;
    const ONLY_THREADS_INHERIT: u64 = 1 << 35;
    const ENABLED_AND_RUNNING_TIMES: u64 = 3;
    let attributes = perf::Attributes {
        kind: event.kind,
        config: event.config,
        read_format: ENABLED_AND_RUNNING_TIMES,
        flags: INHERIT | perf::USER_ONLY,
        ..perf::Attributes::default()
    };
    perf::open(attributes, ONLY_THREADS_INHERIT, tid)
}
