//! What processes asked of accelerators, and what those did.

mod memory;
mod naming;
mod overview;

use std::collections::BTreeMap;

use kymo_format::counts::ANY_THREAD;
use kymo_format::device::{FIRST_MAXIMUM, Kind, MEASURES, Measure, Measures, Moment};
use serde::{Deserialize, Serialize};

use crate::Analysis;
use crate::job::{Process, occurrences};
pub use memory::read_memory;
pub use naming::{Site, Subject, kind_name};
pub use overview::DeviceOverview;

/// What one thread, or a device, did for one subject in the selected time.
#[derive(Serialize, Deserialize)]
pub struct Total {
    pub subject: Subject,
    /// [`ANY_THREAD`] for the device's own work.
    pub thread: u32,
    pub measures: Measures,
    /// On the host, or on the device where only that timed it.
    pub time_s: f64,
    pub device_s: Option<f64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Account {
    pub totals: Vec<Total>,
    /// Whether a range has taken its share of counts, which have no place in time.
    pub is_estimated: bool,
    /// Operations that were still open when the process exited.
    pub unended: u64,
}

fn merge(sum: &mut Measures, more: &Measures) {
    for (index, (sum, &more)) in sum.0.iter_mut().zip(&more.0).enumerate() {
        *sum = if index < FIRST_MAXIMUM { sum.saturating_add(more) } else { more.max(*sum) };
    }
}

impl Account {
    fn of(analysis: &Analysis, process: &Process) -> Self {
        let (recorded, selected) = (&process.recorded, process.selected_ticks());
        let (mut account, mut sums) = (Self::default(), BTreeMap::<(u32, u32), Measures>::new());
        for lane in &recorded.devices.lanes {
            for it in occurrences(recorded, lane) {
                account.unended += u64::from(it.moment == Moment::Open && recorded.exit.is_some());
                let clipped = it.ticks.start.max(selected.start)..it.ticks.end.min(selected.end);
                let ticks = recorded.pauses.recorded_parts(clipped).map(|part| part.end - part.start).sum();
                let measures = if selected.contains(&it.ticks.start) { it.measures } else { Measures::default() };
                let measures = measures.with(Measure::Ticks, ticks);
                if measures != Measures::default() {
                    merge(sums.entry((it.operation, lane[0].header.thread)).or_default(), &measures);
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
                account.is_estimated |= is_shared_out;
                merge(sums.entry((id, count.thread)).or_default(), &measures);
            }
        }
        account.totals.extend(sums.into_iter().filter_map(|(key, sum)| Total::new(analysis, process, key, sum)));
        account
    }
}

impl Total {
    fn new(analysis: &Analysis, process: &Process, (id, thread): (u32, u32), measures: Measures) -> Option<Self> {
        let (operation, _) = process.recorded.devices.operations.get(&id)?;
        let seconds = process.recorded.timeline.duration_s(measures[Measure::Ticks]);
        let (thread, device_s) = if operation.stream.is_some() { (ANY_THREAD, Some(seconds)) } else { (thread, None) };
        // The host has counted what is only an echo.
        let (measures, time_s) = if operation.echoes == 0 { (measures, seconds) } else { (Measures::default(), 0.0) };
        Some(Self { subject: Subject::of(analysis, process, id)?, thread, measures, time_s, device_s })
    }

    pub fn is_transfer(&self) -> bool {
        matches!(self.subject.kind, Kind::Upload | Kind::Download)
    }
}

impl Analysis {
    /// `None` unless it is selected and used a device. The first call replays every process's records.
    pub(crate) fn devices_of(&self, process: &Process) -> Option<&Account> {
        let accounts: &Vec<Option<Account>> = self.memo.get_or_init(|| {
            let is_wanted = |it: &Process| self.selection.has_process(it) && !it.recorded.devices.operations.is_empty();
            self.map_processes("Reading devices' records", |it| is_wanted(it).then(|| Account::of(self, it)))
        });
        accounts[process.index].as_ref()
    }

    pub(crate) fn devices(&self) -> impl Iterator<Item = (&Process, &Account)> {
        self.job.processes.iter().filter_map(|process| Some((process, self.devices_of(process)?)))
    }

    pub(crate) fn has_replayed_devices(&self) -> bool {
        self.memo.get::<Vec<Option<Account>>>().is_some()
    }

    pub(crate) fn device_totals(&self) -> impl Iterator<Item = &Total> {
        self.devices().flat_map(|(_, account)| &account.totals)
    }
}
