//! What AArch64's instructions do, read from their assembly text. That is regular across the integer instructions, NEON
//! and SVE, where the encodings are not.

use crate::operation::{Access, Arithmetic, Operation, Register, Registers, Sum, Width};

const FRAME_POINTER: usize = 29;
const STACK_POINTER: usize = 31;
/// How names begin.
const ATOMICS: [&str; 22] = [
    "cas", "swp", "ldx", "ldax", "stx", "stlx", "ldadd", "ldclr", "ldeor", "ldset", "ldsmax", "ldsmin", "ldumax",
    "ldumin", "stadd", "stclr", "steor", "stset", "stsmax", "stsmin", "stumax", "stumin",
];
/// They move or select bits of vector registers, and compute nothing.
const NOT_ARITHMETIC: [&str; 31] = [
    "mov", "fmov", "mvn", "umov", "smov", "dup", "fdup", "ins", "ext", "zip", "uzp", "trn", "tbl", "tbx", "rev", "and",
    "orr", "orn", "eor", "bic", "bif", "bit", "bsl", "not", "sel", "fcsel", "cpy", "fcpy", "splice", "last", "clast",
];
/// They only set the flags, or only read their operands.
const WITHOUT_RESULT: [&str; 17] = [
    "cmp", "cmn", "tst", "ccmp", "ccmn", "fcmp", "fcmpe", "fccmp", "fccmpe", "ptest", "cbz", "cbnz", "tbz", "tbnz",
    "br", "blr", "ret",
];
const SETTING_FLAGS: [&str; 6] = ["adds", "subs", "ands", "bics", "negs", "while"];
const READING_FLAGS: [&str; 11] = ["b.", "cs", "cinc", "cinv", "cneg", "fcsel", "ccm", "fccm", "adc", "sbc", "ngc"];
/// Their first operand is an input too.
const ACCUMULATING: [&str; 8] = ["fmla", "fmls", "mla", "mls", "smlal", "umlal", "sdot", "udot"];
const UPDATING: [&str; 13] =
    ["movk", "bfi", "bfxil", "bif", "bit", "bsl", "inc", "dec", "fmad", "fmsb", "fcmla", "mad", "msb"];

/// A register as it is written: `x3`, `d0`, `v1.2d`, `v1.d[1]`, `z4.s`, `p0/m`.
#[derive(Clone, Copy)]
struct Named {
    register: Register,
    width: Width,
    bytes: u32,
}

pub fn describe(text: &str) -> Operation {
    let (name, rest) = text.split_once(' ').unwrap_or((text, ""));
    let operands = split_operands(rest);
    let begins = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    if begins(&["ld", "st", "cas", "swp"]) {
        return describe_access(name, &operands);
    }

    let of = |index: usize| operands.get(index).map_or(Registers::NONE, |operand| registers_in(operand));
    let from = |first: usize| Registers::from_iter((first..operands.len()).map(of));
    let mut operation = Operation { reads: from(0), is_opaque: name.starts_with('.'), ..Operation::default() };
    let has_result = !WITHOUT_RESULT.contains(&name);
    if has_result {
        let keeps_a_part = operands.first().is_some_and(|it| it.ends_with(']')) || rest.contains("/m");
        let is_updated = keeps_a_part || begins(&ACCUMULATING) || begins(&UPDATING) && !begins(&["fmadd", "madd"]);
        (operation.writes, operation.reads) = (of(0), from(usize::from(!is_updated)));
    }
    if begins(&SETTING_FLAGS) || !has_result && !begins(&["cb", "tb", "b", "ret"]) {
        operation.writes |= Register::FLAGS.into();
    }
    operation.reads |= Registers::from_iter(begins(&READING_FLAGS).then_some(Register::FLAGS));
    operation.is_signed_branch = ["b.lt", "b.le", "b.gt", "b.ge"].contains(&name);
    operation.assignment = assignment(name, &operands);
    operation.addends = match name {
        "fadd" | "add" | "fmin" | "fmax" | "fminnm" | "fmaxnm" if of(1) != of(2) => of(1) | of(2),
        "fsub" | "sub" => of(1) - of(2),
        "fmadd" | "fmsub" | "madd" => of(3) - of(1) - of(2),
        "fmov" | "mov" => of(1),
        _ if begins(&ACCUMULATING) => of(0) - from(1),
        _ => Registers::NONE,
    };

    operation.work.is_divide = begins(&["fdiv", "fsqrt", "sdiv", "udiv"]);
    if from(0).overlaps(Registers::VECTOR) {
        let widest = named_in(rest).map(|it| it.width).max().unwrap_or_default();
        // `fadda` adds a vector's elements one after another, and `faddp d0, v1.2d` adds one pair.
        let is_serial = name == "fadda" || name == "faddp" && operands.len() == 2;
        operation.work.width = if is_serial { Width::Scalar } else { widest };
        operation.work.arithmetic = match name {
            _ if begins(&NOT_ARITHMETIC) => None,
            _ if begins(&["f", "bf", "scvtf", "ucvtf"]) => Some(Arithmetic::Float),
            _ => (widest != Width::Scalar).then_some(Arithmetic::IntegerVector),
        };
        operation.is_baseline = widest != Width::Scalable;
    }
    operation
}

