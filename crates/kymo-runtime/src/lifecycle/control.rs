//! Does what the control file asks for, and acknowledges it.

use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kymo_format::capture::Capture;
use kymo_format::control::{Control, Head, POLL_NS};
use kymo_format::fact::{Acknowledgement, Notice};

use super::relay::{self, Relay, read_file};
use crate::recorder::facts::{self, FactBatch};
use crate::recorder::state::{self, Change};
use crate::recorder::threads::UsageScope;
use crate::recorder::{Image, steering};
use crate::sources;

/// A process that ends before this never opens the relay, which keeps short processes cheap.
const FIRST_POLL_NS: u64 = 100_000_000;
/// Time is divided into *rounds* of [`POLL_NS`]. This long after a round's start the relay is read again, for what
/// another process has put there meanwhile.
const SECOND_POLL_NS: u64 = 200_000_000;

/// That of the last request that was applied.
static LAST_SEQUENCE: AtomicU64 = AtomicU64::new(0);

/// A new program applies the settings as they stand, but not the marks from before it started. A forked child has the
/// settings already.
pub fn inherit(image: &Image) {
    // Most jobs have no control file, and the buffer for one is several fresh pages of stack.
    if image.fork_depth == 0 && relay::has_control_file(image) {
        apply_at_start(image);
    }
    if LAST_SEQUENCE.load(Relaxed) != 0 {
        acknowledge(image);
    }
}

#[inline(never)]
fn apply_at_start(image: &Image) {
    let mut buffer = [MaybeUninit::uninit(); _];
    if let Some(control) = Control::from_file(read_file(image, &mut buffer)) {
        apply(image, &control.head, 0);
        LAST_SEQUENCE.store(control.head.sequence, Relaxed);
    }
}

/// Polls the control file, on the helper thread. All processes of a host wake at the same moments, which disturbs a
/// parallel job least.
pub struct ControlPoller {
    due_ns: u64,
    relay: Relay,
    /// The counter settings in the last acknowledgement, and when the next may be written.
    acknowledged_capture: Capture,
    next_acknowledgement_ns: u64,
}

impl ControlPoller {
    pub fn new(image: &Image) -> Self {
        let due_ns = image.clock.microseconds() * 1000 + FIRST_POLL_NS;
        Self {
            due_ns,
            relay: Relay::default(),
            acknowledged_capture: image.settings.capture,
            next_acknowledgement_ns: 0,
        }
    }

    /// Returns the nanoseconds until the next poll.
    pub fn poll_if_due(&mut self, image: &'static Image) -> u64 {
        let now_ns = image.clock.microseconds() * 1000;
        // The second test catches a system clock that was set back.
        if now_ns >= self.due_ns || self.due_ns - now_ns > POLL_NS {
            let (round, since_ns) = (now_ns / POLL_NS, now_ns % POLL_NS);
            self.due_ns = round * POLL_NS + if since_ns < SECOND_POLL_NS { SECOND_POLL_NS } else { POLL_NS };
            self.poll(image, round);
        }
        self.acknowledge_capture_change(image, now_ns);
        self.due_ns - now_ns
    }

    /// Acknowledges counter settings that the program changed itself, since Arm NN's server reads those too. The rate
    /// is limited, for a program that keeps changing them.
    #[inline(never)]
    fn acknowledge_capture_change(&mut self, image: &Image, now_ns: u64) {
        if now_ns >= self.next_acknowledgement_ns && steering::current().capture != self.acknowledged_capture {
            (self.acknowledged_capture, self.next_acknowledgement_ns) = (acknowledge(image), now_ns + SECOND_POLL_NS);
        }
    }

    #[inline(never)]
    fn poll(&mut self, image: &'static Image, round: u64) {
        let (mut buffer, seen) = ([MaybeUninit::uninit(); _], LAST_SEQUENCE.load(Relaxed));
        let control = Control::from_file(self.relay.read(image, round, &mut buffer));
        let Some(control) = control.filter(|control| control.head.sequence > seen) else { return };
        if !state::current().is_stopped() {
            apply(image, &control.head, seen);
            if control.head.asked.dropped_mark > seen {
                image.notice(Notice::MARKS_MISSED, None);
            }
            let new_marks = control.marks().filter(|mark| mark.sequence > seen);
            new_marks.for_each(|mark| state::mark(image, mark.kind, mark.label));
        }
        if control.head.asked.snapshot > seen {
            // The usage comes first, so that a reader knows which threads have woken since their last recorded sleep.
            super::exit::write_totals(image, UsageScope::Changed);
            sources::ALL.iter().for_each(|source| source.write_snapshot(image));
            FactBatch::<{ facts::SMALL }>::new(image).add_clock_pair();
            // What could not be copied is still in its slot.
            image.live.copy_all_slots(image, |_, _, _| ());
        }
        LAST_SEQUENCE.store(control.head.sequence, Relaxed);
        self.acknowledged_capture = acknowledge(image);
        image.send_to_server();
    }
}

fn apply(image: &Image, head: &Head, seen: u64) {
    let asked = &head.asked;
    if [asked.rate, asked.period, asked.counters, asked.backends].into_iter().any(|sequence| sequence > seen) {
        steering::replace(|current| head.applied_to(current, seen));
    }
    if asked.pause > seen {
        let may_record = head.steering.is_paused == 0 && state::is_in_window(image);
        state::change(image, if may_record { Change::Resume } else { Change::Pause });
    }
    if asked.stop > seen {
        state::change(image, Change::Stop);
    }
}

#[inline(never)]
fn acknowledge(image: &Image) -> Capture {
    let now = steering::current();
    FactBatch::<{ facts::LARGE }>::new(image).add(Acknowledgement {
        tick: image.now(),
        sequence: LAST_SEQUENCE.load(Relaxed),
        is_paused: now.is_paused != 0,
        is_stopped: state::current().is_stopped(),
        rate_hz: now.rate_hz,
        period_us: now.capture.period_us,
        backends: &now.capture.backends,
        counters: now.capture.names(),
    });
    now.capture
}
