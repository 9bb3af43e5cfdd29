//! `--metric` and `--event` in every view of the stacks, and `--depth` and `--sort`.

use std::collections::BTreeMap;

use super::{FLAGS, line_of, record_unprivileged, told};
use crate::support::{EXPERIMENT, Run, Scratch, Table, assert_near};

fn json(scratch: &Scratch, words: &[&str]) -> Table {
    Table::parse(&scratch.kymo().args(words).args(["--format", "json"]).succeed())
}

#[test]
fn page_faults_are_counted_on_their_line_in_every_view() {
    let scratch = Scratch::new();
    let program = [&scratch.compile("gcc", "time/kernel.c", FLAGS), "0.6"];
    let faults = told(&record_unprivileged(&scratch, &["--event", "Page_Faults"], &program), "faults");
    let (profile, metric) = (scratch.profile(), ["--metric", "page-faults"]);
    let in_touch = profile.table_with("functions", &metric).with("function", "touch").sum("self");
    assert_near(in_touch, faults, 0.05, profile.table_with("functions", &metric));
    assert_eq!(
        profile.table_with("lines", &metric).rows[0].number("line") as usize,
        line_of("time/kernel.c", "/* faults */")
    );

    let ask = |words: &[&str]| json(&scratch, &[words, &metric].concat());
    let in_views = [
        ask(&["report", EXPERIMENT, "--tree"]).with("function", "touch").sum("total"),
        ask(&["report", EXPERIMENT, "--callers", "touch"]).with("caller", "page_faults").sum("total"),
        ask(&["report", EXPERIMENT, "--source", "touch"]).sum("self"),
        ask(&["sql", EXPERIMENT, "select sum(weight) as n from samples where function = 'touch'"]).sum("n"),
        ask(&["diff", EXPERIMENT, EXPERIMENT]).with("name", "touch").sum("new"),
    ];
    assert_eq!(in_views, [in_touch; 5]);
    let folded = scratch.kymo().args(["export", EXPERIMENT, "--to", "folded", "-o", "-"]).args(metric).succeed();
    assert!(folded.stdout.contains(&format!("page_faults;touch {in_touch}\n")), "{folded}");
    let gate = ["diff", EXPERIMENT, EXPERIMENT, "--row", "touch", "--fail-above", "10"];
    let gate = scratch.kymo().args(gate).args(metric).succeed();
    assert!(format!("{gate}").contains("touch changed by +0 page-faults"), "{gate}");
    assert!(profile.report(&metric).stdout.contains("page-faults"));
    // The event's signals are no samples of time.
    let process = profile.table("processes");
    assert!(process.sum("sampled_s") < process.sum("cpu_s"), "{process}");
}

#[test]
fn a_hardware_event_is_sampled_where_the_machine_counts_it_and_else_reported() {
    let scratch = Scratch::new();
    let counted = scratch.command_line(&["perf", "stat", "-x,", "-e", "instructions:u", "true"]).finish();
    let profile = scratch.record(&["--event", "instructions"], &[&scratch.compile("gcc", "burn.c", FLAGS), "0.3"]);
    let functions = profile.table_with("functions", &["--metric", "instructions"]);
    if counted.stderr.lines().any(|line| line.starts_with(|it: char| it.is_ascii_digit())) {
        assert!(functions.with("function", "work").sum("total") > 1e8, "{functions}");
    } else {
        assert!(functions.rows.is_empty() && functions.warnings.contains("was not sampled"), "{functions}");
    }
}

#[test]
fn the_metrics_of_time_agree_with_one_another_in_tables_and_exports() {
    let scratch = Scratch::new();
    let profile = scratch.record(&[], &[&scratch.compile("gcc", "time/late_threads.c", FLAGS), "late_sleep"]);
    let (cpu, of) = (profile.table("stacks"), |metric| profile.table_with("stacks", &["--metric", metric]));
    for (metric, column) in [("system", "system_s"), ("blocked", "blocked_s")] {
        assert_near(of(metric).sum("self_s"), cpu.sum(column), 1e-6, &cpu);
    }
    for metric in ["cpu", "wall", "blocked"] {
        let folded = ["export", EXPERIMENT, "--to", "folded", "-o", "-", "--metric", metric];
        let folded = scratch.kymo().args(folded).succeed().stdout;
        let exported = BTreeMap::from_iter(folded.lines().map(|line| line.rsplit_once(' ').unwrap()));
        for row in of(metric).rows.iter().filter(|row| row.number("self_s") > 0.0) {
            assert_eq!(exported[row.text("stack")], format!("{:.0}", row.number("self_s") * 1e6));
        }
    }
    let source = scratch.kymo().args(["report", EXPERIMENT, "--source", "late_sleep", "--metric", "system"]).finish();
    let has_kernel_time = of("system").containing("stack", "late_sleep").sum("self_s") > 0.0;
    assert_eq!(source.stderr.contains("has no samples of --metric system"), !has_kernel_time, "{source}");
    let query = "select sum(weight_s) as s from samples where state = 'blocked' and stack like '%late_sleep%'";
    assert!(json(&scratch, &["sql", EXPERIMENT, "--metric", "wall", query]).sum("s") > 0.5);
    let changes = json(&scratch, &["diff", EXPERIMENT, EXPERIMENT, "--metric", "blocked", "--inclusive"]);
    assert!(changes.with("name", "late_sleep").sum("new_s") > 0.5, "{changes}");
}

#[test]
fn depth_cuts_the_tree_and_sort_orders_a_table_and_bad_choices_are_named() {
    let scratch = Scratch::new();
    let profile = scratch.record(&[], &[&scratch.compile("gcc", "time/kernel.c", FLAGS), "0.3"]);
    let tree = |more: &[&str]| json(&scratch, &[&["report", EXPERIMENT, "--tree"], more].concat());
    assert_eq!(tree(&["--depth", "2"]).rows, tree(&[]).filter(|row| row.number("depth") < 2.0).rows);
    assert_eq!(profile.table_with("functions", &["--sort", " Total_S", "--top", "1"]).texts("function"), ["main"]);
    assert!(profile.table_with("functions", &["--sort", "function"]).texts("function").is_sorted());

    let refusals: [(&[&str], &str); 8] = [
        (&["report", EXPERIMENT, "--table", "functions", "--sort", "totl"], "the nearest is total_s"),
        (&["report", EXPERIMENT, "--sort", "self_s"], "--sort orders a table"),
        (&["report", EXPERIMENT, "--tree", "--depth", "0"], "--depth"),
        (&["report", EXPERIMENT, "--metric", "wal"], "the nearest is wall"),
        (&["report", EXPERIMENT, "--metric", "cache-misses"], "kymo run --event cache-misses"),
        (&["view", EXPERIMENT, "-o", "page.html", "--metric", "faults"], "kymo run --event page-faults"),
        (&["run", "--event", "pagefault", "true"], "the nearest is page-faults"),
        (&["run", "--event", "faults", "--rate", "0", "true"], "--rate 0 takes no samples"),
    ];
    for (words, remedy) in refusals {
        let refused = scratch.kymo().args(words).finish();
        assert!(!refused.status.success() && refused.stderr.contains(remedy), "{refused}");
    }
}
