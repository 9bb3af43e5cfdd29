//! An MPI job's record, decoded without the analysis, so that tests of the recording see every event.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use kymo_analysis::Rank;
use kymo_format::chunk::Kind;
use kymo_format::counts;
use kymo_format::fact::{Fact, Name};
use kymo_format::mpi::{self, Call, Counter, Definitions, Event, Message, Ordinal, Traffic};
use kymo_format::read::{Experiment, Image, ImageFiles};

/// A communicator's id, the sender, the receiver, the tag and the ordinal.
type Place = (u64, u32, u32, i32, u64);

#[derive(Default)]
pub struct RankRecord {
    pub rank: Option<u32>,
    pub events: Vec<(Call, Event)>,
    pub counts: Vec<(Counter, u64)>,
    pub notices: Vec<u32>,
    pub has_finalized: bool,
    pub event_bytes: usize,
    definitions: Definitions,
    /// The call's name, and the file name of the module that made it.
    sites: HashMap<u32, (String, String)>,
}

/// The images that initialised MPI, by rank.
pub struct MpiRecord(pub Vec<RankRecord>);

impl RankRecord {
    fn read(files: &ImageFiles) -> Option<Self> {
        let (mut record, mut is_rank) = (Self::default(), false);
        let (mut counters, mut modules) = (HashMap::new(), HashMap::new());
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).rsplit('/').next().unwrap().to_owned();
        let image = Image::open(files, |fact| match fact {
            Fact::MpiStart(start) => (is_rank, record.rank) = (true, start.rank),
            Fact::MpiFinalize(_) => record.has_finalized = true,
            Fact::Notice(notice) => record.notices.push(notice.kind),
            Fact::Module(module) => _ = modules.insert(module.id, text(module.path)),
            Fact::Name(name) => {
                counters.insert(name.id, Counter::of(&name));
                if name.kind == Name::MPI_SITE {
                    let module = modules.get(&name.frame.module().into()).cloned().unwrap_or_default();
                    record.sites.insert(name.id, (text(name.text), module));
                }
            }
            _ => record.definitions.add(&fact),
        });
        for chunk in image.chunks(Kind::MPI) {
            let records = image.records(chunk).unwrap();
            record.event_bytes += records.len();
            mpi::decode(chunk.header.first_tick, &records, |call, event| record.events.push((*call, event))).unwrap();
        }
        for chunk in image.chunks(Kind::COUNTS) {
            let records = image.records(chunk).unwrap();
            let counted = counts::decode(chunk.header.sequence, &records);
            record.counts.extend(counted.filter_map(|(id, count)| Some(((*counters.get(&id)?)?, count))));
        }
        is_rank.then_some(record)
    }

    pub fn call_name(&self, site: u32) -> &str {
        &self.sites[&site].0
    }

    /// The names of the recorded calls, in order, without `MPI_`.
    pub fn calls(&self) -> String {
        let entries = self.events.iter().filter(|(_, event)| *event == Event::Enter);
        entries.map(|(call, _)| &self.call_name(call.site)[4..]).collect::<Vec<_>>().join(" ")
    }

    pub fn calling_modules(&self) -> std::collections::BTreeSet<&str> {
        self.sites.values().map(|(_, module)| module.as_str()).collect()
    }

    pub fn counted(&self, wanted: impl Fn(Counter) -> bool) -> u64 {
        self.counts.iter().filter(|(counter, _)| wanted(*counter)).map(|(_, count)| count).sum()
    }

    pub fn events_that(&self, wanted: impl Fn(&Event) -> bool) -> usize {
        self.events.iter().filter(|(_, event)| wanted(event)).count()
    }

    fn place(&self, message: Message, is_send: bool) -> Place {
        let resolved = |wanted| {
            self.events.iter().find_map(|(_, event)| match *event {
                Event::Resolved { token, ordinal } if token == wanted => Some(ordinal),
                _ => None,
            })
        };
        let ordinal = match message.ordinal {
            Ordinal::Known(ordinal) => ordinal,
            Ordinal::Later(token) => resolved(token).expect("an owed ordinal follows"),
            Ordinal::Unknown => panic!("{message:?} has no ordinal"),
        };
        let (own, mpi::Envelope { communicator, peer, tag }) = (self.rank.unwrap(), message.envelope);
        let (sender, receiver) = if is_send { (own, peer) } else { (peer, own) };
        (self.definitions.communicator(communicator).unwrap().id, sender, receiver, tag, ordinal)
    }
}

impl MpiRecord {
    pub fn read(experiment: &Path) -> Self {
        let launches = Experiment::open(experiment).unwrap().launches;
        let mut ranks: Vec<_> = launches.iter().flat_map(|it| &it.images).filter_map(RankRecord::read).collect();
        ranks.sort_by_key(|record| record.rank);
        Self(ranks)
    }

