//! Stream-ordered best fit over a range of offsets. It places blocks and never touches memory.
//!
//! A hole belongs to the stream that freed it until that stream has passed the free. Holes are
//! binned by owner and size, so allocating and freeing take constant time.

use std::ops::Range;

use crate::list::{Links, List};
use crate::order::{Clocks, Mark, StreamId};

/// Every block starts and ends at a multiple of this.
pub const GRAIN: u64 = 512;

/// Each power of two is cut into 2^this size classes.
const SUBCLASS_BITS: u32 = 4;
const CLASSES: usize = 40 << SUBCLASS_BITS;
/// How many holes of one owner a search looks at before it settles for the best so far.
const SEARCH_WIDTH: usize = 16;

/// An allocated block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BlockId(u32);

#[derive(Clone, Copy, Debug)]
enum State {
    Used,
    /// Free for all, or for one stream until its mark has passed.
    Hole(Option<Mark>),
}

#[derive(Clone, Copy, Debug)]
struct Block {
    start: u64,
    len: u64,
    state: State,
}

#[derive(Debug)]
struct Bins {
    lists: [List; CLASSES],
    occupied: [u64; CLASSES / 64],
}

impl Bins {
    fn new() -> Self {
        Bins { lists: [List::default(); CLASSES], occupied: [0; CLASSES / 64] }
    }

    fn first_occupied(&self, from: usize) -> Option<usize> {
        let mut mask = u64::MAX << (from % 64);
        (from / 64..self.occupied.len()).find_map(|word| {
            let bits = self.occupied[word] & std::mem::replace(&mut mask, u64::MAX);
            (bits != 0).then(|| word * 64 + bits.trailing_zeros() as usize)
        })
    }
}

fn class_of(len: u64) -> usize {
    let grains = len / GRAIN;
    let shift = grains.ilog2().saturating_sub(SUBCLASS_BITS);
    (((shift as usize) << SUBCLASS_BITS) + (grains >> shift) as usize).min(CLASSES - 1)
}

fn bins_of(owner: Option<StreamId>) -> usize {
    owner.map_or(0, |stream| stream.0 as usize + 1)
}

/// What to place.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Need {
    /// A multiple of `GRAIN`, above zero.
    pub len: u64,
    /// A power of two, at least `GRAIN`.
    pub align: u64,
    pub stream: Option<StreamId>,
}

impl Need {
    fn first_from(self, offset: u64) -> Range<u64> {
        let start = (offset + self.align - 1) & !(self.align - 1);
        start..start + self.len
    }
}

/// A place for a block: in a hole, or at the top of the heap.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spot {
    hole: Option<u32>,
    start: u64,
    pub cost: u32,
}

#[derive(Debug)]
pub(crate) struct Heap {
    /// Offsets that no block has reached yet.
    untouched: Range<u64>,
    blocks: Vec<Block>,
    spare_ids: Vec<u32>,
    by_address: List,
    neighbours: Links,
    /// Holes that are free for all, then each stream's.
    bins: Vec<Bins>,
    bin_links: Links,
}

impl Heap {
    pub(crate) fn new(range: Range<u64>) -> Self {
        Heap {
            untouched: range,
            blocks: Vec::new(),
            spare_ids: Vec::new(),
            by_address: List::default(),
            neighbours: Links::default(),
            bins: vec![Bins::new()],
            bin_links: Links::default(),
        }
    }

    /// The tightest of the cheapest holes that fit. `cost` prices a range, or vetoes it.
    pub(crate) fn find_hole(&self, need: Need, cost: impl Fn(Range<u64>) -> Option<u32>) -> Option<Spot> {
        let mut best: Option<(Spot, u64)> = None;
        let own = need.stream.and_then(|stream| self.bins.get(bins_of(Some(stream))));
        for bins in own.into_iter().chain(&self.bins[..1]) {
            let (mut from, mut looked_at) = (class_of(need.len), 0);
            while let Some(class) = bins.first_occupied(from) {
                if best.is_some_and(|(spot, len)| {
                    looked_at >= SEARCH_WIDTH || (spot.cost == 0 && class_of(len) < class)
                }) {
                    break;
                }
                for id in self.bin_links.iter(bins.lists[class]).take(SEARCH_WIDTH) {
                    let hole = self.blocks[id as usize];
                    let range = need.first_from(hole.start);
                    let beats = |cost| best.is_none_or(|(spot, len)| (cost, hole.len) < (spot.cost, len));
                    if range.end > hole.start + hole.len || !beats(0) {
                        continue;
                    }
                    looked_at += 1;
                    if let Some(cost) = cost(range.clone()).filter(|&cost| beats(cost)) {
                        let spot = Spot { hole: Some(id), start: range.start, cost };
                        if cost == 0 && hole.len == need.len {
                            return Some(spot);
                        }
                        best = Some((spot, hole.len));
                    }
                }
                from = class + 1;
            }
        }
        best.map(|(spot, _)| spot)
    }

