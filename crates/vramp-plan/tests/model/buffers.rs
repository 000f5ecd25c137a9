//! What each buffer should hold, and the kernels that compare memory with that.

use std::ops::Range;

use vramp_plan::order::{Mark, Marks};
use vramp_plan::pager::{Extents, FrameId, PageId};

use crate::memory::{CELL, cells};
use crate::streams::Access;
use crate::world::World;

const UNWRITTEN: u32 = 0;

#[derive(Debug)]
pub struct Buffer {
    pub range: Range<u64>,
    /// Work that uses it must follow this.
    pub born: Option<Mark>,
    /// Whether the program has learnt its address.
    pub is_known: bool,
    pub is_pinned: bool,
    /// Whether the pin is a lock, which can be taken back.
    pub is_locked: bool,
    /// What its file holds, if it has one.
    pub file: Option<Vec<u32>>,
    /// Work that uses it without naming it, which the program must order before the free.
    pub missed_uses: Marks,
    /// How many threads are launching work that uses it.
    pub users: u32,
    contents: Vec<u32>,
}

impl Buffer {
    pub fn new(range: Range<u64>, born: Option<Mark>) -> Self {
        let (contents, missed_uses) = (vec![UNWRITTEN; cells(&range).len()], Marks::default());
        Buffer {
            range,
            born,
            is_known: false,
            is_pinned: false,
            is_locked: false,
            file: None,
            missed_uses,
            users: 0,
            contents,
        }
    }
}

impl World {
    /// Gives a new buffer a file.
    pub fn back_by_file(&mut self, buffer: usize) {
        let Buffer { contents, file, .. } = &mut self.buffers[buffer];
        contents.iter_mut().zip(self.written + 1..).for_each(|(cell, value)| *cell = value);
        self.written += contents.len() as u32;
        *file = Some(contents.clone());
    }

    /// Copies from the files of the newest buffers in `extents`.
    pub fn fill(&mut self, page: PageId, frame: FrameId, extents: &Extents) {
        let base = self.memory.bytes_of(page).start;
        for (Buffer { range, file, .. }, extent) in
            self.buffers.iter().flat_map(|buffer| extents.iter().map(move |extent| (buffer, extent)))
        {
            let part = range.start.max(base + extent.start)..range.end.min(base + extent.end);
            if let Some(file) = file.as_ref().filter(|_| !part.is_empty()) {
                let from = |base: u64| cells(&(part.start - base..part.end - base));
                self.memory.frame(frame)[from(base)].copy_from_slice(&file[from(range.start)]);
            }
        }
    }

    pub fn live_ranges(&self) -> impl Iterator<Item = &Range<u64>> {
        self.live.iter().map(|&buffer| &self.buffers[buffer].range)
    }

    /// Buffers that were pinned, or are small enough that the pager may pin them itself.
    pub fn pinned_ranges(&self) -> impl Iterator<Item = &Range<u64>> {
        let is_small = |range: &Range<u64>| range.end - range.start <= self.setup.geometry.page_bytes / 8;
        let buffers = self.live.iter().map(|&buffer| &self.buffers[buffer]);
        buffers.filter(move |buffer| buffer.is_pinned || is_small(&buffer.range)).map(|buffer| &buffer.range)
    }

    pub fn pages_of<'a>(&self, ranges: impl Iterator<Item = &'a Range<u64>>) -> Vec<PageId> {
        let mut pages: Vec<_> = ranges.flat_map(|range| self.memory.pages_of(range)).collect();
        pages.sort_unstable();
        pages.dedup();
        pages
    }

    pub fn live_pages(&self) -> u64 {
        self.pages_of(self.live_ranges()).len() as u64
    }

    /// Runs an access page by page. A missed pointer's fault changes nothing, and the run goes on.
    pub fn touch(&mut self, access: &Access) {
        for page in self.memory.pages_of(&access.range) {
            let bounds = self.memory.bytes_of(page);
            let part = access.range.start.max(bounds.start)..access.range.end.min(bounds.end);
            let Some(frame) = self.memory.through(page) else {
                assert!(!access.named, "{access:?} faults at {page:?}");
                self.note("a fault");
                continue;
            };
            let buffer = &mut self.buffers[access.buffer];
            let from = |base: u64| cells(&(part.start - base..part.end - base));
            let (found, wanted) =
                (&mut frame[from(bounds.start)], &mut buffer.contents[from(buffer.range.start)]);
            let is_wrong = |(&found, &wanted): (&u32, &u32)| (wanted != UNWRITTEN) & (found != wanted);
            if found.iter().zip(&*wanted).fold(false, |any, pair| any | is_wrong(pair)) {
                let at = found.iter().zip(&*wanted).position(is_wrong).unwrap();
                let offset = part.start + at as u64 * CELL;
                panic!("{access:?} finds {} for {} at {offset} in {page:?}", found[at], wanted[at]);
            }
            if access.writes {
                found.iter_mut().zip(self.written + 1..).for_each(|(cell, value)| *cell = value);
                self.written += found.len() as u32;
                wanted.copy_from_slice(found);
            }
            self.note(match (access.named, access.writes) {
                (true, _) => "a named read",
                (false, false) => "a missed read",
                (false, true) => "a missed write",
            });
        }
    }
}
