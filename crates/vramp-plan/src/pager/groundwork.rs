//! Readying dead pages for the allocations that will come, so that the program's thread need not
//! unmap or map them itself.

use std::collections::VecDeque;

use super::page::Place;
use super::{FrameId, PageId, Pager, Step, Tier};

/// A dead page keeps its mapping to a frame that another page has taken for this many launches, in
/// case it gets the frame back.
const GRACE: u64 = 64;

#[derive(Debug, Default)]
pub(super) struct Groundwork {
    /// Dead pages whose frame was taken, each with the launch at which that happened.
    robbed: VecDeque<(PageId, u64)>,
    /// Pages that needed a frame as they came to life, likewise. They will again a round later.
    born_bare: VecDeque<(PageId, u64)>,
}

impl Pager {
    /// Notes that the dead pages which are mapped to `frame` have lost it to page `taker`.
    pub(super) fn note_taken(&mut self, frame: FrameId, taker: PageId) {
        if self.outlook.has_forecast() {
            let robbed = self.frames.get(frame).mapped_at.iter().filter(|&&id| id != taker);
            self.groundwork.robbed.extend(robbed.map(|&id| (id, self.counters.launches)));
            trim(&mut self.groundwork.robbed, self.pages.count());
        }
    }

    /// Notes that a page came to life without a frame, or would have if it had not been readied.
    pub(super) fn note_born_bare(&mut self, id: PageId) {
        if self.learning.is_on {
            self.groundwork.born_bare.push_back((id, self.counters.launches));
            trim(&mut self.groundwork.born_bare, self.pages.count());
        }
    }

    /// Unmaps a dead page whose frame has gone to another for good.
    pub(super) fn unmap_robbed(&mut self) -> Option<Step> {
        while let Some(&(id, since)) = self.groundwork.robbed.front() {
            let page = &self.pages[id];
            let is_robbed =
                page.is_stale() && page.mapping.is_some_and(|frame| !self.frames.get(frame).is_free);
            if is_robbed && !page.moving && !page.is_live() {
                let is_due = self.counters.launches - since >= GRACE && self.clocks.have_passed(&page.uses);
                return is_due.then(|| self.begin_unmap(id));
            }
            self.groundwork.robbed.pop_front();
        }
        None
    }

    /// Maps a spare frame at a dead page that is about to come to life, if the job is about to grow
    /// by more than its free frames.
    pub(super) fn map_ahead(&mut self) -> Option<Step> {
        let (round, lead) = self.outlook.round_and_lead()?;
        while let Some(&(id, when)) = self.groundwork.born_bare.front() {
            let (page, age) = (&self.pages[id], self.counters.launches - when);
            if age + lead < round {
                return None;
            }
            let has_frame = page.mapping.is_some_and(|frame| self.frames.get(frame).is_free);
            if age > round + lead || page.is_live() || page.moving || has_frame || !page.remains.is_empty() {
                self.groundwork.born_bare.pop_front();
                continue;
            }
            let growth =
                self.outlook.most_live_within(self.counters.launches, lead) - i64::from(self.live_pages);
            if growth <= i64::from(self.frames.pool(Tier::Vram).free_count)
                || !self.clocks.have_passed(&page.uses)
            {
                return None;
            }
            if page.mapping.is_some() {
                return Some(self.begin_unmap(id));
            }
            let frame = self.reclaim_standby()?;
            self.frames.take(frame);
            self.note_taken(frame, id);
            let page = &mut self.pages[id];
            (page.place, page.is_readied) = (Place::Vram { frame, copy: None }, true);
            return Some(self.begin_map(id, frame));
        }
        None
    }
}

/// Keeps a queue no longer than the number of pages.
fn trim(queue: &mut VecDeque<(PageId, u64)>, pages: u32) {
    queue.drain(..queue.len().saturating_sub(pages as usize));
}
