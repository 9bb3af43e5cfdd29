//! What shards send to one another between the steps of a round.
//!
//! Mail comes in the order of the shards that sent it, so no result depends on how many threads or processes work.

use std::ops::Range;

use kymo_job::{Cluster, Transferable};

const FIRST_CAPACITY: usize = 16;

/// What one shard sends.
pub struct Outbox<T> {
    /// By shard: one more than its place in `bundles`, or 0. Most shards write to only a few others.
    places: Vec<u16>,
    bundles: Vec<(usize, Vec<T>)>,
}

impl<T> Outbox<T> {
    pub(super) fn new(shards: usize) -> Self {
        Self { places: vec![0; shards], bundles: Vec::new() }
    }

    /// What goes to that shard.
    #[inline(always)]
    pub(super) fn bundle(&mut self, shard: usize) -> &mut Vec<T> {
        if self.places[shard] == 0 {
            self.begin_bundle(shard);
        }
        &mut self.bundles[usize::from(self.places[shard]) - 1].1
    }

    #[cold]
    fn begin_bundle(&mut self, shard: usize) {
        self.bundles.push((shard, Vec::with_capacity(FIRST_CAPACITY)));
        self.places[shard] = self.bundles.len() as u16;
    }
}

/// What one shard gets.
pub struct Inbox<T>(Vec<Vec<T>>);

impl<T> Inbox<T> {
    #[inline(always)]
    pub fn for_each(self, mut visit: impl FnMut(T)) {
        for bundle in self.0 {
            for item in bundle {
                visit(item);
            }
        }
    }
}

/// Returns an inbox for each of this process's shards, of so many in all.
pub(super) fn deliver<T: Transferable>(cluster: &Cluster, shards: usize, outboxes: Vec<Outbox<T>>) -> Vec<Inbox<T>> {
    let mut parts: Vec<Vec<(usize, Vec<T>)>> = (0..cluster.size()).map(|_| Vec::new()).collect();
    for (shard, bundle) in outboxes.into_iter().flat_map(|outbox| outbox.bundles) {
        parts[cluster.owner(shard, shards)].push((shard, bundle));
    }
    let own: Range<usize> = cluster.own(shards);
    let mut inboxes: Vec<Inbox<T>> = own.clone().map(|_| Inbox(Vec::new())).collect();
    for (shard, bundle) in cluster.exchange(parts) {
        inboxes[shard - own.start].0.push(bundle);
    }
    inboxes
}
