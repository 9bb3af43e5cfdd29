//! One job is one experiment: whatever its programs, its directories, its worlds and its launcher.

use std::fs;
use std::process::Command;

use crate::support::{EXPERIMENT, Finished, KYMO, Mpi, Namespaces, Row, Run, Scratch, Table};

/// Anywhere in the scratch directory.
fn experiments(scratch: &Scratch) -> Vec<String> {
    let found = scratch.command_line(&["find", "-name", "manifest.json", "-printf", "%h\n"]).succeed().stdout;
    let mut names: Vec<_> = found.lines().map(|name| name.trim_start_matches("./").to_owned()).collect();
    names.sort();
    names
}

/// The distinct values of integer columns, such as `0 1`, in order.
fn distinct(table: &Table, columns: &[&str]) -> Vec<String> {
    let words = |row: &Row| Vec::from_iter(columns.iter().map(|name| row.value(name).to_string()));
    Vec::from_iter(std::collections::BTreeSet::from_iter(table.rows.iter().map(|row| words(row).join(" "))))
}

fn commands(scratch: &Scratch) -> Vec<String> {
    let mut commands: Vec<_> =
        scratch.profile().table("processes").texts("command").into_iter().map(str::to_owned).collect();
    commands.sort();
    commands
}

#[test]
fn two_programs_in_two_directories_give_one_experiment() {
    for (mpi, options) in Mpi::ALL.into_iter().flat_map(|mpi| [(mpi, &[][..]), (mpi, &["-o", EXPERIMENT])]) {
        let scratch = Scratch::new();
        let mut command = mpi.mpirun(&scratch, 1);
        for (directory, program, next) in [("ocean", "true", &[":", "-np", "2"][..]), ("ice", "echo", &[])] {
            fs::create_dir(scratch.join(directory)).unwrap();
            command.arg("-wdir").arg(scratch.join(directory)).args([KYMO, "run"]).args(options).arg(program).args(next);
        }
        let finished = command.succeed();
        let [only] = &experiments(&scratch)[..] else { panic!("{:?}: {finished}", experiments(&scratch)) };
        let processes = scratch.profile_at(only).table("processes");
        assert_eq!(distinct(&processes, &["job", "rank"]), ["0 0", "0 1", "0 2"]);
        assert_eq!(finished.stderr.matches("Next:").count(), 1, "{finished}");
    }
}

#[test]
fn two_programs_on_hosts_with_a_cache_each_give_one_experiment_a_round() {
    let scratch = Scratch::new();
    let script = |name| format!("export KYMO_CACHE=$PWD/{name}-cache; $0 run -q {name} && $0 run -q {name}");
    let mut command = Mpi::OpenMpi.mpirun(&scratch, 1);
    command.args(["sh", "-c", &script("true"), KYMO, ":", "-np", "1", "sh", "-c", &script("echo"), KYMO]).succeed();
    assert_eq!(experiments(&scratch).len(), 2, "{:?}", experiments(&scratch));
    for name in experiments(&scratch) {
        assert_eq!(distinct(&scratch.profile_at(name).table("processes"), &["rank"]), ["0", "1"]);
    }
    assert_eq!(scratch.command_line(&["find", "-name", ".kymo-*"]).succeed().stdout, "");
}

#[test]
fn hydras_ranks_are_known_by_its_port_too() {
    let scratch = Scratch::new();
    let mut words = Mpi::Mpich.launcher(3);
    words.insert(1, "-pmi-port".into());
    for _ in 0..2 {
        scratch.command(&words[0]).args(&words[1..]).args([KYMO, "run", "-o", EXPERIMENT, "--force", "true"]).succeed();
        let processes = scratch.profile().table("processes");
        assert_eq!((processes.rows.len(), distinct(&processes, &["rank"]).join(" ")), (3, "0 1 2".into()));
    }
}

/// Hydra on one port, as behind a firewall, in a network of its own. Each rank runs `script`, in which `$0` is kymo.
fn hydra_on_a_fixed_port(scratch: &Scratch, hosts: &str, script: &str) {
    let network = Namespaces::new(scratch, &["--net"], "ip link set lo up");
    let hydra =
        format!("env MPIR_CVAR_CH3_PORT_RANGE=50000:50000 mpirun.mpich -launcher fork -hosts {hosts} -iface lo");
    network.command(scratch, &hydra).args(["-np", "2", "sh", "-c", script, KYMO]).succeed();
}

