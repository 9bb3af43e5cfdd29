//! Writes where each thread sleeps now, for live views.

use kymo_format::fact::Asleep;
use kymo_format::stack::{MAX_DEPTH, MAX_FRAME_BYTES, Stack};
use zerocopy::FromZeros;

use super::outside::{self, Sleep};
use super::{Sampling, known_stacks};
use crate::recorder::Image;
use crate::recorder::facts::{self, FactBatch};
use crate::recorder::room::Use;
use crate::recorder::threads::ThreadRecord;

const CHECK_INTERVAL_US: u64 = 450_000;
/// A thread that has used less CPU time than this between two checks is mostly asleep.
const MOSTLY_ASLEEP_CPU_NS: u64 = 20_000_000;
/// Such threads need a new walk at every check, so only this many get one.
const MAX_MOSTLY_ASLEEP: u32 = 16;
const FACT_BYTES: usize = facts::SMALL + MAX_DEPTH * MAX_FRAME_BYTES;

#[derive(FromZeros)]
pub struct Schedule {
    last_check_us: u64,
}

/// One check of all threads.
pub struct Turn {
    mostly_asleep: u32,
}

/// What has been seen and written of one thread. CPU times are stored plus one.
#[derive(Default, FromZeros)]
pub struct CurrentSleep {
    seen_cpu_ns: u64,
    written_cpu_ns: u64,
    written_checksum: u64,
}

impl Schedule {
    pub fn take_turn(&mut self, image: &Image) -> Option<Turn> {
        let now_us = image.clock.microseconds();
        (now_us.abs_diff(self.last_check_us) >= CHECK_INTERVAL_US && image.admits(Use::Sleeps)).then(|| {
            self.last_check_us = now_us;
            Turn { mostly_asleep: 0 }
        })
    }
}

impl Turn {
    pub fn check(&mut self, image: &Image, thread: &ThreadRecord, current: &mut CurrentSleep, sampling: &mut Sampling) {
        let Some(cpu_ns) = thread.snapshot().map(|snapshot| snapshot.cpu_ns + 1) else { return };
        let seen_ns = core::mem::replace(&mut current.seen_cpu_ns, cpu_ns);
        let used_ns = if seen_ns == 0 { u64::MAX } else { cpu_ns.abs_diff(seen_ns) };
        let is_mostly_asleep = (1..MOSTLY_ASLEEP_CPU_NS).contains(&used_ns) && self.mostly_asleep < MAX_MOSTLY_ASLEEP;
        self.mostly_asleep += u32::from(is_mostly_asleep);
        if (used_ns == 0 || is_mostly_asleep) && current.written_cpu_ns != cpu_ns {
            current.write(image, thread, sampling);
        }
    }
}

impl CurrentSleep {
    /// `None` if the thread is running, or its sleep is written already.
    #[inline(never)]
    pub fn write(&mut self, image: &Image, record: &ThreadRecord, sampling: &mut Sampling) -> Option<()> {
        let tid = record.snapshot().filter(|snapshot| snapshot.cpu_ns + 1 != self.written_cpu_ns)?.tid;
        let sleep = outside::find_sleep(image, record, tid, &mut sampling.walker);
        let Sleep { thread, stack, .. } = sleep.filter(|sleep| !sleep.is_over)?;
        let checksum = known_stacks::checksum(&stack);
        let is_repeat =
            core::mem::replace(&mut self.written_checksum, checksum) == checksum && self.written_cpu_ns != 0;
        self.written_cpu_ns = thread.cpu_ns + 1;
        let (reached_root, stack) = (stack.reached_root, Stack::new(if is_repeat { &[] } else { stack.frames }));
        let fact = Asleep { tick: image.now(), thread: thread.number, cpu_ns: thread.cpu_ns, reached_root, stack };
        FactBatch::<FACT_BYTES>::paced(image, Use::Sleeps).add(fact);
        Some(())
    }
}
