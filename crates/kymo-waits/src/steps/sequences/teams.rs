//! The parallel regions that one thread opened, and the barriers that it passed in them.

use indexmap::IndexSet;
use kymo_format::chunk::Kind;
use kymo_format::fact::Name;
use kymo_format::openmp::{self, Activity, Measure};
use kymo_job::{Clock, Code, Correction, Location, Process, ThreadNumber, Time, openmp_events};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::openmp::location;
use crate::steps::sequence::{Counting, Event, Extent, Occurrence, Role, Sequence, Symbol};

pub struct Teams<'a> {
    process: &'a Process,
    pub thread: ThreadNumber,
    /// Region `n` is symbol `2 * n`, and its barriers are the next.
    symbols: Vec<Symbol>,
    /// A compiler may copy a loop's first iteration, and the copy's region has another id at the same place.
    places: IndexSet<Option<Location>, FxBuildHasher>,
    regions_by_id: FxHashMap<u32, usize>,
    extent: Extent,
    /// Whether records are missing that nothing has counted.
    pub is_damaged: bool,
}

impl<'a> Teams<'a> {
    /// Of the first thread that has records. It started before any worker of its own.
    pub fn of(process: &'a Process, code: &Code) -> Option<Self> {
        let (recorded, uncorrected) = (&process.recorded, Correction::default());
        let thread = recorded.image.thread_streams(Kind::OPENMP).next()?.thread;
        let mut ids = Vec::from_iter(recorded.openmp.0.iter().filter(|it| !it.1.is_nested).map(|(&id, _)| id));
        ids.sort_unstable();
        let mut places = IndexSet::default();
        let regions_by_id =
            FxHashMap::from_iter(ids.iter().map(|&id| (id, places.insert_full(location(code, process, id)).0)));
        let mut symbols =
            [Symbol::default(), Symbol { role: Role::Merged, depth: 1, follows_work: true, ..Symbol::default() }]
                .repeat(places.len());
        for (count, name) in recorded.names.counted() {
            let measure = name.kind.checked_sub(Name::OPENMP_FIRST_MEASURE).map(|it| it as usize);
            if let Some(region) = regions_by_id.get(&name.line)
                && count.thread.0.wrapping_sub(openmp::COUNTS_THREAD) == thread.0
                && let Some(measure @ ..Measure::COUNT) = measure
            {
                // Any counted time may hide barriers.
                symbols[2 * region + 1].counting = Counting::Unplaced;
                if measure == Measure::Calls as usize {
                    symbols[2 * region].counting = Counting::Unplaced;
                }
            }
        }
        let extent = super::extent(process, &mut Clock::new(process, &uncorrected), None);
        let is_damaged = recorded.image.missing_chunks(Kind::OPENMP) > 0;
        Some(Self { process, thread, symbols, places, regions_by_id, extent, is_damaged })
    }

    pub fn describe(&self, symbol: usize, code: &Code) -> String {
        let place = self.places[symbol / 2].map(|place| format!(" in {}", code.source_site(place).short()));
        let what = ["the parallel region", "the barriers of the parallel region"][symbol % 2];
        format!("{what}{}", place.unwrap_or_default())
    }
}

impl Sequence for Teams<'_> {
    fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    fn extent(&self) -> &Extent {
        &self.extent
    }

    fn read_samples(&self, visit: impl FnMut(Time, u64)) {
        super::read_samples(self.process, self.thread, visit);
    }

    fn read(&self, mut visit: impl FnMut(Event)) {
        let (image, uncorrected) = (&self.process.recorded.image, Correction::default());
        let mut clock = Clock::new(self.process, &uncorrected);
        let mut see = |symbol, start: Time, end: Time| {
            visit(Event::Seen(Occurrence { symbol, start, end: end.max(start), work: start, position: None }));
        };
        // The outermost team's region and start, until a barrier or its end tells of it.
        let (mut region, mut untold_start) = (None, None);
        let (mut open_teams, mut is_at_barrier) = (0_usize, false);
        for (tick, event) in openmp_events(image, image.thread_stream(Kind::OPENMP, self.thread)) {
            match event {
                Some(openmp::Event::Open { region: id }) => {
                    if open_teams == 0 {
                        (region, untold_start) = (self.regions_by_id.get(&id).copied(), Some(clock.time(tick)));
                    }
                    open_teams += 1;
                }
                Some(openmp::Event::Close) => {
                    open_teams = open_teams.saturating_sub(1);
                    if let Some((region, start)) = region.zip(untold_start.take_if(|_| open_teams == 0)) {
                        see(2 * region, start, clock.time(tick));
                    }
                }
                // A thread at a barrier may run tasks, and has passed it only when it works on.
                Some(openmp::Event::Switch { activity, .. }) if open_teams == 1 => match (activity, region) {
                    (Activity::Barrier, _) => is_at_barrier = true,
                    (Activity::Work, Some(region)) if std::mem::take(&mut is_at_barrier) => {
                        if let Some(start) = untold_start.take() {
                            see(2 * region, start, start);
                        }
                        let time = clock.time(tick);
                        see(2 * region + 1, time, time);
                    }
                    _ => {}
                },
                Some(_) => {}
                None => (open_teams, untold_start, is_at_barrier) = (0, None, false),
            }
        }
    }
}
