//! Serves an allocator that keeps a cache of its own, and tells which of its buffers are idle.

use vramp_device::{Addr, Stream};
use vramp_plan::order::StreamId;
use vramp_plan::pager::{BufferInfo, Claim};

use super::mover::Guard;
use super::{Queue, Runtime, Shared};
use crate::{Error, Mode, Result};

impl Shared {
    /// Makes `queue` wait for what the places of a claim's new buffers held before. Such an allocator
    /// does not say which stream it allocates for, and the caller's guess may be wrong.
    #[inline]
    pub(super) fn follow_births(
        &self,
        state: &Guard<'_>,
        claim: &Claim,
        queue: Queue,
        id: StreamId,
    ) -> Result<()> {
        for born in state.pager.unseen_births(claim, id).iter() {
            let stream = Stream { context: state.queues.info(id).context, ..queue.stream };
            state.queues.timeline(born.stream).lock().hold_back(stream, born.ticket, &*self.device)?;
        }
        Ok(())
    }

    fn buffer_at(&self, state: &Guard<'_>, address: Addr) -> Option<BufferInfo> {
        let offset = self.memory.offset(address);
        state.pager.find(offset).filter(|buffer| buffer.start == offset)
    }
}

impl Runtime {
    /// Lets work on the new buffer at `address` come from any queue.
    pub fn doubt(&self, address: Addr) {
        let state = &mut self.shared.lock();
        self.shared.buffer_at(state, address).into_iter().for_each(|buffer| state.pager.doubt(buffer));
    }

    /// Frees a buffer after the work now on the queue that it was allocated on, and all that named it.
    ///
    /// # Safety
    /// No later work may use the buffer.
    pub unsafe fn free_on_own_queue(&self, address: Addr) -> Result<()> {
        let _visit = self.shared.visit();
        let state = &mut self.shared.lock();
        let buffer = self.shared.buffer_at(state, address).ok_or(Error::NotABuffer { address })?;
        let stream = state.pager.stream_of(buffer);
        self.free_on(state, address, stream)
    }

    /// Stops paging the bytes of the buffer at `address`, until work names it or it is renewed.
    pub fn blank(&self, address: Addr) {
        let state = &mut self.shared.lock();
        if let Some(buffer) =
            self.shared.buffer_at(state, address).filter(|_| self.config().mode != Mode::Safe)
        {
            state.pager.blank(buffer);
        }
    }

    /// Makes the buffer at `address` a new one, if it is blank.
    pub fn renew(&self, address: Addr) {
        let _visit = self.shared.visit();
        let state = &mut self.shared.lock();
        let Some(buffer) = self.shared.buffer_at(state, address) else { return };
        if state.pager.renew(buffer) {
            let stream = state.pager.stream_of(buffer);
            self.shared.note_free(&state.pager, &buffer, stream);
            self.shared.note_allocation(&state.pager, buffer.start, stream);
        }
    }

    /// The error that an allocation of `bytes` would give, if all tiers lack the room for it.
    pub fn lack_of_room(&self, bytes: u64) -> Option<Error> {
        let state = &mut self.shared.lock();
        (state.pager.room() < bytes).then(|| state.out_of_memory(bytes))
    }
}
