//! Follows the libraries that are opened with `RTLD_DEEPBIND`.
//!
//! Such a library looks for a function among the libraries that it needs before it looks in the global scope, so it finds
//! the C library's and not kymo's wrapper. Its references are redirected before its constructors run. Each still ends
//! up in the function that it would reach without kymo.

use super::exports;
use crate::os::binary::link_map::LinkMap;
use crate::os::binary::symbol_table::{HashedName, SymbolTable};
use crate::os::binary::{self, Binary};
use crate::os::resolve;
use crate::sources;

/// For the binaries from this position in the loader's list on. Call it only inside `dlopen`.
pub fn redirect(first_position: usize) {
    // SAFETY: the loader's lock is held, so the list stays as it is.
    let new = unsafe { LinkMap::all() }.skip(first_position);
    for map in new.filter(|map| map.searched_first().next().is_some()) {
        if let Some(library) = map.binary() {
            exports::for_each_own_library(|wrappers| redirect_to(wrappers, map, &library));
        }
    }
}

fn redirect_to(wrappers: &Binary, map: LinkMap, library: &Binary) {
    let Some(wrappers) = SymbolTable::of(wrappers) else { return };
    for reference in library.address_references() {
        let name = HashedName::new(reference.name());
        // `exports` has seen to the hidden ones.
        let Some(wrapper) = wrappers.find(name).filter(|&symbol| !wrappers.is_hidden(symbol, name.hash)) else {
            continue;
        };
        let wrapper = wrappers.address(wrapper);
        let Some(real) = map.definition_of(library, &reference).filter(|&it| it != wrapper && !binary::is_own(it))
        else {
            continue;
        };
        // The two differ where the program has an allocator of its own, for one.
        let is_wrapped = resolve::next_definition(name.text) == Some(real as usize);
        let replacement = is_wrapped.then_some(wrapper).or_else(|| sources::replacement(name.text, &|| Some(real)));
        if let Some(replacement) = replacement {
            // SAFETY: it goes on to the real function, and the loader's lock is held.
            unsafe { library.bind(&reference, replacement) };
        }
    }
}
