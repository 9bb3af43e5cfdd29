//! What `kymo sql` and `kymo export` do with awkward text, wrong requests and failures, on a synthetic experiment.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use crate::support::{EXPERIMENT, FULL_PIPE, KYMO, Run, Scratch, wait_until};
use kymo_format::calls::Event::{Close, Enter};
use kymo_format::chunk::Kind;
use kymo_format::fact::{GeneratedCode, Name};
use kymo_format::stack::Frame;
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage, ticks};
use kymo_format::{armnn, layout};
use rustix::process::Signal;

const AWKWARD: &str = "=a;\"b\"\n\x1b[31m 7";
const FORMATS: [&str; 5] = ["perfetto", "otf2", "pprof", "folded", "parquet"];
const CALLS: u64 = 20_000;

/// A second of samples in generated code, and calls of one region of 1, 2 and 3 µs in turn. Both have the awkward name.
fn experiment_with(more: impl FnOnce(&mut SyntheticImage)) -> Scratch {
    let (scratch, mut image, name) = (Scratch::new(), SyntheticImage::rank(0, 1), AWKWARD.as_bytes());
    let code = Frame::new(0, 0x1000);
    image.fact(GeneratedCode { tick: 0, start: code, bytes: 16, name, file: b"" }).busy(0, 0.0, 1.0, &[code]);
    image.fact(Name { id: 1, kind: Name::REGION, text: name, ..Name::default() });
    let call =
        |call: u64| [(call * 10_000, Enter { id: 1 }), (call * 10_000 + 1000 * (call % 3 + 1), Close { newer: 0 })];
    more(image.calls(0, &Vec::from_iter((0..CALLS).flat_map(call))));
    SyntheticExperiment::create(&scratch.join(EXPERIMENT)).unwrap().add(image.exit(1.0, 1.0, 0.0)).unwrap();
    scratch
}

fn experiment() -> Scratch {
    experiment_with(|_| {})
}

#[track_caller]
fn sql(scratch: &Scratch, arguments: &[&str]) -> String {
    scratch.kymo().arg("sql").args(arguments).succeed().stdout
}

/// Every file and directory, with each file's bytes.
fn contents(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let with_inner = |path: PathBuf| {
        let inner = if path.is_dir() { contents(&path) } else { BTreeMap::new() };
        inner.into_iter().chain([(path.clone(), fs::read(path).unwrap_or_default())])
    };
    paths.filter(|path| !path.ends_with(layout::SYMBOLS)).flat_map(with_inner).collect()
}

/// It must exit 2 with one line that has `cause`, and change nothing.
#[track_caller]
fn assert_refused(scratch: &Scratch, words: &[&str], cause: &str) {
    let before = contents(scratch.path());
    let run = scratch.command_line(words).finish();
    assert_eq!((run.status.code(), run.stdout.as_str(), run.stderr.lines().count()), (Some(2), "", 1), "{run}");
    assert!(run.stderr.contains(cause), "{run}");
    assert!(contents(scratch.path()) == before, "{words:?} changed a file");
}

#[test]
fn sql_cannot_write_or_attach() {
    let scratch = experiment();
    let statements = "drop table regions|delete from spans|update marks set rank = 1|insert into spans (rank) values (1)|\
                      create table t (a)|create temp view v as select 1|attach 'other.db' as other|vacuum into 'copy.db'|\
                      pragma journal_mode = wal|begin|with t as (select 1) delete from regions returning *";
    for statement in statements.split('|') {
        assert_refused(&scratch, &[KYMO, "sql", statement], "can only read");
    }
    assert_refused(&scratch, &[KYMO, "sql", "select 1; drop table regions"], "give");
    assert_refused(&scratch, &[KYMO, "sql", "select load_extension('absent')"], "not authorized");
}

#[test]
fn a_wrong_query_gets_its_cause() {
    let scratch = experiment();
    for (query, cause) in [
        (" ; ", "is empty"),
        (EXPERIMENT, "query is missing"),
        ("select 1; select 2", "one at a time"),
        ("selec 1", "near \"selec\""),
        ("select * from span", "no table 'span'; choose from findings,"),
        ("select time from regions", "no such column: time; regions has rank, name,"),
        ("select percentile(duration_s, 101) from spans", "0 to 100"),
        ("select * from \"\x1b[2J\"", "'\\u{1b}[2J'"),
    ] {
        assert_refused(&scratch, &[KYMO, "sql", "--format", "json", query], cause);
    }
}