    /// The lowest place that `cost` allows at the top: from the last hole, straight after the last
    /// block, or at the next multiple of `stride`.
    pub(crate) fn find_top(
        &self,
        need: Need,
        stride: u64,
        cost: impl Fn(Range<u64>) -> Option<u32>,
    ) -> Option<Spot> {
        let last = Links::last(self.by_address).filter(|&id| self.is_hole_for(id, need.stream));
        let top = self.untouched.start;
        let from_hole = last.map(|id| (Some(id), self.blocks[id as usize].start));
        from_hole.into_iter().chain([(None, top), (None, top.next_multiple_of(stride))]).find_map(
            |(hole, from)| {
                let range = Some(need.first_from(from)).filter(|range| range.end <= self.untouched.end)?;
                Some(Spot { hole, start: range.start, cost: cost(range)? })
            },
        )
    }

    /// Takes a spot that was just found, and returns the block and its offset.
    pub(crate) fn take(&mut self, spot: Spot, len: u64) -> (BlockId, u64) {
        let id = match spot.hole {
            Some(id) => {
                self.unbin(id);
                id
            }
            None => {
                let empty = Block { start: self.untouched.start, len: 0, state: State::Hole(None) };
                self.insert_after(Links::last(self.by_address), empty)
            }
        };
        let hole = self.blocks[id as usize];
        let (end, hole_end) = (spot.start + len, hole.start + hole.len);
        self.blocks[id as usize] = Block { start: spot.start, len, state: State::Used };
        self.untouched.start = self.untouched.start.max(end);
        if hole.start < spot.start {
            let gap = Block { len: spot.start - hole.start, ..hole };
            let gap = self.insert_after(self.neighbours.previous(id), gap);
            self.merge_and_bin(gap, None);
        }
        if end < hole_end {
            let rest = self.insert_after(Some(id), Block { start: end, len: hole_end - end, ..hole });
            self.bin(rest);
        }
        (BlockId(id), spot.start)
    }

    /// Frees a block: for all, or for `after`'s stream alone until that mark has passed.
    pub(crate) fn free(&mut self, block: BlockId, after: Option<Mark>) {
        self.blocks[block.0 as usize].state = State::Hole(after);
        self.merge_and_bin(block.0, after.map(|mark| mark.stream));
    }

    /// Opens to all the holes whose marks have passed, but for those that `stream` owns already.
    pub(crate) fn sweep(&mut self, stream: Option<StreamId>, clocks: &Clocks) {
        let mut passed = Vec::new();
        for (_, bins) in self.bins.iter().enumerate().skip(1).filter(|&(owner, _)| owner != bins_of(stream)) {
            let classes =
                std::iter::successors(bins.first_occupied(0), |class| bins.first_occupied(class + 1));
            passed.extend(classes.flat_map(|class| self.bin_links.iter(bins.lists[class])).filter(
                |&id| matches!(self.blocks[id as usize].state, State::Hole(Some(m)) if clocks.has_passed(m)),
            ));
        }
        for id in passed {
            self.unbin(id);
            self.blocks[id as usize].state = State::Hole(None);
            self.merge_and_bin(id, stream);
        }
    }

    fn is_hole_for(&self, id: u32, stream: Option<StreamId>) -> bool {
        matches!(self.blocks[id as usize].state, State::Hole(mark) if mark.is_none_or(|m| Some(m.stream) == stream))
    }

    /// Joins an unbinned hole with the neighbours that `stream` could use, and bins it.
    fn merge_and_bin(&mut self, id: u32, stream: Option<StreamId>) {
        let owner = |block: Block| match block.state {
            State::Hole(mark) => mark,
            State::Used => unreachable!("only holes merge"),
        };
        let stream = owner(self.blocks[id as usize]).map(|mark| mark.stream).or(stream);
        for side in [Links::previous, Links::next] {
            while let Some(other) =
                side(&self.neighbours, id).filter(|&other| self.is_hole_for(other, stream))
            {
                self.unbin(other);
                self.neighbours.remove(&mut self.by_address, other);
                self.spare_ids.push(other);
                let (this, other) = (self.blocks[id as usize], self.blocks[other as usize]);
                let mark = owner(this).into_iter().chain(owner(other)).max_by_key(|mark| mark.ticket);
                let (start, len) = (this.start.min(other.start), this.len + other.len);
                self.blocks[id as usize] = Block { start, len, state: State::Hole(mark) };
            }
        }
        self.bin(id);
    }

