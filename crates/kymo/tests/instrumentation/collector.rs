//! gprofng's collector API, and the options that pause, resume and mark a recording.

use crate::support::{EXPERIMENT, Profile, Run, Scratch, assert_says_once};

const PHASES: &str = "collector/phases.c";
const INSTRUMENTED: [&str; 4] = ["-O1", "-g", "-pthread", "-finstrument-functions"];

fn phases(scratch: &Scratch) -> String {
    scratch.compile_with_api("gcc", PHASES, &INSTRUMENTED)
}

fn ticks(scratch: &Scratch) -> String {
    scratch.compile("gcc", "collector/ticks.c", &INSTRUMENTED)
}

/// The flags that link Debian's own API library.
fn stock_library(scratch: &Scratch) -> Vec<String> {
    let platform = scratch.command("gcc").arg("-print-multiarch").succeed().stdout;
    let directory = format!("/usr/lib/{}/gprofng", platform.trim());
    vec![format!("-L{directory}"), format!("-Wl,-rpath,{directory}"), "-lgp-collectorAPI".into()]
}

fn compile(scratch: &Scratch, compiler: &str, source: &str, flags: &[&str], libraries: &[String]) -> String {
    let headers = scratch.config_flags(&["--cflags"]);
    let flags: Vec<_> = flags.iter().copied().chain(headers.iter().chain(libraries).map(String::as_str)).collect();
    scratch.compile(compiler, source, &flags)
}

/// Both samples and function hooks saw these phases, and no other.
#[track_caller]
fn assert_phases(profile: &Profile, options: &[&str], expected: &[&str]) {
    let (functions, regions) = (profile.table_with("functions", options), profile.table_with("regions", options));
    for phase in ["first", "second", "third"] {
        let is_expected = expected.contains(&phase);
        assert_eq!(functions.with("function", phase).sum("total_s") > 0.02, is_expected, "{phase}: {functions}");
        regions.assert_calls(&[(phase, is_expected.into())]);
    }
}

#[track_caller]
fn assert_pauses(scratch: &Scratch, program: &str) {
    let profile = scratch.assert_unharmed(&[], &[program, "pauses"]);
    assert_phases(&profile, &[], &["first", "third"]);
    assert_eq!(profile.total_s("second"), 0.0);
    assert_eq!(profile.labels("user"), ["start", "while paused", "end"]);
    assert_eq!(profile.labels("control"), ["collector_pause", "collector_pause", "collector_resume"]);
}

#[test]
fn a_pause_does_not_nest_and_stops_every_source_thread_and_child() {
    let scratch = Scratch::new();
    assert_pauses(&scratch, &phases(&scratch));
}

#[test]
fn a_program_linked_against_gprofngs_own_library_works() {
    let scratch = Scratch::new();
    assert_pauses(&scratch, &compile(&scratch, "gcc", PHASES, &INSTRUMENTED, &stock_library(&scratch)));
}

#[test]
fn libcollector_h_needs_no_library() {
    let scratch = Scratch::new();
    let flags = [&INSTRUMENTED[..], &["-DWITHOUT_LIBRARY", "-Wall", "-Werror"]].concat();
    assert_pauses(&scratch, &compile(&scratch, "clang", PHASES, &flags, &[]));
}

#[test]
fn fortran_calls_work_in_both_forms_with_either_library() {
    for (form, is_stock) in [("-ffixed-form", false), ("-ffree-form", false), ("-ffixed-form", true)] {
        let scratch = Scratch::new();
        let libraries = if is_stock { stock_library(&scratch) } else { scratch.config_flags(&["--libs"]) };
        let flags = [form, "-std=f2008", "-Wall", "-Werror"];
        let program = compile(&scratch, "gfortran", "collector/either_form.f", &flags, &libraries);
        let profile = scratch.assert_unharmed(&[], &[&program]);
        assert_eq!(profile.labels("user"), [" padded label", "last"]);
        assert_eq!(profile.labels("control"), ["collector_pause", "collector_resume", "collector_terminate_expt"]);
    }
}

#[test]
fn terminating_is_final_and_the_program_goes_on() {
    let scratch = Scratch::new();
    let profile = scratch.assert_unharmed(&[], &[&phases(&scratch), "terminates"]);
    assert_phases(&profile, &[], &["first"]);
    assert_eq!(profile.labels("user"), [""; 0]);
    assert_eq!(profile.table("processes").rows[0].text("status"), "exited");
}

