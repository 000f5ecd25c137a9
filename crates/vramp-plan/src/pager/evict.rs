//! Making room in VRAM. A victim is unmapped once its work has finished, then checked or saved,
//! and then waits on standby until its frame is taken or it is wanted back.

use std::collections::VecDeque;

use super::page::{Page, Place, Saved};
use super::spill::Purpose;
use super::steps::QUEUE_DEPTH;
use super::{Extents, FrameId, Hash, PageId, Pager, Step, Tier};

/// A page that will be freed unread is never fetched back, so its absence counts this much more.
const DYING_BONUS: u64 = 3;

#[derive(Debug, Default)]
pub(super) struct Eviction {
    /// Changes whenever a page may have become a candidate.
    pub epoch: u64,
    /// Candidates between their due time and their last use, best last, as of `ranked_at`.
    ranked: Vec<(u64, PageId, u64)>,
    ranked_at: u64,
    /// How many pages are marked as leaving.
    pub leaving: u32,
    /// Leaving pages that need a check or a save. Entries here and in `standby` may be outdated.
    unsaved: VecDeque<PageId>,
    standby: VecDeque<PageId>,
    /// Where the search for a spare host copy goes on.
    copy_cursor: u32,
    /// The epoch in which it last found none.
    no_copy_at: u64,
    is_lazy: bool,
}

fn is_candidate(page: &Page) -> bool {
    page.is_live() && page.is_in_vram() && !(page.moving || page.leaving || page.is_wanted())
}

impl Pager {
    /// How many frames are kept in sight beyond those that are known to be needed.
    pub(super) fn reserve(&self) -> u32 {
        if self.eviction.is_lazy { 0 } else { (self.frames.pool(Tier::Vram).limit / 32).min(QUEUE_DEPTH / 2) }
    }

    /// Keeps no frames in reserve, so that pages leave only for a request.
    pub fn evict_lazily(&mut self) {
        self.eviction.is_lazy = true;
    }

    /// Whether as many victims are on their way as keep the link busy.
    pub(super) fn is_saving_enough(&self) -> bool {
        self.eviction.unsaved.len() as u32 + self.traffic.saves + self.traffic.checks >= 2 * QUEUE_DEPTH
    }

    /// Begins an eviction if fewer frames are in sight than are wanted, plus the reserve.
    pub(super) fn make_room(&mut self, frames_wanted: u32) -> Option<Step> {
        // In a job that fits, any frame that is out of sight comes back when its step ends.
        let wanted = if self.fits() { 0 } else { frames_wanted + self.reserve() + self.excess() };
        while self.frames.pool(Tier::Vram).available() + self.eviction.leaving < wanted
            && !self.is_saving_enough()
        {
            let victim = self.next_victim()?;
            // A victim that was already on standby needs no step, and the request can go on.
            if let Some(step) =
                self.evict(victim).or_else(|| self.shed_excess()).or_else(|| self.serve().ok())
            {
                return Some(step);
            }
        }
        None
    }

    /// The best victim, after a new ranking if that may find one.
    pub(super) fn next_victim(&mut self) -> Option<PageId> {
        self.best_victim().or_else(|| {
            let is_out_of_date = self.eviction.ranked_at != self.eviction.epoch;
            let is_spent = self.eviction.ranked.is_empty() || !self.can_back(1);
            (is_out_of_date && (is_spent || !self.outlook.has_forecast())).then_some(())?;
            self.rank_victims();
            self.best_victim()
        })
    }

    pub(super) fn evict(&mut self, id: PageId) -> Option<Step> {
        self.pages[id].leaving = true;
        self.eviction.leaving += 1;
        self.recount(id);
        self.note_away(id, true);
        if self.pages[id].mapping.is_some() {
            return Some(self.begin_unmap(id));
        }
        self.note_leaving(id);
        self.continue_eviction()
    }

    pub(super) fn rank_victims(&mut self) {
        let mut ranked = Vec::new();
        for id in (0..self.pages.count()).map(PageId) {
            if is_candidate(&self.pages[id]) {
                self.note_away(id, false);
                self.guess_if_unforeseen(id);
                let Page { due, is_dying, last_use, .. } = self.pages[id];
                let bonus = u64::from(is_dying) * DYING_BONUS * due.saturating_sub(self.counters.launches);
                ranked.push((due + bonus, id, last_use));
            }
        }
        ranked.sort_unstable();
        (self.eviction.ranked, self.eviction.ranked_at) = (ranked, self.eviction.epoch);
    }