#[test]
fn a_job_never_records_where_an_earlier_one_with_its_port_did() {
    for (options, name) in [("", "true.1.kymo"), ("-o exp --force", EXPERIMENT)] {
        let scratch = Scratch::new();
        let run_in = |directory: &str| {
            let script = format!("mkdir -p {directory}; cd {directory}; $0 run -q {options} true");
            hydra_on_a_fixed_port(&scratch, "127.0.0.1,127.0.0.2", &script);
        };
        run_in("first");
        fs::rename(scratch.join("first").join(name), scratch.join("saved")).unwrap();
        ["second", "first"].into_iter().for_each(run_in);
        assert_eq!(experiments(&scratch), [format!("first/{name}"), "saved".into(), format!("second/{name}")]);
        for name in experiments(&scratch) {
            assert_eq!(distinct(&scratch.profile_at(name).table("processes"), &["rank"]), ["0", "1"]);
        }
    }
}

#[test]
fn jobs_with_one_port_on_one_host_never_fill_each_others_gaps() {
    let scratch = Scratch::new();
    for rank in 0..2 {
        hydra_on_a_fixed_port(&scratch, "127.0.0.1", &format!("[ $PMI_RANK != {rank} ] || $0 run -q true; exit"));
    }
    assert_eq!(experiments(&scratch), ["true.1.kymo", "true.2.kymo"]);
}

#[test]
fn a_script_that_moves_each_experiment_away_gets_the_next_where_it_asks() {
    let scratch = Scratch::new();
    let script = "for name in a b; do mkdir $name; (cd $name; $0 run -q -o exp true; mv exp kept) || exit; done";
    Mpi::OpenMpi.mpirun(&scratch, 1).args(["sh", "-c", script, KYMO]).succeed();
    assert_eq!(experiments(&scratch), ["a/kept", "b/kept"]);
}

/// `kymo run ARGUMENTS` with variables that are written `A=1 B=2`.
fn run_with(scratch: &Scratch, variables: &str, arguments: &[&str]) -> Command {
    let mut command = scratch.kymo();
    command.envs(variables.split(' ').filter_map(|entry| entry.split_once('='))).arg("run").args(arguments);
    command
}

#[test]
fn pals_flux_and_torchrun_are_known_by_their_variables() {
    let in_step = "SLURM_JOB_ID=3 SLURM_STEP_ID=0 SLURM_PROCID=0 SLURM_NTASKS=1";
    for (job, rank) in [
        ("PALS_APID".to_owned(), "PALS_RANKID"),
        ("FLUX_JOB_SIZE=2 FLUX_JOB_ID".to_owned(), "FLUX_TASK_RANK"),
        (format!("{in_step} WORLD_SIZE=2 TORCHELASTIC_RUN_ID"), "RANK"),
    ] {
        let scratch = Scratch::new();
        for (id, number, program) in [("a", 0, "true"), ("b", 1, "true"), ("a", 1, "echo")] {
            run_with(&scratch, &format!("{job}={id} {rank}={number}"), &["-q", program]).succeed();
        }
        assert_eq!(experiments(&scratch), ["true.1.kymo", "true.2.kymo"], "{job}");
        assert_eq!(distinct(&scratch.profile_at("true.1.kymo").table("processes"), &["rank"]), ["0", "1"]);
    }
}

#[test]
fn workers_that_torchrun_restarts_are_another_job_of_the_experiment() {
    let scratch = Scratch::new();
    for restarts in 0..2 {
        let variables = format!("TORCHELASTIC_RUN_ID=a RANK=0 WORLD_SIZE=1 TORCHELASTIC_RESTART_COUNT={restarts}");
        run_with(&scratch, &variables, &["-q", "-o", EXPERIMENT, "true"]).succeed();
    }
    assert_eq!(distinct(&scratch.profile().table("processes"), &["job", "rank"]), ["0 0", "1 0"]);
}

#[test]
fn a_job_without_a_size_ends_without_a_look_at_every_rank() {
    let scratch = Scratch::new();
    let rank = |rank: u32| format!("PALS_APID=a PALS_RANKID={rank}");
    run_with(&scratch, &rank(2999), &["-o", EXPERIMENT, "true"]).succeed();
    let run = kymo_format::read::Experiment::open(&scratch.join(EXPERIMENT)).unwrap().run_directory;
    for rank in 1..2999 {
        fs::create_dir(run.join(format!("launch-{rank}"))).unwrap();
        fs::write(run.join(format!("launch-{rank}/end")), "").unwrap();
    }
    let mut traced = scratch.kymo_run_under(&["strace", "-f", "-o", "calls", "-e", "trace=%file"], &[], &["true"]);
    let finished = traced.env("PALS_APID", "a").env("PALS_RANKID", "0").succeed();
    assert!(finished.stderr.contains("kymo analyze"), "{finished}");
    let calls = fs::read_to_string(scratch.join("calls")).unwrap();
    assert!(calls.matches("launch-").count() < 100, "{calls}");
}

