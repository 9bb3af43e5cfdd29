//! Sampling is accurate, and harms no program.

use std::time::Instant;

use crate::support::{EXPERIMENT, Profile, Row, Run, Scratch, assert_near, with_each_sampler};
use kymo_clock::Component;
use kymo_format::fact::{ClockPair, Fact};
use kymo_format::read::{Experiment, Image};

const FLAGS: &[&str] = &["-O2", "-g", "-pthread"];

fn compile_plugin(scratch: &Scratch, name: &str) -> String {
    let work = format!("-DWORK={name}_work");
    scratch.compile_as(&format!("{name}.so"), "gcc", "plugin.c", &["-O2", "-g", "-shared", "-fPIC", &work])
}

#[track_caller]
fn assert_times_add_up(profile: &Profile) {
    let processes = profile.table("processes");
    let process = processes.only();
    assert_near(process.number("cpu_s"), 2.0, 0.03, process);
    assert_near(process.number("sampled_s") + process.number("system_s"), process.number("cpu_s"), 0.03, process);
    assert!(process.number("blocked_s") > 0.15, "{process}");
    assert_near(profile.total_s("in_user_code"), 1.5, 0.06, profile.table("functions"));
    for table in ["functions", "stacks", "lines"] {
        let rows = profile.table(table);
        assert_near(rows.sum("self_s") - rows.sum("system_s"), process.number("sampled_s"), 0.001, table);
        assert_near(rows.sum("system_s"), process.number("system_s"), 0.1, table);
    }
}

#[test]
fn timed_sampled_and_system_time_add_up_to_cpu_time() {
    with_each_sampler("499", |scratch, options| {
        assert_times_add_up(&scratch.record(options, &[&scratch.compile("gcc", "user_and_kernel.c", FLAGS)]));
    });
}

#[test]
fn timed_an_ordinary_user_gets_the_same_accuracy() {
    with_each_sampler("499", |scratch, options| {
        let program = scratch.compile("gcc", "user_and_kernel.c", FLAGS);
        scratch.kymo_unprivileged().args(["run", "-q", "-o", EXPERIMENT]).args(options).arg(program).succeed();
        assert_times_add_up(&scratch.profile());
    });
}

#[test]
fn timed_a_sample_weighs_its_nominal_period() {
    let scratch = Scratch::new();
    let profile = scratch.record(&["--rate", "100"], &[&scratch.compile("gcc", "burn.c", FLAGS), "0.5"]);
    let periods = profile.table("processes").only().number("sampled_s") * 100.0;
    assert!((periods - periods.round()).abs() < 1e-3, "{periods} periods");
    profile.assert_burned("work", 0.5);
}

#[test]
fn rate_zero_takes_no_samples() {
    let scratch = Scratch::new();
    let profile = scratch.record(&["--rate", "0"], &[&scratch.compile("gcc", "burn.c", FLAGS), "0.1"]);
    let processes = profile.table("processes");
    assert!(processes.sum("samples") == 0.0 && processes.sum("cpu_s") > 0.09, "{processes}");
}

#[test]
fn timed_sampling_goes_on_where_perf_events_are_refused() {
    let scratch = Scratch::new();
    let (refuse, burn) = (scratch.compile("gcc", "refuse.c", &[]), scratch.compile("gcc", "burn.c", FLAGS));
    scratch.kymo_run_under(&[&refuse, "perf_event_open"], &[], &[&burn, "0.4"]).succeed();
    scratch.profile().assert_burned("work", 0.4);
}

#[test]
fn timed_posix_c11_and_openmp_threads_are_all_sampled() {
    for compiler in ["gcc", "clang"] {
        with_each_sampler("499", |scratch, options| {
            let program = scratch.compile(compiler, "thread_kinds.c", &["-O2", "-g", "-fopenmp"]);
            let profile = scratch.record(options, &[&program]);
            let functions = profile.table_with("functions", &["--by", "thread"]);
            for (function, threads) in [("posix_thread", 1), ("c11_thread", 1), ("openmp_work", 2)] {
                assert_eq!(functions.with("function", function).rows.len(), threads, "{functions}");
                profile.assert_burned(function, 0.3 * threads as f64);
            }
            let stacks = profile.table("stacks");
            assert!(stacks.with("stack", "posix_thread").sum("self_s") > 0.2, "{stacks}");
            assert!(stacks.with("stack", "c11_thread").sum("self_s") > 0.2, "{stacks}");
        });
    }
}

