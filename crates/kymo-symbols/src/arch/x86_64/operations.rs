//! What x86-64's instructions do. Vector instructions are told apart by their names, which are regular.

use iced_x86::{
    EncodingKind, FlowControl, Instruction, InstructionInfo, Mnemonic, OpAccess, OpKind, Register as X86Register,
    UsedMemory,
};

use crate::operation::{Access, Arithmetic, Operation, Register, Registers, Sum, Width, Work};

/// How names begin, less AVX's `v`.
const FLOAT_ARITHMETIC: [&str; 25] = [
    "add", "sub", "mul", "div", "sqrt", "rsqrt", "rcp", "min", "max", "fmadd", "fmsub", "fnmadd", "fnmsub", "hadd",
    "hsub", "dp", "round", "rndscale", "cvt", "cmp", "comi", "ucomi", "scalef", "getexp", "getmant",
];
const INTEGER_ARITHMETIC: [&str; 17] = [
    "padd", "psub", "pmul", "pmadd", "pmin", "pmax", "pabs", "pavg", "psad", "psll", "psrl", "psra", "pcmp", "pdp",
    "phadd", "popcnt", "pro",
];
/// Scalar forms of these keep the rest of another register, which no later instruction uses.
const WITH_ONE_INPUT: [&str; 7] = ["cvt", "sqrt", "rsqrt", "rcp", "round", "rndscale", "mov"];
const SCALAR_SUFFIXES: [&str; 3] = ["ss", "sd", "sh"];
const LEAST_VECTOR_BYTES: usize = 16;

pub fn describe(instruction: &Instruction, info: &InstructionInfo) -> Operation {
    let mut operation = Operation { assignment: assignment(instruction), ..Operation::default() };
    let (mut vector_bytes, mut is_x87) = (0, false);
    for used in info.used_registers() {
        is_x87 |= used.register().is_st();
        let Some(register) = register(used.register()) else { continue };
        if used.access() != OpAccess::Write {
            operation.reads |= register.into();
        }
        if is_write(used.access()) {
            operation.writes |= register.into();
        }
    }
    operation.reads |= Registers::from_iter((instruction.rflags_read() != 0).then_some(Register::FLAGS));
    operation.writes |= Registers::from_iter((instruction.rflags_modified() != 0).then_some(Register::FLAGS));
    for operand in (0..instruction.op_count()).map(|index| instruction.op_register(index)) {
        vector_bytes = vector_bytes.max(if operand.is_vector_register() { operand.size() } else { 0 });
    }

    // A call's or a return's use of the stack is no data access.
    let memory = info.used_memory().first().filter(|_| instruction.flow_control() == FlowControl::Next);
    operation.access = memory.map(|memory| access(instruction, memory));
    operation.is_opaque = is_x87 || info.used_memory().len() > 1 || instruction.is_string_instruction();
    operation.is_signed_branch =
        matches!(instruction.mnemonic(), Mnemonic::Jl | Mnemonic::Jle | Mnemonic::Jg | Mnemonic::Jge | Mnemonic::Js);
    let is_locked = instruction.has_lock_prefix() || instruction.mnemonic() == Mnemonic::Xchg && memory.is_some();
    operation.work = Work {
        uses_memory: memory.is_some(),
        uses_global: operation.access.and_then(|it| it.address).is_some_and(|it| it.terms == [None; 2])
            && !instruction.has_segment_prefix(),
        // A locked instruction on the top of the stack is how compilers write a fence.
        is_atomic: is_locked && instruction.memory_base() != X86Register::RSP,
        is_divide: matches!(instruction.mnemonic(), Mnemonic::Div | Mnemonic::Idiv),
        ..Work::default()
    };
    if is_x87 {
        let name = name(instruction);
        operation.work.is_divide = name.contains("div") || name == "fsqrt";
        let is_move = ["fld", "fst", "fxch"].iter().any(|prefix| name.starts_with(prefix));
        operation.work.arithmetic = (!is_move).then_some(Arithmetic::Float);
    } else if vector_bytes > 0 {
        describe_vector_unit(instruction, vector_bytes, &mut operation);
    } else if matches!(instruction.mnemonic(), Mnemonic::Add | Mnemonic::Mov) {
        operation.addends = distinct(instruction, &[0, 1]);
    }
    operation
}

