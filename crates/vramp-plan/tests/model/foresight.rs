//! Tells from the outside when the pager moves pages ahead of need.

use rustc_hash::FxHashSet;
use vramp_plan::pager::{PageId, Step, Tier};

use crate::streams::Access;
use crate::world::World;

/// From this many frames on, any policy evicts ahead to keep some in reserve.
const FRAMES_WITH_RESERVE: u32 = 32;

#[derive(Default)]
pub struct Foresight {
    /// Pages whose latest eviction no request called for.
    written_ahead: FxHashSet<PageId>,
    /// Pages whose latest step is a check or a save.
    saved: FxHashSet<PageId>,
}

impl World {
    pub fn watch_step(&mut self, step: &Step) {
        let is_early = !self.pager.fits()
            && !self.pager.is_over_limit()
            && self.threads.iter().all(|thread| thread.request().is_none());
        match *step {
            Step::Unmap { page } => {
                let is_known = |&buffer: &usize| self.buffers[buffer].is_known;
                let known = self.live.iter().filter(|buffer| is_known(buffer));
                let is_victim = self.memory.tier_at(page) == Some(Tier::Vram)
                    && self.pages_of(known.map(|&buffer| &self.buffers[buffer].range)).contains(&page);
                self.foresight.written_ahead.remove(&page);
                if is_early && is_victim && self.setup.geometry.vram_frames < FRAMES_WITH_RESERVE {
                    self.foresight.written_ahead.insert(page);
                    self.note("a write-ahead");
                }
            }
            Step::Check { page, .. } | Step::Save { page, .. } => _ = self.foresight.saved.insert(page),
            Step::Load { page, .. } => {
                self.foresight.saved.remove(&page);
                if is_early {
                    self.note("a prefetch");
                }
            }
            Step::Map { page, frame } => {
                let was_saved = self.foresight.saved.remove(&page);
                if was_saved && frame.tier == Tier::Vram {
                    self.note("a return from standby");
                }
            }
            Step::Read { .. } if is_early => self.note("a read ahead"),
            _ => {}
        }
    }

    /// The pages that are being written out ahead of need.
    fn saving_ahead(&self) -> impl Iterator<Item = PageId> {
        self.steps.iter().filter_map(|(step, _)| match *step {
            Step::Save { page, .. } => self.foresight.written_ahead.get(&page).copied(),
            _ => None,
        })
    }

    /// A buffer that is being written out ahead of need.
    pub fn buffer_saving_ahead(&self) -> Option<usize> {
        let page = self.saving_ahead().next()?;
        self.live.iter().copied().find(|&buffer| {
            self.buffers[buffer].is_known
                && self.memory.pages_of(&self.buffers[buffer].range).any(|it| it == page)
        })
    }

    pub fn watch_claim(&mut self, accesses: &[Access]) {
        let writes = accesses.iter().filter(|access| access.writes && access.named);
        let written = self.pages_of(writes.map(|access| &access.range));
        if self.saving_ahead().any(|page| written.contains(&page)) {
            self.note("a write during write-ahead");
        }
    }
}
