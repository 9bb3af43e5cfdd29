//! The programs in `corpus/`, and what each one's header says about it. `corpus/README.md` defines the header.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::bench::{MPICH, OPEN_MPI, text};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus");
/// The folders of the corpus, which are scored separately.
pub const PARTS: [&str; 2] = ["tuning", "held-out"];

pub struct Program {
    pub name: String,
    source: String,
    /// The compiler and its flags.
    build: Vec<String>,
    /// The words that go before the program to start it with its ranks and threads.
    pub launcher: Vec<String>,
    /// A sound program has none.
    pub fault: Option<Fault>,
}

pub struct Fault {
    /// The right finding has any of these kinds, and any of these functions.
    pub kinds: Vec<String>,
    pub functions: Vec<String>,
    /// Where the fix is another compiler or other flags.
    fixed_build: Option<Vec<String>>,
}

/// In the order of their names. A part without a folder has none.
pub fn programs(part: &str) -> Result<Vec<Program>> {
    let folder = Path::new(FOLDER).join(part);
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.sort();
    let read = |file: &PathBuf| Program::parse(file, &fs::read_to_string(file)?);
    files.iter().map(|file| read(file).with_context(|| file.display().to_string())).collect()
}

impl Program {
    fn parse(file: &Path, source: &str) -> Result<Self> {
        let mut header = Header::parse(source)?;
        let mut launcher = vec!["env".to_owned(), format!("OMP_NUM_THREADS={}", header.take("threads").unwrap_or("1"))];
        if let Some(mpi) = header.take("mpi") {
            let (library, options) = mpi.split_once(' ').unwrap_or((mpi, ""));
            let mpirun = match library {
                "openmpi" => OPEN_MPI,
                "mpich" => MPICH,
                _ => bail!("`mpi` is `{library}`, not `openmpi` or `mpich`"),
            };
            launcher.extend(words(&format!("{mpirun} {options} -np {}", header.require("ranks")?)));
        }
        let build = words(header.require("build")?);
        let fault = match header.require("kind")? {
            "none" => None,
            kinds => Some(Fault {
                kinds: alternatives(kinds),
                functions: alternatives(header.require("function")?),
                fixed_build: header.take("fixed_build").map(words),
            }),
        };
        if let Some(key) = header.0.keys().next() {
            bail!("the key `{key}` is unknown, or does not apply to this program");
        }
        let name = text(Path::new(file.file_stem().context("the file has no name")?))?;
        Ok(Self { name, source: text(file)?, build, launcher, fault })
    }

    pub fn build_command<'a>(&'a self, output: &'a str) -> Vec<&'a str> {
        self.command_with(&self.build, output)
    }

    /// None where the same executable holds the fix.
    pub fn fixed_build_command<'a>(&'a self, output: &'a str) -> Option<Vec<&'a str>> {
        Some(self.command_with(self.fault.as_ref()?.fixed_build.as_ref()?, output))
    }

    /// The flags come last, because libraries must follow the source.
    fn command_with<'a>(&'a self, build: &'a [String], output: &'a str) -> Vec<&'a str> {
        let mut command = Vec::from_iter(build.iter().map(String::as_str));
        command.splice(1..1, [self.source.as_str(), "-o", output]);
        command
    }
}

impl Fault {
    pub fn is_named_by(&self, kind: &str, function: &str) -> bool {
        self.kinds.iter().any(|it| it == kind) && self.functions.iter().any(|it| it == function)
    }
}

/// The `key: value` lines of a file's first comment that have not been taken yet.
struct Header<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Header<'a> {
    /// The keys follow the comment's last empty line, so that the description may have colons too.
    fn parse(source: &'a str) -> Result<Self> {
        let comment = source.lines().map_while(|line| line.strip_prefix("//").or(line.strip_prefix('!')));
        let comment = Vec::from_iter(comment.map(str::trim));
        let mut values = BTreeMap::new();
        for line in comment.into_iter().rev().take_while(|line| !line.is_empty()) {
            let (key, value) = line.split_once(": ").with_context(|| format!("`{line}` is not `key: value`"))?;
            ensure!(values.insert(key, value.trim()).is_none(), "the header has `{key}` twice");
        }
        Ok(Self(values))
    }

    fn take(&mut self, key: &str) -> Option<&'a str> {
        self.0.remove(key)
    }

    fn require(&mut self, key: &str) -> Result<&'a str> {
        self.take(key).with_context(|| format!("the header lacks `{key}`"))
    }
}

fn words(value: &str) -> Vec<String> {
    value.split_whitespace().map(str::to_owned).collect()
}

fn alternatives(value: &str) -> Vec<String> {
    value.split(',').map(|it| it.trim().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(keys: &str) -> Result<Program> {
        Program::parse(Path::new("/a/ring.f90"), &format!("! A ring: slow.\n!\n! build: f95 -lm\n{keys}\nend\n"))
    }

    #[test]
    fn every_program_has_a_valid_header() {
        assert!(PARTS.iter().map(|part| programs(part).unwrap().len()).sum::<usize>() > 0);
    }

    #[test]
    fn a_header_gives_the_commands_and_the_right_finding() {
        let program = parse("! mpi: mpich -l\n! ranks: 3\n! kind: serial\n! function: m::f, g").unwrap();
        assert_eq!(program.build_command("out"), ["f95", "/a/ring.f90", "-o", "out", "-lm"]);
        assert!(program.launcher.join(" ").ends_with(&format!("{MPICH} -l -np 3")));
        let fault = program.fault.unwrap();
        assert!(fault.is_named_by("serial", "m::f") && fault.is_named_by("serial", "g"));
        assert!(!fault.is_named_by("serial", "f") && !fault.is_named_by("serialised", "g"));
    }

    #[test]
    fn a_mistake_in_a_header_is_refused() {
        let error = |keys| parse(keys).err().unwrap().to_string();
        assert!(error("! kind: serial").contains("lacks `function`"));
        assert!(error("! kind: none\n! thread: 2").contains("`thread` is unknown"));
        assert!(error("! kind: none\n! kind: none").contains("twice"));
        assert!(error("! kind: none\n! mpi: lam").contains("`lam`"));
    }
}
