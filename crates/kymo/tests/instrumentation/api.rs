//! Regions, marks and timers from C, C++, Fortran and Rust, and the ways to build against them.

use std::fs;

use crate::support::{Run, Scratch, Table, assert_says_once, program_source};

fn regions_program(scratch: &Scratch) -> String {
    scratch.compile_with_api("gcc", "api/regions.c", &["-O1", "-g", "-pthread"])
}

/// Runs a program with and without kymo, and checks the regions that each language's test program has.
#[track_caller]
fn assert_nested(scratch: &Scratch, program: &str) {
    let profile = scratch.assert_unharmed(&["--force"], &[program, "nested"]);
    let regions = profile.table("regions").with("kind", "user");
    regions.assert_calls(&[("outer", 1), ("inner", 3)]);
    regions.assert_lasted("inner", "self_s", 0.03);
    regions.assert_made_of(&["outer", "inner"]);
    assert_eq!(profile.labels("user"), ["done"]);
}

#[test]
fn regions_and_marks_work_from_c_however_it_is_linked() {
    let scratch = Scratch::new();
    let builds: [(&str, &[&str]); 3] =
        [("gcc", &["-O0"]), ("gcc", &["-O2", "-fno-pie", "-no-pie", "-flto"]), ("clang", &["-O2", "-fuse-ld=lld"])];
    for (compiler, flags) in builds {
        let flags = [flags, &["-pthread", "-Wall", "-Wextra", "-Werror"]].concat();
        assert_nested(&scratch, &scratch.compile_with_api(compiler, "api/regions.c", &flags));
    }
}

#[test]
fn a_static_program_runs_normally() {
    let scratch = Scratch::new();
    let program = scratch.compile_with_api("gcc", "api/regions.c", &["-static", "-pthread"]);
    scratch.command_line(&[&program, "bad_names"]).succeed();
}

#[test]
fn the_scope_guard_ends_its_region_in_cpp() {
    let scratch = Scratch::new();
    for (compiler, standard) in [("g++", "-std=c++98"), ("clang++", "-std=c++20")] {
        assert_nested(&scratch, &scratch.compile_with_api(compiler, "api/nested.cpp", &[standard, "-Wall", "-Werror"]));
    }
}

#[test]
fn the_scope_guard_is_invisible_to_function_hooks() {
    let scratch = Scratch::new();
    let program = scratch.compile_with_api("g++", "api/nested.cpp", &["-finstrument-functions"]);
    let regions = scratch.record(&[], &[&program]).table("regions");
    regions.assert_calls(&[("main", 1), ("outer", 1), ("inner", 3)]);
    regions.assert_lasted("inner", "total_s", 0.03);
    assert_eq!(regions.containing("name", "kymo::").rows, []);
}

#[test]
fn use_kymo_works_and_names_lose_their_blanks() {
    let scratch = Scratch::new();
    for level in ["-O0", "-O2"] {
        assert_nested(&scratch, &scratch.compile_with_api("gfortran", "api/nested.f90", &[level, "-std=f2008"]));
    }
}

#[test]
fn the_rust_crate_works_beside_the_c_stubs() {
    let scratch = Scratch::new();
    let workspace = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
    let manifest = format!(
        "package = {{ name = 'nested', edition = '2024' }}\nbin = [{{ name = 'nested', path = '{}' }}]\n\
         dependencies.kymo-api.path = '{workspace}/crates/kymo-api'\n[workspace]",
        program_source("api/nested.rs")
    );
    fs::write(scratch.join("Cargo.toml"), manifest).unwrap();
    fs::copy(format!("{workspace}/Cargo.lock"), scratch.join("Cargo.lock")).unwrap();
    let mut cargo = scratch.command_line(&[env!("CARGO"), "rustc", "--offline", "--target-dir", "target", "--"]);
    cargo.args(scratch.config_flags(&["--libs"])).succeed();
    assert_nested(&scratch, "target/debug/nested");
    let counters = scratch.profile().table("counters");
    assert_eq!(["steps", "level"].map(|name| counters.named(name).number("value")), [3.0, 0.5]);
}

