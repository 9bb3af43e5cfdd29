//! Stacks are whole and right, with no frame pointers.

use std::collections::BTreeSet;

use crate::support::{Profile, Run, Scratch, with_each_sampler};

const FLAGS: &[&str] = &["-O2", "-g", "-pthread", "-fomit-frame-pointer"];

/// Nearly all time must be under stacks that begin with `root` and hold `part`.
#[track_caller]
fn assert_mostly_under(profile: &Profile, root: &str, part: &str) {
    let stacks = profile.table("stacks");
    let matching = stacks.containing("stack", part).filter(|row| row.text("stack").starts_with(root));
    assert!(matching.sum("self_s") > 0.85 * stacks.sum("self_s"), "{root} … {part}: {stacks}");
    profile.assert_stacks_reach_their_root();
}

fn record_hard_frames<'a>(scratch: &'a Scratch, scenario: &str) -> Profile<'a> {
    scratch.record(&[], &[&scratch.compile("gcc", "hard_frames.c", FLAGS), scenario])
}

#[cfg(target_arch = "x86_64")]
fn builds_for_this_processor() -> Vec<(&'static str, &'static [&'static str])> {
    Vec::new()
}

/// Signed return addresses, no frame records, and frames whose size depends on the length of a vector.
#[cfg(target_arch = "aarch64")]
fn builds_for_this_processor() -> Vec<(&'static str, &'static [&'static str])> {
    let signed: &[&str] = &["-O2", "-mbranch-protection=pac-ret+leaf+bti", "-fomit-frame-pointer"];
    let scalable: &[&str] = &["-O2", "-march=armv8.2-a+sve", "-fomit-frame-pointer"];
    let has_sve = std::arch::is_aarch64_feature_detected!("sve");
    [("gcc", signed), ("clang", signed)].into_iter().chain(has_sve.then_some(("gcc", scalable))).collect()
}

#[test]
fn stacks_match_those_of_libgccs_unwinder() {
    fn own_frames<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
        names.filter(|name| *name == "main" || name.starts_with("via_")).collect()
    }
    /// libgcc does not see `via_next` where it has left by a tail call.
    fn as_in_source(frames: Vec<&str>) -> Vec<&str> {
        let with_caller = |name| match name {
            "via_next" => vec![],
            "main" | "via_comparison" | "via_handler" => vec![name],
            _ => vec!["via_next", name],
        };
        frames.into_iter().flat_map(with_caller).collect()
    }
    let builds: [(&str, &[&str]); 4] =
        [("gcc", &["-O0"]), ("gcc", &["-O2"]), ("gcc", &["-O3", "-no-pie"]), ("clang", &["-O2", "-fuse-ld=lld"])];
    for (compiler, flags) in builds.into_iter().chain(builds_for_this_processor()) {
        let scratch = Scratch::new();
        let program = scratch.compile(compiler, "stack_shapes.c", &[flags, &["-g", "-rdynamic"]].concat());
        let run = scratch.kymo_run(&["-q"], &[&program]).succeed();
        let expected: BTreeSet<_> = run.stdout.lines().map(|line| as_in_source(own_frames(line.rsplit(' ')))).collect();
        assert_eq!(expected.len(), 10);
        let stacks = scratch.profile().table("stacks").containing("stack", "via_leaf");
        let found: BTreeSet<_> = stacks.texts("stack").into_iter().map(|stack| own_frames(stack.split(';'))).collect();
        assert_eq!(found, expected, "{compiler} {flags:?}");
    }
}

const ONLY_DEBUG_FRAME: [&str; 5] =
    ["-O2", "-g", "-fomit-frame-pointer", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"];

/// Builds `layers.c`, runs `script` on the result, and records `./layers`.
#[track_caller]
fn assert_layers_are_unwound(compiler: &str, flags: &[&str], script: &str) {
    let scratch = Scratch::new();
    scratch.compile(compiler, "layers.c", flags);
    scratch.command_line(&["sh", "-ec", script]).succeed();
    let stacks = scratch.record(&[], &["./layers"]).table("stacks");
    let mut in_kernel = stacks.texts("stack").into_iter().filter(|stack| stack.ends_with("kernel")).peekable();
    let is_whole = in_kernel.peek().is_some() && in_kernel.all(|stack| stack == "main;solve;kernel");
    assert!(is_whole, "{compiler} {flags:?}, {script}: {stacks}");
}

#[test]
fn debug_frame_is_read_as_each_compiler_and_linker_writes_it() {
    let discarding = ["-ffunction-sections", "-Wl,--gc-sections,-z,noseparate-code"];
    let builds: [(&str, &[&str]); 5] = [
        ("gcc", &[]),
        ("gcc", &["-no-pie", "-gdwarf64", "-fno-dwarf2-cfi-asm"]),
        ("gcc", &discarding),
        ("clang", &["-gz"]),
        ("clang", &[&discarding[..], &["-fuse-ld=lld"]].concat()),
    ];
    for (compiler, flags) in builds {
        assert_layers_are_unwound(compiler, &[&ONLY_DEBUG_FRAME, flags].concat(), "");
    }
}

#[test]
fn debug_frame_is_read_in_every_compression() {
    for compression in ["zlib", "zlib-gnu", "zstd"] {
        // A section that would not shrink is left as it is, so this one is padded with empty entries.
        let script = format!(
            "objcopy --dump-section .debug_frame=table layers; head -c 4096 /dev/zero >>table
             objcopy --update-section .debug_frame=table layers; objcopy --compress-debug-sections={compression} layers
             readelf -SW layers | grep -Eq 'zdebug_frame|debug_frame.* C '"
        );
        assert_layers_are_unwound("gcc", &ONLY_DEBUG_FRAME, &script);
    }
}

#[test]
fn debug_frame_is_read_from_a_library_and_from_a_debug_file() {
    let split = "objcopy --only-keep-debug --compress-debug-sections layers layers.debug; strip layers";
    let linked = format!("{split}; objcopy --add-gnu-debuglink=layers.debug layers; mkdir .debug; mv *.debug .debug");
    let in_library = "mv layers liblayers.so; gcc -o layers -L. -llayers -Wl,-rpath,$PWD";
    let builds: [(&[&str], &str); 4] =
        [(&[], split), (&[], &linked), (&["-Wl,--build-id=none"], &linked), (&["-shared", "-fPIC"], in_library)];
    for (flags, script) in builds {
        assert_layers_are_unwound("gcc", &[&ONLY_DEBUG_FRAME, flags].concat(), script);
    }
}

#[test]
fn eh_frame_is_read_without_its_index() {
    for kind in ["-pie", "-no-pie"] {
        assert_layers_are_unwound("gcc", &[FLAGS, &[kind, "-Wl,--no-eh-frame-hdr"]].concat(), "");
    }
}

#[test]
fn a_damaged_debug_frame_harms_nothing() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "layers.c", &ONLY_DEBUG_FRAME);
    // Machine code is as good as noise.
    let script = "objcopy --dump-section .text=noise layers; objcopy --update-section .debug_frame=noise layers";
    scratch.command_line(&["sh", "-ec", script]).succeed();
    assert!(scratch.assert_unharmed(&[], &[&program]).table("processes").sum("incomplete_stacks") > 0.0);
}

