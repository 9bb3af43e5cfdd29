//! Line counts from `-fsanitize-coverage=trace-pc`, against gcov's and against counts stated in the sources.

use std::collections::BTreeMap;

use crate::support::{Profile, Run, Scratch, program_source};

type Counts = BTreeMap<u64, u64>;

const GCOV: &[&str] = &["--coverage", "-fprofile-update=atomic"];
const PROTECTED_BRANCHES: &str =
    if cfg!(target_arch = "x86_64") { "-fcf-protection" } else { "-mbranch-protection=standard" };

fn source(name: &str) -> String {
    program_source(&format!("line_counts/{name}"))
}

/// Gives the program, or the library if `flags` ask for one.
fn build(scratch: &Scratch, compiler: &str, name: &str, flags: &[&str]) -> String {
    let hook: &[&str] = match compiler.starts_with("clang") {
        true => &["-fsanitize-coverage=bb,no-prune,trace-pc", "-fno-sanitize-link-runtime"],
        false => &["-fsanitize-coverage=trace-pc"],
    };
    let libs = scratch.kymo().args(["config", "--libs"]).succeed().stdout;
    let libs = shlex::split(&libs).unwrap();
    let flags: Vec<_> =
        ["-g"].iter().chain(hook).chain(flags).copied().chain(libs.iter().map(String::as_str)).collect();
    scratch.compile(compiler, &format!("line_counts/{name}"), &flags)
}

fn counts(profile: &Profile, name: &str) -> Counts {
    let mut counts = Counts::new();
    for row in profile.table("lines").with("file", source(name)).filter(|row| !row.is_null("count")).rows {
        *counts.entry(row.number("line") as u64).or_default() += row.number("count") as u64;
    }
    counts
}

fn numbered_lines(name: &str) -> Vec<(u64, String)> {
    (1..).zip(std::fs::read_to_string(source(name)).unwrap().lines().map(|line| line.trim().to_owned())).collect()
}

#[track_caller]
fn assert_includes(found: &Counts, expected: &Counts, what: &str) {
    assert!(!expected.is_empty(), "nothing to compare in {what}");
    let wrong = expected.iter().filter(|(line, count)| found.get(line) != Some(count));
    let wrong: Vec<_> = wrong.map(|(line, count)| format!("line {line}: {:?}, not {count}", found.get(line))).collect();
    assert!(wrong.is_empty(), "{what}: {wrong:#?}");
}

#[track_caller]
fn assert_as_stated(profile: &Profile, name: &str, context: &str) {
    let stated =
        |(line, text): (u64, String)| Some((line, text.split_once(" runs ")?.1.split(',').next()?.parse().ok()?));
    let stated = numbered_lines(name).into_iter().filter_map(stated).collect();
    assert_includes(&counts(profile, name), &stated, &format!("{name}, {context}"));
}

/// Builds and runs the sources with gcov, and gives each one's counts on the lines that hold one statement.
fn gcov_counts<const N: usize>(compiler: &str, names: [&str; N]) -> [Counts; N] {
    let scratch = Scratch::new();
    scratch.command(compiler).args(GCOV).arg("-c").args(names.map(source)).succeed();
    let objects = names.map(|name| format!("{}.o", name.split('.').next().unwrap()));
    scratch.command(compiler).args(GCOV).args(&objects).args(["-pthread", "-o", "program"]).succeed();
    scratch.command("./program").succeed();
    std::array::from_fn(|index| {
        let listing = scratch.command("gcov").args(["--stdout", &objects[index]]).succeed().stdout;
        let counted = |row: &str| {
            let [count, line, text] = row.splitn(3, ':').map(str::trim).collect::<Vec<_>>()[..] else { return None };
            let count = if count == "#####" { 0 } else { count.trim_end_matches('*').parse().ok()? };
            is_comparable(text).then_some((line.parse().ok()?, count))
        };
        listing.lines().filter_map(counted).collect()
    })
}

fn is_comparable(text: &str) -> bool {
    let is_loop_header = ["for ", "while ", "} while ", "do "].iter().any(|start| text.starts_with(start));
    let is_label = text.ends_with(':') || text.starts_with("case ");
    let is_no_statement = is_label || text == "}" || text.starts_with("end ") || text.starts_with("__attribute__");
    !is_loop_header && !is_no_statement && !text.contains(", and gcov ")
}

