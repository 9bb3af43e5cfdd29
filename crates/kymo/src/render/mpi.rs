//! The summary's lines on MPI.

use kymo_analysis::{MessageTotal, MpiOverview, RankPair, symbols};

use super::columns::printable;

/// With more pairs of ranks, they are summed.
const MOST_PAIRS: usize = 3;
const LEAST_SHOWN_S: f64 = 0.005;

/// A function's label among the hottest. MPI spins while it waits, and that is no work of its own.
pub fn label(name: &str, mpi: &MpiOverview) -> Option<String> {
    let percent = 100.0 * mpi.waiting_shares.get(name)?;
    (percent >= 0.5).then(|| format!("{name} ({percent:.0}% waiting)"))
}

pub fn lines(mpi: &MpiOverview) -> String {
    let mut text = String::new();
    let mut parts: Vec<String> = match &mpi.pairs[..] {
        few if few.len() <= MOST_PAIRS => {
            let mut few = few.to_vec();
            few.sort_by_key(|(ranks, _)| *ranks);
            few.iter().map(|&(ranks, sum)| format!("{}  {}", pair(ranks), total(sum))).collect()
        }
        many => {
            let sum = |part: fn(&MessageTotal) -> u64| many.iter().map(|(_, it)| part(it)).fold(0, u64::saturating_add);
            let (all, (ranks, most)) = (MessageTotal { count: sum(|it| it.count), bytes: sum(|it| it.bytes) }, many[0]);
            vec![format!("{} in {} pairs, most {} {}", total(all), many.len(), pair(ranks), size(most.bytes))]
        }
    };
    for (kind, sum) in [("collective", mpi.collective), ("one-sided", mpi.one_sided)] {
        parts.extend((sum.count > 0).then(|| format!("{kind}  {}", size(sum.bytes))));
    }
    if !parts.is_empty() {
        text += &format!("Messages   {}\n", parts.join("    "));
    }
    if let Some((call, caller, worst_s)) = mpi.worst_wait.as_ref().filter(|_| mpi.wait_s >= LEAST_SHOWN_S) {
        let from = caller.as_ref().map(|caller| format!(" from {}", symbols::shorten(caller))).unwrap_or_default();
        text +=
            &printable(&format!("Waiting    {:.2} s over all ranks, {worst_s:.2} s of it in {call}{from}", mpi.wait_s));
        text.push('\n');
    }
    text
}

fn pair(RankPair { job, sender, receiver }: RankPair) -> String {
    let receiver = receiver.map_or_else(|| "other job".to_owned(), |rank| rank.to_string());
    format!("{}{sender}→{receiver}", job.map(|job| format!("job {job}: ")).unwrap_or_default())
}

fn total(total: MessageTotal) -> String {
    format!("{}, {}", total.count, size(total.bytes))
}

pub fn size(bytes: u64) -> String {
    match bytes.checked_ilog10().unwrap_or(0) / 3 {
        0 => format!("{bytes} B"),
        power => {
            format!("{:.1} {}B", bytes as f64 / 1000f64.powi(power as i32), char::from(b" kMGTPE"[power as usize]))
        }
    }
}
