//! Plain words for the functions that a compiler writes, and that have no name in the source.

const INITIALISERS: &str = "static initialisers";
const DESTRUCTORS: &str = "static destructors";
const THREAD_INITIALISERS: &str = "thread-local initialisers";

/// What to call a function whose demangled name is this.
pub fn stand_in(name: &str) -> Option<&'static str> {
    const BY_PREFIX: [(&str, &str); 14] = [
        ("_GLOBAL__sub_I_", INITIALISERS),
        ("_GLOBAL__I_", INITIALISERS),
        ("__static_initialization_and_destruction_", INITIALISERS),
        ("__cxx_global_var_init", INITIALISERS),
        ("_sub_I_", INITIALISERS),
        ("_sub_D_", DESTRUCTORS),
        ("_GLOBAL__sub_D_", DESTRUCTORS),
        ("_GLOBAL__D_", DESTRUCTORS),
        ("__cxx_global_array_dtor", DESTRUCTORS),
        ("__do_global_dtors_aux", DESTRUCTORS),
        ("__tcf_", DESTRUCTORS),
        ("__tls_init", THREAD_INITIALISERS),
        ("_ZTH", THREAD_INITIALISERS),
        ("_ZTW", THREAD_INITIALISERS),
    ];
    // The C library has a `__tls_init_tp` of its own.
    BY_PREFIX.iter().find(|(prefix, _)| name.starts_with(prefix) && name != "__tls_init_tp").map(|&(_, words)| words)
}

pub fn is_stand_in(name: &str) -> bool {
    [INITIALISERS, DESTRUCTORS, THREAD_INITIALISERS].contains(&name)
}

/// GCC's names for a lambda's constructor, its destructor, and the function that a pointer to it holds.
pub fn member_of_closure(name: &str) -> &str {
    match name {
        "<lambda>" => "{constructor}",
        "~<lambda>" => "{destructor}",
        "_FUN" => "{as function pointer}",
        _ => name,
    }
}

/// clang calls the lambdas of a file `$_0`, `$_1` and so on.
pub fn with_clang_lambdas(name: &str) -> String {
    let mut parts = name.split("$_");
    let mut spelt = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (digits, rest) = part.split_at(part.find(|it: char| !it.is_ascii_digit()).unwrap_or(part.len()));
        match digits.parse::<u32>() {
            Ok(number) if !spelt.ends_with(char::is_alphanumeric) => {
                spelt += &format!("{{lambda#{}}}{rest}", u64::from(number) + 1);
            }
            _ => spelt += &format!("$_{part}"),
        }
    }
    spelt
}
