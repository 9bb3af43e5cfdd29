//! AArch64: a call leaves its return address in the link register, and a function that calls on saves it beside the
//! frame pointer, as a *frame record*. That may lie anywhere in the frame, so it does not tell the stack pointer.

use core::mem::offset_of;

use crate::arch::register::{COUNT, FRAME_POINTER, LINK, RETURN_ADDRESS, STACK_POINTER};
use crate::arch::without_signature;
use crate::os::foreign_memory::read;
use crate::os::stack;
use crate::recorder::{self, Image};
use crate::unwind::modules;
use crate::unwind::rule::{FrameAddress, HIDDEN_CALLER, Kind, Rule, Saved, get, set};
use crate::unwind::stack_memory::StackMemory;

/// Two extra entries of the register array: where the return address was read, and whether the stack pointer may be too
/// low.
const RETURN_ADDRESS_PLACE: u8 = 33;
const IS_STACK_POINTER_GUESSED: u8 = 34;
const NOWHERE: u64 = u64::MAX;
/// A frame pointer further above the stack pointer than this is a register that holds something else.
const LARGEST_FRAME_BYTES: u64 = 1 << 30;

/// The kernel's own rules, where it has any, leave out most registers.
#[cold]
fn leave_signal_frame(registers: &mut [u64; COUNT], memory: &mut StackMemory) -> Option<()> {
    // x0 to x30, sp and pc follow one another, as DWARF numbers them.
    const SAVED_AT: usize = size_of::<libc::siginfo_t>() + offset_of!(libc::ucontext_t, uc_mcontext.regs);
    if get(registers, IS_STACK_POINTER_GUESSED) != 0 {
        return None;
    }
    let first = get(registers, STACK_POINTER).wrapping_add(SAVED_AT as u64);
    let place = |register: u8| first.wrapping_add(8 * u64::from(register));
    for register in 0..=RETURN_ADDRESS {
        set(registers, register, memory.word(place(register))?);
    }
    set(registers, RETURN_ADDRESS_PLACE, place(RETURN_ADDRESS));
    Some(())
}

/// Follows a rule for a call or a signal.
#[inline(always)]
pub fn leave_frame(rule: &Rule, registers: &mut [u64; COUNT], memory: &mut StackMemory) -> Option<()> {
    if rule.kind == Kind::Signal {
        return leave_signal_frame(registers, memory);
    }
    if get(registers, IS_STACK_POINTER_GUESSED) != 0 {
        correct_stack_pointer(rule, registers);
    }
    let [saved, ..] = rule.saved;
    if saved == Saved::InRegister(LINK) && get(registers, LINK) == 0 {
        return leave_assembly(registers, memory);
    }
    let place = place_of(saved, rule, registers).unwrap_or(NOWHERE);
    rule.apply(registers, memory)?;
    // The rules of glibc's lazy binder leave out the two words that the linkage table has pushed.
    if matches!(saved, Saved::AtFrameAddress(8)) {
        set(registers, STACK_POINTER, place.wrapping_add(8));
    }
    set_caller(registers, get(registers, RETURN_ADDRESS), place);
    Some(())
}

/// A function that has made a call, and whose rules say nothing of it. LLVM's OpenMP runtime starts each region from
/// one, which keeps two more registers between its frame pointer and its record.
#[cold]
fn leave_assembly(registers: &mut [u64; COUNT], memory: &mut StackMemory) -> Option<()> {
    let (frame_pointer, stack_pointer) = (get(registers, FRAME_POINTER), get(registers, STACK_POINTER));
    let mut records =
        [0, 16].into_iter().filter_map(|gap| Record::at(frame_pointer.wrapping_add(gap), stack_pointer, memory));
    records.next().map(|record| record.follow(registers))
}

#[inline(always)]
fn place_of(saved: Saved, rule: &Rule, registers: &[u64; COUNT]) -> Option<u64> {
    let FrameAddress { register, offset: to_top, is_indirect, .. } = rule.frame_address;
    let (base, offset) = match saved {
        Saved::AtFrameAddress(offset) if !is_indirect => (register, to_top.wrapping_add(offset.into())),
        Saved::AtRegister(base, offset) => (base, offset.into()),
        _ => return None,
    };
    Some(get(registers, base).wrapping_add_signed(offset))
}

#[inline(always)]
fn set_caller(registers: &mut [u64; COUNT], return_address: u64, place: u64) {
    set(registers, RETURN_ADDRESS, without_signature(return_address));
    set(registers, RETURN_ADDRESS_PLACE, place);
    // The call overwrote it, so it is no caller's return address.
    set(registers, LINK, 0);
}

/// The frame pointer points at the function's frame record, whose place in the frame the rule knows.
#[cold]
fn correct_stack_pointer(rule: &Rule, registers: &mut [u64; COUNT]) {
    let [_, saved, ..] = rule.saved;
    let shortfall = place_of(saved, rule, registers).map(|place| get(registers, FRAME_POINTER).wrapping_sub(place));
    if let Some(shortfall @ ..LARGEST_FRAME_BYTES) = shortfall {
        set(registers, STACK_POINTER, get(registers, STACK_POINTER).wrapping_add(shortfall));
    }
    set(registers, IS_STACK_POINTER_GUESSED, 0);
}

/// Where the address in [`RETURN_ADDRESS`] was read: 0 for the first frame, and past any stack if from a register.
#[inline(always)]
pub fn return_address_place(registers: &[u64; COUNT]) -> u64 {
    get(registers, RETURN_ADDRESS_PLACE)
}

