//! Sessions fed with made-up packets, in both byte orders.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use kymo_format::armnn::{self, Span};
use kymo_format::capture::Capture;
use kymo_format::chunk::{HEADER_BYTES, Kind};
use kymo_format::counters::{self, Backend, Value};
use kymo_format::fact::{self, Fact, Notice};

use crate::Extent;
use crate::protocol::{self, ByteOrder};
use crate::session::Session;
use crate::time_conversion::{ClockPair, Interval};
use crate::timeline::MAX_ENTRIES;

const ORDERS: [ByteOrder; 2] = [ByteOrder::Little, ByteOrder::Big];
const MS: u64 = 1_000_000;
/// Two ticks a nanosecond, from tick 1000.
const INTERVAL: Interval = Interval {
    first: ClockPair { raw_ns: 0, tick: 1000 },
    last: ClockPair { raw_ns: 1 << 40, tick: 1000 + (2 << 40) },
};
const LABELS: [&str; 11] = [
    "name",
    "type",
    "child",
    "execution_of",
    "start_of_life",
    "end_of_life",
    "layer",
    "inference",
    "workload_execution",
    "workload",
    "conv",
];
const LAYER: u64 = 1;
const UID: u16 = 4;

/// What a client sends.
struct Client {
    order: ByteOrder,
    sent: Vec<u8>,
    body: Vec<u8>,
    last_guid: u64,
}

fn label(text: &str) -> u64 {
    1 << 63 | LABELS.iter().position(|&it| it == text).unwrap() as u64
}

impl Client {
    fn new(order: ByteOrder) -> Self {
        let mut client = Self { order, sent: Vec::new(), body: Vec::new(), last_guid: LAYER };
        client.words(&[protocol::MAGIC]).send(protocol::METADATA);
        client.words(&[0, 24, 0, 24, 1 << 16, 24, 4, 1 << 16, 12, 0, 4]);
        client.words(&[u32::from(UID) * 0x10001, 0, 0]).long(1f64.to_bits()).words(&[32, 0, 0]).text("Inferences run");
        client.send(protocol::COUNTER_DIRECTORY);
        client.body.extend([4, 8, 4]);
        client.send(protocol::TIMELINE_DIRECTORY);
        LABELS.into_iter().for_each(|text| _ = client.words(&[0]).long(label(text)).text(text));
        client.link(3, LAYER, label("conv"), "name").link(3, LAYER, label("layer"), "type");
        client.send(protocol::TIMELINE_MESSAGES);
        client
    }

    fn words(&mut self, words: &[u32]) -> &mut Self {
        self.body.extend(words.iter().flat_map(|&word| self.order.word(word)));
        self
    }

    fn long(&mut self, long: u64) -> &mut Self {
        self.body.extend(self.order.swapped(long.to_le_bytes()));
        self
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.words(&[text.len() as u32 + 1]).body.extend(text.bytes().chain(vec![0; 4 - text.len() % 4]));
        self
    }

    fn send(&mut self, kind: u32) {
        self.sent.extend(protocol::command(self.order, kind, &std::mem::take(&mut self.body)));
    }

    fn link(&mut self, kind: u32, head: u64, tail: u64, attribute: &str) -> &mut Self {
        self.words(&[3, kind]).long(0).long(head).long(tail).long(label(attribute))
    }

    fn entity(&mut self, kind: &str) -> u64 {
        self.last_guid += 1;
        self.link(3, self.last_guid, label(kind), "type").last_guid
    }

    fn event(&mut self, entity: u64, class: &str, time_ns: u64) -> &mut Self {
        self.last_guid += 1;
        let event = self.last_guid;
        self.words(&[4]).long(time_ns).words(&[77]).long(event).link(1, entity, event, class)
    }

    /// With a workload of its own, as an input layer has.
    fn infer(&mut self, at_ns: u64) {
        let [inference, workload, execution] =
            ["inference", "workload", "workload_execution"].map(|it| self.entity(it));
        self.event(inference, "start_of_life", at_ns).link(0, LAYER, workload, "child");
        self.link(0, inference, execution, "child").link(0, workload, execution, "execution_of");
        self.event(execution, "start_of_life", at_ns + 1).event(execution, "end_of_life", at_ns + 3);
        self.event(inference, "end_of_life", at_ns + 5).send(protocol::TIMELINE_MESSAGES);
    }

