//! An estimate of what recording events cost. Samples measure their own cost.

use kymo_format::device::Measure;
use kymo_format::fact::Name;

use crate::Analysis;
use kymo_job::Process;
use kymo_profile::resources;

/// What one hook costs, as measured on a recursive function. A call is two.
const RECORDED_HOOK_NS: u64 = 18;
const COUNTED_HOOK_NS: u64 = 3;
const OPENMP_RECORD_NS: u64 = 50;
/// What the host does for one construct, launch, transfer or wait.
const DEVICE_OPERATION_NS: u64 = 200;

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub events: u64,
    pub seconds: f64,
}

impl Cost {
    fn add(&mut self, events: u64, each_ns: u64) {
        self.events = self.events.saturating_add(events);
        self.seconds += events as f64 * each_ns as f64 / 1e9;
    }
}

impl Analysis {
    /// Of one thread, or of all.
    pub(crate) fn cost_of_events(&self, process: &Process, thread: Option<u32>) -> Cost {
        let is_wanted = |number| thread.is_none_or(|thread| thread == number);
        let (events, seconds) = if thread.is_none() { resources::cost(process) } else { (0, 0.0) };
        let mut cost = Cost { events, seconds };
        for lane in self.call_times().of(process).iter().filter(|lane| is_wanted(lane.thread)) {
            cost.add(lane.folded.events, RECORDED_HOOK_NS);
        }
        // Counts have no place in time.
        for (count, name) in process.recorded.names.counted().filter(|it| is_wanted(it.0.thread) && process.is_whole())
        {
            match name.kind {
                Name::FUNCTION | Name::REGION | Name::FORT_FUNCTION => {
                    cost.add(count.count.saturating_mul(2), COUNTED_HOOK_NS)
                }
                Name::BLOCK | Name::FORT_LINE => cost.add(count.count, COUNTED_HOOK_NS),
                _ => {}
            }
        }
        let threads = self.mpi_totals().of(process).threads.iter().filter(|(number, _)| is_wanted(**number));
        for (&site, it) in threads.flat_map(|(_, thread)| &thread.calls) {
            // The rest are failed polls, or were over the budget.
            let counted_calls = it.calls.saturating_sub(it.recorded_calls);
            cost.events = cost.events.saturating_add(it.calls);
            cost.seconds += self.mpi_sites().get(site).recording_s(it.recorded_calls, counted_calls);
        }
        let records = self.openmp().of(process).into_iter().flat_map(|times| &times.records);
        records.filter(|(number, _)| is_wanted(**number)).for_each(|(_, &records)| cost.add(records, OPENMP_RECORD_NS));
        let totals = self.devices().of(process).into_iter().flat_map(|account| &account.totals);
        for total in totals.filter(|total| is_wanted(total.thread)) {
            cost.add(total.measures[Measure::Count], DEVICE_OPERATION_NS);
        }
        cost
    }
}
