//! Steering and watching a job from outside the two hosts that it runs on.

use std::fs;
use std::mem::MaybeUninit;
use std::time::Instant;

use crate::support::{EXPERIMENT, Job, KYMO, Namespaces, Run, Scratch, Table, Terminal, wait_until};
use kymo_format::control::{Control, POLL_NS};
use kymo_format::layout;
use kymo_format::read::Experiment;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::process::Signal;

const HOSTS: [&str; 2] = ["left", "right"];

struct Cluster<'a> {
    scratch: &'a Scratch,
    hosts: [Namespaces; 2],
}

impl<'a> Cluster<'a> {
    fn new(scratch: &'a Scratch) -> Self {
        Self { scratch, hosts: HOSTS.map(|name| Namespaces::host(scratch, name)) }
    }

    /// Even ranks are on the first host. The program must print `ready`.
    fn launch(&self, ranks: usize, options: &str, program: &[&str]) -> Vec<Job> {
        let start = |rank: usize| {
            let mut run = self.hosts[rank % 2].command(self.scratch, &format!("kymo run -q {options}"));
            run.args(program).env("SLURM_JOB_ID", "1").env("SLURM_STEP_ID", "0");
            run.env("SLURM_PROCID", rank.to_string()).env("SLURM_NTASKS", ranks.to_string()).start()
        };
        let jobs: Vec<Job> = (0..ranks).map(start).collect();
        jobs.iter().for_each(|job| job.wait_for_output("ready"));
        jobs
    }

    /// Each rank is one process, which sleeps until the test writes to `gate`.
    fn launch_sleepers(&self, ranks: usize, experiment: &str) -> Vec<Job> {
        self.scratch.command_line(&["sh", "-c", "[ -p gate ] || mkfifo gate"]).succeed();
        self.launch(ranks, &format!("-o {experiment}"), &["sh", "-c", "exec 3<>gate; echo ready; read line <&3"])
    }

    fn release(&self, jobs: Vec<Job>) {
        fs::write(self.scratch.join("gate"), "\n".repeat(jobs.len())).unwrap();
        jobs.into_iter().map(Job::finish).for_each(|run| assert!(run.status.success(), "{run}"));
    }

    fn kymo(&self, line: &str) -> Table {
        Table::parse(&self.scratch.kymo().args(line.split(' ')).args(["--format", "json"]).succeed())
    }

    fn relays(&self) -> [Vec<String>; 2] {
        let list = |host: &Namespaces| host.command(self.scratch, "find /dev/shm -type f").succeed().stdout;
        self.hosts.each_ref().map(|host| list(host).lines().map(String::from).collect())
    }

    fn wait_for_relays(&self, count: usize) -> [Vec<String>; 2] {
        wait_until("each host has its relays", || self.relays().iter().all(|relays| relays.len() == count));
        self.relays()
    }
}

#[test]
fn timed_every_rank_acknowledges_and_each_host_opens_the_control_file_twice_a_second() {
    let scratch = Scratch::new();
    let cluster = Cluster::new(&scratch);
    let jobs = cluster.launch_sleepers(16, EXPERIMENT);
    let answers = cluster.kymo("ctl pause --wait 120s").with("acknowledged", true).with("state", "paused");
    assert_eq!(answers.texts("host"), HOSTS.repeat(8), "{answers}");

    let (events, started) = (inotify::init(CreateFlags::NONBLOCK).unwrap(), Instant::now());
    let control = Experiment::open(&scratch.join(EXPERIMENT)).unwrap().run_directory.join(layout::CONTROL);
    // Equal events in a row are merged, so the closes are watched too.
    inotify::add_watch(&events, control, WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE).unwrap();
    let (mut buffer, mut opens) = ([MaybeUninit::uninit(); 4096], 0);
    let mut reader = inotify::Reader::new(&events, &mut buffer);
    wait_until("the file is opened again and again", || {
        while let Ok(event) = reader.next() {
            opens += u128::from(event.events().contains(ReadFlags::OPEN));
        }
        opens >= 24
    });
    // Parts of a round at both ends count as whole ones.
    let rounds = started.elapsed().as_nanos() / u128::from(POLL_NS) + 2;
    assert!(opens <= rounds * HOSTS.len() as u128, "{opens} opens in {rounds} rounds");

    cluster.release(jobs);
    assert_eq!(scratch.profile().labels("control"), ["pause"; 16]);
    assert_eq!(cluster.relays().concat(), [""; 0]);
    assert!(scratch.kymo().args(["ctl", "status"]).finish().stderr.contains("has ended"));
}

#[test]
fn a_killed_jobs_relay_goes_with_a_later_job_once_it_is_stale() {
    let scratch = Scratch::new();
    let cluster = Cluster::new(&scratch);
    let killed = cluster.launch_sleepers(2, "killed");
    let [stale, fresh] = cluster.wait_for_relays(1);
    killed.iter().for_each(|job| job.signal_group(Signal::KILL));
    killed.into_iter().for_each(|job| drop(job.finish()));
    for (host, relay, time) in [(0, &stale[0], "yesterday"), (1, &fresh[0], "tomorrow")] {
        let has_ended = || cluster.hosts[host].command(&scratch, "kymo top killed").succeed().stdout.contains("kill");
        wait_until("the host's rank is gone", has_ended);
        cluster.hosts[host].command(&scratch, &format!("touch -c -d {time} {relay}")).succeed();
    }

    let later = cluster.launch_sleepers(2, "later");
    cluster.kymo("ctl later status --wait 120s");
    cluster.release(later);
    assert_eq!(cluster.relays(), [vec![], fresh]);
}

#[test]
fn top_gets_functions_and_counters_from_snapshots_and_keeps_asking() {
    let scratch = Scratch::new();
    let cluster = Cluster::new(&scratch);
    let program = scratch.compile_with_api("gcc", "counters/steered.c", &["-g", "-pthread"]);
    let _jobs = cluster.launch(2, "-o exp --period 200ms --counters steps", &[&program]);
    // Another host does not see what a rank writes to its mapped pages.
    let experiment = Experiment::open(&scratch.join(EXPERIMENT)).unwrap();
    for files in experiment.launches.iter().flat_map(|launch| &launch.images) {
        fs::write(scratch.join("blank"), vec![0; files.live().metadata().unwrap().len() as usize]).unwrap();
        fs::rename(scratch.join("blank"), files.live()).unwrap();
    }

    let steps = |row: &crate::support::Row| row.0.get("counter:steps").and_then(|value| value.as_f64()).unwrap_or(0.0);
    let mut rows = cluster.kymo("top");
    wait_until("both ranks' counters show", || {
        rows = cluster.kymo("top").with("status", "running").filter(|row| steps(row) > 0.0);
        rows.rows.len() == 2
    });
    assert_eq!(rows.texts("host"), HOSTS);
    wait_until("step is hot", || cluster.kymo("top --table functions").with("function", "step").sum("total_s") > 0.0);

    let control = experiment.run_directory.join(layout::CONTROL);
    let last_asked = || Control::from_file(&fs::read(&control).unwrap()).unwrap().head.asked.snapshot;
    let terminal = Terminal::start(&scratch, &format!("'{KYMO}' top"));
    terminal.wait_for("steps=");
    let first = last_asked();
    wait_until("the screen asks again", || last_asked() > first);
}
