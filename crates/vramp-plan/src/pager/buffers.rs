//! Allocating, freeing and finding buffers.

use std::ops::Range;

use super::page::{Page, Place};
use super::records::{Block, Buffer, FREED};
use super::{PageId, Pager, RequestId, Tier};
use crate::heap::{GRAIN, Need, Spot};
use crate::order::{Mark, Marks, StreamId};

/// A buffer is small if this many fit in a page.
const SMALL_PER_PAGE: u64 = 8;

/// A buffer. The id of a freed one never names another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BufferId {
    /// Its number, in order of allocation.
    pub serial: u64,
    pub(super) slot: u32,
}

/// What to allocate.
#[derive(Clone, Copy, Debug)]
pub struct Ask {
    /// The size, above zero.
    pub bytes: u64,
    /// A power of two. Every buffer is aligned to at least 512 bytes.
    pub align: u64,
    /// The stream whose later work may use the buffer, or `None` if any work may at once.
    pub stream: Option<StreamId>,
    /// Any number that the caller wants back with the buffer.
    pub tag: u32,
}

impl Ask {
    #[inline]
    pub(super) fn need(self) -> Need {
        // The extra byte keeps a pointer one past the end from naming the next buffer.
        let len = (self.bytes + 1).next_multiple_of(GRAIN);
        Need { len, align: self.align.max(GRAIN), stream: self.stream }
    }
}

/// How hard to try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// Use only addresses that need no step.
    Quick,
    /// Use any. The clocks should be fresh.
    Full,
}

/// A new buffer.
#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    /// Its offset.
    pub start: u64,
    /// What must be granted before the program may learn the address.
    pub request: Option<RequestId>,
}

/// A live buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferInfo {
    /// Its id.
    pub id: BufferId,
    /// Its offset.
    pub start: u64,
    /// The size that was asked for.
    pub bytes: u64,
    /// The caller's tag.
    pub tag: u32,
}

impl BufferInfo {
    /// Where it ends, counting the padding that shares its last grain.
    pub fn padded_end(&self) -> u64 {
        self.start + self.bytes.next_multiple_of(GRAIN)
    }
}

/// There is no room for a buffer, or none that the effort allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal;

/// No live buffer starts at an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NotABuffer;

impl Pager {
    /// Places a buffer.
    pub fn allocate(&mut self, ask: Ask, effort: Effort) -> Result<Allocation, Refusal> {
        assert!(ask.bytes > 0 && ask.align.is_power_of_two());
        let born = ask.stream.map(|stream| self.clocks.now(stream));
        if let Some(allocation) = self.reuse_latest(ask, born) {
            return Ok(allocation);
        }
        self.vacate_latest();
        if ask.bytes.max(ask.align) > u64::from(self.capacity()) << self.page_shift {
            return Err(Refusal);
        }
        let need = ask.need();
        let is_small = ask.bytes.max(ask.align) <= self.page_bytes() / SMALL_PER_PAGE;
        let first_heap = usize::from(!is_small);

        let (heap, spot) = match effort {
            Effort::Quick => {
                let hole = self.heaps[first_heap].find_hole(need, |at| self.cost(at.start, ask.bytes, born));
                (first_heap, hole.filter(|spot| spot.cost == 0).ok_or(Refusal)?)
            }
            Effort::Full => {
                self.free_deferred();
                (first_heap..2)
                    .find_map(|heap| Some((heap, self.search(heap, need, ask.bytes, born)?)))
                    .ok_or(Refusal)?
            }
        };
        let slot = self.add_buffer(ask, born, heap, spot);
        let Buffer { start, pinned, .. } = self.buffers[slot];
        let (pages, mut all_resident) = (self.pages_of(self.buffers[slot].range()), true);
        for page in pages.clone().map(PageId) {
            self.move_in(page, slot);
            all_resident &= self.pages[page].is_resident();
        }
        self.note_growth();
        self.count_in(slot);
        let request = if all_resident { None } else { self.request_backing(pages, pinned) };
        Ok(Allocation { start, request })
    }

    /// Makes a buffer at a spot that was just found, and returns its slot. It is in no page yet.
    #[inline]
    pub(super) fn add_buffer(&mut self, ask: Ask, born: Option<Mark>, heap: usize, spot: Spot) -> u32 {
        let (block, start) = self.heaps[heap].take(spot, ask.need().len);
        let (serial, block) = (self.counters.allocations, Block { heap, id: block });
        let mut uses = Marks::default();
        born.into_iter().for_each(|mark| uses.add(mark));
        let pinned = start < self.small_region;
        let buffer = Buffer {
            serial,
            start,
            len: ask.bytes,
            born,
            uses,
            pinned,
            locks: 0,
            is_filed: false,
            filled_since: serial,
            is_doubted: false,
            named_in: 0,
            resident_at: None,
            tag: ask.tag,
            block,
        };
        self.pages.reach(self.pages_of(buffer.range()).end);
        self.buffers.insert(buffer)
    }

