//! What is recorded of MPI's messages and collectives, on a library of each family.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::{EXPERIMENT, KYMO, Mpi, MpiRecord, Run, Scratch};
use kymo_format::fact::Notice;
use kymo_format::mpi::{Counter, Event, Ordinal, Traffic};

struct Scenario {
    source: &'static str,
    ranks: u32,
    options: &'static [&'static str],
}

const STANDARD_ABI: Mpi = Mpi::Stack("mpich5-abi");

/// `scripts/test-aarch64` has only Debian's libraries for the architecture that it emulates.
fn families() -> impl Iterator<Item = Mpi> {
    Mpi::ALL.into_iter().chain(std::env::var_os("TEST_WITHOUT_STACKS").is_none().then_some(STANDARD_ABI))
}

const MESSAGES: Scenario = Scenario { source: "mpi/messages.c", ranks: 2, options: &[] };
const GROUPS: Scenario = Scenario { source: "mpi/groups.c", ranks: 3, options: &[] };

impl Scenario {
    fn record_in(&self, scratch: &Scratch, mpi: Mpi, launcher_options: &[&str], names: &str) -> MpiRecord {
        let program = scratch.compile(mpi.c_compiler(), self.source, &["-g", "-pthread", "-w"]);
        // Monitoring is a component of its own, which must be allowed too.
        let words: Vec<_> = mpi.launcher(self.ranks).iter().map(|word| word.replace("ob1", "ob1,monitoring")).collect();
        let mut command = scratch.command(&words[0]);
        command.args(&words[1..]).env("TMPDIR", scratch.path());
        command.args(launcher_options).args([KYMO, "run", "-q", "-o", EXPERIMENT]).args(self.options);
        command.arg(program).args(names.split(' ')).succeed();
        MpiRecord::read(&scratch.join(EXPERIMENT))
    }

    fn record(&self, mpi: Mpi, names: &str) -> MpiRecord {
        self.record_in(&Scratch::new(), mpi, &[], names)
    }
}

fn between(from: u32, to: u32, sizes: impl IntoIterator<Item = u64>) -> Vec<(u32, u32, u64)> {
    sizes.into_iter().map(|bytes| (from, to, bytes)).collect()
}

#[test]
fn every_form_of_send_meets_every_form_of_completion() {
    for mpi in families() {
        let record = MESSAGES.record(mpi, "forms");
        let expected = [
            between(0, 0, [13]),
            between(0, 1, [0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 100_000]),
            between(1, 0, [0, 11, 12]),
            between(1, 1, [13]),
        ];
        assert_eq!(record.matched(), (expected.concat(), 0), "{mpi:?}");
        let (start, end) = ("Barrier", "Sendrecv Sendrecv_replace Sendrecv Sendrecv Sendrecv Finalize");
        let sends = "Send Ssend Bsend Rsend Isend Issend Ibsend Irsend Isend Waitall Buffer_detach";
        let waits = "Wait Test Testall Waitany Testany Waitsome Testsome Waitall";
        assert_eq!(record.0[0].calls(), format!("Init_thread {start} {sends} {end}"));
        assert_eq!(record.0[1].calls(), format!("Init_thread {}{start} {waits} {end}", "Irecv ".repeat(9)));
        assert_eq!(record.0[0].events_that(|event| matches!(event, Event::Sent { is_synchronous: true, .. })), 2);
        for (call, event) in &record.0[1].events {
            if let Event::Received { posted: Some(posted), .. } = event {
                assert!(record.0[1].call_name(posted.site) == "MPI_Irecv" && posted.tick < call.entered);
            }
        }
        assert!(record.0.iter().all(|rank| rank.has_finalized && rank.notices.iter().all(|&kind| kind < 8)));
    }
}

#[test]
fn persistent_probed_wildcard_and_cancelled_receives_match_in_posting_order() {
    for mpi in families() {
        let record = MESSAGES.record(mpi, "persistent probes wildcards");
        let expected = [between(0, 1, 1..=4), between(0, 1, [20; 5]), between(0, 1, 30..38), between(1, 0, [20; 5])];
        assert_eq!(record.matched(), (expected.concat(), 0), "{mpi:?}");
        let events = |wanted: fn(&Event) -> bool| record.0[1].events_that(wanted);
        assert_eq!(events(|event| matches!(event, Event::Probed { .. })), 4);
        assert_eq!(events(|event| matches!(event, Event::ReceiveCancelled { .. })), 2);
        assert!(events(|event| matches!(event, Event::Resolved { .. })) > 0);
    }
}

#[test]
fn threads_with_small_sends_match_every_message() {
    for mpi in families() {
        let sizes = || (0..160).flat_map(|bytes| [bytes; 3]);
        let expected = [between(0, 1, sizes()), between(1, 0, sizes())].concat();
        assert_eq!(MESSAGES.record(mpi, "threads").matched(), (expected, 0), "{mpi:?}");
    }
}

