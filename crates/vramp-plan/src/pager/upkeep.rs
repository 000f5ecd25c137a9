//! Work for quiet times: giving spare frames back, and bringing pages home once the job fits again.

use super::page::Page;
use super::{PageId, Pager, Step, Tier};
use crate::predict::Forecast;

/// A job that is still allocating gives VRAM back only at one settling in this many. Its next larger
/// step would need the frames again, and releasing them holds up its launches.
const ROUNDS_WHILE_BUSY: u64 = 12;

#[derive(Debug, Default)]
pub(super) struct Upkeep {
    /// Pages to make resident.
    homecoming: Vec<PageId>,
    /// The bytes that had moved when the pager last settled.
    moved: u64,
    /// The allocations that had been made then, and how often it has settled.
    allocations: u64,
    rounds: u64,
    /// How many VRAM frames to keep when they are unused, if the user has said.
    threshold: Option<u32>,
}

impl Pager {
    /// Call this every few seconds. Frames that were free since the last call go back to the
    /// driver, and if the job fits and no page has moved since then, all of it returns to VRAM.
    pub fn settle(&mut self) {
        self.vacate_latest();
        let allocations = self.counters.allocations;
        let is_busy = std::mem::replace(&mut self.upkeep.allocations, allocations) != allocations;
        self.upkeep.rounds += 1;
        let keeps_vram = is_busy && !self.upkeep.rounds.is_multiple_of(ROUNDS_WHILE_BUSY);
        for tier in [Tier::Vram, Tier::Host, Tier::Disk].into_iter().skip(keeps_vram.into()) {
            let pool = self.frames.pool_mut(tier);
            (pool.surplus, pool.fewest_free) = (pool.fewest_free, pool.free_count);
        }
        self.release_excess();
        // Only another try can tell whether the system would pin or store more by now.
        [Tier::Host, Tier::Disk].into_iter().for_each(|tier| self.frames.pool_mut(tier).ceiling = u32::MAX);
        self.set_limits();
        let moved = self.counters.bytes_in + self.counters.bytes_out;
        if std::mem::replace(&mut self.upkeep.moved, moved) == moved && self.fits() {
            self.outlook.has_overflowed = false;
            self.review(&Forecast::default(), self.counters.launches, self.live_pages);
            // A file-backed page waits for its first use.
            let is_unused = |page: &Page| page.is_filed() && page.stored.is_some_and(|it| it.hash.is_none());
            let away = self
                .pages
                .iter()
                .filter(|(_, page)| page.is_live() && !page.is_resident() && !is_unused(page));
            self.upkeep.homecoming = away.map(|(id, _)| id).collect();
            if self.upkeep.homecoming.is_empty() {
                (0..self.pages.count()).for_each(|id| self.drop_copies(PageId(id)));
            } else {
                self.frames.pool_mut(Tier::Vram).surplus = 0;
            }
        }
    }

    /// Asks for free frames to go back to the driver, until VRAM holds no more than `keep` bytes.
    pub fn trim(&mut self, keep: u64) {
        self.vacate_latest();
        self.keep_only(Tier::Vram, self.frames_for(keep));
        [Tier::Host, Tier::Disk].into_iter().for_each(|tier| self.keep_only(tier, 0));
    }

    /// From now on, keeps `bytes` of VRAM however long they are unused, and no more than that.
    pub fn set_release_threshold(&mut self, bytes: u64) {
        self.upkeep.threshold = Some(self.frames_for(bytes));
        self.frames.pool_mut(Tier::Vram).surplus = 0;
    }

    /// Asks for the free frames above the release threshold to go back, and returns whether there are any.
    pub fn release_excess(&mut self) -> bool {
        let Some(threshold) = self.upkeep.threshold else { return false };
        self.vacate_latest();
        self.keep_only(Tier::Vram, threshold);
        self.frames.pool(Tier::Vram).surplus > 0
    }

    fn keep_only(&mut self, tier: Tier, frames: u32) {
        let pool = self.frames.pool_mut(tier);
        pool.surplus = (pool.count - pool.destroying).saturating_sub(frames).min(pool.free_count);
    }

    /// Has a page go on to VRAM in a job that fits.
    pub(super) fn call_home(&mut self, id: PageId) {
        self.upkeep.homecoming.push(id);
    }

    pub(super) fn upkeep_step(&mut self) -> Option<Step> {
        if !self.requests.is_empty() {
            return None;
        }
        self.bring_home()
            .or_else(|| [Tier::Vram, Tier::Host, Tier::Disk].into_iter().find_map(|it| self.shed(it)))
    }

    fn bring_home(&mut self) -> Option<Step> {
        if !self.fits() {
            self.upkeep.homecoming.clear();
        }
        while let Some(&id) = self.upkeep.homecoming.last() {
            let page = &self.pages[id];
            if page.is_live() && !page.moving {
                if page.mapping.is_none() {
                    return self.bring_in(id);
                }
                if page.is_mapped_from_host() && !page.is_wanted() && self.clocks.have_passed(&page.uses) {
                    return Some(self.begin_unmap(id));
                }
            }
            self.upkeep.homecoming.pop();
        }
        None
    }

    /// The next step towards destroying a surplus frame.
    fn shed(&mut self, tier: Tier) -> Option<Step> {
        let pool = self.frames.pool(tier);
        if pool.surplus == 0
            || (tier == Tier::Disk && pool.count - pool.destroying <= self.disk_frames_needed())
        {
            return None;
        }
        let step = self.destroy_free_frame(tier);
        // The last frames may only be waiting for another thread's step.
        if step.is_none() && self.is_idle() {
            self.frames.pool_mut(tier).surplus = 0;
        }
        step
    }

    /// The next step towards destroying a frame that is free and idle: its stale mappings go first.
    pub(super) fn destroy_free_frame(&mut self, tier: Tier) -> Option<Step> {
        let is_quiet = |&id: &PageId| !self.pages[id].moving && self.clocks.have_passed(&self.pages[id].uses);
        let frame = self.frames.free(tier).find(|&frame| {
            self.is_free_after(frame, None) && self.frames.get(frame).mapped_at.iter().all(is_quiet)
        })?;
        if let Some(&page) = self.frames.get(frame).mapped_at.last() {
            return Some(self.begin_unmap(page));
        }
        self.frames.take(frame);
        let pool = self.frames.pool_mut(tier);
        (pool.surplus, pool.destroying) = (pool.surplus.saturating_sub(1), pool.destroying + 1);
        Some(Step::Destroy(frame))
    }
}
