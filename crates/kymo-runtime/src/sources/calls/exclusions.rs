//! The functions that `--include` and `--exclude` leave out, from the lists that the launcher made.

use kymo_format::layout::{self, BinaryKey};
use kymo_format::sample::Frame;
use kymo_format::settings::Settings;
use rustix::fs::OFlags;

use crate::os::map::Map;
use crate::os::text::{CStrBuffer, PATH_BYTES};
use crate::os::{descriptors, file, memory, stack};
use crate::recorder::Image;
use crate::unwind::modules;

/// Sorted addresses, by module id.
#[derive(zerocopy::FromZeros)]
pub struct Exclusions(Map<&'static [u64]>);

impl Exclusions {
    pub fn has(&mut self, image: &Image, function: Frame) -> bool {
        let module = function.module();
        if image.settings.has(Settings::HAS_FILTERS) && self.0.get(module.into()).is_none() {
            self.0.insert(module.into(), stack::on_spare(|| read_list(image, module)).flatten().unwrap_or_default());
        }
        self.0.get(module.into()).is_some_and(|list| list.binary_search(&function.address()).is_ok())
    }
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