    fn insert_after(&mut self, previous: Option<u32>, block: Block) -> u32 {
        let id = self.spare_ids.pop().unwrap_or_else(|| {
            self.blocks.push(block);
            self.blocks.len() as u32 - 1
        });
        self.blocks[id as usize] = block;
        self.neighbours.insert(&mut self.by_address, previous, id);
        id
    }

    fn bin_of(&self, id: u32) -> (usize, usize) {
        let Block { len, state: State::Hole(mark), .. } = self.blocks[id as usize] else {
            unreachable!("only holes are binned")
        };
        (bins_of(mark.map(|mark| mark.stream)), class_of(len))
    }

    fn bin(&mut self, id: u32) {
        let (owner, class) = self.bin_of(id);
        if self.bins.len() <= owner {
            self.bins.resize_with(owner + 1, Bins::new);
        }
        let bins = &mut self.bins[owner];
        self.bin_links.insert(&mut bins.lists[class], None, id);
        bins.occupied[class / 64] |= 1 << (class % 64);
    }

    fn unbin(&mut self, id: u32) {
        let (owner, class) = self.bin_of(id);
        let bins = &mut self.bins[owner];
        self.bin_links.remove(&mut bins.lists[class], id);
        if bins.lists[class].is_empty() {
            bins.occupied[class / 64] &= !(1 << (class % 64));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allocate(heap: &mut Heap, grains: u64, align: u64, stream: Option<StreamId>) -> (BlockId, u64) {
        let need = Need { len: grains * GRAIN, align: align * GRAIN, stream };
        let spot = heap.find_hole(need, |_| Some(0)).or_else(|| heap.find_top(need, GRAIN, |_| Some(0)));
        let (block, start) = heap.take(spot.unwrap(), need.len);
        (block, start / GRAIN)
    }

    #[test]
    fn the_tightest_hole_is_taken_and_neighbours_merge() {
        let mut heap = Heap::new(0..1 << 30);
        let blocks = [80, 1, 30, 1, 20, 20, 1].map(|grains| allocate(&mut heap, grains, 1, None).0);
        [0, 2, 4, 5].into_iter().for_each(|index| heap.free(blocks[index], None));
        assert_eq!(allocate(&mut heap, 25, 1, None).1, 81);
        assert_eq!(allocate(&mut heap, 40, 1, None).1, 112);
    }

    #[test]
    fn another_stream_gets_a_hole_only_once_the_free_has_passed() {
        let (mut heap, mut clocks) = (Heap::new(0..1 << 30), Clocks::default());
        let (own, other) = (clocks.add_stream(), clocks.add_stream());
        let mark = Mark { stream: own, ticket: 1 };
        for _ in 0..2 {
            let (block, start) = allocate(&mut heap, 8, 1, Some(own));
            assert_eq!(start, 0);
            heap.free(block, Some(mark));
        }
        heap.sweep(Some(other), &clocks);
        assert_eq!(allocate(&mut heap, 8, 1, Some(other)).1, 8);
        clocks.pass(mark);
        heap.sweep(Some(other), &clocks);
        assert_eq!(allocate(&mut heap, 8, 1, Some(other)).1, 0);
    }

    #[test]
    fn random_blocks_are_aligned_disjoint_and_merge_back_into_one_hole() {
        for seed in 0..32 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut heap, mut live) = (Heap::new(0..1 << 40), Vec::<(BlockId, Range<u64>)>::new());
            for _ in 0..400 {
                if !live.is_empty() && rng.u8(..5) < 2 {
                    heap.free(live.swap_remove(rng.usize(..live.len())).0, None);
                    continue;
                }
                let (scale, align) = (rng.u32(1..16), 1 << rng.u32(..8));
                let grains = rng.u64(1..1 << scale);
                let (block, start) = allocate(&mut heap, grains, align, None);
                assert_eq!(start % align, 0, "seed {seed}");
                assert!(live.iter().all(|(_, r)| r.end <= start || start + grains <= r.start), "seed {seed}");
                live.push((block, start..start + grains));
            }
            live.into_iter().for_each(|(block, _)| heap.free(block, None));
            assert_eq!(heap.neighbours.iter(heap.by_address).count(), 1, "seed {seed}");
        }
    }
}
