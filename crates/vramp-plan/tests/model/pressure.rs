//! Others that want the card's memory: charges, margins and a card that has less than the budget.

use vramp_plan::pager::Tier;

use crate::world::World;

impl World {
    /// Changes one of the things that VRAM's limit depends on.
    pub fn squeeze(&mut self) {
        self.audit.forgive_absence();
        let budget = self.budget(Tier::Vram) * self.setup.geometry.page_bytes;
        let bytes = if self.rng.u8(..3) == 0 { 0 } else { self.rng.u64(..2 * budget) };
        match self.rng.u8(..3) {
            0 => {
                self.pager.set_charge(bytes);
                let least = if self.pager.is_withheld(Tier::Vram) { 0 } else { budget / 2 };
                assert!(self.pager.limit(Tier::Vram) >= least, "a charge took more than half");
            }
            1 => self.pager.set_margin(bytes / 2),
            _ => self.pager.set_free(bytes / 2),
        }
        if self.limit(Tier::Vram) == 0 {
            self.note("a limit of nothing");
        }
        if self.rng.u8(..4) == 0 {
            self.expect_shedding();
        }
    }

    /// With no work left, only pins or a full host tier keep the pager above its limit.
    fn expect_shedding(&mut self) {
        self.finish_requests();
        self.run_all_work();
        let saved = self.pager.counters().bytes_out;
        if self.rng.bool() {
            self.run_all_steps();
        } else {
            self.run_steps(World::begin_shedding_step);
        }
        let pinned = self.pages_of(self.pinned_ranges()).len() as u64;
        let (held, limit) = (self.memory.frame_count(Tier::Vram), self.limit(Tier::Vram));
        let is_host_full = self.memory.frame_count(Tier::Host) >= self.limit(Tier::Host)
            || self.live_pages() > self.capacity();
        assert!(held <= limit.max(pinned) || is_host_full, "{held} frames are held under a limit of {limit}");
        if self.pager.counters().bytes_out > saved {
            self.note("an eviction for a lower limit");
        }
    }

    /// Gives the pager its whole budget back.
    pub fn relieve(&mut self) {
        self.pager.set_charge(0);
        self.pager.set_margin(0);
    }
}
