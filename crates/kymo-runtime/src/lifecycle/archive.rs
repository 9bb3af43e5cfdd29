//! Copies the user's binaries into the experiment while the job runs, so that a rebuild after a kill spoils nothing.

use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};

use kymo_format::layout::{self, ArchivePolicy, BinaryKey};
use kymo_format::settings::Flag;
use rustix::fd::OwnedFd;
use rustix::fs::{Access, Mode, OFlags};
use rustix::io::Errno;

use crate::os::text::{CStrBuffer, PATH_BYTES};
use crate::os::{self, descriptors, file, stack};
use crate::recorder::{self, Image};
use crate::unwind::modules::{self, Module};

/// How many modules have been copied or passed over. A forked child leaves those to its parent.
static HANDLED: AtomicUsize = AtomicUsize::new(0);
/// The id of the process, while one of its threads is copying. In a forked child it is therefore free.
static COPYING_PID: AtomicU32 = AtomicU32::new(0);

fn is_behind() -> bool {
    HANDLED.load(SeqCst) < modules::count()
}

/// On the helper. It leaves the work to any other thread that is at it.
pub fn copy_new_modules(image: &Image) {
    if is_behind() && claim(image) {
        copy_and_release(image);
    }
}

/// After `dlclose`, since the program may at once build the library anew. It does not wait for other binaries' sake.
pub fn finish_copies_of_unloaded() {
    let may_be_wanted = |module: &Module| module.is_deleted || layout::is_users_own(module.path.to_bytes());
    if modules::all().skip(HANDLED.load(SeqCst)).any(|module| may_be_wanted(module) && module.is_unloaded()) {
        finish_copies();
    }
}

/// On a thread of the program's, before the image ends. After that a deleted file is gone, and any other may be rebuilt.
pub fn finish_copies() {
    while is_behind()
        && let Some(image) = recorder::own_image()
    {
        let copy_if_free = || claim(image).then(|| descriptors::with_private_table(|_| copy_and_release(image)));
        match stack::on_spare(copy_if_free) {
            Some(None) => os::sleep_briefly(),
            _ => return,
        }
    }
}

fn claim(image: &Image) -> bool {
    COPYING_PID.swap(image.pid, SeqCst) != image.pid
}

fn copy_and_release(image: &Image) {
    for module in modules::all().skip(HANDLED.load(SeqCst)) {
        let is_wanted = !module.is_runtime()
            && !image.settings.has(Flag::NO_ARCHIVE)
            && (module.is_deleted || is_worth_keeping(module));
        if is_wanted || module.vdso_image().is_some() {
            let _ = copy(image, module);
        }
        HANDLED.fetch_add(1, SeqCst);
    }
    COPYING_PID.store(0, SeqCst);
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
    let (source, fact) = (module.open().ok_or(Errno::STALE)?, module.fact());
    source.copy_to(target)?;
    if source.is_unchanged(fact.size, fact.modified_ns) { Ok(()) } else { Err(Errno::STALE) }
}
