//! The summary: one screen, whatever the size of the job.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use kymo_analysis::{
    CodeRemark, Ending, Metric, MpiOverview, Overview, Paused, Rank, Summary, Table, Tuning, Value, in_job, symbols,
};

use super::columns::{Align, WIDTH, aligned, printable};
use super::{device, mpi, wall_time};

const HEIGHT: usize = 24;
const FUNCTIONS: usize = 10;
const USUAL_FUNCTIONS: usize = 4;
const LEAST_FUNCTIONS: usize = 2;
const REGIONS: usize = 5;
const MPI_LINES: usize = 3;
const MOST_FINDINGS: usize = 4;
/// The places that warnings cannot take, if there are more.
const KEPT_FOR_FAULTS: usize = 2;
/// With more ranks, the columns show the spread over the ranks, and not each rank.
const MOST_RANK_COLUMNS: usize = 4;
const NAME_CHARACTERS: usize = 50;
/// Of a name with its remark.
const LABEL_CHARACTERS: usize = 66;
/// Less than this would print as 0.00.
const LEAST_SHOWN_S: f64 = 0.005;

/// How many functions [`summary`] needs, to show `functions` of them.
pub fn summary_functions(functions: Option<usize>) -> usize {
    functions.unwrap_or(0).max(FUNCTIONS)
}

pub fn summary(summary: &Summary, experiment: &Path, functions: Option<usize>) -> String {
    let (Summary { regions, mpi, .. }, region) = (summary, summary.region.as_deref());
    let shown_regions = if region.is_some() { 0 } else { regions.rows().len().min(REGIONS) };
    let devices = summary.devices.as_ref().map(device::lines).unwrap_or_default();
    // The lists share the screen.
    let taken = shown_regions + devices.lines().count() + if mpi.is_some() { MPI_LINES } else { 0 };
    let mut overview = summary.overview.clone();
    overview.keep_hottest(functions.unwrap_or(FUNCTIONS.saturating_sub(taken).max(LEAST_FUNCTIONS)));
    let experiment = quoted(&experiment.to_string_lossy());
    let screen = |overview: &Overview, most_findings: usize| {
        joined(&[
            header(overview) + &wall_time::line(&summary.wall_time, summary.parallel_efficiency),
            findings(&summary.warnings, &summary.findings, most_findings, &experiment) + &remarks(summary),
            hottest(overview, mpi.as_ref(), &summary.code_remarks),
            match region {
                Some(region) => format!("These are only the samples taken in '{}'.\n", printable(region)),
                None => measured(regions),
            },
            mpi.as_ref().map(mpi::lines).unwrap_or_default()
                + &devices
                + &notes(overview)
                + &next(summary, &experiment),
        ])
    };
    // Long findings leave less room for functions, and then for one another.
    let mut most_findings = MOST_FINDINGS;
    while functions.is_none() && screen(&overview, most_findings).lines().count() > HEIGHT {
        match overview.hottest.len() {
            count if count > USUAL_FUNCTIONS => overview.keep_hottest(count - 1),
            _ if most_findings > KEPT_FOR_FAULTS + 1 => most_findings -= 1,
            count if count > LEAST_FUNCTIONS => overview.keep_hottest(count - 1),
            _ if most_findings > KEPT_FOR_FAULTS => most_findings -= 1,
            _ => break,
        }
    }
    screen(&overview, most_findings)
}

/// As a word of a shell's command.
fn quoted(text: &str) -> String {
    shlex::try_quote(&printable(text)).unwrap_or_default().into_owned()
}

