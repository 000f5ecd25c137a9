//! The disk tier: making room in host memory, and reading pages back ahead of need.
//!
//! A page goes to and from disk through a host frame. It keeps its disk frame while it is unchanged, so
//! it is written once. Host frames that only copy pages in VRAM are given up first, so that the two
//! tiers of memory hold as many different pages as they can.

use std::collections::VecDeque;

use super::page::{Page, Place, Saved, Stored};
use super::{Extents, FrameId, PageId, Pager, Step, Tier};

/// How many reads may be under way, and how many writes. Disks need a deep queue to reach their rate.
const DISK_DEPTH: u32 = 16;
/// The shares of host memory that are kept empty for saves, and given to pages that are read ahead.
const FRAMES_PER_RESERVED: u32 = 32;
const FRAMES_PER_READ_AHEAD: u32 = 16;
/// A page that need not be written, or read back, costs half as much to give up.
const CHEAP_BONUS: u64 = 2;
/// One look at all pages picks this many victims.
const VICTIMS_PER_RANKING: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Spill {
    pub reads: u32,
    pub writes: u32,
    /// The live pages that need a frame outside VRAM, or soon will.
    outside: u32,
    /// Pages in host memory, each with its last use, best last.
    victims: Vec<(PageId, u64)>,
    /// The epoch in which no room could be made.
    gave_up_at: Option<u64>,
    /// Where the search for a spare disk frame goes on.
    cursor: u32,
    /// The pages that are due to come from disk, soonest first, and whether each has been asked for.
    coming: VecDeque<(PageId, bool)>,
}

/// What a host frame is wanted for. Each may take the frames of more pages than the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Purpose {
    /// For nothing that is needed yet.
    Reserve,
    /// For a page on its way in. It may displace those that were read ahead.
    Arrival,
    /// For a page on its way out. It may displace those that wait for its place in VRAM.
    Departure,
}

impl Pager {
    #[inline]
    pub(super) fn has_disk(&self) -> bool {
        self.frames.pool(Tier::Disk).budget > 0
    }

    /// Brings the count of pages outside VRAM up to date with one of them.
    #[inline]
    pub(super) fn recount(&mut self, id: PageId) {
        let page = &mut self.pages[id];
        let is_inside = match page.place {
            Place::Vram { .. } => !page.leaving,
            Place::Standby { .. } => !page.leaving && !page.moving,
            _ => false,
        };
        let is_outside = !is_inside && page.is_live() && !page.is_filed();
        self.spill.outside += u32::from(is_outside);
        self.spill.outside -= u32::from(std::mem::replace(&mut page.is_outside, is_outside));
    }

    /// Whether `more` pages can leave VRAM. With two tiers and no files, the heap's capacity sees to that.
    pub(super) fn can_back(&self, more: u32) -> bool {
        !(self.has_disk() || self.has_files) || self.spill.outside + more <= self.backing()
    }

    /// The disk frames without which the live pages could not all be written and read.
    pub(super) fn disk_frames_needed(&self) -> u32 {
        let in_memory = self.frames.pool(Tier::Vram).limit + self.frames.pool(Tier::Host).limit;
        if self.homeless_pages() < in_memory { 0 } else { self.homeless_pages() + 2 - in_memory }
    }

    /// Whether the disk has yet to show that it has room for the live pages.
    #[inline]
    pub fn lacks_disk_frames(&self) -> bool {
        let pool = self.frames.pool(Tier::Disk);
        pool.budget > 0 && pool.count - pool.destroying < self.disk_frames_needed()
    }

    /// Begins to take that room, so that a full disk fails an allocation and not a later launch.
    pub fn next_reserving_step(&mut self) -> Option<Step> {
        let step = self.lacks_disk_frames().then(|| self.begin_create(Tier::Disk))??;
        self.traffic.steps += 1;
        Some(step)
    }

    fn host_reserve(&self) -> u32 {
        (self.frames.pool(Tier::Host).limit / FRAMES_PER_RESERVED).min(DISK_DEPTH)
    }

    fn read_ahead_window(&self) -> usize {
        (self.frames.pool(Tier::Host).limit / FRAMES_PER_READ_AHEAD).min(DISK_DEPTH + DISK_DEPTH / 2) as usize
    }

    /// Whether a page that leaves VRAM unchanged should get a host frame, though it is on disk.
    pub(super) fn deserves_host_frame(&mut self, id: PageId) -> bool {
        let absence = |pager: &Pager, id| pager.pages[id].due.saturating_sub(pager.counters.launches);
        self.frames.pool(Tier::Host).available() > 0
            || self
                .host_victim()
                .is_some_and(|victim| absence(self, victim) / CHEAP_BONUS > absence(self, id))
    }

