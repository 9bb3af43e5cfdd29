//! One thread's MPI calls, by site and by the function that made them.

use std::cell::Cell;

use kymo_format::chunk::Kind;
use kymo_format::mpi::{self, Operation, Ordinal};
use kymo_job::mpi::{Call, CallReader, CallVisitor, Form, OpenCall, SiteId, Sites};
use kymo_job::{Clock, Code, Correction, Location, Process, ThreadNumber, Time};
use rustc_hash::FxHashMap;

use crate::steps::sequence::{Counting, Event, Extent, Occurrence, Position, Role, Sequence, Symbol};

pub struct MpiCalls<'a> {
    process: &'a Process,
    pub thread: ThreadNumber,
    sites: &'a Sites,
    /// The sites by their index, and then the calling functions.
    symbols: Vec<Symbol>,
    /// By site: the symbol of a visit to its function.
    visits: Vec<Option<usize>>,
    /// One place in each calling function.
    functions: Vec<Location>,
    extent: Extent,
    has_unreadable_chunks: Cell<bool>,
}

impl<'a> MpiCalls<'a> {
    /// Of the thread that has most records of MPI.
    pub fn of(process: &'a Process, sites: &'a Sites) -> Option<Self> {
        let bytes =
            |chunks: &[kymo_format::read::Chunk]| chunks.iter().map(|it| u64::from(it.header.length)).sum::<u64>();
        let thread = process.recorded.image.thread_streams(Kind::MPI).max_by_key(|stream| bytes(stream.chunks))?.thread;
        let (mut symbols, mut visits, mut functions) = (Vec::new(), Vec::new(), Vec::new());
        let (mut by_function, site_count) = (FxHashMap::default(), sites.all().count());
        for site in sites.all() {
            let role = match (site.class.form, site.class.operation) {
                (mpi::Form::Poll, _) => Role::Incidental,
                (_, Operation::Barrier) => Role::Fence,
                _ => Role::Plain,
            };
            let follows_work = site.class.needs_all_members() || site.class.operation == Operation::Reduce;
            symbols.push(Symbol { role, follows_work, ..Symbol::default() });
            visits.push(site.caller.filter(|_| role != Role::Incidental).map(|caller| {
                *by_function.entry(caller.function).or_insert_with(|| {
                    functions.push(caller);
                    site_count + functions.len() - 1
                })
            }));
        }
        symbols[SiteId::UNKNOWN.index()].role = Role::Incidental;
        let mut visit_counting = Counting::AllRecorded;
        for (count, _) in process.recorded.names.counted().filter(|(_, name)| name.class.is_some()) {
            symbols[sites.id(process, count.id).index()].counting = Counting::Placed;
            // Counts do not tell the order of the calls.
            visit_counting = Counting::Unplaced;
        }
        symbols.resize(
            site_count + functions.len(),
            Symbol { role: Role::Visit, counting: visit_counting, ..Symbol::default() },
        );

        let uncorrected = Correction::default();
        let mut clock = Clock::new(process, &uncorrected);
        let span = clock.mpi_span();
        let mut extent = super::extent(process, &mut clock, Some(span));
        extent.is_cut_off = process.recorded.mpi.finalize_tick.is_none();
        Some(Self {
            process,
            thread,
            sites,
            symbols,
            visits,
            functions,
            extent,
            has_unreadable_chunks: Cell::new(false),
        })
    }

    /// After it has been read: whether calls are missing that nothing has counted.
    pub fn is_damaged(&self) -> bool {
        self.has_unreadable_chunks.get() || self.process.recorded.mpi.missing_chunks > 0
    }

    pub fn describe(&self, symbol: usize, code: &Code) -> String {
        match self.sites.all().nth(symbol) {
            Some(site) => match site.caller {
                Some(caller) => format!("{} from {}", site.call, code.source_site(caller).short()),
                None => site.call.clone(),
            },
            None => {
                let function = code.name(self.functions[symbol - self.visits.len()]);
                format!("the MPI calls of {}", kymo_symbols::shorten(function))
            }
        }
    }
}

impl Sequence for MpiCalls<'_> {
    fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    fn extent(&self) -> &Extent {
        &self.extent
    }

    fn read_samples(&self, visit: impl FnMut(Time, u64)) {
        super::read_samples(self.process, self.thread, visit);
    }

    fn read(&self, visit: impl FnMut(Event)) {
        let uncorrected = Correction::default();
        let mut reader = CallReader::new(self.process, self.thread, &uncorrected, self.sites);
        let mut translator = Translator {
            visits: &self.visits,
            visit,
            counts: Vec::new(),
            position: None,
            function: None,
            in_mpi_ns: 0,
        };
        reader.read(&mut translator);
        self.has_unreadable_chunks.set(reader.events.unreadable_chunks > 0);
    }
}

struct Translator<'a, F> {
    visits: &'a [Option<usize>],
    visit: F,
    /// These two are of the call that is being read.
    counts: Vec<(usize, u64)>,
    position: Option<Position>,
    /// The symbol of the last visit.
    function: Option<usize>,
    in_mpi_ns: Time,
}

impl<F: FnMut(Event)> CallVisitor for Translator<'_, F> {
    #[inline(always)]
    fn operation(&mut self, open: &mut OpenCall, event: mpi::Event) {
        match event {
            mpi::Event::Counted { site, calls, .. } => self.counts.push((open.site(site).0.index(), calls)),
            mpi::Event::Collective { collective: it, .. } => {
                self.position = Some(Position { channel: (it.communicator, mpi::ANY_RANK, 0), ordinal: it.ordinal });
            }
            mpi::Event::Sent { message, .. } | mpi::Event::Received { message, .. } => {
                if let (mpi::Envelope { communicator, peer, tag }, Ordinal::Known(ordinal)) =
                    (message.envelope, message.ordinal)
                {
                    self.position.get_or_insert(Position { channel: (communicator, peer, tag), ordinal });
                }
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn call(&mut self, call: Call, _: u64) -> bool {
        let Call { entered: start, exited: end, site, .. } = call;
        let (position, work) = (self.position.take(), start - self.in_mpi_ns);
        self.in_mpi_ns += call.in_mpi(end - start);
        match call.form {
            Form::Returned => {
                let seen = Occurrence { symbol: site.index(), start, end, work, position };
                if let Some(function) = self.visits[site.index()]
                    && self.function.replace(function) != Some(function)
                {
                    (self.visit)(Event::Seen(Occurrence { symbol: function, ..seen }));
                }
                (self.visit)(Event::Seen(seen));
            }
            Form::Counted => {
                (self.visit)(Event::Counted { span: start..end, counts: &self.counts });
                self.counts.clear();
            }
            Form::Polls | Form::Unfinished => {}
        }
        true
    }
}