#[test]
fn samples_at_any_instruction_reach_the_root() {
    for (compiler, linker) in [("g++", "-fuse-ld=bfd"), ("clang++", "-fuse-ld=lld")] {
        with_each_sampler("5000", |scratch, options| {
            let program = scratch.compile(compiler, "library_calls.cpp", &["-O2", linker]);
            assert_mostly_under(&scratch.record(options, &[&program]), "main;churn", "");
        });
    }
}

#[test]
fn a_frame_of_100_megabytes_is_crossed() {
    assert_mostly_under(&record_hard_frames(&Scratch::new(), "huge_frame"), "huge_frame;work", "");
}

#[test]
fn realigned_fortran_frames_appear_once() {
    let scratch = Scratch::new();
    let mut flags = vec!["-Ofast", "-g", "-fno-inline"];
    if cfg!(target_arch = "x86_64") {
        flags.push("-mavx2");
    }
    let profile = scratch.record(&[], &[&scratch.compile("gfortran", "automatic_arrays.f90", &flags)]);
    assert_mostly_under(&profile, "automatic_arrays;smoothing::relax;smoothing::smooth", "");
    let stacks = profile.table("stacks");
    assert!(stacks.texts("stack").iter().all(|stack| stack.matches("smoothing::").count() <= 2), "{stacks}");
}

