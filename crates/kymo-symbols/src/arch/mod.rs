//! Reading machine code. The file's own processor chooses the disassembler, so an experiment opens on any machine.

mod aarch64;
mod x86_64;

use object::{Architecture, Object};

use super::machine_code::Disassembler;

pub fn disassembler(file: &object::File) -> Option<&'static dyn Disassembler> {
    match file.architecture() {
        Architecture::Aarch64 => Some(&aarch64::Aarch64),
        Architecture::X86_64 => Some(&x86_64::X86_64),
        _ => None,
    }
}
