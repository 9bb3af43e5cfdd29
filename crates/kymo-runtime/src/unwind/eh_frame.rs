//! Reducing a module's call frame information at one address to a [`Rule`].

use gimli::{
    BaseAddresses, CfaRule, EhFrame, Encoding, EndianSlice, Expression, FrameDescriptionEntry, NativeEndian, Operation,
    Register, RegisterRule, UnwindContext, UnwindContextStorage, UnwindSection, UnwindTableRow,
};
use zerocopy::FromBytes;

use super::elf::Layout;
use super::lazy_copy::LazyCopy;
use super::rule::{FrameAddress, Kind, Rule, Saved};
use crate::arch;
use crate::arch::register::{RESTORED, RETURN_ADDRESS};
use crate::os::foreign_memory;

type Bytes = EndianSlice<'static, NativeEndian>;

/// Fixed room on the stack, since a signal handler cannot allocate.
struct OnStack;
impl UnwindContextStorage<usize> for OnStack {
    type Rules = [(Register, RegisterRule<usize>); 36];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

/// How every linker starts `.eh_frame_hdr`: the version, then 32-bit encodings of the address of `.eh_frame`, of the
/// count, and of the index.
const HEADER_START: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const HEADER_BYTES: u64 = 12;
/// A function's start and its entry's, both relative to the header.
const INDEX_ROW_BYTES: usize = 8;

/// A module's call frame information.
pub struct Tables {
    index: LazyCopy,
    entries: LazyCopy,
}

/// `is_mapped` says whether the module is still loaded.
pub fn rule_at(tables: Option<&Tables>, layout: &Layout, address: u64, is_mapped: &impl Fn() -> bool) -> Rule {
    let stated = tables.map_or(Rule::default(), |tables| stated_rule(tables, layout, address, is_mapped));
    let is_signal_return =
        stated.kind != Kind::Call && arch::signal_return_near(address, foreign_memory::read).is_some();
    if is_signal_return { Rule { kind: Kind::Signal, ..stated } } else { stated }
}

fn stated_rule(tables: &Tables, layout: &Layout, address: u64, is_mapped: &impl Fn() -> bool) -> Rule {
    match tables.entry(address, is_mapped) {
        Some(entry) => tables.rule(&entry, address).unwrap_or_default(),
        None if layout.is_near_entry(address) => Rule { kind: Kind::Root, ..Rule::default() },
        // `makecontext` plants the first instruction of its clean-up code as a coroutine's return address.
        None if layout.is_c_library && tables.entry(address + 1, is_mapped).is_some() => {
            Rule { kind: Kind::Root, ..Rule::default() }
        }
        None => Rule::default(),
    }
}

impl Tables {
    pub fn of(layout: &Layout) -> Option<Self> {
        let segment_end = |start| Some(layout.readable.iter().find(|segment| segment.contains(&start))?.end);
        let (header, header_limit) = (layout.eh_frame_hdr, segment_end(layout.eh_frame_hdr)?);
        let [HEADER_START, to_entries, rows] = foreign_memory::read::<[[u8; 4]; 3]>(header)? else { return None };
        let entries = (header + 4).wrapping_add_signed(i32::from_ne_bytes(to_entries).into());
        let index_end = header + HEADER_BYTES + u64::from(u32::from_ne_bytes(rows)) * INDEX_ROW_BYTES as u64;
        // The entries do not state their length, but they end with their segment at the latest.
        let entries = entries..segment_end(entries)?;
        Some(Self {
            index: LazyCopy::of(header + HEADER_BYTES..index_end.min(header_limit))?,
            entries: LazyCopy::of(entries)?,
        })
    }

    #[cfg(target_arch = "x86_64")]
    pub fn function_start(&self, address: u64, is_mapped: &impl Fn() -> bool) -> Option<u64> {
        Some(self.entry(address, is_mapped)?.initial_address())
    }

    /// # Safety
    /// Only entries that [`Self::copy_entry`] has copied may be read from it.
    unsafe fn section(&self) -> EhFrame<Bytes> {
        // SAFETY: the caller's promise.
        let mut section = EhFrame::new(unsafe { self.entries.bytes() }, NativeEndian);
        section.set_vendor(arch::VENDOR);
        section
    }

