//! Blame and the critical path follow a wait to the thread that caused it, and into the kernel or a sleep.

use serde_json::{Value, json};

use super::{FLAGS, line_of};
use crate::support::{EXPERIMENT, KYMO, Mpi, Run, Scratch, Table};

const SOURCE: &str = "time/late_threads.c";
/// What the late work takes in all.
const LATE_S: f64 = 0.6;

struct Case {
    scenario: &'static str,
    function: &'static str,
    omp_thread: Value,
    /// The column that has the time too, less any prefix.
    part: Option<&'static str>,
}

fn cases() -> [Case; 7] {
    let case = |scenario, function, omp_thread, part| Case { scenario, function, omp_thread, part };
    [
        case("team", "late_work", json!(2), None),
        case("sleepy_team", "late_sleep", json!(1), Some("blocked_s")),
        case("locked", "late_work", Value::Null, None),
        case("joined", "late_work", Value::Null, None),
        case("joined_sleeper", "late_sleep", Value::Null, Some("blocked_s")),
        case("late_sleep", "late_sleep", Value::Null, Some("blocked_s")),
        case("late_reads", "late_reads", Value::Null, Some("system_s")),
    ]
}

impl Case {
    /// `prefix` begins the names of the columns that describe the cause.
    #[track_caller]
    fn assert_is_blamed(&self, table: &Table, prefix: &str, time: &str) {
        let column = |name: &str| format!("{prefix}{name}");
        let rows = table.with(&column("function"), self.function).with(&column("omp_thread"), self.omp_thread.clone());
        let is_own = self.scenario == self.function;
        let rows = rows.filter(|row| (row.number(&column("thread")) == 0.0) == is_own);
        assert!(rows.sum(time) > 0.8 * LATE_S && rows.sum(time) < 1.2 * LATE_S, "{}: {table}", self.scenario);
        assert!(rows.texts(&column("site")).iter().all(|site| site.contains("(late_threads.c:")), "{rows}");
        assert!(self.part.is_none_or(|part| rows.sum(&column(part)) > 0.8 * rows.sum(time)), "{rows}");
    }
}

#[test]
fn timed_a_ranks_wait_is_blamed_on_the_thread_and_line_that_caused_it() {
    let (scratch, mpi) = (Scratch::new(), Mpi::OpenMpi);
    let program = scratch.compile(mpi.c_compiler(), SOURCE, &[FLAGS, &["-DWITH_MPI"]].concat());
    for case in cases() {
        let run = [KYMO, "run", "-q", "--force", "-o", EXPERIMENT, &program, case.scenario];
        mpi.mpirun(&scratch, 2).env("OMP_WAIT_POLICY", "passive").args(run).succeed();
        let profile = scratch.profile();
        case.assert_is_blamed(&profile.table("waits").with("rank", 1).with("cause_rank", 0), "cause_", "wait_s");
        case.assert_is_blamed(&profile.table_with("critical_path", &["--by", "thread"]).with("rank", 0), "", "time_s");
        let stragglers = profile.table("findings").with("kind", "straggler");
        assert_eq!(stragglers.only().text("function"), case.function);
        if case.scenario == "team" {
            assert_eq!(stragglers.only().number("line") as usize, line_of(SOURCE, "void late_work"));
            assert!(stragglers.only().text("text").contains("on OpenMP thread 2"), "{stragglers}");
        }
    }
}

#[test]
fn timed_a_program_without_mpi_has_a_critical_path_through_its_threads() {
    for (compiler, cases) in [("gcc", &cases()[..]), ("clang", &cases()[..2])] {
        let scratch = Scratch::new();
        let program = scratch.compile(compiler, SOURCE, FLAGS);
        for case in cases {
            // Three threads that spin on two cores would really keep the late one from its work.
            let policy = if case.scenario == "team" { "OMP_WAIT_POLICY=passive" } else { "OMP_WAIT_POLICY=active" };
            let run = ["env", policy, KYMO, "run", "-q", "--force", "-o", EXPERIMENT, &program, case.scenario];
            scratch.command_line(&run).succeed();
            let profile = scratch.profile();
            let path = profile.table_with("critical_path", &["--by", "thread"]);
            case.assert_is_blamed(&path, "", "time_s");
            assert!((path.sum("time_s") - profile.table("processes").sum("wall_s")).abs() < 0.01, "{path}");
        }
    }
}

#[test]
fn openmps_threads_go_by_its_numbers_and_keep_kymos() {
    for compiler in ["gcc", "clang"] {
        let scratch = Scratch::new();
        let profile = scratch.record(&[], &[&scratch.compile(compiler, SOURCE, FLAGS), "team"]);
        let threads = profile.table_with("processes", &["--by", "thread"]);
        let numbers = [0, 1, 2, 3].map(|thread| threads.with("thread", thread).only().value("omp_thread").clone());
        assert_eq!(numbers, [json!(0), Value::Null, json!(1), json!(2)], "{threads}");
        let trees = profile.report(&["--tree", "--by", "thread"]).stdout;
        assert!(
            trees.split_once("), OpenMP thread 2:\n").is_some_and(|(_, tree)| tree.contains("late_work")),
            "{trees}"
        );
        let query = "select distinct thread, omp_thread from samples where function = 'late_work'";
        let sampled = scratch.kymo().args(["sql", EXPERIMENT, "--format", "csv", query]).succeed();
        assert_eq!(Vec::from_iter(sampled.stdout.lines()), ["thread,omp_thread", "3,2"]);
    }
}
