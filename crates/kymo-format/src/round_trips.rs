//! Seeded property tests: whatever is written reads back the same, and no cut record reads as another.
//!
//! Calls, samples, MPI's events and groups have theirs beside their coders.

use std::fmt::Debug;

use zerocopy::{FromBytes, FromZeros, IntoBytes};

use crate::chunk::{HEADER_BYTES, Header};
use crate::control::{self, Control, Head, PostedMark};
use crate::counters::{self, Value};
use crate::device::{self, Measures, Moment, Operation};
use crate::fact::{self, Fact};
use crate::filters::Filters;
use crate::limits::Refusal;
use crate::live::Losses;
use crate::manifest::Manifest;
use crate::settings::Settings;
use crate::stack::{Frame, Stack};
use crate::wire;
use crate::{armnn, counts, layout, mpi, openmp};

const ROUNDS: u64 = 200;

pub struct Draw(fastrand::Rng);

pub trait Any {
    fn any(draw: &mut Draw) -> Self;
}

impl Draw {
    pub fn any<T: Any>(&mut self) -> T {
        T::any(self)
    }

    /// Of every width up to `bits`, and often the largest.
    fn number(&mut self, bits: u32) -> u64 {
        (if self.0.u8(..8) == 0 { u64::MAX } else { self.0.u64(..) }) >> self.0.u32(64 - bits..64)
    }

    fn several<T>(&mut self, mut one: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.0.usize(1..8)).map(|_| one(self)).collect()
    }

    fn plain<T: FromBytes + IntoBytes>(&mut self) -> T {
        let mut value = <T as FromZeros>::new_zeroed();
        self.0.fill(value.as_mut_bytes());
        value
    }

    fn text(&mut self) -> String {
        self.several(|draw| draw.0.char(..)).into_iter().collect()
    }
}

macro_rules! any {
    ($($type:ty: $draw:ident => $value:expr;)*) => {$(
        impl Any for $type {
            fn any($draw: &mut Draw) -> Self {
                $value
            }
        }
    )*};
}

any! {
    u64: draw => draw.number(64);
    u32: draw => draw.number(32) as u32;
    bool: draw => draw.0.bool();
    Option<u32>: draw => draw.0.bool().then(|| draw.any());
    &[u8]: draw => Vec::from_iter((0..draw.number(8)).map(|_| draw.0.u8(..))).leak();
    Frame: draw => Frame::new(draw.number(16) as u16, draw.any());
    Stack<'_>: draw => Stack::new(draw.several(Draw::any).leak());
    Losses: draw => draw.plain();
}

fn for_each_seed(test: impl Fn(&mut Draw)) {
    (0..ROUNDS).for_each(|seed| test(&mut Draw(fastrand::Rng::with_seed(seed))));
}

/// The whole gives all that was written, and each cut gives a beginning of it.
fn assert_reads_as<'a, T: Debug + PartialEq>(
    records: &'a [u8],
    all: &[T],
    read: impl Fn(&'a [u8], &mut Vec<T>) -> bool,
) {
    for length in 0..=records.len() {
        let mut found = Vec::new();
        let is_sound = read(&records[..length], &mut found);
        if length == records.len() {
            assert_eq!((is_sound, &found[..]), (true, all));
        } else {
            assert!(found.len() < all.len() && all.starts_with(&found), "{found:?} from {length} bytes of {all:?}");
        }
    }
}

/// Rising ticks, each after its distance from the one before.
fn timed<T>(draw: &mut Draw, mut one: impl FnMut(&mut Draw) -> T) -> Vec<(u64, u64, T)> {
    let mut tick = 0;
    draw.several(|draw| {
        let delta = draw.number(56);
        tick += delta;
        (delta, tick, one(draw))
    })
}

#[test]
fn facts_of_every_kind() {
    for_each_seed(|draw| {
        for fact in Fact::all_drawn(draw) {
            let records = &fact::to_chunk(&[fact])[HEADER_BYTES..];
            match fact.check() {
                Ok(()) => assert_reads_as(records, &[fact], |cut, all| fact::decode(cut, |it| all.push(it)).is_ok()),
                Err(limit) => assert_eq!(fact::decode(records, |it| panic!("{it:?}")), Err(Refusal::Past(limit))),
            }
        }
    });
}

#[test]
fn counter_values() {
    for_each_seed(|draw| {
        let value = |draw: &mut Draw| match draw.any() {
            true => Value::Integer(draw.any::<u64>() as i64),
            false => Value::Real(f64::from_bits(draw.plain())),
        };
        let captures = timed(draw, |draw| draw.several(|draw| (draw.any(), value(draw))));
        let records = wire::to_vec(|out| captures.iter().for_each(|(delta, _, all)| counters::write(out, *delta, all)));
        // By their bits, since no NaN equals itself.
        let exact = |tick, id, value| match value {
            Value::Integer(integer) => (tick, id, Ok(integer)),
            Value::Real(real) => (tick, id, Err(real.to_bits())),
        };
        let all = captures.iter().flat_map(|(_, tick, all)| all.iter().map(|&(id, value)| exact(*tick, id, value)));
        assert_reads_as(&records, &Vec::from_iter(all), |cut, all| {
            counters::decode(0, cut, |tick, id, value| all.push(exact(tick, id, value))).is_ok()
        });
    });
}

