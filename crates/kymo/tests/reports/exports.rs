//! `kymo export` and `kymo sql` on one real job. Each format is read by its own tools, and must agree with the report.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use crate::support::{EXPERIMENT, KYMO, Mpi, Run, Scratch, Table, assert_near, made_once_a_run};
use regex_lite::Regex;
use serde_json::Value;

const AWKWARD: &str = "=a;\"b\" </script>\n\x1b[31m 7";
pub const FLAME_GRAPH: &str = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl";

static JOB: LazyLock<String> = LazyLock::new(|| made_once_a_run("exported-job", record_job).display().to_string());

fn record_job(experiment: &Path) {
    let (scratch, mpi) = (Scratch::new(), Mpi::OpenMpi);
    let flags = ["-O1", "-g", "-fopenmp", "-finstrument-functions"];
    let program = scratch.compile_with_api(mpi.c_compiler(), "mpi/everything.c", &flags);
    let experiment = experiment.to_str().unwrap();
    let run = [KYMO, "run", "-q", "--budget", "off", "--counters", "steps,process.rss", "-o", experiment, &program];
    mpi.mpirun(&scratch, 3).env("OMP_WAIT_POLICY", "passive").args(run).succeed();
}

fn exported(format: &str, options: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.kymo().args(["export", &JOB, "--to", format, "-o", "out"]).args(options).succeed();
    scratch
}

fn report(table: &str) -> Table {
    Scratch::new().profile_at(&*JOB).table_with(table, &["--by", "rank"])
}

fn sql(query: &str) -> Table {
    Table::parse(&Scratch::new().kymo().args(["sql", &JOB, "--format", "json", query]).succeed())
}

/// One table for each line that the script prints.
fn read_with(scratch: &Scratch, script: &str, arguments: &[String]) -> Vec<Table> {
    let python = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.readers/bin/python");
    assert!(Path::new(python).exists(), "the readers are missing; run scripts/install-readers");
    let script = format!("{}/tests/readers/{script}", env!("CARGO_MANIFEST_DIR"));
    let output = scratch.command(python).arg(script).args(arguments).succeed().stdout;
    let table = |line| {
        let rows: Vec<_> = serde_json::from_str(line).unwrap();
        Table { rows: rows.into_iter().map(crate::support::Row).collect(), warnings: String::new() }
    };
    output.lines().map(table).collect()
}

/// The sums of `measure` that are not 0, in billionths, by the text of `key`.
fn sums(table: &Table, key: &str, measure: &str) -> BTreeMap<String, i64> {
    let mut sums = BTreeMap::new();
    for row in table.rows.iter().filter(|row| row.number(measure) != 0.0) {
        *sums.entry(row.text(key).to_owned()).or_default() += (row.number(measure) * 1e9).round() as i64;
    }
    assert!(!sums.is_empty(), "no {measure} in {table}");
    sums
}

fn assert_spans_agree_with_the_report(spans: &Table) {
    let (regions, mpi, calls) = (report("regions"), report("mpi"), spans.with("kind", "mpi"));
    let instrumented = spans.filter(|row| ["function", "user"].contains(&row.text("kind")));
    assert_eq!(sums(&instrumented, "name", "calls"), sums(&regions, "name", "calls"));
    for measure in ["calls", "bytes"] {
        assert_eq!(sums(&calls, "name", measure), sums(&mpi, "call", measure));
        assert_eq!(sums(&calls, "site", measure), sums(&mpi, "site", measure));
    }
    let teams = spans.with("name", "omp parallel");
    assert_eq!(sums(&teams, "site", "calls"), sums(&report("openmp"), "region", "calls"));
    assert_eq!(spans.with("name", "omp barrier").containing("site", "everything.c").sum("calls"), 30.0);
    // The tables convert ticks at the run's mean rate, and spans at each moment's.
    let in_region_s = regions.with("name", AWKWARD).sum("total_s");
    assert_near(spans.with("name", AWKWARD).sum("duration_s"), in_region_s, 0.05, &regions);
}

#[test]
fn the_raw_tables_add_up_to_the_report() {
    let samples = sql("select * from samples");
    assert_eq!(samples.rows.len() as f64, report("processes").sum("samples"));
    for (table, key) in [("stacks", "stack"), ("functions", "function")] {
        // No sample stands for `[system]`.
        let placed = report(table).filter(|row| row.text(key) != "[system]");
        assert_eq!(sums(&samples, key, "weight_s"), sums(&placed, key, "self_s"));
    }
    assert_spans_agree_with_the_report(&sql("select * from spans"));
    let matrix = "select sender, receiver, count(*) as count, sum(bytes) as bytes from transfers group by 1, 2";
    let messages = "select sender, receiver, count, bytes from messages where kind = 'p2p' order by 1, 2";
    assert_eq!(sql(matrix).rows, sql(messages).rows);
    assert_eq!(sql("select * from transfers where sent_s <= received_s").rows.len(), 17);
    let sends = sql("select rank || '>' || peer || ' ' || tag as text from spans where name = 'MPI_Send' order by 1");
    assert_eq!(sends.texts("text"), ["1>0 9", "2>0 8"]);
}

