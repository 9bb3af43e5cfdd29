//! `MPI_Comm_spawn` and `MPI_Comm_spawn_multiple`.
//!
//! MPI's launcher starts the workers with its own environment, and no info key that every library knows adds to that.
//! So each command is put behind `kymo run-spawned`, which finds it as the launcher would have and records it. The
//! program's own arguments are never changed, and whatever is unusual about them leaves the call as it is.

use core::ffi::{CStr, c_char, c_int};
use core::ptr::NonNull;

use kymo_format::layout;
use rustix::fs::Access;

use super::{Invocation, creation};
use crate::os::text::{CStrBuffer, PATH_BYTES};
use crate::os::{memory, resolve};
use crate::sources::mpi::function::Role;
use crate::sources::mpi::handles;
use crate::sources::mpi::library::MpiLibrary;

type Argument = *const c_char;
type Path = CStrBuffer<PATH_BYTES>;

/// What kymo adds to each argument list: the verb, the launch directory, the world's name, the command and the final
/// null.
const ADDED_ARGUMENTS: usize = 5;

/// One command of the call, as the program gave it.
struct Command {
    name: &'static CStr,
    /// Without the final null.
    arguments: &'static [Argument],
    info: usize,
}

/// What the library gets in place of the program's arguments: one entry of each array a command.
struct SpawnArguments<'a> {
    /// Each is kymo's path.
    names: &'a mut [Argument],
    argument_lists: &'a mut [*const Argument],
    /// Handles of the library's own size, packed.
    infos: &'a mut [u8],
    /// The handles among those that are kymo's own copies, or 0.
    copied_infos: &'a mut [usize],
}

pub fn spawn(call: &mut Invocation, mpi: &MpiLibrary) -> i32 {
    let Some((kymo, count, bytes)) = plan(call, mpi) else { return creation::derive(call, mpi) };
    let Some(start) = memory::map(bytes) else { return creation::derive(call, mpi) };
    let (mut arena, mut world) = (Arena { start, used: 0, bytes }, CStrBuffer::<64>::new());
    world.format(format_args!("spawn-{}-{:x}", call.log.image.pid, call.log.call().entered));
    let mut replacement = SpawnArguments::new(&mut arena, count);
    if let Some(replacement) = &mut replacement
        && replacement.fill(call, mpi, &mut arena, [kymo, world.as_c_str()]).is_some()
    {
        replacement.apply(call, mpi);
    }
    let code = creation::derive(call, mpi);
    for info in replacement.iter_mut().flat_map(|it| it.copied_infos.iter_mut()).filter(|info| **info != 0) {
        // SAFETY: it is a copy that `fill` made.
        unsafe { call_info_function(call, c"PMPI_Info_free", [&raw mut *info as usize]) };
    }
    // SAFETY: the call is over, and the library has copied what it needs.
    unsafe { memory::unmap(start, bytes) };
    code
}

/// kymo's path, the number of commands, and the bytes that their replacement needs. Only the root's arguments count.
fn plan(call: &Invocation, mpi: &MpiLibrary) -> Option<(&'static CStr, usize, usize)> {
    let kymo = environment_variable(layout::SPAWN_VARIABLE).filter(|path| is_executable(path))?;
    let spawners = mpi.handle(call.arguments.word(Role::SpawnComm)?);
    handles::lock().communicators.find(spawners)?;
    // SAFETY: a communicator stays in the tables only until it is freed.
    if unsafe { mpi.rank(spawners) }?.0 as i32 != call.arguments.int(Role::Root)? {
        return None;
    }
    let count = usize::try_from(call.arguments.int(Role::Length).unwrap_or(1)).ok()?;
    let mut bytes = 0;
    for index in 0..count {
        // Beside its words, each has an entry in four arrays, and one more word makes up for alignment.
        bytes +=
            (command(call, mpi, index)?.arguments.len() + ADDED_ARGUMENTS + 5) * size_of::<Argument>() + PATH_BYTES;
    }
    Some((kymo, count, bytes))
}

