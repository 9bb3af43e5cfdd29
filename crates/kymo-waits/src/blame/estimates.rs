//! Estimates the waiting in calls that have no record, or whose partners have none, from the windows around them.
//!
//! Their time and their number are known. What a call of the same site takes when it does not wait is known from the
//! windows, and changes far less than its waiting does. The rest is waiting, and has the causes of the next window's.

use kymo_job::Time;
use kymo_job::mpi::SiteId;
use rustc_hash::FxHashMap;

/// What is kept of earlier windows, once the calls that a window stands for are settled: this share, or as much as makes
/// this many calls.
const KEPT_SHARE: f64 = 0.1;
const KEPT_CALLS: f64 = 32.0;
/// A window has told enough after this many calls of a site.
const ENOUGH_CALLS: u32 = 256;
/// Time beyond what calls take anyway is put down to chance within this many standard errors.
const MOST_DEVIATIONS: f64 = 2.0;
/// A lone slow call or long wait counts as at most this many times the longest recent one.
const MOST_OUTLIER_FACTOR: f64 = 4.0;
/// What is kept of the longest wait at each settling. A kind that only every fifth window has is still believed.
const KEPT_OF_LONGEST_WAIT: f64 = 0.75;

/// What some unmatched calls of one site come to.
pub struct Settled<'a> {
    pub site: SiteId,
    /// By the index of a group of waits.
    pub waits_ns: &'a mut dyn Iterator<Item = (u32, f64)>,
    /// Time that may be waiting, though no window has shown any.
    pub unknown_ns: f64,
}

#[derive(Default)]
struct SiteEstimate {
    /// The unmatched calls that are still to be settled.
    open_calls: f64,
    open_ns: f64,
    /// The time of the last run of unmatched calls, whether or not it is selected or settled.
    stretch_ns: f64,
    /// The matched calls since the last of those.
    later_calls: u32,
    /// Of recent matched calls: their number, their time less their waiting, and the squares of that.
    calls: f64,
    own_ns: f64,
    own_ns2: f64,
    /// The two longest such times since the last settling, and the longest before it, which fades.
    longest_ns: [f64; 2],
    earlier_longest_ns: f64,
    /// Their waiting, by group, and the longest recent wait.
    waits_ns: Vec<(u32, f64)>,
    longest_wait_ns: f64,
}

/// One thread's.
#[derive(Default)]
pub struct Estimates {
    sites: FxHashMap<SiteId, SiteEstimate>,
    /// The latest time whose calls were unmatched, and the matched time before it.
    unmatched: std::ops::Range<Time>,
    matched_ns: Time,
    has_matched_since: bool,
}

impl Estimates {
    /// Notes that the thread's calls in `span` were unmatched.
    pub fn pass_unmatched(&mut self, span: std::ops::Range<Time>) {
        if std::mem::take(&mut self.has_matched_since) {
            (self.matched_ns, self.unmatched.start) = (span.start - self.unmatched.end, span.start);
        }
        self.unmatched.end = span.end;
    }

    /// If `wait` lies in a window: when that began, and how many times its own length the wait stands for.
    pub fn window_at(&self, site: SiteId, wait: std::ops::Range<Time>) -> Option<(Time, f64)> {
        let (gap_ns, since_ns) = (self.unmatched.end - self.unmatched.start, wait.start - self.unmatched.end);
        if since_ns >= gap_ns {
            return None;
        }
        // It is taken to be as long as the last one, until it proves longer. That one may have been a single call.
        let by_length = gap_ns as f64 / self.matched_ns.max(since_ns).max(1) as f64;
        let (estimate, wait_ns) = (self.sites.get(&site), (wait.end - wait.start).max(1) as f64);
        // It cannot stand for more time than the site's calls took.
        let others_ns = estimate.map_or(0.0, |it| (it.believed_ns(wait_ns) * by_length).min(it.stretch_ns));
        // The first call may have been recorded for being long, and then stands only for itself.
        let others = if self.has_matched_since { others_ns / wait_ns } else { 0.0 };
        Some((self.unmatched.end, 1.0 + others))
    }

    /// `share` is the part of the calls that is selected.
    pub fn add_unmatched(&mut self, site: SiteId, calls: f64, time_ns: f64, share: f64, settle: impl FnOnce(Settled)) {
        let estimate = self.sites.entry(site).or_default();
        if estimate.later_calls > 0 {
            estimate.settle(site, settle);
            estimate.stretch_ns = 0.0;
        }
        estimate.open_calls += calls * share;
        estimate.open_ns += time_ns * share;
        estimate.stretch_ns += time_ns;
    }

