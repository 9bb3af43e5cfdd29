//! The selected metric in each loop of the source, its vector width, and the kinds of instruction that take its time.

use std::collections::BTreeMap;

use kymo_job::{Place, SourceSite};
use kymo_profile::machine_code::{DecodedFunctions, LoopId, Mix};
use kymo_symbols::loops::Width;
use rustc_hash::FxHashMap;

use crate::aggregate::{place_cells, place_columns};
use crate::{Analysis, By, Table, Value};

/// Less would not change a figure of the table's top rows.
const LEAST_SHARE_MISSED: f64 = 0.01;

#[derive(Default)]
struct Row {
    amount: u64,
    /// Of the samples of user code, since a page fault's time is no instruction's own.
    mix: Mix,
    host_bits: Option<u32>,
}

pub fn build(analysis: &Analysis, by: By) -> Table {
    let (code, metric) = (analysis.sampled_code(), analysis.metric());
    let (sites, site_of) = source_loops(&code.decoded);
    let mut rows: BTreeMap<(Place, usize), Row> = BTreeMap::new();
    for process in analysis.job.selected().filter(|_| !sites.is_empty()) {
        analysis.profile.visit_raw_samples(process, |samples, amount| {
            let Some(cause) = code.cause(&samples) else { return };
            let Some(id) = code.decoded.loop_of(cause) else { return };
            let row = rows.entry((by.place(process, samples.thread), site_of[&id])).or_default();
            row.amount = row.amount.saturating_add(amount);
            row.mix.add(&code.decoded, cause, if metric.is_time() { samples.user_ns } else { amount });
            row.host_bits = row.host_bits.or(process.vector_bits);
        });
    }

    let mut widest = vec![Width::Scalar; sites.len()];
    site_of.iter().for_each(|(&id, &site)| widest[site] = widest[site].max(code.decoded.machine_loop(id).widest));
    let own_columns = ["function", "site", metric.columns()[0], "vector_bits"];
    let shares = ["vector_share", "memory_share", "divide_share"];
    let mut table = Table::new(&[place_columns(by), &own_columns, &shares, &["widest_bits", "depth"]].concat());
    for ((place, site), Row { amount, mix, host_bits }) in rows {
        let Some(hottest) = mix.hottest_loop().map(|id| code.decoded.machine_loop(id)) else { continue };
        let SourceSite { function, text, .. } = sites[site].clone();
        let mut row = Vec::from_iter(place_cells(by, place));
        row.extend([function.into(), text.into(), Value::from_amount(metric, amount)]);
        row.push(hottest.width.bits(host_bits).into());
        row.extend([mix.vector, mix.memory, mix.divide].map(|part| Value::from(mix.share(part))));
        row.extend([widest[site].bits(host_bits).into(), hottest.depth.into()]);
        table.push_in_job(place.job, row);
    }
    table.sorted()
}

/// The loops of the source, and for each loop of the machine code its index among them.
fn source_loops(code: &DecodedFunctions) -> (Vec<SourceSite>, FxHashMap<LoopId, usize>) {
    let (mut sites, mut indices, mut site_of) = (Vec::new(), BTreeMap::new(), FxHashMap::default());
    for id in code.loops() {
        let index = indices.entry(code.site(id)).or_insert_with_key(|site| {
            sites.push(site.clone());
            sites.len() - 1
        });
        site_of.insert(id, *index);
    }
    (sites, site_of)
}

/// Why sampled loops may have no row.
pub fn why_left_out(analysis: &Analysis) -> Option<String> {
    const MOST_NAMED: usize = 3;
    let code = analysis.sampled_code();
    let problems = &code.decoded.problems;
    let mut sentences = Vec::from_iter(problems.iter().take(MOST_NAMED).cloned());
    if problems.len() > MOST_NAMED {
        sentences.push(format!("{} more functions or binaries are left out too.", problems.len() - MOST_NAMED));
    }
    if code.share_left_out >= LEAST_SHARE_MISSED {
        let percent = 100.0 * code.share_left_out;
        sentences.push(format!("Only the hottest functions are read; the rest have {percent:.0}% of the CPU time."));
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
}
