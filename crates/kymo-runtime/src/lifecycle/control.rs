//! Does what the control file asks for, and acknowledges it.

use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kymo_format::capture::Capture;
use kymo_format::control::{Control, Head, POLL_NS};
use kymo_format::fact::{Acknowledgement, Notice};

use super::relay::{Relay, read_file};
use crate::recorder::facts::{self, FactBatch};
use crate::recorder::state::{self, Change};
use crate::recorder::threads::UsageScope;
use crate::recorder::{Image, steering};
use crate::sources;

/// A process that ends sooner never makes a relay.
const FIRST_LOOK_NS: u64 = 100_000_000;
/// How long after a round's start the relay is looked at again, for what another process has put there.
const SECOND_LOOK_NS: u64 = 200_000_000;

/// The last sequence number taken.
static SEEN: AtomicU64 = AtomicU64::new(0);

/// A new program takes the settings as they stand, and not the marks before its time. A forked child has them already.
pub fn inherit(image: &Image) {
    if image.fork_depth == 0 {
        take_at_start(image);
    }
    if SEEN.load(Relaxed) != 0 {
        acknowledge(image);
    }
}

#[inline(never)]
fn take_at_start(image: &Image) {
    let mut buffer = [MaybeUninit::uninit(); _];
    if let Some(control) = Control::from_file(read_file(image, &mut buffer)) {
        apply(image, &control.head, 0);
        SEEN.store(control.head.sequence, Relaxed);
    }
}

/// The helper's watch. All processes of a host wake at the same moments, which disturbs a parallel job least.
pub struct Watch {
    due_ns: u64,
    relay: Relay,
    /// What the stream last said is captured, and when it may next say so.
    told: Capture,
    may_tell_ns: u64,
}

impl Watch {
    pub fn new(image: &Image) -> Self {
        let due_ns = image.clock.microseconds() * 1000 + FIRST_LOOK_NS;
        Self { due_ns, relay: Relay::default(), told: image.settings.capture, may_tell_ns: 0 }
    }

    /// Returns the nanoseconds until the next look.
    pub fn look_if_due(&mut self, image: &'static Image) -> u64 {
        let now_ns = image.clock.microseconds() * 1000;
        // The second test catches a system clock that was set back.
        if now_ns >= self.due_ns || self.due_ns - now_ns > POLL_NS {
            let (round, since_ns) = (now_ns / POLL_NS, now_ns % POLL_NS);
            self.due_ns = round * POLL_NS + if since_ns < SECOND_LOOK_NS { SECOND_LOOK_NS } else { POLL_NS };
            self.look(image, round);
        }
        self.tell_of_change(image, now_ns);
        self.due_ns - now_ns
    }

    /// Arm NN's server follows what the program sets, too. One that keeps changing it is told of only now and then.
    #[inline(never)]
    fn tell_of_change(&mut self, image: &Image, now_ns: u64) {
        if now_ns >= self.may_tell_ns && steering::current().capture != self.told {
            (self.told, self.may_tell_ns) = (acknowledge(image), now_ns + SECOND_LOOK_NS);
        }
    }

    #[inline(never)]
    fn look(&mut self, image: &'static Image, round: u64) {
        let (mut buffer, seen) = ([MaybeUninit::uninit(); _], SEEN.load(Relaxed));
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
            // First, so that a thread which has woken is known to have left its last sleep.
            super::exit::write_totals(image, UsageScope::Changed, None);
            sources::ALL.iter().for_each(|source| source.write_snapshot(image));
            FactBatch::<{ facts::SMALL }>::new(image).add_clock_pair();
            // What could not be copied is still in its slot.
            image.live.copy_all_slots(image, |_, _, _| ());
        }
        SEEN.store(control.head.sequence, Relaxed);
        self.told = acknowledge(image);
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
        sequence: SEEN.load(Relaxed),
        is_paused: now.is_paused != 0,
        is_stopped: state::current().is_stopped(),
        rate_hz: now.rate_hz,
        period_us: now.capture.period_us,
        backends: &now.capture.backends,
        counters: now.capture.names(),
    });
    now.capture
}