#[test]
fn a_pause_on_one_rank_shifts_no_later_match() {
    for mpi in families() {
        let record = MESSAGES.record(mpi, "paused");
        assert_eq!(record.matched(), (between(0, 1, (0..9).chain(19..30)), 10), "{mpi:?}");
        assert!(record.0[1].counts.is_empty());
        let last_barriers = record.0.iter().map(|rank| {
            rank.events.iter().rev().find_map(|(_, event)| match event {
                Event::Collective { collective, .. } => Some(collective.ordinal),
                _ => None,
            })
        });
        assert!(last_barriers.eq([Some(30); 2]));
    }
}

#[test]
fn rejected_calls_take_no_ordinal_and_a_truncated_message_does() {
    for mpi in families() {
        let record = MESSAGES.record(mpi, "errors");
        assert_eq!(record.totals(), BTreeMap::from([((0, 1), (2, 17))]), "{mpi:?}");
        let last = |rank: usize, wanted: fn(&Event) -> bool| record.0[rank].events.iter().map(|it| it.1).rfind(wanted);
        let received = last(1, |event| matches!(event, Event::Received { .. }));
        assert!(matches!(received, Some(Event::Received { message, .. }) if message.ordinal == Ordinal::Known(1)));
        let barriers = [0, 1].map(|rank| last(rank, |event| matches!(event, Event::Collective { .. })).unwrap());
        assert_eq!(barriers[0], barriers[1]);
    }
}

#[test]
fn ten_million_polls_are_counted_in_a_few_bytes_and_lead_up_to_their_message() {
    for mpi in Mpi::ALL {
        // Yielding in each poll would hand the core to whatever else runs.
        let spin: &[_] = if let Mpi::OpenMpi = mpi { &["-x", "OMPI_MCA_mpi_yield_when_idle=0"] } else { &[] };
        let record = MESSAGES.record_in(&Scratch::new(), mpi, spin, "polls");
        let poller = &record.0[1];
        let polls = poller.counted(|counter| matches!(counter, Counter::FailedPolls { .. }));
        assert!(polls >= 10_000_000 && poller.event_bytes < 200, "{mpi:?}: {polls} in {}", poller.event_bytes);
        let events: Vec<_> = poller.events.iter().map(|it| it.1).skip_while(|it| *it != Event::Polling).collect();
        use Event::*;
        assert!(
            matches!(events[..], [Polling, Awaits { .. }, Polled { polls: run, .. }, Enter, Exit, Received { .. }, ..] if run == polls),
            "{events:?}"
        );
    }
}

#[test]
fn over_the_budget_or_the_size_limit_totals_stay_exact() {
    let limits: [(_, &[_]); 2] =
        [(Mpi::OpenMpi, &["--budget", "0.1"]), (Mpi::Mpich, &["--budget", "off", "--max-size", "1M"])];
    for (mpi, options) in limits {
        let record = Scenario { options, ..MESSAGES }.record(mpi, "flood");
        assert_eq!(record.totals(), BTreeMap::from([((0, 0), (1_000_001, 54_000_077)), ((1, 1), (1, 77))]));
        let (rank, recorded) = (&record.0[0], record.0[0].events_that(|event| *event == Event::Enter) as u64);
        let counted = rank.counted(|counter| matches!(counter, Counter::Calls { .. }));
        assert!(counted > 500_000 && counted + recorded == 1_000_003, "{options:?}: {counted} and {recorded}");
        assert!(rank.counted(|counter| matches!(counter, Counter::Ticks { .. })) > counted);
        let small = |it| matches!(it, Counter::Messages { traffic: Traffic::PointToPoint, size_class: 4, .. });
        assert!(rank.counted(small).abs_diff(counted / 2) < counted / 100);
        assert!(rank.events_that(|event| *event == Event::Throttled { is_on: true }) > 0);
        let (matched, unmatched) = record.matched();
        assert_eq!((unmatched, matched.contains(&(0, 0, 77))), (0, true), "a late call is recorded");
    }
}

#[test]
fn large_counts_and_persistent_collectives_are_followed() {
    for mpi in [Mpi::Mpich, STANDARD_ABI] {
        let record = MESSAGES.record(mpi, "version_4");
        assert_eq!(record.matched(), ([between(0, 1, [40, 41]), between(1, 0, [40, 41])].concat(), 0), "{mpi:?}");
        assert_eq!(record.moved_by("MPI_Start"), "0>1:21 1>0:21");
        record.assert_collectives_match();
    }
}