#[test]
fn every_documented_query_gives_rows() {
    let blocks = include_str!("../../../../docs/sql.md").split("```sql").skip(1);
    let queries: Vec<&str> = blocks.filter_map(|block| block.split("```").next()).collect();
    assert!(queries.len() > 10);
    queries.into_iter().for_each(|query| assert!(!sql(query).rows.is_empty(), "{query}"));
}

/// In any order, with booleans as numbers, and but for the rounding of sums of seconds.
fn assert_same_rows(one: &Table, other: &Table) {
    let split = |row: &crate::support::Row| {
        let number = |value: &Value| value.as_f64().or(value.as_bool().map(f64::from));
        let (seconds, rest): (Vec<_>, Vec<_>) =
            row.0.iter().partition(|(name, it)| name.ends_with("_s") && it.is_number());
        let rest = rest.into_iter().map(|(name, it)| format!("{name} {}", number(it).map_or(it.clone(), Value::from)));
        (rest.collect::<Vec<_>>(), seconds.into_iter().filter_map(|(_, it)| number(it)).collect::<Vec<_>>())
    };
    let [mut ones, mut others] = [one, other].map(|table| Vec::from_iter(table.rows.iter().map(split)));
    [&mut ones, &mut others].into_iter().for_each(|rows| rows.sort_by(|a, b| a.partial_cmp(b).unwrap()));
    assert_eq!(ones.len(), others.len(), "{one}\n{other}");
    for (one, other) in ones.iter().zip(&others) {
        let is_near = one.1.len() == other.1.len() && one.1.iter().zip(&other.1).all(|(a, b)| (a - b).abs() < 1e-5);
        assert!(one.0 == other.0 && is_near, "{one:?} is not {other:?}");
    }
}

#[test]
fn duckdb_reads_every_table_as_sql_has_it() {
    let scratch = exported("parquet", &[]);
    let folders =
        scratch.join("out").read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<String> = folders.collect();
    assert_eq!(names.len(), kymo_export::sql::table_names().len());
    let queries: Vec<String> = names.iter().map(|name| format!("from 'out/{name}/*.parquet'")).collect();
    for (name, read) in names.iter().zip(read_with(&scratch, "query_duckdb.py", &queries)) {
        assert_same_rows(&read, &sql(&format!("select * from {name}")));
        if kymo_analysis::TableKind::named(name).is_some() {
            assert_same_rows(&read, &report(name));
        }
    }
}

#[test]
fn parquet_columns_have_the_same_types_without_rows() {
    let scratch = exported("parquet", &[]);
    scratch.kymo().args(["export", &JOB, "--to", "parquet", "-o", "none", "--from", "100h"]).succeed();
    let describe = |name| ["out", "none"].map(|folder| format!("describe from '{folder}/{name}/*.parquet'"));
    let queries: Vec<String> = kymo_export::sql::table_names().into_iter().flat_map(describe).collect();
    for pair in read_with(&scratch, "query_duckdb.py", &queries).chunks(2) {
        assert_eq!(pair[0].rows, pair[1].rows);
    }
}

