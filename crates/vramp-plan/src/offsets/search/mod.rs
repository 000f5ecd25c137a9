//! Looks for the smallest plan, or for one that fits a capacity. Threads share each part's survey and best plan,
//! and all work on the part that is tallest.

mod exact;
mod part;
mod reorder;
mod skyline;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard};

use super::Lifetime;
use exact::{Answer, Exact};
use part::Part;
use reorder::{Reorder, Survey};

/// The steps of the shortest exact run, for each block.
const STEPS_PER_BLOCK: u64 = 4;
/// Rounds to spend on a gain of less than the alignment, unless a capacity depends on it.
const ROUNDS_FOR_PADDING: u32 = 16;

/// The best plan that was found, and what was proved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// Each buffer's offset.
    pub offsets: Vec<u64>,
    /// The bytes that the plan takes.
    pub peak: u64,
    /// No plan takes fewer bytes than this.
    pub least: u64,
    /// The buffers' [`lower_bound`](super::lower_bound).
    pub lower_bound: u64,
}

/// A search that several threads can work on.
pub struct Search {
    parts: Vec<Part>,
    surveys: Vec<Survey>,
    /// The largest buffer. The block must hold it even if it is never live, and so in no part.
    largest: u64,
    capacity: Option<u64>,
    best: Mutex<Best>,
}

struct Best {
    offsets: Vec<u64>,
    /// The peak of each part, and the parts in that order.
    peaks: Vec<u64>,
    by_peak: BTreeSet<(u64, usize)>,
    least: u64,
}

/// The part to work on, its peak, and the peak that would end the search.
struct Job {
    part: usize,
    peak: u64,
    goal: u64,
}

impl Search {
    /// Makes a first plan. With a `capacity`, any plan that fits it ends the search.
    pub fn new(buffers: &[Lifetime], capacity: Option<u64>) -> Search {
        let parts = part::split(buffers);
        let surveys = parts.iter().map(|_| Survey::default()).collect();
        let largest = buffers.iter().map(|buffer| buffer.size).max().unwrap_or(0);
        let least = parts.iter().map(|part| part.least).fold(largest, u64::max);
        let (offsets, peaks) = (vec![0; buffers.len()], vec![u64::MAX; parts.len()]);
        let best = Mutex::new(Best { offsets, peaks, by_peak: BTreeSet::new(), least });
        let search = Search { parts, surveys, largest, capacity, best };
        for (at, part) in search.parts.iter().enumerate() {
            let first = Reorder::new(part, &search.surveys[at]).next(least, &mut fastrand::Rng::with_seed(0));
            search.offer(at, &first.expect("the survey has only begun"));
        }
        search
    }

    /// Searches until there is an answer or `is_late`. Each thread that calls it has its own number, from 0.
    pub fn work(&self, worker: usize, is_late: &dyn Fn() -> bool) {
        let mut rng = fastrand::Rng::with_seed(worker as u64);
        while let Some(job) = self.job().filter(|_| !is_late()) {
            let is_over = || is_late() || self.job().is_none_or(|now| now.part != job.part);
            if !self.improve(job.part, &mut rng, &is_over) {
                return;
            }
        }
    }

    /// What the search has come to.
    pub fn outcome(self) -> Outcome {
        let mut best = self.best();
        let peak = best.by_peak.last().map_or(0, |&(peak, _)| peak).max(self.largest);
        let lower_bound = self.parts.iter().map(|part| part.lower_bound).max().unwrap_or(0);
        Outcome { offsets: std::mem::take(&mut best.offsets), peak, least: best.least, lower_bound }
    }

    fn best(&self) -> MutexGuard<'_, Best> {
        self.best.lock().expect("no worker panics")
    }

    fn job(&self) -> Option<Job> {
        let best = self.best();
        let (&(peak, part), goal) = (best.by_peak.last()?, self.capacity.unwrap_or(best.least));
        (best.least <= goal && goal < peak).then_some(Job { part, peak, goal })
    }

    fn offer(&self, at: usize, offsets: &[i64]) {
        let part = &self.parts[at];
        let (peak, best) = (part.peak(offsets), &mut *self.best());
        if peak < best.peaks[at] {
            best.by_peak.remove(&(best.peaks[at], at));
            best.by_peak.insert((peak, at));
            best.peaks[at] = peak;
            for (block, &offset) in part.blocks.iter().zip(offsets) {
                best.offsets[block.index] = part.byte(offset);
            }
        }
    }

    /// Works on one part in rounds, and tells whether there is any use in going on afterwards. Every other round
    /// aims at the goal, and the rest at any gain.
    fn improve(&self, at: usize, rng: &mut fastrand::Rng, is_over: &dyn Fn() -> bool) -> bool {
        let part = &self.parts[at];
        let mut reorder = Reorder::new(part, &self.surveys[at]);
        let mut exact = Exact::suits(part).then(|| Exact::new(part));
        // A quick plan costs about as much for each block as a step does for 500 cells. They get a fifth of the time.
        let (cells, mut rounds_for_padding) = (part.cells() as u64, 0);
        for round in 0.. {
            let Some(Job { peak, goal, .. }) = self.job().filter(|job| job.part == at && !is_over()) else {
                break;
            };
            if self.capacity.is_none() && part.is_within_padding(peak, goal) {
                rounds_for_padding += 1;
                if rounds_for_padding > ROUNDS_FOR_PADDING {
                    return false;
                }
            }
            let steps_per_block = STEPS_PER_BLOCK * run_length(round / 2 + 1);
            let plans = if exact.is_some() { steps_per_block * cells / 2000 + 1 } else { 1 };
            for _ in (0..plans).take_while(|_| !is_over()) {
                if let Some(offsets) = reorder.next(goal, rng) {
                    self.offer(at, &offsets);
                }
            }
            let (Some(exact), Some(job)) = (&mut exact, self.job().filter(|job| job.part == at)) else {
                continue;
            };
            let gain = if round % 2 == 0 { 1.0 } else { rng.f64().powi(2) };
            let bytes = job.goal + ((job.peak - job.goal - 1) as f64 * (1.0 - gain)) as u64;
            match exact.run(bytes, steps_per_block * part.blocks.len() as u64, rng, is_over) {
                Answer::Plan(offsets) => self.offer(at, &offsets),
                Answer::Impossible => {
                    let mut best = self.best();
                    best.least = best.least.max(part.next_peak(bytes));
                }
                Answer::Unknown => {}
            }
        }
        true
    }
}

/// Luby's sequence from 1: 1, 1, 2, 1, 1, 2, 4, and so on. Short and long runs get the same total time.
fn run_length(run: u64) -> u64 {
    let half = 1 << run.ilog2();
    if run == 2 * half - 1 { half } else { run_length(run + 1 - half) }
}