    /// `calls` is 0 for a run of polls. `wait` has the index of its group, and its length.
    pub fn add_matched(
        &mut self,
        site: SiteId,
        calls: f64,
        own_ns: f64,
        wait: Option<(u32, f64)>,
        settle: impl FnOnce(Settled),
    ) {
        // A call that was recorded for being long is not like the others, and comes first after them.
        let is_first = !std::mem::replace(&mut self.has_matched_since, true);
        let estimate = self.sites.entry(site).or_default();
        if is_first && !estimate.waits_ns.is_empty() {
            return;
        }
        estimate.later_calls = estimate.later_calls.saturating_add(1);
        (estimate.calls, estimate.own_ns) = (estimate.calls + calls, estimate.own_ns + own_ns * calls);
        estimate.own_ns2 += own_ns * own_ns * calls;
        let [longest, second] = estimate.longest_ns;
        estimate.longest_ns = [longest.max(own_ns * calls), second.max(longest.min(own_ns * calls))];
        if let Some((group, whole_ns)) = wait {
            let wait_ns = estimate.believed_ns(whole_ns);
            estimate.longest_wait_ns = estimate.longest_wait_ns.max(whole_ns);
            match estimate.waits_ns.iter_mut().find(|known| known.0 == group) {
                Some(known) => known.1 += wait_ns,
                None => estimate.waits_ns.push((group, wait_ns)),
            }
        }
        if estimate.later_calls == ENOUGH_CALLS {
            estimate.settle(site, settle);
        }
    }

    pub fn finish(self, mut settle: impl FnMut(Settled)) {
        let mut sites = Vec::from_iter(self.sites);
        sites.sort_unstable_by_key(|(site, _)| *site);
        sites.into_iter().for_each(|(site, mut estimate)| estimate.settle(site, &mut settle));
    }
}

impl SiteEstimate {
    /// How much of a wait is taken to be typical. One whose partner lost its core would otherwise decide the causes of
    /// a whole stretch. Long waits that come again are believed.
    fn believed_ns(&self, wait_ns: f64) -> f64 {
        if self.longest_wait_ns > 0.0 { wait_ns.min(self.longest_wait_ns * MOST_OUTLIER_FACTOR) } else { wait_ns }
    }

    /// A window may have only some tens of calls. One that lost its core would pass for what all calls take, and hide
    /// their waiting. Slow calls that come again are believed.
    fn limit_outlier(&mut self) {
        let ([longest, second], earlier) = (std::mem::take(&mut self.longest_ns), self.earlier_longest_ns);
        let limit = second.max(earlier * MOST_OUTLIER_FACTOR);
        if earlier > 0.0 && longest > limit {
            self.own_ns -= longest - limit;
            self.own_ns2 -= longest * longest - limit * limit;
        }
        self.earlier_longest_ns = longest.max(earlier / 2.0);
    }

    fn settle(&mut self, site: SiteId, settle: impl FnOnce(Settled)) {
        self.limit_outlier();
        let (calls, time_ns) = (std::mem::take(&mut self.open_calls), std::mem::take(&mut self.open_ns));
        let waited_ns: f64 = self.waits_ns.iter().map(|wait| wait.1).sum();
        if time_ns > 0.0 {
            let mean_ns = self.own_ns / self.calls.max(f64::MIN_POSITIVE);
            let variance = (self.own_ns2 / self.calls.max(f64::MIN_POSITIVE) - mean_ns * mean_ns).max(0.0);
            let excess_ns = (time_ns - calls * mean_ns).max(0.0);
            let is_chance = excess_ns <= MOST_DEVIATIONS * calls * (variance / self.calls.max(1.0)).sqrt();
            // Where the calls' own times vary too much to tell, the windows' share of waiting is the better guess.
            let wait_ns = if is_chance { time_ns * waited_ns / (waited_ns + self.own_ns).max(1.0) } else { excess_ns };
            let waits_ns = &mut self.waits_ns.iter().map(|&(group, part_ns)| (group, wait_ns * part_ns / waited_ns));
            settle(Settled { site, waits_ns, unknown_ns: if waited_ns > 0.0 { 0.0 } else { wait_ns } });
        }
        let kept = KEPT_SHARE.max(KEPT_CALLS / self.calls.max(KEPT_CALLS));
        (self.calls, self.own_ns, self.own_ns2, self.later_calls) =
            (self.calls * kept, self.own_ns * kept, self.own_ns2 * kept, 0);
        self.longest_wait_ns *= KEPT_OF_LONGEST_WAIT;
        // Causes change with the program's phases, so earlier ones fade whatever their number.
        self.waits_ns.retain(|wait| wait.1 >= waited_ns * KEPT_SHARE * KEPT_SHARE);
        let kept = if waited_ns > 1.0 { KEPT_SHARE } else { 1.0 };
        self.waits_ns.iter_mut().for_each(|wait| wait.1 *= kept);
    }
}
