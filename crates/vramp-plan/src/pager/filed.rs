//! File-backed buffers. They share pages only with each other, and such a page needs no frame outside
//! VRAM: it is filled from the files, and dropped. One that turns out to have changed becomes an
//! ordinary page.

use super::page::{Place, Saved, Stored};
use super::request::Goal;
use super::{Allocation, Ask, FrameId, Hash, PageId, Pager, Refusal, Step, Tier};
use crate::heap::Need;

impl Pager {
    /// Places a buffer of `bytes` that any work may use at once, and whose bytes [`Step::Fill`] provides.
    /// The clocks should be fresh.
    pub fn allocate_filed(&mut self, bytes: u64, tag: u32) -> Result<Allocation, Refusal> {
        assert!(bytes > 0);
        if bytes > u64::MAX / 4 {
            return Err(Refusal);
        }
        self.vacate_latest();
        self.free_deferred();
        self.heaps[1].sweep(None, &self.clocks);
        let (ask, heap) = (Ask { bytes, align: 1, stream: None, tag }, &self.heaps[1]);
        let cost = |at: std::ops::Range<u64>| {
            let mut pages =
                self.pages_of(at.start..at.start + bytes).take_while(|&id| id < self.pages.count());
            pages.all(|id| self.can_be_filed(PageId(id))).then_some(0)
        };
        let spot = heap
            .find_hole(ask.need(), cost)
            .or_else(|| heap.find_hole(Need { align: self.page_bytes(), ..ask.need() }, cost))
            .or_else(|| heap.find_top(ask.need(), self.page_bytes(), cost));
        let slot = self.add_buffer(ask, None, 1, spot.ok_or(Refusal)?);

        (self.has_files, self.buffers[slot].is_filed) = (true, true);
        let (start, pages) = (self.buffers[slot].start, self.pages_of(self.buffers[slot].range()));
        for id in pages.clone().map(PageId) {
            let page = &mut self.pages[id];
            self.filed_pages += u32::from(!page.is_live());
            (page.place, page.stored) = (Place::Stored, Some(Stored { frame: None, hash: None }));
            // The buffer has bytes from its birth.
            page.unmapped_at = self.counters.allocations + 1;
            self.move_in(id, slot);
        }
        self.note_growth();
        self.count_in(slot);
        Ok(Allocation { start, request: self.request_pages(pages, Goal::NotStale) })
    }

    /// Whether it has ever had a file-backed buffer.
    pub fn has_files(&self) -> bool {
        self.has_files
    }

    /// Whether a page can take a file-backed buffer: it is dead, or is yet to be filled for others.
    fn can_be_filed(&self, id: PageId) -> bool {
        let page = &self.pages[id];
        let is_vacant = !page.is_live() || (page.is_filed() && matches!(page.place, Place::Stored));
        is_vacant
            && !page.moving
            && self.clocks.have_passed(&page.uses)
            && self.remains(page).next().is_none()
    }

    /// Begins to fill a frame that was just taken for the page.
    pub(super) fn begin_fill(&mut self, id: PageId, frame: FrameId) -> Step {
        let page = &mut self.pages[id];
        page.place = match frame.tier {
            Tier::Vram => Place::Standby { frame, copy: None },
            _ => Place::Host(Saved { frame, hash: None }),
        };
        page.moving = true;
        self.traffic.loads += 1;
        Step::Fill { page: id, to: frame, extents: self.extents(id) }
    }

    /// `hash` is that of the whole frame, which buffers can leave without changing it.
    pub(super) fn finish_fill(&mut self, id: PageId, frame: FrameId, done: bool, hash: Option<Hash>) {
        self.traffic.loads -= 1;
        let page = &mut self.pages[id];
        page.is_unreadable = !done;
        if !done {
            page.place = Place::Stored;
            return self.frames.give_back(frame, None);
        }
        if frame.tier != Tier::Vram {
            return self.drop_stored(id);
        }
        self.traffic.arrived.push(id);
        page.stored.iter_mut().for_each(|stored| stored.hash = hash);
        if hash.is_none() {
            page.place = Place::Vram { frame, copy: None };
            self.drop_stored(id);
        }
    }
}
