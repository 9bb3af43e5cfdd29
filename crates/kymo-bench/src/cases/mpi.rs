//! What recording every message adds to the shortest one.

use std::cell::RefCell;

use anyhow::{Result, ensure};

use crate::bench::{Bench, rows_with};
use crate::experiment;
use crate::figure::Figure;
use crate::statistics::{Series, interleave};

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let program = bench.compile("mpicc.openmpi", "ping_pong", &[])?;
    let program = [program.as_str(), bench.size("200", "10")];
    let bytes_a_call = RefCell::new(Vec::new());

    let latency = |words: &[&str]| Ok([bench.mpirun(words)?.printed("latency_ns")?]);
    let with_kymo = || {
        let run = bench.mpirun(&bench.under_kymo(&["--budget", "off"], &program))?;
        let (report, messages) = (bench.report(&run, "mpi")?, run.printed("messages")?);
        for call in ["MPI_Send", "MPI_Recv"] {
            let counted: f64 = rows_with(&report, "call", call)?.iter().filter_map(|row| row["calls"].as_f64()).sum();
            ensure!(counted == messages, "kymo counted {counted} of {messages} calls to {call}");
        }
        bytes_a_call.borrow_mut().push(experiment::stream_bytes(&run)? / (2.0 * messages));
        Ok([run.printed("latency_ns")?])
    };
    let with_eztrace = || latency(&[&["eztrace", "-t", "openmpi"][..], &program].concat());
    let [[bare], [eztrace], [kymo]] = interleave(bench.rounds(15), [&|| latency(&program), &with_eztrace, &with_kymo])?;

    let (eztrace, kymo) = (eztrace.minus(&bare), kymo.minus(&bare));
    ensure!(eztrace.median() > 0.0, "EZTrace added no latency: it traced nothing, or the machine is too busy");
    Ok(vec![
        Figure::median("one-way latency, bare", &bare, " ns"),
        Figure::median("added by EZTrace", &eztrace, " ns"),
        Figure::median("added by kymo", &kymo, " ns"),
        Figure::median("added, kymo over EZTrace", &kymo.map(|added| added / eztrace.median()), "×").at_most(0.15),
        Figure::median("a call on disk", &Series::from_iter(bytes_a_call.into_inner()), " B").at_most(12.0),
    ])
}
