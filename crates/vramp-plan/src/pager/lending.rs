//! Moving host budget between pagers that share one cap.

use super::{Pager, Tier};

impl Pager {
    /// The host frames without which the live pages would not fit.
    fn host_frames_needed(&mut self) -> u32 {
        self.vacate_latest();
        let on_disk = self.frames.pool(Tier::Disk).limit.saturating_sub(1);
        match self.homeless_pages().saturating_sub(self.frames.pool(Tier::Vram).limit) {
            0 if self.counters.disk.now == 0 => 0,
            outside => (outside + 1).saturating_sub(on_disk).max(1),
        }
    }

    /// The bytes of the host budget that the live pages can do without.
    pub fn spare_host(&mut self) -> u64 {
        let needed = self.host_frames_needed();
        u64::from(self.frames.pool(Tier::Host).budget.saturating_sub(needed)) << self.page_shift
    }

    /// Gives up the part of the host budget that is neither held nor needed, and returns its bytes.
    pub fn yield_host(&mut self) -> u64 {
        let needed = self.host_frames_needed();
        let pool = self.frames.pool_mut(Tier::Host);
        let yielded = pool.budget.saturating_sub(needed.max(pool.count));
        pool.budget -= yielded;
        pool.limit = pool.limit.min(pool.budget);
        u64::from(yielded) << self.page_shift
    }

    /// Adds the whole frames in `bytes` to the host budget, and returns their bytes. The budget must
    /// stay within the geometry's.
    pub fn gain_host(&mut self, bytes: u64) -> u64 {
        let (gained, pool) = ((bytes >> self.page_shift) as u32, self.frames.pool_mut(Tier::Host));
        pool.budget += gained;
        self.set_limits();
        u64::from(gained) << self.page_shift
    }

    /// Asks for `bytes` of host frames to go back to the driver, if need be those of mere copies.
    pub fn shed_host(&mut self, bytes: u64) {
        let wanted = self.frames_for(bytes);
        while self.frames.pool(Tier::Host).free_count < wanted && self.reclaim_copy() {}
        let pool = self.frames.pool_mut(Tier::Host);
        pool.surplus = wanted.min(pool.free_count);
    }
}
