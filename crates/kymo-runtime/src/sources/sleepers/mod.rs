//! Notes where threads sleep. They raise no sample, and a signal would interrupt their system calls, so the helper
//! walks their stacks from outside. Everything here runs on the helper thread.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU64};

use kymo_format::fact::Asleep;
use kymo_format::sample::{Frame, MAX_DEPTH};
use zerocopy::IntoBytes;

use super::Source;
use crate::os::text::{self, Text};
use crate::os::{file, memory};
use crate::recorder::facts::{self, Batch};
use crate::recorder::threads::{self, Glimpse, Thread};
use crate::recorder::{Image, state};
use crate::unwind::Unwinder;

/// A little less than the helper's longest sleep, so that looking needs no wake-up of its own.
const LOOK_INTERVAL_US: u64 = 450_000;
/// A thread that has used less than this between two looks is mostly asleep.
const DOZING_CPU_NS: u64 = 20_000_000;
/// Of threads that keep waking, only so many are walked at one look.
const MOST_DOZERS: u32 = 16;
const FACT_BYTES: usize = facts::SMALL + MAX_DEPTH * size_of::<Frame>();

static LAST_LOOK_US: AtomicU64 = AtomicU64::new(0);
static UNWINDER: AtomicPtr<Unwinder> = AtomicPtr::new(core::ptr::null_mut());

pub struct Sleepers;

impl Source for Sleepers {
    fn leave_parent(&self) {
        // Its cache names modules that the child's stream has yet to define.
        UNWINDER.store(core::ptr::null_mut(), Relaxed);
    }

    fn do_chores(&self, image: &'static Image) -> Option<u64> {
        let now_us = image.clock.microseconds();
        if now_us.abs_diff(LAST_LOOK_US.load(Relaxed)) < LOOK_INTERVAL_US
            || !state::current().is_recording()
            || image.is_over_max_size()
        {
            return None;
        }
        LAST_LOOK_US.store(now_us, Relaxed);
        let mut dozers = 0;
        for thread in threads::all() {
            let Some(seen) = thread.glimpse() else { continue };
            let used_ns = seen.cpu_ns.abs_diff(thread.sleep.seen_cpu_ns.swap(seen.cpu_ns, Relaxed));
            let is_dozing = (1..DOZING_CPU_NS).contains(&used_ns) && dozers < MOST_DOZERS;
            dozers += u32::from(is_dozing);
            if used_ns == 0 || is_dozing {
                note_sleep(image, thread, seen);
            }
        }
        None
    }

    fn write_snapshot(&self, image: &'static Image) {
        if !state::current().is_stopped() {
            threads::all().for_each(|thread| _ = thread.glimpse().and_then(|seen| note_sleep(image, thread, seen)));
        }
    }
}

/// `None` if the thread is running, or its sleep is written already.
#[inline(never)]
fn note_sleep(image: &Image, thread: &Thread, seen: Glimpse) -> Option<()> {
    let written_cpu_ns = Some(thread.sleep.written_cpu_ns.load(Relaxed)).filter(|&cpu_ns| cpu_ns != seen.cpu_ns)?;
    let pointers = pointers_of(seen.tid)?;
    if UNWINDER.load(Relaxed).is_null() {
        UNWINDER.store(memory::allocate(size_of::<Unwinder>())?.cast().as_ptr(), Relaxed);
    }
    // SAFETY: all zeros is a valid unwinder, and only the helper uses this one.
    let unwinder = unsafe { &mut *UNWINDER.load(Relaxed) };
    let stack = unwinder.walk_sleeper(image, pointers.0, pointers.1)?;
    let tick = image.now();
    // The CPU clock is exact, so it shows even a thread that woke and came back to the same place.
    (!stack.frames.is_empty() && pointers_of(seen.tid) == Some(pointers) && thread.glimpse() == Some(seen))
        .then_some(())?;

    let frames = stack.frames.as_bytes();
    let checksum =
        frames.iter().fold(0x811c_9dc5, |hash: u32, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    let is_repeat = thread.sleep.written_checksum.swap(checksum, Relaxed) == checksum && written_cpu_ns != u64::MAX;
    let frames = if is_repeat { &[] } else { frames };
    write(image, Asleep { tick, thread: seen.number, cpu_ns: seen.cpu_ns, reached_root: stack.reached_root, frames });
    thread.sleep.written_cpu_ns.store(seen.cpu_ns, Relaxed);
    Some(())
}

#[inline(never)]
fn write(image: &Image, fact: Asleep) {
    Batch::<FACT_BYTES>::new(image).add(fact);
}

/// The stack and instruction pointers, which end the line unless it reads `running`.
fn pointers_of(tid: u32) -> Option<(u64, u64)> {
    let (mut path, mut line) = (Text::<48>::new(), [0; 256]);
    let line = file::read(path.format(format_args!("/proc/self/task/{tid}/syscall")).as_c_str(), &mut line);
    let mut numbers = line.rsplit(|&byte| byte == b' ').map(|word| text::number(word.strip_prefix(b"0x")?, 16));
    let (instruction, stack) = (numbers.next()??, numbers.next()??);
    Some((stack, instruction))
}
