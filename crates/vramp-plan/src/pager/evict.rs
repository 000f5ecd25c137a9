//! Making room in VRAM. A victim is unmapped once its work has finished, then checked or saved,
//! and then waits on standby until its frame is taken or it is wanted back.

use std::collections::VecDeque;

use super::page::{Page, Place, Saved};
use super::steps::QUEUE_DEPTH;
use super::{FrameId, PageId, Pager, Step, Tier};
use crate::policy::Candidate;

#[derive(Debug, Default)]
pub(super) struct Eviction {
    /// Changes whenever a page may have become a candidate.
    pub epoch: u64,
    /// Candidates with their last use, best last, as of `ranked_at`.
    ranked: Vec<(PageId, u64)>,
    ranked_at: u64,
    /// How many pages are marked as leaving.
    leaving: u32,
    /// Leaving pages that need a check or a save. Entries here and in `standby` may be outdated.
    unsaved: VecDeque<PageId>,
    standby: VecDeque<PageId>,
    /// Where the search for a spare host copy goes on.
    copy_cursor: u32,
}

fn is_candidate(page: &Page) -> bool {
    matches!(page.place, Place::Vram { .. } | Place::Standby { .. })
        && !(page.moving || page.leaving || page.is_wanted())
}

impl Pager {
    /// Begins an eviction if fewer frames are in sight than are wanted, plus a few in reserve.
    pub(super) fn make_room(&mut self, frames_wanted: u32) -> Option<Step> {
        if self.fits() {
            // Any frame that is out of sight comes back when its step ends.
            return None;
        }
        let wanted = frames_wanted + (self.frames.pool(Tier::Vram).limit / 32).min(QUEUE_DEPTH);
        while self.frames.pool(Tier::Vram).available() + self.eviction.leaving < wanted {
            let backlog = self.eviction.unsaved.len() as u32 + self.traffic.saves + self.traffic.checks;
            if backlog >= 2 * QUEUE_DEPTH {
                return None;
            }
            let id = self.pick_victim()?;
            self.pages[id].leaving = true;
            self.eviction.leaving += 1;
            if self.pages[id].mapping.is_some() {
                return Some(self.begin_unmap(id));
            }
            self.note_leaving(id);
            // A victim that was already on standby needs no step, and the request can go on.
            if let Some(step) = self.continue_eviction().or_else(|| self.serve().ok()) {
                return Some(step);
            }
        }
        None
    }

    /// The best candidate whose work has finished.
    fn pick_victim(&mut self) -> Option<PageId> {
        self.pop_victim().or_else(|| {
            (self.eviction.ranked_at != self.eviction.epoch).then_some(())?;
            let candidates = self.pages.iter().filter(|(_, page)| is_candidate(page));
            let mut ranked: Vec<_> = candidates.map(|(id, page)| (id, page.last_use)).collect();
            ranked.sort_by_cached_key(|&(_, last_use)| self.policy.rank(&Candidate { last_use }));
            (self.eviction.ranked, self.eviction.ranked_at) = (ranked, self.eviction.epoch);
            self.pop_victim()
        })
    }

    fn pop_victim(&mut self) -> Option<PageId> {
        for index in (0..self.eviction.ranked.len()).rev() {
            let (id, last_use) = self.eviction.ranked[index];
            let page = &self.pages[id];
            let still_holds = is_candidate(page) && page.last_use == last_use;
            if still_holds && !self.clocks.have_passed(&page.uses) {
                continue;
            }
            self.eviction.ranked.remove(index);
            if still_holds {
                return Some(id);
            }
        }
        None
    }

    /// Queues a leaving page, whose last step just ended, for what comes next.
    pub(super) fn note_leaving(&mut self, id: PageId) {
        let page = &self.pages[id];
        match page.place {
            _ if !page.leaving => {}
            _ if page.mapping.is_some() => self.stay(id),
            Place::Standby { .. } => self.eviction.standby.push_back(id),
            _ => self.eviction.unsaved.push_back(id),
        }
    }

    /// Calls off a page's eviction.
    #[inline]
    pub(super) fn stay(&mut self, id: PageId) {
        self.eviction.leaving -= u32::from(std::mem::take(&mut self.pages[id].leaving));
    }

    /// The check or the save for the victim that has waited longest for one.
    pub(super) fn continue_eviction(&mut self) -> Option<Step> {
        while let Some(&id) = self.eviction.unsaved.front() {
            let page = &self.pages[id];
            let is_due = page.leaving && !page.moving && page.mapping.is_none();
            let (Place::Vram { frame, copy }, true) = (page.place, is_due) else {
                self.eviction.unsaved.pop_front();
                continue;
            };
            let extents = self.extents(id);
            let step = if let Some(Saved { hash: Some(_), .. }) = copy {
                self.traffic.checks += 1;
                Step::Check { page: id, frame, extents }
            } else {
                let to = match copy.map_or_else(|| self.take_host_frame(), |copy| Ok(copy.frame)) {
                    Ok(to) => to,
                    Err(step) => return step,
                };
                self.pages[id].place = Place::Vram { frame, copy: Some(Saved { frame: to, hash: None }) };
                self.traffic.saves += 1;
                Step::Save { page: id, from: frame, to, extents }
            };
            self.pages[id].moving = true;
            self.eviction.unsaved.pop_front();
            return Some(step);
        }
        None
    }

    /// Frees the frame of the page that has been on standby longest.
    pub(super) fn reclaim_standby(&mut self) -> Option<FrameId> {
        while let Some(id) = self.eviction.standby.pop_front() {
            let page = &mut self.pages[id];
            if let (Place::Standby { frame, copy }, true, false) = (page.place, page.leaving, page.moving) {
                page.place = Place::Host(copy);
                self.stay(id);
                self.frames.give_back(frame, None);
                return Some(frame);
            }
        }
        None
    }

    /// Frees a host frame that holds only the copy of a page in VRAM, if there is one.
    pub(super) fn reclaim_copy(&mut self) -> bool {
        let count = self.pages.count();
        (0..count).any(|_| {
            self.eviction.copy_cursor = (self.eviction.copy_cursor + 1) % count;
            let id = PageId(self.eviction.copy_cursor);
            let page = &mut self.pages[id];
            // A page on standby that is not leaving will give up neither of its frames by itself.
            if let (Place::Standby { frame, copy }, false, false) = (page.place, page.leaving, page.moving) {
                page.place = Place::Vram { frame, copy: Some(copy) };
            }
            self.drop_copy(id)
        })
    }
}
