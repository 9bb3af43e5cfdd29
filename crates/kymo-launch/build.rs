//! Builds the preloaded library and the stubs, and lists the files that `kymo` embeds, since Cargo installs only binaries.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const SOURCES: [&str; 7] = [
    "Cargo.toml",
    "Cargo.lock",
    "crates/kymo-runtime",
    "crates/kymo-format",
    "crates/kymo-clock",
    "crates/kymo-mpi-abi",
    "crates/kymo-api",
];

const STUBS: [&str; 4] = ["stubs/regions.c", "stubs/counters.c", "stubs/collector.c", "stubs/blocks.c"];

const API_FILES: [&str; 8] = [
    "include/kymo.h",
    "include/kymo.f90",
    "include/collectorAPI.h",
    "include/libcollector.h",
    "include/libfcollector.h",
    "packaging/kymo.pc",
    "packaging/kymoConfig.cmake",
    "packaging/kymoConfigVersion.cmake",
];

const LINKER_OPTIONS: [&str; 6] = [
    // Other libraries' constructors are recorded too.
    "-z,initfirst",
    // No symbol is looked up inside a signal handler.
    "-z,now",
    "-z,nodelete",
    // The program's symbols never replace the library's own.
    "-Bsymbolic",
    // The symbol table, which the library edits, then shares no page with code.
    "-z,separate-code",
    "--build-id",
];

fn main() {
    let workspace = Path::new(&variable("CARGO_MANIFEST_DIR")).join("../..");
    let out = PathBuf::from(variable("OUT_DIR"));
    for source in SOURCES {
        println!("cargo::rerun-if-changed={}", workspace.join(source).display());
    }
    let api = workspace.join("crates/kymo-api");
    let nested = env::var_os("KYMO_RUNTIME_BUILD_DIR").map_or(out.join("runtime"), PathBuf::from);
    let (runtime, jumps) = (build_runtime(&workspace, &nested), workspace.join("crates/kymo-runtime/jumps"));
    let wrappers = Vec::from_iter(kymo_format::WRAPPER_LIBRARIES.iter().map(|(_, library)| {
        let source = library.trim_start_matches("libkymo_").trim_end_matches(".so");
        let variadic = Some(jumps.join(format!("variadic_{source}.c"))).filter(|file| file.exists());
        build_jumps(source, &Vec::from_iter([jumps.join("jumps.c")].into_iter().chain(variadic)), &runtime, &out)
    }));
    let built = [
        build_jumps("device", &[jumps.join("device_tool.c")], &runtime, &out),
        runtime,
        build_stubs(&api, build_timer(&workspace, &nested), &out),
    ];
    let files: Vec<_> = wrappers.into_iter().chain(built).chain(API_FILES.map(|name| api.join(name))).collect();
    fs::write(out.join("embedded.rs"), embed(&files)).expect("OUT_DIR is writable");
}

fn build_runtime(workspace: &Path, target_dir: &Path) -> PathBuf {
    let mut options = ["--cfg=kymo_preload", "-Cforce-unwind-tables=yes"].map(String::from).to_vec();
    options.extend(LINKER_OPTIONS.map(|option| format!("-Clink-arg=-Wl,{option}")));
    build_nested(workspace, target_dir, "kymo-runtime", "cdylib", &options);
    target_dir.join(variable("TARGET")).join("preload/libkymo_runtime.so")
}

/// The library that leads the C library's names to one source's wrappers: those in the runtime's string tables.
fn build_jumps(source: &str, files: &[PathBuf], runtime: &Path, out: &Path) -> PathBuf {
    let (prefix, library) = (format!("__kymo_{source}_"), out.join(format!("libkymo_{source}.so")));
    let runtime = fs::read(runtime).expect("the runtime was built");
    let strings = runtime.split(|&byte| byte == 0).filter_map(|bytes| str::from_utf8(bytes).ok());
    let names = strings.filter_map(|symbol| symbol.strip_prefix(&prefix)).filter(|name| !name.contains('.'));
    let names = Vec::from_iter(BTreeSet::from_iter(names)).join(",");
    let mut compiler = cc::Build::new().opt_level(2).debug(false).pic(true).get_compiler().to_command();
    compiler.args(["-shared", "-fno-builtin", "-fno-lto", "-Wl,-z,now,-z,nodelete,-Bsymbolic,--build-id"]);
    compiler.args([format!("-DPREFIX={prefix}"), format!("-DNAMES={names}")]).args(files).arg("-o").arg(&library);
    assert!(compiler.status().expect("the C compiler starts").success(), "{} did not build", library.display());
    library
}

/// Link-time optimisation leaves one object with only the C names global, so it links beside any other Rust code.
fn build_timer(workspace: &Path, target_dir: &Path) -> PathBuf {
    let object = target_dir.join("timer.o");
    let options =
        ["--cfg=kymo_stubs".into(), "-Cforce-unwind-tables=yes".into(), format!("--emit=obj={}", object.display())];
    build_nested(workspace, target_dir, "kymo-api", "staticlib", &options);
    object
}

/// Always optimised, since each stub should be a jump that leaves no frame of its own.
fn build_stubs(api: &Path, timer: PathBuf, out: &Path) -> PathBuf {
    cc::Build::new()
        .files(STUBS.map(|name| api.join(name)))
        .include(api.join("include"))
        .object(timer)
        .flags(["-std=gnu11", "-fno-lto", "-Wno-unused-parameter"])
        .opt_level(2)
        .debug(false)
        .force_frame_pointer(false)
        .pic(true)
        .cargo_metadata(false)
        .compile("kymo");
    out.join("libkymo.a")
}

/// The outer build's flags arrive by themselves, in `CARGO_ENCODED_RUSTFLAGS`.
fn build_nested(workspace: &Path, target_dir: &Path, package: &str, crate_type: &str, rustc_options: &[String]) {
    let target = variable("TARGET");
    let mut cargo = Command::new(variable("CARGO"));
    cargo
        .current_dir(workspace)
        .args(["rustc", "--locked", "-p", package, "--lib", "--crate-type", crate_type, "--profile", "preload"])
        .args(["--target", &target, "--target-dir"])
        .arg(target_dir)
        .arg("--")
        .args(rustc_options)
        // The outer Cargo holds the lock of any build directory that the user configured.
        .env("CARGO_BUILD_BUILD_DIR", target_dir)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CLIPPY_ARGS");
    if let Some(linker) = env::var_os("RUSTC_LINKER") {
        cargo.env(format!("CARGO_TARGET_{}_LINKER", target.to_uppercase().replace(['-', '.'], "_")), linker);
    }
    assert!(cargo.status().expect("Cargo starts").success(), "{package} did not build");
}

fn embed(files: &[PathBuf]) -> String {
    let mut hasher = DefaultHasher::new();
    let mut entries = String::new();
    for path in files {
        let name = path.file_name().expect("a file to embed has a name");
        (name, fs::read(path).expect("a file to embed is readable")).hash(&mut hasher);
        entries += &format!("({name:?}, include_bytes!({path:?})),");
    }
    let hash = hasher.finish();
    format!("pub const CONTENT_HASH: &str = \"{hash:016x}\";\npub static FILES: &[(&str, &[u8])] = &[{entries}];\n")
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}