#[test]
fn timed_threads_shorter_than_a_period_get_their_due() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "short_threads.c", FLAGS);
    let run = scratch.kymo_run(&["-q"], &[&program, "1000", "0.0015"]).succeed();
    let spent = Row(serde_json::from_str(&run.stdout).unwrap()).number("cpu_s");
    scratch.profile().assert_burned("short_thread", spent);
}

#[test]
fn threads_that_throw_do_not_deadlock() {
    with_each_sampler("10000", |scratch, options| {
        let profile = scratch.assert_unharmed(options, &[&scratch.compile("g++", "exceptions.cpp", FLAGS)]);
        assert!(profile.total_s("throw_and_catch") > 0.3, "{}", profile.table("functions"));
    });
}

#[test]
fn threads_that_load_and_unload_libraries_do_not_deadlock() {
    with_each_sampler("10000", |scratch, options| {
        let program = scratch.compile("gcc", "dlopen_loop.c", FLAGS);
        let [first, second] = ["first", "second"].map(|name| compile_plugin(scratch, name));
        assert!(scratch.assert_unharmed(options, &[&program, &first, &second]).total_s("load_and_unload") > 0.0);
    });
}

#[test]
fn libraries_with_thread_local_data_load_while_threads_allocate() {
    with_each_sampler("10000", |scratch, options| {
        let plugin = compile_plugin(scratch, "plugin");
        for number in 0..100 {
            std::fs::copy(&plugin, scratch.join(format!("plugin{number}.so"))).unwrap();
        }
        let profile = scratch.assert_unharmed(options, &[&scratch.compile("gcc", "tls_libraries.c", FLAGS)]);
        assert!(profile.total_s("plugin_work") > 0.15, "{}", profile.table("functions"));
    });
}

#[test]
fn timed_a_library_at_an_unloaded_ones_address_keeps_its_own_samples() {
    let scratch = Scratch::new();
    let host = scratch.compile("gcc", "plugin_host.c", FLAGS);
    let [first, other] = ["first", "other"].map(|name| compile_plugin(&scratch, name));
    let run = scratch.kymo_run(&["-q"], &[&host, &first, "0.1", &other, "0.4", &first, "0.1"]).succeed();
    assert!(run.stdout.contains("same address"), "{run}");
    scratch.profile().assert_burned("first_work", 0.2);
    scratch.profile().assert_burned("other_work", 0.4);
}

#[test]
fn the_programs_own_allocator_is_never_reentered() {
    with_each_sampler("10000", |scratch, options| {
        let program = scratch.compile("gcc", "own_allocator.c", &["-O2", "-g", "-pthread", "-fno-builtin"]);
        assert!(scratch.assert_unharmed(options, &[&program]).total_s("malloc") > 0.3);
    });
}

#[test]
fn the_programs_own_libunwind_still_works() {
    with_each_sampler("10000", |scratch, options| {
        let program = scratch.compile("gcc", "own_libunwind.c", &["-O2", "-g", "-lunwind"]);
        assert!(scratch.assert_unharmed(options, &[&program]).total_s("stack_depth") > 0.0);
    });
}

#[test]
fn blocking_calls_are_never_interrupted() {
    with_each_sampler("10000", |scratch, options| {
        let program = scratch.compile("gcc", "blocking_calls.c", FLAGS);
        assert!(scratch.assert_unharmed(options, &[&program]).total_s("burst") > 0.0);
    });
}

#[track_caller]
fn assert_signals_and_sampling_both_work(scenario: &str, seconds: f64) {
    with_each_sampler("499", |scratch, options| {
        let program = scratch.compile("gcc", "own_signals.c", FLAGS);
        scratch.assert_unharmed(options, &[&program, scenario]).assert_burned("work", seconds);
    });
}

#[test]
fn timed_the_program_may_use_sigprof() {
    assert_signals_and_sampling_both_work("profiling_timer", 0.3);
}

#[test]
fn timed_the_program_may_block_every_signal_and_sees_the_mask_it_set() {
    assert_signals_and_sampling_both_work("all_blocked", 0.6);
}

#[test]
fn timed_the_programs_sigurg_handler_gets_only_its_own_signals() {
    assert_signals_and_sampling_both_work("own_sigurg", 0.3);
}

#[test]
fn timed_the_programs_own_sigurg_waits_while_it_is_blocked() {
    assert_signals_and_sampling_both_work("held_sigurg", 0.3);
}

