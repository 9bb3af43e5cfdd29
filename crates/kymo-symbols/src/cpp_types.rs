//! Spells C++ types from DWARF, for the functions that GCC gives no mangled name: static ones, lambdas, and the
//! templates that are instantiated with lambdas.

use gimli::DwTag;

use super::entries::{Entries, Entry, EntryId};

/// Bounds the following of references, which in a damaged file may form a cycle.
const MAX_NESTING: usize = 16;
const MAX_TYPES_IN_A_NAME: usize = 256;
/// How GCC begins every lambda in a name. Only the parameters follow.
const GCC_LAMBDA: &str = "<lambda(";

/// `(int, char const*) const`. `None` if a type is not described here.
pub fn parameters(entries: &Entries, function: &Entry) -> Option<String> {
    const TAGS: [DwTag; 2] = [gimli::DW_TAG_formal_parameter, gimli::DW_TAG_GNU_formal_parameter_pack];
    if !entries.has_parameters(function.origin.unit) {
        return None;
    }
    let (mut types, mut qualifier) = (Vec::new(), "");
    for parameter in with_packs_spread(entries, function.origin, TAGS) {
        let spelt = type_name(entries, parameter.of_type, 0);
        if !parameter.is_artificial {
            let spelt = spelt?;
            // A parameter's own `const` is no part of the function's type.
            types.push(spelt.strip_suffix(" const").unwrap_or(&spelt).to_owned());
        } else if spelt.is_some_and(|this| this.contains(" const*")) {
            qualifier = " const";
        }
    }
    Some(format!("({}){qualifier}", types.join(", ")))
}

fn type_name(entries: &Entries, id: Option<EntryId>, nesting: usize) -> Option<String> {
    let entry = entries.get(id?).filter(|_| nesting < MAX_NESTING)?;
    let suffix = match entry.tag {
        gimli::DW_TAG_pointer_type => "*",
        gimli::DW_TAG_reference_type => "&",
        gimli::DW_TAG_rvalue_reference_type => "&&",
        gimli::DW_TAG_const_type => " const",
        gimli::DW_TAG_volatile_type => " volatile",
        gimli::DW_TAG_restrict_type => "",
        gimli::DW_TAG_array_type => "[]",
        gimli::DW_TAG_subroutine_type => "()",
        _ if is_closure(&entry) => return Some(closure_name(entries, &entry)),
        _ => return name_with_lambdas(entries, &entry),
    };
    let inner = if entry.of_type.is_some() { type_name(entries, entry.of_type, nesting + 1)? } else { "void".into() };
    Some(inner + suffix)
}

fn is_closure(entry: &Entry) -> bool {
    entry.name.is_none() && entry.line.is_some() && is_class(entry.tag)
}

fn is_class(tag: DwTag) -> bool {
    matches!(tag, gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type)
}

/// `{lambda:LINE}`, and `{lambda:LINE#2}` for the second of its function on that line.
pub fn closure_name(entries: &Entries, closure: &Entry) -> String {
    let Some(line) = closure.line else { return "{lambda}".to_owned() };
    let function = entries.parent(closure.origin).filter(|&(_, tag)| tag == gimli::DW_TAG_subprogram);
    let order = |entry: &Entry| (entry.column, entry.origin.offset);
    let is_earlier = |other: &Entry| is_closure(other) && other.line == closure.line && order(other) < order(closure);
    let neighbours = function.into_iter().flat_map(|(function, _)| entries.local_classes(function));
    match neighbours.filter_map(|id| entries.get(id)).filter(is_earlier).count() {
        0 => format!("{{lambda:{line}}}"),
        earlier => format!("{{lambda:{line}#{}}}", earlier + 1),
    }
}

/// The name of a function or class. GCC spells all lambdas of one signature alike among its template arguments, so
/// each is given its line.
pub fn name_with_lambdas(entries: &Entries, entry: &Entry) -> Option<String> {
    let name = entry.name.as_deref()?;
    let mut closures = Vec::new();
    if name.contains(GCC_LAMBDA) {
        closures_in_arguments(entries, entry, &mut closures, &mut 0);
    }
    if closures.len() != name.matches(GCC_LAMBDA).count() {
        closures.dedup();
        // A template whose parameter has no name does not describe it. With one candidate, that does no harm.
        if closures.len() != 1 {
            return Some(name.to_owned());
        }
    }
    let mut parts = name.split(GCC_LAMBDA);
    let mut spelt = parts.next()?.to_owned();
    for (part, closure) in parts.zip(closures.iter().cycle()) {
        let Some(rest) = after_parentheses(part).and_then(|rest| rest.split_once('>')) else {
            return Some(name.to_owned());
        };
        // A scope is spelt `main(int, char**)::`, where the function's own name is `main`.
        if let Some(scope) = spelt.strip_suffix(")::").and_then(before_parentheses) {
            spelt = format!("{scope}::");
        }
        spelt = spelt + closure + if rest.1.starts_with(" >") { &rest.1[1..] } else { rest.1 };
    }
    Some(spelt)
}

/// In the order in which the name spells them.
fn closures_in_arguments(entries: &Entries, template: &Entry, closures: &mut Vec<String>, visited: &mut usize) {
    const TAGS: [DwTag; 2] = [gimli::DW_TAG_template_type_parameter, gimli::DW_TAG_GNU_template_parameter_pack];
    for argument in with_packs_spread(entries, template.origin, TAGS) {
        let types = std::iter::successors(Some(argument), |it| entries.get(it.of_type?));
        let Some(class) = types.take(MAX_NESTING).find(|it| is_class(it.tag)) else { continue };
        *visited += 1;
        if *visited > MAX_TYPES_IN_A_NAME {
            return;
        }
        // Its name begins with the scopes that it lies in.
        let parent = |it: &Entry| entries.get(entries.parent(it.origin)?.0);
        let scopes = Vec::from_iter(std::iter::successors(Some(class), parent).take(MAX_NESTING));
        for scope in scopes.iter().rev() {
            if is_closure(scope) {
                closures.push(closure_name(entries, scope));
            } else if is_class(scope.tag) && scope.name.as_ref().is_some_and(|name| name.contains(GCC_LAMBDA)) {
                closures_in_arguments(entries, scope, closures, visited);
            }
        }
    }
}

/// The children with the first tag, also where one with the second holds them.
fn with_packs_spread(entries: &Entries, parent: EntryId, tags @ [single, _]: [DwTag; 2]) -> Vec<Entry> {
    let spread =
        |child: Entry| if child.tag == single { vec![child] } else { entries.children(child.origin, &[single]) };
    entries.children(parent, &tags).into_iter().flat_map(spread).collect()
}

/// `text` begins just inside a parenthesis.
fn after_parentheses(text: &str) -> Option<&str> {
    Some(&text[unmatched(text.bytes().enumerate(), b'(', b')')? + 1..])
}

/// `text` ends just inside a parenthesis.
fn before_parentheses(text: &str) -> Option<&str> {
    Some(&text[..unmatched(text.bytes().enumerate().rev(), b')', b'(')?])
}

/// The offset of the first `closing` that no `opening` comes before.
fn unmatched(bytes: impl Iterator<Item = (usize, u8)>, opening: u8, closing: u8) -> Option<usize> {
    let mut depth = 0;
    for (at, byte) in bytes {
        depth += i32::from(byte == opening) - i32::from(byte == closing);
        if depth < 0 {
            return Some(at);
        }
    }
    None
}