fn describe_access(name: &str, operands: &[&str]) -> Operation {
    // A load from a literal pool has a plain address in place of the brackets.
    let place = operands.iter().position(|it| it.starts_with('[')).unwrap_or(operands.len().saturating_sub(1));
    let (data, rest) = operands.split_at(place);
    let written = rest.first().copied().unwrap_or_default();
    let parts = split_operands(written.trim_matches(['[', ']', '!']));
    let base = parts.first().and_then(|it| general(it));
    let address = match (base, &parts[..]) {
        (Some(base), [_]) => Some(Sum::offset(base, 0)),
        (Some(base), [_, offset, modifier @ ..]) => base_plus(base, offset, modifier.first().copied(), 1),
        (None, [literal]) => constant(literal).map(Sum::constant),
        _ => None,
    };
    let data = Vec::from_iter(data.iter().flat_map(|it| named_in(it)));
    let is_atomic = ATOMICS.iter().any(|prefix| name.starts_with(prefix));
    let is_store = name.starts_with("st");
    let (masks, values) = data.iter().partition::<Vec<&Named>, _>(|it| it.bytes == 0);
    let value_registers = Registers::from_iter(values.iter().map(|it| it.register));
    // `ld1 {v0.d}[1]` moves one element, and `ld1r` copies one to all.
    let is_one_lane = operands.first().is_some_and(|it| it.ends_with(']'));
    let is_one_element = is_one_lane || name.starts_with("ld1r");

    let mut operation = Operation { is_opaque: is_atomic || is_one_lane, ..Operation::default() };
    operation.reads = rest.iter().map(|it| registers_in(it)).chain(masks.iter().map(|it| it.register.into())).collect();
    *(if is_store { &mut operation.reads } else { &mut operation.writes }) |= value_registers;
    let next_base = match rest {
        [_, step] => base.and_then(|base| base_plus(base, step, None, 1)),
        _ => address.filter(|_| written.ends_with('!')),
    };
    operation.assignment = base.zip(next_base);
    operation.writes |= Registers::from_iter(operation.assignment.map(|(base, _)| base));
    let bytes = match name.as_bytes() {
        [.., b'b'] => 1,
        [.., b'h'] => 2,
        [.., b'r', b's', b'w'] => 4,
        _ => values.iter().map(|it| it.bytes).sum(),
    };
    // A pair in the frame is a saved register.
    let is_in_frame =
        values.len() == 1 && [FRAME_POINTER, STACK_POINTER].map(Register::general).map(Some).contains(&base);
    operation.access = Some(Access { address, bytes, is_store, is_load: !is_store, is_in_frame });
    operation.work.width = values.iter().map(|it| it.width).max().filter(|_| !is_one_element).unwrap_or_default();
    (operation.work.uses_memory, operation.work.is_atomic) = (true, is_atomic);
    operation
}

