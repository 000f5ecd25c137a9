//! One page of the heap: who lives in it, and where its bytes are.

use std::ops::{Index, IndexMut, Range};

use smallvec::SmallVec;

use super::{Extents, FrameId, Pager};
use crate::order::{Mark, Marks};

/// Copying a gap this small costs less than a second copy would. It also bounds a page's extents.
const SMALLEST_GAP_PER_PAGE: u64 = 256;

/// A page, numbered from the start of the heap's range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, std::hash::Hash)]
pub struct PageId(pub u32);

/// The hash of a page's live bytes.
pub type Hash = [u64; 2];

/// A page's bytes in a host frame.
#[derive(Clone, Copy, Debug)]
pub(super) struct Saved {
    pub frame: FrameId,
    pub hash: Option<Hash>,
}

/// A page's bytes in a disk frame or, if there is none, in the files of its buffers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stored {
    pub frame: Option<FrameId>,
    pub hash: Option<Hash>,
}

/// Where a page's bytes are.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Place {
    /// It is dead, or nothing has been written to it.
    #[default]
    Nowhere,
    /// In VRAM. The copy is what it held when it was last saved.
    Vram { frame: FrameId, copy: Option<Saved> },
    /// In VRAM, unmapped, and the same as its copy or else as what is stored, so that the frame can be
    /// given up at once.
    Standby { frame: FrameId, copy: Option<Saved> },
    /// In host memory, and the same as what is stored, if anything is.
    Host(Saved),
    /// In no memory.
    Stored,
}

#[derive(Debug, Default)]
pub(super) struct Page {
    pub place: Place,
    /// What it held when it was last on disk.
    pub stored: Option<Stored>,
    /// The extents that it was last saved with, which its hashes cover.
    pub hashed: Extents,
    /// The frame that its addresses lead to. A dead page keeps its mapping, though the frame may
    /// go to another page, so that it costs no driver call to get the same frame back.
    pub mapping: Option<FrameId>,
    /// A step is under way, and nothing else may change `place` or `mapping`.
    pub moving: bool,
    /// It is on its way out, or on standby.
    pub leaving: bool,
    /// How many claims keep it where it is.
    pub holds: u32,
    /// How many pinned buffers keep it where it is.
    pub pins: u32,
    /// The start and slot of each live buffer that overlaps it, by address.
    pub buffers: SmallVec<[(u64, u32); 2]>,
    /// The work that may touch its addresses or its frame.
    pub uses: Marks,
    /// Work that may still touch its frame through another page. A new buffer must follow it.
    pub guard: Option<Box<Marks>>,
    /// The number of the last launch that named it.
    pub last_use: u64,
    /// As of the last review: the launch that is expected to name it next, and how many of its
    /// buffers the forecast covered.
    pub due: u64,
    pub foreseen: u32,
    /// Whether it is expected to be freed then, without another use.
    pub is_dying: bool,
    /// Whether it was mapped while dead, ahead of its next buffer.
    pub is_readied: bool,
    /// Whether the outlook counts it as having no frame until it is due.
    pub is_away: bool,
    /// Whether it counts against the frames outside VRAM.
    pub is_outside: bool,
    /// Whether it was read into host memory for a use that is yet to come.
    pub is_read_ahead: bool,
    /// Whether the last read of it failed, so that only a request tries again.
    pub is_unreadable: bool,
    /// Buffers from this serial number on were born after it was unmapped, and have no bytes in it.
    pub unmapped_at: u64,
    /// The bytes of buffers that were freed while it was unmapped, each with the work before the
    /// free. That work may reach them through a missed pointer once the page is mapped again.
    pub remains: Vec<(Range<u64>, Marks)>,
}

impl Page {
    #[inline]
    pub fn is_live(&self) -> bool {
        !self.buffers.is_empty()
    }

    #[inline]
    pub fn is_resident(&self) -> bool {
        matches!(self.place, Place::Vram { .. }) && self.mapping.is_some() && !self.moving
    }

    /// Whether it holds a VRAM frame, mapped or not.
    pub fn is_in_vram(&self) -> bool {
        matches!(self.place, Place::Vram { .. } | Place::Standby { .. })
    }

    pub fn is_mapped_from_host(&self) -> bool {
        matches!(self.place, Place::Host(_)) && self.mapping.is_some() && !self.moving
    }

    /// Whether its addresses lead to a frame that is not its own.
    #[inline]
    pub fn is_stale(&self) -> bool {
        matches!(self.place, Place::Nowhere | Place::Stored) && self.mapping.is_some()
    }

    /// Whether it holds only file-backed buffers, and is not known to have changed.
    #[inline]
    pub fn is_filed(&self) -> bool {
        self.stored.is_some_and(|stored| stored.frame.is_none())
    }

    /// Notes work that may touch it. No buffer that the program knows lies in a stale page, and a
    /// new one may be waiting for that mapping to go.
    #[inline]
    pub fn add_use(&mut self, mark: Mark) {
        if !self.is_stale() {
            self.uses.add(mark);
        }
    }

    pub fn is_wanted(&self) -> bool {
        self.holds > 0 || self.pins > 0
    }
}

/// Every page that a buffer has reached.
#[derive(Debug, Default)]
pub(super) struct Pages(Vec<Page>);

impl Pages {
    #[inline]
    pub fn get(&self, id: PageId) -> Option<&Page> {
        self.0.get(id.0 as usize)
    }

    #[inline]
    pub fn reach(&mut self, end: u32) {
        if self.0.len() < end as usize {
            self.0.resize_with(end as usize, Page::default);
        }
    }

