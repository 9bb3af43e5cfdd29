//! Cycles among modules that lie side by side. A module and those inside it count as one.

use std::collections::{BTreeMap, BTreeSet};

use super::rust_imports::Names;

/// A line for each import that closes a cycle between siblings.
pub fn cycles(imports: &BTreeSet<(Names, Names)>) -> Vec<String> {
    let mut graph: BTreeMap<&[String], BTreeSet<&[String]>> = BTreeMap::new();
    for (user, used) in imports.iter().filter_map(|(user, used)| siblings(user, used)) {
        graph.entry(user).or_default().insert(used);
    }
    let reaches = |from, goal| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
        while let Some(module) = next.pop() {
            next.extend(graph.get(module).into_iter().flatten().filter(|&&it| seen.insert(it)));
        }
        seen.contains(goal)
    };
    let circular = imports.iter().filter(|(user, used)| siblings(user, used).is_some_and(|(a, b)| reaches(b, a)));
    circular.map(|(user, used)| format!("{} -> {}", user.join("::"), used.join("::"))).collect()
}

/// The two modules, one around each, that have the same parent.
fn siblings<'a>(user: &'a Names, used: &'a Names) -> Option<(&'a [String], &'a [String])> {
    let depth = user.iter().zip(used).position(|(a, b)| a != b)?;
    Some((&user[..=depth], &used[..=depth]))
}
