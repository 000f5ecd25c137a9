//! Work that does not name its buffers: when it may run, and what it may have touched.

use super::request::Goal;
use super::{BufferInfo, Claim, PageId, Pager, RequestId};

impl Pager {
    /// Whether live pages fill at most half of VRAM, and none has ever needed host memory or a file.
    /// Until this is first false, no step takes a live page's mapping away.
    #[inline]
    pub fn is_roomy(&self) -> bool {
        !self.is_near_budget() && self.counters.host.peak == 0 && !self.has_files
    }

    /// The live buffers whose pages are all resident.
    pub fn resident_buffers(&self) -> impl Iterator<Item = BufferInfo> + '_ {
        self.live_buffers().filter(|buffer| {
            self.pages_of(buffer.start..buffer.start + buffer.bytes)
                .all(|id| self.pages[PageId(id)].is_resident())
        })
    }

    /// Holds those, for as many calls of [`Pager::release`] as there are `holders`.
    pub fn hold_resident(&mut self, holders: u64) -> Claim {
        let mut claim = Claim::default();
        self.resident_buffers().for_each(|buffer| self.name(&mut claim, buffer, 0..u64::MAX));
        (0..holders).for_each(|_| self.take_holds(&claim));
        claim
    }

    /// Holds a claim like [`Pager::hold`], but is content with pages mapped from host memory.
    pub fn hold_mapped(&mut self, claim: &mut Claim) -> Option<RequestId> {
        claim.normalize();
        if claim.pages().all(|id| self.has_reached(&self.pages[id], Goal::Mapped)) {
            self.take_holds(claim);
            return None;
        }
        Some(self.enqueue(claim.clone(), Goal::Mapped))
    }

    /// Asks for every page that `claim` does not name to be unmapped, so that touching it faults.
    /// Pinned pages stay.
    pub fn unmap_all_but(&mut self, claim: &Claim) -> Option<RequestId> {
        self.vacate_latest();
        let mut is_named = vec![false; self.pages.count() as usize];
        claim.pages().for_each(|id| is_named[id.0 as usize] = true);
        let exposed = self.pages.iter().filter(|(id, page)| {
            !is_named[id.0 as usize] && !page.is_wanted() && !self.has_reached(page, Goal::Unmapped)
        });
        let exposed = Claim::of_pages(exposed.map(|(id, _)| id.0..id.0 + 1));
        (!exposed.is_empty()).then(|| self.enqueue(exposed, Goal::Unmapped))
    }
}