/// For linkage tables, start-up stubs, assembly and generated code: a leaf, or a chain of frame records.
#[cold]
pub fn guess(registers: &mut [u64; COUNT], memory: &mut StackMemory, was_interrupted: bool) -> Option<()> {
    let link = without_signature(get(registers, LINK));
    let record = Record::at(get(registers, FRAME_POINTER), get(registers, STACK_POINTER), memory);
    // After a call of its own, the link register points back into the function, which has no rules.
    let is_leaf = was_interrupted
        && record.is_none_or(|record| record.return_address != link)
        && follows_call(link, memory)
        && has_rules(link - 1);
    if is_leaf {
        set_caller(registers, link, NOWHERE);
        set(registers, IS_STACK_POINTER_GUESSED, 1);
    } else {
        // A record of some function that has rules means that the frames in between keep none.
        let is_hidden = get(registers, RETURN_ADDRESS) == HIDDEN_CALLER + 1;
        record
            .filter(|record| is_hidden || !call_target(record.return_address).is_some_and(has_rules))?
            .follow(registers);
    }
    Some(())
}

/// Fills in what `rule` needs and the kernel does not tell of a sleeping thread.
///
/// A function that sleeps without having saved the link register hides its caller. GCC puts the caller's own record at
/// the bottom of its frame, so the walk can go on from there.
pub fn complete_sleeper(_: &Image, rule: &Rule, _: u64, registers: &mut [u64; COUNT], _: &StackMemory) {
    if let [Saved::InRegister(link), ..] = rule.saved
        && rule.frame_address.register == STACK_POINTER
        && get(registers, FRAME_POINTER) == 0
    {
        set(registers, link, HIDDEN_CALLER + 1);
        set(registers, FRAME_POINTER, get(registers, STACK_POINTER).wrapping_add_signed(rule.frame_address.offset));
    }
}

#[derive(Clone, Copy)]
struct Record {
    place: u64,
    next: u64,
    return_address: u64,
}

impl Record {
    fn at(place: u64, stack_pointer: u64, memory: &mut StackMemory) -> Option<Self> {
        if place.wrapping_sub(stack_pointer) >= LARGEST_FRAME_BYTES {
            return None;
        }
        let (next, return_address) = (memory.word(place)?, without_signature(memory.word(place + 8)?));
        follows_call(return_address, memory).then_some(Self { place, next, return_address })
    }

    fn follow(self, registers: &mut [u64; COUNT]) {
        set(registers, FRAME_POINTER, self.next);
        set(registers, STACK_POINTER, self.place + 16);
        set(registers, IS_STACK_POINTER_GUESSED, 1);
        set_caller(registers, self.return_address, self.place + 8);
    }
}

fn follows_call(address: u64, memory: &StackMemory) -> bool {
    address.is_multiple_of(4) && memory.bytes(address.wrapping_sub(4)).map(u32::from_le_bytes).is_some_and(is_call)
}

fn has_rules(address: u64) -> bool {
    let kind = || Some(modules::find(recorder::image()?, address)?.rule_at(address).kind);
    stack::on_spare(kind).flatten().is_some_and(|kind| kind != Kind::Unknown)
}

/// Whether `instruction` is `bl`, `blr`, or a form of `blr` that checks a signature.
fn is_call(instruction: u32) -> bool {
    instruction >> 26 == 0b10_0101 || instruction & 0xfeff_f000 == 0xd63f_0000
}

/// The function that the direct call before a return address went to, past any stub of the linker's.
pub fn call_target(return_address: u64) -> Option<u64> {
    let call_at = return_address.checked_sub(4)?;
    let call = read::<u32>(call_at).filter(|call| call >> 26 == 0b10_0101)?;
    past_stub(branch_target(call_at, call))
}

/// The same for `code` at `address`, if it starts with a jump out of a function. `is_near` says whether an address is in
/// the code of the same binary.
pub fn jump_target(address: u64, code: &[u8], is_near: impl Fn(u64) -> bool) -> Option<u64> {
    let instruction = u32::from_le_bytes(*code.first_chunk().filter(|_| address.is_multiple_of(4))?);
    if instruction >> 26 == 0b00_0101 {
        return past_stub(Some(branch_target(address, instruction)).filter(|&target| is_near(target))?);
    }
    // With `-fno-plt`, the function loads its target into x16 as a stub would into x17.
    let load = u32::from_le_bytes(*code.get(4..)?.first_chunk()?);
    read(got_entry(address, [instruction, load], 16)?)
}

/// The place that `adrp x16, page` at `address` and then `ldr xREGISTER, [x16, offset]` read.
fn got_entry(address: u64, [page, load]: [u32; 2], register: u32) -> Option<u64> {
    let pages = i64::from((page << 8) as i32) >> 13 << 2 | i64::from(page >> 29 & 3);
    (page & 0x9f00_001f == 0x9000_0010 && load & 0xffc0_03ff == 0xf940_0200 | register)
        .then(|| (address & !0xfff).wrapping_add_signed(pages << 12) + u64::from(load >> 10 & 0xfff) * 8)
}

fn branch_target(address: u64, instruction: u32) -> u64 {
    address.wrapping_add_signed(i64::from((instruction << 6) as i32) >> 4)
}

fn past_stub(target: u64) -> Option<u64> {
    const LANDING_PAD: u32 = 0xd503_245f;
    let start = if read::<u32>(target)? == LANDING_PAD { target + 4 } else { target };
    read(start).and_then(|code| got_entry(start, code, 17)).map_or(Some(target), read)
}

/// All code keeps a frame pointer. Unoptimised code saves few registers beside that and the return address.
pub fn may_be_unoptimised(rule: &Rule) -> bool {
    rule.saved.iter().filter(|&&saved| saved != Saved::Unchanged).count() <= 4
}
