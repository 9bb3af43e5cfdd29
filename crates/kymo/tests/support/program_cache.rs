//! Compiles each C or C++ test program once, for all tests and all later runs.
//!
//! An entry is found by the command: the compiler, its version, the source and the flags. It holds the program, and
//! the state of every file that the compiler and the linker said they read. It is used only while none has changed.
//!
//! A test gets a copy of its own, which it may strip, replace or delete. What would differ from a fresh build is the
//! directory that the debug information names, and no source's path is relative to that.

use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::scratch::DIRECTORY_PREFIX;
use super::{Run, Scratch};

/// The variables that change where a compiler looks, or which one an MPI wrapper runs.
const VARIABLES: [&str; 8] =
    ["PATH", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_RUN_PATH", "MPICH_CC", "MPICH_CXX"];
/// Starts of the flags that write a second file, or that put the output's own path into it.
const FLAGS_WITH_SIDE_EFFECTS: [&str; 6] =
    ["--coverage", "-fprofile", "-ftest-coverage", "-gsplit-dwarf", "-save-temps", "-M"];

/// One run of a compiler, in a scratch directory.
pub struct Compilation<'a> {
    pub compiler: &'a str,
    /// An absolute path.
    pub source: &'a str,
    pub flags: &'a [&'a str],
}

impl Compilation<'_> {
    /// Gives whether the compiler had to run.
    #[track_caller]
    pub fn build(&self, scratch: &Scratch, output: &str, cache: &Path) -> bool {
        let mut command = scratch.command(self.compiler);
        command.arg(self.source).args(self.flags).args(["-o", output]);
        if !self.is_cacheable() {
            command.succeed();
            return true;
        }

        let entry = cache.join(self.key(scratch));
        fs::create_dir_all(&entry).unwrap();
        let [program, inputs, lock, headers, libraries] =
            ["program", "inputs", "lock", "headers.d", "libraries.d"].map(|name| entry.join(name));
        // Held to the end, so that whoever wants the same program waits for this build.
        let lock = File::create(lock).unwrap();
        lock.lock().unwrap();
        if fs::read_to_string(&inputs).is_ok_and(|inputs| inputs.lines().all(is_unchanged)) {
            copy(scratch, &program, output.as_ref());
            return false;
        }

        // An entry counts only once it has `inputs`, so a kill at any point leaves none that is wrong.
        _ = fs::remove_file(&inputs);
        fs::write(&libraries, "").unwrap();
        let started = change_time(&libraries);
        command.args(["-MD", "-MF"]).arg(&headers);
        if !self.flags.contains(&"-c") {
            command.arg("-Xlinker").arg(format!("--dependency-file={}", libraries.display()));
        }
        command.succeed();
        let read = [headers, libraries].map(|rules| prerequisites(&fs::read_to_string(rules).unwrap())).concat();
        // A file that changed during the build may have been read in its old state.
        if read.iter().all(|path| is_shared(path) && path.exists() && change_time(path) <= started) {
            copy(scratch, output.as_ref(), &program);
            let draft = inputs.with_extension("draft");
            fs::write(&draft, String::from_iter(read.iter().map(|path| state(path) + "\n"))).unwrap();
            fs::rename(draft, inputs).unwrap();
        }
        true
    }

    /// Fortran's compilers also write modules, and list what they read only when they preprocess.
    fn is_cacheable(&self) -> bool {
        let is_plain = |flag: &&str| match flag.strip_prefix("-I").or(flag.strip_prefix("-L")) {
            Some(directory) => is_shared(directory.as_ref()),
            None => {
                flag.starts_with('-')
                    && !flag.contains(DIRECTORY_PREFIX)
                    && !FLAGS_WITH_SIDE_EFFECTS.iter().any(|start| flag.starts_with(start))
            }
        };
        [".c", ".cpp"].iter().any(|extension| self.source.ends_with(extension)) && self.flags.iter().all(is_plain)
    }

    fn key(&self, scratch: &Scratch) -> String {
        let directories = Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap()));
        let file = directories.iter().map(|directory| directory.join(self.compiler)).find(|path| path.exists());
        // The version too, since the file may be only a wrapper of the real compiler.
        let version = scratch.command(self.compiler).arg("--version").succeed().stdout;
        let mut hasher = DefaultHasher::new();
        (file.as_deref().map(state), version, self.source, self.flags, VARIABLES.map(env::var_os)).hash(&mut hasher);
        format!("{:016x}", hasher.finish())
    }
}

/// Whether the path means the same file in every test.
fn is_shared(path: &Path) -> bool {
    path.is_absolute() && !path.to_string_lossy().contains(DIRECTORY_PREFIX)
}

/// Those of the first rule of a makefile, but for the objects that the compiler made and has deleted again.
fn prerequisites(rules: &str) -> Vec<PathBuf> {
    let rules = rules.replace("\\\n", " ");
    let words = rules.lines().next().and_then(|rule| rule.split_once(": ")).map_or("", |(_, words)| words);
    let is_temporary =
        |path: &PathBuf| path.starts_with(env::temp_dir()) && path.extension() == Some("o".as_ref()) && !path.exists();
    let mut paths = Vec::from_iter(words.split_whitespace().map(PathBuf::from).filter(|path| !is_temporary(path)));
    paths.sort();
    paths.dedup();
    paths
}

/// Unlike the time of modification, no copy or package can set this back.
fn change_time(path: &Path) -> (i64, i64) {
    fs::metadata(path).map(|file| (file.ctime(), file.ctime_nsec())).unwrap()
}

/// A line that ends in the path, and differs once the file has been changed, replaced or removed.
fn state(path: &Path) -> String {
    let file =
        fs::metadata(path).ok().map(|file| [file.ino() as i64, file.len() as i64, file.ctime(), file.ctime_nsec()]);
    format!("{file:?}\t{}", path.display())
}

fn is_unchanged(line: &str) -> bool {
    line.split_once('\t').is_some_and(|(_, path)| state(path.as_ref()) == line)
}

/// By a child: a file that this process had open for writing could be busy when it is run.
fn copy(scratch: &Scratch, from: &Path, to: &Path) {
    scratch.command("cp").arg("--remove-destination").args([from, to]).succeed();
}
