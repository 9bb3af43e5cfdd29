//! How each type of field is stored, and the macro that makes facts of fields.

use crate::live::Losses;
use crate::sample::Frame;
use crate::wire::{Malformed, Reader, Writer};

pub trait Field<'a>: Sized + Default {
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

/// The struct's own bytes, as a byte string.
impl Field<'_> for Losses {
    fn write(&self, writer: &mut Writer) {
        writer.bytes(zerocopy::IntoBytes::as_bytes(self));
    }
    fn read(reader: &mut Reader) -> Result<Self, Malformed> {
        zerocopy::FromBytes::read_from_prefix(reader.bytes()?).map(|(losses, _)| losses).map_err(|_| Malformed)
    }
}

macro_rules! facts {
    ($($(#[$doc:meta])* $tag:literal => $name:ident $(<$life:lifetime>)? {
        $($(#[$field_doc:meta])* $field:ident: $type:ty,)*
    })*) => {
        $(
            $(#[$doc])*
            #[doc = concat!("\n\nTag ", $tag, ".")]
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
            pub struct $name $(<$life>)? { $($(#[$field_doc])* pub $field: $type,)* }

            impl<'a> From<$name $(<$life>)?> for Fact<'a> {
                fn from(fact: $name $(<$life>)?) -> Self {
                    Self::$name(fact)
                }
            }
        )*

        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Fact<'a> { $($name($name $(<$life>)?),)* }

        impl<'a> Fact<'a> {
            fn tag(&self) -> u8 {
                match self { $(Self::$name(_) => $tag,)* }
            }

            /// One of each kind.
            #[cfg(test)]
            pub(crate) fn all_drawn(draw: &mut crate::round_trips::Draw) -> Vec<Self> {
                vec![$(Self::$name($name { $($field: draw.any(),)* }),)*]
            }

            fn write_body(&self, writer: &mut Writer) {
                match self { $(Self::$name(fact) => { $(fact.$field.write(writer);)* })* }
            }

            fn read_body(tag: u8, mut body: Reader<'a>) -> Result<Option<Self>, Malformed> {
                Ok(match tag {
                    $($tag => Some(Self::$name($name {
                        $($field: if body.is_empty() { Default::default() } else { Field::read(&mut body)? },)*
                    })),)*
                    _ => None,
                })
            }
        }
    };
}
