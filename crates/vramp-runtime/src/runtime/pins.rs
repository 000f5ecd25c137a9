//! Keeping buffers in place for work that the runtime does not see.

use vramp_device::Addr;
use vramp_plan::order::Marks;
use vramp_plan::pager::{Claim, Pager};

use super::{Queue, Runtime, Use};
use crate::{Error, Result};

impl Runtime {
    /// Brings in the buffers at `addresses`, and keeps them where they are until they are freed.
    pub fn pin(&self, addresses: &[Addr]) -> Result<()> {
        self.fix(addresses, Pager::pin)
    }

    /// The same until each has been unlocked, for buffers that must exist.
    pub fn lock(&self, addresses: &[Addr]) -> Result<()> {
        match addresses.iter().find(|&&address| self.find(address).is_none()) {
            Some(&address) => Err(Error::NotABuffer { address }),
            None => self.fix(addresses, Pager::lock),
        }
    }

    fn fix(&self, addresses: &[Addr], how: fn(&mut Pager, &Claim)) -> Result<()> {
        let _visit = self.shared.visit();
        let state = &mut self.shared.lock();
        let uses: Vec<_> = addresses.iter().copied().map(Use::Buffer).collect();
        let claim = self.hold(state, None, None, &uses)?;
        how(&mut state.pager, &claim);
        state.pager.release(&claim, None);
        self.shared.wake_mover_if_paging(&state.pager);
        Ok(())
    }

    /// Takes back one lock, after the work now on `queue`, or after all work that the runtime has seen.
    ///
    /// # Safety
    /// The queue must be valid, and not capturing.
    pub unsafe fn unlock(&self, address: Addr, queue: Option<Queue>) -> Result<()> {
        // SAFETY: as the caller promises.
        queue.map_or(Ok(()), |queue| unsafe { self.fence(queue) })?;
        let (shared, mut work) = (&*self.shared, Marks::default());
        let state = &mut shared.lock();
        match queue.map(|queue| shared.enter(state, queue)).transpose()? {
            Some(stream) => work.add(state.pager.clocks.now(stream)),
            None => work = state.pager.clocks.unfinished(),
        }
        let buffer = state.pager.find(shared.memory.offset(address)).ok_or(Error::NotABuffer { address })?;
        state.pager.unlock(buffer.id, &work).then_some(()).ok_or(Error::NotLocked { address })?;
        shared.wake_mover_if_paging(&state.pager);
        Ok(())
    }

    /// Makes the runtime follow all work now on `queue`, whether it saw that work or not.
    ///
    /// # Safety
    /// The queue must be valid, and not capturing.
    pub unsafe fn fence(&self, queue: Queue) -> Result<()> {
        self.submit_marked(queue, None, &[], || {}, |_, _, _| {})
    }
}
