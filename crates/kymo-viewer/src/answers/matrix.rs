//! Who sent how much to whom. With many ranks, neighbours share a row and a column.

use kymo_analysis::{Analysis, Ranks};
use serde_json::{Value, json};

const MOST_GROUPS: usize = 100;

pub fn answer(analysis: &Analysis) -> Value {
    let mut ranks: Vec<u32> = analysis.overview(0).ranks.into_iter().flatten().collect();
    if ranks.is_empty() {
        // Outside a parallel job, the local end of a transfer is 0.
        ranks.push(0);
    }
    let size = ranks.len().div_ceil(MOST_GROUPS);
    let groups: Vec<String> = ranks.chunks(size).map(|group| group.iter().copied().collect::<Ranks>().list()).collect();
    // One more group holds whoever is not selected.
    let group_of =
        |rank: Option<u32>| rank.and_then(|it| ranks.binary_search(&it).ok()).map_or(groups.len(), |it| it / size);
    let cells = analysis.message_matrix(group_of).into_iter();
    let cells =
        cells.map(|((kind, sender, receiver), total)| json!([kind, sender, receiver, total.count, total.bytes]));
    json!({ "cells": cells.collect::<Value>(), "groups": groups })
}
