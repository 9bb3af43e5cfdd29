//! Tells apart functions of one name: overloads, and the static functions of different files and libraries.
//!
//! Tables and views key their rows by name. So a function gets its parameters or its file in its name, where another
//! would otherwise have the same.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use kymo_format::layout;
use kymo_symbols::libraries::Library;
use kymo_symbols::{Linkage, SourceFrame};
use rustc_hash::FxHashMap;

/// Whose code a function is. Among namesakes the first of these keeps the plain name, so that the program's `main`
/// is not renamed because a sample fell in the shell that started it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    User,
    System,
    RuntimeLibrary,
    Loader,
}

impl Owner {
    pub fn of(binary: &Path) -> Self {
        match Library::of(&binary.file_name().unwrap_or_default().to_string_lossy()) {
            Some(Library::Loader) => Self::Loader,
            Some(_) => Self::RuntimeLibrary,
            None if layout::is_users_own(binary.as_os_str().as_bytes()) => Self::User,
            None => Self::System,
        }
    }
}

/// All that one address says of which function it is in. Two addresses of a function may say more or less.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity {
    pub name: String,
    pub parameters: Option<String>,
    pub file: Option<String>,
    line: Option<u32>,
    linkage: Linkage,
    pub is_fortran_program: bool,
    pub module: String,
    owner: Owner,
}

impl Identity {
    pub fn new(frame: SourceFrame, module: &str, owner: Owner) -> Self {
        let SourceFrame { function, parameters, function_file, function_line, linkage, is_fortran_program, .. } = frame;
        let (name, file, line, module) = (function, function_file, function_line, module.to_owned());
        Self { name, parameters, file, line, linkage, is_fortran_program, module, owner }
    }

    /// Of two that have one name. A function of a header is the same in every binary that it is compiled into.
    pub fn is_same_function(&self, other: &Self) -> bool {
        fn agree<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> bool {
            one.is_none() || other.is_none() || one == other
        }
        let is_same_module = self.module == other.module;
        let is_same_definition = || match (&self.linkage, &other.linkage) {
            // gfortran's own `main` only calls the program, which may be called `main` too.
            _ if is_same_module && (self.is_fortran_program || other.is_fortran_program) => true,
            (Linkage::External, Linkage::External) if is_same_module => true,
            (one @ Linkage::InUnit { .. }, other_linkage) | (other_linkage, one @ Linkage::InUnit { .. }) => {
                is_same_module && one == other_linkage && agree(&self.line, &other.line)
            }
            _ => match (&self.file, &other.file) {
                (Some(one), Some(other_file)) => agree(&self.line, &other.line) && is_same_file(one, other_file),
                _ => is_same_module,
            },
        };
        // Such a name stands for something other than one function's code, in whichever binary.
        let is_stand_in = self.name.ends_with("@plt") || self.name.starts_with('[');
        is_stand_in
            || self.wraps(other)
            || other.wraps(self)
            || agree(&self.parameters, &other.parameters) && is_same_definition()
    }

    /// Whether it is an inline function of the system's headers that stands for a library's, as `_FORTIFY_SOURCE` makes.
    fn wraps(&self, other: &Self) -> bool {
        other.owner == Owner::RuntimeLibrary
            && self.owner < Owner::RuntimeLibrary
            && self.parameters.is_none()
            && self.file.as_ref().is_some_and(|file| file.starts_with("/usr/include/"))
    }

    /// Lowest for the one that keeps its plain name.
    fn precedence(&self) -> (Owner, bool) {
        (self.owner, self.owner == Owner::User && self.file.is_none())
    }

    /// The source file that sets it apart.
    fn source(&self) -> Option<&str> {
        match &self.linkage {
            Linkage::InUnit { file, .. } if !file.is_empty() => Some(file),
            _ => self.file.as_deref(),
        }
    }