    /// Comes after live pages have grown against VRAM's limit.
    #[inline]
    pub(super) fn note_growth(&mut self) {
        self.outlook.has_overflowed |= !self.fits();
        self.learn_if_near_budget();
    }

    #[inline]
    pub(super) fn count_in(&mut self, slot: u32) {
        self.note_allocated(slot);
        self.counters.allocations += 1;
        self.counters.live.add(self.buffers[slot].len);
    }

    fn search(&mut self, heap: usize, need: Need, bytes: u64, born: Option<Mark>) -> Option<Spot> {
        self.heaps[heap].sweep(need.stream, &self.clocks);
        let cost = |at: Range<u64>| self.cost(at.start, bytes, born);
        let heap = &self.heaps[heap];
        heap.find_hole(need, cost).or_else(|| heap.find_top(need, self.page_bytes(), cost))
    }

    /// How many pages of a buffer at `start` would need a step, or `None` if it cannot go there now.
    /// Its padding needs no page.
    #[inline]
    fn cost(&self, start: u64, bytes: u64, born: Option<Mark>) -> Option<u32> {
        let (mut steps, mut new_pages) = (0, 0);
        let pages = self.pages_of(start..start + bytes);
        for id in pages.clone().map(PageId) {
            let Some(page) = self.pages.get(id) else {
                (steps, new_pages) = (steps + 1, new_pages + 1);
                continue;
            };
            if page.is_filed() || page.guard.as_ref().is_some_and(|guard| !self.clocks.precede(guard, born)) {
                return None;
            }
            // A dead page has dropped its bytes, so a missed pointer to them must go on faulting.
            if !page.is_live() && self.remains(page).any(|bytes| !bytes.is_empty()) {
                return None;
            }
            new_pages += u32::from(!page.is_live());
            if let Some(frame) = page.mapping.filter(|_| page.is_stale()) {
                let is_rival = |other: &PageId| (pages.start..id.0).contains(&other.0);
                if !self.can_revive(id, page, born) || self.frames.get(frame).mapped_at.iter().any(is_rival) {
                    // Its mapping must go first, and waiting for that could deadlock.
                    self.clocks.have_passed(&page.uses).then_some(())?;
                    steps += 1;
                }
            } else {
                steps += u32::from(!page.is_resident());
            }
        }
        (new_pages == 0 || self.homeless_pages() + new_pages <= self.capacity()).then_some(steps)
    }

    /// Whether a dead page can have back the frame that it is still mapped to.
    #[inline]
    fn can_revive(&self, id: PageId, page: &Page, born: Option<Mark>) -> bool {
        page.mapping.is_some_and(|frame| {
            let state = self.frames.get(frame);
            // The heap has ordered the new buffer after earlier work on the page's own addresses.
            let is_safe = state.last_page == Some(id) || self.is_free_after(frame, born);
            frame.tier == Tier::Vram && state.is_free && is_safe && !page.moving && !page.is_live()
        })
    }

    #[inline]
    pub(super) fn move_in(&mut self, id: PageId, slot: u32) {
        let Buffer { start, born, pinned, .. } = self.buffers[slot];
        let page = &self.pages[id];
        if !page.is_live() {
            self.live_pages += 1;
            if let Some(frame) = page.mapping.filter(|_| !page.is_filed() && self.can_revive(id, page, born))
            {
                self.hand_over(frame, id);
                self.pages[id].place = Place::Vram { frame, copy: None };
            }
            if std::mem::take(&mut self.pages[id].is_readied) || !self.pages[id].is_resident() {
                self.note_born_bare(id);
            }
            self.pages[id].last_use = self.counters.launches;
            self.eviction.epoch += 1;
        }
        self.drop_copies(id);
        let buffers = &mut self.pages[id].buffers;
        match buffers.last() {
            Some(&(last, _)) if last > start => {
                buffers.insert(buffers.partition_point(|&(other, _)| other < start), (start, slot));
            }
            _ => buffers.push((start, slot)),
        }
        self.recount(id);
        if pinned {
            self.pin_page(id);
        }
    }

    /// Frees the buffer that starts at `start`. Its bytes are dead once the work now on `stream`,
    /// the work in `also_after` and all work that named it have finished.
    pub fn free(
        &mut self,
        start: u64,
        stream: Option<StreamId>,
        also_after: &Marks,
    ) -> Result<BufferInfo, NotABuffer> {
        let info = self.find(start).filter(|info| info.start == start).ok_or(NotABuffer)?;
        let point = stream.map(|stream| self.clocks.now(stream));
        self.vacate_latest();
        let buffer = &mut self.buffers[info.id.slot];
        buffer.serial = FREED;
        buffer.uses.add_all(also_after);
        point.into_iter().for_each(|mark| buffer.uses.add(mark));
        self.counters.live.now -= info.bytes;
        self.note_freed(info.id.slot);
        let is_calm =
            !self.is_paging() && self.counters.host.now == 0 && self.requests.is_empty() && self.is_idle();
        match point {
            Some(point) if is_calm && self.is_resident(info.id.slot) => {
                self.buffers.latest_freed = Some((info.id.slot, point))
            }
            _ => self.vacate(info.id.slot, point),
        }
        Ok(info)
    }