#[test]
fn perfettos_protos_decode_slices_samples_flows_and_counters() {
    let events = read_with(&exported("perfetto", &[]), "decode_perfetto.py", &["out".into()]).remove(0);
    assert_spans_agree_with_the_report(&events.filter(|row| row.0.contains_key("duration_s")));

    let (samples, stacks) = (events.with("kind", "sample"), report("stacks"));
    assert_eq!(samples.rows.len() as f64, report("processes").sum("samples"));
    assert!(samples.texts("name").iter().all(|stack| stacks.texts("stack").contains(stack)), "{samples}");
    let on_rank = events.with("process", "rank 2: everything");
    let sampled_s = sql("select sum(weight_s) as s from samples where rank = 2 group by thread");
    let totals = on_rank.with("track", "sampled CPU time");
    assert!(
        sampled_s
            .rows
            .iter()
            .all(|it| totals.rows.iter().any(|row| (row.number("value") - it.number("s")).abs() < 1e-9))
    );

    let (sends, receives) = (events.with("name", "send"), events.with("name", "receive"));
    assert_eq!((sends.rows.len(), receives.rows.len(), sends.sum("bytes")), (17, 17, 1516.0));
    for send in &sends.with("tag", 7).with("process", "rank 2: everything").rows {
        let receive = receives.with("flow", send.value("flow").clone()).only().clone();
        assert!(receive.text("process") == "rank 0: everything" && receive.number("time") >= send.number("time"));
    }
    assert_near(events.with("kind", "wait").sum("duration_s"), report("waits").sum("wait_s"), 1e-3, "waits");
    let path_s = events.with("kind", "critical_path").sum("duration_s");
    assert_near(path_s, report("critical_path").sum("time_s"), 1e-3, "the critical path");
    assert_eq!(on_rank.with("kind", "user_mark").texts("name"), [AWKWARD, "solved"]);
    let steps = report("counters").with("rank", 2).with("name", "steps");
    assert_eq!(on_rank.with("track", "steps").rows.len(), steps.rows.len());
    assert_eq!(on_rank.with("track", "steps").rows.last().unwrap().number("value"), 5.0);
}

/// The definitions and events, which `otf2-print` must read without a word.
fn otf2_lines(options: &[&str]) -> Vec<String> {
    read_otf2(&exported("otf2", options))
}

