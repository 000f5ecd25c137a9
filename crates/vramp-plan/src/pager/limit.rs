//! How much VRAM the pager may hold when memory that it does not page counts against its budget, or
//! the card is shared, and how it gets down to that.

use super::{Pager, Step, Tier};

/// What keeps VRAM's limit below its budget, in frames.
#[derive(Debug, Default)]
pub(super) struct Burden {
    charge: u32,
    margin: u32,
}

impl Pager {
    pub(super) fn frames_for(&self, bytes: u64) -> u32 {
        u32::try_from(bytes.div_ceil(self.page_bytes())).unwrap_or(u32::MAX)
    }

    /// Counts `bytes` in all, which it does not page, against VRAM's budget. It keeps at least half.
    pub fn set_charge(&mut self, bytes: u64) {
        self.burden.charge = self.frames_for(bytes);
        self.set_limits();
    }

    /// Changes VRAM's budget, which must stay within the geometry's, unless the live pages would no
    /// longer fit in all tiers. Returns whether it did.
    pub fn set_budget(&mut self, bytes: u64) -> bool {
        self.vacate_latest();
        let frames = (bytes >> self.page_shift) as u32;
        let is_enough = frames >= self.vram_frames_needed().max(self.pinned_pages);
        if is_enough || frames >= self.frames.pool(Tier::Vram).budget {
            self.frames.pool_mut(Tier::Vram).budget = frames;
            self.set_limits();
        }
        self.frames.pool(Tier::Vram).budget == frames
    }

    fn uncharged(&self) -> u32 {
        let budget = self.frames.pool(Tier::Vram).budget;
        budget - self.burden.charge.min(budget / 2)
    }

    fn vram_frames_needed(&self) -> u32 {
        self.homeless_pages().saturating_sub(self.backing().saturating_sub(1))
    }

    /// Leaves `bytes` of the card free, once it is known how much the card has.
    pub fn set_margin(&mut self, bytes: u64) {
        self.burden.margin = self.frames_for(bytes);
        self.set_limits();
    }

    /// Notes that the card has `bytes` free beside the frames that exist.
    pub fn set_free(&mut self, bytes: u64) {
        let frames = (self.counters.held.now.saturating_add(bytes) >> self.page_shift).min(u32::MAX.into());
        self.frames.pool_mut(Tier::Vram).ceiling = frames as u32;
        self.set_limits();
    }

    /// Whether the driver has less for `tier` than its budget allows.
    pub fn is_withheld(&self, tier: Tier) -> bool {
        let pool = self.frames.pool(tier);
        match tier {
            Tier::Vram => pool.ceiling.saturating_sub(self.burden.margin) < self.uncharged(),
            Tier::Host | Tier::Disk => pool.ceiling < pool.budget,
        }
    }

    /// Whether it holds more VRAM than its limit, or is giving some back.
    pub fn is_over_limit(&self) -> bool {
        self.counters.held.now > self.limit(Tier::Vram)
    }

    /// Works the limits out. No charge or margin takes a frame that live pages cannot do without.
    pub(super) fn set_limits(&mut self) {
        self.vacate_latest();
        for tier in [Tier::Host, Tier::Disk] {
            let pool = self.frames.pool_mut(tier);
            pool.limit = pool.budget.min(pool.ceiling);
        }
        let (needed, uncharged) = (self.vram_frames_needed(), self.uncharged());
        let vram = self.frames.pool_mut(Tier::Vram);
        let wanted = uncharged.min(vram.ceiling.saturating_sub(self.burden.margin));
        let limit = wanted.max(needed).min(vram.ceiling).min(vram.budget);
        if limit < std::mem::replace(&mut vram.limit, limit) {
            self.note_growth();
        }
    }

    /// The frames beyond the limit that are not on their way back to the driver yet.
    pub(super) fn excess(&self) -> u32 {
        let pool = self.frames.pool(Tier::Vram);
        (pool.count - pool.creating - pool.destroying).saturating_sub(pool.limit)
    }

    /// The next step towards destroying a frame beyond the limit that is free or on standby.
    pub(super) fn shed_excess(&mut self) -> Option<Step> {
        // Frees may have made room for a charge that had to wait.
        self.set_limits();
        while self.excess() > 0 {
            if let Some(step) = self.destroy_free_frame(Tier::Vram) {
                return Some(step);
            }
            self.reclaim_standby()?;
        }
        None
    }

    /// Begins an eviction, unless enough are under way to get down to the limit.
    pub(super) fn evict_excess(&mut self) -> Option<Step> {
        while !self.fits()
            && self.frames.pool(Tier::Vram).free_count + self.eviction.leaving < self.excess()
            && !self.is_saving_enough()
        {
            let victim = self.next_victim()?;
            if let Some(step) = self.evict(victim).or_else(|| self.shed_excess()) {
                return Some(step);
            }
        }
        None
    }
}
