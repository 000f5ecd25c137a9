//! Keeping buffers where they are: for good, or from a lock until its unlock.

use super::records::Buffer;
use super::{BufferId, Claim, PageId, Pager};
use crate::order::Marks;

impl Pager {
    /// Keeps the buffers of a held claim where they are until they are freed. The claim must name
    /// them whole.
    pub fn pin(&mut self, claim: &Claim) {
        claim.named().iter().for_each(|&(id, _)| self.change_pins(id, |buffer| buffer.pinned = true));
    }

    /// The same, until each is unlocked as many times as the claim names it.
    pub fn lock(&mut self, claim: &Claim) {
        claim.named().iter().for_each(|&(id, _)| self.change_pins(id, |buffer| buffer.locks += 1));
    }

    /// Takes back one lock of a buffer, which `work` may still use. Returns whether it had one.
    pub fn unlock(&mut self, id: BufferId, work: &Marks) -> bool {
        let Some(buffer) = self.buffers.get_mut(id).filter(|buffer| buffer.locks > 0) else { return false };
        buffer.uses.add_all(work);
        let range = buffer.range();
        for page in self.pages_of(range).map(PageId) {
            work.iter().for_each(|mark| self.pages[page].add_use(mark));
            self.pages[page].last_use = self.counters.launches;
        }
        self.change_pins(id, |buffer| buffer.locks -= 1);
        true
    }

    fn change_pins(&mut self, id: BufferId, change: impl FnOnce(&mut Buffer)) {
        let Some(buffer) = self.buffers.get_mut(id) else { return };
        let was_pinned = buffer.is_pinned();
        change(buffer);
        let (is_pinned, len, range) = (buffer.is_pinned(), buffer.len, buffer.range());
        if is_pinned && !was_pinned {
            self.counters.pinned.add(len);
            self.pages_of(range).for_each(|page| self.pin_page(PageId(page)));
        } else if was_pinned && !is_pinned {
            self.counters.pinned.now -= len;
            self.pages_of(range).for_each(|page| self.unpin_page(PageId(page)));
            self.eviction.epoch += 1;
        }
    }

    #[inline]
    pub(super) fn pin_page(&mut self, id: PageId) {
        self.pinned_pages += u32::from(self.pages[id].pins == 0);
        self.pages[id].pins += 1;
    }

    #[inline]
    pub(super) fn unpin_page(&mut self, id: PageId) {
        self.pages[id].pins -= 1;
        self.pinned_pages -= u32::from(self.pages[id].pins == 0);
    }
}