    /// Whether one more page can be mapped from host memory, and still leave a frame to page through.
    pub(super) fn can_map_from_host(&self) -> bool {
        let is_fixed = |(_, page): &(PageId, &Page)| {
            matches!(page.place, Place::Host(_))
                && page.is_wanted()
                && (page.mapping.is_some() || (page.moving && (page.stored.is_none() || page.is_filed())))
        };
        !self.has_disk()
            || self.pages.iter().filter(is_fixed).count() + 1 < self.frames.pool(Tier::Host).limit as usize
    }

    fn can_spill(&self, page: &Page, purpose: Purpose) -> bool {
        let is_reachable = match page.mapping {
            Some(_) => !page.is_wanted() && self.clocks.have_passed(&page.uses),
            None => !page.is_wanted() || purpose == Purpose::Departure,
        };
        matches!(page.place, Place::Host(_))
            && !page.moving
            && is_reachable
            && (!page.is_read_ahead || purpose > Purpose::Reserve)
    }

    /// The page in host memory that is due last, for what it costs to give up.
    fn host_victim(&mut self) -> Option<PageId> {
        while let Some(&(id, last_use)) = self.spill.victims.last() {
            if self.pages[id].last_use == last_use && self.can_spill(&self.pages[id], Purpose::Reserve) {
                return Some(id);
            }
            self.spill.victims.pop();
        }
        let mut ranked = Vec::new();
        for id in (0..self.pages.count()).map(PageId) {
            if self.can_spill(&self.pages[id], Purpose::Reserve) {
                self.guess_if_unforeseen(id);
                let page = &self.pages[id];
                let bonus = if page.stored.is_some() || page.is_dying { CHEAP_BONUS } else { 1 };
                ranked.push((page.due.saturating_sub(self.counters.launches) * bonus, id, page.last_use));
            }
        }
        let worse = ranked.len().saturating_sub(VICTIMS_PER_RANKING);
        if worse > 0 {
            ranked.select_nth_unstable(worse);
        }
        ranked[worse..].sort_unstable();
        self.spill.victims = ranked[worse..].iter().map(|&(_, id, last_use)| (id, last_use)).collect();
        self.spill.victims.last().map(|&(id, _)| id)
    }

    /// Any page that `purpose` may displace, once no write is about to free a frame.
    fn last_resort(&self, purpose: Purpose, must_be_stored: bool) -> Option<PageId> {
        let fits = |page: &Page| self.can_spill(page, purpose) && (page.stored.is_some() || !must_be_stored);
        let pages = self.pages.iter().take_while(|_| self.spill.writes == 0);
        let best = pages.filter(|(_, page)| fits(page)).max_by_key(|(_, page)| (!page.is_wanted(), page.due));
        best.map(|(id, _)| id)
    }

    /// Frees a host frame whose page is on disk too. Failing that, the step towards it, if there is any.
    pub(super) fn free_host_frame(&mut self, purpose: Purpose) -> Result<(), Option<Step>> {
        if !self.has_disk() || self.spill.writes >= self.host_reserve().max(1) {
            return Err(None);
        }
        // A page on standby can go on to disk once it has let go of VRAM.
        while self.host_victim().is_none() && purpose > Purpose::Reserve && self.reclaim_standby().is_some() {
        }
        let mut id = self.host_victim().or_else(|| self.last_resort(purpose, false)).ok_or(None)?;
        if self.pages[id].mapping.is_some() {
            return Err(Some(self.begin_unmap(id)));
        }
        if self.pages[id].stored.is_none() {
            match self.take_disk_frame() {
                Ok(to) => return Err(Some(self.begin_write(id, to))),
                Err(None) => id = self.last_resort(purpose, true).ok_or(None)?,
                Err(step) => return Err(step),
            }
        }
        self.leave_host(id);
        Ok(())
    }

    fn leave_host(&mut self, id: PageId) {
        let page = &mut self.pages[id];
        let Place::Host(copy) = std::mem::replace(&mut page.place, Place::Stored) else { unreachable!() };
        page.is_read_ahead = false;
        self.frames.give_back(copy.frame, None);
    }

    fn take_disk_frame(&mut self) -> Result<FrameId, Option<Step>> {
        loop {
            if let Some(frame) = self.idle_frame(Tier::Disk) {
                self.frames.take(frame);
                return Ok(frame);
            }
            if let Some(step) = self.begin_create(Tier::Disk) {
                return Err(Some(step));
            }
            let count = self.pages.count();
            let mut reclaims = |_| {
                self.spill.cursor = (self.spill.cursor + 1) % count;
                self.drop_disk_copy(PageId(self.spill.cursor))
            };
            (0..count).any(&mut reclaims).then_some(()).ok_or(None)?;
        }
    }

