//! Copies the user's binaries into the experiment while the job runs, so that a rebuild after a kill spoils nothing.

use core::mem::MaybeUninit;

use kymo_format::layout::{self, ArchivePolicy, BinaryKey};
use kymo_format::settings::Flag;
use rustix::fd::OwnedFd;
use rustix::fs::{Access, Mode, OFlags};
use rustix::io::Errno;

use crate::os::file;
use crate::os::text::{CStrBuffer, PATH_BYTES};
use crate::recorder::Image;
use crate::unwind::modules::{self, Module};

/// `done` is the number of modules that earlier calls have handled.
pub fn copy_new_modules(image: &Image, done: &mut usize) {
    for module in modules::all().skip(*done) {
        *done += 1;
        let fact = module.fact();
        let is_wanted = !fact.is_runtime && !image.settings.has(Flag::NO_ARCHIVE) && is_worth_keeping(module);
        if is_wanted || module.vdso_image().is_some() {
            let _ = copy(image, module);
        }
    }
}

fn is_worth_keeping(module: &Module) -> bool {
    // Only the first directories of these paths matter, so a short buffer will do.
    let mut room = [[MaybeUninit::uninit(); 512]; 2];
    let ([program, directory], user) = (&mut room, rustix::process::geteuid().as_raw());
    let own_paths = [(c"/proc/self/exe", program), (c"/proc/self/cwd", directory)]
        .map(|(link, room)| rustix::fs::readlinkat_raw(rustix::fs::CWD, link, room).map_or(&[][..], |(path, _)| path));
    ArchivePolicy { user, own_paths }.keeps(module.fact().path, || Some(rustix::fs::stat(module.path).ok()?.st_uid))
}

/// Of all the job's processes, the one that creates the partial file makes the copy.
fn copy(image: &Image, module: &Module) -> Result<(), Errno> {
    let fact = module.fact();
    let mut path = CStrBuffer::<PATH_BYTES>::new();
    path.push(image.launch_directory.to_bytes()).push(b"/../").push(layout::BINARIES.as_bytes());
    let _ = rustix::fs::mkdir(path.as_c_str(), Mode::from_raw_mode(0o777));
    let whole = path.format(format_args!("/{}", BinaryKey::from(&fact))).as_c_str();
    if rustix::fs::access(whole, Access::EXISTS).is_ok() {
        return Ok(());
    }
    file::check_size_limit(fact.size)?;
    let mut partial = CStrBuffer::<PATH_BYTES>::new();
    let partial = partial.push(whole.to_bytes()).push(layout::PARTIAL_SUFFIX.as_bytes()).as_c_str();
    let target = file::open(partial, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
    let written = match module.vdso_image() {
        Some(image) => rustix::io::write(&target, image)
            .and_then(|count| if count == image.len() { Ok(()) } else { Err(Errno::NOSPC) }),
        None => copy_file(module, &target),
    };
    written.and_then(|()| rustix::fs::rename(partial, whole)).inspect_err(|_| _ = rustix::fs::unlink(partial))
}

fn copy_file(module: &Module, target: &OwnedFd) -> Result<(), Errno> {
    let (source, fact) = (file::open(module.path, OFlags::RDONLY)?, module.fact());
    let check_same_build =
        || match file::size_and_modified_ns(&rustix::fs::fstat(&source)?) == (fact.size, fact.modified_ns) {
            true => Ok(()),
            false => Err(Errno::STALE),
        };
    check_same_build()?;
    let mut offset = 0;
    while offset < fact.size {
        let rest = (fact.size - offset) as usize;
        if rustix::fs::sendfile(target, &source, Some(&mut offset), rest)? == 0 {
            return Err(Errno::STALE);
        }
    }
    check_same_build()
}
