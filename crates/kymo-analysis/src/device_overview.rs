//! The summary's figures for devices.

use std::collections::BTreeSet;

use kymo_format::device::{Device, Kind, Measure, gap};
use kymo_format::fact::Name;
use kymo_format::settings::Flag;
use kymo_job::device_name;
use serde::{Deserialize, Serialize};

use crate::Analysis;

/// Sums over the selected processes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DeviceOverview {
    pub devices: BTreeSet<String>,
    pub constructs: u64,
    pub launches: u64,
    pub uploaded_bytes: u64,
    pub downloaded_bytes: u64,
    /// The most that one process held on one device.
    pub peak_bytes: u64,
    /// The kernels' time as the devices measured it, if they did.
    pub kernel_s: Option<f64>,
    pub transfer_s: f64,
    pub wait_s: f64,
    pub start_s: f64,
    pub is_host_only: bool,
    /// Whether a process loaded the CUDA driver in a run without `--cuda`.
    pub lacks_cuda_option: bool,
}

impl Analysis {
    pub fn device_overview(&self) -> Option<DeviceOverview> {
        let mut it = DeviceOverview { is_host_only: true, ..DeviceOverview::default() };
        for total in self.devices().all() {
            let add = |sum: &mut u64, measure| *sum = sum.saturating_add(total.measures[measure]);
            match total.subject.kind {
                Kind::Compute => add(&mut it.constructs, Measure::Count),
                Kind::Launch => add(&mut it.launches, Measure::Count),
                Kind::Upload => add(&mut it.uploaded_bytes, Measure::Bytes),
                Kind::Download => add(&mut it.downloaded_bytes, Measure::Bytes),
                Kind::Kernel => *it.kernel_s.get_or_insert(0.0) += total.time_s,
                Kind::Wait => it.wait_s += total.time_s,
                Kind::Init => it.start_s += total.time_s,
                _ => {}
            }
            it.transfer_s += if total.is_transfer() { total.time_s } else { 0.0 };
            it.peak_bytes = it.peak_bytes.max(total.measures[Measure::HeldBytes]);
            it.devices.extend(device_name(total.subject.device));
            it.is_host_only &= matches!(total.subject.device, Device::Host | Device::Unknown) && !total.is_transfer();
        }
        it.lacks_cuda_option = self.lacks_cuda_option();
        (!it.devices.is_empty() || it.lacks_cuda_option).then_some(it)
    }

    /// The runtime looks for the CUDA driver at exit. After a kill, a sample in `libcuda` shows that it was loaded.
    fn lacks_cuda_option(&self) -> bool {
        let is_driver = |id| self.job.binaries.get(id).path.file_prefix().is_some_and(|name| name == "libcuda");
        self.job.selected().any(|process| {
            let mut names = process.recorded.names.by_id.values();
            let was_requested = self.job.settings(process).is_none_or(|settings| settings.has(Flag::CUDA));
            names.any(|it| it.kind == Name::DEVICE_GAP && it.line == gap::CUDA_NOT_REQUESTED)
                || !was_requested && process.recorded.modules.binaries().any(is_driver)
        })
    }
}
