//! Samples one thread on the perf events of `--event`.
//!
//! They raise the same signal as the CPU clock does. Each has a ring, whose head tells how often it has overflowed.

use core::cell::Cell;
use core::ptr::NonNull;

use kymo_format::chunk::MetricId;
use kymo_format::event::{Event, MOST_EVENTS};
use kymo_format::fact::{Metric, Notice};
use rustix::io::Errno;
use zerocopy::FromZeros;

use crate::os::perf::{self, Overflows};
use crate::os::text::CStrBuffer;
use crate::os::{Tid, descriptors, memory};
use crate::recorder::Image;
use crate::recorder::sample_writer::SampleWriter;
use crate::recorder::thread_state::Exclusive;

/// The place of `data_head` in `perf_event_mmap_page`.
const HEAD_OFFSET: usize = 1024;
/// A sample with no fields is only its header.
const RECORD_BYTES: u64 = 8;
/// A thread's first events are cheap to miss only where they come by the million.
const FIRST_HARDWARE_PERIOD: u64 = 10_007;
/// The period is reviewed after this many samples.
const REVIEW_SAMPLES: u64 = 32;
/// It changes by at most this factor at once, and only if it is off by more than the other.
const LARGEST_STEP: f64 = 64.0;
const TOLERANCE: f64 = 3.0;

#[derive(FromZeros)]
pub struct EventSamplers(pub [EventSampler; MOST_EVENTS]);

#[derive(FromZeros)]
pub struct EventSampler {
    ring: Cell<Option<NonNull<u8>>>,
    head: Cell<u64>,
    /// Events from one sample to the next.
    period: Cell<u64>,
    /// Since the last review.
    samples: Cell<u64>,
    reviewed_cpu_ns: Cell<u64>,
    pub writer: Exclusive<SampleWriter>,
}

fn ring_bytes() -> usize {
    2 * crate::arch::page_bytes()
}

pub fn wanted(image: &Image) -> impl Iterator<Item = (MetricId, &Event)> {
    (MetricId::FIRST_DECLARED.0..).map(MetricId).zip(&image.settings.events).take_while(|(_, event)| event.is_set())
}

pub fn declare(image: &Image) {
    for (id, event) in wanted(image) {
        let mut name = CStrBuffer::<32>::new();
        let name = name.format(format_args!("{event}")).as_c_str().to_bytes();
        image.write(Metric { id: id.0.into(), name, unit: b"events" });
    }
}

impl EventSampler {
    pub fn prepare(&self, thread: u32, metric: MetricId, event: &Event) {
        self.period.set(if event.is_software() { 1 } else { FIRST_HARDWARE_PERIOD });
        self.writer.with(|writer| writer.start(thread, metric));
    }

    /// With signals blocked.
    pub fn start(&self, image: &Image, event: &Event, signal: i32) {
        self.stop();
        let (tid, sample_period, flags) = (Tid::current(), self.period.get(), perf::DISABLED | perf::USER_ONLY);
        let attributes =
            perf::Attributes { kind: event.kind, config: event.config, sample_period, flags, ..Default::default() };
        let ring: Result<_, Errno> = descriptors::with_private_table(|_| {
            let event = perf::open(attributes, perf::REMOVE_ON_EXEC, tid)?;
            perf::signal_overflows(&event, tid, signal)?;
            perf::map_and_enable(event, ring_bytes(), Overflows::Any)
        });
        self.ring.set(ring.inspect_err(|&errno| image.notice(Notice::EVENT_REFUSED, Some(errno))).ok());
        self.head.set(0);
        self.samples.set(0);
        self.reviewed_cpu_ns.set(crate::os::usage::own_cpu_ns());
    }

    pub fn stop(&self) {
        if let Some(ring) = self.ring.take() {
            // SAFETY: `start` mapped it for this sampler.
            unsafe { memory::unmap(ring, ring_bytes()) };
        }
    }

    /// How many periods have passed since the last call, and how many events one has.
    pub fn take_overflows(&self) -> (u64, u64) {
        // SAFETY: the word lies in the mapped ring's first page.
        let head = self.ring.get().map(|ring| unsafe { ring.add(HEAD_OFFSET).cast::<u64>().read_volatile() });
        (head.map_or(0, |head| head.wrapping_sub(self.head.replace(head)) / RECORD_BYTES), self.period.get())
    }

    /// After a sample. True if the period has changed, so that samples come about each `wanted_ns` of CPU time.
    pub fn review(&self, wanted_ns: u64) -> bool {
        self.samples.update(|samples| (samples + 1) % REVIEW_SAMPLES);
        if self.samples.get() != 0 {
            return false;
        }
        let cpu_ns = crate::os::usage::own_cpu_ns();
        let took_ns = cpu_ns.saturating_sub(self.reviewed_cpu_ns.replace(cpu_ns)).max(1);
        let factor = ((REVIEW_SAMPLES * wanted_ns) as f64 / took_ns as f64).clamp(1.0 / LARGEST_STEP, LARGEST_STEP);
        // Odd, so as not to keep step with loops over powers of two.
        let period = (self.period.get() as f64 * factor) as u64 | 1;
        !(1.0 / TOLERANCE..TOLERANCE).contains(&factor) && self.period.replace(period) != period
    }
}