    /// As Arm NN describes a network that was loaded before the timeline was on, less the links that are `lost`.
    /// Then each workload runs once.
    fn replay_and_run(&mut self, layers: usize, workloads: usize, lost: Range<usize>) {
        let workloads: Vec<u64> = (0..workloads).map(|_| self.entity("workload")).collect();
        for index in 0..layers {
            let (layer, name) = (self.entity("layer"), 1 << 62 | index as u64);
            self.words(&[0]).long(name).text(&index.to_string()).link(3, layer, name, "name");
            let kept = (index * workloads.len()..).zip(&workloads).filter(|(link, _)| !lost.contains(link));
            kept.for_each(|(_, &workload)| _ = self.link(0, layer, workload, "child"));
            self.send(protocol::TIMELINE_MESSAGES);
        }
        for workload in workloads {
            let execution = self.entity("workload_execution");
            self.link(0, workload, execution, "execution_of").event(execution, "start_of_life", 1);
            self.event(execution, "end_of_life", 2).send(protocol::TIMELINE_MESSAGES);
        }
    }

    fn capture(&mut self, at_ns: u64, delta: u32) {
        let uid = self.order.half_word(UID);
        self.long(at_ns).body.extend(uid);
        self.words(&[delta]).send(protocol::CAPTURE);
    }
}

fn every(period_us: u32) -> Capture {
    let mut capture = Capture { period_us, ..Capture::default() };
    capture.activate(Backend::Armnn);
    capture
}

fn session_of(bytes: &[u8], bytes_a_read: usize) -> Session {
    let mut session = Session::new(Arc::default(), Extent::Everything, every(25_000), INTERVAL);
    bytes.chunks(bytes_a_read).for_each(|read| session.feed(read, INTERVAL));
    session.finish();
    session
}

#[derive(Default)]
struct Written {
    names: Vec<String>,
    notices: Vec<u32>,
    spans: Vec<Span>,
    readings: Vec<(u64, Value)>,
}

/// Whatever came in, what goes out must be well formed.
fn written(session: &Session) -> Written {
    let mut all = Written::default();
    for batch in &session.batches {
        let kind = Kind(u16::from_le_bytes(batch.bytes[8..10].try_into().unwrap()));
        let first_tick = u64::from_le_bytes(batch.bytes[24..32].try_into().unwrap());
        let records = &batch.bytes[HEADER_BYTES..];
        let is_whole = match kind {
            Kind::ARMNN_SPANS => armnn::decode(first_tick, records, |span| all.spans.push(span)).is_ok(),
            Kind::COUNTERS => {
                counters::decode(first_tick, records, |tick, _, value| all.readings.push((tick, value))).is_ok()
            }
            _ => fact::decode(records, |fact| match fact {
                Fact::Name(name) => all.names.push(String::from_utf8_lossy(name.text).into()),
                Fact::Notice(notice) => all.notices.push(notice.kind),
                _ => {}
            })
            .is_ok(),
        };
        assert!(is_whole);
    }
    all
}

#[test]
fn either_byte_order_in_reads_of_any_size_gives_exact_ticks() {
    for (order, bytes_a_read) in ORDERS.into_iter().flat_map(|order| [1, 7, 4096].map(|bytes| (order, bytes))) {
        let mut client = Client::new(order);
        client.infer(100);
        let session = session_of(&client.sent, bytes_a_read);
        let Written { names, notices, spans, .. } = written(&session);
        assert_eq!((names, notices), (vec!["conv".into(), "inference".into()], vec![]));
        assert_eq!(
            Vec::from_iter(spans.iter().map(|it| (it.tid, it.begin, it.end))),
            [(77, 1202, 1206), (77, 1200, 1210)]
        );
        let selection = match order {
            ByteOrder::Little => [0, 0, 4, 0, 6, 0, 0, 0, 0x10, 0x27, 0, 0, 4, 0],
            ByteOrder::Big => [0, 4, 0, 0, 0, 0, 0, 6, 0, 0, 0x27, 0x10, 0, 4],
        };
        assert_eq!(session.commands[1..], [selection]);
    }
}

/// The name that each workload ran under, and whether a gap was reported.
fn replayed(layers: usize, workloads: usize, lost: Range<usize>) -> (Vec<String>, bool) {
    let mut client = Client::new(ByteOrder::Little);
    client.replay_and_run(layers, workloads, lost);
    let Written { names, notices, spans, .. } = written(&session_of(&client.sent, 4096));
    let name = |span: &Span| names[(span.id - spans[0].id) as usize].clone();
    (spans.iter().map(name).collect(), notices == [Notice::ARMNN_GAP])
}