#[test]
fn a_sample_is_a_snapshot_of_resources_and_bounds_a_report() {
    let scratch = Scratch::new();
    let profile = scratch.record(&[], &[&phases(&scratch), "marks"]);
    let marks = profile.table("marks").with("kind", "user");
    let growth = |column| marks.rows[1].number(column) - marks.rows[0].number(column);
    assert!(growth("cpu_s") > 0.09 && growth("time_s") > 0.09 && growth("max_rss_bytes") > 30e6, "{marks}");

    assert_phases(&profile, &["--between", "A", "B"], &["second"]);
    // A phase begins right after its mark, so the bounds keep clear of rounding.
    let before = |mark: usize| format!("{}", marks.rows[mark].number("time_s") - 1e-3);
    assert_phases(&profile, &["--to", &before(0)], &["first"]);
    assert_phases(&profile, &["--from", &before(1)], &["third"]);

    let unknown = scratch.kymo().args(["report", EXPERIMENT, "--between", "A", "nowhere"]).finish();
    assert!(unknown.status.code() == Some(2) && unknown.stderr.contains("nowhere"), "{unknown}");
}

#[test]
fn timed_generated_code_has_the_name_and_lines_that_it_had_when_it_ran() {
    let scratch = Scratch::new();
    let program = scratch.compile_with_api("gcc", "collector/generated.c", &["-O1", "-g"]);
    let address = scratch.kymo_run(&["-q"], &[&program]).succeed().stdout;
    let (functions, lines) = (scratch.profile().table("functions"), scratch.profile().table("lines"));
    for name in ["kernel_one", "kernel_two", &address] {
        assert!((0.05..0.2).contains(&functions.with("function", name).sum("self_s")), "{name}: {functions}");
    }
    assert!(lines.with("file", "model.jit").with("line", 11).sum("self_s") > 0.05, "{lines}");
}

#[test]
fn bad_labels_do_no_harm_and_are_reported() {
    let scratch = Scratch::new();
    let profile = scratch.assert_unharmed(&[], &[&phases(&scratch), "bad_labels"]);
    assert_eq!(profile.labels("user"), ["", "", &"x".repeat(2048), "caf\u{fffd} \x1b[2J"]);
    assert!(!profile.report(&["--table", "marks"]).stdout.contains('\x1b'));
    assert_says_once(&profile.table("marks"), &["2048"]);
    assert_says_once(&profile.table("marks"), &["size", "negative"]);
}

#[test]
fn a_paused_start_waits_for_the_program() {
    let scratch = Scratch::new();
    assert_phases(&scratch.record(&["--paused"], &[&phases(&scratch), "resumes"]), &[], &["second"]);
}

#[test]
fn a_signal_toggles_the_recording() {
    let scratch = Scratch::new();
    let program = phases(&scratch);
    let cases: [(&[&str], &[&str]); 4] = [
        (&["--signal", "usr1"], &["first", "third"]),
        (&["--signal", "10", "--paused"], &["second"]),
        (&["-y", "SIGUSR1"], &["second"]),
        (&["-y", "USR1,r"], &["first", "third"]),
    ];
    for (options, expected) in cases {
        let profile = scratch.record(&[&["--force"], options].concat(), &[&program, "signals"]);
        assert_phases(&profile, &[], expected);
        assert_eq!(profile.labels("control").len(), 2);
    }
}

#[test]
fn the_programs_own_handler_still_gets_the_signal() {
    let scratch = Scratch::new();
    let profile = scratch.assert_unharmed(&["--signal", "USR1"], &[&phases(&scratch), "handles_signals"]);
    assert_phases(&profile, &[], &["first", "third"]);
}

#[test]
fn a_signal_before_the_runtime_is_up_waits_for_it() {
    let scratch = Scratch::new();
    let audit = scratch.compile_as("early.so", "gcc", "collector/early_signal.c", &["-shared", "-fPIC"]);
    let program = ticks(&scratch);
    scratch.kymo_run(&["-q", "-y", "USR1"], &[&program, "0.05"]).env("LD_AUDIT", &audit).succeed();
    assert_eq!(scratch.profile().labels("control"), ["resume"]);
    // An exec forgets the handler.
    let after_exec = ["env", &program, "0.05"];
    scratch.kymo_run(&["-q", "--force", "-l", "USR1"], &after_exec).env("LD_AUDIT", &audit).succeed();
    assert_eq!(scratch.profile().labels("user"), ["signal", "signal"]);
}

#[test]
fn a_signal_takes_a_mark() {
    let scratch = Scratch::new();
    let profile = scratch.record(&["-l", "USR1"], &[&phases(&scratch), "signals"]);
    assert_eq!(profile.labels("user"), ["signal", "signal"]);
    assert_phases(&profile, &[], &["first", "second", "third"]);
}

