//! The simulated device's frames and page table. It panics at any step that a driver would refuse.

use std::ops::Range;

use rustc_hash::FxHashMap;
use vramp_plan::pager::{Extents, FrameId, Geometry, Hash, PageId, Step, Tier};

/// Contents are tracked in cells of this many bytes, the finest that the pager copies.
pub const CELL: u64 = 16;
/// Fills new frames and half-copied bytes. No kernel writes it.
const JUNK: u32 = u32::MAX;

pub struct Memory {
    page_bytes: u64,
    frames: FxHashMap<FrameId, Vec<u32>>,
    pub table: FxHashMap<PageId, FrameId>,
}

pub fn cells(bytes: &Range<u64>) -> Range<usize> {
    (bytes.start / CELL) as usize..bytes.end.div_ceil(CELL) as usize
}

impl Memory {
    pub fn new(geometry: Geometry) -> Self {
        Memory { page_bytes: geometry.page_bytes, frames: FxHashMap::default(), table: FxHashMap::default() }
    }

    pub fn frame_count(&self, tier: Tier) -> u64 {
        self.frames.keys().filter(|frame| frame.tier == tier).count() as u64
    }

    pub fn bytes_of(&self, page: PageId) -> Range<u64> {
        u64::from(page.0) * self.page_bytes..u64::from(page.0 + 1) * self.page_bytes
    }

    pub fn pages_of(&self, range: &Range<u64>) -> impl Iterator<Item = PageId> + use<> {
        (range.start / self.page_bytes..range.end.div_ceil(self.page_bytes)).map(|page| PageId(page as u32))
    }

    pub fn tier_at(&self, page: PageId) -> Option<Tier> {
        self.table.get(&page).map(|frame| frame.tier)
    }

    /// The cells of a page, or `None` for a fault.
    pub fn through(&mut self, page: PageId) -> Option<&mut [u32]> {
        self.table.get(&page).copied().map(|frame| self.frame(frame))
    }

    pub fn frame(&mut self, frame: FrameId) -> &mut [u32] {
        self.frames.get_mut(&frame).unwrap_or_else(|| panic!("{frame:?} does not exist"))
    }

    pub fn hash(&mut self, frame: FrameId, extents: &Extents) -> Hash {
        let frame = self.frame(frame);
        let sum = extents.iter().flat_map(cells).fold(0u64, |sum, at| {
            let mixed = ((at as u64) << 32 | u64::from(frame[at])).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            sum.wrapping_add((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) ^ mixed >> 17)
        });
        [sum, 0]
    }

    /// A copy's destination is undefined from when it begins, and stays so if it fails.
    pub fn begin(&mut self, step: &Step) {
        match step {
            Step::Save { to, extents, .. } | Step::Load { to, extents, .. } => {
                extents.iter().for_each(|extent| self.frame(*to)[cells(extent)].fill(JUNK));
            }
            Step::Write { to, .. } | Step::Read { to, .. } | Step::Fill { to, .. } => {
                self.frame(*to).fill(JUNK)
            }
            _ => {}
        }
    }

    /// Makes a step take effect, and gives the hash of a check, a save or a fill.
    pub fn apply(&mut self, step: &Step) -> Option<Hash> {
        match *step {
            Step::Create(frame) => {
                let junk = vec![JUNK; (self.page_bytes / CELL) as usize];
                assert!(self.frames.insert(frame, junk).is_none(), "{step:?}: it exists");
            }
            Step::Destroy(frame) => {
                assert!(self.table.values().all(|&mapped| mapped != frame), "{step:?}: it is mapped");
                assert!(self.frames.remove(&frame).is_some(), "{step:?}: it does not exist");
            }
            Step::Map { page, frame } => {
                assert!(self.frames.contains_key(&frame), "{step:?}: the frame does not exist");
                assert_eq!(self.table.insert(page, frame), None, "{step:?}: it is mapped");
            }
            Step::Unmap { page } => assert!(self.table.remove(&page).is_some(), "{step:?}: it is unmapped"),
            Step::Check { frame, ref extents, .. } => return Some(self.hash(frame, extents)),
            Step::Save { from, to, ref extents, .. } => {
                self.copy(from, to, extents);
                return Some(self.hash(from, extents));
            }
            Step::Load { from, to, ref extents, .. } | Step::Write { from, to, ref extents, .. } => {
                self.copy(from, to, extents)
            }
            Step::Read { from, to, .. } => self.copy(from, to, &self.whole()),
            Step::Fill { to, .. } => return Some(self.hash(to, &self.whole())),
        }
        None
    }

    pub fn whole(&self) -> Extents {
        Extents::from_elem(0..self.page_bytes, 1)
    }

    fn copy(&mut self, from: FrameId, to: FrameId, extents: &Extents) {
        let [Some(from), Some(to)] = self.frames.get_disjoint_mut([&from, &to]) else {
            panic!("{from:?} or {to:?} does not exist")
        };
        extents.iter().map(cells).for_each(|part| to[part.clone()].copy_from_slice(&from[part]));
    }
}
