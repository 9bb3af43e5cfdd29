//! The functions that `--include` and `--exclude` leave out, from the lists that the launcher made.

use kymo_format::layout::{self, BinaryKey};
use kymo_format::settings::Flag;
use kymo_format::stack::Frame;
use rustix::fs::OFlags;

use crate::os::append_list::AppendList;
use crate::os::text::{CStrBuffer, PATH_BYTES};
use crate::os::{descriptors, file, memory, stack};
use crate::recorder::Image;
use crate::unwind::modules;

struct Exclusions {
    module: u16,
    sorted_addresses: &'static [u64],
}

static LISTS: AppendList<Exclusions> = AppendList::new();

pub fn is_excluded(image: &Image, function: Frame) -> bool {
    if !image.settings.has(Flag::HAS_FILTERS) {
        return false;
    }
    let module = function.module();
    let is_modules = |list: &Exclusions| list.module == module;
    let list = LISTS.iter().find(|list| is_modules(list)).or_else(|| {
        let sorted_addresses = stack::on_spare(|| read_list(image, module))?.unwrap_or_default();
        LISTS.add(Exclusions { module, sorted_addresses }, is_modules)
    });
    list.is_some_and(|list| list.sorted_addresses.binary_search(&function.address()).is_ok())
}

fn read_list(image: &Image, module: u16) -> Option<&'static [u64]> {
    let (module, mut path) = (modules::by_id(module)?.fact(), CStrBuffer::<PATH_BYTES>::new());
    path.push(image.launch_directory.to_bytes()).format(format_args!(
        "/../{}/{}",
        layout::EXCLUDED,
        BinaryKey::from(&module)
    ));
    // A copy, since a mapping would fault if the file were cut.
    descriptors::with_private_table(|_| {
        let list = file::open(path.as_c_str(), OFlags::RDONLY).ok()?;
        let bytes = rustix::fs::fstat(&list).ok()?.st_size as usize;
        let start = memory::allocate(bytes)?.as_ptr();
        // SAFETY: the memory is new, aligned, large enough, and never freed.
        unsafe {
            let read = rustix::io::read(list, core::slice::from_raw_parts_mut(start, bytes)).ok()?;
            Some(core::slice::from_raw_parts(start.cast(), read / size_of::<u64>()))
        }
    })
}
