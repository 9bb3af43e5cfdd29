//! Jobs under a real Slurm, which `scripts/with-slurm` starts for each test.

use std::fs;

use crate::support::{Finished, KYMO, Run, Scratch, repository};

/// In the script, `kymo` is the one under test.
fn with_slurm(scratch: &Scratch, script: &str) -> Finished {
    let directory = std::path::Path::new(KYMO).parent().unwrap().display();
    let mut command = scratch.command(repository().join("scripts/with-slurm").to_str().unwrap());
    command.env("PATH", format!("{directory}:{}", std::env::var("PATH").unwrap())).env("SHELL", "/bin/bash");
    command.args(["bash", "-ec", script]).succeed()
}

fn experiments(scratch: &Scratch) -> Vec<String> {
    let names = fs::read_dir(scratch.path()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(".kymo")).collect()
}

fn ranks(scratch: &Scratch, experiment: &str) -> Vec<Option<u64>> {
    let processes = scratch.profile_at(experiment).table("processes");
    let mut ranks: Vec<_> = processes.rows.iter().map(|row| row.value("rank").as_u64()).collect();
    ranks.sort_unstable();
    ranks
}

#[test]
fn a_job_of_two_programs_gives_one_experiment_that_names_its_straggler() {
    let scratch = Scratch::new();
    for name in ["ocean", "ice"] {
        // Debian's Slurm and Open MPI share their PMIx.
        scratch.compile_as(name, "mpicc.openmpi", "imbalance.c", &["-O2", "-g"]);
    }
    let work = "burn 8 2 2 80";
    fs::write(scratch.join("programs"), format!("0-1 {KYMO} run ./ocean {work}\n2 {KYMO} run ./ice {work}\n")).unwrap();
    let settings = "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_mpi_yield_when_idle=1";
    let finished = with_slurm(&scratch, &format!("{settings} srun -n3 --mpi=pmix --multi-prog programs"));

    let [only] = &experiments(&scratch)[..] else { panic!("{:?}: {finished}", experiments(&scratch)) };
    assert_eq!(ranks(&scratch, only), [0, 1, 2].map(Some));
    assert_eq!(finished.stderr.matches("Next:").count(), 1, "{finished}");
    let stragglers = scratch.profile_at(only).table("findings").with("kind", "straggler");
    assert_eq!(["ranks", "function"].map(|column| stragglers.only().text(column)), ["2", "solve"], "{stragglers}");
}

#[test]
fn each_step_and_each_element_of_an_array_is_a_job() {
    let scratch = Scratch::new();
    let steps = "srun kymo run -q true; srun --mpi=pmi2 kymo run -q true; kymo run -q echo";
    let wait = "while squeue --noheader | grep -q .; do sleep 0.1; done";
    with_slurm(&scratch, &format!("sbatch --array=0-1 -n2 --wrap '{steps}'; {wait}"));
    assert_eq!(experiments(&scratch).len(), 6, "{:?}", experiments(&scratch));
    for name in experiments(&scratch) {
        assert_eq!(ranks(&scratch, &name), if name.starts_with("true") { vec![Some(0), Some(1)] } else { vec![None] });
    }
}

#[test]
fn what_is_typed_into_the_shell_of_a_step_is_no_rank() {
    let scratch = Scratch::new();
    let typed = "kymo run -q -o serial true; kymo analyze serial >/dev/null; echo analyze gave $?; \
                 srun --overlap --mpi=none -n2 timeout 100 kymo run -q -o nested true </dev/null; exit\n";
    fs::write(scratch.join("typed"), typed).unwrap();
    // The input stays open, since its end would hang up the terminal.
    let terminal = "mkfifo keys; exec 3<>keys; cat typed >&3; script -qec";
    let script = format!(
        "{terminal} 'srun -n4 --mpi=pmix --pty bash --norc' /dev/null <keys
         script -qec 'srun -n2 --pty kymo run -q -o direct true' /dev/null <keys"
    );
    let finished = with_slurm(&scratch, &script);
    assert!(finished.stdout.contains("analyze gave 0"), "{finished}");
    assert_eq!(ranks(&scratch, "serial"), [None]);
    assert_eq!(scratch.profile_at("serial").table("processes").warnings, "");
    assert_eq!([ranks(&scratch, "nested"), ranks(&scratch, "direct")], [[Some(0), Some(1)]; 2]);
}

/// Slurm looks at time limits every 30 seconds. The tasks of an `srun` get two SIGTERMs then, with or without kymo.
#[test]
fn the_time_limit_reaches_the_program_once_and_its_recording_opens() {
    let scratch = Scratch::new();
    scratch.compile("gcc", "signal_log.c", &[]);
    let script = "job=$(sbatch --parsable -t 5 -o log --wrap 'exec kymo run -q -o exp ./signal_log')
                  until grep -qs ready log; do sleep 0.1; done
                  scontrol update job=$job EndTime=now+1
                  while squeue --noheader | grep -q .; do sleep 0.5; done
                  cat log";
    let log = with_slurm(&scratch, script).stdout;
    assert!(log.contains("DUE TO TIME LIMIT"), "{log}");
    assert_eq!(log.matches("got 15").count(), 1, "{log}");
    assert_eq!(scratch.profile().table("processes").only().text("command"), "./signal_log");
}
