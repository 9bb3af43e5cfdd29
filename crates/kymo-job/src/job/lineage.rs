//! How images relate: which one an exec replaced, which are a launcher's, and whose end a parent saw.

use kymo_format::fact::ChildEnd;
use rustc_hash::FxHashMap;

use super::launchers;
use super::recorded::Recorded;

#[derive(Clone, Copy, Default)]
pub struct Links {
    /// The image whose exec began this one.
    pub predecessor: Option<usize>,
    pub has_successor: bool,
    /// A launcher, or a helper of one.
    pub belongs_to_launcher: bool,
    /// Started by kymo or a launcher, and not by the program.
    pub is_top: bool,
    /// Of this image and its ancestors, the first to have its rank. Images that agree in this are a *family*.
    pub family: Option<usize>,
    pub seen_end: Option<SeenEnd>,
}

#[derive(Clone, Copy)]
pub struct SeenEnd {
    pub end: ChildEnd,
    /// Whether the parent was kymo, which is always waiting. Another parent may have come to look long after.
    pub is_prompt: bool,
}

pub struct Lineage<'a> {
    images: &'a [Recorded],
    by_pid: FxHashMap<(usize, u32), Vec<usize>>,
    /// One for each image.
    pub links: Vec<Links>,
}

impl<'a> Lineage<'a> {
    /// `images` are in the order of their start.
    pub fn trace(images: &'a [Recorded]) -> Self {
        let mut lineage = Self { images, by_pid: FxHashMap::default(), links: Vec::new() };
        let mut latest_families = FxHashMap::default();
        for (index, image) in images.iter().enumerate() {
            let identity = &image.identity;
            let latest = |pid| lineage.latest_first(image.launch, Some(&identity.host), pid).next();
            let predecessor = latest(identity.pid)
                .filter(|&other| !identity.forked && images[other].identity.birth == identity.birth);
            let parent = latest(identity.parent_pid);
            let place = (image.launch, identity.rank, identity.ranks);
            let family = identity.rank.and_then(|_| match predecessor.or(parent) {
                Some(relative) if images[relative].identity.has_rank_of(identity) => lineage.links[relative].family,
                Some(_) => Some(index),
                // It may be an orphan, or the child of a program that cannot be recorded.
                None => Some(latest_families.get(&place).copied().unwrap_or(index)),
            });
            latest_families.extend(family.map(|family| (place, family)));
            let parent = parent.map(|parent| lineage.links[parent]);
            let before = predecessor.map(|predecessor| lineage.links[predecessor]);
            let is_under_launcher = before.or(parent).is_some_and(|links| links.belongs_to_launcher);
            let belongs_to_launcher =
                launchers::name(&identity.arguments).is_some() || is_under_launcher && identity.rank.is_none();
            let is_top =
                before.map_or(parent.is_none_or(|parent| parent.belongs_to_launcher && parent.is_top), |it| it.is_top);
            if let Some(predecessor) = predecessor {
                lineage.links[predecessor].has_successor = true;
            }
            lineage.links.push(Links { predecessor, belongs_to_launcher, is_top, family, ..Links::default() });
            lineage.by_pid.entry((image.launch, identity.pid)).or_default().push(index);
        }
        for parent in images {
            for &end in &parent.child_ends {
                lineage.note_end(parent.launch, Some(&parent.identity.host), SeenEnd { end, is_prompt: false });
            }
        }
        lineage
    }

    /// Returns whether the process was recorded.
    pub fn note_end(&mut self, launch: usize, host: Option<&str>, seen: SeenEnd) -> bool {
        let had_started = |&index: &usize| {
            let image = &self.images[index];
            image.first_s() <= image.timeline.seconds_at_realtime(seen.end.realtime_ns)
        };
        let Some(index) = self.latest_first(launch, host, seen.end.pid).find(had_started) else { return false };
        // A later end under the same pid is that of a process that was not recorded.
        self.links[index].seen_end.get_or_insert(seen);
        true
    }

    fn latest_first(&self, launch: usize, host: Option<&str>, pid: u32) -> impl Iterator<Item = usize> {
        let indices = self.by_pid.get(&(launch, pid)).into_iter().flatten().rev().copied();
        indices.filter(move |&index| host.is_none_or(|host| host == self.images[index].identity.host))
    }
}