#[test]
fn c_equals_gcov_with_threads_and_a_shared_library_however_it_is_built() {
    let [branches, collatz] = gcov_counts("gcc", ["branches.c", "collatz.c"]);
    assert!(branches.len() > 55, "{branches:?}");
    for (compiler, flags) in [
        ("gcc", &[][..]),
        ("gcc", &["-fno-pie", "-no-pie", "-gdwarf-4"]),
        ("gcc", &["-fno-plt", PROTECTED_BRANCHES, "-fstack-protector-all", "-finstrument-functions"]),
        ("clang", &[]),
    ] {
        let scratch = Scratch::new();
        let library = build(&scratch, compiler, "collatz.c", &[flags, &["-shared", "-fPIC"]].concat());
        let program = build(&scratch, compiler, "branches.c", &[flags, &["-pthread", &library]].concat());
        let profile = scratch.assert_unharmed(&[], &[&program]);
        let context = format!("{compiler} {flags:?}");
        for (name, expected) in [("branches.c", &branches), ("collatz.c", &collatz)] {
            assert_includes(&counts(&profile, name), expected, &format!("{name} against gcov, {context}"));
            assert_as_stated(&profile, name, &context);
        }
        let by_thread = profile.table_with("lines", &["--by", "thread"]);
        assert!(!by_thread.warnings.to_lowercase().contains("line counts"), "{by_thread}");
        let in_workers = by_thread.with("function", "worker").with("count", 5000);
        assert_eq!(in_workers.rows.len(), 3, "{in_workers}");
    }
}

#[test]
fn fortran_equals_gcov() {
    let [expected] = gcov_counts("gfortran", ["branches.f90"]);
    assert!(expected.len() > 30, "{expected:?}");
    let scratch = Scratch::new();
    let profile = scratch.assert_unharmed(&[], &[&build(&scratch, "gfortran", "branches.f90", &[])]);
    assert_includes(&counts(&profile, "branches.f90"), &expected, "against gcov");
    assert_as_stated(&profile, "branches.f90", "gfortran");
}

#[test]
fn a_throw_skips_the_rest_of_its_block() {
    for compiler in ["g++", "clang++"] {
        let scratch = Scratch::new();
        let profile = scratch.record(&[], &[&build(&scratch, compiler, "unwinding.cpp", &[])]);
        assert_as_stated(&profile, "unwinding.cpp", compiler);
    }
}

#[test]
fn inlined_copies_sum_and_optimised_code_is_called_approximate() {
    for (compiler, level) in [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O0"), ("clang", "-O2")] {
        let scratch = Scratch::new();
        let profile = scratch.record(&[], &[&build(&scratch, compiler, "inlined.c", &[level])]);
        // For AArch64, GCC moves a part of `add` out of the loop, to where no count can be worked out.
        if cfg!(target_arch = "x86_64") || (compiler, level) != ("gcc", "-O2") {
            assert_as_stated(&profile, "inlined.c", &format!("{compiler} {level}"));
        }
        let lines = profile.table("lines");
        assert_eq!(lines.warnings.contains("approximate"), level == "-O2", "{compiler} {level}: {lines}");
    }
}

#[test]
fn counts_survive_sigkill_and_show_beside_the_source() {
    let scratch = Scratch::new();
    let killed = scratch.kymo_run(&["--rate", "0"], &[&build(&scratch, "gcc", "killed.c", &[])]).finish();
    assert_eq!(killed.status.code(), None, "{killed}");
    assert_as_stated(&scratch.profile(), "killed.c", "killed");

    let listing = scratch.profile().report(&["--source", "main"]).stdout;
    let count_beside = |text| listing.lines().find(|line| line.contains(text))?.split_whitespace().next();
    assert_eq!(["self_s", "sum += 2", "return 0"].map(count_beside), ["count", "1000", "0"].map(Some), "{listing}");
}

#[test]
fn whatever_leaves_counts_out_is_said() {
    let assert_said = |profile: Profile, options: &[&str], cause: &str| {
        let lines = profile.table_with("lines", options);
        assert!(lines.warnings.contains(cause) && lines.rows.iter().all(|row| row.is_null("count")), "{lines}");
    };
    for flag in ["-g0", "-s"] {
        let scratch = Scratch::new();
        let profile = scratch.record(&[], &[&build(&scratch, "gcc", "inlined.c", &[flag])]);
        assert_said(profile, &[], "with -g");
    }
    let scratch = Scratch::new();
    let program = build(&scratch, "gcc", "inlined.c", &[]);
    assert_said(scratch.record(&["--no-archive"], &[&program]), &["--to", "1000"], "a time range leaves them out");
    std::fs::remove_file(program).unwrap();
    assert_said(scratch.profile(), &[], "inlined has no line counts: the build that ran is gone");
}
