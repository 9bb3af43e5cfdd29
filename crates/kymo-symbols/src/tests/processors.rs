//! Each processor's code is read on any machine.

use object::{Object, ObjectSection, ObjectSymbol};
use tempfile::TempDir;

use super::{record, shell};
use crate::{Search, blocks, plt, resolve};

#[test]
fn stubs_hooks_and_jump_tables_are_found() {
    let builds = [
        "--target=x86_64-linux-gnu",
        "--target=aarch64-linux-gnu",
        "--target=aarch64-linux-gnu -O2",
        "--target=aarch64-linux-gnu -mbranch-protection=standard -Wl,-z,pac-plt",
    ];
    for flags in builds {
        let directory = TempDir::new().unwrap();
        let common = "-g -shared -fPIC -nostdlib -fuse-ld=lld -fsanitize-coverage=bb,no-prune,trace-pc";
        shell(&directory, &format!(r#"clang {flags} {common} "$PROGRAMS/cases.c" -o cases.so"#));
        let binary = record(directory.path().join("cases.so"));

        let bytes = std::fs::read(&binary.path).unwrap();
        let stubs = plt::stubs(&object::File::parse(&*bytes).unwrap());
        let mut names: Vec<_> = stubs.iter().map(|(_, name)| *name).collect();
        names.sort_unstable();
        assert_eq!(names.join(" "), "__sanitizer_cov_trace_pc flush report reset retry skip stop", "{flags}");

        let (archive, cache) = (directory.path().join("archive"), directory.path().join("cache"));
        let code = blocks::read(&binary, &Search { archive, cache, debug_dirs: Vec::new() });
        let [choose] = &code.functions[..] else { panic!("{flags}: {:?}", code.problems) };
        let table = choose.blocks.iter().find(|block| block.successors.len() == 6);
        let cases = &table.unwrap_or_else(|| panic!("{flags}: {:#x?}", choose.blocks)).successors;
        assert!(cases.iter().all(|&case| choose.blocks[case].hook.is_some()), "{flags}");
    }
}

#[test]
fn the_stub_of_an_indirect_function_has_its_name() {
    for target in ["x86_64-linux-gnu", "aarch64-linux-gnu"] {
        let directory = TempDir::new().unwrap();
        let flags = format!("--target={target} -shared -fPIC -nostdlib -fuse-ld=lld");
        shell(&directory, &format!(r#"clang {flags} "$PROGRAMS/indirect.c" -o indirect.so"#));
        let binary = record(directory.path().join("indirect.so"));

        let bytes = std::fs::read(&binary.path).unwrap();
        let file = object::File::parse(&*bytes).unwrap();
        let stub = file.section_by_name(".iplt").unwrap().address();
        let resolver = file.symbol_by_name("choose_add").unwrap().address();
        assert_eq!(plt::indirect_stubs(&file), [(stub..stub + 16, resolver)], "{target}");

        let (archive, cache) = (directory.path().join("archive"), directory.path().join("cache"));
        let resolved = resolve(&binary, &[stub], &Search { archive, cache, debug_dirs: Vec::new() });
        // lld may move the function's own symbol to the stub.
        assert_eq!(resolved.frames[&stub][0].function.trim_end_matches("@plt"), "add", "{target}");
    }
}
