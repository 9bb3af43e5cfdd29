//! The programs and surroundings that have broken other profilers. Their own tests look at the details.

use std::fs;

use super::scenario::{Ending, RecordingOutcome, Scenario, allow_second_phase, scenario};
use super::trial::Trial;
use crate::support::{EXPERIMENT, Mpi, MpiRecord, Run, Table, assert_says_once, is_root, program_source};

pub fn all() -> Vec<Scenario> {
    [sampling(), processes(), hooks(), mpi(), storage(), time()].concat()
}

fn sampling() -> Vec<Scenario> {
    let signals = |name, line| scenario(name, "own_signals.c", line);
    vec![
        scenario("exceptions", "exceptions.cpp", "./app"),
        Scenario { prepare: add_plugins, ..scenario("dlopen", "dlopen_loop.c", "./app ./first.so ./other.so") },
        Scenario { prepare: add_hundred_plugins, ..scenario("thread-local-libraries", "tls_libraries.c", "./app") },
        Scenario {
            outcome: RecordingOutcome::WithoutHeap("its malloc is in the program itself"),
            ..scenario("own-allocator", "own_allocator.c", "./app").flags("-fno-builtin").without_mpi()
        },
        scenario("own-libunwind", "own_libunwind.c", "./app").flags("-lunwind"),
        scenario("blocking-calls", "blocking_calls.c", "./app"),
        // It waits for a number of signals, which a faster clock would not leave time for.
        signals("own-sigprof", "env -u ROUNDS_HASTE ./app profiling_timer"),
        signals("all-signals-blocked", "./app all_blocked"),
        // These expect to set the first alternate stack, and MPICH's transport sets one.
        signals("own-alternate-stack", "./app alternate_stack").without_mpi(),
        signals("tiny-alternate-stack", "./app tiny_alternate_stack").without_mpi().slow(),
        signals("own-sigurg", "./app held_sigurg").slow(),
        Scenario {
            prepare: add_plugins,
            check: |trial| regions(trial).assert_calls(&[("first_work", 2), ("other_work", 1)]),
            ..scenario("reused-address", "plugin_host.c", "./app ./first.so 0.1 ./other.so 0.2 ./first.so 0.1")
        },
    ]
}

fn processes() -> Vec<Scenario> {
    let child = |name, line| scenario(name, "children.c", line);
    vec![
        scenario("fork-with-threads", "fork_with_threads.c", "./app 10 1"),
        scenario("fork-of-a-gigabyte", "fork_with_threads.c", "./app 2 1024").slow(),
        child("vfork", "./app vfork"),
        child("system", "./app system").slow(),
        child("posix-spawn", "./app posix_spawn").slow(),
        Scenario { quick_line: "./app 6", ..scenario("exec-chain", "exec_chain.c", "./app 1000").without_mpi() },
        Scenario {
            command_prefix: "prlimit --nofile=64".into(),
            quick_line: "./app 120 0",
            ending: Ending::Alike,
            ..scenario("short-threads", "short_threads.c", "./app 20000 0")
        },
        // MPI needs its descriptors.
        scenario("closed-descriptors", "closes_descriptors.c", "./app").without_mpi(),
        Scenario {
            prepare: |trial| trial.copy(&trial.builder.plain("gcc", "burn.c", "-static"), "app"),
            outcome: RecordingOutcome::Refused("static"),
            ..scenario("static", "burn.c", "./app 0")
        },
        Scenario {
            prepare: make_setuid,
            outcome: RecordingOutcome::Refused("setuid"),
            ..scenario("setuid", "burn.c", "./setuid --version")
        },
        Scenario {
            check: assert_says_names_are_lacking,
            ..scenario("stripped", "burn.c", "./app 0.2").flags("-s").slow()
        },
        Scenario {
            check: |trial| trial.copy(&trial.builder.plain("gcc", "refuse.c", ""), "app"),
            ..scenario("rebuilt", "burn.c", "./app 0.2")
        },
    ]
}

