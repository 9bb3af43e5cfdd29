//! Which of a crate's modules name each other's items, read from its source.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// A module's names from the crate's root down, or a path as the source spells it.
pub type Names = Vec<String>;

#[derive(Default)]
struct Module {
    /// What its `use` declarations bring into scope, by the name that each gets.
    aliases: BTreeMap<String, Names>,
    paths: Vec<Names>,
}

/// Pairs of a module and one that defines something that it names. Re-exports are seen through, and tests left out.
pub fn imports(root_file: &Path) -> BTreeSet<(Names, Names)> {
    let mut modules = BTreeMap::new();
    load(root_file, root_file.parent().unwrap(), Vec::new(), &mut modules);
    let mut found = BTreeSet::new();
    for (name, module) in &modules {
        found.extend(module.paths.iter().filter_map(|path| Some((name.clone(), resolve(&modules, name, path)?))));
    }
    found
}

fn load(file: &Path, folder: &Path, name: Names, modules: &mut BTreeMap<Names, Module>) {
    let source = fs::read_to_string(file).unwrap();
    let mut module = Module::default();
    let tokens = tokens(&source);
    let mut rest = &tokens[..];
    while !rest.is_empty() {
        match rest {
            ["#", "[", "cfg", "(", "test", ")", "]", ..] => skip_item(&mut rest),
            ["pub", "(", "in" | "crate" | "super", ..] => {
                rest = &rest[rest.iter().position(|&it| it == ")").unwrap()..]
            }
            ["mod", child, ";", after @ ..] => {
                let inner = folder.join(child);
                let file = [inner.with_extension("rs"), inner.join("mod.rs")].into_iter().find(|it| it.exists());
                load(&file.expect(child), &inner, [&name[..], &[child.to_string()]].concat(), modules);
                rest = after;
            }
            ["use", after @ ..] if after[0] != "<" => {
                rest = after;
                use_tree(&mut rest, Vec::new(), &mut module);
            }
            [first, "::", ..] if is_word(first) => module.paths.push(path(&mut rest)),
            _ => rest = &rest[1..],
        }
    }
    modules.insert(name, module);
}

/// The module that defines what `path` names, or none if that is another crate's.
fn resolve(modules: &BTreeMap<Names, Module>, from: &Names, path: &[String]) -> Option<Names> {
    let mut here = from.clone();
    for (index, word) in path.iter().enumerate() {
        let child = [&here[..], std::slice::from_ref(word)].concat();
        match (word.as_str(), modules[&here].aliases.get(word)) {
            ("crate", _) => here.clear(),
            ("super", _) => drop(here.pop()),
            ("self", _) => {}
            _ if modules.contains_key(&child) => here = child,
            (_, Some(alias)) if alias[0] != *word => {
                return resolve(modules, &here, &[alias, &path[index + 1..]].concat());
            }
            _ => return (index > 0).then_some(here),
        }
    }
    Some(here)
}

fn use_tree(rest: &mut &[&str], mut prefix: Names, module: &mut Module) {
    prefix.extend(path(rest).into_iter().filter(|word| word != "self"));
    if rest[0] == "{" {
        while rest[0] != "}" {
            *rest = &rest[1..];
            if rest[0] != "}" {
                use_tree(rest, prefix.clone(), module);
            }
        }
        *rest = &rest[1..];
        return;
    }
    let (name, length) = match rest {
        ["as", name, ..] => (name.to_string(), 2),
        ["*", ..] => ("*".into(), 1),
        _ => (prefix.last().cloned().unwrap_or_default(), 0),
    };
    *rest = &rest[length..];
    module.aliases.insert(name, prefix.clone());
    module.paths.push(prefix);
}

fn path(rest: &mut &[&str]) -> Names {
    let mut names = Vec::new();
    while let [word, after @ ..] = rest
        && is_word(word)
    {
        names.push(word.to_string());
        *rest = after;
        let Some(after) = rest.strip_prefix(&["::"]) else { break };
        *rest = after;
    }
    names
}

fn skip_item(rest: &mut &[&str]) {
    let mut depth = 0;
    while let Some(&token) = rest.split_off_first() {
        depth += i32::from(token == "{") - i32::from(token == "}");
        if depth <= 0 && ["}", ";"].contains(&token) {
            return;
        }
    }
}

fn is_word(token: &str) -> bool {
    token.starts_with(|letter: char| letter.is_alphabetic() || letter == '_')
}

/// Words and punctuation, without comments, strings and characters.
fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let past = |skipped: usize, end: &str| skipped + text[skipped..].find(end).unwrap() + end.len();
        let (length, is_token) = match text.as_bytes() {
            [b'/', b'/', ..] => (past(2, "\n"), false),
            [b'/', b'*', ..] => (past(2, "*/"), false),
            [b'r', b'"', ..] => (past(2, "\""), false),
            [b'r', b'#', b'"', ..] => (past(3, "\"#"), false),
            [b'"', inside @ ..] => {
                let mut end = 0;
                while inside[end] != b'"' {
                    end += 1 + usize::from(inside[end] == b'\\');
                }
                (end + 2, false)
            }
            [b'\'', b'\\', ..] => (past(3, "'"), false),
            [b'\'', _, b'\'', ..] => (3, false),
            [b':', b':', ..] => (2, true),
            _ if is_word(text) => (text.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap(), true),
            _ => (first.len_utf8(), !first.is_whitespace()),
        };
        let (token, after) = text.split_at(length);
        tokens.extend(is_token.then_some(token));
        text = after;
    }
    tokens
}