fn describe_vector_unit(instruction: &Instruction, register_bytes: usize, operation: &mut Operation) {
    let name = name(instruction);
    let name = name.strip_prefix('v').unwrap_or(&name);
    let begins = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    // The last two move whole bytes, as a shuffle does.
    let arithmetic = match name {
        "pslldq" | "psrldq" => None,
        _ if begins(&FLOAT_ARITHMETIC) => Some(Arithmetic::Float),
        _ => begins(&INTEGER_ARITHMETIC).then_some(Arithmetic::IntegerVector),
    };
    // A conversion names both of its types: `cvtsd2si`.
    let names_scalar = name.split('2').any(|part| SCALAR_SUFFIXES.iter().any(|suffix| part.ends_with(suffix)));
    let memory_bytes = operation.access.map(|access| access.bytes as usize).filter(|_| !instruction.is_vsib());
    let is_scalar = match arithmetic {
        Some(Arithmetic::Float) => names_scalar,
        Some(Arithmetic::IntegerVector) => false,
        None => memory_bytes.is_some_and(|bytes| bytes < LEAST_VECTOR_BYTES),
    };
    let bytes = register_bytes.max(memory_bytes.unwrap_or(0));
    operation.work.width = if is_scalar { Width::Scalar } else { Width::Bits(8 * bytes as u32) };
    operation.work.arithmetic = arithmetic;
    operation.work.is_divide = begins(&["div", "sqrt"]);
    operation.is_baseline = instruction.encoding() == EncodingKind::Legacy;

    let last = instruction.op_count().saturating_sub(1);
    let is_store = operation.access.is_some_and(|access| access.is_store);
    if names_scalar && begins(&WITH_ONE_INPUT) && !is_store {
        let input = (0..=last).rfind(|&index| instruction.op_kind(index) != OpKind::Immediate8);
        let input = input.and_then(|index| register(instruction.op_register(index)));
        operation.reads = (operation.reads - Registers::VECTOR) | Registers::from_iter(input);
    }
    // SSE's first operand is an input too, where AVX has one more.
    let first_input = last.saturating_sub(1);
    operation.addends = match name {
        _ if begins(&["addsub", "fmaddsub"]) => Registers::NONE,
        _ if begins(&["add", "min", "max", "padd", "pmin", "pmax"]) => distinct(instruction, &[first_input, last]),
        _ if begins(&["sub", "psub"]) => sole(instruction, first_input, &[last]),
        _ if begins(&["mov"]) => distinct(instruction, &[last]),
        // The last digit of `fmadd231sd` is the operand that is added, counted from 1.
        _ if begins(&["fmadd", "fnmadd"]) => match name.bytes().rfind(u8::is_ascii_digit) {
            Some(b'1') => sole(instruction, 0, &[1, 2]),
            Some(b'2') => sole(instruction, 1, &[0, 2]),
            Some(b'3') => sole(instruction, 2, &[0, 1]),
            _ => Registers::NONE,
        },
        _ => Registers::NONE,
    };
}

fn name(instruction: &Instruction) -> String {
    format!("{:?}", instruction.mnemonic()).to_ascii_lowercase()
}

fn register(register: X86Register) -> Option<Register> {
    match register {
        _ if register.is_gpr() => Some(Register::general(register.full_register().number())),
        _ if register.is_vector_register() => Some(Register::vector(register.number())),
        _ => register.is_k().then(|| Register::mask(register.number())),
    }
}

fn registers(instruction: &Instruction, operands: &[u32]) -> impl Iterator<Item = Register> {
    operands.iter().filter_map(|&operand| register(instruction.op_register(operand)))
}

/// The registers among these operands, unless one is there twice: `x + x` doubles, and is no sum.
fn distinct(instruction: &Instruction, operands: &[u32]) -> Registers {
    let all = Registers::from_iter(registers(instruction, operands));
    if all.count() as usize == registers(instruction, operands).count() { all } else { Registers::NONE }
}

/// An operand's register, unless it is one of the `others` too.
fn sole(instruction: &Instruction, operand: u32, others: &[u32]) -> Registers {
    Registers::from_iter(registers(instruction, &[operand])) - registers(instruction, others).collect()
}

fn is_write(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

fn access(instruction: &Instruction, memory: &UsedMemory) -> Access {
    let address = sum(memory.base(), memory.index(), memory.scale(), memory.displacement());
    Access {
        address: Some(address).filter(|_| !instruction.is_vsib()),
        bytes: memory.memory_size().size() as u32,
        is_store: is_write(memory.access()),
        is_load: !matches!(memory.access(), OpAccess::Write | OpAccess::CondWrite),
        is_in_frame: memory.base() == X86Register::RBP && memory.displacement().cast_signed() < 0,
    }
}

fn sum(base: X86Register, index: X86Register, scale: u32, displacement: u64) -> Sum {
    let terms = [register(base).map(|base| (base, 1)), register(index).map(|index| (index, scale as i32))];
    Sum { terms, constant: displacement.cast_signed() }
}

fn assignment(instruction: &Instruction) -> Option<(Register, Sum)> {
    if instruction.mnemonic() == Mnemonic::Cdqe {
        return register(X86Register::RAX).map(|rax| (rax, Sum::offset(rax, 0)));
    }
    let general = |operand| Some(instruction.op_register(operand)).filter(|it| it.is_gpr()).and_then(register);
    let (target, source) = (general(0)?, general(1));
    let constant = (instruction.op_count() == 2).then(|| instruction.try_immediate(1).ok()).flatten();
    let value = match (instruction.mnemonic(), source, constant.map(u64::cast_signed)) {
        (Mnemonic::Mov | Mnemonic::Movsxd, Some(source), _) => Sum::offset(source, 0),
        (Mnemonic::Mov, _, Some(constant)) => Sum::constant(constant),
        (Mnemonic::Add, Some(source), _) => Sum::indexed(target, source, 1),
        (Mnemonic::Sub, Some(source), _) => Sum::indexed(target, source, -1),
        (Mnemonic::Add, _, Some(constant)) => Sum::offset(target, constant),
        (Mnemonic::Sub, _, Some(constant)) => Sum::offset(target, constant.wrapping_neg()),
        (Mnemonic::Inc, ..) => Sum::offset(target, 1),
        (Mnemonic::Dec, ..) => Sum::offset(target, -1),
        (Mnemonic::Shl, _, Some(bits @ 0..31)) => Sum::scaled(target, 1 << bits),
        (Mnemonic::Lea, ..) => {
            let (base, index) = (instruction.memory_base(), instruction.memory_index());
            sum(base, index, instruction.memory_index_scale(), instruction.memory_displacement64())
        }
        _ => return None,
    };
    Some((target, value))
}
