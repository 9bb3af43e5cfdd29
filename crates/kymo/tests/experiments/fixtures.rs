//! Every release opens what every earlier one recorded, and finds the same in it.
//!
//! Where an answer is meant to change, `KYMO_RENEW_EXPECTED=1` writes the new ones, for the diff to be read.

use std::{env, fs};

use crate::support::{EXPERIMENT, Run, Scratch, fixture_directory};
use kymo_analysis::TableKind;
use kymo_format::VERSION;
use kymo_format::manifest::Manifest;
use regex_lite::Regex;

const READERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/readers");
const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.readers/bin/python");

/// Exactly, but for the last digits of fractions, which depend on the order of sums.
fn is_same(one: &str, other: &str, fraction: &Regex) -> bool {
    let fractions = |line| Vec::from_iter(fraction.find_iter(line).map(|it| it.as_str().parse::<f64>().unwrap()));
    let is_near = |(a, b): (f64, f64)| (a - b).abs() <= 3e-9 + 1e-6 * a.abs();
    fraction.split(one).eq(fraction.split(other)) && fractions(one).into_iter().zip(fractions(other)).all(is_near)
}

/// `read` gives each answer with the name of the file that has what is expected.
fn assert_as_expected(read: impl Fn(&Scratch) -> Vec<(String, String)>) {
    let fraction = Regex::new(r"\d+(\.\d+)?e-\d+|\d+\.\d+").unwrap();
    for version in 1..=VERSION {
        let scratch = Scratch::new();
        scratch.copy_fixture(version);
        for (name, found) in read(&scratch) {
            let path = fixture_directory(version).join("expected").join(name);
            if env::var_os("KYMO_RENEW_EXPECTED").is_some() {
                fs::write(&path, &found).unwrap();
            }
            let expected = fs::read_to_string(&path).unwrap();
            let difference = expected.lines().zip(found.lines()).find(|(one, other)| !is_same(one, other, &fraction));
            assert_eq!(difference, None, "expected and found, in {}", path.display());
            assert_eq!(expected.lines().count(), found.lines().count(), "lines in {}", path.display());
        }
    }
}

fn sql(scratch: &Scratch, query: &str) -> String {
    scratch.kymo().args(["sql", EXPERIMENT, "--format", "csv", query]).succeed().stdout
}

