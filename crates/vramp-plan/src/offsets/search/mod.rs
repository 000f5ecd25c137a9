//! Looks for the smallest plan, or for one that fits a capacity.

mod problem;
mod skyline;

use std::cmp::Reverse;
use std::sync::Mutex;

use super::{Lifetime, lower_bound};
use problem::Problem;
use skyline::Skyline;

/// The best plan that was found, and what was proved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// Each buffer's offset.
    pub offsets: Vec<u64>,
    /// The bytes that the plan takes.
    pub peak: u64,
    /// No plan takes fewer bytes than this.
    pub least: u64,
}

/// A search that several threads can work on.
pub struct Search {
    problem: Problem,
    goal: u64,
    best: Mutex<Outcome>,
}

impl Search {
    /// Makes a first plan. With a `capacity`, any plan that fits it ends the search.
    pub fn new(buffers: &[Lifetime], capacity: Option<u64>) -> Search {
        let least = lower_bound(buffers);
        let best = Mutex::new(Outcome { offsets: vec![0; buffers.len()], peak: u64::MAX, least });
        let search = Search { problem: Problem::new(buffers), goal: capacity.unwrap_or(least), best };
        search.try_order(0);
        search
    }

    fn try_order(&self, by_size: i64) {
        let blocks = &self.problem.blocks;
        let mut order: Vec<_> = (0..blocks.len()).collect();
        order.sort_by_key(|&at| Reverse((by_size * blocks[at].size, blocks[at].sections().len())));
        let mut ranks = vec![0; blocks.len()];
        (0..).zip(order).for_each(|(rank, at)| ranks[at] = rank);
        let offsets = Skyline::new(&self.problem).place(&ranks);
        let (peak, mut best) = (self.problem.peak(&offsets), self.best.lock().unwrap());
        if peak < best.peak {
            best.peak = peak;
            for (block, offset) in blocks.iter().zip(offsets) {
                best.offsets[block.index] = offset as u64 * self.problem.unit;
            }
        }
    }

    /// Searches until there is an answer or `is_late`. Each thread that calls it has its own number, from 0.
    pub fn work(&self, worker: usize, is_late: &dyn Fn() -> bool) {
        if worker == 0 && !is_late() && self.best.lock().unwrap().peak > self.goal {
            self.try_order(1);
        }
    }

    /// What the search has come to.
    pub fn outcome(self) -> Outcome {
        self.best.into_inner().unwrap()
    }
}
