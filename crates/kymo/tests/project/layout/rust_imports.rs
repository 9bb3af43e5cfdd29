//! Which of a crate's modules name each other's items, read from its source.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, UseTree};

/// A module's names from the crate's root down, or a path as the source spells it.
pub type Names = Vec<String>;

#[derive(Default)]
struct Module {
    /// What its `use` declarations bring into scope, by the name that each gets.
    aliases: BTreeMap<String, Names>,
    paths: Vec<Names>,
    /// The modules that it declares, and that have files of their own.
    children: Vec<String>,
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
    let source = syn::parse_file(&fs::read_to_string(file).unwrap());
    let mut module = Module::default();
    module.visit_file(&source.unwrap_or_else(|error| panic!("{}: {error}", file.display())));
    for child in &module.children {
        let inner = folder.join(child);
        let file = [inner.with_extension("rs"), inner.join("mod.rs")].into_iter().find(|it| it.exists());
        load(&file.expect(child), &inner, [&name[..], std::slice::from_ref(child)].concat(), modules);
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

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|it| it.path().is_ident("cfg") && it.parse_args::<syn::Ident>().is_ok_and(|it| it == "test"))
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &syn::Item) {
        match item {
            syn::Item::Mod(syn::ItemMod { attrs, .. })
            | syn::Item::Use(syn::ItemUse { attrs, .. })
            | syn::Item::Fn(syn::ItemFn { attrs, .. })
            | syn::Item::Impl(syn::ItemImpl { attrs, .. })
                if is_for_tests(attrs) => {}
            syn::Item::Mod(module) if module.content.is_none() => self.children.push(module.ident.to_string()),
            syn::Item::Use(declaration) => self.add_use(&declaration.tree, Vec::new()),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item_fn(&mut self, method: &syn::ImplItemFn) {
        if !is_for_tests(&method.attrs) {
            visit::visit_impl_item_fn(self, method);
        }
    }

    /// `pub(in path)` uses nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_path(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_paths_in(call.tokens.clone());
    }
}

impl Module {
    fn add_path(&mut self, path: Names) {
        if path.len() > 1 {
            self.paths.push(path);
        }
    }

    fn add_use(&mut self, tree: &UseTree, mut path: Names) {
        let (last, alias) = match tree {
            UseTree::Path(step) => return self.add_use(&step.tree, [path, vec![step.ident.to_string()]].concat()),
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.add_use(tree, path.clone())),
            UseTree::Glob(_) => return self.paths.push(path),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        if last != "self" {
            path.push(last.to_string());
        }
        self.aliases.insert(alias.unwrap_or_else(|| path[path.len() - 1].clone()), path.clone());
        self.paths.push(path);
    }

    /// A macro's body has no grammar, so any words that `::` joins are taken for a path.
    fn add_paths_in(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Names::new(), 0);
        for token in tokens {
            match token {
                TokenTree::Punct(mark) if mark.as_char() == ':' => colons += 1,
                TokenTree::Ident(word) if colons == 2 => {
                    path.push(word.to_string());
                    colons = 0;
                }
                other => {
                    self.add_path(std::mem::take(&mut path));
                    colons = 0;
                    match other {
                        TokenTree::Ident(word) => path.push(word.to_string()),
                        TokenTree::Group(group) => self.add_paths_in(group.stream()),
                        _ => {}
                    }
                }
            }
        }
        self.add_path(path);
    }
}
