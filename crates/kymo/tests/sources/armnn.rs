//! `kymo run --armnn`, with the real Arm NN. The socket's name is fixed, so each test has a network namespace.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::{
    EXPERIMENT, Job, Mpi, Namespaces, Profile, Run, Scratch, Table, assert_near, is_root, wait_until,
};
use kymo_format::chunk::Kind;
use kymo_format::counters::{self, Backend, Value};
use kymo_format::fact::Fact;
use kymo_format::layout;
use kymo_format::read::{Experiment, Image, Launch};
use rustix::process::Signal;

const INFERENCES: &str = "Inferences run";

/// A network namespace, and a place to run things in it.
struct Host {
    scratch: Scratch,
    network: Namespaces,
}

impl Host {
    fn new() -> Self {
        let scratch = Scratch::new();
        let network = Namespaces::new(&scratch, &["--net"], "ip link set lo up");
        Self { scratch, network }
    }

    fn with_armnn() -> Self {
        let host = Self::new();
        host.scratch.compile_with_api("g++", "armnn/infer.cpp", &["-larmnn", "-ldl"]);
        host
    }

    fn command(&self, line: &str) -> Command {
        self.network.command(&self.scratch, line)
    }

    fn signal(&self, file: &str) {
        fs::write(self.scratch.join(file), "").unwrap();
    }

    fn launch(&self) -> Launch {
        Experiment::open(&self.scratch.join(EXPERIMENT)).unwrap().launches.remove(0)
    }

    fn server_file(&self) -> PathBuf {
        self.launch().images[0].stream().with_extension(layout::ARMNN_EXTENSION)
    }

    /// The values of each of Arm NN's counters so far.
    fn readings(&self) -> BTreeMap<String, Vec<Value>> {
        let (mut names, mut readings) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        let image = Image::open(&self.launch().images[0], |fact| match fact {
            Fact::Counter(counter) if counter.backend == Backend::Armnn as u32 => {
                names.insert(counter.id, String::from_utf8_lossy(counter.name).into_owned());
            }
            _ => {}
        });
        for chunk in image.chunks(Kind::COUNTERS) {
            let note = |_, id, value| {
                if let Some(name) = names.get(&id) {
                    readings.entry(name.clone()).or_default().push(value);
                }
            };
            counters::decode(chunk.header.first_tick, &image.records(chunk).unwrap(), note).unwrap();
        }
        readings
    }

    fn wait_for_reading(&self, name: &str, value: i64) {
        wait_until(name, || self.readings().get(name).is_some_and(|it| it.last() == Some(&Value::Integer(value))));
    }

    /// Returns once `name` has had many more readings than every other counter.
    fn wait_until_only(&self, name: &str) {
        let counts = || self.readings().into_iter().map(|(name, values)| (name, values.len() as i64));
        let leads = || {
            let counts: BTreeMap<_, _> = counts().collect();
            Vec::from_iter(counts.iter().filter(|(other, _)| *other != name).map(|(_, count)| counts[name] - count))
        };
        let before = leads();
        // At the launch's period this would take longer than any test may.
        wait_until(name, || leads().iter().zip(&before).all(|(now, before)| now - before > 200));
    }

    fn wait_until_the_name_is_free(&self) {
        let sockets = format!("/proc/{}/net/unix", self.network.pid());
        wait_until("the server ends", || !fs::read_to_string(&sockets).unwrap().contains('@'));
    }
}

#[track_caller]
fn assert_inferences(profile: &Profile, count: u64) {
    let regions = profile.table("regions").with("kind", "armnn");
    let mut names = regions.with("calls", count).texts("name").into_iter().map(String::from).collect::<Vec<_>>();
    names.sort();
    assert_eq!(names, ["inference", "pixels", "rectify", "scores", "squash"], "{regions}");
    assert_near(regions.sum("self_s"), regions.with("name", "inference").sum("total_s"), 0.01, &regions);
    assert!(regions.with("name", "squash").sum("self_s") > 0.0, "{regions}");
}

