//! Changing the budget, and giving unused memory back.

use vramp_plan::size::Bytes;

use super::{FEWEST_FRAMES, Runtime};
use crate::gds::BUDGET_PER_POOL;
use crate::{Error, Result};

impl Runtime {
    /// Changes the VRAM budget, to no more than it started with, and pages out what is then too much.
    pub fn set_budget(&self, bytes: u64) -> Result<()> {
        if self.shared.files.gds_bytes() > bytes / BUDGET_PER_POOL {
            self.release_gds();
        }
        let (shared, _visit) = (&*self.shared, self.shared.visit());
        let (state, budget) = (&mut shared.lock(), Bytes(bytes));
        let least = FEWEST_FRAMES * state.pager.page_bytes();
        if bytes < least {
            return Err(Error::BudgetTooSmall { budget, least: Bytes(least) });
        } else if bytes > shared.config.vram {
            return Err(Error::BudgetTooLarge { budget, most: Bytes(shared.config.vram) });
        } else if !state.pager.set_budget(bytes) {
            return Err(Error::BudgetInUse { budget });
        }
        state.budget = bytes;
        state.failure = None;
        shared.shed(state, true);
        Ok(())
    }

    /// Gives unused frames back, until it holds no more than `keep` bytes of VRAM or none is unused. The
    /// idle buffers of GPUDirect Storage go first, which may wait for the device.
    pub fn trim(&self, keep: u64) {
        if self.stats().held_bytes + self.shared.files.gds_bytes() >= keep {
            self.release_gds();
        }
        let _visit = self.shared.visit();
        let state = &mut self.shared.lock();
        self.shared.redeem_promise(state);
        state.pager.trim(keep);
        self.shared.catch_up(state);
        state.prune_sources();
    }

    fn release_gds(&self) {
        if let released @ 1.. = self.shared.files.release_gds() {
            self.refund(released);
        }
    }

    /// From now on keeps `bytes` of VRAM however long they are unused, and gives the rest back when idle.
    pub fn set_release_threshold(&self, bytes: u64) {
        self.shared.lock().pager.set_release_threshold(bytes);
    }

    /// Gives back the unused VRAM above the release threshold, if there is one.
    pub fn release_excess(&self) {
        let state = &mut self.shared.lock();
        if state.pager.release_excess() {
            self.shared.redeem_promise(state);
            self.shared.catch_up(state);
        }
    }
}
