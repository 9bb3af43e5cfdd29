//! A loaded binary's file, which has what the loader leaves out: names, lines and some unwind tables.
//!
//! | Modules | Job |
//! |---|---|
//! | `binary_file` | Opening it, even if it was deleted or replaced, or never had a path |
//! | `held`, `remapped` | The two ways to a library's file that need no path |
//! | `sections`, `decompress`, `buffer` | Reading a section |
//! | `debug_file` | Finding its separate debug file |
//! | `tables` | The unwind tables that are not loaded, or have no index |
//!
//! Files are read and never mapped for reading, since they may be cut. All of this opens descriptors, so it runs on a
//! thread of kymo's or inside `with_private_table`. It is safe in a signal handler.

mod binary_file;
mod buffer;
mod debug_file;
mod decompress;
pub mod held;
mod remapped;
mod sections;
mod tables;

pub use binary_file::BinaryFile;
pub use tables::FileTables;
