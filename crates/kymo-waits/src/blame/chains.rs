//! Follows waits that were passed on, back to the groups whose late threads were at fault themselves.

use super::attribution::Attribution;

/// The most roots that are kept: over all groups, and for one.
const MOST_ROOTS: usize = 1 << 18;
const ROOTS_OF_ONE: std::ops::Range<usize> = 8..256;
const LEAST_SHARE: f32 = 1e-4;
/// Like waits share a group, so chains can form loops. Each iteration over the groups goes once more around them.
const MOST_ITERATIONS: u8 = 12;
const SETTLED: f32 = 0.002;

/// Root groups with their shares, largest first. `None` stands for all that are too small to follow.
pub type Roots = Vec<(Option<u32>, f32)>;

/// One for each group.
pub fn roots(attributions: &[Attribution]) -> Vec<Roots> {
    let most = (MOST_ROOTS / attributions.len().max(1)).clamp(ROOTS_OF_ONE.start, ROOTS_OF_ONE.end);
    let (order, mut roots) = (causes_first(attributions), vec![Roots::new(); attributions.len()]);
    let mut shares = Shares { listed: Roots::new(), places: vec![0; attributions.len() + 1] };
    // For each group, the last iteration in which it changed enough to matter to the groups that it delayed.
    let mut changed_in = vec![0; attributions.len()];
    // Most visits only look for such a change. For those, what each group was passed lies together, in the visits' order.
    let (mut passed_on, mut counts) = (Vec::new(), Vec::with_capacity(order.len()));
    for attribution in order.iter().map(|&index| &attributions[index as usize]) {
        passed_on.extend(attribution.passed_on.iter().map(|&(earlier, _)| earlier));
        counts.push(attribution.passed_on.len() as u32);
    }
    for round in 0..MOST_ITERATIONS {
        let mut later = &passed_on[..];
        for (&index, &count) in order.iter().zip(&counts) {
            let sources = later.split_off(..count as usize).unwrap_or_default();
            if round > 0 && sources.iter().all(|&earlier| changed_in[earlier as usize] < round) {
                continue;
            }
            let attribution = &attributions[index as usize];
            match (attribution.own_share(), attribution.passed_on.is_empty()) {
                (0.0, true) => shares.add(None, 1.0),
                (own, _) => shares.add(Some(index), own),
            }
            for &(earlier, share) in attribution.passed_on.iter().filter(|&&(earlier, _)| earlier != index) {
                for &(root, its_share) in &roots[earlier as usize] {
                    shares.add(root, share * its_share);
                }
            }
            let new = shares.take_largest(most);
            let old = std::mem::replace(&mut roots[index as usize], new);
            let moved = |old: f32, new: f32| (old - new).abs() > SETTLED;
            if old.is_empty() || old.iter().zip(&roots[index as usize]).any(|(old, new)| moved(old.1, new.1)) {
                changed_in[index as usize] = round + 1;
            }
        }
    }
    roots.iter_mut().filter(|roots| roots.is_empty()).for_each(|roots| roots.push((None, 1.0)));
    roots
}

/// Sums of shares by root, with no hashing: this is done for every group in every iteration.
struct Shares {
    listed: Roots,
    /// By root + 1, with `None` at 0: its index in `listed`. It may be stale, so `add` checks it.
    places: Vec<u32>,
}

impl Shares {
    #[inline]
    fn add(&mut self, root: Option<u32>, share: f32) {
        let place = &mut self.places[root.map_or(0, |root| root as usize + 1)];
        match self.listed.get_mut(*place as usize).filter(|listed| listed.0 == root) {
            Some(listed) => listed.1 += share,
            None => {
                *place = self.listed.len() as u32;
                self.listed.push((root, share));
            }
        }
    }

    fn take_largest(&mut self, most: usize) -> Roots {
        let roots = &mut self.listed;
        let all: f32 = roots.iter().map(|root| root.1).sum();
        roots.retain(|root| root.0.is_some() && root.1 > all * LEAST_SHARE);
        let larger_first = |a: &(Option<u32>, f32), b: &(Option<u32>, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        if roots.len() > most {
            roots.select_nth_unstable_by(most, larger_first);
            roots.truncate(most);
        }
        roots.sort_unstable_by(larger_first);
        let kept: f32 = roots.iter().map(|root| root.1).sum();
        let all = if all - kept > all * LEAST_SHARE { all } else { kept };
        roots.extend((kept < all).then_some((None, all - kept)));
        roots.drain(..).map(|(root, share)| (root, share / all)).collect()
    }
}

/// Orders each group after the groups that passed waits on to it, where there is no loop. A chain may be as long as the
/// job is wide, so this does not recurse.
fn causes_first(attributions: &[Attribution]) -> Vec<u32> {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; attributions.len()]);
    let mut path: Vec<(u32, usize)> = Vec::new();
    for start in 0..attributions.len() {
        if !std::mem::replace(&mut is_seen[start], true) {
            path.push((start as u32, 0));
        }
        while let Some((index, next)) = path.pop() {
            let Some(&(earlier, _)) = attributions[index as usize].passed_on.get(next) else {
                order.push(index);
                continue;
            };
            path.push((index, next + 1));
            if !std::mem::replace(&mut is_seen[earlier as usize], true) {
                path.push((earlier, 0));
            }
        }
    }
    order
}
