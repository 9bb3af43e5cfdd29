//! Real MPI jobs that outgrow the machine: far more ranks than cores, and ranks on several hosts.

use std::fs;

use crate::support::{EXPERIMENT, Job, KYMO, Mpi, Namespaces, Run, Scratch, Table, program_source, wait_until};

const HOSTS: [&str; 6] = ["node1", "node1", "node2", "node2", "node3", "node3"];
const RANKS: usize = HOSTS.len();

fn kymo(scratch: &Scratch, words: &[&str]) -> Table {
    Table::parse(&scratch.kymo().args(words).args(["--format", "json"]).succeed())
}

/// Each pair's sender, receiver, and the count and bytes of its point-to-point messages.
#[track_caller]
fn assert_messages_are_counted_and_matched(scratch: &Scratch, expected: &[[usize; 4]]) {
    for query in [
        "select sender, receiver, count, bytes from messages where kind = 'p2p' order by 1",
        "select sender, receiver, count(*) as count, sum(bytes) as bytes from transfers \
         where received_s >= sent_s group by 1, 2 order by 1",
    ] {
        let pairs = kymo(scratch, &["sql", query]);
        let found =
            pairs.rows.iter().map(|row| ["sender", "receiver", "count", "bytes"].map(|it| row.number(it) as usize));
        assert_eq!(Vec::from_iter(found), expected, "{query}\n{pairs}");
    }
}

#[test]
fn sixty_four_ranks_on_few_cores_make_one_experiment_with_every_message() {
    let (scratch, mpi) = (Scratch::new(), Mpi::OpenMpi);
    let program = scratch.compile(mpi.c_compiler(), "imbalance.c", &["-O2", "-g"]);
    let run = mpi.mpirun(&scratch, 64).args([KYMO, "run", &program, "sleep", "3"]).args(["1"; 64]).succeed();
    assert_eq!(run.stderr.matches("64 ranks ×").count(), 1, "{run}");
    assert!(!scratch.join("imbalance.2.kymo").exists());

    let processes = kymo(&scratch, &["sql", "select * from processes where exit_code = 0 order by rank"]);
    assert!(processes.rows.iter().map(|row| row.number("rank") as u32).eq(0..64), "{processes}");
    let calls = scratch.profile_at("imbalance.1.kymo").table("mpi");
    let counts = ["Init", "Send", "Recv", "Barrier"].map(|name| calls.with("call", format!("MPI_{name}")).sum("calls"));
    assert_eq!((counts, calls.sum("unmatched_s")), ([64.0, 189.0, 189.0, 256.0], 0.0), "{calls}");
    assert_messages_are_counted_and_matched(&scratch, &Vec::from_iter((0..63).map(|rank| [rank, rank + 1, 3, 12])));
}

/// `gated_ring` on three hosts that share only files and a network. The test is on none of them.
struct Ring<'a> {
    scratch: &'a Scratch,
    job: Job,
    _network: Namespaces,
}

impl<'a> Ring<'a> {
    fn start(scratch: &'a Scratch, phases: &str) -> Self {
        let program = scratch.compile(Mpi::OpenMpi.c_compiler(), "mpi/gated_ring.c", &["-O2", "-g"]);
        // Open MPI splits the path of its remote shell at spaces and colons.
        for script in ["network.sh", "remote_shell.sh"] {
            scratch.command_line(&["install", &program_source(&format!("mpi/{script}")), "."]).succeed();
        }
        let network = Namespaces::new(scratch, &["--net", "--mount"], "./network.sh 3");
        let mpirun = "mpirun.openmpi --allow-run-as-root --bind-to none --host 10.0.0.1:2,10.0.0.2:2,10.0.0.3:2 \
                      --mca plm_rsh_no_tree_spawn 1 --mca pml ob1 --mca btl self,vader,tcp --mca mpi_yield_when_idle 1";
        let mut command = network.command(scratch, mpirun);
        command.env("TMPDIR", scratch.path()).args(["--mca", "plm_rsh_agent"]).arg(scratch.join("remote_shell.sh"));
        let job = command.args([KYMO, "run", "-o", EXPERIMENT, &program, phases]).start();
        Self { scratch, job, _network: network }
    }

    fn open_gate(&self, phase: u32, rank: usize) {
        fs::write(self.scratch.join(format!("go.{phase}.{rank}")), "").unwrap();
    }

    fn pass(&self, phase: u32) {
        (0..RANKS).for_each(|rank| self.open_gate(phase, rank));
        let passed = format!("passed {phase}");
        self.job.wait_for_output(&passed);
        wait_until("every rank has passed", || self.job.stdout().matches(&passed).count() == RANKS);
    }

    #[track_caller]
    fn steer(&self, action: &str, state: &str) -> Table {
        let words: Vec<_> = ["ctl"].into_iter().chain(action.split(' ')).chain(["--wait", "120s"]).collect();
        let answers = kymo(self.scratch, &words).with("acknowledged", true).with("state", state);
        assert_eq!(answers.texts("host"), HOSTS, "{action}: {answers}");
        answers
    }
}

#[test]
fn a_job_on_three_hosts_is_steered_from_a_fourth_and_its_messages_match() {
    let scratch = Scratch::new();
    let ring = Ring::start(&scratch, "4");
    ring.pass(0);
    ring.steer("pause", "paused");
    ring.pass(1);
    ring.steer("resume", "recording");
    ring.steer("mark halfway", "recording");
    let answers = ring.steer("set --rate 1000 --period 50ms", "recording");
    assert_eq!(answers.with("rate_hz", 1000).with("period_us", 50_000).rows.len(), RANKS, "{answers}");

    ring.open_gate(2, 2);
    let mut stacks = String::new();
    wait_until("a rank is in MPI", || {
        stacks = scratch.kymo().arg("stacks").succeed().stdout;
        stacks.contains("waits for")
    });
    let awaited = stacks.lines().find(|line| line.contains("rank 2: waits for"));
    assert!(awaited.is_some_and(|line| line.contains("rank 1 to send")) && !stacks.contains("Deadlock"), "{stacks}");
    ring.pass(2);
    ring.steer("stop", "stopped");
    ring.pass(3);
    let run = ring.job.finish();
    assert!(run.status.success() && run.stderr.matches("6 ranks ×").count() == 1, "{run}");

    let profile = scratch.profile();
    assert_eq!(kymo(&scratch, &["sql", "select host from processes order by rank"]).texts("host"), HOSTS);
    assert_eq!(profile.labels("user"), ["halfway"; RANKS]);
    assert_eq!(profile.labels("control").len(), 4 * RANKS, "{}", profile.table("marks"));
    let phases_0_and_2 = |rank| [rank, (rank + 1) % RANKS, 20, 10 * (100 + 300)];
    assert_messages_are_counted_and_matched(&scratch, &Vec::from_iter((0..RANKS).map(phases_0_and_2)));
    let waits = profile.table("waits").with("rank", 2).with("kind", "late_sender");
    assert!(waits.sum("wait_s") > 0.0, "{waits}");
}
