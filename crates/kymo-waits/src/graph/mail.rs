//! What shards send to one another between the steps of a round.
//!
//! Mail comes in the order of the shards that sent it, so no result depends on how many threads or processes work.

use std::ops::Range;

use kymo_job::{Cluster, Transferable};

/// A full bundle is followed by a new one. Growing it would copy it, and leave holes of every size in the heap.
const FIRST_CAPACITY: usize = 16;
const LATER_CAPACITY: usize = 128;
/// With more shards, emptied bundles are freed, so that the mail of a round's next step can have their memory.
const MOST_SHARDS_WITH_SPARES: usize = 512;

/// What one shard sends.
pub struct Outbox<T> {
    /// By receiving shard: the index of its latest bundle, or `u32::MAX`. Most shards write to only a few others.
    places: Vec<u32>,
    bundles: Vec<(usize, Vec<T>)>,
    spare: Spare<T>,
}

/// Emptied bundles, for reuse. Most shards send about as much as they get, so most rounds allocate none.
pub struct Spare<T>([Vec<Vec<T>>; 2]);

impl<T> Default for Spare<T> {
    fn default() -> Self {
        Self(<_>::default())
    }
}

impl<T> Outbox<T> {
    pub(super) fn new(shards: usize) -> Self {
        Self { places: vec![u32::MAX; shards], bundles: Vec::new(), spare: Spare::default() }
    }

    pub fn reusing(self, spare: &mut Spare<T>) -> Self {
        Self { spare: std::mem::take(spare), ..self }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, shard: usize, item: T) {
        match self.bundles.get_mut(self.places[shard] as usize) {
            Some((_, bundle)) if bundle.len() < bundle.capacity() => bundle.push(item),
            _ => self.begin_bundle(shard).push(item),
        }
    }

    #[cold]
    fn begin_bundle(&mut self, shard: usize) -> &mut Vec<T> {
        let place = self.bundles.len();
        let is_first = std::mem::replace(&mut self.places[shard], place as u32) == u32::MAX;
        let new = || Vec::with_capacity(if is_first { FIRST_CAPACITY } else { LATER_CAPACITY });
        self.bundles.push((shard, self.spare.0[usize::from(is_first)].pop().unwrap_or_else(new)));
        &mut self.bundles[place].1
    }
}

/// What one shard gets.
pub struct Inbox<T> {
    bundles: Vec<Vec<T>>,
    keeps_spares: bool,
}

impl<T> Inbox<T> {
    #[inline(always)]
    pub fn drain(self, mut visit: impl FnMut(T)) -> Spare<T> {
        let mut spare = Spare::default();
        for mut bundle in self.bundles {
            for item in bundle.drain(..) {
                visit(item);
            }
            if self.keeps_spares {
                spare.0[usize::from(bundle.capacity() < LATER_CAPACITY)].push(bundle);
            }
        }
        spare
    }
}

/// Returns an inbox for each of this process's shards. `shards` counts those of the whole cluster.
pub(super) fn deliver<T: Transferable>(cluster: &Cluster, shards: usize, outboxes: Vec<Outbox<T>>) -> Vec<Inbox<T>> {
    let mut parts: Vec<Vec<(usize, Vec<T>)>> = (0..cluster.size()).map(|_| Vec::new()).collect();
    for (shard, bundle) in outboxes.into_iter().flat_map(|outbox| outbox.bundles) {
        parts[cluster.owner(shard, shards)].push((shard, bundle));
    }
    let own: Range<usize> = cluster.own(shards);
    let keeps_spares = own.len() <= MOST_SHARDS_WITH_SPARES;
    let mut inboxes = Vec::from_iter(own.clone().map(|_| Inbox { bundles: Vec::new(), keeps_spares }));
    for (shard, bundle) in cluster.exchange(parts) {
        inboxes[shard - own.start].bundles.push(bundle);
    }
    inboxes
}
