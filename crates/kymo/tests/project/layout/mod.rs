//! The code keeps the shape that ARCHITECTURE.md gives it.

mod cycles;
mod rust_imports;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Scratch, repository};
use cycles::cycles;

fn entries(folder: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(repository().join(folder)).unwrap().map(|entry| entry.unwrap().path())
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap().to_str().unwrap().into()
}

#[test]
fn no_crate_has_an_import_cycle() {
    let cycles_of = |folder: PathBuf| {
        let root = ["src/lib.rs", "src/main.rs"].map(|name| folder.join(name)).into_iter().find(|it| it.exists());
        (name_of(&folder), cycles(&rust_imports::imports(&root.unwrap())))
    };
    let found = BTreeMap::from_iter(entries("crates").map(cycles_of).filter(|(_, cycles)| !cycles.is_empty()));
    assert!(found.is_empty(), "these imports lie on cycles: {found:#?}");
}

#[test]
fn the_viewers_page_has_no_import_cycle() {
    let mut imports = BTreeSet::new();
    for file in entries("crates/kymo-viewer/page").filter(|file| file.extension() == Some("js".as_ref())) {
        let source = fs::read_to_string(&file).unwrap();
        let used = source.split("from './").skip(1).map(|rest| rest.split('\'').next().unwrap());
        imports.extend(used.map(|used| (vec![name_of(&file)], vec![used.to_owned()])));
    }
    assert!(imports.len() > 20);
    assert_eq!(cycles(&imports), [""; 0]);
}

#[test]
fn a_cycle_is_found_through_reexports_inner_modules_and_macros_and_not_in_tests_or_text() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.join("b")).unwrap();
    let files = [
        ("lib.rs", "mod a; mod b; mod c; mod d; pub use a::A;"),
        ("a.rs", "use crate::{b::{self as other}, d}; pub struct A(other::B);"),
        ("b.rs", "mod inner; pub use inner::B;"),
        ("b/inner.rs", "pub struct B; fn f<'a>() { super::super::c::g('\"') }"),
        ("c.rs", "pub fn g(_: char) { println!(\"{}\", size_of::<crate::A>()) }"),
        ("d.rs", "// crate::a\nconst T: &str = \"\\\"crate::a\"; #[cfg(test)] mod tests { use crate::A; }"),
    ];
    files.into_iter().for_each(|(name, source)| fs::write(scratch.join(name), source).unwrap());
    let found = cycles(&rust_imports::imports(&scratch.join("lib.rs")));
    assert_eq!(found, ["a -> b", "a -> b::inner", "b::inner -> c", "c -> a"]);
}

#[test]
fn each_crate_uses_just_those_that_the_architecture_lists() {
    let uses = |folder: PathBuf| {
        let manifest = fs::read_to_string(folder.join("Cargo.toml")).unwrap();
        let section = manifest.split("\n[").find(|section| section.starts_with("dependencies]")).unwrap_or_default();
        let own = section.lines().filter_map(|line| line.strip_prefix("kymo-")?.split(['.', ' ']).next());
        (name_of(&folder), BTreeSet::from_iter(own.map(String::from)))
    };
    let page = fs::read_to_string(repository().join("ARCHITECTURE.md")).unwrap();
    let listed = page.lines().filter(|line| line.starts_with("| `kymo")).map(|line| {
        let cells: Vec<&str> = line.split('|').map(str::trim).collect();
        (cells[1].replace('`', ""), cells[3].split_terminator(", ").map(String::from).collect())
    });
    assert_eq!(BTreeMap::from_iter(listed), BTreeMap::from_iter(entries("crates").map(uses)));
}