#[test]
fn a_callbacks_calls_shift_no_match_and_the_report_says_that_they_are_missing() {
    let builds = [("-O0", false), ("-O2", false), ("-O2", true)];
    for (mpi, (optimisation, has_tool)) in families().flat_map(|mpi| builds.map(|build| (mpi, build))) {
        let scratch = Scratch::new();
        let tool =
            has_tool.then(|| scratch.compile_as("libtool.so", mpi.c_compiler(), "mpi/tool.c", &["-shared", "-fPIC"]));
        let flags = Vec::from_iter([optimisation].into_iter().chain(tool.as_deref()));
        let program = scratch.compile(mpi.c_compiler(), "mpi/callbacks.c", &flags);
        mpi.mpirun(&scratch, 2).args([KYMO, "run", "-q", "-o", EXPERIMENT, &program]).succeed();
        let record = MpiRecord::read(&scratch.join(EXPERIMENT));
        for rank in &record.0 {
            let (mut last_size, mut last_barrier) = (0, 0);
            for (call, event) in &rank.events {
                match event {
                    Event::Sent { message, .. } | Event::Received { message, .. } => {
                        assert_eq!(message.ordinal, Ordinal::Known(message.bytes - 1), "{mpi:?} {flags:?}");
                        last_size = message.bytes;
                    }
                    Event::Collective { collective, .. } if rank.call_name(call.site) == "MPI_Barrier" => {
                        last_barrier = collective.ordinal;
                    }
                    _ => {}
                }
            }
            assert_eq!((last_size, last_barrier), (17, 3), "{mpi:?} {flags:?}");
            assert!(rank.notices.contains(&Notice::MPI_IN_CALLBACK), "{mpi:?} {flags:?}");
        }
        assert!(scratch.profile().report(&["--table", "waits"]).stderr.contains("Callbacks of"), "{mpi:?} {flags:?}");
    }
}

#[test]
fn a_send_that_was_over_at_once_is_not_taken_to_wait() {
    for mpi in families() {
        let scratch = Scratch::new();
        let record =
            Scenario { source: "mpi/finished_send.c", ranks: 3, options: &[] }.record_in(&scratch, mpi, &[], "");
        assert_eq!(record.0[0].events_that(|event| matches!(event, Event::SendDone { .. })), 0, "{mpi:?}");
        let waits = scratch.profile().table("waits").with("rank", 0).with("call", "MPI_Waitall");
        // Rank 1 stalls its message if it loses its core between two calls.
        let waits = waits.filter(|row| row.text("kind") != "no_progress" || row.number("cause_rank") != 1.0);
        assert_eq!(BTreeSet::from_iter(waits.texts("kind")), BTreeSet::from(["late_sender"]), "{mpi:?}: {waits}");
    }
}

#[test]
fn a_job_on_the_standard_abi_has_its_straggler_named_by_ranks_that_use_it_too() {
    let scratch = Scratch::new();
    let program = scratch.compile(STANDARD_ABI.c_compiler(), "imbalance.c", &["-O2", "-g"]);
    let run = [KYMO, "run", "-q", "-o", EXPERIMENT, &program, "sleep", "2", "50", "400"];
    STANDARD_ABI.mpirun(&scratch, 2).args(run).succeed();
    let alone = scratch.kymo().args(["report", EXPERIMENT]).succeed().stdout;
    assert!(alone.contains("Rank 1 is the straggler"), "{alone}");
    let mut analyze = STANDARD_ABI.mpirun(&scratch, 2);
    let shared = analyze.env("KYMO_MPI", "libmpi_abi.so.1").args([KYMO, "analyze", EXPERIMENT]).succeed();
    assert_eq!(shared.stdout, alone);
}

#[test]
fn time_beneath_a_call_is_folded_into_it_though_no_frame_bears_its_name() {
    let scratch = Scratch::new();
    let stubs = scratch.compile_as("libmpi_stubs.so", "gcc", "mpi/jumping_stubs.c", &["-O2", "-shared", "-fPIC"]);
    let program = scratch.compile("gcc", "mpi/serial.c", &["-Wl,--no-as-needed", &stubs]);
    scratch.kymo_run(&["-q"], &[&program]).succeed();
    let functions = scratch.profile().table("functions");
    assert!(functions.with("function", "MPI_Sendrecv").sum("self_s") > 0.5 * functions.sum("self_s"), "{functions}");
    assert_eq!(functions.with("function", "body").rows, [], "{functions}");
}

#[test]
fn counts_and_bytes_equal_open_mpis_own() {
    let scratch = Scratch::new();
    let monitor = "--mca pml_monitoring_enable 2 --mca pml_monitoring_enable_output 3 \
                   --mca pml_monitoring_filename monitored";
    let options: Vec<_> = monitor.split_whitespace().collect();
    let record = MESSAGES.record_in(&scratch, Mpi::OpenMpi, &options, "threads forms probes wildcards");
    let mut monitored = BTreeMap::new();
    for rank in 0..2 {
        for line in std::fs::read_to_string(scratch.join(format!("monitored.{rank}.prof"))).unwrap().lines() {
            if let ["E", from, to, bytes, "bytes", count, ..] = line.split_whitespace().collect::<Vec<_>>()[..] {
                let number = |text: &str| text.parse::<u64>().unwrap();
                monitored.insert((number(from) as u32, number(to) as u32), (number(count), number(bytes)));
            }
        }
    }
    assert_eq!(record.totals(), monitored);
}

