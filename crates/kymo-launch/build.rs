//! Builds the preloaded library and lists the files that `kymo` embeds, since Cargo installs only binaries.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const RUNTIME_SOURCES: [&str; 5] =
    ["Cargo.toml", "Cargo.lock", "crates/kymo-runtime", "crates/kymo-format", "crates/kymo-clock"];

const LINKER_OPTIONS: [&str; 5] = [
    // Other libraries' constructors are recorded too.
    "-z,initfirst",
    // No symbol is looked up inside a signal handler.
    "-z,now",
    "-z,nodelete",
    // The program's symbols never replace the library's own.
    "-Bsymbolic",
    "--build-id",
];

fn main() {
    let workspace = Path::new(&variable("CARGO_MANIFEST_DIR")).join("../..");
    let out = PathBuf::from(variable("OUT_DIR"));
    for source in RUNTIME_SOURCES {
        println!("cargo::rerun-if-changed={}", workspace.join(source).display());
    }
    let files = [("libkymo_runtime.so", build_runtime(&workspace, &out.join("runtime")))];
    fs::write(out.join("embedded.rs"), embed(&files)).expect("OUT_DIR is writable");
}

/// The outer build's flags arrive by themselves, in `CARGO_ENCODED_RUSTFLAGS`.
fn build_runtime(workspace: &Path, target_dir: &Path) -> PathBuf {
    let target = variable("TARGET");
    let mut cargo = Command::new(variable("CARGO"));
    cargo
        .current_dir(workspace)
        .args(["rustc", "--locked", "-p", "kymo-runtime", "--lib", "--crate-type=cdylib", "--profile", "preload"])
        .args(["--target", &target, "--target-dir"])
        .arg(target_dir)
        .args(["--", "--cfg", "kymo_preload", "-C", "force-unwind-tables=yes"])
        .args(LINKER_OPTIONS.map(|option| format!("-Clink-arg=-Wl,{option}")))
        // The outer Cargo holds the lock of any build directory that the user configured.
        .env("CARGO_BUILD_BUILD_DIR", target_dir)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CLIPPY_ARGS");
    if let Some(linker) = env::var_os("RUSTC_LINKER") {
        cargo.env(format!("CARGO_TARGET_{}_LINKER", target.to_uppercase().replace(['-', '.'], "_")), linker);
    }
    assert!(cargo.status().expect("Cargo starts").success(), "kymo-runtime did not build");
    target_dir.join(target).join("preload/libkymo_runtime.so")
}

fn embed(files: &[(&str, PathBuf)]) -> String {
    let mut hasher = DefaultHasher::new();
    let mut entries = String::new();
    for (name, path) in files {
        (name, fs::read(path).expect("a file to embed is readable")).hash(&mut hasher);
        entries += &format!("({name:?}, include_bytes!({path:?})),");
    }
    let hash = hasher.finish();
    format!("const CONTENT_HASH: &str = \"{hash:016x}\";\nstatic FILES: &[(&str, &[u8])] = &[{entries}];\n")
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}
