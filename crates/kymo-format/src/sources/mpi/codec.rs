//! Fields to bytes and back, against what was predicted.

use super::fields::{FIELDS, Fields, ORDINAL, kind};
use super::{Call, Event};
use crate::wire::{MAX_NUMBER_BYTES, Malformed, Reader, Writer};

/// Any event fits in this, with the record that repeats its call at the start of a chunk.
pub const MAX_RECORD_BYTES: usize = 2 * (1 + FIELDS) * MAX_NUMBER_BYTES;

const PLACES: usize = 128;

/// The predicted fields of each place, all 0 at first.
pub trait Predictions {
    fn at(&mut self, place: usize) -> &mut [u64; FIELDS];
    fn clear(&mut self);
}

/// For the writer, which cannot allocate.
pub type AllPlaces = [[u64; FIELDS]; PLACES];

impl Predictions for AllPlaces {
    #[inline(always)]
    fn at(&mut self, place: usize) -> &mut [u64; FIELDS] {
        &mut self[place % PLACES]
    }

    fn clear(&mut self) {
        self.fill([0; FIELDS]);
    }
}

/// For a reader of many threads side by side. Most threads use a fraction of the places.
#[cfg(feature = "std")]
pub struct UsedPlaces {
    /// By place: an index into `values`, or one past its end.
    indices: [u8; PLACES],
    values: Vec<[u64; FIELDS]>,
}

#[cfg(feature = "std")]
impl Default for UsedPlaces {
    fn default() -> Self {
        Self { indices: [u8::MAX; PLACES], values: Vec::new() }
    }
}

#[cfg(feature = "std")]
impl UsedPlaces {
    #[cold]
    fn add(&mut self, place: usize) -> &mut [u64; FIELDS] {
        let index = self.values.len();
        self.indices[place] = index as u8;
        if index == self.values.capacity() {
            self.values.reserve_exact(4);
        }
        self.values.push([0; FIELDS]);
        &mut self.values[index]
    }
}

#[cfg(feature = "std")]
impl Predictions for UsedPlaces {
    #[inline(always)]
    fn at(&mut self, place: usize) -> &mut [u64; FIELDS] {
        let index = usize::from(self.indices[place % PLACES]);
        if index < self.values.len() { &mut self.values[index] } else { self.add(place % PLACES) }
    }

    fn clear(&mut self) {
        self.values.fill([0; FIELDS]);
    }
}

/// What a chunk's next record is coded against.
#[derive(Default, zerocopy::FromZeros)]
pub struct Context<P = AllPlaces> {
    call: Call,
    place: usize,
    predictions: P,
}

impl<P: Predictions> Context<P> {
    pub fn start_chunk(&mut self, first_tick: u64) {
        self.set_call(Call { site: 0, entered: first_tick, exited: first_tick });
        self.predictions.clear();
    }

    #[inline(always)]
    fn set_call(&mut self, call: Call) {
        (self.call, self.place) = (call, call.site as usize * 23);
    }

    #[inline(always)]
    fn next_prediction(&mut self) -> &mut [u64; FIELDS] {
        self.place += 1;
        self.predictions.at(self.place - 1)
    }
}

impl Context {
    pub fn new(first_tick: u64) -> Self {
        let call = Call { site: 0, entered: first_tick, exited: first_tick };
        Self { call, place: 0, predictions: [[0; FIELDS]; PLACES] }
    }

