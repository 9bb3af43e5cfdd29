//! The summary's lines on devices.

use kymo_analysis::DeviceOverview;

use super::mpi::size;

/// More devices than this are counted, not named.
const MOST_NAMED: usize = 2;
const LEAST_SHOWN_S: f64 = 0.005;

pub fn lines(it: &DeviceOverview) -> String {
    let devices = match it.devices.len() {
        ..=MOST_NAMED => Vec::from_iter(it.devices.iter().cloned()).join(", "),
        many => format!("{many} devices"),
    };
    let counts = [("constructs", it.constructs), ("launches", it.launches)];
    let counts = counts.into_iter().filter(|it| it.1 > 0).map(|(name, count)| format!("{name} {count}"));
    let sizes = [("up", it.uploaded_bytes), ("down", it.downloaded_bytes), ("peak", it.peak_bytes)];
    let sizes = sizes.into_iter().filter(|_| !it.is_host_only).map(|(name, bytes)| format!("{name} {}", size(bytes)));
    let times = [
        ("kernels", it.kernel_s.unwrap_or(0.0)),
        ("transfers", it.transfer_s),
        ("host waiting", it.wait_s),
        ("start-up", it.start_s),
    ];
    let times =
        times.into_iter().filter(|it| it.1 >= LEAST_SHOWN_S).map(|(name, time_s)| format!("{name} {time_s:.2} s"));
    let totals = [devices].into_iter().filter(|names| !names.is_empty()).chain(counts).chain(sizes);
    let advice = it.lacks_cuda_option.then(|| "CUDA's kernels and copies are timed only with: kymo run --cuda".into());
    let lines = [totals.collect(), times.collect(), Vec::from_iter(advice)];
    let heads = ["Device", "", ""];
    let lines = heads.into_iter().zip(lines.into_iter().filter(|parts: &Vec<String>| !parts.is_empty()));
    lines.map(|(head, parts)| format!("{head:11}{}\n", parts.join("   "))).collect()
}