    fn events(&self) -> impl Iterator<Item = (&RankRecord, Call, Event)> {
        self.0.iter().flat_map(|record| record.events.iter().map(move |&(call, event)| (record, call, event)))
    }

    /// Checks that each receive and probe has a send of its size in its place. Gives the sizes of the matched
    /// messages by sender and receiver, in order, and how many sends have no receive.
    #[track_caller]
    pub fn matched(&self) -> (Vec<(u32, u32, u64)>, usize) {
        let mut sent = HashMap::new();
        for (record, _, event) in self.events() {
            if let Event::Sent { message, .. } = event {
                assert_eq!(sent.insert(record.place(message, true), message.bytes), None, "{message:?} twice");
            }
        }
        let mut matched = Vec::new();
        for (record, _, event) in self.events() {
            match event {
                Event::Probed { message } => assert_eq!(sent[&record.place(message, false)], message.bytes),
                Event::Received { message, .. } => {
                    let place = record.place(message, false);
                    assert_eq!(sent.remove(&place), Some(message.bytes), "{place:?}");
                    matched.push((place.1, place.2, message.bytes));
                }
                _ => {}
            }
        }
        matched.sort();
        (matched, sent.len())
    }

    /// Checks that all members of a communicator, and no others, agree on each of its collectives.
    #[track_caller]
    pub fn assert_collectives_match(&self) {
        let mut arrivals = HashMap::<_, (Vec<u32>, Vec<u32>, &str)>::new();
        for (record, call, event) in self.events() {
            if let Event::Collective { collective, .. } = event {
                let (of, name) =
                    (record.definitions.communicator(collective.communicator).unwrap(), record.call_name(call.site));
                let mut members = [of.members, of.remote].concat();
                members.sort();
                let entry = arrivals.entry((of.id, collective.ordinal)).or_insert((members.clone(), Vec::new(), name));
                assert_eq!((&entry.0, entry.2), (&members, name));
                entry.1.push(record.rank.unwrap());
            }
        }
        assert!(!arrivals.is_empty());
        arrivals.values().for_each(|(members, arrived, name)| assert_eq!(members, arrived, "{name}"));
    }

    /// What a call moves in collectives and one-sided transfers, as `0>1:8 1>0:4`, after checking that the ranks'
    /// own totals of what they collect agree.
    #[track_caller]
    pub fn moved_by(&self, name: &str) -> String {
        let (mut moved, mut balance) = (BTreeMap::<_, u64>::new(), HashMap::<u32, i64>::new());
        for (record, _, event) in self.events().filter(|(record, call, _)| record.call_name(call.site) == name) {
            let own = record.rank.unwrap();
            match event {
                Event::Contributed { to, bytes } => record.definitions.ranks(to, Rank(own)).for_each(|Rank(rank)| {
                    *moved.entry((own, rank)).or_default() += bytes;
                    *balance.entry(rank).or_default() += bytes as i64;
                }),
                Event::Collected { bytes } => *balance.entry(own).or_default() -= bytes as i64,
                Event::OneSided { target, bytes, is_get } => {
                    *moved.entry(if is_get { (target, own) } else { (own, target) }).or_default() += bytes;
                }
                _ => {}
            }
        }
        assert!(balance.values().all(|&bytes| bytes == 0), "{name}: {balance:?}");
        moved.iter().map(|((from, to), bytes)| format!("{from}>{to}:{bytes}")).collect::<Vec<_>>().join(" ")
    }

    /// Point-to-point messages and bytes by sender and receiver, recorded or only counted.
    pub fn totals(&self) -> BTreeMap<(u32, u32), (u64, u64)> {
        let mut totals = BTreeMap::<_, (u64, u64)>::new();
        let mut add = |record: &RankRecord, to, messages, bytes| {
            let total = totals.entry((record.rank.unwrap(), to)).or_default();
            *total = (total.0 + messages, total.1 + bytes);
        };
        for (record, _, event) in self.events() {
            if let Event::Sent { message, .. } = event {
                add(record, message.envelope.peer, 1, message.bytes);
            }
        }
        for (record, &(counter, count)) in self.0.iter().flat_map(|it| it.counts.iter().map(move |count| (it, count))) {
            use {Traffic::PointToPoint, mpi::Target::Rank};
            match counter {
                Counter::Messages { traffic: PointToPoint, to: Rank(to), .. } => add(record, to, count, 0),
                Counter::MessageBytes { traffic: PointToPoint, to: Rank(to), .. } => add(record, to, 0, count),
                _ => {}
            }
        }
        totals
    }
}