    fn bases(&self) -> BaseAddresses {
        BaseAddresses::default().set_eh_frame(self.entries.start)
    }

    /// The addresses in one row of the index.
    fn row(&self, number: usize, is_mapped: &impl Fn() -> bool) -> Option<[u64; 2]> {
        let row = self.index.get(number * INDEX_ROW_BYTES..(number + 1) * INDEX_ROW_BYTES, is_mapped)?;
        let offsets = <[i32; 2]>::read_from_bytes(row).ok()?;
        Some(offsets.map(|offset| (self.index.start - HEADER_BYTES).wrapping_add_signed(offset.into())))
    }

    /// Copies a function's entry (FDE) or a common one (CIE). Returns the word after its length, which in an FDE is the
    /// distance back to its CIE.
    fn copy_entry(&self, offset: usize, is_mapped: &impl Fn() -> bool) -> Option<usize> {
        let [length, link] =
            <[u32; 2]>::read_from_bytes(self.entries.get(offset..offset.checked_add(8)?, is_mapped)?).ok()?;
        self.entries.get(offset..offset + 4 + length as usize, is_mapped).map(|_| link as usize)
    }

    fn entry(&self, address: u64, is_mapped: &impl Fn() -> bool) -> Option<FrameDescriptionEntry<Bytes>> {
        let mut rows = 0..self.index.length / INDEX_ROW_BYTES;
        while rows.len() > 1 {
            let middle = rows.start + rows.len() / 2;
            let [function, _] = self.row(middle, is_mapped)?;
            rows = if function <= address { middle..rows.end } else { rows.start..middle };
        }
        let [_, entry] = self.row(rows.start, is_mapped)?;
        let offset = entry.checked_sub(self.entries.start)? as usize;
        let back_to_common = self.copy_entry(offset, is_mapped)?;
        self.copy_entry((offset + 4).checked_sub(back_to_common)?, is_mapped)?;
        // SAFETY: the two entries that this reads have just been copied.
        let section = unsafe { self.section() };
        let entry = section.fde_from_offset(&self.bases(), offset.into(), EhFrame::cie_from_offset).ok()?;
        entry.contains(address).then_some(entry)
    }

    fn rule(&self, entry: &FrameDescriptionEntry<Bytes>, address: u64) -> Option<Rule> {
        let mut context = UnwindContext::<usize, OnStack>::new_in();
        // SAFETY: gimli reads only within `entry` and its common entry, which were copied when it was found.
        let section = unsafe { self.section() };
        let row = entry.unwind_info_for_address(&section, &self.bases(), &mut context, address).ok()?;
        let column = entry.cie().return_address_register();
        let return_address = arch::return_address_rule(column, row.register(column));
        if return_address == RegisterRule::Undefined {
            return Some(Rule { kind: Kind::Root, ..Rule::default() });
        }
        let simplified = |expression: gimli::UnwindExpression<usize>| {
            simplify(expression.get(&section).ok()?, entry.cie().encoding(), address)
        };
        let frame_address = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                FrameAddress { register: register.0.try_into().ok()?, offset, ..FrameAddress::default() }
            }
            CfaRule::Expression(expression) => simplified(expression)?,
        };
        let stated = |register| match register {
            RETURN_ADDRESS => Some(return_address.clone()),
            _ => row.register(Register(register.into())),
        };
        let saved = |register: u8| match stated(register)? {
            RegisterRule::Offset(offset) => offset.try_into().ok().map(Saved::AtFrameAddress).or_else(|| {
                // On AArch64, GCC saves registers at the far end of a frame, however large.
                let FrameAddress { register, offset: to_top, is_indirect: false, .. } = frame_address else {
                    return None;
                };
                Some(Saved::AtRegister(register, to_top.wrapping_add(offset).try_into().ok()?))
            }),
            RegisterRule::Register(other) => Some(Saved::InRegister(other.0.try_into().ok()?)),
            RegisterRule::Expression(expression) => {
                let place = simplified(expression).filter(|place| !place.is_indirect)?;
                Some(Saved::AtRegister(place.register, place.offset.try_into().ok()?))
            }
            _ => None,
        };
        saved(RETURN_ADDRESS)?;
        let kind = if entry.is_signal_trampoline() { Kind::Signal } else { Kind::Call };
        Some(Rule { frame_address, saved: RESTORED.map(|register| saved(register).unwrap_or_default()), kind })
    }
}

