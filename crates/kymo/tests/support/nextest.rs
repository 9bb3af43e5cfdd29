//! What the tests need to know of cargo-nextest, which runs each in a process of its own.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// `.config/nextest.toml` gives the whole machine to each test whose name starts with this.
const TIMED: &str = "timed_";

/// Fails a test that measures time unless it runs alone. Plain `cargo test` runs none alone, and is not checked.
#[track_caller]
pub fn assert_runs_alone() {
    if let Ok(test) = env::var("NEXTEST_TEST_NAME") {
        let name = test.rsplit("::").next().unwrap();
        assert!(name.starts_with(TIMED), "this test measures time, so name it {TIMED}{name}: it then runs alone");
    }
}

/// A directory that the first test of a run to ask for it fills, and that the others share. It stays in `target/`.
pub fn made_once_a_run(name: &str, fill: impl FnOnce(&Path)) -> PathBuf {
    static THIS_PROCESS: LazyLock<u64> = LazyLock::new(|| fastrand::u64(..));
    let run = env::var("NEXTEST_RUN_ID").unwrap_or_else(|_| THIS_PROCESS.to_string());
    let shared = Path::new(env!("CARGO_TARGET_TMPDIR")).join("runs").join(run);
    fs::create_dir_all(&shared).unwrap();
    let [directory, lock, done] = ["", ".lock", ".done"].map(|suffix| shared.join(format!("{name}{suffix}")));
    let lock = File::create(lock).unwrap();
    lock.lock().unwrap();
    if !done.exists() {
        _ = fs::remove_dir_all(&directory);
        fill(&directory);
        fs::write(done, "").unwrap();
    }
    directory
}