/// `None` for null pointers, which it is for MPI to reject.
fn command(call: &Invocation, mpi: &MpiLibrary, index: usize) -> Option<Command> {
    let arguments = &call.arguments;
    // SAFETY: this is the root, whose arguments MPI defines so. `MPI_ARGV_NULL` and `MPI_ARGVS_NULL` are null in every
    // family. Nothing here is used after the call.
    unsafe {
        let (name, list, info): (Argument, *const Argument, _) = match arguments.has(Role::Length) {
            true => (
                arguments.element(Role::Command, index)?,
                arguments.element(Role::Argv, index).unwrap_or(core::ptr::null()),
                mpi.handle_at(arguments.word(Role::Info)?, index)?,
            ),
            false => (
                arguments.word(Role::Command)? as _,
                arguments.word(Role::Argv)? as _,
                mpi.handle(arguments.word(Role::Info)?),
            ),
        };
        let length = (0..).take_while(|&word| !list.is_null() && !(*list.add(word)).is_null()).count();
        let arguments = if length == 0 { &[] } else { core::slice::from_raw_parts(list, length) };
        (!name.is_null() && info != 0).then(|| Command { name: CStr::from_ptr(name), arguments, info: info as usize })
    }
}

impl<'a> SpawnArguments<'a> {
    fn new(arena: &mut Arena, count: usize) -> Option<Self> {
        // SAFETY: zeros are valid pointers and numbers, and `spawn` unmaps the arena last.
        unsafe {
            Some(Self {
                names: arena.take(count)?,
                argument_lists: arena.take(count)?,
                infos: arena.take(count * size_of::<usize>())?,
                copied_infos: arena.take(count)?,
            })
        }
    }

    fn fill(
        &mut self,
        call: &Invocation,
        mpi: &MpiLibrary,
        arena: &mut Arena,
        [kymo, world]: [&CStr; 2],
    ) -> Option<()> {
        let is_hydra = environment_variable("MPI_LOCALRANKID").is_some();
        for index in 0..self.names.len() {
            let Command { mut name, arguments, mut info } = command(call, mpi, index)?;
            let mut value = [0; PATH_BYTES];
            // SAFETY: it is the program's own argument, which the spawn is about to pass to MPI in any case.
            let value = unsafe { info_value(call, mpi, info, if is_hydra { c"path" } else { c"wdir" }, &mut value) };
            if !is_hydra {
                // Open MPI returns an error for a missing command. Hydra starts it regardless, and it fails then.
                if !can_be_found(name, value) {
                    return None;
                }
            } else if let Some(directory) = value {
                // Hydra joins the `path` key with the command, which would now be kymo. So they are joined here, and
                // the key is removed from a copy of the info.
                name = arena.keep(joined(&[directory, name.to_bytes()]).as_c_str())?;
                let copy = self.copied_infos.get_mut(index)?;
                // SAFETY: MPI has just accepted the info, and the second call gets the new copy.
                unsafe {
                    call_info_function(call, c"PMPI_Info_dup", [info, &raw mut *copy as usize])?;
                    info = *copy;
                    call_info_function(call, c"PMPI_Info_delete", [info, c"path".as_ptr() as usize])?;
                }
            }
            // SAFETY: as in `new`.
            let list: &mut [Argument] = unsafe { arena.take(arguments.len() + ADDED_ARGUMENTS)? };
            let added = [layout::SPAWN_VERB, call.log.image.launch_directory, world, name].map(CStr::as_ptr);
            list.iter_mut().zip(added.iter().chain(arguments)).for_each(|(place, word)| *place = *word);
            *self.names.get_mut(index)? = kymo.as_ptr();
            *self.argument_lists.get_mut(index)? = list.as_ptr();
            let handle = self.infos.iter_mut().skip(index * mpi.handle_bytes).take(mpi.handle_bytes);
            handle.zip(info.to_le_bytes()).for_each(|(place, byte)| *place = byte);
        }
        Some(())
    }

    fn apply(&self, call: &mut Invocation, mpi: &MpiLibrary) -> Option<()> {
        let (names, lists, infos) = (self.names.as_ptr(), self.argument_lists.as_ptr(), self.infos.as_ptr());
        let words = match call.arguments.has(Role::Length) {
            true => [names as usize, lists as usize, infos as usize],
            false => {
                // SAFETY: `fill` put a handle there.
                let info = unsafe { mpi.handle_at(infos as usize, 0)? };
                [*self.names.first()? as usize, *self.argument_lists.first()? as usize, info as usize]
            }
        };
        for (role, word) in [Role::Command, Role::Argv, Role::Info].into_iter().zip(words) {
            // SAFETY: `fill` made each as MPI defines it, in an arena that outlives the call.
            unsafe { call.arguments.replace(role, word) };
        }
        Some(())
    }
}