#[test]
fn a_query_may_be_typed_in_many_ways() {
    let (scratch, expected) = (experiment(), format!("n\n{CALLS}\n"));
    assert_eq!(
        sql(&scratch, &[EXPERIMENT, "--format", "CSV", " SELECT Sum(CALLS) n FROM Main.\"SPANS\"; -- all"]),
        expected
    );
    assert_eq!(sql(&scratch, &["select calls n from regions", "--format", "csv"]), expected);
    let piped = r#"echo 'select count(*) n from spans' | "$0" sql --format csv -"#;
    assert_eq!(scratch.command_line(&["sh", "-c", piped, KYMO]).succeed().stdout, expected);
    for join in [
        "spans join regions using (name)",
        "spans natural join (select 'user' as kind)",
        "spans natural join processes",
    ] {
        assert_eq!(sql(&scratch, &["--format", "csv", &format!("select count(*) n from {join}")]), expected);
    }
    assert_eq!(
        sql(&scratch, &["--format", "csv", "--from", "10ms", "--to", "20ms", "select count(*) n from spans"]),
        "n\n1000\n"
    );
}

#[test]
fn results_keep_their_digits_signs_and_columns() {
    let scratch = experiment();
    let query = "select -1 a, -2 a, median(duration_s) m, percentile(duration_s, 75) p, stddev(depth + start_s * 1e5) s \
                 from spans where start_s < 25e-6";
    assert_eq!(sql(&scratch, &[query]), " a  a:2         m          p    s\n-1   -2  0.000002  0.0000025  1.0\n");
    let endless = "with recursive n(i) as (select 1 union all select i + 1 from n) select i from n";
    assert!(sql(&scratch, &[endless]).ends_with("40\n... and more; --top all shows every row.\n"));
    assert_eq!(sql(&scratch, &["--format", "json", "select 1 where 0"]), "[]\n");
}

#[test]
fn awkward_names_stay_text() {
    let (scratch, query) = (experiment(), "select name as '-n' from spans limit 1");
    assert_eq!(sql(&scratch, &[query]), "-n\n=a;\"b\"\\n\\u{1b}[31m 7\n");
    assert_eq!(sql(&scratch, &["--format", "csv", query]), "'-n\n\"'=a;\"\"b\"\"\n\x1b[31m 7\"\n");
    let rows: serde_json::Value = serde_json::from_str(&sql(&scratch, &["--format", "json", query])).unwrap();
    assert_eq!(rows[0]["-n"], AWKWARD);
    let folded = scratch.kymo().args(["export", "--to", "Folded", "-o", "-"]).succeed().stdout;
    assert_eq!(folded.rsplit_once(' ').unwrap().0, "=a,\"b\"\\n\\u{1b}[31m_7");
}

#[test]
fn calls_without_spans_are_told_of() {
    let scratch = experiment_with(|image| _ = image.counts(0, &[0, 77]));
    for words in [&["sql", "select count(*) from spans"][..], &["export", "--to", "perfetto", "-o", "/dev/null"]] {
        let told = scratch.kymo().args(words).succeed().stderr;
        assert!(told.contains("77 calls of the run were only counted, and have no spans"), "{told}");
    }
}

#[test]
fn arm_nns_layers_nest_in_their_inference_on_a_track_of_their_own() {
    let scratch = experiment_with(|image| {
        let (inference, layer) = (armnn::FIRST_ID, armnn::FIRST_ID + 1);
        image.fact(Name { id: inference, kind: Name::ARMNN_INFERENCE, text: b"inference", ..Name::default() });
        image.fact(Name { id: layer, kind: Name::ARMNN_LAYER, text: b"layer", ..Name::default() });
        let span = |(id, from_s, to_s)| armnn::Span { id, tid: 9, begin: ticks(from_s), end: ticks(to_s) };
        let spans = [(layer, 0.25, 0.5), (layer, 0.5, 0.625), (inference, 0.25, 0.75)].map(span);
        let chunk = armnn::spans_to_chunk(armnn::FIRST_ID, 0, &spans);
        let records = &chunk[size_of::<kymo_format::chunk::Header>()..];
        image.chunk(Kind::ARMNN_SPANS, armnn::FIRST_ID, spans[0].end, spans[2].end, records);
    });
    let query = "select track, name, depth, duration_s from spans where kind = 'armnn' and thread is null";
    let expected =
        "track,name,depth,duration_s\nArm NN 9,layer,1,0.25\nArm NN 9,layer,1,0.125\nArm NN 9,inference,0,0.5\n";
    assert_eq!(sql(&scratch, &["--format", "csv", query]), expected);
}