#[test]
fn timed_the_program_may_reset_every_handler() {
    assert_signals_and_sampling_both_work("all_reset", 0.3);
}

#[test]
fn timed_the_program_keeps_its_alternate_stack() {
    assert_signals_and_sampling_both_work("alternate_stack", 0.3);
}

#[test]
fn timed_a_tiny_alternate_stack_does_not_overflow() {
    assert_signals_and_sampling_both_work("tiny_alternate_stack", 0.3);
}

#[test]
fn timed_a_program_under_address_sanitizer_is_sampled() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "thread_kinds.c", &["-O2", "-g", "-fsanitize=address"]);
    scratch.assert_unharmed(&[], &[&program]).assert_burned("posix_thread", 0.3);
}

#[test]
fn other_sanitizers_run_as_they_do_alone() {
    let scratch = Scratch::new();
    for sanitizer in ["-fsanitize=leak", "-fsanitize=thread"] {
        let program = scratch.compile("gcc", "burn.c", &["-O2", "-g", sanitizer]);
        // The thread sanitizer needs an address space that is not randomised much.
        let run = scratch.kymo_run(&["-q", "--force"], &["setarch", "-R", &program, "0.2"]).succeed();
        assert_eq!(run.stderr, "", "{sanitizer}");
    }
}

/// The timer component and the clock pairs of an experiment's only image.
fn recorded_clock(profile: &Profile) -> (Component, Vec<ClockPair>) {
    let (mut component, mut pairs) = (None, Vec::new());
    Image::open(&Experiment::open(&profile.path).unwrap().launches[0].images[0], |fact| match fact {
        Fact::Start(start) => component = Component::from_name(str::from_utf8(start.clock).unwrap()),
        Fact::ClockPair(pair) => pairs.push(pair),
        _ => {}
    });
    (component.unwrap(), pairs)
}

#[test]
fn timed_each_clock_times_a_run_or_is_refused_by_name() {
    for component in Component::ALL {
        let scratch = Scratch::new();
        let program = scratch.compile("gcc", "burn.c", FLAGS);
        let start = Instant::now();
        let run = scratch.kymo_run(&["-q", "--clock", component.name()], &[&program, "0.2"]).finish();
        let elapsed = start.elapsed().as_secs_f64();
        if component.check().is_err() {
            assert!(run.status.code() == Some(125) && run.stderr.contains(component.name()), "{run}");
            continue;
        }
        let profile = scratch.profile();
        assert_eq!(recorded_clock(&profile).0, component);
        let wall_s = profile.table("processes").only().number("wall_s");
        assert!((0.199..elapsed).contains(&wall_s), "{component:?}: {wall_s} of {elapsed}");
        profile.assert_burned("work", 0.2);
    }
}

#[test]
fn timed_recorded_times_agree_with_the_system_clock_within_5_ppm() {
    let scratch = Scratch::new();
    let run = scratch.kymo_run(&["-q"], &[&scratch.compile("gcc", "clock_readings.c", FLAGS)]).succeed();
    let readings: Vec<u64> = run.stdout.split_whitespace().map(|number| number.parse().unwrap()).collect();
    let [first_tick, first_ns, last_tick, last_ns] = readings[..] else { panic!("{run}") };
    let (component, pairs) = recorded_clock(&scratch.profile());
    let recorded_ns = |hardware_tick, monotonic_ns| {
        let tick = if component.is_hardware() { hardware_tick } else { monotonic_ns };
        let around = pairs.windows(2).find(|pair| (pair[0].tick..pair[1].tick).contains(&tick));
        let Some([before, after]) = around else { panic!("no pairs around {tick}: {pairs:?}") };
        let fraction = (tick - before.tick) as f64 / (after.tick - before.tick) as f64;
        before.monotonic_ns as f64 + fraction * (after.monotonic_ns - before.monotonic_ns) as f64
    };
    let elapsed_ns = (last_ns - first_ns) as f64;
    assert_near(recorded_ns(last_tick, last_ns) - recorded_ns(first_tick, first_ns), elapsed_ns, 5e-6, "the pairs");
    let wall_s = scratch.profile().table("processes").only().number("wall_s");
    assert!(wall_s * 1e9 >= elapsed_ns * (1.0 - 5e-6), "{wall_s} s is less than the {elapsed_ns} ns inside it");
}