    /// Ways to say where it is, shortest first.
    fn places(&self) -> [Option<String>; 6] {
        let end = |count: usize| {
            let path = components(self.source()?);
            Some(path[path.len().saturating_sub(count)..].join("/"))
        };
        let line = self.file.as_ref().zip(self.line).map(|(file, line)| format!("{}:{line}", base_name(file)));
        [end(1), end(2), end(3), self.source().map(str::to_owned), line, Some(self.module.clone())]
    }
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Two directories reach one header as `a/../include/x.h` and `b/../include/x.h`.
fn is_same_file(one: &str, other: &str) -> bool {
    one == other || base_name(one) == base_name(other) && components(one) == components(other)
}

fn components(path: &str) -> Vec<&str> {
    let mut components = Vec::new();
    for part in path.split('/').filter(|part| !["", "."].contains(part)) {
        if part != ".." || components.pop_if(|last| *last != "..").is_none() {
            components.push(part);
        }
    }
    components
}

/// What becomes of one identity.
#[derive(Clone, Default)]
pub struct Named {
    /// Equal for two identities exactly if they are of one function.
    pub name: String,
    /// The index of the identity that says most of that function, among those of the same binary.
    pub fullest: usize,
}

pub fn name_all(identities: &[&Identity]) -> Vec<Named> {
    let mut by_name: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
    for (index, identity) in identities.iter().enumerate() {
        by_name.entry(&identity.name).or_default().push(index);
    }
    let mut named = vec![Named::default(); identities.len()];
    for mut namesakes in by_name.into_values() {
        // The fullest first, so that one which would fit several functions cannot join them together.
        namesakes.sort_by_key(|&index| {
            let it = identities[index];
            (Reverse([it.file.is_some(), it.line.is_some(), it.parameters.is_some()]), it.precedence(), it)
        });
        let mut functions: Vec<Vec<usize>> = Vec::new();
        for index in namesakes {
            let is_same = |&other: &usize| identities[other].is_same_function(identities[index]);
            match functions.iter_mut().find(|function| function.iter().any(is_same)) {
                Some(function) => function.push(index),
                None => functions.push(vec![index]),
            }
        }
        let names = distinct_names(&Vec::from_iter(functions.iter().map(|function| identities[function[0]])));
        for (function, name) in functions.iter().zip(names) {
            let mut fullest_by_module = FxHashMap::default();
            for &index in function {
                let fullest = *fullest_by_module.entry(&identities[index].module).or_insert(index);
                named[index] = Named { name: name.clone(), fullest };
            }
        }
    }
    named
}

/// A name for one more function, that differs from any that its namesakes have.
pub fn name_beside<'a>(function: &Identity, namesakes: impl Iterator<Item = &'a Identity>) -> String {
    let (parameters, mut namesakes) = (function.parameters.as_deref().unwrap_or_default(), namesakes);
    if function.parameters.is_some() && namesakes.all(|other| other.parameters != function.parameters) {
        return format!("{}{parameters}", function.name);
    }
    let [.., line, module] = function.places();
    format!("{}{parameters} [{}]", function.name, line.or(module).unwrap_or_default())
}

/// For different functions of one name.
fn distinct_names(functions: &[&Identity]) -> Vec<String> {
    let mut signatures: BTreeMap<Owner, BTreeSet<&Option<String>>> = BTreeMap::new();
    for function in functions {
        signatures.entry(function.owner).or_default().insert(&function.parameters);
    }
    let mut names = Vec::from_iter(functions.iter().map(|function| match &function.parameters {
        Some(parameters) if signatures[&function.owner].len() > 1 => format!("{}{parameters}", function.name),
        _ => function.name.clone(),
    }));
    let mut still_alike: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (index, name) in names.iter().enumerate() {
        still_alike.entry(name.clone()).or_default().push(index);
    }
    for alike in still_alike.into_values().filter(|alike| alike.len() > 1) {
        let places = distinct_places(&Vec::from_iter(alike.iter().map(|&index| functions[index])));
        for (index, place) in alike.into_iter().zip(places) {
            names[index].extend(place.map(|place| format!(" [{place}]")));
        }
    }
    names
}

