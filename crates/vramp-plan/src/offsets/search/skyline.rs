//! A quick plan from an order of preference. It fills the lowest stretch of the skyline with the first
//! block that fits its width, or gives the stretch up if none does.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::part::Part;

const PLACED: u64 = u64::MAX;

/// The blocks under one node of a k-d tree over starts and ends.
#[derive(Clone, Copy)]
struct Node {
    latest_start: u32,
    earliest_end: u32,
    /// The lowest goes first.
    rank: u64,
}

const EMPTY: Node = Node { latest_start: 0, earliest_end: u32::MAX, rank: PLACED };

/// Finds the most preferred unplaced block within a range of sections.
pub struct Skyline<'a> {
    part: &'a Part,
    /// The root is at 1, and the leaves fill the second half.
    nodes: Vec<Node>,
    /// The block at each leaf.
    leaves: Vec<u32>,
}

impl<'a> Skyline<'a> {
    pub fn new(part: &'a Part) -> Self {
        fn split(part: &Part, leaves: &mut [u32], room: usize, by_start: bool) {
            if leaves.len() > room / 2 && room > 1 {
                let blocks = &part.blocks;
                let key =
                    |&at: &u32| if by_start { blocks[at as usize].start } else { blocks[at as usize].end };
                let (low, ..) = leaves.select_nth_unstable_by_key(room / 2, key);
                split(part, low, room / 2, !by_start);
                split(part, &mut leaves[room / 2..], room / 2, !by_start);
            } else if room > 1 {
                split(part, leaves, room / 2, by_start);
            }
        }
        let mut leaves: Vec<u32> = (0..part.blocks.len() as u32).collect();
        let room = leaves.len().next_power_of_two();
        split(part, &mut leaves, room, true);
        Skyline { part, nodes: vec![EMPTY; 2 * room], leaves }
    }

    fn gather(&mut self, at: usize) {
        let (a, b) = (self.nodes[2 * at], self.nodes[2 * at + 1]);
        self.nodes[at] = Node {
            latest_start: a.latest_start.max(b.latest_start),
            earliest_end: a.earliest_end.min(b.earliest_end),
            rank: a.rank.min(b.rank),
        };
    }

    fn find(&self, at: usize, start: u32, end: u32, best: &mut (u64, usize)) {
        let node = self.nodes[at];
        if node.rank >= best.0 || node.latest_start < start || node.earliest_end > end {
            return;
        }
        if at >= self.nodes.len() / 2 {
            *best = (node.rank, at);
            return;
        }
        let first = 2 * at + usize::from(self.nodes[2 * at].rank != node.rank);
        self.find(first, start, end, best);
        self.find(first ^ 1, start, end, best);
    }

    fn take(&mut self, start: u32, end: u32) -> Option<usize> {
        let mut best = (PLACED, 0);
        self.find(1, start, end, &mut best);
        let leaf = best.1.checked_sub(self.nodes.len() / 2)?;
        self.nodes[best.1] = EMPTY;
        (1..=best.1.ilog2()).for_each(|up| self.gather(best.1 >> up));
        Some(self.leaves[leaf] as usize)
    }

    /// The offset of each block, where those with higher `preferences`, none below 0, go first.
    pub fn place(&mut self, preferences: &[f32]) -> Vec<i64> {
        let (blocks, sections) = (&self.part.blocks, self.part.sections);
        let half = self.nodes.len() / 2;
        for (node, &at) in self.nodes[half..].iter_mut().zip(&self.leaves) {
            let block = &blocks[at as usize];
            // Such floats are ordered as their bits are. The block breaks ties, so that no two ranks are equal.
            let rank = !(u64::from(preferences[at as usize].to_bits() + 1) << 32 | u64::from(at));
            *node = Node { latest_start: block.start, earliest_end: block.end, rank };
        }
        (1..half).rev().for_each(|at| self.gather(at));

        let mut offsets = vec![0; blocks.len()];
        let mut stretches = Stretches::new(sections);
        while self.nodes[1].rank != PLACED {
            let (start, end, height) = stretches.lowest();
            match self.take(start as u32, end as u32) {
                Some(at) => {
                    let (block, span) = (&blocks[at], blocks[at].sections());
                    offsets[at] = block.aligned(height);
                    stretches.put(start, span.start, height);
                    stretches.put(span.end, end, height);
                    stretches.join(span.start, span.end, offsets[at] + block.size);
                }
                None => {
                    let [left, right] = stretches.beside(start, end).map(|side| side.unwrap_or(i64::MAX));
                    stretches.join(start, end, left.min(right));
                }
            }
        }
        offsets
    }
}

/// The level stretches of the skyline.
struct Stretches {
    /// The end and height of the stretch that starts at each section, if one does.
    from: Vec<Option<(usize, i64)>>,
    /// The start of the stretch that ends at each section.
    until: Vec<usize>,
    /// Heights and starts, some of them out of date.
    queue: BinaryHeap<Reverse<(i64, usize)>>,
}

impl Stretches {
    fn new(sections: usize) -> Self {
        let (from, until) = (vec![None; sections + 1], vec![0; sections + 1]);
        let mut stretches = Stretches { from, until, queue: BinaryHeap::new() };
        stretches.put(0, sections, 0);
        stretches
    }

    fn put(&mut self, start: usize, end: usize, height: i64) {
        if start < end {
            (self.from[start], self.until[end]) = (Some((end, height)), start);
            self.queue.push(Reverse((height, start)));
        }
    }

    fn beside(&self, start: usize, end: usize) -> [Option<i64>; 2] {
        let left = self.from[self.until[start]].filter(|_| start > 0);
        [left, self.from[end]].map(|side| side.map(|(_, height)| height))
    }

    /// Puts a stretch, as one with any neighbour of the same height.
    fn join(&mut self, mut start: usize, mut end: usize, height: i64) {
        let [left, right] = self.beside(start, end);
        if left == Some(height) {
            self.from[start] = None;
            start = self.until[start];
        }
        if right == Some(height) {
            end = self.from[end].take().map_or(end, |(end, _)| end);
        }
        self.put(start, end, height);
    }

    fn lowest(&mut self) -> (usize, usize, i64) {
        loop {
            let Reverse((height, start)) = self.queue.pop().expect("the skyline covers every section");
            if let Some((end, _)) = self.from[start].filter(|&(_, now)| now == height) {
                return (start, end, height);
            }
        }
    }
}