#[test]
fn timed_only_the_window_is_recorded() {
    for (option, window, edges) in
        [("--window", "1-1.8s", &["window start", "window end"][..]), ("-t", "1s", &["window end"])]
    {
        let scratch = Scratch::new();
        let profile = scratch.record(&[option, window], &[&ticks(&scratch), "2.5"]);
        let marks = profile.table("marks").with("kind", "control");
        assert_eq!(marks.texts("label"), edges);
        let calls = |range: &[&str]| profile.table_with("regions", range).with("name", "tick").sum("calls");
        let near = |edge: usize, offset: f64| (marks.rows[edge].number("time_s") + offset).to_string();
        assert!(calls(&[]) > 0.0);
        assert_eq!(calls(&["--from", &near(edges.len() - 1, 1e-3)]), 0.0);
        if edges.len() == 2 {
            assert_eq!(calls(&["--to", &near(0, -0.2)]), 0.0);
        }
    }
}

#[test]
fn timed_marks_are_taken_periodically_only_on_request() {
    let scratch = Scratch::new();
    let program = ticks(&scratch);
    let periodic = |options: &[&str]| {
        let profile = scratch.record(&[&["--force"], options].concat(), &[&program, "0.5"]);
        profile.table("marks").with("label", "periodic").rows.len()
    };
    let marks = periodic(&["-S", "0.05"]);
    assert!((8..=11).contains(&marks), "{marks}");
    assert_eq!(periodic(&["-S", "off"]), 0);
    assert_eq!(periodic(&["-S", "0.05", "--paused"]), 0);
}

#[test]
fn timed_the_profiling_interval_sets_the_rate() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "burn.c", &["-O2"]);
    for (interval, period_s) in [("on", 0.01), ("20m", 0.02)] {
        let processes = scratch.record(&["--force", "-p", interval], &[&program, "0.3"]).table("processes");
        crate::support::assert_near(processes.sum("sampled_s") / processes.sum("samples"), period_s, 0.3, &processes);
    }
    assert_eq!(scratch.record(&["--force", "-p", "off"], &[&program, "0.1"]).table("processes").sum("samples"), 0.0);
}

#[test]
fn descendants_are_followed_as_asked() {
    let scratch = Scratch::new();
    let script = format!("{} 0.02; {} resumes; true", ticks(&scratch), phases(&scratch));
    for (follow, has_ticks, has_phases) in [("on", true, true), ("OFF", false, false), ("=^ti.ks$", true, false)] {
        let regions = scratch.record(&["--force", "-F", follow], &["sh", "-c", &script]).table("regions");
        let has = |name| !regions.with("name", name).rows.is_empty();
        assert_eq!((has("tick"), has("first")), (has_ticks, has_phases), "{follow}: {regions}");
    }
}

#[test]
fn capital_o_replaces_an_experiment_and_nothing_else() {
    let scratch = Scratch::new();
    for program in ["true", "pwd"] {
        scratch.kymo().args(["run", "-q", "-O", "test.er", program]).succeed();
    }
    assert!(scratch.profile_at("test.er").table("processes").only().text("command").contains("pwd"));
    assert_eq!(scratch.kymo().args(["run", "-O", ".", "true"]).finish().status.code(), Some(125));
}

#[test]
fn a_bad_or_conflicting_option_is_one_line_that_names_the_cause() {
    let scratch = Scratch::new();
    let cases = [
        ("--signal KILL", "cannot be caught"),
        ("--signal sigurg", "samples with"),
        ("-l SEGV", "crash"),
        ("-y USR3", "no such signal"),
        ("-y USR1,x", "only r"),
        ("-y USR1 -l 10", "both"),
        ("--window 5-2", "after the start"),
        ("--budget 200", "0 to 100"),
        ("--include=", "name"),
        ("-S 1ms", "10ms"),
        ("-F =(", "regular expression"),
        ("-F of", "=REGEX"),
        ("-p hi --rate 10", "--rate"),
        ("-y USR1 --signal USR2", "--signal"),
        ("-y USR1,r --paused", "--paused"),
        ("-t 1 --window 2", "--window"),
        ("-F on --no-follow", "--no-follow"),
        ("-O other", "--output"),
    ];
    for (options, cause) in cases {
        let refused = scratch.kymo_run(&options.split(' ').collect::<Vec<_>>(), &["true"]).finish();
        assert_eq!((refused.status.code(), refused.stderr.lines().count()), (Some(125), 1), "{refused}");
        assert!(refused.stderr.contains(cause) && !scratch.join(EXPERIMENT).exists(), "{refused}");
    }
}
