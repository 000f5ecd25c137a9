//! Work that does not name its buffers: when it may run, and what it may have touched.

use super::{Claim, PageId, Pager};

impl Pager {
    /// Whether live pages fill at most half of VRAM, and none has ever needed host memory. Until
    /// this is first false, no step takes a live page's mapping away.
    #[inline]
    pub fn is_roomy(&self) -> bool {
        !self.is_near_budget() && self.counters.host.peak == 0
    }

    /// Holds every resident buffer, for as many calls of [`Pager::release`] as there are `holders`.
    pub fn hold_resident(&mut self, holders: u64) -> Claim {
        let mut claim = Claim::default();
        for buffer in self.live_buffers() {
            let range = buffer.start..buffer.start + buffer.bytes;
            if self.pages_of(range.clone()).all(|id| self.pages[PageId(id)].is_resident()) {
                self.name(&mut claim, buffer, range);
            }
        }
        (0..holders).for_each(|_| self.take_holds(&claim));
        claim
    }
}