/// `None` for the one that keeps its plain name, if one does.
fn distinct_places(functions: &[&Identity]) -> Vec<Option<String>> {
    let first = functions.iter().map(|function| function.precedence()).min();
    let has_one_first = functions.iter().filter(|function| Some(function.precedence()) == first).count() == 1;
    let places = Vec::from_iter(functions.iter().map(|function| function.places()));
    let mut uses: FxHashMap<(usize, &str), usize> = FxHashMap::default();
    for (way, place) in places.iter().flat_map(|places| places.iter().enumerate()) {
        *uses.entry((way, place.as_deref().unwrap_or_default())).or_default() += 1;
    }
    let mut numbers: FxHashMap<&str, usize> = FxHashMap::default();
    let mut chosen = Vec::new();
    for (function, places) in functions.iter().zip(&places) {
        let mut ways = Vec::from_iter(places.iter().enumerate().filter_map(|(way, it)| Some((way, it.as_deref()?))));
        // The user knows another's code by its library, not by its files.
        if function.owner != Owner::User && Some(function.precedence()) != first {
            ways.rotate_right(1);
        }
        chosen.push(match ways.iter().find(|way| uses[way] == 1) {
            _ if has_one_first && Some(function.precedence()) == first => None,
            Some((_, place)) => Some((*place).to_owned()),
            None => {
                let (place, number) = (ways[0].1, numbers.entry(ways[0].1).or_default());
                *number += 1;
                Some(format!("{place} #{number}"))
            }
        });
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each reads `BINARY FILE:LINE PARAMETERS`, with `-` for what is unknown.
    fn names(functions: &[&str]) -> Vec<String> {
        let identity = |text: &&str| {
            let parts = Vec::from_iter(text.split(' ').map(|part| Some(part).filter(|&part| part != "-")));
            let (binary, place) = (Path::new(parts[0].unwrap()), parts[1].and_then(|it| it.split_once(':')));
            let frame = SourceFrame {
                function: "f".to_owned(),
                parameters: parts[2].map(str::to_owned),
                function_file: place.map(|(file, _)| file.to_owned()),
                function_line: place.and_then(|(_, line)| line.parse().ok()),
                ..SourceFrame::default()
            };
            Identity::new(frame, base_name(parts[0].unwrap()), Owner::of(binary))
        };
        let identities = Vec::from_iter(functions.iter().map(identity));
        name_all(&Vec::from_iter(&identities)).into_iter().map(|named| named.name).collect()
    }

    #[test]
    fn one_function_keeps_its_plain_name_however_it_is_reached() {
        let everywhere =
            ["/w/app /w/a/../x.h:3 (int)", "/w/app /w/b/../x.h:3 (int)", "/w/lib.so /w/x.h:3 -", "/w/app - -"];
        assert_eq!(names(&everywhere), ["f"; 4]);
        assert_eq!(names(&["/w/app /usr/include/bits/string_fortified.h:9 -", "/usr/lib/libc.so.6 - -"]), ["f"; 2]);
    }

    #[test]
    fn a_name_gets_no_more_than_sets_it_apart() {
        assert_eq!(
            names(&["/w/app /w/a.cc:1 (int)", "/w/app /w/a.cc:2 (char)", "/w/app /w/b.cc:2 (char)"]),
            ["f(int)", "f(char) [a.cc]", "f(char) [b.cc]"]
        );
        assert_eq!(
            names(&["/w/app /w/x/a.c:1 -", "/w/app /w/y/a.c:1 -", "/w/app /w/b.c:1 -", "/w/app /w/b.c:7 -"]),
            ["f [x/a.c]", "f [y/a.c]", "f [b.c:1]", "f [b.c:7]"]
        );
        assert_eq!(names(&["/w/liba.so - -", "/w/libb.so - -"]), ["f [liba.so]", "f [libb.so]"]);
    }

    #[test]
    fn the_users_function_is_not_renamed_for_anothers() {
        assert_eq!(
            names(&["/usr/bin/dash - -", "/w/app - (int)", "/usr/lib/libc.so.6 ./io/f.c:1 -"]),
            ["f [dash]", "f", "f [libc.so.6]"]
        );
    }
}