#[test]
fn inferences_and_counters_are_exact_while_the_disk_stands_still() {
    let host = Host::with_armnn();
    let job = host.command("kymo run -o exp -q --armnn ./infer 0 wait=stalled load 250 unload").start();
    job.wait_for_output("0\n");
    // Nothing can be written to a pipe until it is opened for reading.
    let file = host.server_file();
    host.scratch.command("mkfifo").arg(&file).succeed();
    // A launch with something unknown in its directory keeps that, so the file can be put back at the end.
    fs::create_dir(file.with_file_name("unknown")).unwrap();
    host.signal("stalled");
    job.wait_for_output("unload");
    // The server has been waiting for it all along. Out of the experiment, it holds up nothing that reads that.
    fs::rename(&file, host.scratch.join("pipe")).unwrap();
    let written = fs::read(host.scratch.join("pipe")).unwrap();
    assert!(job.finish().status.success());
    fs::write(&file, written).unwrap();

    assert_inferences(&host.scratch.profile(), 250);
    assert!(!host.scratch.profile().table("regions").warnings.contains("Arm NN"));
    assert_eq!(host.readings()["Network loads"].last(), Some(&Value::Integer(1)));
    host.wait_until_the_name_is_free();
}

#[test]
fn pauses_are_left_out_on_any_clock_and_a_second_runtime_adds_up() {
    let host = Host::with_armnn();
    for clock in ["", " --clock clock_gettime"] {
        let steps = "load 5 pause 7 resume 4 unload load 2 unload";
        let run = host.command(&format!("kymo run -o exp --force --armnn{clock} ./infer {steps}")).succeed();
        assert!(run.stderr.contains("inference") && !run.stderr.contains("Arm NN"), "{run}");
        assert_inferences(&host.scratch.profile(), 11);
        let loads = host.scratch.profile().table("counters").with("backend", "armnn").with("name", "Network loads");
        assert_eq!(loads.with("value", 2).texts("name").first(), Some(&"Network loads"), "{loads}");
    }
}

#[test]
fn a_network_that_was_loaded_before_the_timeline_was_on_keeps_its_layers_names() {
    let host = Host::with_armnn();
    let job = host.command("kymo run -o exp -q --armnn ./infer load-untimed wait=on 30 unload").start();
    job.wait_for_output("load");
    // Arm NN takes commands in order, and counters are asked for after the timeline.
    host.wait_for_reading("Network loads", 1);
    host.signal("on");
    assert!(job.finish().status.success());
    assert_inferences(&host.scratch.profile(), 30);
}

#[test]
fn timed_a_timeline_that_overfills_armnns_buffers_aborts_nothing() {
    let host = Host::with_armnn();
    // Arm NN drops the packets that its socket cannot take. On one core, where the server goes first, none pile up.
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    let core = allowed.trim().split([',', '-']).next().unwrap();
    let line = format!("taskset -c {core} kymo run -o exp -q --armnn chrt --idle 0 ./infer load-deep 3 unload");
    let run = host.command(&line).succeed();
    assert_eq!(run.stdout, "load-deep\n3\nunload\n");
    host.scratch.profile().table("regions").assert_calls(&[("extra", 3000)]);
}

#[test]
fn counters_follow_both_ctl_and_the_program() {
    let host = Host::with_armnn();
    let mut run = host.command("kymo run -o exp -q --armnn ./infer load 20 wait=a 10 wait=b");
    let job = run.args(["capture=Network loads", "wait=c", "unload"]).start();
    job.wait_for_output("load");
    host.wait_for_reading(INFERENCES, 20);
    let listed = Table::parse(&host.command("kymo counters --format json").succeed()).with("backend", "armnn");
    assert_eq!(listed.with("available", true).with("name", INFERENCES).only().value("accumulates"), true);
    host.command("kymo ctl set --period 10ms --counters").arg("inferences RUN").succeed();
    host.wait_until_only(INFERENCES);
    host.signal("a");
    host.wait_for_reading(INFERENCES, 30);
    host.signal("b");
    host.wait_until_only("Network loads");
    host.signal("c");
    assert!(job.finish().status.success());
}

#[test]
fn counters_can_be_had_without_the_timeline_and_an_abort_points_to_that() {
    let host = Host::with_armnn();
    let job = host.command("kymo run -o exp --armnn-counters ./infer load 9 wait=read unload").start();
    job.wait_for_output("9\n");
    host.wait_for_reading(INFERENCES, 9);
    host.signal("read");
    let run = job.finish();
    assert!(run.status.success() && !run.stderr.contains("Arm NN"), "{run}");
    assert_eq!(host.scratch.profile().table("regions").rows, []);

    let run = host.command("prlimit --core=0 kymo run -o exp --force --armnn ./infer load abort").finish();
    assert!(run.stderr.contains("--armnn-counters"), "{run}");
}

