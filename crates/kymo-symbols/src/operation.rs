//! What one instruction does to registers and memory, in terms that hold for every processor.

use std::fmt;
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

use serde::{Deserialize, Serialize};

/// How much an instruction works on at once. The wider, the greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Width {
    /// One element, even if that lies in a vector register.
    #[default]
    Scalar,
    Bits(u32),
    /// Arm's SVE, whose length is the processor's choice.
    Scalable,
}

impl Width {
    /// 0 stands for scalar.
    pub fn of_bits(bits: u32) -> Self {
        if bits == 0 { Self::Scalar } else { Self::Bits(bits) }
    }

    /// With a scalable width made that of the host's vector unit, if that is known.
    pub fn on_host(self, host_bits: Option<u32>) -> Self {
        host_bits.filter(|_| self == Self::Scalable).map_or(self, Self::Bits)
    }

    /// As tables give it: 0 for scalar, and `None` for a scalable width on an unknown host.
    pub fn bits(self, host_bits: Option<u32>) -> Option<u32> {
        match self {
            Self::Scalar => Some(0),
            Self::Bits(bits) => Some(bits),
            Self::Scalable => host_bits,
        }
    }
}

impl fmt::Display for Width {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Scalar => out.write_str("scalar"),
            Self::Bits(bits) => write!(out, "{bits}-bit"),
            Self::Scalable => out.write_str("SVE"),
        }
    }
}

/// Arithmetic that a vector unit could do. That of the general registers is left out, since it is mostly addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Float,
    IntegerVector,
}

/// The kind of work that an instruction does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    pub arithmetic: Option<Arithmetic>,
    pub width: Width,
    /// Or a square root, which uses the same unit.
    pub is_divide: bool,
    pub is_atomic: bool,
    pub uses_memory: bool,
    /// Whether its address is part of the instruction, and so the same in every thread.
    pub uses_global: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Register(u8);

impl Register {
    pub const FLAGS: Self = Self(64);
    /// The registers of every processor have smaller numbers.
    pub const COUNT: usize = 96;

    pub fn general(number: usize) -> Self {
        Self(number as u8 % 32)
    }

    pub fn vector(number: usize) -> Self {
        Self(32 + number as u8 % 32)
    }

    pub fn mask(number: usize) -> Self {
        Self(65 + number as u8 % 16)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers(u128);

impl Registers {
    pub const NONE: Self = Self(0);
    pub const GENERAL: Self = Self(u32::MAX as u128);
    pub const VECTOR: Self = Self((u32::MAX as u128) << 32);

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn count(self) -> u32 {
        self.0.count_ones()
    }

    pub fn has(self, register: Register) -> bool {
        self.overlaps(register.into())
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Register> {
        let mut left = self.0;
        std::iter::from_fn(move || {
            let lowest = (left != 0).then(|| Register(left.trailing_zeros() as u8))?;
            left &= left - 1;
            Some(lowest)
        })
    }
}

impl From<Register> for Registers {
    fn from(register: Register) -> Self {
        Self(1 << register.0)
    }
}

impl<T: Into<Self>> FromIterator<T> for Registers {
    fn from_iter<I: IntoIterator<Item = T>>(parts: I) -> Self {
        parts.into_iter().fold(Self::NONE, |all, part| all | part.into())
    }
}

impl BitOr for Registers {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Registers {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for Registers {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Registers {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// A constant, plus up to two registers that each have a factor: an address, or a counter's next value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sum {
    pub terms: [Option<(Register, i32)>; 2],
    pub constant: i64,
}

impl Sum {
    pub fn constant(constant: i64) -> Self {
        Self { terms: [None; 2], constant }
    }

    pub fn offset(base: Register, constant: i64) -> Self {
        Self { terms: [Some((base, 1)), None], constant }
    }

    pub fn scaled(register: Register, factor: i32) -> Self {
        Self { terms: [Some((register, factor)), None], constant: 0 }
    }

    pub fn indexed(base: Register, index: Register, factor: i32) -> Self {
        Self { terms: [Some((base, 1)), Some((index, factor))], constant: 0 }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// `None` where it is no such sum, as in a gather.
    pub address: Option<Sum>,
    pub bytes: u32,
    pub is_store: bool,
    pub is_load: bool,
    /// Whether it is addressed as unoptimised code addresses its variables.
    pub is_in_frame: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Operation {
    pub work: Work,
    pub access: Option<Access>,
    pub reads: Registers,
    pub writes: Registers,
    /// Those of `reads` that are only added into the result, compared for a minimum or maximum, or copied.
    pub addends: Registers,
    /// One of `writes`, where its new value is a sum.
    pub assignment: Option<(Register, Sum)>,
    /// Whether it branches on the order of signed numbers.
    pub is_signed_branch: bool,
    /// Whether it has effects that these fields do not tell.
    pub is_opaque: bool,
    /// Whether it is of the vector instructions that every such processor has: SSE2, or NEON.
    pub is_baseline: bool,
}
