//! What it costs to export a long trace of calls, and to query it.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::bench::Bench;
use crate::figure::Figure;
use crate::statistics::interleave;

const FORMATS: [&str; 3] = ["perfetto", "otf2", "parquet"];
const QUERY: &str = "select 'calls ' || sum(calls) from spans where name = 'fibonacci' and duration_s >= 0";

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let flags = ["-pthread", "-finstrument-functions", "-fno-optimize-sibling-calls"];
    let program = bench.compile("gcc", "fibonacci", &flags)?;
    let recorded = bench.run(&bench.under_kymo(&["--budget", "off"], &[&program, bench.size("32", "22"), "1"]))?;
    let calls = recorded.printed("calls")?;
    let mut figures = Vec::new();
    for format in FORMATS {
        let export = || {
            let run = bench.analyse(&recorded, "export", &["--to", format, "-o", "out"])?;
            Ok([run.cpu_s * 1e9 / calls, bytes(&run.path("out"))? as f64 / calls, run.peak_bytes / 1e6])
        };
        let [[time, size, memory]] = interleave(bench.rounds(7), [&export])?;
        figures.push(Figure::median(format!("a span, {format}"), &time, " ns"));
        figures.push(Figure::median(format!("a span on disk, {format}"), &size, " B"));
        figures.push(Figure::median(format!("peak memory, {format}"), &memory, " MB"));
    }
    let query = || {
        let run = bench.analyse(&recorded, "sql", &[QUERY])?;
        ensure!(run.printed("calls")? == calls, "the spans do not add up to the calls");
        Ok([run.cpu_s * 1e9 / calls, run.peak_bytes / 1e6])
    };
    let [[time, memory]] = interleave(bench.rounds(7), [&query])?;
    figures.extend([Figure::median("a span, SQL", &time, " ns"), Figure::median("peak memory, SQL", &memory, " MB")]);
    Ok(figures)
}

fn bytes(path: &Path) -> Result<u64> {
    if path.is_dir() {
        path.read_dir()?.map(|entry| bytes(&entry?.path())).sum()
    } else {
        Ok(fs::metadata(path)?.len())
    }
}