    /// `writer` must have room for [`MAX_RECORD_BYTES`]. Safe in a signal handler.
    #[inline(always)]
    pub fn encode(&mut self, call: &Call, event: &Event, writer: &mut Writer) {
        match Fields::of(call, event) {
            (kind::ENTER, _) => {
                writer.number(u64::from(call.site) << 3);
                writer.number(call.entered.wrapping_sub(self.call.exited));
                self.set_call(Call { exited: call.entered, ..*call });
            }
            (kind::EXIT, _) => {
                if (call.site, call.entered) != (self.call.site, self.call.entered) {
                    writer.aside(|writer| self.encode_call(Call { exited: call.entered, ..*call }, writer));
                }
                // A counter may step back where the thread changes cores.
                let ticks = call.exited.saturating_sub(call.entered) & (u64::MAX >> 3);
                writer.number(ticks << 3 | kind::EXIT);
                self.call.exited = call.entered + ticks;
            }
            (kind, fields) => {
                if *call != self.call {
                    writer.aside(|writer| self.encode_call(*call, writer));
                }
                self.encode_fields(kind, fields, writer);
            }
        }
    }

    #[inline(never)]
    fn encode_call(&mut self, call: Call, writer: &mut Writer) {
        let (ordinal, age) = (call.entered.wrapping_sub(self.call.exited), call.exited.saturating_sub(call.entered));
        let fields = Fields { site: call.site.into(), ordinal, age, ..Fields::default() };
        write_fields(kind::SET_CALL, &fields.to_array(), &[0; FIELDS], writer);
        self.set_call(Call { exited: call.entered + age, ..call });
    }

    #[inline(always)]
    fn encode_fields(&mut self, kind: u64, fields: Fields, writer: &mut Writer) {
        let predicted = self.next_prediction();
        if fields.to_array().iter().zip(&*predicted).all(|(value, predicted)| value == predicted) {
            writer.number(head(kind, 0));
            predicted[ORDINAL] = fields.prediction()[ORDINAL];
        } else {
            writer.aside(|writer| write_fields(kind, &fields.to_array(), predicted, writer));
            *predicted = fields.prediction();
        }
    }
}

#[inline(always)]
fn head(kind: u64, mask: u64) -> u64 {
    match kind.checked_sub(kind::CONTRIBUTED) {
        None => mask << 3 | kind,
        Some(which) => mask << 7 | which << 3 | 7,
    }
}

#[inline(never)]
fn write_fields(kind: u64, values: &[u64; FIELDS], predicted: &[u64; FIELDS], writer: &mut Writer) {
    let differences: [i64; FIELDS] = core::array::from_fn(|index| values[index].wrapping_sub(predicted[index]) as i64);
    writer.number(head(kind, differences.iter().rfold(0, |mask, &difference| mask << 1 | u64::from(difference != 0))));
    for difference in differences.into_iter().filter(|&difference| difference != 0) {
        writer.number((difference << 1 ^ difference >> 63) as u64);
    }
}

#[inline(always)]
fn read_differences(mask: u64, values: &mut [u64; FIELDS], reader: &mut Reader) -> Result<(), Malformed> {
    let mut mask = u8::try_from(mask).map_err(|_| Malformed)?;
    while mask != 0 {
        let (value, coded) = (&mut values[mask.trailing_zeros() as usize], reader.number()?);
        *value = value.wrapping_add(coded >> 1 ^ (coded & 1).wrapping_neg());
        mask &= mask - 1;
    }
    Ok(())
}

impl<P: Predictions> Context<P> {
    /// The call that the last decoded event belongs to.
    #[inline]
    pub fn call(&self) -> &Call {
        &self.call
    }