#[test]
fn each_rank_of_an_mpi_job_gets_its_own_inferences() {
    let host = Host::with_armnn();
    let rank = |steps| format!("kymo run -o exp -q --armnn ./infer load {steps} unload");
    let line = format!("{} {} : -np 1 {}", Mpi::OpenMpi.launcher(1).join(" "), rank(4), rank(7));
    host.command(&line).env("TMPDIR", host.scratch.path()).succeed();
    let regions = host.scratch.profile().table_with("regions", &["--by", "rank"]);
    for (rank, count) in [(0, 4), (1, 7)] {
        assert_eq!(regions.with("rank", rank).with("calls", count).rows.len(), 5, "{regions}");
    }
    host.wait_until_the_name_is_free();
}

#[test]
fn one_server_routes_by_peer_and_outlives_the_run_that_started_it() {
    let host = Host::with_armnn();
    let first = host.command("kymo run -o first -q --armnn ./infer load 3 wait=never").start();
    first.wait_for_output("3\n");
    let unprofiled = host.command("./infer load 2 wait=last 2 unload").start();
    let connected = host.command("kymo run -o connected -q --armnn ./infer load 4 wait=gone 5 unload").start();
    let late = host.command("kymo run -o late -q --armnn ./infer 0 wait=gone load 6 unload").start();
    unprofiled.wait_for_output("2\n");
    connected.wait_for_output("4\n");
    late.wait_for_output("0\n");
    let calls = || host.scratch.profile_at("first").table("regions").with("name", "inference").sum("calls");
    wait_until("a running job's inferences show", || calls() == 3.0);
    first.signal_group(Signal::KILL);
    first.finish();
    host.signal("gone");
    for (job, experiment, count) in [(connected, "connected", 9), (late, "late", 6)] {
        let run = job.finish();
        assert!(run.status.success() && run.stderr.is_empty(), "{run}");
        assert_inferences(&host.scratch.profile_at(experiment), count);
    }
    assert_inferences(&host.scratch.profile_at("first"), 3);
    host.signal("last");
    assert!(unprofiled.finish().status.success());
    host.wait_until_the_name_is_free();
}

#[test]
fn runs_that_start_and_end_together_all_get_a_server() {
    let host = Host::new();
    let jobs: Vec<_> = (0..8).map(|it| host.command(&format!("kymo run -o {it} --armnn true")).start()).collect();
    for run in jobs.into_iter().map(Job::finish) {
        assert!(run.status.success() && run.stderr.contains("No Arm NN runtime connected"), "{run}");
    }
    host.wait_until_the_name_is_free();
}

#[test]
fn a_stranger_with_the_name_gets_a_warning_and_the_program_runs() {
    let host = Host::new();
    host.scratch.compile("gcc", "armnn/socket.c", &[]);
    let run = host.command("./socket hold kymo run -o exp -q --armnn echo ran").succeed();
    assert!(
        run.stdout == "ran\n" && run.stderr.lines().count() == 1 && run.stderr.contains("holds its socket"),
        "{run}"
    );
    assert!(host.scratch.profile().table("regions").warnings.contains("Arm NN was not recorded"));
}

#[test]
fn nonsense_is_read_to_its_end_and_reported() {
    let host = Host::new();
    host.scratch.compile("gcc", "armnn/socket.c", &[]);
    let run = host.command("kymo run -o exp --armnn ./socket babble").succeed();
    assert!(run.stderr.contains("Malformed Arm NN packets"), "{run}");
}

#[test]
fn another_user_is_read_to_its_end_and_never_parsed() {
    if !is_root() {
        return eprintln!("not run: only root can be two users");
    }
    let host = Host::new();
    host.scratch.compile("gcc", "armnn/socket.c", &[]);
    // This opens the directory to that user.
    host.scratch.kymo_unprivileged();
    let as_nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups";
    let run = host.command(&format!("kymo run -o exp --armnn {as_nobody} ./socket babble")).succeed();
    assert!(run.stderr.contains("No Arm NN runtime connected") && !run.stderr.contains("Malformed"), "{run}");
}