fn joined(parts: &[String]) -> String {
    parts.iter().map(String::as_str).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

fn cut(text: &str, most: usize) -> String {
    if text.chars().count() <= most {
        text.to_owned()
    } else {
        text.chars().take(most - 3).chain("...".chars()).collect()
    }
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

fn header(overview: &Overview) -> String {
    if overview.processes == 0 {
        return "No processes.\n".to_owned();
    }
    let threads = counted(overview.threads, "thread", "threads");
    let size = match (overview.ranks.iter().flatten().count(), overview.processes) {
        (0, 1) => threads,
        (0, processes) => {
            format!("{processes} processes, {}{threads} each", if overview.threads > 1 { "up to " } else { "" })
        }
        (ranks, _) if overview.jobs.iter().any(Option::is_some) => {
            let jobs = BTreeSet::from_iter(overview.jobs.iter().flatten()).len();
            format!("{} in {} × {threads}", counted(ranks, "rank", "ranks"), counted(jobs, "job", "jobs"))
        }
        (ranks, _) => format!("{} × {threads}", counted(ranks, "rank", "ranks")),
    };
    let ending = match overview.ending {
        Some(Ending::Exited(code)) => format!("    exit {code}"),
        Some(Ending::Signaled(signal)) => format!("    killed by signal {signal}"),
        Some(Ending::Running) => "    still running".to_owned(),
        Some(Ending::Unseen | Ending::Replaced) => "    end not seen".to_owned(),
        None => String::new(),
    };
    let command = overview.command.as_deref().unwrap_or("[unknown]");
    let program_starts = command.split(' ').next().and_then(|program| program.rfind('/')).map_or(0, |slash| slash + 1);
    let command = if command.len() > NAME_CHARACTERS { &command[program_starts..] } else { command };
    format!("{}    {size}    {:.2} s{ending}\n", cut(&printable(command), NAME_CHARACTERS), overview.wall_s)
}

fn findings(warnings: &[String], faults: &[String], most: usize, experiment: &str) -> String {
    let shown_warnings = warnings.iter().take(most - faults.len().min(KEPT_FOR_FAULTS).min(most - 1));
    let findings =
        Vec::from_iter(shown_warnings.map(|text| (text, "! ", "  ")).chain(faults.iter().map(|text| (text, "", ""))));
    let shown = findings.iter().take(most);
    let mut text: String = shown.map(|&(text, first, rest)| paragraph(text, first, rest)).collect();
    if let more @ 1.. = (warnings.len() + faults.len()).saturating_sub(most) {
        text += &format!("! And {more} more: kymo report {experiment} --table findings\n");
    }
    text
}

/// What is no finding.
fn remarks(summary: &Summary) -> String {
    let tuning = summary.tuning.iter().filter(|tuning| tuning.gain_s >= LEAST_SHOWN_S).map(|Tuning { site, gain_s }| {
        format!(
            "No fault stands out. {} is most worth tuning: twice its speed would save about {gain_s:.2} s, or {:.0}%.",
            site.short(),
            100.0 * gain_s / summary.overview.wall_s,
        )
    });
    summary.remarks.iter().cloned().chain(tuning).map(|text| paragraph(&text, "", "")).collect()
}

fn next(summary: &Summary, experiment: &str) -> String {
    if summary.overview.processes == 0 {
        return String::new();
    }
    let arguments = Vec::from_iter(summary.next.iter().map(|argument| quoted(argument))).join(" ");
    let whatif = if summary.overview.samples > 0 { format!("kymo whatif {experiment}, or ") } else { String::new() };
    format!("Next: kymo report {experiment} {arguments}\n      or {whatif}kymo view {experiment}\n")
}

/// `first` and `rest` begin its lines.
fn paragraph(text: &str, first: &str, rest: &str) -> String {
    let layout = textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(rest);
    // Paths and flags stay whole, to be copied.
    let layout = layout.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&printable(text), layout) + "\n"
}

fn is_notable(seconds: &[f64]) -> bool {
    seconds.iter().any(|&seconds| seconds >= LEAST_SHOWN_S)
}

fn shown_functions(overview: &Overview) -> impl Iterator<Item = &(String, Vec<f64>)> {
    overview.hottest.iter().enumerate().filter(|(index, it)| *index == 0 || is_notable(&it.1)).map(|(_, it)| it)
}

fn hottest(overview: &Overview, mpi: Option<&MpiOverview>, remarks: &BTreeMap<String, CodeRemark>) -> String {
    let short: Vec<String> = overview.hottest.iter().map(|(name, _)| symbols::shorten(name)).collect();
    let mut lines: Vec<(String, &[f64])> = Vec::new();
    for ((name, seconds), short_name) in overview.hottest.iter().zip(&short) {
        let is_ambiguous = short.iter().filter(|other| *other == short_name).count() > 1;
        let remark = remarks.get(name).map(|remark| format!(" ({remark})")).unwrap_or_default();
        let room = NAME_CHARACTERS.min(LABEL_CHARACTERS.saturating_sub(remark.len()));
        let plain = || cut(if is_ambiguous { name } else { short_name }, room) + &remark;
        lines.push((mpi.and_then(|mpi| mpi::label(name, mpi)).unwrap_or_else(plain), seconds));
    }
    lines.push(("[other functions]".to_owned(), &overview.others));
    let all_s: f64 = lines.iter().flat_map(|(_, seconds)| *seconds).sum();
    let mut index = 0;
    lines.retain(|(_, seconds)| {
        index += 1;
        index == 1 && !short.is_empty() || is_notable(seconds)
    });

    let row = |(name, seconds): &(String, &[f64])| (name.clone(), cells(overview, seconds, all_s));
    let rows: Vec<_> = lines.iter().map(row).collect();
    let Some((_, first)) = rows.first() else { return String::new() };
    let title = match &overview.metric {
        Metric::Cpu => "CPU seconds",
        Metric::Wall => "Wall seconds",
        Metric::System => "Kernel seconds",
        Metric::Blocked => "Blocked seconds",
        Metric::Event(name) => name,
    };
    let mut text = vec![[title.to_owned()].into_iter().chain(first.iter().map(|cell| cell.0.clone())).collect()];
    let aligns = [vec![Align::Left], vec![Align::Right; first.len()]].concat();
    text.extend(
        rows.into_iter().map(|(name, cells)| [name].into_iter().chain(cells.into_iter().map(|it| it.1)).collect()),
    );
    aligned(&text, &aligns)
}

/// One function's figures, each with its column's heading.
fn cells(overview: &Overview, seconds: &[f64], all_s: f64) -> Vec<(String, String)> {
    let decimals = if overview.metric.is_time() { 2 } else { 0 };
    let cell = |heading: &str, seconds: f64| (heading.to_owned(), format!("{seconds:.decimals$}"));
    let by_rank = || overview.ranks.iter().copied().zip(seconds.iter().copied());
    let name = |(job, rank): (Option<u32>, Rank)| in_job(rank, job);
    if let [only] = seconds {
        return vec![cell("self", *only), ("share".to_owned(), format!("{:.0}%", 100.0 * only / all_s))];
    }
    let ranked: Vec<_> =
        by_rank().zip(&overview.jobs).filter_map(|((rank, seconds), &job)| Some(((job, rank?), seconds))).collect();
    let mut cells: Vec<_> = match ranked.iter().rev().max_by(|a, b| a.1.total_cmp(&b.1)) {
        Some(&(rank, most_s)) if ranked.len() > MOST_RANK_COLUMNS => vec![
            cell("min", ranked.iter().map(|it| it.1).fold(most_s, f64::min)),
            cell("mean", ranked.iter().map(|it| it.1).sum::<f64>() / ranked.len() as f64),
            cell("max", most_s),
            ("on rank".to_owned(), name(rank)),
        ],
        _ => ranked.iter().map(|&(rank, seconds)| cell(&format!("rank {}", name(rank)), seconds)).collect(),
    };
    cells.extend(by_rank().filter(|(rank, _)| rank.is_none()).map(|(_, seconds)| cell("no rank", seconds)));
    cells
}

/// The regions with the most self time, and the throttled ones with the most calls.
fn measured(regions: &Table) -> String {
    let (mut timed, mut throttled) = (Vec::new(), Vec::new());
    for row in regions.rows() {
        let [Value::Text(name), Value::Text(kind), calls, self_s, total_s, ..] = &row[..] else { continue };
        let name = cut(
            &if kind == "function" || kind == "fort" { symbols::shorten(name) } else { name.clone() },
            NAME_CHARACTERS,
        );
        let count = if let Value::Integer(calls) = calls { calls.to_string() } else { "-".to_owned() };
        match (self_s, total_s) {
            (Value::Number(self_s), Value::Number(total_s)) => {
                timed.push(vec![name, count, format!("{self_s:.3}"), format!("{total_s:.3}")]);
            }
            _ => throttled.push((Reverse(calls), vec![name, count, "-".to_owned(), "throttled".to_owned()])),
        }
    }
    let throttled_count = throttled.len();
    throttled.sort();
    throttled.truncate(REGIONS.saturating_sub(timed.len()).max(1));
    timed.truncate(REGIONS - throttled.len());
    let mut rows = vec![["Measured wall seconds", "calls", "self", "total"].map(String::from).to_vec()];
    rows.extend(timed.into_iter().chain(throttled.into_iter().map(|(_, row)| row)));
    if rows.len() == 1 {
        return String::new();
    }
    let mut text = aligned(&rows, &[Align::Left, Align::Right, Align::Right, Align::Right]);
    if throttled_count > 0 {
        let which = counted(throttled_count, "throttled name is", "throttled names are");
        text += &format!("{which} only counted, and the time stays with the caller. --budget off times all.\n");
    }
    text
}

fn paused_note(paused: Paused) -> String {
    let Paused { paused_s, wall_s, .. } = paused;
    if paused.is_never_resumed {
        "Recording began paused and was never resumed. Call collector_resume, or see --signal and --window.".to_owned()
    } else {
        let state = if paused.is_stopped { "paused or ended" } else { "paused" };
        format!("Recording was {state} for {paused_s:.2} s of {wall_s:.2} s. That time is in no function or region.")
    }
}

fn notes(overview: &Overview) -> String {
    if overview.processes == 0 {
        return String::new();
    }
    let mut notes = Vec::from_iter(overview.paused.map(paused_note));
    match &overview.without_lines[..] {
        [] => {}
        [only] => notes.push(format!("No source lines: {only} has no debug information.")),
        many => notes.push(format!("No source lines: {} have no debug information.", many.join(", "))),
    }
    if shown_functions(overview).any(|(name, _)| name.starts_with('[') && name.contains("+0x")) {
        notes.push(
            "[FILE+0x...] is a function in a stripped file. Install its debug package, or give --debug-dir.".to_owned(),
        );
    }
    if overview.summed_threads.count > 0 {
        notes.push(format!(
            "Summed and not listed: {} that ended without a sample, with {:.3} s of CPU time.",
            counted(overview.summed_threads.count as usize, "thread", "threads"),
            overview.summed_threads.cpu_s
        ));
    }
    if overview.is_perf_refused {
        notes.push("Perf events were refused, so samples came from the coarser CPU-time timer.".to_owned());
    }
    match overview.samples {
        0 if overview.is_sampling_off => notes.push("No samples: --rate was 0.".to_owned()),
        0 => notes.push(format!("No samples in {:.3} s of CPU time.", overview.cpu_s)),
        _ => {}
    }
    let costs = [(overview.samples, "sample", "samples"), (overview.events, "event", "events")];
    let costs: Vec<String> = costs
        .into_iter()
        .filter(|cost| cost.0 > 0)
        .map(|(count, one, many)| counted(count as usize, one, many))
        .collect();
    if !costs.is_empty() {
        notes.push(format!(
            "Profiling cost about {:.3} s, {:.1}% of the CPU time, for {}.",
            overview.overhead_s,
            100.0 * overview.overhead_s / overview.cpu_s.max(overview.overhead_s).max(f64::MIN_POSITIVE),
            costs.join(" and "),
        ));
    }
    notes.iter().map(|note| printable(note) + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_never_crowd_out_the_first_faults() {
        let texts = |line: &str| Vec::from_iter(line.split_whitespace().map(str::to_owned));
        let shown =
            |warnings, faults| findings(&texts(warnings), &texts(faults), MOST_FINDINGS, "e").replace('\n', "|");
        assert_eq!(shown("a b c d e", "X"), "! a|! b|! c|X|! And 2 more: kymo report e --table findings|");
        assert_eq!(shown("a b c", "X Y Z"), "! a|! b|X|Y|! And 2 more: kymo report e --table findings|");
        assert_eq!(shown("a", "X Y Z"), "! a|X|Y|Z|");
    }
}