fn assignment(name: &str, operands: &[&str]) -> Option<(Register, Sum)> {
    let [target, first, rest @ ..] = operands else { return None };
    let target = general(target)?;
    let value = match (name, rest) {
        ("mov" | "sxtw" | "adrp" | "adr", []) => {
            general(first).map(|source| Sum::offset(source, 0)).or(constant(first).map(Sum::constant))?
        }
        ("add" | "adds", [second, modifier @ ..]) => base_plus(general(first)?, second, modifier.first().copied(), 1)?,
        ("sub" | "subs", [second, modifier @ ..]) => base_plus(general(first)?, second, modifier.first().copied(), -1)?,
        ("lsl" | "sbfiz", [bits, ..]) => Sum::scaled(general(first)?, power_of_two(bits)?),
        _ => return None,
    };
    Some((target, value))
}

/// `modifier` is such as `lsl #3` or `sxtw`.
fn base_plus(base: Register, operand: &str, modifier: Option<&str>, sign: i32) -> Option<Sum> {
    let factor = match modifier.map(|it| it.split_once(' ').unwrap_or((it, "#0"))) {
        None => sign,
        Some(("lsl" | "sxtw" | "uxtw" | "sxtx" | "uxtx", bits)) => sign * power_of_two(bits)?,
        Some(_) => return None,
    };
    match general(operand) {
        Some(index) => Some(Sum::indexed(base, index, factor)),
        None => Some(Sum::offset(base, constant(operand)?.wrapping_mul(factor.into()))),
    }
}

fn power_of_two(bits: &str) -> Option<i32> {
    constant(bits).filter(|bits| (0..31).contains(bits)).map(|bits| 1 << bits)
}

fn constant(operand: &str) -> Option<i64> {
    let number = operand.strip_prefix('#')?;
    let (sign, digits) = number.strip_prefix('-').map_or((1, number), |digits| (-1, digits));
    let size = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16)).ok()?;
    Some(size.cast_signed().wrapping_mul(sign))
}

/// At the commas that no brackets hold.
fn split_operands(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |character| {
        depth += i32::from(matches!(character, '[' | '{')) - i32::from(matches!(character, ']' | '}'));
        character == ',' && depth == 0
    };
    text.split(is_separator).map(str::trim).filter(|operand| !operand.is_empty()).collect()
}

fn general(operand: &str) -> Option<Register> {
    named(operand).map(|it| it.register).filter(|&register| Registers::GENERAL.has(register))
}

fn registers_in(text: &str) -> Registers {
    named_in(text).map(|it| it.register).collect()
}

fn named_in(text: &str) -> impl Iterator<Item = Named> {
    text.split([' ', ',', '{', '}', '[', ']', '/']).filter_map(named)
}

fn named(word: &str) -> Option<Named> {
    let (name, arrangement) = word.split_once('.').unwrap_or((word, ""));
    let (letter, number) = match name {
        "sp" => ("x", STACK_POINTER),
        "fp" => ("x", FRAME_POINTER),
        _ => name.split_at_checked(1).and_then(|(letter, number)| Some((letter, number.parse().ok()?)))?,
    };
    let element_bytes = |letter| ["b", "h", "s", "d", "q"].iter().position(|&it| it == letter).map(|log| 1 << log);
    let (register, width, bytes) = match letter {
        "x" => (Register::general(number), Width::Scalar, 8),
        "w" => (Register::general(number), Width::Scalar, 4),
        "p" => (Register::mask(number), Width::Scalar, 0),
        "z" => (Register::vector(number), Width::Scalable, 16),
        "q" => (Register::vector(number), Width::Bits(128), 16),
        "v" => {
            let (lanes, element) = arrangement.split_at_checked(arrangement.len().checked_sub(1)?)?;
            let (lanes, bytes) = (lanes.parse::<u8>().map(u32::from), element_bytes(element)?);
            let width = lanes.as_ref().map_or(Width::Scalar, |lanes| Width::Bits(8 * lanes * bytes));
            (Register::vector(number), width, lanes.unwrap_or(1) * bytes)
        }
        _ => (Register::vector(number), Width::Scalar, element_bytes(letter)?),
    };
    Some(Named { register, width, bytes })
}