    /// The candidate that is due last among those whose work has finished. With a forecast, there
    /// is none if a far better one only has to finish work that is not stalled.
    pub(super) fn best_victim(&mut self) -> Option<PageId> {
        let (now, mut least_absence, mut crowded) = (self.counters.launches, 0, None);
        let (mut index, can_back) = (self.eviction.ranked.len(), self.can_back(1));
        while index > 0 {
            index -= 1;
            let (due, id, last_use) = self.eviction.ranked[index];
            let (page, absence) = (&self.pages[id], due.saturating_sub(now));
            if absence < least_absence {
                break;
            } else if !is_candidate(page) || page.last_use != last_use {
                self.eviction.ranked.remove(index);
            } else if !can_back && !page.is_filed() {
                continue;
            } else if self.clocks.have_passed(&page.uses) {
                if !self.outlook.is_crowded(page.due) {
                    return Some(id);
                }
                (crowded, least_absence) = (crowded.or(Some(id)), least_absence.max(absence / 2));
                // The rest of its period is as crowded, so a search takes a step for each period.
                if !page.is_dying {
                    let start = self.outlook.start_of_period_with(due);
                    index = self.eviction.ranked[..index].partition_point(|&(due, ..)| due < start);
                }
            } else if self.outlook.has_forecast()
                && !page.uses.iter().any(|mark| self.clocks.is_stalled(mark))
            {
                least_absence = least_absence.max(absence - absence / 4);
            }
        }
        crowded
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
        self.recount(id);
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
            let (is_filed, is_stored) = (page.is_filed(), page.stored.is_some());
            let extents =
                if is_filed { Extents::from_elem(0..self.page_bytes(), 1) } else { self.extents(id) };
            let needs_only_check = match copy {
                Some(copy) => copy.hash.is_some(),
                None => is_filed || (is_stored && !self.deserves_host_frame(id)),
            };
            let step = if needs_only_check {
                self.traffic.checks += 1;
                Step::Check { page: id, frame, extents }
            } else {
                let to = copy.map_or_else(|| self.take_host_frame(Purpose::Departure), |copy| Ok(copy.frame));
                let to = match to {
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

    pub(super) fn finish_check(&mut self, id: PageId, hash: Option<Hash>) {
        self.traffic.checks -= 1;
        let page = &mut self.pages[id];
        let Place::Vram { frame, copy } = page.place else { unreachable!() };
        let known = copy.map_or(page.stored.and_then(|stored| stored.hash), |copy| copy.hash);
        if hash.is_some() && hash == known {
            page.place = Place::Standby { frame, copy };
            return;
        }
        page.place = Place::Vram { frame, copy: copy.map(|copy| Saved { hash: None, ..copy }) };
        let was_filed = page.is_filed();
        // There may be no room for one more page outside VRAM, which only its files had to hold.
        if was_filed && !self.can_back(1) {
            self.stay(id);
            self.traffic.arrived.push(id);
        }
        self.drop_stored(id);
    }

    pub(super) fn finish_save(&mut self, id: PageId, frame: FrameId, copy: Saved, extents: &Extents) {
        let page = &mut self.pages[id];
        (page.place, page.hashed) = (Place::Standby { frame, copy: Some(copy) }, extents.clone());
        if page.stored.is_some_and(|stored| copy.hash.is_none() || stored.hash != copy.hash) {
            self.drop_stored(id);
        }
    }

    /// Frees the frame of the page that has been on standby longest.
    pub(super) fn reclaim_standby(&mut self) -> Option<FrameId> {
        while let Some(id) = self.eviction.standby.pop_front() {
            let page = &mut self.pages[id];
            if let (Place::Standby { frame, copy }, true, false) = (page.place, page.leaving, page.moving) {
                page.place = copy.map_or(Place::Stored, Place::Host);
                self.stay(id);
                self.frames.give_back(frame, None);
                return Some(frame);
            }
        }
        None
    }

    /// Frees a host frame that holds only the copy of a page in VRAM, if there is one.
    pub(super) fn reclaim_copy(&mut self) -> bool {
        // A job that waits for the disk asks all the time, and the end of a write lets it look again.
        if self.spill.writes > 0 && self.eviction.no_copy_at == self.eviction.epoch {
            return false;
        }
        let count = self.pages.count();
        let has_reclaimed = (0..count).any(|_| {
            self.eviction.copy_cursor = (self.eviction.copy_cursor + 1) % count;
            let id = PageId(self.eviction.copy_cursor);
            let page = &mut self.pages[id];
            // A page on standby that is not leaving will give up neither of its frames by itself.
            if let (Place::Standby { frame, copy }, false, false) = (page.place, page.leaving, page.moving) {
                page.place = Place::Vram { frame, copy };
            }
            self.drop_copy(id)
        });
        self.eviction.no_copy_at = if has_reclaimed { 0 } else { self.eviction.epoch };
        has_reclaimed
    }
}