#[test]
fn running_ranks_of_an_unknown_launcher_share_the_experiment() {
    let in_one_task = "SLURM_JOB_ID=3 SLURM_STEP_ID=0 SLURM_PROCID=0 SLURM_NTASKS=1";
    let wait_for_all = "touch here-$$; until set -- here-*; [ $# = 4 ]; do sleep 0.05; done";
    for (variables, force) in [("", &[][..]), ("", &["--force"]), (in_one_task, &["--force"])] {
        let scratch = Scratch::new();
        if !force.is_empty() {
            scratch.record(&[], &["echo", "old"]);
        }
        let arguments = [&["-q", "--no-follow", "-o", EXPERIMENT], force, &["sh", "-c", wait_for_all]].concat();
        let ranks = [(); 4].map(|()| run_with(&scratch, variables, &arguments).start());
        ranks.map(|rank| rank.finish()).iter().for_each(|rank| assert!(rank.status.success(), "{rank}"));
        assert_eq!(commands(&scratch), vec![format!("sh -c {wait_for_all}"); 4]);
    }
}

#[test]
fn a_rank_of_an_unknown_launcher_spares_a_sibling_that_has_finished() {
    let scratch = Scratch::new();
    for job in ["first", "second"] {
        for rank in ["1", "0"] {
            let arguments = ["-q", "-o", EXPERIMENT, "--force", "echo", job, rank];
            run_with(&scratch, &format!("JSM_NAMESPACE_RANK={rank}"), &arguments).succeed();
        }
        assert_eq!(commands(&scratch), [format!("echo {job} 0"), format!("echo {job} 1")]);
    }

    // No variable tells these apart, but they were forked together.
    let run = "$0 run -q -o exp --force";
    let script =
        format!("({run} sleep 0.1; touch over) & (until [ -e over ]; do sleep 0.05; done; {run} echo late; :)");
    let scratch = Scratch::new();
    scratch.command_line(&["sh", "-c", &script, KYMO]).succeed();
    assert_eq!(commands(&scratch), ["echo late", "sleep 0.1"]);
}

#[test]
fn a_rank_of_an_unknown_launcher_spares_a_sibling_on_another_host() {
    let scratch = Scratch::new();
    let hosts = ["one", "two"].map(|name| Namespaces::host(&scratch, name));
    for (host, word) in hosts.iter().zip(["a", "b"]) {
        host.command(&scratch, &format!("kymo run -q -o exp --force echo {word}")).succeed();
    }
    assert_eq!(commands(&scratch), ["echo a", "echo b"]);
}

#[test]
fn successive_worlds_are_never_summed() {
    let (scratch, mpi) = (Scratch::new(), Mpi::Mpich);
    let program = scratch.compile(mpi.c_compiler(), "imbalance.c", &["-O2", "-g"]);
    let launcher = mpi.launcher(2).join(" ");
    let script = format!("{launcher} {program} sleep 2 1 1 && {launcher} {program} sleep 3 1 300 && {launcher} true");
    let profile = scratch.record(&[], &["sh", "-c", &script]);

    let all = ["0 0", "0 1", "1 0", "1 1", "2 0", "2 1", "null null"];
    assert_eq!(distinct(&profile.table("processes"), &["job", "rank"]), all);
    let sends = profile.table_with("mpi", &["--by", "rank"]).with("call", "MPI_Send");
    assert_eq!(distinct(&sends, &["job", "rank", "calls"]), ["0 0 2", "1 0 3"]);
    let messages = profile.table("messages").with("kind", "p2p");
    assert_eq!(distinct(&messages, &["job", "sender", "receiver", "count"]), ["0 0 1 2", "1 0 1 3"]);
    assert!(profile.table("waits").with("job", 1).with("rank", 0).sum("wait_s") > 0.8);
    let sql = |query| scratch.kymo().args(["sql", EXPERIMENT, "--format", "csv", query]).succeed().stdout;
    assert!(sql("select job, count(*) from transfers group by job").lines().skip(1).eq(["0,2", "1,3"]));
    assert!(sql("select count(job) from heap").lines().skip(1).eq(["0"]));

    let stragglers = profile.table("findings").with("kind", "straggler");
    assert_eq!(stragglers.containing("text", "Rank 1 of job 1 is the straggler").rows.len(), 1, "{stragglers}");
    let summary = profile.report(&[]).stdout;
    for words in ["6 ranks in 3 jobs", "job 0: 0→1  2,", "job 1: 0→1  3,"] {
        assert!(summary.contains(words), "{summary}");
    }
}