#[test]
fn collectives_move_what_the_standard_says() {
    let each_pair =
        |bytes: u64| ["0>1", "0>2", "1>0", "1>2", "2>0", "2>1"].map(|pair| format!("{pair}:{bytes}")).join(" ");
    let by_sender = "0>1:4 0>2:4 1>0:8 1>2:8 2>0:12 2>1:12";
    for mpi in families() {
        let record = GROUPS.record(mpi, "collectives neighbours");
        record.assert_collectives_match();
        for (call, expected) in [
            ("Barrier", ""),
            ("Bcast", "1>0:20 1>2:20"),
            ("Reduce", "0>1:24 2>1:24"),
            ("Allreduce", &each_pair(8)),
            ("Gatherv", "0>1:4 2>1:12"),
            ("Scatterv", "1>0:4 1>2:12"),
            ("Allgatherv", by_sender),
            ("Alltoall", &each_pair(12)),
            ("Alltoallv", "0>1:8 0>2:12 1>0:8 1>2:16 2>0:12 2>1:16"),
            ("Alltoallw", "0>1:2 0>2:4 1>0:1 1>2:4 2>0:1 2>1:2"),
            ("Reduce_scatter", "0>1:8 0>2:12 1>0:4 1>2:12 2>0:4 2>1:8"),
            ("Scan", "0>1:28 0>2:28 1>2:28"),
            ("Ialltoallv", by_sender),
            ("Neighbor_allgather", "0>1:8 1>0:8 1>2:8 2>1:8"),
            ("Neighbor_alltoallv", "0>1:4 1>2:8 2>0:12"),
            ("Neighbor_alltoall", "0>1:12 0>2:12 1>0:12 2>0:12"),
        ] {
            assert_eq!(record.moved_by(&format!("MPI_{call}")), expected, "{mpi:?} {call}");
        }
        assert!(record.0.iter().all(|rank| rank.events_that(|it| matches!(it, Event::CollectiveDone { .. })) == 1));
    }
}

#[test]
fn split_joined_and_reused_communicators_give_world_ranks() {
    for mpi in families() {
        let record = GROUPS.record(mpi, "communicators");
        let expected = [(0, 1, 1), (1, 2, 2), (1, 2, 100), (2, 0, 3), (2, 0, 20), (2, 0, 21), (2, 0, 200), (2, 1, 10)];
        assert_eq!(record.matched(), (expected.to_vec(), 0), "{mpi:?}");
        record.assert_collectives_match();
        assert_eq!(record.moved_by("MPI_Bcast"), "1>2:20");
        assert_eq!(record.moved_by("MPI_Allreduce"), "0>2:8 1>2:8 2>0:8 2>1:8");
    }
}

#[test]
fn windows_and_files_count_their_bytes_and_not_the_librarys_own_calls() {
    // ROMIO is the other component, and its name has its version.
    let romio: &[_] = &["--mca", "io", "^ompio"];
    for (mpi, options) in [(Mpi::OpenMpi, &[][..]), (Mpi::OpenMpi, romio), (Mpi::Mpich, &[]), (STANDARD_ABI, &[])] {
        let record = GROUPS.record_in(&Scratch::new(), mpi, options, "windows files");
        record.assert_collectives_match();
        let moved = ["Put", "Get", "Accumulate", "Get_accumulate", "Fetch_and_op"];
        let moved = moved.map(|call| record.moved_by(&format!("MPI_{call}")));
        assert_eq!(moved, ["0>2:12", "1>0:16", "1>0:20", "1>2:24", "1>2:4 2>1:4"], "{mpi:?}");
        let files = "File_open File_write_at_all File_iwrite_at Wait File_sync Barrier File_read_at File_close";
        assert!(record.0[0].calls().ends_with(&format!("Win_free {files} Finalize")), "{}", record.0[0].calls());
        let accesses = record.0[0].events.iter().filter_map(|(_, event)| match *event {
            Event::File { bytes, is_write } => Some((bytes, is_write)),
            _ => None,
        });
        assert_eq!(accesses.collect::<Vec<_>>(), [(40, true), (8, true), (20, false)], "{mpi:?} {options:?}");
        assert!(record.totals().is_empty());
        assert!(record.0.iter().all(|rank| !rank.notices.contains(&Notice::MPI_IN_CALLBACK)), "{mpi:?} {options:?}");
    }
}