    /// Whether all of a buffer's pages are resident. Only an unmap makes it look at them again.
    #[inline]
    fn is_resident(&mut self, slot: u32) -> bool {
        let now = Some(self.traffic.unmaps);
        if self.buffers[slot].resident_at != now
            && self.pages_of(self.buffers[slot].range()).all(|id| self.pages[PageId(id)].is_resident())
        {
            self.buffers[slot].resident_at = now;
        }
        self.buffers[slot].resident_at == now
    }

    /// Gives the block that was freed last to a buffer just like it, without touching its pages.
    #[inline]
    fn reuse_latest(&mut self, ask: Ask, born: Option<Mark>) -> Option<Allocation> {
        let (slot, freed) = self.buffers.latest_freed?;
        let buffer = &mut self.buffers[slot];
        let is_alike = buffer.len == ask.bytes
            && buffer.start & (ask.align - 1) == 0
            && !(buffer.is_filed || buffer.locks > 0)
            && buffer.pinned == (buffer.start < self.small_region);
        (is_alike && ask.stream == Some(freed.stream) && self.clocks.precede(&buffer.uses, born))
            .then_some(())?;
        buffer.tag = ask.tag;
        buffer.start_life(self.counters.allocations, born);
        let start = buffer.start;
        self.buffers.latest_freed = None;
        self.count_in(slot);
        Some(Allocation { start, request: None })
    }

    /// Finishes the last free. Whatever looks at live pages or frames calls this first.
    #[inline]
    pub(super) fn vacate_latest(&mut self) {
        if let Some((slot, point)) = self.buffers.latest_freed.take() {
            self.vacate(slot, Some(point));
        }
    }

    /// Takes a buffer that was freed at `point` out of its pages, and gives its block to the heap.
    fn vacate(&mut self, slot: u32, point: Option<Mark>) {
        let buffer = &mut self.buffers[slot];
        let (start, range, block, pinned) = (buffer.start, buffer.range(), buffer.block, buffer.is_pinned());
        let last = std::mem::take(&mut buffer.uses);
        self.buffers.spare.push(slot);
        // Pages that it pinned may now leave.
        self.eviction.epoch += u64::from(pinned);
        if pinned && start >= self.small_region {
            self.counters.pinned.now -= range.end - start;
        }
        for id in self.pages_of(range.clone()).map(PageId) {
            self.leave_remains(id, range.clone(), &last);
            let page = &mut self.pages[id];
            last.iter().for_each(|mark| page.add_use(mark));
            match page.buffers.last() {
                Some(&(other, _)) if other == start => page.buffers.pop(),
                _ => Some(page.buffers.remove(page.buffers.partition_point(|&(other, _)| other < start))),
            };
            if pinned {
                self.unpin_page(id);
            }
            if !self.pages[id].is_live() {
                self.live_pages -= 1;
                self.filed_pages -= u32::from(self.pages[id].is_filed());
            }
            self.drop_copies(id);
            self.tidy(id);
        }
        if self.clocks.precede(&last, point) {
            self.heaps[block.heap].free(block.id, point);
        } else {
            self.deferred.push((block, last));
        }
    }

    pub(super) fn free_deferred(&mut self) {
        for (block, _) in self.deferred.extract_if(.., |(_, marks)| self.clocks.have_passed(marks)) {
            self.heaps[block.heap].free(block.id, None);
        }
    }

    /// The live buffer that `offset` is in, or one past the end of.
    #[inline]
    pub fn find(&self, offset: u64) -> Option<BufferInfo> {
        let in_page_of = |probe: u64| {
            let buffers = &self.pages.get(PageId(u32::try_from(probe >> self.page_shift).ok()?))?.buffers;
            let before = buffers.partition_point(|&(start, _)| start <= offset).checked_sub(1)?;
            Some(self.buffers.info(buffers[before].1))
                .filter(|info| offset <= info.start + info.bytes && info.id.serial != FREED)
        };
        in_page_of(offset).or_else(|| in_page_of(offset.checked_sub(1)?))
    }

    /// Every live buffer.
    pub fn live_buffers(&self) -> impl Iterator<Item = BufferInfo> + '_ {
        let slots = 0..self.buffers.slots.len() as u32;
        slots.map(|slot| self.buffers.info(slot)).filter(|info| info.id.serial != FREED)
    }
}
