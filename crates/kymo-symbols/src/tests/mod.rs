//! The test programs print the address of each labelled line, and the tests ask what is there.

mod debug_forms;
mod files;
mod languages;
mod loops;
mod processors;
mod spelling;
mod transformations;

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use object::Object;
use tempfile::TempDir;

use super::{Binary, Resolved, Search, SourceFrame, resolve};

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs");

/// A test program, built as `app` in a directory of its own, and run once.
struct Program {
    directory: TempDir,
    addresses: HashMap<String, u64>,
    binary: Binary,
    search: Search,
}

impl Program {
    fn build(compiler: &str, source: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let link = if source.ends_with(".rs") { "-Clink-arg=here.o" } else { "-fno-optimize-sibling-calls here.o" };
        let script = format!(r#"gcc -c "$PROGRAMS/here.c" && {compiler} "$PROGRAMS/{source}" {link} -o app && ./app"#);
        let addresses = (shell(&directory, &script).lines())
            .map(|line| line.split_once(' ').unwrap())
            .map(|(label, address)| (label.to_owned(), address.parse().unwrap()))
            .collect();
        let binary = record(directory.path().join("app"));
        let (archive, cache) = (directory.path().join("archive"), directory.path().join("cache"));
        let search = Search { archive, cache, debug_dirs: vec![directory.path().join("debug")] };
        Self { directory, addresses, binary, search }
    }

    fn shell(&self, script: &str) -> String {
        shell(&self.directory, script)
    }

    fn resolve(&self, label: &str) -> Resolved {
        resolve(&self.binary, &[self.addresses[label]], &self.search)
    }

    fn frames(&self, label: &str) -> Vec<SourceFrame> {
        self.resolve(label).frames[&self.addresses[label]].clone()
    }

    /// The frames as `function:line`, outermost first.
    fn stack(&self, label: &str) -> String {
        let show = |frame: &SourceFrame| match frame.line {
            Some(line) => format!("{}:{line}", frame.function),
            None => frame.function.clone(),
        };
        self.frames(label).iter().map(show).collect::<Vec<_>>().join(" ")
    }

    fn innermost(&self, label: &str) -> SourceFrame {
        self.frames(label).pop().unwrap()
    }

    fn clear_cache(&self) {
        self.shell("rm -rf cache");
    }

    fn symbol_address(&self, name: &str) -> u64 {
        u64::from_str_radix(self.shell(&format!("nm app | awk '$3 == \"{name}\" {{ print $1 }}'")).trim(), 16).unwrap()
    }
}

fn record(path: PathBuf) -> Binary {
    let bytes = fs::read(&path).unwrap();
    let build_id = object::File::parse(&*bytes).unwrap().build_id().unwrap().unwrap_or_default().to_vec();
    let metadata = fs::metadata(&path).unwrap();
    let modified_ns = (metadata.mtime() * 1_000_000_000 + metadata.mtime_nsec()) as u64;
    Binary { path, key: "key".to_owned(), build_id, size: metadata.len(), modified_ns }
}

fn shell(directory: &TempDir, script: &str) -> String {
    let output =
        Command::new("sh").args(["-ec", script]).current_dir(directory).env("PROGRAMS", PROGRAMS).output().unwrap();
    assert!(output.status.success(), "`{script}` failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
