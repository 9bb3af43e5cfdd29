//! Follows waits that were passed on, back to the accounts whose late lanes were at fault themselves.

use rustc_hash::FxHashMap;

use super::verdict::Verdict;

/// Over all accounts, and for one.
const MOST_ROOTS: usize = 1 << 21;
const ROOTS_OF_ONE: std::ops::Range<usize> = 4..256;
const LEAST_SHARE: f32 = 1e-4;
/// Like waits share an account, so chains can form loops. Each round goes once more around them.
const MOST_ROUNDS: usize = 12;
const SETTLED: f32 = 0.002;

/// Root accounts with their shares, largest first. `None` stands for all that are too small to follow.
pub type Roots = Vec<(Option<u32>, f32)>;

/// One for each account.
pub fn roots(verdicts: &[Verdict]) -> Vec<Roots> {
    let most = (MOST_ROOTS / verdicts.len().max(1)).clamp(ROOTS_OF_ONE.start, ROOTS_OF_ONE.end);
    let (order, mut roots) = (causes_first(verdicts), vec![Roots::new(); verdicts.len()]);
    let mut shares: FxHashMap<Option<u32>, f32> = FxHashMap::default();
    // The round in which each account last changed by enough to matter to those that follow it.
    let mut changed_in = vec![0; verdicts.len()];
    for round in 0..MOST_ROUNDS {
        for &index in &order {
            let verdict = &verdicts[index as usize];
            if round > 0 && verdict.passed_on.iter().all(|&(earlier, _)| changed_in[earlier as usize] < round) {
                continue;
            }
            match (verdict.own_share(), verdict.passed_on.is_empty()) {
                (0.0, true) => shares.insert(None, 1.0),
                (own, _) => shares.insert(Some(index), own),
            };
            for &(earlier, share) in verdict.passed_on.iter().filter(|&&(earlier, _)| earlier != index) {
                for &(root, its_share) in &roots[earlier as usize] {
                    *shares.entry(root).or_default() += share * its_share;
                }
            }
            let new = largest(shares.drain().collect(), most);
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

fn largest(mut roots: Roots, most: usize) -> Roots {
    let all: f32 = roots.iter().map(|root| root.1).sum();
    if all <= 0.0 {
        return Roots::new();
    }
    roots.retain(|root| root.0.is_some() && root.1 >= all * LEAST_SHARE);
    roots.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    roots.truncate(most);
    let kept: f32 = roots.iter().map(|root| root.1).sum();
    let all = if all - kept > all * LEAST_SHARE { all } else { kept };
    roots.extend((kept < all).then_some((None, all - kept)));
    roots.into_iter().map(|(root, share)| (root, share / all)).collect()
}

/// Each account after those that it was passed on from, where there is no loop. A chain may be as long as the job is
/// wide, so this does not recurse.
fn causes_first(verdicts: &[Verdict]) -> Vec<u32> {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; verdicts.len()]);
    let mut path: Vec<(u32, usize)> = Vec::new();
    for start in 0..verdicts.len() {
        if !std::mem::replace(&mut is_seen[start], true) {
            path.push((start as u32, 0));
        }
        while let Some((index, next)) = path.pop() {
            let Some(&(earlier, _)) = verdicts[index as usize].passed_on.get(next) else {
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