    /// Takes the next event off the front of `records`, which are the rest of the chunk that was last started.
    ///
    /// Each common kind has a call to `visit` of its own, so that once that is inlined no event is built in memory.
    #[inline(always)]
    pub fn decode_next<T>(
        &mut self,
        records: &mut &[u8],
        visit: impl FnOnce(&Call, Event) -> T,
    ) -> Result<Option<T>, Malformed> {
        let reader = &mut Reader::new(records);
        while !reader.is_empty() {
            let head = reader.number()?;
            let result = match head & 7 {
                kind::ENTER => {
                    let (site, entered) = (head >> 3, self.call.exited.wrapping_add(reader.number()?));
                    self.set_call(Call { site: site.try_into().map_err(|_| Malformed)?, entered, exited: entered });
                    visit(&self.call, Event::Enter)
                }
                kind::EXIT => {
                    self.call.exited = self.call.entered.saturating_add(head >> 3);
                    visit(&self.call, Event::Exit)
                }
                kind::AWAITS => self.decode_fields(kind::AWAITS, head >> 3, reader, visit)?,
                kind::SENT => self.decode_fields(kind::SENT, head >> 3, reader, visit)?,
                kind::RECEIVED => self.decode_fields(kind::RECEIVED, head >> 3, reader, visit)?,
                kind::SEND_DONE => self.decode_fields(kind::SEND_DONE, head >> 3, reader, visit)?,
                kind::COLLECTIVE => self.decode_fields(kind::COLLECTIVE, head >> 3, reader, visit)?,
                _ => match kind::CONTRIBUTED + (head >> 3 & 15) {
                    kind::SET_CALL => {
                        let mut values = [0; FIELDS];
                        read_differences(head >> 7, &mut values, reader)?;
                        let Fields { site, ordinal, age, .. } = Fields::from_array(values);
                        let entered = self.call.exited.wrapping_add(ordinal);
                        self.set_call(Call { site: site as u32, entered, exited: entered.saturating_add(age) });
                        continue;
                    }
                    kind => self.decode_fields(kind, head >> 7, reader, visit)?,
                },
            };
            *records = reader.rest();
            return Ok(Some(result));
        }
        Ok(None)
    }

    #[inline(always)]
    fn decode_fields<T>(
        &mut self,
        kind: u64,
        mask: u64,
        reader: &mut Reader,
        visit: impl FnOnce(&Call, Event) -> T,
    ) -> Result<T, Malformed> {
        let values = self.next_prediction();
        read_differences(mask, values, reader)?;
        let fields = Fields::from_array(*values);
        values[ORDINAL] = fields.prediction()[ORDINAL];
        Ok(visit(&self.call, fields.event(kind, &self.call).ok_or(Malformed)?))
    }
}

/// Calls `visit` with each event of a chunk and the call that it belongs to, up to the first malformed record.
#[inline]
pub fn decode(first_tick: u64, mut records: &[u8], mut visit: impl FnMut(&Call, Event)) -> Result<(), Malformed> {
    let mut context = Context::new(first_tick);
    while context
        .decode_next(
            &mut records,
            #[inline(always)]
            |call, event| visit(call, event),
        )?
        .is_some()
    {}
    Ok(())
}

