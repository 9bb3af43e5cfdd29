//! Gives a function one name in all runs. Its name has parameters or a file only in a run that sampled a namesake too.

use std::collections::{BTreeMap, BTreeSet};

use super::run::{Run, Signature};

/// Each function gets the longest name that it has in any run.
pub fn align_names(runs: &mut [&mut Run]) {
    let (mut longest, mut ambiguous) = (BTreeMap::<Signature, String>::new(), BTreeSet::new());
    for (signature, names) in runs.iter().flat_map(|run| &run.names) {
        ambiguous.extend((names.len() > 1).then(|| signature.clone()));
        let known = longest.entry(signature.clone()).or_default();
        if let Some(name) = names.first().filter(|name| name.len() > known.len()) {
            known.clone_from(name);
        }
    }
    for Run { names, seconds, .. } in runs.iter_mut().map(|run| &mut **run) {
        for (signature, name) in names.iter().filter_map(|(signature, names)| Some((signature, names.first()?))) {
            let aligned = (signature.part, longest[signature].clone());
            if !ambiguous.contains(signature)
                && !seconds.contains_key(&aligned)
                && let Some(time) = seconds.remove(&(signature.part, name.clone()))
            {
                seconds.insert(aligned, time);
            }
        }
    }
}