#[derive(Clone, Copy)]
enum Value {
    Constant(i64),
    Address(FrameAddress),
}

/// Reduces a DWARF expression to a register and offsets, by evaluating all that depends only on the instruction's
/// address. That covers what compilers emit for realigned stacks and scalable vectors, what linkers emit for PLTs, and
/// the C library's signal frames.
fn simplify(expression: Expression<Bytes>, encoding: Encoding, instruction: u64) -> Option<FrameAddress> {
    use Value::{Address, Constant};
    let (mut stack, mut depth) = ([Constant(0); 4], 0usize);
    let mut operations = expression.operations(encoding);
    while let Some(operation) = operations.next().ok()? {
        let mut pop = || {
            depth = depth.checked_sub(1)?;
            stack.get(depth).copied()
        };
        let value = match operation {
            Operation::UnsignedConstant { value } => Constant(value as i64),
            Operation::SignedConstant { value } => Constant(value),
            Operation::RegisterOffset { register, offset, .. } if register.0 == u16::from(RETURN_ADDRESS) => {
                Constant((instruction as i64).wrapping_add(offset))
            }
            Operation::RegisterOffset { register, offset, .. } => match arch::constant_register(register) {
                Some(value) => Constant((value as i64).wrapping_add(offset)),
                None => {
                    Address(FrameAddress { register: register.0.try_into().ok()?, offset, ..FrameAddress::default() })
                }
            },
            Operation::Deref { size: 8, .. } => match pop()? {
                Address(address) if !address.is_indirect => Address(FrameAddress { is_indirect: true, ..address }),
                _ => return None,
            },
            Operation::PlusConstant { value } => add(pop()?, value as i64)?,
            binary => match (pop()?, pop()?, binary) {
                (Constant(right), left, Operation::Plus) => add(left, right)?,
                (Constant(right), left, Operation::Minus) => add(left, right.wrapping_neg())?,
                (Constant(right), Constant(left), Operation::Mul) => Constant(left.wrapping_mul(right)),
                (Constant(right), Constant(left), Operation::And) => Constant(left & right),
                (Constant(right), Constant(left), Operation::Ge) => Constant((left >= right).into()),
                (Constant(right), Constant(left), Operation::Shl) => Constant(left.wrapping_shl(right as u32)),
                _ => return None,
            },
        };
        *stack.get_mut(depth)? = value;
        depth += 1;
    }
    match stack.get(depth.checked_sub(1)?)? {
        Address(address) => Some(*address),
        Constant(_) => None,
    }
}

fn add(value: Value, amount: i64) -> Option<Value> {
    Some(match value {
        Value::Constant(constant) => Value::Constant(constant.wrapping_add(amount)),
        Value::Address(address) if address.is_indirect => {
            Value::Address(FrameAddress { then_add: address.then_add.checked_add(amount.try_into().ok()?)?, ..address })
        }
        Value::Address(address) => {
            Value::Address(FrameAddress { offset: address.offset.wrapping_add(amount), ..address })
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn simplified(bytes: &'static [u8], instruction: u64) -> Option<FrameAddress> {
        let encoding = Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 1 };
        simplify(Expression(EndianSlice::new(bytes, NativeEndian)), encoding, instruction)
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn a_linkage_table_entry_has_pushed_a_word_from_its_eleventh_byte() {
        // rsp + 8 + (((rip & 15) >= 11) << 3)
        let expression = &[0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22];
        let offset_at = |instruction| simplified(expression, instruction).unwrap().offset;
        assert_eq!([offset_at(0x1000), offset_at(0x100a), offset_at(0x100b)], [8, 8, 16]);
    }

    #[test]
    fn a_realigned_frame_is_found_through_a_saved_pointer() {
        let expected = FrameAddress { register: 6, offset: -40, is_indirect: true, then_add: 8 };
        assert_eq!(simplified(&[0x76, 0x58, 0x06, 0x23, 8], 0), Some(expected));
        assert_eq!(simplified(&[0x76, 0, 0x06, 0x06], 0), None);
    }
}
