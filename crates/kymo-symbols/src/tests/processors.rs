//! Each processor's code is read on any machine.

use tempfile::TempDir;

use super::{record, shell};
use crate::{Search, blocks, plt};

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