fn sorted(text: &str) -> String {
    let mut lines =
        Vec::from_iter(text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n"));
    lines.sort_unstable();
    lines.concat()
}

#[test]
fn each_version_of_the_format_has_a_fixture() {
    for version in 1..=VERSION {
        let manifest = Manifest::read(&fixture_directory(version).join("experiment"));
        assert_eq!(manifest.ok().map(|it| it.kymo_format), Some(version), "run scripts/record-fixture");
    }
}

/// These come from the program's source, so renewing what is expected cannot change them.
#[test]
fn the_first_fixture_holds_what_its_program_did() {
    let (scratch, expected) = (
        Scratch::new(),
        [
            ("sum(calls) from regions where name = 'step'", 4),
            ("sum(calls) from regions where name = 'doomed'", 1),
            ("sum(calls) from regions where name = 'relax'", 2),
            ("count(*) from regions where name = 'excluded'", 0),
            ("count(*) from marks where label = 'solved'", 2),
            ("sum(calls) from mpi where call = 'MPI_Allreduce'", 4),
            ("sum(bytes) from transfers", 4 * 512 + 24),
            ("sum(calls) from openmp", 4),
            ("sum(count) from device where kind = 'compute'", 4),
            ("sum(leaked_bytes) from heap where site like 'save %'", 2000),
            ("sum(bytes) from io where path like '%result' and op = 'write'", 1024),
            ("count(*) from processes", 3),
        ],
    );
    let experiment = scratch.copy_fixture(1);
    assert_eq!(experiment.launches.iter().flat_map(|it| &it.images).filter(|it| it.live().exists()).count(), 1);
    let (queries, counts): (Vec<_>, Vec<_>) =
        expected.into_iter().map(|(query, count)| (format!("(select {query})"), count.to_string())).unzip();
    assert_eq!(sql(&scratch, &format!("select {}", queries.join(", "))).lines().last(), Some(&*counts.join(",")));
}

/// Its five ranks ran `armnn/infer.cpp`, `heap/containers.cpp`, `collector/generated.c`, `openacc/plain_cuda.c` on the
/// doubles, and `sleepers.c`, which was killed with its `kymo run`. The first release recorded them, and gave these answers.
#[test]
fn the_sources_that_the_first_fixture_lacks_read_as_they_did() {
    let scratch = Scratch::new();
    scratch.copy_fixture("1-other-sources");
    let expected: [(&str, &[&str]); 6] = [
        ("name, calls from regions", &["inference,3", "pixels,3", "rectify,3", "scores,3", "squash,3"]),
        ("max(value) = 3 from counters where name = 'Inferences run'", &["1"]),
        (
            "site, peak_bytes, leaked_bytes from heap where site like '%containers.cpp%'",
            &[
                "fill (containers.cpp:9),12288,0",
                "index (containers.cpp:15),4000,0",
                "main (containers.cpp:23),4096,4096",
                "make (containers.cpp:5),2000,1000",
            ],
        ),
        ("distinct function from functions where function like 'kernel%'", &["kernel_one", "kernel_two"]),
        (
            "kind, site from device where stream is not null",
            &["download,main (plain_cuda.c:16)", "kernel,main (plain_cuda.c:14)", "upload,main (plain_cuda.c:13)"],
        ),
        ("status, count(*), sum(samples) > 0 from processes group by 1", &["exited,4,1", "incomplete,1,1"]),
    ];
    for (query, rows) in expected {
        let found = sql(&scratch, &format!("select {query} order by 1"));
        assert_eq!(Vec::from_iter(found.lines().skip(1)), rows, "{query}");
    }
    let stacks = sorted(&scratch.kymo().args(["stacks", EXPERIMENT]).succeed().stdout);
    for frame in ["doze (sleepers.c:39)", "sleep_until_woken (sleepers.c:10)", "array_thread (sleepers.c:29)"] {
        assert!(stacks.contains(frame), "{stacks}");
    }
    let summary = scratch.profile().report(&[]);
    assert!(summary.stdout.contains("33 samples and 122 events") && !summary.stdout.contains("damaged"), "{summary}");
}

#[test]
fn every_table_is_as_expected() {
    assert_as_expected(|scratch| {
        let table = |name: &str| match TableKind::named(name) {
            // Their wording may improve.
            Some(_) if name == "findings" => sql(scratch, "select kind, gain_s, ranks, function, line from findings"),
            Some(_) => scratch.profile().report(&["--table", name, "--by", "rank", "--format", "csv"]).stdout,
            None => sorted(&sql(scratch, &format!("select * from {name}"))),
        };
        kymo_export::sql::table_names().into_iter().map(|name| (format!("{name}.csv"), table(name))).collect()
    });
}

#[test]
fn every_export_is_as_expected_in_its_own_reader() {
    let (perfetto, duckdb) = (format!("{READERS}/decode_perfetto.py"), format!("{READERS}/query_duckdb.py"));
    let rows = "select split_part(filename, '/', 2) as name, count(*) as rows \
                from read_parquet('parquet/*/*.parquet', union_by_name = true, filename = true) group by 1";
    let readers: [(&str, &[&str]); 5] = [
        ("folded", &["cat", "folded"]),
        ("perfetto", &[PYTHON, &perfetto, "perfetto"]),
        ("otf2", &["otf2-print", "-Werror", "otf2/traces.otf2"]),
        ("pprof", &["env", "HOME=.", "go", "tool", "pprof", "-top", "-unit=ns", "-nodefraction=0", "pprof"]),
        ("parquet", &[PYTHON, &duckdb, rows]),
    ];
    // The numbers of definitions and flows may vary between readings, and the other lines are pprof's own.
    let incidental = Regex::new(r#"(?m) <\d+>|, "flow": \d+|^(Time|Duration|File|Build ID): .*"#).unwrap();
    assert_as_expected(|scratch| {
        let read = |(format, reader): (&str, &[&str])| {
            scratch.kymo().args(["export", EXPERIMENT, "--to", format, "-o", format]).succeed();
            let printed = scratch.command_line(reader).succeed().stdout;
            (
                format!("{format}.txt"),
                sorted(
                    &incidental.replace_all(&printed, "").replace("[{", "{").replace("}]", "}").replace("}, {", "}\n{"),
                ),
            )
        };
        readers.map(read).into()
    });
}

#[test]
fn the_summary_the_page_and_the_last_stacks_open() {
    for version in 1..=VERSION {
        let scratch = Scratch::new();
        scratch.copy_fixture(version);
        assert!(scratch.profile().report(&[]).stdout.contains("burn"));
        scratch.kymo().args(["view", EXPERIMENT, "-o", "page.html"]).succeed();
        assert!(fs::read_to_string(scratch.join("page.html")).unwrap().contains("MPI_Waitall"));
        scratch.kymo().args(["stacks", EXPERIMENT]).succeed();
    }
}
