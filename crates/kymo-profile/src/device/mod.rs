//! What processes asked of accelerators, and what those did.

mod naming;

use std::collections::BTreeMap;

use kymo_format::device::{FIRST_MAXIMUM, Kind, MEASURES, Measure, Measures, Moment};
use kymo_job::{Cluster, Code, Job, Process, ThreadNumber, occurrences};
pub use naming::{Subject, kind_name};
use serde::{Deserialize, Serialize};

/// What one thread, or a device, did for one subject in the selected time.
#[derive(Serialize, Deserialize)]
pub struct Total {
    pub subject: Subject,
    /// [`ThreadNumber::ANY`] for the device's own work.
    pub thread: ThreadNumber,
    pub measures: Measures,
    /// On the host, or on the device where only that timed it.
    pub time_s: f64,
    pub device_s: Option<f64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ProcessTotals {
    pub totals: Vec<Total>,
    /// Whether counts, which have no place in time, were scaled to the selected range.
    pub is_estimated: bool,
    /// Operations that were still open when the process exited.
    pub unended: u64,
}

fn merge(sum: &mut Measures, more: &Measures) {
    for (index, (sum, &more)) in sum.0.iter_mut().zip(&more.0).enumerate() {
        *sum = if index < FIRST_MAXIMUM { sum.saturating_add(more) } else { more.max(*sum) };
    }
}

impl ProcessTotals {
    fn of(code: &Code, process: &Process) -> Self {
        let (recorded, selected) = (&process.recorded, process.selected_ticks());
        let (mut all, mut sums) = (Self::default(), BTreeMap::<(u32, ThreadNumber), Measures>::new());
        for stream in recorded.image.thread_streams(kymo_format::chunk::Kind::DEVICE) {
            for it in occurrences(recorded, stream) {
                all.unended += u64::from(it.moment == Moment::Open && recorded.exit.is_some());
                let clipped = it.ticks.start.max(selected.start)..it.ticks.end.min(selected.end);
                let ticks = recorded.pauses.recorded_parts(clipped).map(|part| part.end - part.start).sum();
                let measures = if selected.contains(&it.ticks.start) { it.measures } else { Measures::default() };
                let measures = measures.with(Measure::Ticks, ticks);
                if measures != Measures::default() {
                    merge(sums.entry((it.operation, stream.thread)).or_default(), &measures);
                }
            }
        }
        let share = process.selected_share();
        for count in &recorded.names.counts {
            let owner = recorded.devices.operations.range(..=count.id).next_back();
            if let Some((id, index @ ..MEASURES)) = owner.map(|(&id, _)| (id, (count.id - id) as usize)) {
                let mut measures = Measures::default();
                let is_shared_out = share < 1.0 && index < FIRST_MAXIMUM;
                measures.0[index] =
                    if is_shared_out { (count.count as f64 * share).round() as u64 } else { count.count };
                all.is_estimated |= is_shared_out;
                merge(sums.entry((id, count.thread)).or_default(), &measures);
            }
        }
        all.totals.extend(sums.into_iter().filter_map(|(key, sum)| Total::new(code, process, key, sum)));
        all
    }
}

impl Total {
    fn new(code: &Code, process: &Process, (id, thread): (u32, ThreadNumber), measures: Measures) -> Option<Self> {
        let (operation, _) = process.recorded.devices.operations.get(&id)?;
        let seconds = process.recorded.timeline.duration_s(measures[Measure::Ticks]);
        let (thread, device_s) =
            if operation.stream.is_some() { (ThreadNumber::ANY, Some(seconds)) } else { (thread, None) };
        // An echo is the device's side of an operation that the host has counted already.
        let (measures, time_s) = if operation.echoes == 0 { (measures, seconds) } else { (Measures::default(), 0.0) };
        Some(Self { subject: Subject::of(code, process, id)?, thread, measures, time_s, device_s })
    }

    pub fn is_transfer(&self) -> bool {
        matches!(self.subject.kind, Kind::Upload | Kind::Download)
    }
}

/// The operations of every selected process that used a device.
pub struct DeviceTotals(Vec<Option<ProcessTotals>>);

impl DeviceTotals {
    pub fn sum(job: &Job, code: &Code, cluster: &Cluster) -> Self {
        let is_wanted = |it: &Process| job.is_selected(it) && !it.recorded.devices.operations.is_empty();
        let of_process = |it: &Process| is_wanted(it).then(|| ProcessTotals::of(code, it));
        Self(job.map(cluster, "Reading devices' records", of_process))
    }

    pub fn of(&self, process: &Process) -> Option<&ProcessTotals> {
        self.0[process.index.0].as_ref()
    }

    pub fn by_process<'a>(&self, job: &'a Job) -> impl Iterator<Item = (&'a Process, &ProcessTotals)> {
        job.processes.iter().zip(&self.0).filter_map(|(process, totals)| Some((process, totals.as_ref()?)))
    }

    pub fn all(&self) -> impl Iterator<Item = &Total> {
        self.0.iter().flatten().flat_map(|process| &process.totals)
    }
}