    /// The next step towards a reserve of empty host frames, so that saves need not wait for the disk.
    pub(super) fn write_behind(&mut self) -> Option<Step> {
        while self.has_disk()
            && !self.fits()
            && self.frames.pool(Tier::Host).available() + self.spill.writes < self.host_reserve()
            && self.spill.gave_up_at != Some(self.eviction.epoch)
            // A frame whose page is on disk too is as good as empty.
            && self.host_victim().is_none_or(|id| self.pages[id].stored.is_none())
        {
            match if self.reclaim_copy() { Ok(()) } else { self.free_host_frame(Purpose::Reserve) } {
                Ok(()) => {}
                Err(None) => self.spill.gave_up_at = Some(self.eviction.epoch),
                Err(step) => return step,
            }
        }
        None
    }

    fn begin_write(&mut self, id: PageId, to: FrameId) -> Step {
        let Place::Host(copy) = self.pages[id].place else { unreachable!() };
        self.pages[id].moving = true;
        self.spill.writes += 1;
        Step::Write { page: id, from: copy.frame, to, extents: self.extents(id) }
    }

    pub(super) fn finish_write(&mut self, id: PageId, frame: FrameId, extents: &Extents, done: bool) {
        self.spill.writes -= 1;
        if !done {
            return self.frames.give_back(frame, None);
        }
        let page = &mut self.pages[id];
        let Place::Host(copy) = page.place else { unreachable!() };
        // Bytes that died since the save are not written, and the hash must not vouch for them.
        page.stored =
            Some(Stored { frame: Some(frame), hash: copy.hash.filter(|_| *extents == page.hashed) });
        if !page.is_wanted() {
            self.leave_host(id);
        }
    }

    /// The next step towards host memory for a page that is in a disk frame alone.
    pub(super) fn read_back(&mut self, id: PageId) -> Option<Step> {
        if self.spill.reads >= DISK_DEPTH {
            return None;
        }
        match self.take_host_frame(Purpose::Arrival) {
            Ok(to) => Some(self.begin_read(id, to)),
            // A disk that has less than its budget leaves no spare frame, so VRAM has to make way.
            Err(None) if self.is_idle() && !self.can_back(0) => {
                let other = self.last_resort(Purpose::Departure, false)?;
                match self.pages[other].mapping {
                    Some(_) => Some(self.begin_unmap(other)),
                    None => self.bring_in(other),
                }
            }
            Err(step) => step,
        }
    }

    fn begin_read(&mut self, id: PageId, to: FrameId) -> Step {
        let page = &mut self.pages[id];
        let Some(Stored { frame: Some(from), hash }) = page.stored else { unreachable!() };
        (page.place, page.moving, page.is_read_ahead) = (Place::Host(Saved { frame: to, hash }), true, true);
        self.spill.reads += 1;
        Step::Read { page: id, from, to }
    }

    pub(super) fn finish_read(&mut self, id: PageId, done: bool) {
        self.spill.reads -= 1;
        self.pages[id].is_unreadable = !done;
        if !done {
            self.leave_host(id);
        } else if self.fits() {
            self.call_home(id);
        }
    }

    /// Lists the pages to read ahead, from those that a new forecast wants.
    pub(super) fn plan_reads(&mut self) {
        if !self.has_disk() {
            return;
        }
        let pages = &self.pages;
        let is_coming = |&id: &PageId| {
            pages[id].is_read_ahead || (matches!(pages[id].place, Place::Stored) && !pages[id].is_filed())
        };
        let coming = self.outlook.wanted.iter().copied().filter(is_coming);
        self.spill.coming = coming.map(|id| (id, pages[id].is_read_ahead)).collect();
        self.spill.victims.clear();
        self.pages.iter_mut().for_each(|page| page.is_read_ahead = false);
        for &(id, is_asked_for) in self.spill.coming.iter().take(self.read_ahead_window()) {
            self.pages[id].is_read_ahead = is_asked_for;
        }
    }

    /// Begins to read the first of the next few pages that are due to come from disk.
    pub(super) fn read_ahead(&mut self) -> Option<Step> {
        let mut index = 0;
        while index < self.read_ahead_window() && self.spill.reads < DISK_DEPTH {
            let (id, is_asked_for) = *self.spill.coming.get(index)?;
            let page = &self.pages[id];
            let is_on_disk = matches!(page.place, Place::Stored) && !page.is_filed() && !page.is_unreadable;
            if page.is_read_ahead {
                index += 1;
            } else if is_asked_for || !is_on_disk || page.last_use > self.outlook.reviewed_at {
                self.spill.coming.remove(index);
            } else {
                let to = match self.take_host_frame(Purpose::Reserve) {
                    Ok(to) => to,
                    Err(step) => return step,
                };
                self.spill.coming[index].1 = true;
                return Some(self.begin_read(id, to));
            }
        }
        None
    }
}
