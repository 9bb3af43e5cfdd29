//! Notes where threads sleep. They raise no sample, and a signal would interrupt their system calls, so the helper
//! walks their stacks from outside. Everything here runs on the helper thread.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use kymo_format::fact::Asleep;
use kymo_format::stack::{MAX_DEPTH, MAX_FRAME_BYTES, Stack};
use zerocopy::IntoBytes;

use super::Source;
use crate::os::atomic_ref::AtomicRef;
use crate::os::spin_lock::SpinLock;
use crate::os::text::{self, CStrBuffer};
use crate::os::{Tid, file, memory};
use crate::recorder::facts::{self, FactBatch};
use crate::recorder::room::Use;
use crate::recorder::threads::{self, ThreadRecord, ThreadSnapshot};
use crate::recorder::{Image, state};
use crate::unwind::Unwinder;

/// A little less than the helper's longest sleep, so that checking needs no wake-up of its own.
const CHECK_INTERVAL_US: u64 = 450_000;
/// A thread that has used less CPU time than this between two checks is mostly asleep.
const MOSTLY_ASLEEP_CPU_NS: u64 = 20_000_000;
/// Such threads need a new walk at every check, so only this many get one.
const MAX_MOSTLY_ASLEEP: u32 = 16;
const FACT_BYTES: usize = facts::SMALL + MAX_DEPTH * MAX_FRAME_BYTES;

static LAST_CHECK_US: AtomicU64 = AtomicU64::new(0);
static UNWINDER: AtomicRef<SpinLock<Unwinder>> = AtomicRef::new();

pub struct Sleepers;

impl Source for Sleepers {
    fn after_fork(&self) {
        // Its cache names modules that the child's stream has yet to define.
        UNWINDER.set(None);
    }

    fn poll(&self, image: &'static Image) -> Option<u64> {
        let now_us = image.clock.microseconds();
        if now_us.abs_diff(LAST_CHECK_US.load(Relaxed)) < CHECK_INTERVAL_US
            || !state::current().is_recording()
            || !image.admits(Use::Sleeps)
        {
            return None;
        }
        LAST_CHECK_US.store(now_us, Relaxed);
        let mut mostly_asleep = 0;
        for thread in threads::all() {
            let Some(snapshot) = thread.snapshot() else { continue };
            let used_ns = snapshot.cpu_ns.abs_diff(thread.sleep.seen_cpu_ns.swap(snapshot.cpu_ns, Relaxed));
            let is_mostly_asleep = (1..MOSTLY_ASLEEP_CPU_NS).contains(&used_ns) && mostly_asleep < MAX_MOSTLY_ASLEEP;
            mostly_asleep += u32::from(is_mostly_asleep);
            if used_ns == 0 || is_mostly_asleep {
                record_sleep(image, thread, snapshot);
            }
        }
        None
    }

    fn write_snapshot(&self, image: &'static Image) {
        if !state::current().is_stopped() {
            for thread in threads::all() {
                if let Some(snapshot) = thread.snapshot() {
                    record_sleep(image, thread, snapshot);
                }
            }
        }
    }
}

/// `None` if the thread is running, or its sleep is written already.
#[inline(never)]
fn record_sleep(image: &Image, thread: &ThreadRecord, snapshot: ThreadSnapshot) -> Option<()> {
    let written_cpu_ns = Some(thread.sleep.written_cpu_ns.load(Relaxed)).filter(|&cpu_ns| cpu_ns != snapshot.cpu_ns)?;
    let pointers = pointers_of(snapshot.tid).filter(|_| thread.list())?;
    let unwinder = UNWINDER.get().or_else(|| Some(UNWINDER.set_if_empty(memory::leak_zeroed()?)))?;
    unwinder.with(|unwinder| {
        let stack = unwinder.walk_sleeper(image, pointers.0, pointers.1)?;
        let tick = image.now();
        // The stack is valid only if the thread has not run meanwhile. Its CPU clock is exact, so it shows even a thread
        // that woke and came back to the same place.
        if stack.frames.is_empty() || pointers_of(snapshot.tid) != Some(pointers) || thread.snapshot() != Some(snapshot)
        {
            return None;
        }

        let frames = stack.frames.as_bytes();
        let checksum =
            frames.iter().fold(0x811c_9dc5, |hash: u32, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        let is_repeat = thread.sleep.written_checksum.swap(checksum, Relaxed) == checksum && written_cpu_ns != u64::MAX;
        let frames = Stack::new(if is_repeat { &[] } else { stack.frames });
        write(
            image,
            Asleep {
                tick,
                thread: snapshot.number,
                cpu_ns: snapshot.cpu_ns,
                reached_root: stack.reached_root,
                stack: frames,
            },
        );
        thread.sleep.written_cpu_ns.store(snapshot.cpu_ns, Relaxed);
        Some(())
    })
}

#[inline(never)]
fn write(image: &Image, fact: Asleep) {
    FactBatch::<FACT_BYTES>::paced(image, Use::Sleeps).add(fact);
}

/// A sleeping thread's stack and instruction pointers. They end the line in `/proc`, which for a running thread is just
/// `running`.
fn pointers_of(Tid(tid): Tid) -> Option<(u64, u64)> {
    let (mut path, mut line) = (CStrBuffer::<48>::new(), [0; 256]);
    let line = file::read(path.format(format_args!("/proc/self/task/{tid}/syscall")).as_c_str(), &mut line);
    let mut numbers = line.rsplit(|&byte| byte == b' ').map(|word| text::number(word.strip_prefix(b"0x")?, 16));
    let (instruction, stack) = (numbers.next()??, numbers.next()??);
    Some((stack, instruction))
}
