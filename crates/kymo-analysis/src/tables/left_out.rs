//! What a table leaves out by design.

use kymo_format::settings::Flag;

use super::{TableKind, loops, messages};
use crate::{Analysis, By};

/// Less would print as 0.00.
const LEAST_IDLE_S: f64 = 0.005;
const LEAST_UNPLACED_S: f64 = 0.1;
const LEAST_UNPLACED_SHARE: f64 = 0.1;

impl TableKind {
    /// For a table that has no rows.
    pub(crate) fn why_empty(self) -> Option<String> {
        let source = match self.name {
            "regions" => "kymo_region_begin, or code built with -finstrument-functions",
            "loops" => "samples in loops of the program's own machine code",
            "mpi" => "a program that calls a shared MPI library",
            "openmp" => "OpenMP's parallel regions",
            "locks" => "samples of threads that wait for a lock, and there are none",
            "device" => "OpenACC, OpenMP offload, or CUDA with `kymo run --cuda`",
            _ => return None,
        };
        Some(format!("The {} table is empty: its rows come from {source}.", self.name))
    }
}

impl Analysis {
    /// For a view of the selected metric that sums over threads.
    pub fn why_idle_time_is_missing(&self) -> Option<String> {
        let (threads, seconds) = self.profile.hidden_idle_time(&self.job);
        let threads = if threads == 1 { "1 thread".to_owned() } else { format!("{threads} threads") };
        (seconds >= LEAST_IDLE_S).then(|| {
            format!("Left out: {seconds:.2} s in which {threads} idled by design. --internals shows that time too.")
        })
    }

    /// Where the threads that slept on locks had too few visits for their sleep to be placed.
    pub(crate) fn why_lock_waits_are_missing(&self) -> Option<String> {
        let (mut wait_s, mut unplaced_s) = (0.0, 0.0);
        for process in self.job.selected() {
            let mut waits = self.profile.lock_waits(process, &self.code);
            waits.retain(|waits| waits.sleeps.is_some());
            if !waits.is_empty() {
                wait_s += waits.iter().map(|waits| waits.wait_s).sum::<f64>();
                unplaced_s += self.profile.unplaced_sleep_s(process, &waits.iter().map(|it| it.thread).collect());
            }
        }
        (unplaced_s > LEAST_UNPLACED_S.max(wait_s * LEAST_UNPLACED_SHARE)).then(|| {
            format!(
                "The waits may be longer: their threads slept for {unplaced_s:.2} s more, in no sample. See [blocked]."
            )
        })
    }

    /// Why a table lacks rows, where no gap says so.
    pub fn why_left_out(&self, table: TableKind, by: By) -> Option<String> {
        let name = table.name;
        if ["functions", "stacks", "lines"].contains(&name) && by != By::Thread {
            return self.why_idle_time_is_missing();
        }
        if name == "loops" {
            return loops::why_left_out(self);
        }
        if name == "steps" {
            return self.steps_note();
        }
        if name == "locks" {
            return self.why_lock_waits_are_missing();
        }
        if name == "messages" && messages::sums_collectives(self) {
            let advice = "Choose a few senders with --rank to see each pair.";
            return Some(format!(
                "There are too many pairs of ranks, so each sender's collectives are summed, with no receiver. {advice}"
            ));
        }
        let (option, flag) = [("heap", Flag::HEAP), ("io", Flag::IO)].into_iter().find(|it| name.starts_with(it.0))?;
        if self.job.selected().any(|process| self.job.settings(process).is_some_and(|settings| !settings.has(flag))) {
            Some(format!(
                "The {name} table has only what was recorded with `kymo run --{option}`; run again with that."
            ))
        } else {
            let advice = "To record only part of a run, pause the rest or use --window.";
            let is_cut = self.job.selected().any(|process| !process.is_whole());
            is_cut.then(|| format!("The {name} table holds whole-run totals, so a range of time has none. {advice}"))
        }
    }
}