#[test]
fn the_timer_keeps_time_with_and_without_kymo() {
    let scratch = Scratch::new();
    let program = scratch.compile_with_api("gcc", "api/timer.c", &["-O2"]);
    let flags = scratch.assert_ends_as_unprofiled(&["-q"], &[&program]);
    assert!(flags.status.success(), "{flags}");
    let checks = Table::parse(&scratch.kymo().args(["doctor", "--format", "json"]).succeed());
    assert!(checks.with("status", "chosen").only().text("detail").contains(&format!("{};", flags.stdout)), "{flags}");
}

#[test]
fn calls_before_and_after_main_count_in_programs_and_libraries() {
    let scratch = Scratch::new();
    let library = scratch.compile_with_api("gcc", "api/outside_main.c", &["-DLIBRARY", "-shared", "-fPIC"]);
    fs::rename(library, scratch.join("libuser.so")).unwrap();
    let flags = ["-Wl,--no-as-needed,-rpath,$ORIGIN", "-L.", "-luser"];
    let profile = scratch.assert_unharmed(&[], &[&scratch.compile_with_api("gcc", "api/outside_main.c", &flags)]);
    profile.table("regions").assert_calls(&[("preinit", 1), ("constructor", 2), ("destructor", 2)]);
    assert_eq!(profile.labels("user"), ["preinit", "constructor", "constructor", "destructor", "destructor"]);
}

#[test]
fn each_thread_has_its_own_regions() {
    let scratch = Scratch::new();
    let profile = scratch.record(&[], &[&regions_program(&scratch), "threads"]);
    let by_thread = profile.table_with("regions", &["--by", "thread"]);
    assert_eq!(by_thread.rows.iter().map(|row| row.number("calls")).collect::<Vec<_>>(), [100.0; 4], "{by_thread}");
}

#[test]
fn timed_samples_can_be_filtered_by_region() {
    let scratch = Scratch::new();
    let profile = scratch.record(&[], &[&regions_program(&scratch), "sampled"]);
    let functions = profile.table_with("functions", &["--region", "solve"]);
    let total_s = |function| functions.with("function", function).sum("total_s");
    assert!(total_s("inside") > 0.02 && profile.total_s("outside") > 0.04, "{functions}");
    assert_eq!((total_s("inside"), total_s("outside")), (profile.total_s("inside"), 0.0));
}

#[test]
fn regions_that_overlap_stay_open_or_close_twice_are_repaired_and_reported_once() {
    let scratch = Scratch::new();
    let regions = scratch.assert_unharmed(&[], &[&regions_program(&scratch), "unbalanced"]).table("regions");
    regions.assert_calls(&[("crossing", 5), ("crossed", 5), ("twice", 5), ("forgotten", 1)]);
    regions.assert_lasted("crossed", "total_s", 0.01);
    regions.assert_lasted("forgotten", "total_s", 0.01);
    for name in ["crossing", "twice", "forgotten"] {
        assert_says_once(&regions, &[name]);
    }
}

#[test]
fn bad_names_do_no_harm_and_are_reported() {
    let scratch = Scratch::new();
    let profile = scratch.assert_unharmed(&[], &[&regions_program(&scratch), "bad_names"]);
    let regions = profile.table("regions");
    regions.assert_calls(&[("[unnamed]", 4), (&"x".repeat(2048), 1), ("caf\u{fffd}", 1), ("=1+1", 1), ("\x1b[2J", 1)]);
    assert_eq!(profile.labels("user").len(), 6);
    assert_says_once(&regions, &["null"]);
    assert_says_once(&regions, &["2048"]);
    for options in [&[][..], &["--table", "regions"], &["--table", "marks"]] {
        let report = profile.report(options);
        assert!(!report.stdout.contains('\x1b') && !report.stderr.contains('\x1b'), "{report}");
    }
    let csv = profile.report(&["--table", "regions", "--format", "csv"]).stdout;
    assert!(!csv.lines().any(|line| line.trim_start_matches('"').starts_with('=')), "{csv}");
}

#[test]
fn a_program_outlives_the_cache() {
    let scratch = Scratch::new();
    let flags = scratch.kymo().env("KYMO_CACHE", "cache").args(["config", "--cflags", "--libs"]).succeed().stdout;
    let program = scratch.compile("gcc", "api/timer.c", &flags.split_whitespace().collect::<Vec<_>>());
    fs::remove_dir_all(scratch.join("cache")).unwrap();
    scratch.command(&program).succeed();
    let dynamic = scratch.command_line(&["readelf", "-d", &program]).succeed().stdout;
    assert!(!dynamic.contains("PATH") && !dynamic.contains("kymo"), "{dynamic}");
}