#[test]
fn a_signal_handler_leads_back_to_what_it_interrupted() {
    for scenario in ["signal", "signal_on_stack"] {
        assert_mostly_under(&record_hard_frames(&Scratch::new(), scenario), "main;interrupted;", ";handler;work");
    }
}

#[test]
fn the_vdso_has_names_although_the_process_left_no_copy_of_it() {
    let scratch = Scratch::new();
    let script = format!("{} vdso && rm -rf exp/run-*/binaries", scratch.compile("gcc", "hard_frames.c", FLAGS));
    let functions = scratch.record(&["--no-archive"], &["sh", "-c", &script]).table_with("functions", &["--internals"]);
    assert!(functions.containing("module", "vdso").sum("self_s") > 0.0, "{functions}");
    assert!(!functions.warnings.contains("vDSO"), "{functions}");
}

#[test]
fn the_vdso_leads_back_to_its_caller() {
    let scratch = Scratch::new();
    let profile = record_hard_frames(&scratch, "vdso");
    assert_mostly_under(&profile, "main;read_clock", "");
    let functions = profile.table_with("functions", &["--internals"]);
    assert!(functions.containing("module", "vdso").sum("self_s") > 0.0, "{functions}");
}

#[test]
fn a_call_that_never_returns_belongs_to_its_caller() {
    assert_mostly_under(&record_hard_frames(&Scratch::new(), "noreturn"), "main;ends_with_call;never_returns;work", "");
}

#[test]
fn code_that_runs_after_main_keeps_its_own_root() {
    let scratch = Scratch::new();
    let profile = record_hard_frames(&scratch, "atexit");
    assert_mostly_under(&profile, "", "work");
    assert!(profile.total_s("main") < 0.05, "{}", profile.table("stacks"));
}

#[test]
fn deep_recursion_keeps_both_ends_and_counts_once() {
    let scratch = Scratch::new();
    let profile = record_hard_frames(&scratch, "recursion");
    assert_mostly_under(&profile, "main;recurse;", ";[elided];");
    assert_mostly_under(&profile, "main;recurse;", ";recurse;work");
    assert!(profile.total_s("recurse") <= profile.total_s("main"));
}

#[test]
fn kymos_look_at_a_new_library_leads_back_to_dlopen() {
    let scratch = Scratch::new();
    let host = scratch.compile("gcc", "harm/scopes.c", &[]);
    let stubs = scratch.compile_as("stubs.so", "gcc", "mpi/serial_stubs.c", &["-shared", "-fPIC"]);
    let steps = [&*host].into_iter().chain(["briefly", &stubs].into_iter().cycle().take(30_000));
    let processes = scratch.record(&["--rate", "5000"], &Vec::from_iter(steps)).table("processes");
    assert!(processes.sum("incomplete_stacks") < 0.1 * processes.sum("samples"), "{processes}");
}

#[test]
fn timed_a_library_loaded_late_from_the_programs_runpath_is_unwound() {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.join("lib")).unwrap();
    scratch.compile_as("lib/late.so", "gcc", "plugin.c", &["-O2", "-shared", "-fPIC", "-DWORK=late_work"]);
    let host = scratch.compile("gcc", "plugin_host.c", &["-O2", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/lib"]);
    let profile = scratch.record(&[], &[&host, "late.so", "0.3"]);
    let stacks = profile.table("stacks");
    assert!(stacks.with("stack", "main;plugin_run;late_work").sum("self_s") > 0.24, "{stacks}");
    assert_eq!(profile.table("functions").with("function", "late_work").only().text("module"), "late.so");
}

#[test]
fn timed_stacks_that_cannot_be_unwound_are_counted_and_marked() {
    let scratch = Scratch::new();
    let flags = ["-O2", "-fomit-frame-pointer", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"];
    let profile = scratch.record(&[], &[&scratch.compile("gcc", "burn.c", &flags), "0.3"]);
    let (processes, stacks) = (profile.table("processes"), profile.table("stacks"));
    assert!(processes.sum("incomplete_stacks") > 0.9 * processes.sum("samples"), "{processes}");
    assert!(stacks.with("stack", "[incomplete];work").sum("self_s") > 0.24, "{stacks}");
}