#[test]
fn a_closed_pipe_is_no_error() {
    for command in [
        "sql --format csv 'select * from spans'",
        "sql --format json 'select * from spans'",
        "export --to perfetto -o -",
    ] {
        let line = format!("set -o pipefail; \"$0\" {command} | head -c 1 >/dev/null");
        assert_eq!(experiment().command_line(&["bash", "-c", &line, KYMO]).succeed().stderr, "");
    }
}

#[test]
fn only_force_replaces_and_a_failure_leaves_everything_as_it_was() {
    let scratch = experiment();
    for format in FORMATS {
        let export = [KYMO, "export", "--to", format, "-o", format];
        let forced = [&export[..], &["--force"]].concat();
        // Through a pipe, since the limit would cut a file of messages short too.
        let limited = |bytes| {
            [&["bash", "-c", "set -o pipefail; \"$@\" 2>&1 | cat >&2", "-", "prlimit", bytes][..], &forced].concat()
        };
        assert_refused(&scratch, &limited("--fsize=10"), "cannot export");
        scratch.command_line(&export).succeed();
        assert_refused(&scratch, &export, "--force");
        assert_refused(&scratch, &[&forced[..], &["absent.kymo"]].concat(), "absent.kymo");
        if !["pprof", "folded"].contains(&format) {
            assert_refused(&scratch, &limited("--fsize=50000"), "cannot export");
        }
        let whole = contents(scratch.path());
        scratch.command_line(&forced).args(["--until", "0.1"]).succeed();
        let part = contents(scratch.path());
        assert!(part.keys().eq(whole.keys()) && part != whole, "{format}");
    }
}

#[test]
fn what_is_no_export_is_never_replaced() {
    let scratch = experiment();
    fs::write(scratch.join("notes"), "mine").unwrap();
    let refused = |format, path, cause| {
        assert_refused(&scratch, &[KYMO, "export", "--force", "--to", format, "-o", path], cause);
    };
    for format in ["otf2", "parquet"] {
        refused(format, EXPERIMENT, "never replaced");
        refused(format, "notes", "it is a file");
        refused(format, "-", "is a directory");
    }
    refused("pprof", EXPERIMENT, "it is a directory");
    refused("pprof", "absent/out", "nothing can be made in");
    refused("pprof", "/dev/full", "No space left");
    refused("csv", "out", "perfetto, otf2, pprof, folded, parquet");
    assert_refused(
        &scratch,
        &[KYMO, "export", "--to", "otf2", "-o", "out", "--otf2-library", "libm.so.6"],
        "version 3",
    );

    fs::create_dir(scratch.join("empty")).unwrap();
    symlink("empty", scratch.join("link")).unwrap();
    scratch.kymo().args(["export", "--to", "otf2", "-o", "link/"]).succeed();
    assert!(scratch.join("link").is_symlink() && scratch.join("empty/traces.otf2").is_file());
}

#[test]
fn an_export_that_is_ended_leaves_nothing() {
    let scratch = Scratch::new();
    let entries = || scratch.join("outputs").read_dir().unwrap().count();
    fs::create_dir(scratch.join("outputs")).unwrap();
    scratch.record(&[], &["true"]);
    // It waits for ever to say that this selects nothing.
    let export = [KYMO, "export", "--from", "1h", "--to", "parquet", "-o", "outputs/out"];
    let export = scratch.command_line(&["sh", "-c", FULL_PIPE, "sh"]).args(export).start();
    wait_until("the export begins", || entries() == 1);
    export.signal(Signal::TERM);
    assert_eq!((export.finish().status.signal(), entries()), (Some(Signal::TERM.as_raw()), 0));
}