/// Runs a manager alone and under kymo, which must print the same. Debian's MPICH cannot spawn, and says so.
fn spawn(scratch: &Scratch, mpi: Mpi, manager: &[&str]) -> Finished {
    let run = |prefix: &[&str]| {
        // Open MPI connects two worlds only by TCP.
        let with_tcp = |word: String| word.replace("self,vader", "self,vader,tcp").replace("self,sm", "self,sm,tcp");
        let words = mpi.launcher(1).into_iter().map(|word| match mpi {
            Mpi::OpenMpi => with_tcp(word),
            _ => word,
        });
        let words: Vec<_> = words.collect();
        let mut command = scratch.command(&words[0]);
        command.env("TMPDIR", scratch.path()).env("OMPI_MCA_btl_tcp_if_include", "lo");
        command.env("PATH", format!("{}:{}", scratch.join("bin").display(), std::env::var("PATH").unwrap()));
        command.args(&words[1..]).args(prefix).args(manager).succeed()
    };
    let recorded = run(&[KYMO, "run", "-o", EXPERIMENT, "--force"]);
    recorded.assert_ends_as(&run(&[]));
    recorded
}

#[test]
fn spawned_workers_are_found_and_started_as_without_kymo_and_recorded() {
    for mpi in Mpi::ALL {
        let scratch = Scratch::new();
        let manager = scratch.compile(mpi.c_compiler(), "mpi/spawner.c", &["-g"]);
        let copy = "mkdir bin far; cp spawner bin/listed; cp spawner far/hidden";
        scratch.command_line(&["sh", "-c", copy]).succeed();
        let far = scratch.join("far").display().to_string();
        let (one, two) = (&["0 0", "1 0", "1 1"][..], &["0 0", "1 0", "1 1", "2 0", "2 1"][..]);
        // Only Open MPI looks in the workers' directory, and only Hydra heeds `path`.
        let own_search = if matches!(mpi, Mpi::OpenMpi) { "wdir" } else { "path" };
        for (arguments, ranks) in [
            (&["./spawner", "+", "listed"][..], one),
            (&["hidden", own_search, &far], one),
            (&["listed", "twice"], two),
        ] {
            if matches!(mpi, Mpi::Mpich) && spawn(&scratch, mpi, &[&manager, "listed"]).stdout.lines().count() == 1 {
                assert_eq!(scratch.profile().table("processes").rows.len(), 1);
                break;
            }
            let finished = spawn(&scratch, mpi, &[&[&*manager], arguments].concat());
            let processes = scratch.profile().table("processes");
            assert_eq!(distinct(&processes.with("exit_code", 0), &["job", "rank"]), ranks, "{finished}");
            assert_eq!(scratch.profile().table("messages").with("job", 1).with("kind", "p2p").sum("count"), 2.0);
            assert_eq!(finished.stderr.matches("Next:").count(), 1, "{finished}");
        }
    }
}

#[test]
fn a_missing_worker_is_open_mpis_own_error() {
    let (scratch, mpi) = (Scratch::new(), Mpi::OpenMpi);
    let manager = scratch.compile(mpi.c_compiler(), "mpi/spawner.c", &["-g"]);
    let run = |prefix: &[&str]| mpi.mpirun(&scratch, 1).args(prefix).args([&manager, "./absent"]).finish();
    let recorded = run(&[KYMO, "run", "-q"]);
    assert_eq!(recorded.status, run(&[]).status, "{recorded}");
    assert!(recorded.stderr.contains("Executable: ./absent"), "{recorded}");
}

#[test]
fn workers_spawned_from_fortran_are_recorded() {
    let (scratch, mpi) = (Scratch::new(), Mpi::OpenMpi);
    let manager = scratch.compile(&mpi.compiler("mpif90"), "mpi/spawner.f90", &["-g"]);
    assert_eq!(spawn(&scratch, mpi, &[&manager]).stdout, "work\nwork\n");
    assert_eq!(distinct(&scratch.profile().table("processes"), &["job", "rank"]), ["0 0", "1 0", "1 1"]);
}
