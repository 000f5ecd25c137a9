//! Sharing the card: with memory that the driver holds for the program, with the driver's own
//! needs, and with other processes.

use vramp_plan::pager::{Gauge, Pager, Tier};
use vramp_plan::size::Bytes;

use super::mover::{Guard, WAITING_INTERVAL, pause};
use super::{Runtime, Shared, State};
use crate::error::DiskShortage;
use crate::gds::Budget;
use crate::sync::Instant;
use crate::{Error, Shortage};

/// The most that stays free for the driver once the card has been full. A small share leaves less.
const LARGEST_MARGIN: u64 = 256 << 20;
const HELD_PER_MARGIN: u64 = 8;
/// A call that does not say how much it needs is first given this share of the budget.
const BUDGET_PER_FIRST_LOAN: u64 = 32;

/// What others have of the card, and what is left free for them.
#[derive(Default)]
pub(super) struct Card {
    pub unpaged: Gauge,
    pub managed: Gauge,
    /// The least that the card has had for the pager, if that was ever less than it wanted.
    pub lowest_limit: Option<u64>,
    margin: u64,
    /// More of a margin, for driver calls that are about to be repeated.
    lent: u64,
}

impl State {
    /// Leaves the driver some room from now on, since the card has turned out to be full.
    pub(super) fn note_full_card(&mut self) {
        let share = (self.pager.counters().held.now / HELD_PER_MARGIN).min(LARGEST_MARGIN);
        self.card.margin = self.card.margin.max(share - share % self.pager.page_bytes());
        self.pager.set_margin(self.card.margin + self.card.lent);
        if self.card.lent == 0 && self.pager.is_withheld(Tier::Vram) {
            let limit = self.pager.limit(Tier::Vram);
            self.card.lowest_limit = Some(self.card.lowest_limit.map_or(limit, |lowest| lowest.min(limit)));
        }
    }

    pub(super) fn refund(&mut self, bytes: u64) {
        self.card.unpaged.now = self.card.unpaged.now.saturating_sub(bytes);
        self.pager.set_charge(self.card.unpaged.now);
    }

    pub(super) fn out_of_memory(&mut self, asked: u64) -> Error {
        let disk = match self.spill_file.clone() {
            None => DiskShortage::Unused,
            Some(_) if self.pager.room() > asked.saturating_add(self.pager.page_bytes()) => {
                DiskShortage::OutOfReach
            }
            Some(file) => match self.full_disk.clone().filter(|_| self.pager.is_withheld(Tier::Disk)) {
                Some(error) => DiskShortage::Full(error),
                None => DiskShortage::AtCap { file, cap: Bytes(self.pager.limit(Tier::Disk)) },
            },
        };
        let [vram, host] = [Tier::Vram, Tier::Host].map(|tier| Bytes(self.pager.limit(tier)));
        let shortage = Shortage {
            vram,
            unpaged: Bytes(self.card.unpaged.now),
            is_card_full: self.pager.is_withheld(Tier::Vram),
            host,
            is_pinning_refused: self.pager.is_withheld(Tier::Host),
            disk,
        };
        Error::OutOfMemory { asked: Bytes(asked), live: Bytes(self.pager.counters().live.now), shortage }
    }
}

impl Shared {
    /// If the card had too little, asks what it has now. Returns whether the limit rose.
    pub(super) fn regain(&self, state: &mut State) -> bool {
        let before = state.pager.limit(Tier::Vram);
        if let Some(Ok(free)) = state.pager.is_withheld(Tier::Vram).then(|| self.device.free_memory()) {
            // Only a refusal lowers the limit, so that a greedy neighbour cannot wear it down.
            if state.pager.counters().held.now + free >= before + state.card.margin {
                state.pager.set_free(free);
            }
        }
        state.pager.limit(Tier::Vram) > before
    }

