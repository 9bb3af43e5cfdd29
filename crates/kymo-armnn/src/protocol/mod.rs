//! Arm NN's packets: two 32-bit words, the kind and the length, then a body. All are in the client's byte order.

mod cursor;
pub mod directory;
pub mod messages;

pub use cursor::{ByteOrder, Cursor};
pub use kymo_format::wire::Malformed;

use crate::Extent;

pub const METADATA: u32 = 0;
pub const ACKNOWLEDGEMENT: u32 = 0x0001_0000;
pub const COUNTER_DIRECTORY: u32 = 0x0002_0000;
pub const SELECTION: u32 = 0x0004_0000;
pub const TIMELINE_ON: u32 = 0x0006_0000;
pub const TIMELINE_OFF: u32 = 0x0007_0000;
pub const TIMELINE_DIRECTORY: u32 = 0x0400_0000;
pub const TIMELINE_MESSAGES: u32 = 0x0401_0000;
pub const CAPTURE: u32 = 0x0c00_0000;

/// The first word of the metadata, which is the first packet.
pub const MAGIC: u32 = 0x4549_5434;
/// Arm NN's own are at most 4096 bytes.
pub const MAX_BODY_BYTES: usize = 1 << 20;

const TIMELINE_FAMILY: u32 = 1;
const HAS_SEQUENCE_NUMBER: u32 = 1 << 24;

/// Cuts a connection's bytes into packets.
#[derive(Default)]
pub struct Framer {
    order: Option<ByteOrder>,
    unread: Vec<u8>,
}

impl Framer {
    /// Calls `visit` with the kind and body of each packet that `bytes` complete. After an error no more can be found.
    pub fn feed(&mut self, bytes: &[u8], mut visit: impl FnMut(u32, Cursor)) -> Result<(), Malformed> {
        self.unread.extend_from_slice(bytes);
        if let (None, Some(start)) = (self.order, self.unread.first_chunk::<12>()) {
            let has_magic = |&order: &ByteOrder| start[..4] == [0; 4] && start[8..] == order.word(MAGIC);
            self.order = Some([ByteOrder::Little, ByteOrder::Big].into_iter().find(has_magic).ok_or(Malformed)?);
        }
        let Some(order) = self.order else { return Ok(()) };
        let mut rest = Cursor::new(&self.unread, order);
        while let Some((kind, body)) = next_packet(&mut rest)? {
            visit(kind, body);
        }
        let used = self.unread.len() - rest.len();
        self.unread.drain(..used);
        Ok(())
    }

    pub fn is_inside_packet(&self) -> bool {
        !self.unread.is_empty()
    }
}

fn next_packet<'a>(rest: &mut Cursor<'a>) -> Result<Option<(u32, Cursor<'a>)>, Malformed> {
    let mut packet = *rest;
    let (Ok(head), Ok(mut length)) = (packet.u32(), packet.u32()) else { return Ok(None) };
    let is_timeline = head >> 26 == TIMELINE_FAMILY;
    let is_numbered = is_timeline && length & HAS_SEQUENCE_NUMBER != 0;
    if is_timeline {
        length &= HAS_SEQUENCE_NUMBER - 1;
    }
    if length as usize > MAX_BODY_BYTES {
        return Err(Malformed);
    }
    let body = packet.take(if is_numbered { 4 } else { 0 }).and_then(|_| packet.take(length as usize));
    let Ok(body) = body else { return Ok(None) };
    *rest = packet;
    Ok(Some((head & 0xffff_0000, body)))
}

pub fn command(order: ByteOrder, kind: u32, body: &[u8]) -> Vec<u8> {
    [&order.word(kind), &order.word(body.len() as u32), body].concat()
}

/// The acknowledgement, and the command that switches the timeline on or off. They go in one write, so that the switch
/// comes before the application, which waits for the first, goes on.
pub fn acknowledgement(order: ByteOrder, extent: Extent) -> Vec<u8> {
    let switch = if extent == Extent::Everything { TIMELINE_ON } else { TIMELINE_OFF };
    [ACKNOWLEDGEMENT, switch].map(|kind| command(order, kind, &[])).concat()
}

/// No `uids` stops the capture.
pub fn selection(order: ByteOrder, period_us: u32, uids: &[u16]) -> Vec<u8> {
    let period = order.word(period_us).into_iter().filter(|_| !uids.is_empty());
    command(order, SELECTION, &Vec::from_iter(period.chain(uids.iter().flat_map(|&uid| order.half_word(uid)))))
}

/// The time in nanoseconds, and each counter's uid and value.
pub fn capture(mut body: Cursor) -> Result<(u64, Vec<(u16, u32)>), Malformed> {
    let (time_ns, mut values) = (body.u64()?, Vec::new());
    while !body.is_empty() {
        values.push((body.u16()?, body.u32()?));
    }
    Ok((time_ns, values))
}
