//! Puts all images on one clock.

use rustc_hash::FxHashMap;

use super::recorded::Recorded;

/// Images of a host share its monotonic clock, and hosts are aligned by realtime. The first clock pair lands at 0.
pub fn align(images: &mut [Recorded]) {
    let mut offsets: FxHashMap<String, Vec<i128>> = FxHashMap::default();
    let mut rates: FxHashMap<(String, String), f64> = FxHashMap::default();
    for Recorded { identity, timeline, .. } in images.iter() {
        if let Some(pair) = timeline.first_pair() {
            let offset = i128::from(pair.realtime_ns) - i128::from(pair.monotonic_ns);
            offsets.entry(identity.host.clone()).or_default().push(offset);
        }
        if timeline.has_rate() {
            rates.entry((identity.host.clone(), identity.clock.clone())).or_insert(timeline.duration_s(1));
        }
    }
    offsets.values_mut().for_each(|offsets| offsets.sort_unstable());
    let first_ns = |image: &Recorded| {
        let offsets = offsets.get(&image.identity.host)?;
        Some(i128::from(image.timeline.first_pair()?.monotonic_ns) + offsets[offsets.len() / 2])
    };
    let origin_ns = images.iter().filter_map(first_ns).min().unwrap_or(0);
    for image in images {
        image.timeline.shift(first_ns(image).map_or(0.0, |first_ns| (first_ns - origin_ns) as f64 / 1e9));
        if !image.timeline.has_rate()
            && let Some(&rate) = rates.get(&(image.identity.host.clone(), image.identity.clock.clone()))
        {
            image.timeline.borrow_rate(rate);
        }
    }
}