    pub fn count(&self) -> u32 {
        self.0.len() as u32
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Page> {
        self.0.iter_mut()
    }

    pub fn iter(&self) -> impl Iterator<Item = (PageId, &Page)> {
        (0..).map(PageId).zip(&self.0)
    }
}

impl Index<PageId> for Pages {
    type Output = Page;

    #[inline]
    fn index(&self, id: PageId) -> &Page {
        &self.0[id.0 as usize]
    }
}

impl IndexMut<PageId> for Pages {
    #[inline]
    fn index_mut(&mut self, id: PageId) -> &mut Page {
        &mut self.0[id.0 as usize]
    }
}

impl Pager {
    /// The pages that a non-empty range touches.
    #[inline]
    pub(super) fn pages_of(&self, range: Range<u64>) -> Range<u32> {
        (range.start >> self.page_shift) as u32..((range.end - 1) >> self.page_shift) as u32 + 1
    }

    /// The remains in a page that work can still reach.
    #[inline]
    pub(super) fn remains<'a>(&'a self, page: &'a Page) -> impl Iterator<Item = Range<u64>> + 'a {
        page.remains.iter().filter(|(_, work)| !self.clocks.have_passed(work)).map(|(bytes, _)| bytes.clone())
    }

    /// Notes the remains of a buffer that is leaving a page, unless its mapping protects them.
    #[inline]
    pub(super) fn leave_remains(&mut self, id: PageId, buffer: Range<u64>, work: &Marks) {
        let page = &mut self.pages[id];
        if page.mapping.is_none() || page.moving {
            page.remains.retain(|(_, work)| !self.clocks.have_passed(work));
            let bytes = if matches!(page.place, Place::Nowhere) { 0..0 } else { buffer };
            page.remains.push((bytes, work.clone()));
        }
    }

    /// The parts of an unmapped page that hold live bytes, in whole 16-byte cells.
    pub(super) fn extents(&self, id: PageId) -> Extents {
        let (page, base) = (&self.pages[id], u64::from(id.0) << self.page_shift);
        let buffers = page.buffers.iter().map(|&(_, slot)| &self.buffers[slot]);
        let written =
            buffers.filter(|buffer| buffer.filled_since < page.unmapped_at).map(|buffer| buffer.range());
        let mut parts: Extents =
            written.chain(self.remains(page).filter(|bytes| !bytes.is_empty())).collect();
        parts.sort_unstable_by_key(|part| part.start);
        let (mut extents, gap) = (Extents::new(), self.page_bytes() / SMALLEST_GAP_PER_PAGE);
        for part in parts {
            let start = part.start.saturating_sub(base);
            let end = (part.end - base).next_multiple_of(16).min(self.page_bytes());
            match extents.last_mut() {
                Some(last) if start <= last.end + gap => last.end = last.end.max(end),
                _ => extents.push(start..end),
            }
        }
        extents
    }

    /// Gives up a page's frames if it no longer holds a byte that matters.
    #[inline]
    pub(super) fn tidy(&mut self, id: PageId) {
        self.recount(id);
        let page = &self.pages[id];
        let has_bytes = page.is_live() && (page.mapping.is_some() || !self.extents(id).is_empty());
        if page.moving || has_bytes {
            return;
        }
        self.drop_stored(id);
        let page = &mut self.pages[id];
        let last_page = (page.mapping.is_some() || page.guard.is_some()).then_some(id);
        match std::mem::take(&mut page.place) {
            Place::Nowhere | Place::Stored => {}
            Place::Vram { frame, copy } => {
                self.frames.give_back(frame, last_page);
                copy.into_iter().for_each(|copy| self.frames.give_back(copy.frame, None));
            }
            Place::Standby { frame, copy } => {
                self.frames.give_back(frame, None);
                copy.into_iter().for_each(|copy| self.frames.give_back(copy.frame, None));
            }
            Place::Host(copy) => self.frames.give_back(copy.frame, last_page),
        }
        self.stay(id);
    }

    /// Gives up what is stored of a page, which must not be all that there is of it.
    #[inline]
    pub(super) fn drop_stored(&mut self, id: PageId) {
        let page = &mut self.pages[id];
        let Some(stored) = page.stored.take() else { return };
        (page.is_read_ahead, page.is_unreadable) = (false, false);
        match stored.frame {
            Some(frame) => self.frames.give_back(frame, None),
            None => self.filed_pages -= u32::from(page.is_live()),
        }
    }

    /// Gives up the host and disk frames of a page that is in VRAM, since they are of no more use.
    #[inline]
    pub(super) fn drop_copies(&mut self, id: PageId) {
        self.drop_copy(id);
        self.drop_disk_copy(id);
    }

    /// Gives up the disk frame of a page that is in VRAM, if it has one.
    #[inline]
    pub(super) fn drop_disk_copy(&mut self, id: PageId) -> bool {
        let page = &self.pages[id];
        let is_spare = page.stored.is_some_and(|stored| stored.frame.is_some())
            && matches!(page.place, Place::Vram { .. } | Place::Standby { copy: Some(_), .. })
            && !page.moving;
        if is_spare {
            self.drop_stored(id);
        }
        is_spare
    }

    /// Gives up the host copy of a page that is in VRAM, if it has one.
    #[inline]
    pub(super) fn drop_copy(&mut self, id: PageId) -> bool {
        let page = &mut self.pages[id];
        match page.place {
            Place::Vram { frame, copy: Some(copy) } if !page.moving => {
                page.place = Place::Vram { frame, copy: None };
                self.frames.give_back(copy.frame, None);
                true
            }
            _ => false,
        }
    }
}
