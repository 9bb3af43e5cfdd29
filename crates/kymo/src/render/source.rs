//! A function's source, with the time on each line, how often it ran, and each loop's vector width.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::SystemTime;

use kymo_analysis::symbols::loops::Width;
use kymo_analysis::symbols::source_path;
use kymo_analysis::{Table, Value};

use super::columns::{Align, aligned, printable};

/// Lines shown on each side of one that has time.
const CONTEXT_LINES: u64 = 3;
const MOST_SOURCE_BYTES: u64 = 64 << 20;

/// Where a source directory has moved to.
#[derive(Clone, Debug)]
pub struct SourceMap {
    old: PathBuf,
    new: PathBuf,
}

impl FromStr for SourceMap {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (old, new) = text.split_once('=').ok_or("give two directories, as in /build/app=/home/me/app")?;
        Ok(Self { old: old.trim().into(), new: new.trim().into() })
    }
}

struct LineFigures {
    amounts: [String; 2],
    count: Option<u64>,
    /// Of the loop whose statement this is.
    width: Option<Width>,
}

/// `lines` has the columns `file`, `line`, those of its metric, `count` and `vector_bits`. `recorded` is when the run began.
pub fn source(
    out: &mut dyn Write,
    function: &str,
    lines: &Table,
    maps: &[SourceMap],
    recorded: Option<SystemTime>,
) -> io::Result<()> {
    let mut files: BTreeMap<&str, BTreeMap<u64, LineFigures>> = BTreeMap::new();
    let (mut unplaced, columns) = (0.0, &lines.columns()[2..4]);
    let (decimals, unit) = if columns[0].ends_with("_s") { (3, " s") } else { (0, "") };
    for row in lines.rows() {
        match &row[..] {
            [Value::Text(file), Value::Integer(line), own, total, count, bits] => {
                let width = bits.number().map(|bits| Width::of_bits(bits as u32));
                let count = if let Value::Integer(count) = count { Some(*count) } else { None };
                let amounts = [own, total].map(|it| format!("{:.decimals$}", it.number().unwrap_or(0.0)));
                files.entry(file).or_default().insert(*line, LineFigures { amounts, count, width });
            }
            [_, _, _, total, ..] => unplaced += total.number().unwrap_or(0.0),
            _ => {}
        }
    }
    let function = printable(function);
    if files.is_empty() {
        return writeln!(out, "{function} has no source lines: build it with -g, or give --debug-dir.");
    }
    for (file, times) in files {
        let path = moved(Path::new(file), maps);
        writeln!(out, "{function} in {}", printable(&source_path::escaped(&path)))?;
        let text = read(&path).or_else(|error| {
            writeln!(out, "Cannot read that file: {error}. If it has moved, give --source-map OLD=NEW.")
                .map(|()| String::new())
        })?;
        if is_newer(&path, recorded) {
            writeln!(out, "! That file is newer than the run, so its lines may have moved.")?;
        }
        out.write_all(listing(&text, &times, columns).as_bytes())?;
    }
    if unplaced > 0.0 {
        writeln!(out, "{unplaced:.decimals$}{unit} more is in code that the compiler gave no line.")?;
    }
    Ok(())
}

/// The file on disk that a path of the tables stands for.
pub fn moved(path: &Path, maps: &[SourceMap]) -> PathBuf {
    let under =
        |map: &SourceMap| Some(map.new.components().chain(path.strip_prefix(&map.old).ok()?.components()).collect());
    let path = maps.iter().find_map(under).unwrap_or_else(|| path.to_owned());
    if path.exists() { path } else { source_path::unescaped(&path) }
}

pub fn is_newer(path: &Path, recorded: Option<SystemTime>) -> bool {
    recorded.zip(fs::metadata(path).and_then(|file| file.modified()).ok()).is_some_and(|(run, edit)| run < edit)
}

pub fn read(path: &Path) -> io::Result<String> {
    // Code compiled from a pipe names /dev/stdin, which would hang.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MOST_SOURCE_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn listing(text: &str, times: &BTreeMap<u64, LineFigures>, columns: &[String]) -> String {
    let lines: Vec<&str> = text.lines().collect();
    let around =
        |&line: &u64| line.saturating_sub(CONTEXT_LINES).max(1)..=(line + CONTEXT_LINES).min(lines.len() as u64);
    let shown: BTreeSet<u64> = times.keys().flat_map(around).chain(times.keys().copied()).collect();
    let mut rows = vec![["count", &columns[0], &columns[1], "loop", "line", ""].map(String::from).to_vec()];
    for &line in &shown {
        if Some(&line) != shown.first() && !shown.contains(&(line - 1)) {
            rows.push(["", "", "", "", "...", ""].map(String::from).to_vec());
        }
        let [own, total] = times.get(&line).map(|time| time.amounts.clone()).unwrap_or_default();
        let code = lines.get((line as usize).wrapping_sub(1)).unwrap_or(&"");
        let count = times.get(&line).and_then(|time| time.count).map(|it| it.to_string()).unwrap_or_default();
        let width = times.get(&line).and_then(|time| time.width).map(|it| it.to_string()).unwrap_or_default();
        rows.push(vec![count, own, total, width, line.to_string(), code.replace('\t', "    ")]);
    }
    let (has_counts, has_loops) =
        (times.values().any(|it| it.count.is_some()), times.values().any(|it| it.width.is_some()));
    for row in &mut rows {
        let mut is_shown = [has_counts, true, true, has_loops, true, true].into_iter();
        row.retain(|_| is_shown.next() == Some(true));
    }
    aligned(&rows, &[vec![Align::Right; rows[0].len() - 1], vec![Align::Left]].concat())
}
