//! What the open blocks' lowest offsets imply: higher ones still, or that they cannot fit.

use std::cmp::Reverse;
use std::ops::Range;

use super::Open;
use crate::offsets::search::part::{Block, Part};

/// Passes in which floating blocks rise step by step. Nearly always they are at rest by then.
const PASSES: u32 = 8;

pub struct Bounds {
    /// The sections of the blocks that were last tightened.
    pub span: Range<usize>,
    /// Whether any plan stays valid when blocks move up or down by each other's sizes.
    pub can_shift: bool,
    /// For each block, the unit that it may reach up to, and the highest of them.
    ceilings: Vec<i64>,
    height: i64,
    /// For each section, the lowest offset and the total size of its open blocks.
    floors: Vec<i64>,
    loads: Vec<i64>,
    /// How often each section has overflowed of late.
    blame: Vec<f32>,
    counts: Vec<u32>,
    sorted: Vec<(i64, i64, u32, u32)>,
}

impl Bounds {
    pub fn new(sections: usize) -> Bounds {
        Bounds {
            span: 0..0,
            can_shift: false,
            ceilings: Vec::new(),
            height: 0,
            floors: vec![0; sections],
            loads: vec![0; sections],
            blame: vec![1.0; sections],
            counts: vec![0; sections],
            sorted: Vec::new(),
        }
    }

    /// Begins a run for a plan of at most `bytes`.
    pub fn start(&mut self, part: &Part, bytes: u64, rng: &mut fastrand::Rng) {
        self.ceilings = part.blocks.iter().map(|block| part.ceiling(block, bytes)).collect();
        self.height = self.ceilings.iter().copied().max().unwrap_or(0);
        self.can_shift = self.ceilings.iter().all(|&ceiling| ceiling == self.height)
            && part.blocks.iter().all(|block| block.alignment == 1);
        let mean = self.blame.iter().sum::<f32>() / self.blame.len() as f32;
        // Chance keeps runs from always beginning at the same place.
        self.blame.iter_mut().for_each(|blame| *blame = *blame / mean + (1.0 - rng.f32()));
    }

    /// Raises the blocks that float, and tells whether all may still fit. If so, the lowest does not float.
    pub fn tighten(&mut self, blocks: &[Block], open: &mut [Open]) -> bool {
        self.span = open[0].start as usize..open.iter().map(|one| one.end as usize).max().unwrap_or(0);
        lift(blocks, open)
            && self.stack(open)
            && open.iter().all(|one| one.least + one.size <= self.ceilings[one.block as usize])
    }

    /// In each section, the blocks that start at or above any height must fit between it and the top.
    fn stack(&mut self, open: &[Open]) -> bool {
        self.sorted.clear();
        self.sorted.extend(open.iter().map(|one| (one.least, one.size, one.start, one.end)));
        self.sorted.sort_unstable_by_key(|one| Reverse(one.0));
        self.loads[self.span.clone()].fill(0);
        for &(least, size, start, end) in &self.sorted {
            let (sections, room, mut signs) = (start as usize..end as usize, self.height - least, 0);
            for (load, floor) in
                self.loads[sections.clone()].iter_mut().zip(&mut self.floors[sections.clone()])
            {
                (*load, *floor) = (*load + size, least);
                signs |= room - *load;
            }
            if signs < 0 {
                let full = sections.filter(|&section| self.loads[section] > room);
                let share = 1.0 / full.clone().count() as f32;
                full.for_each(|section| self.blame[section] += share);
                return false;
            }
        }
        true
    }

    pub fn floor(&self, section: usize) -> Option<i64> {
        self.span.contains(&section).then(|| self.floors[section])
    }

    /// The section of these candidates that has the most blame for each way to go on. Waste is one way.
    pub fn hardest(&mut self, candidates: impl Iterator<Item = Range<usize>>) -> usize {
        self.counts[self.span.clone()].fill(0);
        candidates.for_each(|sections| self.counts[sections].iter_mut().for_each(|count| *count += 1));
        let hardness = |section: usize| {
            let has_slack = self.floors[section] + self.loads[section] < self.height;
            self.blame[section] / ((self.counts[section] + u32::from(has_slack)) as f32 - 0.99)
        };
        let sections = self.span.clone().filter(|&section| self.counts[section] > 0);
        sections.max_by(|&a, &b| hardness(a).total_cmp(&hardness(b))).expect("there is a candidate")
    }
}

/// Puts each floating block on the lowest top that it could rest on. It fails if one would fit in the hole
/// beneath itself.
fn lift(blocks: &[Block], open: &mut [Open]) -> bool {
    let (mut has_moved, mut passes) = (true, 0);
    while std::mem::take(&mut has_moved) {
        passes += 1;
        if passes > PASSES && !settle(blocks, open) {
            return false;
        }
        for at in 0..open.len() {
            let one = open[at];
            if !one.floats() {
                continue;
            }
            let earlier = open.iter().take_while(|other| other.start < one.end);
            let others = earlier.filter(|other| other.end > one.start && other.block != one.block);
            let (bottom, top) = others.fold((i64::MAX, i64::MAX), |(bottom, top), other| {
                (bottom.min(other.least), top.min(other.least + other.size))
            });
            if one.support + one.size <= bottom {
                return false;
            }
            open[at].least = blocks[one.block as usize].aligned(top.max(one.least));
            has_moved |= open[at].least > one.least;
        }
    }
    true
}

/// Small blocks that float on each other beside a tall one would chase each other up to its top. This puts them
/// where that ends, the lowest first, as in a search for shortest paths. It fails if some have nothing to rest on.
fn settle(blocks: &[Block], open: &mut [Open]) -> bool {
    let (floating, mut settled): (Vec<_>, Vec<_>) = (0..open.len()).partition(|&at| open[at].floats());
    let mut floating = Vec::from_iter(floating.into_iter().map(|at| (i64::MAX, at)));
    loop {
        for below in settled.drain(..).map(|at| open[at]) {
            for (lowest, at) in &mut floating {
                let one = open[*at];
                if one.start < below.end && below.start < one.end {
                    let top = one.least.max(below.least + below.size);
                    *lowest = blocks[one.block as usize].aligned(top).min(*lowest);
                }
            }
        }
        let Some(next) = (0..floating.len()).min_by_key(|&next| floating[next]) else { return true };
        let (lowest, at) = floating.swap_remove(next);
        if lowest == i64::MAX {
            return false;
        }
        open[at].least = lowest;
        settled.push(at);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_blocks_beside_a_tall_one_rise_to_its_top_at_once() {
        let tall = 1 << 60;
        let block =
            |size, alignment| Block { start: 0, end: 1, size, alignment, bytes: size as u64, index: 0 };
        let blocks = [block(tall + 1, 1), block(1, 2), block(3, 1)];
        let mut open = [(0, 0), (1, 1), (2, 1)].map(|(block, least)| Open {
            support: 0,
            least,
            size: blocks[block as usize].size,
            block,
            start: 0,
            end: 1,
        });
        assert!(lift(&blocks, &mut open));
        assert_eq!(open.map(|one| one.least), [0, tall + 2, tall + 1]);
        assert!(!settle(&blocks, &mut open[1..]));
    }
}
