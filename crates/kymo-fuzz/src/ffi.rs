//! The functions that libFuzzer calls.

use std::ffi::c_int;
use std::path::PathBuf;
use std::{env, fs, panic, process, slice};

use crate::{Case, seeds};

/// Puts the seeds in the directory that `KYMO_FUZZ_CORPUS` names, if it is set.
#[unsafe(no_mangle)]
extern "C" fn LLVMFuzzerInitialize() -> c_int {
    if let Some(corpus) = env::var_os("KYMO_FUZZ_CORPUS").map(PathBuf::from).filter(|it| !it.join("seed-0").exists()) {
        for (number, seed) in seeds().iter().enumerate() {
            fs::write(corpus.join(format!("seed-{number}")), seed.to_bytes()).unwrap();
        }
    }
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::abort()
    }));
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMFuzzerTestOneInput(data: *const u8, size: usize) -> c_int {
    // SAFETY: libFuzzer lends `size` bytes, at an address that is never null.
    Case::from_bytes(unsafe { slice::from_raw_parts(data, size) }).read();
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMFuzzerCustomMutator(data: *mut u8, size: usize, room: usize, seed: u32) -> usize {
    // SAFETY: libFuzzer lends `size` bytes, and no others are in use meanwhile.
    let mut case = Case::from_bytes(unsafe { slice::from_raw_parts(data, size) });
    case.mutate(seed.into());
    let bytes = case.to_bytes();
    // SAFETY: it has `room` bytes there, apart from `bytes`.
    unsafe { data.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len().min(room)) };
    bytes.len().min(room)
}