/// How many calls begin in a chunk, without the room that decoding them takes.
pub fn count(records: &[u8]) -> u64 {
    let mut reader = Reader::new(records);
    let mut skip_record = || {
        let head = reader.number()?;
        let numbers = match head & 7 {
            kind::ENTER => 1,
            kind::EXIT => 0,
            7 => (head >> 7).count_ones(),
            _ => (head >> 3).count_ones(),
        };
        (0..numbers).try_for_each(|_| reader.number().map(drop)).map(|()| u64::from(head & 7 == kind::ENTER))
    };
    core::iter::from_fn(|| skip_record().ok()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mpi::fields::PATTERNS;
    use crate::mpi::{ANY_RANK, Collective, Envelope, Message, Ordinal, Posted, Target};

    fn random_event(random: &mut fastrand::Rng) -> Event {
        let mut number = || random.u64(..) >> random.u32(..64);
        let (a, b, bytes, tick) = (number(), number(), number(), number());
        let (yes, also) = (random.bool(), random.bool());
        let envelope = Envelope { communicator: a as u32, peer: if yes { ANY_RANK } else { b as u32 }, tag: b as i32 };
        let ordinal = [Ordinal::Known(a), Ordinal::Later(b), Ordinal::Unknown][random.usize(..3)];
        let (message, posted) = (Message { envelope, ordinal, bytes }, Posted { site: b as u32, tick });
        let (pattern, root) = (PATTERNS[random.usize(..6)], also.then_some(b as u32));
        let collective = Collective { communicator: a as u32, ordinal: b, pattern, root };
        let events = [
            Event::Awaits { envelope, is_send: also },
            Event::AwaitsCollective { communicator: a as u32, ordinal: b },
            Event::Collective { collective, is_blocking: yes },
            Event::Sent { message, is_synchronous: yes, is_blocking: also },
            Event::SendDone { message, is_synchronous: also, posted },
            Event::Received { message, posted: also.then_some(posted) },
            Event::Probed { message },
            Event::Resolved { token: a, ordinal: b },
            Event::ReceiveCancelled { posted },
            Event::SendCancelled { message, later: a >> 4, posted },
            Event::Contributed { to: Target::from_numbers(a % 3, b as u32).unwrap(), bytes },
            Event::Collected { bytes },
            Event::CollectiveDone { collective, posted },
            Event::OneSided { target: a as u32, bytes, is_get: yes },
            Event::File { bytes, is_write: yes },
            Event::Polling,
            Event::Polled { polls: a, ticks: b, is_estimated: yes },
            Event::Counted { site: a as u32, calls: b, ticks: bytes },
            Event::Throttled { is_on: yes },
        ];
        events[random.usize(..events.len())]
    }

    fn encoded(first_tick: u64, events: &[(Call, Event)]) -> Vec<u8> {
        let (mut context, mut records) = (Context::new(first_tick), Vec::new());
        for (call, event) in events {
            let mut buffer = [0; MAX_RECORD_BYTES];
            let mut writer = Writer::new(&mut buffer);
            context.encode(call, event, &mut writer);
            let length = writer.finish().unwrap();
            records.extend(&buffer[..length]);
        }
        records
    }

    #[test]
    fn random_events_round_trip_wherever_chunks_are_cut() {
        let (mut random, mut written) = (fastrand::Rng::with_seed(5), Vec::new());
        for _ in 0..5000 {
            let entered = random.u64(..1 << 50);
            let mut call = Call { site: random.u32(1..300), entered, exited: entered };
            written.extend([(call, Event::Enter), (call, random_event(&mut random))]);
            call.exited += random.u64(..1 << 30);
            written.push((call, Event::Exit));
            written.extend((0..random.usize(..3)).map(|_| (call, random_event(&mut random))));
        }
        let (mut read, mut calls) = (Vec::new(), 0);
        for chunk in written.chunks(97) {
            let records = encoded(77, chunk);
            decode(77, &records, |call, event| read.push((*call, event))).unwrap();
            calls += count(&records);
        }
        assert_eq!(read, written);
        assert_eq!(calls, 5000);
    }

    #[test]
    fn a_repeated_blocking_send_takes_seven_bytes() {
        let envelope = Envelope { communicator: 1, peer: 900, tag: 7 };
        let send = |index: u64| {
            let entry = Call { site: 3, entered: index * 2000, exited: index * 2000 };
            let exit = Call { exited: entry.entered + 1000, ..entry };
            let message = Message { envelope, ordinal: Ordinal::Known(index), bytes: 8 };
            let sent = Event::Sent { message, is_synchronous: false, is_blocking: true };
            [
                (entry, Event::Enter),
                (entry, Event::Awaits { envelope, is_send: true }),
                (exit, Event::Exit),
                (exit, sent),
            ]
        };
        let bytes = |sends| encoded(0, &(0..sends).flat_map(send).collect::<Vec<_>>()).len();
        assert_eq!(bytes(11) - bytes(1), 70);
    }

    #[test]
    fn random_bytes_never_panic() {
        let mut random = fastrand::Rng::with_seed(6);
        let is_malformed = |_: &u32| {
            let records: Vec<_> = (0..40).map(|_| random.u8(..)).collect();
            decode(u64::MAX, &records, |call, _| assert!(call.exited >= call.entered)).is_err()
        };
        assert!((0..2000).filter(is_malformed).count() > 1000);
    }
}