fn read_otf2(scratch: &Scratch) -> Vec<String> {
    let printed = scratch.command_line(&["otf2-print", "-Werror", "--show-all", "out/traces.otf2"]).succeed();
    assert_eq!(printed.stderr, "");
    assert!(!printed.stdout.contains("INVALID"), "{printed}");
    let marks = scratch.command_line(&["otf2-marker", "out/traces.otf2"]).succeed().stdout;
    let text = (printed.stdout + &marks).replace(AWKWARD, "AWKWARD");
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

fn count(lines: &[String], pattern: &str) -> usize {
    let pattern = Regex::new(pattern).unwrap();
    lines.iter().filter(|line| pattern.is_match(line)).count()
}

#[test]
fn otf2_print_reads_regions_messages_and_communicators() {
    let lines = otf2_lines(&[]);
    let calls = sums(&report("mpi"), "call", "calls").into_iter().chain(sums(&report("regions"), "name", "calls"));
    for (name, billionths) in calls {
        let name = name.replace(AWKWARD, "AWKWARD");
        for event in ["ENTER", "LEAVE"] {
            assert_eq!(count(&lines, &format!("^{event} .*\"{name}\"")) as i64, billionths / 1_000_000_000, "{name}");
        }
    }
    let expected = [
        ("^MPI_ISEND .*\"MPI_COMM_WORLD\".*Tag: 7, Length: 100", 15),
        ("^MPI_ISEND_COMPLETE", 15),
        ("^MPI_IRECV_REQUEST", 15),
        ("^MPI_IRECV .*Tag: 7, Length: 100", 15),
        // World rank 0, at location 0, is rank 1 of both communicators.
        (r#"^MPI_SEND .*Receiver: 1 \("thread 0" <0>\).*Tag: [89], Length: 8"#, 2),
        ("^MPI_RECV 0 .*Sender: 0 .*Tag: 8, Length: 8", 1),
        // The intercommunicator has world rank 1 after the two of the other side.
        ("^MPI_RECV 0 .*Sender: 2 .*Tag: 9, Length: 8", 1),
        ("^MPI_COLLECTIVE_END 0 .*BCAST.*Root: 0 .*Sent: 0, Received: 8", 1),
        ("^NON_BLOCKING_COLLECTIVE_COMPLETE .*ALLREDUCE", 3),
        ("^MPI_COLLECTIVE_BEGIN", count(&lines, "^MPI_COLLECTIVE_END")),
        ("^METRIC ", report("counters").rows.len()),
        ("^MARKER .*\"AWKWARD\"", 3),
    ];
    assert_eq!(expected.map(|(pattern, _)| (pattern, count(&lines, pattern))), expected);
}

/// What Scalasca 2.6 throws or aborts on, and what it needs to replay messages.
#[track_caller]
fn assert_fit_for_scalasca(lines: &[String], ranks: usize) {
    let groups = Vec::from_iter(lines.iter().filter(|line| line.starts_with("LOCATION_GROUP ")));
    assert_eq!(groups.len(), ranks, "{groups:?}");
    let first_location = |rank: usize| {
        assert!(groups[rank].starts_with(&format!("LOCATION_GROUP {rank} Name: \"rank {rank}: ")), "{groups:?}");
        let is_in_group = |line: &&String| line.starts_with("LOCATION ") && line.ends_with(&format!("<{rank}>"));
        format!("\"thread 0\" <{}>", lines.iter().find(is_in_group).unwrap().split(' ').nth(1).unwrap())
    };
    let members = Vec::from_iter((0..ranks).map(first_location)).join(", ");
    assert_eq!(count(lines, &format!("^GROUP .*COMM_LOCATIONS.* Members: {members}$")), 1, "{members}");
    assert_eq!(count(lines, "^LOCATION "), count(lines, "^LOCATION .*Type: CPU_THREAD,"));
    assert_eq!(count(lines, "^INTER_COMM|CREATE_HANDLE"), 0);
    let calls = r#"^REGION \d+ Name: "MPI_"#;
    assert!(count(lines, calls) > 0 && count(lines, calls) == count(lines, &format!("{calls}.*File: \"MPI\"")));
}

#[test]
fn otf2_has_a_group_for_each_rank_and_keeps_the_processes_that_are_none() {
    assert_fit_for_scalasca(&otf2_lines(&[]), 3);
    assert_fit_for_scalasca(&otf2_lines(&["--rank", "0,2"]), 3);

    // In this job a rank has a child, and each process has counters.
    let scratch = Scratch::new();
    scratch.copy_fixture(1);
    scratch.kymo().args(["export", EXPERIMENT, "--to", "otf2", "-o", "out"]).succeed();
    let lines = read_otf2(&scratch);
    assert_fit_for_scalasca(&lines, 2);
    assert_eq!(count(&lines, r#"^LOCATION .*"thread 0 of app \(pid \d+ on "#), 1);
    assert_eq!(count(&lines, r#"^ENTER .*"doomed""#), 1);
    assert_eq!(count(&lines, "^METRIC "), scratch.profile().table("counters").rows.len());
}

#[test]
fn a_part_of_the_job_is_valid_otf2_too() {
    let lines = otf2_lines(&["--rank", "0,2", "--between", "solved", "end"]);
    assert_eq!(count(&lines, "^ENTER"), count(&lines, "^LEAVE"));
    let patterns = ["^LOCATION_GROUP .*rank 1: .left out", "^MPI_SEND", "^MPI_RECV", "^MPI_ISEND"];
    assert_eq!(patterns.map(|pattern| count(&lines, pattern)), [1, 1, 2, 0]);
}

#[test]
fn gos_pprof_reads_the_functions_of_each_rank() {
    let scratch = exported("pprof", &[]);
    let options = ["-top", "-unit=ns", "-nodefraction=0", "-nodecount=100000", "-tagfocus=rank=^2$", "out"];
    let printed = scratch.command("go").args(["tool", "pprof"]).args(options).env("HOME", scratch.path()).succeed();
    let row = Regex::new(r"(?m)^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)ns +\S+% +(.*)$").unwrap();
    for (group, measure) in [(1, "self_s"), (2, "total_s")] {
        let rows = row.captures_iter(&printed.stdout).map(|it| (it[3].to_owned(), it[group].parse::<i64>().unwrap()));
        let mut read: BTreeMap<_, _> = rows.filter(|row| row.1 > 0).collect();
        let mut expected = sums(&report("functions").with("rank", 2), "function", measure);
        // pprof knows a function by its name alone, and the libraries have namesakes that call each other.
        if measure == "total_s" {
            let is_own = |name: &String, _: &mut i64| ["main", "work"].contains(&name.as_str());
            [&mut read, &mut expected].into_iter().for_each(|sums| sums.retain(is_own));
        }
        assert_eq!(read, expected, "{printed}");
    }
}

#[test]
fn flamegraph_pl_reads_every_folded_stack() {
    let scratch = exported("folded", &[]);
    let drawn = scratch.command_line(&["perl", FLAME_GRAPH, "out"]).succeed();
    let stacks = sums(&report("stacks"), "stack", "self_s");
    let microseconds = stacks.iter().map(|(stack, ns)| (stack, (*ns as f64 / 1e3).round() as i64));
    let total: i64 = microseconds.clone().map(|(_, us)| us).sum();
    let read =
        Regex::new(r"<title>all \(([\d,]+) samples").unwrap().captures(&drawn.stdout).unwrap()[1].replace(',', "");
    assert_eq!(drawn.stderr, "");
    assert!((read.parse::<i64>().unwrap() - total).abs() <= stacks.len() as i64, "{read} of {total}");
    assert_eq!(std::fs::read_to_string(scratch.join("out")).unwrap().lines().count(), stacks.len());
}
