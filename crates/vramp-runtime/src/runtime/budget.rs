//! Changing the budget, and giving unused memory back.

use std::time::Duration;

use vramp_plan::pager::Pager;
use vramp_plan::size::Bytes;

use super::mover::Guard;
use super::{FEWEST_FRAMES, Runtime};
use crate::gds::BUDGET_PER_POOL;
use crate::sync::{Instant, sleep};
use crate::{Error, Result};

const LONGEST_GIVING_BACK: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_micros(100);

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
        self.give_back(state, keep, |pager| pager.trim(keep));
        state.prune_sources();
    }

    /// Has `ask` mark frames to go back, and sees them gone. A frame that is in the middle of a move is
    /// passed over, so this asks again until no step is under way or to be had.
    fn give_back(&self, state: &mut Guard<'_>, keep: u64, ask: impl Fn(&mut Pager)) {
        self.shared.redeem_promise(state);
        let mut start = None;
        loop {
            ask(&mut state.pager);
            self.shared.catch_up(state);
            // The first round is as long as there are frames.
            let start = *start.get_or_insert_with(Instant::now);
            let counters = state.pager.counters();
            if counters.held.now <= keep.max(counters.live.now) || start.elapsed() > LONGEST_GIVING_BACK {
                return;
            }
            ask(&mut state.pager);
            if !self.shared.step_with(state, Pager::next_step) && state.pager.is_idle() {
                return;
            }
            Guard::unlocked(state, || sleep(POLL_INTERVAL));
        }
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
            self.give_back(state, 0, |pager| _ = pager.release_excess());
        }
    }
}
