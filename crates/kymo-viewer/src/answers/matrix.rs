//! Who sent how much to whom. With many ranks, neighbours share a row and a column.

use kymo_analysis::{Analysis, Rank, Ranks};
use serde_json::{Value, json};

const MOST_GROUPS: usize = 100;

pub fn answer(analysis: &Analysis) -> Value {
    let overview = analysis.overview(0);
    let mut ranks: Vec<(Option<u32>, Rank)> =
        overview.jobs.into_iter().zip(overview.ranks).filter_map(|(job, rank)| Some((job, rank?))).collect();
    if ranks.is_empty() {
        // Outside a parallel job, the local end of a transfer is 0.
        ranks.push((None, Rank(0)));
    }
    let size = ranks.len().div_ceil(MOST_GROUPS);
    let members: Vec<_> = ranks.chunk_by(|a, b| a.0 == b.0).flat_map(|job| job.chunks(size)).collect();
    let groups: Vec<_> = members.iter().map(|group| Ranks::from_iter(group.iter().map(|it| it.1)).list()).collect();
    let jobs: Vec<_> = members.iter().map(|group| group[0].0).collect();
    // One more group holds whoever is not selected.
    let group_of = |job, rank: Option<Rank>| match rank.filter(|&rank| ranks.binary_search(&(job, rank)).is_ok()) {
        Some(rank) => members.partition_point(|group| group[0] <= (job, rank)) - 1,
        None => groups.len(),
    };
    let cells = analysis.message_matrix(group_of).into_iter();
    let cells =
        cells.map(|((kind, sender, receiver), total)| json!([kind, sender, receiver, total.count, total.bytes]));
    json!({ "cells": cells.collect::<Value>(), "groups": groups, "jobs": jobs })
}