#[test]
fn a_replayed_network_gives_each_workload_its_own_layer_or_none() {
    for layers in [1, 2, 100] {
        assert_eq!(replayed(layers, layers, 0..0), ((0..layers).map(|it| it.to_string()).collect(), false));
    }
    for (layers, workloads) in [(3, 2), (2, 3), (1, 2)] {
        assert_eq!(replayed(layers, workloads, 0..0), (vec!["[unknown]".into(); workloads], true));
    }
    // Whatever stretch Arm NN drops, short of all but one link.
    for lost in (0..16).flat_map(|from| (from + 1..=16).map(move |to| from..to)).filter(|lost| lost.len() < 15) {
        let (names, has_gap) = replayed(4, 4, lost.clone());
        let is_right = names.iter().enumerate().all(|(index, name)| *name == index.to_string() || name == "[unknown]");
        assert!(is_right && has_gap, "{lost:?}: {names:?}");
    }
}

#[test]
fn deltas_become_totals_at_the_wanted_period_and_at_the_end() {
    let mut client = Client::new(ByteOrder::Little);
    (1..=7).for_each(|step| client.capture(step * 10 * MS, u32::MAX));
    let mut session = session_of(&client.sent, 4096);
    let total = |step: u64| (1000 + step * 20 * MS, Value::Integer(step as i64 * i64::from(u32::MAX)));
    assert_eq!(written(&session).readings, [1, 3, 5, 7].map(total));
    assert_eq!(written(&session).notices, [Notice::ARMNN_GAP], "the timeline lacks the inferences that were counted");
    session.set_capture(every(0));
    assert_eq!(session.commands.last().unwrap(), &[0, 0, 4, 0, 0, 0, 0, 0]);
}

#[test]
fn a_bad_body_loses_only_itself_and_an_oversized_packet_the_rest() {
    let mut client = Client::new(ByteOrder::Big);
    client.words(&[0, 0, 0, 0, 1 << 16, u32::MAX]).send(protocol::COUNTER_DIRECTORY);
    client.infer(0);
    client.sent.extend([protocol::CAPTURE, protocol::MAX_BODY_BYTES as u32 + 1].map(u32::to_be_bytes).concat());
    client.infer(10);
    let Written { notices, spans, .. } = written(&session_of(&client.sent, 64));
    assert_eq!((notices, spans.len()), (vec![Notice::ARMNN_MALFORMED], 2));
}

#[test]
fn memory_grows_neither_with_inferences_nor_with_entities_that_never_end() {
    let mut client = Client::new(ByteOrder::Little);
    (0..1000).for_each(|at_ns| client.infer(at_ns));
    assert!(session_of(&client.sent, 4096).kept() < 200);
    for _ in 0..MAX_ENTRIES + 1000 {
        client.entity("inference");
        client.send(protocol::TIMELINE_MESSAGES);
    }
    let session = session_of(&client.sent, 4096);
    assert!(session.kept() < MAX_ENTRIES + 200);
    assert_eq!(written(&session).notices, [Notice::ARMNN_OVERFLOW]);
}

#[test]
fn mutated_packets_never_panic_or_write_anything_malformed() {
    let mut random = Rng::with_seed(5);
    let (mut refused, mut with_spans) = (0, 0);
    for order in ORDERS {
        let mut client = Client::new(order);
        for step in 0..2 {
            client.infer(step * MS);
            client.capture(step * MS, 1);
        }
        for _ in 0..10_000 {
            let mut bytes = client.sent.clone();
            for _ in 0..random.u8(1..5) {
                let (at, from) = (random.usize(..bytes.len() - 8), random.usize(..bytes.len() - 8));
                let extreme = [0, 1, 0xffff, 1 << 24, 1 << 31, u32::MAX - 2, u32::MAX][random.usize(..7)];
                match random.u8(..4) {
                    0 => bytes[at] = random.u8(..),
                    1 => bytes[at..at + 4].copy_from_slice(&order.word(extreme)),
                    2 => bytes.copy_within(from..from + 8, at),
                    _ => _ = bytes.remove(at),
                }
            }
            let Written { notices, spans, .. } = written(&session_of(&bytes, random.usize(16..2048)));
            refused += u32::from(notices.contains(&Notice::ARMNN_MALFORMED));
            with_spans += u32::from(!spans.is_empty());
        }
    }
    assert!(refused > 2000 && with_spans > 2000, "{refused} were refused, and {with_spans} gave spans");
}
