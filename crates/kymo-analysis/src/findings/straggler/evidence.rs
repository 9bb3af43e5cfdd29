//! The evidence and text of a `straggler` finding.

use kymo_job::{Rank, Ranks, in_job};
pub use kymo_profile::{BLOCKED, SYSTEM, UNSAMPLED};
use serde::Serialize;

use crate::finding::{Evidence, Finding};
use crate::findings::mpi_call::MpiCall;

#[derive(Serialize)]
pub struct Straggler {
    /// The rank that causes the most waiting. `alike` has the other ranks with too much of the same work.
    pub rank: Rank,
    /// `None` unless the experiment has several jobs.
    pub job: Option<u32>,
    pub alike: Ranks,
    /// In words, where most of the work is that of threads which the late one waited for.
    pub thread: Option<String>,
    /// Where most of it is.
    pub is_in_kernel: bool,
    pub is_asleep: bool,
    /// The library's function in which that is.
    pub callee: Option<String>,
    /// Whether the surplus lies in many functions. The times are then those of all its work.
    pub is_spread: bool,
    /// Whether the site is the caller of those functions, and not the largest of them.
    pub is_caller: bool,
    /// Whether all its functions take longer by one factor.
    pub is_slower_in_everything: bool,
    /// Whether the gain is that of removing the work, and not of evening it out.
    pub is_removed: bool,
    /// The straggler's time in the uneven work. `others_s` is the other ranks' mean.
    pub own_s: f64,
    pub others_s: f64,
    pub only_other_rank: Option<Rank>,
    pub victims: Victims,
}

/// The ranks that wait for the straggler.
#[derive(Serialize)]
pub struct Victims {
    pub count: usize,
    pub first_rank: Rank,
    pub share_of_time: f64,
    /// The call with the most of that waiting.
    pub call: MpiCall,
    pub share_in_call: f64,
}

impl Evidence for Straggler {
    const KIND: &str = "straggler";

    fn text(&self, finding: &Finding) -> String {
        let (Self { own_s, others_s, victims, .. }, site) = (self, &finding.sites[0]);
        let callee = self.callee.as_ref().map(|callee| format!("{callee} from ")).unwrap_or_default();
        let doing = match site.function.as_str() {
            _ if self.is_caller => format!("in many functions, most of them below {}", site.short()),
            _ if self.is_spread => format!("in many functions, {} most of all", site.short()),
            BLOCKED => format!("{BLOCKED}, asleep or in I/O"),
            SYSTEM => format!("in the kernel, {SYSTEM}"),
            UNSAMPLED => "outside MPI".to_owned(),
            _ if self.is_asleep => format!("blocked in {callee}{}", site.short()),
            _ if self.is_in_kernel => format!("in {callee}{}, mostly in the kernel", site.short()),
            _ => format!("in {}", site.short()),
        };
        let doing = self.thread.as_ref().map_or(doing.clone(), |thread| format!("{doing}, mostly on {thread}"));
        let others = self.only_other_rank.map_or("the other ranks' mean".to_owned(), |rank| format!("rank {rank}"));
        let against = match own_s / others_s {
            ratio @ 0.0..100.0 => format!("{ratio:.1}× as long as {others}"),
            _ => format!("against {others_s:.2} s for {others}"),
        };
        let (which, whom, alike) = match self.alike.count() {
            0 => ("the", "it", String::new()),
            1..=4 => ("a", "them", format!(" It is much the same in {}.", self.alike)),
            count => ("a", "them", format!(" It is much the same in {count} more ranks.")),
        };
        let percent = 100.0 * victims.share_of_time;
        let who = match victims.count {
            1 => format!("Rank {} spends {percent:.0}% of its time", victims.first_rank),
            count => format!("{count} ranks spend {percent:.0}% of their time"),
        };
        let cause = match self.is_slower_in_everything {
            true => " All its work takes longer by that factor, so it has more work or a slower core.",
            false => "",
        };
        let fix = if self.is_removed { "Removing that" } else { "Even work" };
        format!(
            "Rank {} is {which} straggler: it spends {own_s:.2} s {doing}, {against}.{alike}{cause} \
             {who} waiting for {whom}, {}in {}. {fix} would save about {:.2} s.",
            in_job(self.rank, self.job),
            if victims.share_in_call < 0.9 { "most of all " } else { "" },
            victims.call,
            finding.saves_s(),
        )
    }
}
