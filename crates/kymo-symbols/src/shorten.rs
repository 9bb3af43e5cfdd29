//! Cuts demangled names down, minding their brackets.

use super::FOLDED;

const MOST_PARAMETER_BYTES: usize = 32;

/// A name for a narrow column: the last scope and the function, without template arguments. What was added to tell it
/// from another of its name stays.
pub fn shorten(name: &str) -> String {
    if name.starts_with('[') {
        return name.to_owned();
    }
    let (functions, place) = split_place(name);
    let short = |function: &str| {
        let (function, stub) = function.strip_suffix("@plt").map_or((function, ""), |function| (function, "@plt"));
        let parameters = parameters(function).unwrap_or_default();
        let shown = if parameters.len() > MOST_PARAMETER_BYTES { "(…)" } else { parameters };
        last_scope(&function[..function.len() - parameters.len()]) + shown + stub
    };
    Vec::from_iter(folded(functions).into_iter().map(short)).join(FOLDED) + place
}

/// The names in the source of the functions that a row stands for: without the parameters or the file that it may have
/// been given, and one for each folded function.
pub fn plain_names(name: &str) -> Vec<&str> {
    let plain = |function| &function[..str::len(function) - parameters(function).map_or(0, str::len)];
    folded(split_place(name).0).into_iter().map(plain).collect()
}

/// Splits `helper [a.c]`, or the `relax #2` of a site without a line, before the space.
fn split_place(name: &str) -> (&str, &str) {
    let is_place =
        |&at: &usize| name[..at].ends_with(' ') && name[at..].starts_with(['[', '#']) && !name[at..].starts_with("[]");
    outside_brackets(name).find(is_place).map_or((name, ""), |at| name.split_at(at - 1))
}

fn folded(name: &str) -> Vec<&str> {
    let (mut functions, mut start) = (Vec::new(), 0);
    for at in outside_brackets(name).filter(|&at| name[at..].starts_with(FOLDED)) {
        functions.extend(name.get(start..at));
        start = at + FOLDED.len();
    }
    functions.push(&name[start..]);
    functions
}

/// The end of a name, from its own parameters on: `(int) const`.
pub fn parameters(name: &str) -> Option<&str> {
    let last = *components(name).last()?;
    let start = operator_length(last).max(1);
    Some(&last[outside_brackets(last).find(|&at| at >= start && last[at..].starts_with('('))?..])
}

fn last_scope(name: &str) -> String {
    let mut path: Vec<String> = Vec::new();
    for (index, component) in components(name).into_iter().enumerate() {
        match component.strip_prefix('<').and_then(|inner| inner.strip_suffix('>')) {
            _ if component == "(anonymous namespace)" => {}
            _ if is_lambda(component) => path.push("{lambda}".to_owned()),
            _ if component.starts_with("{closure") || component == "{{closure}}" => path.push("{closure}".to_owned()),
            // Rust's `<Type as Trait>` and `<impl Trait for Type>`, else the arguments of `function::<T>`.
            Some(inner) if index == 0 || inner.starts_with("impl ") => path.push(implementing_type(inner)),
            Some(_) => {}
            None => path.push(without_arguments(component)),
        }
    }
    if path.len() > 1 && path[path.len() - 2] == "{lambda}" && path[path.len() - 1] == "operator()" {
        path.pop();
    }
    // A lambda is known by the function that it is written in.
    let anonymous = path.iter().rev().take_while(|component| component.starts_with('{')).count();
    let short = path[path.len().saturating_sub(2 + anonymous)..].join("::");
    if short.is_empty() { name.to_owned() } else { short }
}

/// Drops what the demangler leaves of signatures in a local name: `f(int)::Local::g const` reads `f::Local::g`.
pub fn without_parameters(name: &str) -> String {
    let bare = components(name).into_iter().map(|component| {
        let start = operator_length(component).max(1);
        let parameters = outside_brackets(component).find(|&at| at >= start && component[at..].starts_with('('));
        let component = &component[..parameters.unwrap_or(component.len())];
        [" &&", " &", " volatile", " const"].iter().fold(component, |rest, word| rest.trim_end_matches(word))
    });
    bare.collect::<Vec<_>>().join("::")
}

fn is_lambda(component: &str) -> bool {
    ["{lambda", "<lambda", "$_"].iter().any(|prefix| component.starts_with(prefix))
}

fn implementing_type(inner: &str) -> String {
    let find = |word: &str| outside_brackets(inner).find(|&at| inner[at..].starts_with(word));
    let name = match (find(" as "), find(" for ")) {
        (Some(end), _) => &inner[..end],
        (None, Some(at)) => &inner[at + " for ".len()..],
        (None, None) => inner.strip_prefix("impl ").unwrap_or(inner),
    };
    without_arguments(components(name).last().unwrap_or(&name))
}

fn without_arguments(component: &str) -> String {
    let start = operator_length(component).max(1);
    let arguments = outside_brackets(component).find(|&at| at >= start && component[at..].starts_with(['<', '(']));
    component[..arguments.unwrap_or(component.len())].trim_end().to_owned()
}

/// Splits at each `::` outside brackets. The type of a conversion operator stays whole.
fn components(name: &str) -> Vec<&str> {
    let mut components = Vec::new();
    let mut start = 0;
    for at in outside_brackets(name) {
        let is_conversion = name[start..].starts_with("operator ") && at > start && !name[..at].ends_with(')');
        if at >= start && name[at..].starts_with("::") && !is_conversion {
            components.push(&name[start..at]);
            start = at + 2;
        }
    }
    components.push(&name[start..]);
    components
}

/// The offsets of the characters that no bracket encloses, outermost opening brackets included.
fn outside_brackets(name: &str) -> impl Iterator<Item = usize> {
    let mut open = Vec::new();
    let mut operator_end = 0;
    let mut previous = ' ';
    name.char_indices().filter_map(move |(at, character)| {
        let is_outside = open.is_empty();
        if character == 'o' && !previous.is_alphanumeric() && previous != '_' {
            operator_end = at + operator_length(&name[at..]);
        }
        match character {
            _ if at < operator_end => {}
            '(' | '[' | '{' => open.push(character),
            // Within other brackets these may be comparisons, and need no matching.
            '<' if open.last().is_none_or(|&bracket| bracket == '<') => open.push(character),
            '>' if open.last() == Some(&'<') && previous != '-' => drop(open.pop()),
            ')' | ']' | '}' => drop(open.pop()),
            _ => {}
        }
        previous = character;
        is_outside.then_some(at)
    })
}

/// The length of a leading operator that is spelt with brackets, else 0.
fn operator_length(text: &str) -> usize {
    const LONGEST_FIRST: &[&str] = &["<=>", "<<=", ">>=", "->*", "()", "[]", "<<", ">>", "<=", ">=", "->", "<", ">"];
    let Some(rest) = text.strip_prefix("operator") else { return 0 };
    LONGEST_FIRST.iter().find(|symbol| rest.starts_with(*symbol)).map_or(0, |symbol| "operator".len() + symbol.len())
}
