//! Reducing DWARF's call frame information at one address to a [`Rule`].

use gimli::{
    BaseAddresses, CfaRule, Encoding, EndianSlice, Expression, FrameDescriptionEntry, NativeEndian, Operation,
    Register, RegisterRule, UnwindContext, UnwindContextStorage, UnwindSection, UnwindTableRow,
};

use super::rule::{FrameAddress, Kind, Rule, Saved};
use crate::arch;
use crate::arch::register::{RESTORED, RETURN_ADDRESS};

pub type Bytes = EndianSlice<'static, NativeEndian>;
/// What a table says of one function.
pub type Entry = FrameDescriptionEntry<Bytes>;

/// Fixed room on the stack, since a signal handler cannot allocate.
struct OnStack;
impl UnwindContextStorage<usize> for OnStack {
    type Rules = [(Register, RegisterRule<usize>); 36];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

/// `bias` is what the loader has added to the addresses in `section`. Reads only `entry` and its common entry.
#[inline(never)]
pub fn rule(
    section: &impl UnwindSection<Bytes>,
    bases: &BaseAddresses,
    entry: &Entry,
    address: u64,
    bias: u64,
) -> Option<Rule> {
    let mut context = UnwindContext::<usize, OnStack>::new_in();
    let row = entry.unwind_info_for_address(section, bases, &mut context, address.wrapping_sub(bias)).ok()?;
    let column = entry.cie().return_address_register();
    let return_address = arch::return_address_rule(column, row.register(column));
    if return_address == RegisterRule::Undefined {
        return Some(Rule { kind: Kind::Root, ..Rule::default() });
    }
    let simplified = |expression: gimli::UnwindExpression<usize>| {
        simplify(expression.get(section).ok()?, entry.cie().encoding(), address)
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
