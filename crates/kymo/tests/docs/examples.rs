//! Runs each page's blocks in order, in a folder of its own that has `examples/` and a program `./app`.
//!
//! `sh` blocks are run. A block of source must be saved as a file, which a later one builds. Comments just above a
//! block, of the form `<!-- KEY: VALUE -->`, say the rest:
//!
//! | Key | Value |
//! |---|---|
//! | `not run` | Why not. |
//! | `file` | The name to save the block under. |
//! | `before` | A command that sets the scene. |
//! | `while` | A job that runs meanwhile. The block starts once that has printed `ready`. |
//! | `until` | For a block that does not end, what it prints when it works. |
//! | `exits` | The exit codes that are right, where not only 0. |
//! | `shows` | Above output: its parts that do not vary, with ` … ` between. The last `sh` block must have printed them. |

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;
use std::thread;

use super::markdown::{Block, Page};
use crate::reports::exports::FLAME_GRAPH;
use crate::support::{KYMO, Mpi, Run, Scratch, program_source, repository};

const KEYS: [&str; 7] = ["not run", "file", "before", "while", "until", "exits", "shows"];

/// The commands and the program that every page shares.
struct Tools(Scratch);

impl Tools {
    fn new() -> Self {
        let tools = Self(Scratch::new());
        fs::create_dir(tools.0.join("bin")).unwrap();
        symlink(KYMO, tools.0.join("bin/kymo")).unwrap();
        symlink(FLAME_GRAPH, tools.0.join("bin/flamegraph.pl")).unwrap();
        let launcher = Mpi::OpenMpi.launcher(1).join(" ");
        tools.add("mpirun", &format!("exec {} \"$@\"", launcher.strip_suffix(" -np 1").unwrap()));
        for compiler in ["mpicc", "mpif90"] {
            tools.add(compiler, &format!("exec {compiler}.openmpi \"$@\""));
        }
        tools
    }

    fn add(&self, name: &str, line: &str) {
        let draft = self.0.join("draft");
        fs::write(&draft, format!("#!/bin/sh\n{line}\n")).unwrap();
        fs::set_permissions(&draft, Permissions::from_mode(0o755)).unwrap();
        // Copied by a child: a file that this process had open for writing could be busy when it is run.
        self.0.command_line(&["cp", "draft", &format!("bin/{name}")]).succeed();
    }

    fn shell(&self, scratch: &Scratch, script: &str) -> Command {
        let mut shell = scratch.command_line(&["bash", "-e", "-o", "pipefail", "-c", script]);
        shell.env("PATH", format!("{}:{}", self.0.join("bin").display(), std::env::var("PATH").unwrap()));
        shell.env("TMPDIR", scratch.path()).env("OMP_NUM_THREADS", "2").env("OMP_WAIT_POLICY", "passive");
        shell.env("HOME", scratch.path()).env_remove("FC").env("PROGRAMS", program_source(""));
        shell
    }

    /// Gives how many blocks were run.
    fn follow(&self, page: &Page) -> usize {
        let (scratch, mut printed, mut count) = (Scratch::new(), String::new(), 0);
        for shared in [repository().join("examples"), repository().join("crates"), self.0.join("app")] {
            symlink(&shared, scratch.join(shared.file_name().unwrap())).unwrap();
        }
        for (index, block) in page.blocks.iter().enumerate() {
            let Block { place, text, .. } = block;
            assert!(block.notes.iter().all(|(key, _)| KEYS.contains(&key.as_str())), "{place}: an unknown note");
            if block.note("not run").is_some() {
                continue;
            }
            match (block.language.as_str(), block.note("file")) {
                (_, Some(name)) => {
                    assert!(page.blocks[index..].iter().any(|it| it.language == "sh"), "{place}: nothing builds it");
                    fs::write(scratch.join(name), text).unwrap();
                }
                ("sh", _) => (printed, count) = (self.run(&scratch, block), count + 1),
                ("" | "text", _) => {
                    for part in block.note("shows").into_iter().flat_map(|parts| parts.split(" … ")) {
                        assert!(squeezed(text).contains(part), "{place} lacks {part:?}");
                        assert!(squeezed(&printed).contains(part), "{place}: {part:?} was not printed in\n{printed}");
                    }
                }
                // `exports::every_documented_query_gives_rows` has a job that fills every table.
                ("sql", _) if page.name() == "sql.md" => {}
                _ => panic!("{place}: give the block a `file` note, or a `not run` note with the reason"),
            }
        }
        count
    }

    /// Gives what it printed.
    fn run(&self, scratch: &Scratch, block: &Block) -> String {
        if let Some(script) = block.note("before") {
            self.shell(scratch, script).succeed();
        }
        let meanwhile = block.note("while").map(|script| self.shell(scratch, script).start());
        meanwhile.iter().for_each(|job| job.wait_for_output("ready"));
        let job = self.shell(scratch, &block.text).start();
        if let Some(text) = block.note("until") {
            job.wait_for_output(text);
            return job.stdout();
        }
        let finished = job.finish();
        let mut codes = block.note("exits").unwrap_or("0").split(' ').map(|code| code.parse().ok());
        assert!(codes.any(|code| code == finished.status.code()), "{}: {finished}", block.place);
        finished.stdout + &finished.stderr
    }
}

/// Since columns' widths and the ends of lines vary.
fn squeezed(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn every_example_runs_or_says_why_not() {
    let tools = Tools::new();
    tools.0.compile_with_api(Mpi::OpenMpi.c_compiler(), "docs/app.c", &["-O2", "-g", "-fopenmp"]);
    let (pages, tools) = (Page::all(), &tools);
    // A thread a page, so that one failure hides no other.
    let follow = |page| thread::scope(|scope| scope.spawn(|| tools.follow(page)).join());
    let counts = Vec::from_iter(pages.iter().map(follow));
    let failed = Vec::from_iter(pages.iter().zip(&counts).filter(|(_, count)| count.is_err()).map(|it| it.0.name()));
    assert!(failed.is_empty(), "examples failed in {failed:?}");
    assert!(counts.into_iter().flatten().sum::<usize>() > 30);
}

/// The command under test stands in for a release build, which takes minutes.
#[test]
fn the_example_script_ends_with_a_summary() {
    let (tools, scratch) = (Tools::new(), Scratch::new());
    tools.add(
        "cargo",
        &format!("test \"$1 $2\" = 'build --release' && mkdir -p target/release && ln -s '{KYMO}' target/release"),
    );
    scratch.command("cp").arg("-r").args(["scripts", "examples"].map(|it| repository().join(it))).arg(".").succeed();
    let run = tools.shell(&scratch, "scripts/example").env_remove("CARGO_TARGET_DIR").succeed();
    assert!(run.stdout.contains("iterations") && run.stderr.contains("apply_laplacian"), "{run}");
}
