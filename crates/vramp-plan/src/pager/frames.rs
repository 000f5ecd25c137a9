//! The frames of each tier: how many exist, and which are free to take.

use smallvec::SmallVec;

use super::page::Page;
use super::{Geometry, PageId, Pager};
use crate::list::{Links, List};
use crate::order::Mark;

/// Where a frame's memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tier {
    /// On the device.
    Vram,
    /// In pinned host memory.
    Host,
    /// In the spill file, which only host frames are copied to and from.
    Disk,
}

/// A page-sized block of physical memory, or of the spill file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FrameId {
    /// Its tier.
    pub tier: Tier,
    /// Its number in that tier, below the tier's budget.
    pub index: u32,
}

#[derive(Debug, Default)]
pub(super) struct Frame {
    pub is_free: bool,
    /// The dead page whose work may still touch it.
    pub last_page: Option<PageId>,
    pub mapped_at: SmallVec<[PageId; 4]>,
    /// How much was written to a disk frame.
    pub bytes: u64,
}

#[derive(Debug, Default)]
pub(super) struct Pool {
    pub budget: u32,
    pub limit: u32,
    /// The most frames that the driver is known to have for it.
    pub ceiling: u32,
    /// Frames that exist, or are being created or destroyed.
    pub count: u32,
    pub creating: u32,
    pub destroying: u32,
    pub free_count: u32,
    /// The least that `free_count` has been since it was last looked at.
    pub fewest_free: u32,
    /// How many free frames should go back to the driver.
    pub surplus: u32,
    frames: Vec<Frame>,
    spare_indices: Vec<u32>,
    /// Longest free first.
    free: List,
    links: Links,
}

impl Pool {
    /// Frames that are free or can be had from the driver.
    pub fn available(&self) -> u32 {
        self.free_count + self.creating + self.limit.saturating_sub(self.count)
    }
}

#[derive(Debug)]
pub(super) struct Frames([Pool; 3]);

impl Frames {
    pub fn new(geometry: Geometry) -> Self {
        let pool = |budget| Pool { budget, limit: budget, ceiling: u32::MAX, ..Pool::default() };
        Frames([geometry.vram_frames, geometry.host_frames, geometry.disk_frames].map(pool))
    }

    #[inline]
    pub fn pool(&self, tier: Tier) -> &Pool {
        &self.0[tier as usize]
    }

    #[inline]
    pub fn pool_mut(&mut self, tier: Tier) -> &mut Pool {
        &mut self.0[tier as usize]
    }

    #[inline]
    pub fn get(&self, id: FrameId) -> &Frame {
        &self.pool(id.tier).frames[id.index as usize]
    }

    pub fn get_mut(&mut self, id: FrameId) -> &mut Frame {
        &mut self.pool_mut(id.tier).frames[id.index as usize]
    }

    /// The free frames, longest free first.
    pub fn free(&self, tier: Tier) -> impl Iterator<Item = FrameId> + '_ {
        let pool = self.pool(tier);
        pool.links.iter(pool.free).map(move |index| FrameId { tier, index })
    }

    /// Numbers a frame that is yet to be created, if the tier has room for one.
    pub fn begin_creating(&mut self, tier: Tier) -> Option<FrameId> {
        let pool = self.pool_mut(tier);
        if pool.count >= pool.limit {
            return None;
        }
        (pool.count, pool.creating) = (pool.count + 1, pool.creating + 1);
        let index = pool.spare_indices.pop().unwrap_or_else(|| {
            pool.frames.push(Frame::default());
            pool.frames.len() as u32 - 1
        });
        Some(FrameId { tier, index })
    }

    /// Forgets a frame that was destroyed, or could not be created.
    pub fn forget(&mut self, id: FrameId) {
        let pool = self.pool_mut(id.tier);
        pool.count -= 1;
        pool.spare_indices.push(id.index);
    }

    #[inline]
    pub fn take(&mut self, id: FrameId) {
        let pool = self.pool_mut(id.tier);
        let frame = &mut pool.frames[id.index as usize];
        debug_assert!(frame.is_free);
        (frame.is_free, frame.last_page) = (false, None);
        pool.links.remove(&mut pool.free, id.index);
        pool.free_count -= 1;
        pool.fewest_free = pool.fewest_free.min(pool.free_count);
    }

    #[inline]
    pub fn give_back(&mut self, id: FrameId, last_page: Option<PageId>) {
        let pool = self.pool_mut(id.tier);
        let frame = &mut pool.frames[id.index as usize];
        debug_assert!(!frame.is_free);
        (frame.is_free, frame.last_page) = (true, last_page);
        // A frame that no page is waiting to get back is the cheapest to take.
        let previous = last_page.and(Links::last(pool.free));
        pool.links.insert(&mut pool.free, previous, id.index);
        pool.free_count += 1;
    }
}

impl Pager {
    /// The frame that the addresses at `offset` lead to.
    pub fn frame_at(&self, offset: u64) -> Option<FrameId> {
        self.pages.get(PageId(u32::try_from(offset >> self.page_shift).ok()?))?.mapping
    }

    /// Whether work queued after `point` may write to a free frame.
    #[inline]
    pub(super) fn is_free_after(&self, frame: FrameId, point: Option<Mark>) -> bool {
        self.frames.get(frame).last_page.is_none_or(|last| self.clocks.precede(&self.pages[last].uses, point))
    }

    /// A free frame that no work can still touch.
    pub(super) fn idle_frame(&self, tier: Tier) -> Option<FrameId> {
        self.frames.free(tier).find(|&frame| self.is_free_after(frame, None))
    }

    /// A free frame for a page that has no bytes yet. Work may still be using it, as long as every
    /// buffer of the page was allocated after that work in stream order, and it has no remains.
    pub(super) fn frame_for_new(&self, page: &Page, tier: Tier) -> Option<FrameId> {
        if self.remains(page).next().is_some() {
            return self.idle_frame(tier);
        }
        self.frames.free(tier).find(|&frame| {
            page.buffers.iter().all(|&(_, slot)| self.is_free_after(frame, self.buffers[slot].born))
        })
    }

    /// Takes a free frame for a page, which inherits the work that may still touch it.
    #[inline]
    pub(super) fn hand_over(&mut self, frame: FrameId, id: PageId) {
        if let Some(last) = self.frames.get(frame).last_page.filter(|&last| last != id) {
            let unfinished = Some(&self.pages[last].uses).filter(|uses| !self.clocks.have_passed(uses));
            let guard = unfinished.cloned().map(Box::new);
            let page = &mut self.pages[id];
            guard.iter().for_each(|guard| page.uses.add_all(guard));
            page.guard = guard;
        }
        self.frames.take(frame);
    }
}
