//! The processes that share an analysis. Each runs the same passes in the same order, on its own part of the work.
//!
//! How work is cut up never depends on how many processes share it, and parts are joined in their order. So the results
//! do not depend on that either.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::progress::Progress;

/// Carries bytes between the processes of one analysis. It is called only on the thread that began the analysis.
pub trait Network: Send + Sync {
    /// This process's number, from 0.
    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    /// Sends each process its part, and returns what each has sent to this one.
    fn all_to_all(&self, parts: &[&[u8]]) -> Vec<Vec<u8>>;
}

/// What can go from one process to another.
pub trait Transferable: Serialize + DeserializeOwned + Send + Sync {}

impl<T: Serialize + DeserializeOwned + Send + Sync> Transferable for T {}

/// The default is this process alone.
#[derive(Clone, Default)]
pub struct Cluster(Option<Arc<dyn Network>>);

/// What `work` gives for each item, on all cores. `label` tells of the progress.
pub(crate) fn map_with_progress<I: Sync, T: Send>(
    label: &'static str,
    items: &[I],
    work: impl Fn(&I) -> T + Sync,
) -> Vec<T> {
    let progress = Progress::begin(label, items.len() as u64);
    items.par_iter().map(&work).inspect(|_| progress.advance(1)).collect()
}

/// One of `parts` runs that together make `0..count`.
pub fn part(index: usize, parts: usize, count: usize) -> Range<usize> {
    (index * count).div_ceil(parts)..((index + 1) * count).div_ceil(parts)
}

fn pack<T: Serialize>(items: &[T]) -> Vec<u8> {
    if items.is_empty() { Vec::new() } else { postcard::to_stdvec(items).expect("every item has an encoding") }
}

fn unpack<T: Transferable>(bytes: Vec<u8>) -> Vec<T> {
    if bytes.is_empty() { Vec::new() } else { postcard::from_bytes(&bytes).expect("all processes run the same kymo") }
}

impl Cluster {
    pub fn new(network: Arc<dyn Network>) -> Self {
        Self(Some(network))
    }

    pub fn size(&self) -> usize {
        self.0.as_ref().map_or(1, |network| network.size())
    }

    pub(crate) fn rank(&self) -> usize {
        self.0.as_ref().map_or(0, |network| network.rank())
    }

    pub fn is_first(&self) -> bool {
        self.rank() == 0
    }

    /// This process's part of `count` items.
    pub fn own(&self, count: usize) -> Range<usize> {
        part(self.rank(), self.size(), count)
    }

    /// The process whose part of `count` items includes `index`.
    pub fn owner(&self, index: usize, count: usize) -> usize {
        index * self.size() / count
    }

    /// What `work` gives for each item, on every process. `label` tells of the progress.
    pub fn map<I: Sync, T: Transferable>(
        &self,
        label: &'static str,
        items: &[I],
        work: impl Fn(&I) -> T + Sync,
    ) -> Vec<T> {
        self.gather(map_with_progress(label, &items[self.own(items.len())], work))
    }

    /// The first process's `value`, on every process. Only the first works it out.
    pub fn broadcast<T: Transferable>(&self, value: impl FnOnce() -> T) -> T {
        self.gather(Vec::from_iter(self.is_first().then(value))).swap_remove(0)
    }

    /// This process's part of the first one's `items`. The others give none.
    pub fn scatter<T: Transferable>(&self, items: Vec<T>) -> Vec<T> {
        let (count, mut items) = (items.len(), items.into_iter());
        let of_process = |rank| items.by_ref().take(part(rank, self.size(), count).len()).collect();
        self.exchange((0..self.size()).map(of_process).collect())
    }

    /// Sends each item to the process whose number it has, unless that is this one. Returns what the others have sent
    /// here. `T` must have the encoding of `S`, which may hold references.
    pub fn send_copies<S: Serialize + Send, T: Transferable>(&self, items: impl Iterator<Item = (usize, S)>) -> Vec<T> {
        let Some(network) = &self.0 else { return Vec::new() };
        let mut parts = Vec::from_iter((0..self.size()).map(|_| Vec::new()));
        items.filter(|&(to, _)| to != self.rank()).for_each(|(to, item)| parts[to].push(item));
        let packed: Vec<Vec<u8>> = parts.into_par_iter().map(|part| pack(&part)).collect();
        self.swap(network, packed.iter().map(Vec::as_slice).collect(), Vec::new())
    }

    /// Every process's items, on every process.
    pub fn gather<T: Transferable>(&self, own: Vec<T>) -> Vec<T> {
        let Some(network) = &self.0 else { return own };
        let packed = pack(&own);
        self.swap(network, vec![&packed; self.size()], own)
    }

    /// Every process's items, on the first one.
    pub fn gather_at_first<T: Transferable>(&self, own: Vec<T>) -> Vec<T> {
        let mut parts = vec![own];
        parts.resize_with(self.size(), Vec::new);
        self.exchange(parts)
    }

    /// Takes a part for each process, and returns the items that all have sent to this one.
    pub fn exchange<T: Transferable>(&self, mut parts: Vec<Vec<T>>) -> Vec<T> {
        let own = std::mem::take(&mut parts[self.rank()]);
        let Some(network) = &self.0 else { return own };
        let packed: Vec<Vec<u8>> = parts.into_par_iter().map(|part| pack(&part)).collect();
        self.swap(network, packed.iter().map(Vec::as_slice).collect(), own)
    }

    fn swap<T: Transferable>(&self, network: &Arc<dyn Network>, mut packed: Vec<&[u8]>, own: Vec<T>) -> Vec<T> {
        packed[self.rank()] = &[];
        let mut parts: Vec<Vec<T>> = network.all_to_all(&packed).into_par_iter().map(unpack).collect();
        parts[self.rank()] = own;
        parts.into_iter().flatten().collect()
    }
}