/// Gives a prefix that was moved after it was written.
fn install(scratch: &Scratch) -> std::path::PathBuf {
    assert_eq!(scratch.config_flags(&["--prefix", "staged"]), [""; 0]);
    fs::rename(scratch.join("staged"), scratch.join("moved")).unwrap();
    scratch.join("moved")
}

#[test]
fn pkg_config_finds_a_moved_prefix() {
    let scratch = Scratch::new();
    let search_path = install(&scratch).join("lib/pkgconfig");
    let ask = |options: &[&str]| {
        scratch.command("pkg-config").env("PKG_CONFIG_PATH", &search_path).args(options).arg("kymo").succeed().stdout
    };
    assert_eq!(ask(&["--modversion"]).trim(), env!("CARGO_PKG_VERSION"));
    let flags = ask(&["--cflags", "--libs"]);
    for (compiler, source) in [("gcc", "api/regions.c"), ("gfortran", "api/nested.f90")] {
        assert_nested(&scratch, &scratch.compile(compiler, source, &flags.split_whitespace().collect::<Vec<_>>()));
    }
}

#[test]
fn cmake_finds_a_moved_prefix() {
    let scratch = Scratch::new();
    let mut configure = scratch.command_line(&["cmake", "-S", &program_source("api/cmake"), "-B", "build"]);
    configure.env("CMAKE_PREFIX_PATH", install(&scratch)).env("FC", "gfortran").succeed();
    scratch.command_line(&["cmake", "--build", "build"]).succeed();
    assert_nested(&scratch, "build/in_c");
    assert_nested(&scratch, "build/in_fortran");
}

#[test]
fn a_prefix_is_renewed_but_keeps_another_packages_header() {
    let scratch = Scratch::new();
    install(&scratch);
    let flags = scratch.config_flags(&["--prefix", "moved", "--cflags", "--fflags"]);
    assert_eq!(flags, [format!("-I{}/moved/include", scratch.path().canonicalize().unwrap().display())]);

    let header = scratch.join("moved/include/collectorAPI.h");
    fs::write(&header, "/* gprofng's */").unwrap();
    let refused = scratch.kymo().args(["config", "--prefix", "moved"]).finish();
    assert!(refused.status.code() == Some(2) && refused.stderr.contains("collectorAPI.h"), "{refused}");
    assert_eq!(fs::read_to_string(header).unwrap(), "/* gprofng's */");
}

#[test]
fn the_module_is_built_for_the_compiler_in_fc() {
    let scratch = Scratch::new();
    let fflags = |variable: &str, value: &str| {
        scratch.kymo().env_remove("FC").env(variable, value).args(["config", "--fflags"]).finish()
    };
    let (plain, with_options) = (fflags("FC", "gfortran"), fflags("FC", "gfortran -fdefault-integer-8"));
    assert!(plain.status.success() && with_options.status.success(), "{plain}{with_options}");
    assert_ne!(plain.stdout, with_options.stdout);
    for refused in [fflags("FC", "no-such-compiler"), fflags("FC", "true"), fflags("PATH", "")] {
        assert_eq!((refused.status.code(), refused.stdout.as_str()), (Some(2), ""), "{refused}");
        assert!(refused.stderr.lines().count() == 1 && refused.stderr.contains("FC"), "{refused}");
    }
}

#[test]
fn the_fortran_example_uses_the_collector_regions_and_hooks_together() {
    let scratch = Scratch::new();
    let program =
        scratch.compile_with_api("gfortran", "../../../../examples/heat.f90", &["-O2", "-finstrument-functions"]);
    let profile = scratch.assert_unharmed(&[], &[&program]);
    let averages = 200 * 398 * 398;
    let expected = [("plate::warm_edge", 0), ("relax", 100), ("plate::sweep", 200), ("plate::average", averages)];
    profile.table("regions").assert_calls(&expected);
    assert_eq!(profile.labels("user"), ["start", "solved"]);
}
