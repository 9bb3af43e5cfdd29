//! What is done where, as the text of a name has it.

use crate::wire::{Malformed, Reader, Writer};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub enum Kind {
    #[default]
    Compute,
    Data,
    Update,
    Launch,
    Kernel,
    Upload,
    Download,
    Alloc,
    Free,
    Wait,
    Init,
    Shutdown,
    /// Host data gets its place on the device.
    Create,
    Delete,
}

impl Kind {
    pub(crate) fn from_number(number: u64) -> Option<Self> {
        use Kind::*;
        [Compute, Data, Update, Launch, Kernel, Upload, Download, Alloc, Free, Wait, Init, Shutdown, Create, Delete]
            .get(number as usize)
            .copied()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
#[derive(zerocopy::FromZeros)]
#[repr(u8)]
pub enum Device {
    #[default]
    Unknown,
    Host,
    Nvidia(u16),
    Radeon(u16),
    Other(u16),
}

impl Device {
    #[inline(always)]
    pub fn to_number(self) -> u64 {
        match self {
            Self::Unknown => 0,
            Self::Host => 1,
            Self::Nvidia(number) => 2 | u64::from(number) << 3,
            Self::Radeon(number) => 3 | u64::from(number) << 3,
            Self::Other(number) => 4 | u64::from(number) << 3,
        }
    }

    pub(crate) fn from_number(both: u64) -> Self {
        let number = (both >> 3) as u16;
        let all = [Self::Unknown, Self::Host, Self::Nvidia(number), Self::Radeon(number), Self::Other(number)];
        all.get(both as usize & 7).copied().unwrap_or_default()
    }
}

/// One thing that is done at one site.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub struct Operation<'a> {
    pub kind: Kind,
    pub device: Device,
    /// A site's id, or 0.
    pub site: u32,
    /// Present for what the device itself timed.
    pub stream: Option<u32>,
    /// For the device's side of a transfer that the host has counted: the host's operation. Else 0.
    pub echoes: u32,
    /// A kernel's symbol, a variable or a directive. May be empty.
    #[cfg_attr(feature = "std", serde(skip))]
    pub name: &'a [u8],
}

impl<'a> Operation<'a> {
    /// The name of the upload that holds a kernel's arguments.
    pub const ARGUMENTS: &'static [u8] = b"[arguments]";
    /// The name of the host's wait in a blocking copy, and of the device's work for a copy that stays on devices.
    pub const COPY: &'static [u8] = b"[copy]";
    /// Longer names are cut.
    pub const MAX_NAME_BYTES: usize = 2000;

    pub fn write(&self, writer: &mut Writer) {
        let stream = self.stream.map_or(0, |stream| u64::from(stream) + 1);
        let numbers = [self.kind as u64, self.device.to_number(), self.site.into(), stream, self.echoes.into()];
        numbers.into_iter().for_each(|number| writer.number(number));
        writer.bytes(self.name.get(..Self::MAX_NAME_BYTES).unwrap_or(self.name));
    }

    pub fn read(text: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(text);
        Ok(Self {
            kind: Kind::from_number(reader.number()?).ok_or(Malformed)?,
            device: Device::from_number(reader.number()?),
            site: reader.number()? as u32,
            stream: reader.number()?.checked_sub(1).map(|stream| stream as u32),
            echoes: reader.number()? as u32,
            name: reader.bytes()?,
        })
    }
}
