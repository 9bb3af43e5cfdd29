//! A comparison as text.

use kymo_analysis::diff::{Change, column_name};
use kymo_analysis::{Metric, symbols};

use super::columns::{Align, aligned};

/// With `is_scaling`, the sides have different numbers of ranks.
pub fn changes(changes: &[Change], metric: &Metric, is_scaling: bool) -> String {
    let has_intervals = changes.iter().any(|change| change.margin_s.is_some());
    let cell = |value: Option<f64>, show: &dyn Fn(f64) -> String| value.map_or("-".to_owned(), show);
    let decimals = if metric.is_time() { 3 } else { 0 };
    let (plain, signed) = (&|it: f64| format!("{it:.decimals$}"), &|it: f64| format!("{it:+.decimals$}"));
    let mut header = vec!["table", "old_s", "new_s", "delta_s"];
    header.extend(if is_scaling { &["ideal_s", "excess_s", "efficiency"][..] } else { &[] });
    header.extend(if has_intervals { &["noise_s", "", "name"][..] } else { &["name"] });

    let mut rows = vec![Vec::from_iter(header.iter().map(|&title| column_name(title, metric).to_owned()))];
    let short = Vec::from_iter(changes.iter().map(|change| (change.part, symbols::shorten(&change.name))));
    for (change, short_name) in changes.iter().zip(&short) {
        let mut row = vec![change.part.name().to_owned(), cell(change.old_s, plain), cell(change.new_s, plain)];
        row.push(cell(change.delta_s(), signed));
        if is_scaling {
            let efficiency = cell(change.efficiency(), &|it| format!("{:.0}%", 100.0 * it));
            row.extend([cell(change.ideal_s, plain), cell(change.excess_s(), signed), efficiency]);
        }
        if has_intervals {
            let verdict = match change.excess_s().filter(|_| change.is_beyond_noise() == Some(true)) {
                Some(excess) if !metric.is_time() => {
                    if excess >= 0.0 {
                        "more"
                    } else {
                        "fewer"
                    }
                }
                Some(0.0..) => "slower",
                Some(_) => "faster",
                None => "",
            };
            row.extend([
                cell(change.margin_s.map(|_| change.noise_s), &|it| format!("±{it:.decimals$}")),
                verdict.to_owned(),
            ]);
        }
        let is_ambiguous = short.iter().filter(|other| *other == short_name).count() > 1;
        row.push(if is_ambiguous { &change.name } else { &short_name.1 }.clone());
        rows.push(row);
    }
    let align = |title: &&str| if ["table", "", "name"].contains(title) { Align::Left } else { Align::Right };
    aligned(&rows, &Vec::from_iter(header.iter().map(align)))
}