#[test]
fn pages_of_counts() {
    for_each_seed(|draw| {
        let (sequence, page): (u32, Vec<u64>) = (draw.any(), draw.several(Draw::any));
        let first = sequence % (1 << counts::PAGE_BITS) * counts::PAGE_IDS as u32;
        let counted = (first..).zip(page.iter().copied()).filter(|&(_, count)| count > 0);
        assert!(counts::decode(sequence, page.as_bytes()).eq(counted));
    });
}

#[test]
fn openmp_events() {
    use openmp::Event::*;
    for_each_seed(|draw| {
        let events = timed(draw, |draw| {
            let (region, other, which) = (draw.any(), draw.any(), draw.0.u64(..14));
            let others = [Open { region }, Close, Join { region, opener: other }, Follow { region }];
            let switch = openmp::Activity::from_number(which).map(|activity| Switch { activity, site: other });
            switch.unwrap_or(others[which as usize % 4])
        });
        let all = Vec::from_iter(events.iter().map(|&(_, tick, event)| (tick, event)));
        assert_reads_as(&openmp::to_records(&all), &all, |cut, all| {
            openmp::decode(0, cut, |tick, event| all.push((tick, event))).is_ok()
        });
    });
}

#[test]
fn device_events() {
    for_each_seed(|draw| {
        let events = timed(draw, |draw| {
            let moments = [Moment::Open, Moment::Close, Moment::CloseInner, Moment::Delivery { ago: draw.any() }];
            let moment = moments[draw.0.usize(..4)];
            let measures = std::array::from_fn(|_| if moment != Moment::Open && draw.any() { draw.any() } else { 0 });
            device::Event { moment, operation: draw.any(), measures: Measures(measures) }
        });
        let records = wire::to_vec(|out| events.iter().for_each(|(delta, _, event)| event.write(*delta, out)));
        assert_reads_as(&records, &Vec::from_iter(events.iter().map(|it| (it.1, it.2))), |cut, all| {
            device::decode(0, cut, |tick, event| all.push((tick, *event))).is_ok()
        });
    });
}

#[test]
fn device_operations() {
    use device::Device::*;
    for_each_seed(|draw| {
        let (kind, number) = (draw.0.u64(..=device::Kind::Delete as u64), draw.number(16) as u16);
        let operation = Operation {
            kind: device::Kind::from_number(kind).unwrap(),
            device: [Unknown, Host, Nvidia(number), Radeon(number), Other(number)][draw.0.usize(..5)],
            site: draw.any(),
            stream: draw.any(),
            echoes: draw.any(),
            name: draw.any(),
        };
        assert_reads_as(&wire::to_vec(|out| operation.write(out)), &[operation], |cut, all| {
            Operation::read(cut).map(|it| all.push(it)).is_ok()
        });
    });
}

#[test]
fn armnn_spans() {
    for_each_seed(|draw| {
        let spans = draw.several(|draw| {
            let [one, other]: [u64; 2] = [draw.any(), draw.any()];
            armnn::Span { id: draw.any(), tid: draw.any(), begin: one.min(other), end: one.max(other) }
        });
        let chunk = armnn::spans_to_chunk(draw.any(), draw.any(), &spans);
        let (header, records) = Header::read_from_prefix(&chunk).unwrap();
        assert!(header.matches(records));
        assert_reads_as(records, &spans, |cut, all| armnn::decode(header.first_tick, cut, |it| all.push(it)).is_ok());
    });
}

#[test]
fn names_of_mpi_counters() {
    use mpi::Counter::*;
    use mpi::{Target, Traffic};
    for_each_seed(|draw| {
        let (site, size_class) = (draw.any(), mpi::size_class(draw.any()));
        let traffic = [Traffic::PointToPoint, Traffic::Collective, Traffic::Put, Traffic::Get][draw.0.usize(..4)];
        let to = [Target::Rank, Target::Others, Target::Higher][draw.0.usize(..3)](draw.any());
        let of_sites = [Ticks { site }, Bytes { site }, FailedPolls { site }, FailedPollTicks { site }];
        let of_messages = [Messages { traffic, to, size_class }, MessageBytes { traffic, to, size_class }];
        for counter in of_sites.into_iter().chain(of_messages) {
            assert_eq!(mpi::Counter::of(&counter.name().unwrap()), Some(counter));
        }
    });
}

#[test]
fn files_that_are_read_whole() {
    let experiment = tempfile::tempdir().unwrap();
    for_each_seed(|draw| {
        let settings: Settings = draw.plain();
        assert_eq!(Settings::from_file(&settings.to_file()), Some(settings));

        let head = Head { version: control::VERSION, ..draw.plain() };
        let marks = draw.several(|draw| PostedMark { sequence: draw.any(), kind: draw.any(), label: draw.any() });
        let file = control::to_file(&head, &marks).unwrap();
        let control = Control::from_file(&file).unwrap();
        assert_eq!((control.head, Vec::from_iter(control.marks())), (head, marks));

        let manifest = Manifest { kymo_format: draw.any(), job: draw.text(), run: draw.any() };
        std::fs::write(experiment.path().join(layout::MANIFEST), manifest.to_file()).unwrap();
        assert_eq!(Manifest::read(experiment.path()).unwrap(), manifest);

        let (include, exclude) = (draw.several(Draw::text), draw.several(Draw::text));
        let filters = Filters { include, exclude, follow: draw.0.bool().then(|| draw.text()) };
        assert_eq!(serde_json::from_slice::<Filters>(&serde_json::to_vec(&filters).unwrap()).unwrap(), filters);
    });
}
