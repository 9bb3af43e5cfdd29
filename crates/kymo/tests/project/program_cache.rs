//! The tests' own cache of programs never gives one that a fresh build would not.

use std::fs;
use std::path::Path;

use crate::support::{Compilation, Run, Scratch, program_source};

#[test]
fn a_program_is_built_again_when_a_header_a_library_a_flag_or_the_compiler_changes() {
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = |name: &str| home.path().join(name).into_os_string().into_string().unwrap();
    let (source, builder) = (program_source("program_cache/sum.c"), Scratch::new());
    let set_header = |value: u32| fs::write(path("from_header.h"), format!("#define FROM_HEADER {value}")).unwrap();
    let set_library = |value: u32| {
        let object = builder.compile("gcc", "program_cache/library.c", &["-c", &format!("-DVALUE={value}")]);
        builder.command_line(&["ar", "rcs", &path("libvalue.a"), &object]).succeed();
    };
    let set_compiler = |options: &str| {
        fs::write(path("draft"), format!("#!/bin/sh\nexec gcc {options} \"$@\"")).unwrap();
        builder.command_line(&["install", &path("draft"), &path("cc")]).succeed();
    };
    // Gives whether it compiled, and what the program printed. It then spoils its copy.
    let build = |flag: &str| {
        let (scratch, compiler, places) =
            (Scratch::new(), path("cc"), ["-I", "-L"].map(|it| it.to_owned() + &path("")));
        let compilation =
            Compilation { compiler: &compiler, source: &source, flags: &[flag, &places[0], &places[1], "-lvalue"] };
        let has_compiled = compilation.build(&scratch, "sum", Path::new(&path("cache")));
        let printed = scratch.command("./sum").succeed().stdout;
        fs::write(scratch.join("sum"), "spoilt").unwrap();
        (has_compiled, printed.trim().parse::<u32>().unwrap())
    };

    set_header(1);
    set_library(10);
    set_compiler("-DFROM_COMPILER=100");
    assert_eq!([(); 3].map(|()| build("-DFROM_FLAG=1000")), [(true, 1111), (false, 1111), (false, 1111)]);
    assert_eq!([build("-DFROM_FLAG=2000"), build("-DFROM_FLAG=1000")], [(true, 2111), (false, 1111)]);
    set_header(2);
    assert_eq!(build("-DFROM_FLAG=1000"), (true, 1112));
    set_library(20);
    assert_eq!(build("-DFROM_FLAG=1000"), (true, 1122));
    set_compiler("-DFROM_COMPILER=200");

    let mut together = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| build("-DFROM_FLAG=1000"))).map(|thread| thread.join().unwrap())
    });
    together.sort_unstable();
    assert_eq!(together, [(false, 1222), (false, 1222), (false, 1222), (true, 1222)]);
}

#[test]
fn a_build_that_reads_the_tests_own_directory_is_never_shared() {
    let sum = |value: u32| {
        let scratch = Scratch::new();
        fs::write(scratch.join("from_header.h"), format!("#define FROM_HEADER {value}")).unwrap();
        scratch.compile_as("libvalue.so", "gcc", "program_cache/library.c", &["-shared", "-fPIC", "-DVALUE=0"]);
        let flags = ["-DFROM_FLAG=0", "-DFROM_COMPILER=0", "-I.", "-L.", "-lvalue", "-Wl,-rpath,$ORIGIN"];
        scratch.command(&scratch.compile("gcc", "program_cache/sum.c", &flags)).succeed().stdout
    };
    assert_eq!([sum(1), sum(2)], ["1\n", "2\n"]);
}
