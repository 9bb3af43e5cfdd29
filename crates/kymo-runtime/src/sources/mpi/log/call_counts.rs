//! Exact totals of the calls that are not recorded.

use core::sync::atomic::AtomicU64;

use kymo_format::mpi::{Counter, Event, Target, Traffic, size_class};
use rustix::io::Errno;

use crate::os::map::Map;
use crate::recorder::counts::{self, Counts};
use crate::recorder::live_file::Loss;
use crate::recorder::{Image, names};

#[derive(zerocopy::FromZeros)]
pub struct CallCounts {
    counts: Counts,
    /// Counters that change together, by a key of what they count.
    pairs: Map<[&'static AtomicU64; 2]>,
}

const CALLS: u64 = 1 << 56;
const BYTES: u64 = 2 << 56;
const POLLS: u64 = 3 << 56;
const MESSAGES: u64 = 4 << 56;

impl CallCounts {
    pub fn start(&mut self, image: &Image, thread: u32) {
        self.counts.start(image, thread);
    }

    pub fn end(&mut self, image: &Image) {
        self.counts.end(image);
    }

    #[inline(always)]
    pub fn call(&mut self, image: &Image, site: u32, ticks: u64) {
        self.add(image, CALLS | u64::from(site), || [Counter::Calls { site }, Counter::Ticks { site }], [1, ticks]);
    }

    #[inline(always)]
    pub fn failed_poll(&mut self, image: &Image, site: u32, ticks: u64) {
        let counters = || [Counter::FailedPolls { site }, Counter::FailedPollTicks { site }];
        self.add(image, POLLS | u64::from(site), counters, [1, ticks]);
    }

    /// `copies` is the number of ranks that a collective's target stands for.
    #[inline(always)]
    pub fn event(&mut self, image: &Image, site: u32, event: &Event, copies: u64) {
        let (site, bytes, messages) = match *event {
            Event::Sent { message, .. } => {
                (site, message.bytes, Some((Traffic::PointToPoint, Target::Rank(message.envelope.peer))))
            }
            Event::Received { message, posted } => (posted.map_or(site, |posted| posted.site), message.bytes, None),
            Event::Contributed { to, bytes } => (site, bytes, Some((Traffic::Collective, to))),
            Event::OneSided { target, bytes, is_get } => {
                (site, bytes, Some((if is_get { Traffic::Get } else { Traffic::Put }, Target::Rank(target))))
            }
            Event::Collected { bytes } | Event::File { bytes, .. } => (site, bytes, None),
            _ => return,
        };
        let total = bytes.saturating_mul(copies);
        self.add(image, BYTES | u64::from(site), || [Counter::Bytes { site }; 2], [total, 0]);
        if let Some((traffic, to)) = messages {
            let (which, number) = match to {
                Target::Rank(rank) => (0, rank),
                Target::Others(group) => (1, group),
                Target::Higher(group) => (2, group),
            };
            let size_class = size_class(bytes);
            let key = MESSAGES | (traffic as u64) << 48 | which << 40 | u64::from(size_class) << 32 | u64::from(number);
            let counters =
                || [Counter::Messages { traffic, to, size_class }, Counter::MessageBytes { traffic, to, size_class }];
            self.add(image, key, counters, [1, bytes]);
        }
    }

    #[inline(always)]
    fn add(&mut self, image: &Image, key: u64, counters: impl FnOnce() -> [Counter; 2], amounts: [u64; 2]) {
        match self.pairs.get(key).copied().or_else(|| self.define(image, key, counters())) {
            Some(pair) => pair.into_iter().zip(amounts).for_each(|(counter, amount)| counts::add(counter, amount)),
            None => image.live.count_loss(Loss::Events, 1, Errno::NOMEM.into()),
        }
    }

    #[cold]
    fn define(&mut self, image: &Image, key: u64, counters: [Counter; 2]) -> Option<[&'static AtomicU64; 2]> {
        let [first, second] = counters.map(|counter| match counter {
            Counter::Calls { site } => self.counts.counter(image, site),
            _ => self.counts.counter(image, names::intern(image, counter.name()?)?.fact.id),
        });
        self.pairs.insert(key, [first?, second?]).copied()
    }
}
