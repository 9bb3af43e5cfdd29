//! The device's own times for kernels and copies, which CUPTI delivers in buffers.

use kymo_format::device::{Device, Event, Kind, Measure, Measures, Moment, Operation, gap};

use super::super::log::{DeviceLog, Treatment, count_gap};
use super::super::tracker;
use super::CUPTI;
use super::api::{self, Cupti, Handle};
use super::buffers;
use super::correlation::{self, HostCall};
use crate::recorder::{self, Image, program_text};

/// One moment on CUPTI's clock and on kymo's. It is taken anew for each buffer, so that drift cannot add up.
struct ClockPair {
    cupti_ns: u64,
    tick: u64,
    ticks_per_ns: f64,
}

impl ClockPair {
    /// The tightest of a few tries, since the thread may lose its core between the readings.
    fn read(image: &Image, cupti: &Cupti) -> Self {
        let reading = |_| {
            let (before, mut cupti_ns) = (image.now(), 0);
            // SAFETY: no preconditions.
            unsafe { (cupti.timestamp)(&mut cupti_ns) };
            (image.now().saturating_sub(before), before, cupti_ns)
        };
        let (spread, before, cupti_ns) = (0..3).map(reading).min().unwrap_or_default();
        Self { cupti_ns, tick: before + spread / 2, ticks_per_ns: image.clock.frequency_so_far() as f64 / 1e9 }
    }

    fn ticks(&self, from_ns: u64, to_ns: u64) -> u64 {
        (to_ns.saturating_sub(from_ns) as f64 * self.ticks_per_ns) as u64
    }
}

/// What a record says, whatever its kind.
struct DeviceWork<'a> {
    operation: Operation<'a>,
    measures: Measures,
    correlation: u32,
    start_ns: u64,
    end_ns: u64,
}

pub unsafe extern "C" fn take_buffer(context: Handle, stream: u32, buffer: *mut u8, _: usize, used_bytes: usize) {
    if buffer.is_null() {
        return;
    }
    // SAFETY: the buffer is from `buffers::give`, CUPTI has filled it and is done with it, and walks it itself.
    unsafe {
        let is_read = tracker::with(|tracker, image| {
            CUPTI.get().is_none_or(|cupti| {
                let mut dropped = 0;
                (cupti.dropped_records)(context, stream, &mut dropped);
                count_gap(image, gap::CUPTI_DROPPED, dropped as u64);
                used_bytes == 0 || add_all(&mut tracker.log, image, cupti, buffer, used_bytes)
            })
        });
        if let Some(image) = recorder::image().filter(|image| !image.has_ended()) {
            count_gap(image, gap::CUPTI_UNREADABLE, (!is_read.unwrap_or(used_bytes == 0)).into());
        }
        buffers::release(buffer);
    }
}

/// False if CUPTI stopped short of the end, as it does at a record that is incomplete.
///
/// # Safety
/// CUPTI must have filled so many bytes of `buffer`.
unsafe fn add_all(log: &mut DeviceLog, image: &Image, cupti: &Cupti, buffer: *mut u8, used_bytes: usize) -> bool {
    let (now, mut record) = (ClockPair::read(image, cupti), core::ptr::null());
    loop {
        // SAFETY: the caller's promise.
        let work = match unsafe { (cupti.next_record)(buffer, used_bytes, &mut record) } {
            // SAFETY: the record lies in the buffer.
            api::SUCCESS if !record.is_null() => unsafe { read(record, cupti.version) },
            status => return status == api::NO_MORE_RECORDS,
        };
        if let Some(work) = work {
            add(log, image, &now, work);
        }
    }
}

/// # Safety
/// `record` must be one of CUPTI's, which outlives the result.
unsafe fn read<'a>(record: *const u32, version: u32) -> Option<DeviceWork<'a>> {
    let on = |device: u32, stream, kind, name| Operation {
        kind,
        device: device.try_into().map_or(Device::Unknown, Device::Nvidia),
        stream: Some(stream),
        name,
        ..Operation::default()
    };
    // SAFETY: the caller's promise; the first word tells the layout.
    unsafe {
        match *record {
            api::KERNEL_RECORD => {
                let &api::KernelRecord {
                    device,
                    stream,
                    grid,
                    block: [x, y, z],
                    correlation,
                    start_ns,
                    end_ns,
                    name,
                    ..
                } = &*record.cast();
                let name = program_text::text(name, program_text::length_of(name));
                // As OpenACC's compilers map their three levels.
                let gangs = grid.into_iter().fold(1, |blocks: u64, side| blocks.saturating_mul(side.into()));
                let measures = (Measures::ONCE.with(Measure::Gangs, gangs))
                    .with(Measure::Workers, u64::from(y) * u64::from(z))
                    .with(Measure::VectorLength, x.into());
                Some(DeviceWork {
                    operation: on(device, stream, Kind::Kernel, name),
                    measures,
                    correlation,
                    start_ns,
                    end_ns,
                })
            }
            api::COPY_RECORD | api::PEER_COPY_RECORD => {
                let copy @ &api::CopyRecord { device, stream, start_ns, end_ns, .. } = &*record.cast();
                let may_be_batch = copy.kind == api::COPY_RECORD && version >= api::FIRST_VERSION_WITH_BATCHES;
                let copies = if may_be_batch { (*record.cast::<api::BatchedCopy>()).copies.max(1) } else { 1 };
                let counted = Measures::default().with(Measure::Count, copies);
                let sized = counted.with(Measure::Bytes, copy.bytes);
                let (operation, measures) = match copy.direction {
                    // To and from the device's memory, or one of its arrays.
                    1 | 3 => (on(device, stream, Kind::Upload, &[]), sized),
                    2 | 4 => (on(device, stream, Kind::Download, &[]), sized),
                    _ => (on(device, stream, Kind::Kernel, Operation::COPY), counted),
                };
                let correlation = if copy.kind == api::COPY_RECORD { copy.correlation } else { copy.peer_correlation };
                Some(DeviceWork { operation, measures, correlation, start_ns, end_ns })
            }
            api::GRAPH_RECORD => {
                let &api::GraphRecord { correlation, start_ns, end_ns, device, stream, .. } = &*record.cast();
                let operation = on(device, stream, Kind::Kernel, api::GRAPH);
                Some(DeviceWork { operation, measures: Measures::ONCE, correlation, start_ns, end_ns })
            }
            _ => None,
        }
    }
}

fn add(
    log: &mut DeviceLog,
    image: &Image,
    now: &ClockPair,
    DeviceWork { operation, measures, correlation, start_ns, end_ns }: DeviceWork,
) {
    let affordable = log.treatment_at(now.tick);
    let host_call =
        correlation::find(correlation).unwrap_or(HostCall { id: 0, is_counted_transfer: false, treatment: affordable });
    let is_timed = start_ns > 0 && end_ns >= start_ns;
    count_gap(image, gap::CUPTI_DROPPED, (!is_timed && host_call.treatment != Treatment::Skipped).into());
    let treatment = match host_call.treatment {
        Treatment::Recorded if !is_timed || image.room.bytes_left() == 0 => Treatment::Counted,
        treatment => treatment,
    };
    let (site, echoes) = if host_call.is_counted_transfer { (0, host_call.id) } else { (host_call.id, 0) };
    let event = Event {
        moment: Moment::Delivery { ago: now.ticks(start_ns, now.cupti_ns) },
        operation: log.id(image, &Operation { site, echoes, ..operation }),
        measures: measures.with(Measure::Ticks, if is_timed { now.ticks(start_ns, end_ns) } else { 0 }),
    };
    log.add(image, treatment, now.tick, &event);
}