fn hooks() -> Vec<Scenario> {
    let calls = |name, line| scenario(name, "instrumented/calls.c", line);
    vec![
        scenario("exceptions-through-hooks", "instrumented/throws.cpp", "./app"),
        calls("longjmp", "./app jumps"),
        Scenario { ending: Ending::Alike, ..calls("hooks-in-handlers", "./app handlers").slow() },
        Scenario {
            check: |trial| assert_says_once(&regions(trial), &["twice"]),
            ..scenario("unbalanced-regions", "api/regions.c", "./app unbalanced").without_mpi()
        },
        Scenario {
            check: assert_inferences_are_kept_or_missed,
            ..scenario("armnn", "armnn/infer.cpp", "./app load 50 unload").flags("-larmnn -ldl").slow()
        },
    ]
}

fn mpi() -> Vec<Scenario> {
    use Mpi::{Mpich, OpenMpi};
    let fortran = |name, mpi, flags| scenario(name, "mpi/bindings.F90", "./app").flags(flags).ranks(mpi, 2);
    let messages = |name, mpi, line| scenario(name, "mpi/messages.c", line).ranks(mpi, 2);
    let groups = |name, mpi| scenario(name, "mpi/groups.c", "./app communicators").ranks(mpi, 3);
    let ending = |name, mpi, line, ending| Scenario { ending, ..scenario(name, "mpi/endings.cpp", line).ranks(mpi, 2) };
    let matched = |scenario| Scenario { check: assert_messages_match, ..scenario };
    vec![
        matched(fortran("mpif-h-open-mpi", OpenMpi, "-DBINDING=1 -fallow-argument-mismatch")).slow(),
        matched(fortran("use-mpi-open-mpi", OpenMpi, "-DBINDING=2")).slow(),
        matched(fortran("mpi-f08-open-mpi", OpenMpi, "-DBINDING=3")),
        matched(fortran("mpif-h-mpich", Mpich, "-DBINDING=1 -fallow-argument-mismatch")).slow(),
        matched(fortran("use-mpi-mpich", Mpich, "-DBINDING=2")).slow(),
        matched(fortran("mpi-f08-mpich", Mpich, "-DBINDING=3")).slow(),
        matched(groups("communicators-open-mpi", OpenMpi)),
        matched(groups("communicators-mpich", Mpich)).slow(),
        matched(messages("mpi-threads-open-mpi", OpenMpi, "./app threads")),
        matched(messages("mpi-threads-mpich", Mpich, "./app threads")).slow(),
        matched(messages("wildcards", OpenMpi, "./app forms persistent probes wildcards")).slow(),
        messages("ten-million-polls", Mpich, "./app polls").slow(),
        messages("message-flood", Mpich, "./app flood").slow(),
        ending("mpi-abort", Mpich, "./app abort", Ending::Fails),
        ending("no-finalize", OpenMpi, "./app unfinalized", Ending::Fails).slow(),
        ending("finalize-in-destructor", Mpich, "./app destructor", Ending::Same),
    ]
}

fn storage() -> Vec<Scenario> {
    let phases =
        |name, line, outcome| Scenario { ending: Ending::Alike, outcome, ..scenario(name, "two_phases.c", line) };
    let refused = |name, call| Scenario {
        prepare: |trial| trial.copy(&trial.builder.plain("gcc", "refuse.c", ""), "refuse"),
        check: |trial| assert_says_once(&regions(trial), &["each second"]),
        command_prefix: format!("./refuse {call}"),
        ..scenario(name, "burn.c", "./app 0.3").without_mpi()
    };
    let slowly = "strace -f --seccomp-bpf -o calls -e trace=pwritev -e inject=pwritev:delay_enter=300ms";
    vec![
        Scenario {
            prepare: |trial| trial.copy(&program_source("full_disk.sh"), "full_disk.sh"),
            command_prefix: "sh full_disk.sh".into(),
            ..phases("full-disk", "./app 0.05 0.5", RecordingOutcome::DiskFills)
        },
        Scenario {
            prepare: allow_second_phase,
            // MPI's shared memory would be over the limit.
            ..phases("file-size-limit", "prlimit --fsize=400000 ./app 0.1 0.5", RecordingOutcome::SizeIsLimited)
                .without_mpi()
        },
        phases("removed-experiment", "./app 0.1 0.5", RecordingOutcome::Removed),
        refused("refused-mmap", "shared_mmap"),
        Scenario { command_prefix: slowly.into(), ..refused("slow-reserving", "").slow() },
        Scenario { outcome: RecordingOutcome::Damaged, ..scenario("damaged-file", "children.c", "./app exec") },
    ]
}