/// As Open MPI looks: from the workers' directory, and for a plain name in `PATH` too.
fn can_be_found(name: &CStr, directory: Option<&[u8]>) -> bool {
    let (name, directory) = (name.to_bytes(), directory.unwrap_or(b"."));
    let is_in = |place: &[u8]| match place.starts_with(b"/") {
        true => is_executable(joined(&[place, name]).as_c_str()),
        false => is_executable(joined(&[directory, place, name]).as_c_str()),
    };
    let search_path = environment_variable("PATH").filter(|_| !name.contains(&b'/')).unwrap_or_default().to_bytes();
    is_in(if name.starts_with(b"/") { b"/" } else { b"." }) || search_path.split(|&byte| byte == b':').any(is_in)
}

fn joined(parts: &[&[u8]]) -> Path {
    let mut path = Path::new();
    for (index, part) in parts.iter().enumerate() {
        path.push(if index == 0 { b"" } else { b"/" }).push(part);
    }
    path
}

fn is_executable(path: &CStr) -> bool {
    let is_file = |status: rustix::fs::Stat| rustix::fs::FileType::from_raw_mode(status.st_mode).is_file();
    rustix::fs::stat(path).is_ok_and(is_file) && rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

fn environment_variable(name: &str) -> Option<&'static CStr> {
    // SAFETY: the name is a C string. The value lasts until the program changes it, which MPI's own reads forbid now.
    unsafe {
        let value = libc::getenv(CStrBuffer::<32>::new().push(name.as_bytes()).as_c_str().as_ptr());
        (!value.is_null()).then(|| CStr::from_ptr(value))
    }
}

/// # Safety
/// `info` must be valid, or `MPI_INFO_NULL`.
unsafe fn info_value<'a>(
    call: &Invocation,
    mpi: &MpiLibrary,
    info: usize,
    key: &CStr,
    room: &'a mut [u8],
) -> Option<&'a [u8]> {
    if info as u64 == mpi.predefined.null_info {
        return None;
    }
    let (mut is_set, most): (c_int, _) = (0, room.len() - 1);
    let (key, value, flag) = (key.as_ptr() as usize, room.as_mut_ptr() as usize, &raw mut is_set as usize);
    // SAFETY: the caller's promise, and the room is one byte longer than `most`.
    unsafe { call_info_function(call, c"PMPI_Info_get", [info, key, most, value, flag]) }?;
    CStr::from_bytes_until_nul(room).ok().filter(|_| is_set != 0).map(CStr::to_bytes)
}

/// # Safety
/// The arguments must be those that MPI defines for the function.
unsafe fn call_info_function<const N: usize>(call: &Invocation, function: &CStr, arguments: [usize; N]) -> Option<()> {
    type InfoFunction = unsafe extern "C" fn(usize, usize, usize, usize, usize) -> c_int;
    let [a, b, c, d, e] = core::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    let address = resolve::find(function, call.caller)?;
    // SAFETY: the caller's promise. Spare arguments are in registers, and are ignored.
    (unsafe { core::mem::transmute::<usize, InfoFunction>(address)(a, b, c, d, e) } == 0).then_some(())
}

/// A fresh mapping, handed out from its start.
struct Arena {
    start: NonNull<u8>,
    used: usize,
    bytes: usize,
}

impl Arena {
    /// # Safety
    /// Zeros must be a valid `T`, which needs no more than a word's alignment, and the mapping must outlive `'a`.
    unsafe fn take<'a, T>(&mut self, count: usize) -> Option<&'a mut [T]> {
        let offset = self.used;
        self.used += (count * size_of::<T>()).next_multiple_of(size_of::<usize>());
        // SAFETY: the part is inside the mapping, and is handed out once.
        (self.used <= self.bytes)
            .then(|| unsafe { core::slice::from_raw_parts_mut(self.start.add(offset).cast().as_ptr(), count) })
    }

    fn keep<'a>(&mut self, text: &CStr) -> Option<&'a CStr> {
        // SAFETY: these are bytes, and `spawn` unmaps the arena last.
        let copy: &mut [u8] = unsafe { self.take(text.count_bytes() + 1)? };
        copy.iter_mut().zip(text.to_bytes()).for_each(|(place, byte)| *place = *byte);
        CStr::from_bytes_until_nul(copy).ok().filter(|copy| !copy.is_empty())
    }
}
