//! When a capture is taken, and where it goes.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use kymo_format::capture::{self, Capture};
use kymo_format::chunk::{Header, Kind};
use kymo_format::counters::{self, Backend, Value};
use kymo_format::fact::Notice;
use kymo_format::wire::Writer;
use rustix::io::Errno;

use super::built_in::Selected;
use super::{perf, process, user};
use crate::os::atomic_ref::AtomicRef;
use crate::os::spin_lock::SpinLock;
use crate::os::{Tid, memory, stack};
use crate::recorder::chunk_writer::ChunkWriter;
use crate::recorder::live_file::Loss;
use crate::recorder::room::Use;
use crate::recorder::{Image, state, steering, totals};

const SLOT_BYTES: usize = 16 << 10;
/// A larger capture is several records with one tick.
const RECORD_VALUES: usize = 32;
/// The thread number in the chunks of the final captures. The helper's periodic ones have 0.
const FINAL_CAPTURES_THREAD: u32 = 1;

static FINAL_CAPTURES: AtomicU32 = AtomicU32::new(0);

#[derive(zerocopy::FromZeros)]
struct PeriodicCapture {
    chunks: ChunkWriter,
    last_tick: u64,
    period_us: u64,
    due_us: u64,
    /// The helper whose descriptors these are. A new one starts with none.
    tid: Tid,
    files: process::ProcFiles,
    events: perf::PerfEvents,
}

/// Only the helper uses it after the start. A forked child gets a new one, without its parent's slot and events.
static PERIODIC: AtomicRef<SpinLock<PeriodicCapture>> = AtomicRef::new();

pub fn start(image: &Image) {
    PERIODIC.set(memory::leak_zeroed().map(|new| &*new));
    if let Some(periodic) = PERIODIC.get() {
        periodic.with(|periodic| periodic.set_period(&steering::current().capture, image.clock.microseconds()));
    }
    FINAL_CAPTURES.store(0, Relaxed);
}

/// Waits for the helper to open the perf events, so that they count from the program's first instruction.
pub fn wait_for_perf() {
    perf::wait_for_helper(Selected::of(&steering::current().capture));
}

/// On the helper thread. Returns the nanoseconds until the next capture.
pub fn take_if_due(image: &Image) -> Option<u64> {
    PERIODIC.get()?.with(|periodic| poll(image, periodic))
}

fn poll(image: &Image, periodic: &mut PeriodicCapture) -> Option<u64> {
    if core::mem::replace(&mut periodic.tid, Tid::current()) != periodic.tid {
        periodic.files = process::ProcFiles::default();
        periodic.events.forget_descriptors();
    }
    let now = steering::current();
    let selected = if state::current().is_stopped() { Selected::NONE } else { Selected::of(&now.capture) };
    periodic.events.update(image, selected);
    let now_us = image.clock.microseconds();
    periodic.set_period(&now.capture, now_us);
    if periodic.period_us == 0 || state::current().is_stopped() {
        return None;
    }
    if let Some(late_us) = now_us.checked_sub(periodic.due_us) {
        // From the deadline and not from now, so that lateness does not add up.
        periodic.due_us = now_us + periodic.period_us - late_us % periodic.period_us;
        if now.is_paused == 0 {
            periodic.take(image, &now.capture, selected);
        }
    }
    Some(periodic.due_us.saturating_sub(image.clock.microseconds()) * 1000)
}

impl PeriodicCapture {
    fn set_period(&mut self, capture: &Capture, now_us: u64) {
        let period_us = if capture.period_us == 0 { 0 } else { capture.period_us.max(capture::MIN_PERIOD_US).into() };
        let was_running = core::mem::replace(&mut self.period_us, period_us) != 0;
        self.due_us = (now_us + period_us).min(if was_running { self.due_us } else { u64::MAX });
    }

    fn take(&mut self, image: &Image, capture: &Capture, selected: Selected) {
        let (tick, Self { chunks, last_tick, files, events, .. }) = (image.now(), self);
        // Running totals lose nothing by a capture that is left out, and the last capture is always taken.
        if !image.admits(Use::Counters) {
            return image.notice(Notice::COUNTERS_THINNED, None);
        }
        events.read();
        read_all(image, capture, selected, files, |values| {
            let since = tick.wrapping_sub(core::mem::replace(last_tick, tick));
            let stored = chunks.write(|room| encode(room, since, values)).or_else(|| {
                chunks.next_chunk(image, Kind::COUNTERS, SLOT_BYTES, tick)?;
                chunks.write(|room| encode(room, 0, values))
            });
            match stored {
                Some(bytes) => image.spend(Use::Counters, bytes as u64),
                None => image.live.count_loss(Loss::Events, values.len() as u64, Errno::NOMEM.into()),
            }
        });
    }
}

/// The capture at the image's end, which is a short program's only one. It goes straight to the stream, so that such a
/// program needs no slot.
pub fn take_final(image: &Image) {
    stack::on_spare(|| {
        let now = steering::current();
        if now.is_paused != 0 || now.capture.period_us == 0 {
            return;
        }
        let selected = perf::wait_for_helper(Selected::of(&now.capture));
        let (tick, mut files) = (image.now(), process::ProcFiles::default());
        read_all(image, &now.capture, selected, &mut files, |values| {
            let mut buffer = [0; (RECORD_VALUES + 1) * counters::MAX_VALUE_BYTES];
            let length = encode(&mut buffer, 0, values).unwrap_or(0);
            let header = Header::new(Kind::COUNTERS, FINAL_CAPTURES_THREAD, FINAL_CAPTURES.fetch_add(1, Relaxed), tick);
            if let Err(cause) = image.append_whole(&header, buffer.get(..length).unwrap_or_default()) {
                image.live.count_loss(Loss::Events, values.len() as u64, cause);
            }
        });
        files.close();
    });
}

fn encode(room: &mut [u8], ticks_since_last: u64, values: &[(u32, Value)]) -> Option<usize> {
    let mut writer = Writer::new(room);
    counters::write(&mut writer, ticks_since_last, values);
    writer.finish()
}

fn read_all(
    image: &Image,
    capture: &Capture,
    selected: Selected,
    files: &mut process::ProcFiles,
    mut store: impl FnMut(&[(u32, Value)]),
) {
    let (mut values, mut count) = ([(0, Value::Integer(0)); RECORD_VALUES], 0);
    let mut add = |id: u32, value: Value| {
        if id >= counters::FIRST_OWN_ID || selected.has(id) {
            if let Some(place) = values.get_mut(count) {
                *place = (id, value);
            }
            count = (count + 1) % RECORD_VALUES;
            if count == 0 {
                store(&values);
            }
        }
    };
    if capture.is_active(Backend::Process) {
        process::read(image, selected, files, &mut add);
    }
    perf::last_read(&mut add);
    // A process that makes no MPI call has no such counters, which is not the same as zeros.
    if capture.is_active(Backend::Mpi) && totals::sum(totals::MPI_CALLS) > 0 {
        add(counters::MPI_CALLS, Value::Integer(totals::sum(totals::MPI_CALLS)));
        add(counters::MPI_BYTES, Value::Integer(totals::sum(totals::MPI_BYTES)));
    }
    if capture.is_active(Backend::User) {
        user::read(capture, &mut add);
    }
    if let Some(rest @ [_, ..]) = values.get(..count) {
        store(rest);
    }
}
