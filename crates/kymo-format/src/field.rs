//! How each type of field is stored, and the macro that makes facts of fields. Safe in a signal handler.

use crate::live::Losses;
use crate::stack::{Frame, Stack};
use crate::wire::{Malformed, Reader, Writer};

pub trait Field<'a>: Sized {
    fn write(&self, writer: &mut Writer);
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed>;
}

impl Field<'_> for u64 {
    fn write(&self, writer: &mut Writer) {
        writer.number(*self);
    }
    fn read(reader: &mut Reader) -> Result<Self, Malformed> {
        reader.number()
    }
}

impl Field<'_> for u32 {
    fn write(&self, writer: &mut Writer) {
        writer.number(u64::from(*self));
    }
    fn read(reader: &mut Reader) -> Result<Self, Malformed> {
        reader.number()?.try_into().map_err(|_| Malformed)
    }
}

impl Field<'_> for bool {
    fn write(&self, writer: &mut Writer) {
        writer.byte(u8::from(*self));
    }
    fn read(reader: &mut Reader) -> Result<Self, Malformed> {
        Ok(reader.number()? != 0)
    }
}

/// 0 for none, else the value plus one.
impl Field<'_> for Option<u32> {
    fn write(&self, writer: &mut Writer) {
        writer.number(self.map_or(0, |value| u64::from(value) + 1));
    }
    fn read(reader: &mut Reader) -> Result<Self, Malformed> {
        reader.number()?.checked_sub(1).map(|value| value.try_into().map_err(|_| Malformed)).transpose()
    }
}

impl<'a> Field<'a> for &'a [u8] {
    fn write(&self, writer: &mut Writer) {
        writer.bytes(self);
    }
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        reader.bytes()
    }
}

/// The module, then the address.
impl Field<'_> for Frame {
    fn write(&self, writer: &mut Writer) {
        writer.number(self.module().into());
        writer.number(self.address());
    }
    fn read(reader: &mut Reader) -> Result<Self, Malformed> {
        Ok(Frame::new(reader.number()?.try_into().map_err(|_| Malformed)?, reader.number()?))
    }
}

impl<'a> Field<'a> for Stack<'a> {
    fn write(&self, writer: &mut Writer) {
        Stack::write(*self, writer);
    }
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Stack::read(reader)
    }
}

/// The struct's own bytes, as a byte string.
impl Field<'_> for Losses {
    fn write(&self, writer: &mut Writer) {
        writer.bytes(zerocopy::IntoBytes::as_bytes(self));
    }
    fn read(reader: &mut Reader) -> Result<Self, Malformed> {
        zerocopy::FromBytes::read_from_prefix(reader.bytes()?).map(|(losses, _)| losses).map_err(|_| Malformed)
    }
}

/// Makes a struct of each fact, stored as its fields in order.
macro_rules! facts {
    ($($(#[$doc:meta])* $name:ident $(<$life:lifetime>)? {
        $($(#[$field_doc:meta])* $field:ident: $type:ty,)*
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name $(<$life>)? { $($(#[$field_doc])* pub $field: $type,)* }

        impl<'a> $crate::field::Field<'a> for $name $(<$life>)? {
            fn write(&self, writer: &mut $crate::wire::Writer) {
                $($crate::field::Field::write(&self.$field, writer);)*
            }
            fn read(reader: &mut $crate::wire::Reader<'a>) -> Result<Self, $crate::wire::Malformed> {
                Ok(Self { $($field: $crate::field::Field::read(reader)?,)* })
            }
        }

        #[cfg(test)]
        impl $(<$life>)? $crate::round_trips::Any for $name $(<$life>)? {
            fn any(draw: &mut $crate::round_trips::Draw) -> Self {
                Self { $($field: draw.any(),)* }
            }
        }
    )*};
}
