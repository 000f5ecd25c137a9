//! Buffers that a program's own allocator keeps in its cache. They stay allocated, but their bytes
//! are dead until it hands them out again.

use super::{BufferId, BufferInfo, Claim, PageId, Pager};
use crate::order::{Mark, Marks, StreamId};

const BLANK: u64 = u64::MAX;

impl Pager {
    /// The stream that a live buffer was allocated on.
    pub fn stream_of(&self, buffer: BufferInfo) -> Option<StreamId> {
        self.buffers[buffer.id.slot].born.map(|mark| mark.stream)
    }

    /// Lets a live buffer's bytes go without being saved, once all work so far has finished. Work
    /// that names it makes them count again. A pinned buffer keeps them.
    pub fn blank(&mut self, buffer: BufferInfo) {
        let state = &mut self.buffers[buffer.id.slot];
        if state.is_pinned() || state.is_filed || std::mem::replace(&mut state.filled_since, BLANK) == BLANK {
            return;
        }
        let (range, work) = (buffer.start..buffer.start + buffer.bytes, self.clocks.unfinished());
        for id in self.pages_of(range.clone()).map(PageId) {
            self.leave_remains(id, range.clone(), &work);
            // That work may reach it through a missed pointer, which must not find other bytes.
            work.iter().for_each(|mark| self.pages[id].add_use(mark));
            self.drop_copies(id);
            self.tidy(id);
        }
    }

    /// Makes a blank buffer a new one, in the same place and on the same stream. Returns whether it
    /// was blank.
    pub fn renew(&mut self, buffer: BufferInfo) -> bool {
        let (slot, born) = (buffer.id.slot, self.stream_of(buffer).map(|stream| self.clocks.now(stream)));
        let is_blank = self.buffers[slot].filled_since == BLANK;
        if is_blank {
            self.note_freed(slot);
            self.counters.live.now -= buffer.bytes;
            self.buffers[slot].start_life(self.counters.allocations, born);
            self.count_in(slot);
            self.doubt(buffer);
        }
        is_blank
    }

    /// Notes that a new buffer's stream is a guess.
    pub fn doubt(&mut self, buffer: BufferInfo) {
        self.buffers[buffer.id.slot].is_doubted = true;
    }

    /// The births that work on `stream` must wait for, if it uses buffers whose stream is a guess.
    /// Each stream has to, since the blocks in one buffer can go to several.
    #[inline]
    pub fn unseen_births(&self, claim: &Claim, stream: StreamId) -> Marks {
        let (mut births, now) = (Marks::default(), self.clocks.now(stream));
        let buffers = claim.named().iter().map(|(id, _)| &self.buffers[id.slot]);
        let is_unseen = |&born: &Mark| !self.clocks.has_passed(born) && !self.clocks.follows(now, born);
        buffers
            .filter_map(|new| new.born.filter(|_| new.is_doubted))
            .filter(is_unseen)
            .for_each(|born| births.add(born));
        births
    }

    #[inline]
    pub(super) fn note_named(&mut self, id: BufferId) {
        let buffer = &mut self.buffers[id.slot];
        if buffer.filled_since == BLANK {
            buffer.filled_since = buffer.serial;
        }
    }
}
