//! Function hooks on recursive Fibonacci, whose calls do next to nothing else.

use anyhow::{Result, ensure};

use crate::bench::{Bench, rows_with, text};
use crate::experiment;
use crate::figure::Figure;
use crate::run::Run;
use crate::statistics::interleave;

pub const FLAGS: [&str; 3] = ["-pthread", "-finstrument-functions", "-fno-optimize-sibling-calls"];
pub const UNTHROTTLED: &[&str] = &["--budget", "off"];
/// For a variant that writes nothing.
const NOT_MEASURED: f64 = f64::NAN;

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let program = bench.compile("gcc", "fibonacci", &FLAGS)?;
    let hooks = |name| bench.compile("gcc", name, &["-shared", "-fPIC"]).map(|path| format!("LD_PRELOAD={path}"));
    let (empty_hooks, floor_hooks) = (hooks("empty_hooks")?, hooks("floor_hooks")?);
    let [one_thread, two_threads] = ["1", "2"].map(|threads| [program.as_str(), bench.size("34", "27"), threads]);

    let [empty, floor, uftrace, kymo, threaded, budgeted] = interleave(
        bench.rounds(9),
        [
            &|| with_hooks(bench, &empty_hooks, &one_thread),
            &|| with_hooks(bench, &floor_hooks, &one_thread),
            &|| with_uftrace(bench, &one_thread),
            &|| with_kymo(bench, UNTHROTTLED, &one_thread),
            &|| with_kymo(bench, UNTHROTTLED, &two_threads),
            &|| with_kymo(bench, &[], &one_thread),
        ],
    )?;
    let [empty_ns, empty_wall_s, ..] = empty;
    let [floor_ns, ..] = floor;
    let [uftrace_ns, _, uftrace_bytes, uftrace_report_s, _] = uftrace;
    let [kymo_ns, _, kymo_bytes, report_s, report_bytes] = kymo;
    let [threaded_ns, ..] = threaded;
    let [_, budgeted_wall_s, ..] = budgeted;
    Ok(vec![
        Figure::median("a call, empty hooks", &empty_ns, " ns"),
        Figure::median("a call, the floor", &floor_ns, " ns"),
        Figure::median("a call, uftrace", &uftrace_ns, " ns"),
        Figure::median("a call, kymo", &kymo_ns, " ns"),
        Figure::median("kymo over the floor", &kymo_ns.over(&floor_ns), "×").at_most(1.15),
        Figure::median("kymo over uftrace", &kymo_ns.over(&uftrace_ns), "×").at_most(0.25),
        Figure::median("a call, two threads over one", &threaded_ns.over(&kymo_ns), "×").at_most(1.1),
        Figure::median("default budget over empty hooks", &budgeted_wall_s.over(&empty_wall_s), "×").at_most(2.0),
        Figure::median("a call on disk, uftrace", &uftrace_bytes, " B"),
        Figure::median("a call on disk, kymo", &kymo_bytes, " B").at_most(4.0),
        Figure::median("first report, uftrace", &uftrace_report_s, " s"),
        Figure::median("first report, kymo", &report_s, " s"),
        Figure::median("first report, uftrace over kymo", &uftrace_report_s.over(&report_s), "×").at_least(15.0),
        Figure::median("first report, kymo's peak memory", &report_bytes.map(|it| it / 1e6), " MB").at_most(100.0),
    ])
}

/// CPU nanoseconds a call, wall seconds, bytes a call, and the first report's wall seconds and peak bytes.
type Measures = [f64; 5];

fn measures(run: &Run, bytes: f64, report: Option<&Run>) -> Result<Measures> {
    let calls = run.printed("calls")?;
    let (report_s, report_bytes) = report.map_or((NOT_MEASURED, NOT_MEASURED), |it| (it.wall_s, it.peak_bytes));
    Ok([run.cpu_s * 1e9 / calls, run.wall_s, bytes / calls, report_s, report_bytes])
}

fn with_hooks(bench: &Bench, preload: &str, program: &[&str]) -> Result<Measures> {
    measures(&bench.run(&[&["env", preload], program].concat())?, NOT_MEASURED, None)
}

fn with_uftrace(bench: &Bench, program: &[&str]) -> Result<Measures> {
    let run = bench.run(&[&["uftrace", "record", "--no-libcall", "--no-event", "-d", "trace"], program].concat())?;
    let trace = run.path("trace");
    let report = bench.run(&["uftrace", "report", "--no-pager", "-d", &text(&trace)?])?;
    let bytes: Result<u64> = trace.read_dir()?.map(|file| Ok(file?.metadata()?.len())).sum();
    measures(&run, bytes? as f64, Some(&report))
}

fn with_kymo(bench: &Bench, options: &[&str], program: &[&str]) -> Result<Measures> {
    let run = bench.run(&bench.under_kymo(options, program))?;
    let report = bench.report(&run, "regions")?;
    let (rows, calls) = (rows_with(&report, "name", "fibonacci")?, run.printed("calls")?);
    let counted: f64 = rows.iter().filter_map(|row| row["calls"].as_f64()).sum();
    ensure!(counted == calls, "kymo counted {counted} of {calls} calls");
    ensure!(options != UNTHROTTLED || rows.iter().all(|row| row["throttled"] == false), "calls were only counted");
    measures(&run, experiment::stream_bytes(&run)?, Some(&report))
}
