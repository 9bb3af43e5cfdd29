//! What kymo took from each image beside its samples and events: its start and end, its threads', and kymo's own threads.

use rustc_hash::FxHashMap;

use super::recorded::Recorded;

/// In seconds, one for each image.
///
/// Loading the library is measured only by images that live on, and takes much the same in each program. So every image
/// that began by exec is charged its launch's median.
pub fn of_images(images: &[Recorded]) -> Vec<f64> {
    let mut loads_ns: FxHashMap<usize, Vec<u64>> = FxHashMap::default();
    for image in images.iter().filter(|image| image.cost.load_ns > 0) {
        loads_ns.entry(image.launch).or_default().push(image.cost.load_ns);
    }
    loads_ns.values_mut().for_each(|loads_ns| loads_ns.sort_unstable());
    let seconds = |image: &Recorded| {
        let loads_ns = loads_ns.get(&image.launch).filter(|_| !image.identity.forked);
        let load_ns = loads_ns.map_or(0, |loads_ns| loads_ns[(loads_ns.len() - 1) / 2]);
        // A thread that stores a chunk times its wait for kymo's file thread, whose CPU time must not count again.
        let storing_s: f64 = image.thread_costs.values().map(|it| image.timeline.duration_s(it.storing_ticks)).sum();
        let own_threads_s = (image.cost.own_threads_ns as f64 / 1e9 - storing_s).max(0.0);
        (load_ns as f64 + image.cost.starts_ns as f64) / 1e9 + own_threads_s
    };
    images.iter().map(seconds).collect()
}