fn time() -> Vec<Scenario> {
    let mut skewed = scenario("skewed-clocks", "imbalance.c", "./app burn 10 5 1").ranks(Mpi::Mpich, 2);
    skewed.program.extra_source = Some("torture/skewed_clock.c");
    skewed.prepare = |trial| trial.copy(&program_source("torture/own_host.sh"), "own_host.sh");
    skewed.command_prefix += " unshare --uts sh own_host.sh";
    vec![Scenario {
        options: "--clock clock_gettime",
        ending: Ending::Alike,
        check: assert_time_runs_forward,
        ..skewed
    }]
}

fn regions(trial: &Trial) -> Table {
    trial.scratch.profile().table("regions")
}

fn add_plugins(trial: &Trial) {
    for name in ["first", "other"] {
        trial.copy(&trial.builder.plugin(&format!("{name}_work")), &format!("{name}.so"));
    }
}

fn add_hundred_plugins(trial: &Trial) {
    let plugin = trial.builder.plugin("first_work");
    (0..100).for_each(|number| _ = fs::copy(&plugin, trial.scratch.join(format!("plugin{number}.so"))).unwrap());
}

/// Debian's mount is setuid root, which is someone else unless root runs the tests.
fn make_setuid(trial: &Trial) {
    let as_root = "cp /usr/bin/mount setuid && chown nobody setuid && chmod u+s setuid";
    let script = if is_root() { as_root } else { "ln -sf /usr/bin/mount setuid" };
    trial.scratch.command_line(&["sh", "-c", script]).succeed();
}

fn assert_says_names_are_lacking(trial: &Trial) {
    let summary = trial.scratch.profile().report(&[]);
    let is_said = ["stripped", "no debug information"].iter().any(|words| summary.stdout.contains(words));
    // Past a small size limit there may be no sample to name.
    assert!(is_said || trial.is_limited(), "{summary}");
}

/// Arm NN's records are not counted by name past `--max-size`, since only their whole timeline gives them one.
fn assert_inferences_are_kept_or_missed(trial: &Trial) {
    let regions = regions(trial);
    if !(trial.is_limited() && regions.warnings.contains("were dropped: the recording reached --max-size")) {
        regions.with("kind", "armnn").assert_calls(&[("inference", 50)]);
    }
}

/// Past a limit, messages are only counted.
fn assert_messages_match(trial: &Trial) {
    if !trial.is_limited() {
        let (matched, unmatched) = MpiRecord::read(&trial.scratch.join(EXPERIMENT)).matched();
        assert!(!matched.is_empty() && unmatched == 0, "{unmatched} sends have no receive");
    }
}

fn assert_time_runs_forward(trial: &Trial) {
    let query = "select (select count(*) from transfers) as messages, \
                 (select count(*) from transfers where received_s < sent_s) as early, \
                 (select count(*) from spans where duration_s < 0 or duration_s > 1e4) as backward, \
                 (select count(distinct host) from processes) as hosts";
    let found = Table::parse(&trial.scratch.kymo().args(["sql", "--format", "json", EXPERIMENT, query]).succeed());
    assert_eq!(["early", "backward", "hosts"].map(|name| found.sum(name)), [0.0, 0.0, 2.0], "{found}");
    assert!(trial.is_limited() || found.sum("messages") == 10.0, "{found}");
}