    /// Gets down to the limit, as far as that goes without the program's running work, or with it if
    /// `is_patient`. Returns whether any frame went back to the driver.
    pub(super) fn shed(&self, state: &mut Guard<'_>, is_patient: bool) -> bool {
        self.wake_unless_roomy(state);
        self.redeem_promise(state);
        let mut held = state.pager.counters().held.now;
        let (before, mut last_progress) = (held, Instant::now());
        while state.pager.is_over_limit()
            && !state.is_broken
            && last_progress.elapsed() < self.config.patience
        {
            let busy = self.poll(state) | self.step_with(state, Pager::next_shedding_step);
            if state.pager.counters().held.now < held {
                (held, last_progress) = (state.pager.counters().held.now, Instant::now());
            }
            let is_worth_waiting = !state.pager.is_idle() || (is_patient && !state.pager.is_stuck());
            if state.failure.is_some() || !(busy || is_worth_waiting) {
                break;
            } else if !busy {
                pause(state, last_progress.elapsed(), WAITING_INTERVAL);
            }
        }
        self.wake_mover.notify_one();
        held < before
    }

    /// Leaves `bytes` of the card free beside the margin while `call` runs, and tells it whether any
    /// frame went back for that. It runs with the lock.
    fn lend<T>(&self, state: &mut Guard<'_>, bytes: u64, call: impl FnOnce(&mut Guard<'_>, bool) -> T) -> T {
        let measure = |state: &mut State| {
            self.device.free_memory().into_iter().for_each(|free| state.pager.set_free(free));
            state.note_full_card();
        };
        state.card.lent += bytes;
        measure(state);
        state.failure = None;
        let has_shed = self.shed(state, true);
        let value = call(state, has_shed);
        state.card.lent -= bytes;
        measure(state);
        value
    }

    /// Gives a frame or more back after the driver had no memory for a mapping. Returns whether it could.
    pub(super) fn give_way(&self, state: &mut Guard<'_>) -> bool {
        let bytes = self.device.free_memory().unwrap_or(0) + state.pager.page_bytes();
        // The margin stays, or the next frame would take the same memory again.
        state.card.margin = state.card.margin.max(bytes.min(LARGEST_MARGIN));
        self.lend(state, bytes.saturating_sub(state.card.margin), |_, has_shed| has_shed)
    }
}

impl Runtime {
    /// Counts `bytes` of VRAM that the driver holds for the program against the budget, and gives up
    /// what frames it can at once. The pager keeps at least half of the budget. Returns the total.
    pub fn charge(&self, bytes: u64) -> u64 {
        let _visit = self.shared.visit();
        let state = &mut self.shared.lock();
        state.card.unpaged.add(bytes);
        let total = state.card.unpaged.now;
        state.pager.set_charge(total);
        self.shared.wake_unless_roomy(state);
        if state.pager.is_over_limit() {
            self.shared.shed(state, false);
        }
        total
    }

    /// Takes back `bytes` of earlier charges.
    pub fn refund(&self, bytes: u64) {
        let state = &mut *self.shared.lock();
        state.refund(bytes);
        self.shared.regain(state);
    }

    /// Changes the count of managed memory, which the driver pages itself.
    pub fn count_managed(&self, added: u64, removed: u64) {
        let managed = &mut self.shared.lock().card.managed;
        managed.now = managed.now.saturating_sub(removed);
        managed.add(added);
    }

    /// Gives more and more frames back, and calls `retry` each time until it returns true: a driver
    /// call has run out of memory, and `needed` is its size if that is known, or else 0.
    pub fn make_room(&self, needed: u64, mut retry: impl FnMut() -> bool) {
        let shared = &*self.shared;
        let Ok(free) = shared.device.free_memory() else { return };
        let state = &mut shared.lock();
        let most = state.pager.counters().held.now + free;
        let mut more = (shared.config.vram / BUDGET_PER_FIRST_LOAN).max(state.pager.page_bytes());
        // Programs probe with sizes that cannot fit, and should lose no page to that.
        let mut is_over = needed > most;
        while !is_over {
            let bytes = needed.max(free) + more;
            is_over = shared.lend(state, bytes, |state, has_shed| {
                Guard::unlocked(state, &mut retry) || !has_shed || bytes >= most
            });
            more *= 2;
        }
    }
}

impl Budget for Runtime {
    fn bytes(&self) -> u64 {
        self.stats().budget_bytes
    }

    fn try_charge(&self, bytes: u64) -> bool {
        self.charge(bytes);
        let (budget, state) = (self.bytes(), &mut *self.shared.lock());
        let most_held = state.pager.limit(Tier::Vram).max(state.pager.counters().held.now);
        let fits = most_held + state.card.unpaged.now <= budget;
        if !fits {
            state.refund(bytes);
        }
        fits
    }

    fn refund(&self, bytes: u64) {
        Runtime::refund(self, bytes);
    }
}
