//! Reading a little of what the program's work has written.

use std::ops::Range;
use std::time::Duration;

use vramp_device::Addr;
use vramp_plan::order::Marks;

use super::mover::Guard;
use super::{Queue, Runtime, Shared, Use};
use crate::Result;
use crate::sync::{Instant, MutexGuard, sleep};

const POLL_INTERVAL: Duration = Duration::from_micros(10);

impl Shared {
    /// Reads bytes whose pages the caller holds.
    fn read(&self, start: Addr, len: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len as usize];
        self.transfers.lock().as_ref().map_err(Clone::clone)?.read(&mut bytes, start)?;
        Ok(bytes)
    }

    /// Waits for `work` for at most `longest`, and returns whether it has finished.
    pub(super) fn await_work(&self, state: &mut Guard<'_>, work: &Marks, longest: Duration) -> Result<bool> {
        let start = Instant::now();
        loop {
            state.poll_streams(&*self.device)?;
            let has_finished = state.pager.clocks.have_passed(work);
            if has_finished || start.elapsed() > longest {
                return Ok(has_finished);
            }
            MutexGuard::unlocked(state, || sleep(POLL_INTERVAL));
        }
    }
}

impl Runtime {
    /// Reads `parts`, each within a live buffer, after the work submitted on `queue`. There is nothing
    /// if that work takes too long.
    ///
    /// # Safety
    /// The queue must be valid, and not capturing.
    pub unsafe fn peek(&self, queue: Queue, parts: &[Range<Addr>]) -> Result<Option<Vec<Vec<u8>>>> {
        let (shared, _visit) = (&*self.shared, self.shared.visit());
        let mut state = shared.lock();
        let (stream, mut work) = (shared.enter(&mut state, queue)?, Marks::default());
        shared.keep_promise(&mut state);
        work.add(state.pager.clocks.now(stream));
        if !shared.await_work(&mut state, &work, shared.config.patience)? {
            return Ok(None);
        }
        let uses: Vec<_> = parts.iter().cloned().map(Use::Bytes).collect();
        let claim = self.hold_mapped(&mut state, None, &uses)?;
        let read = || parts.iter().map(|part| shared.read(part.start, part.end - part.start)).collect();
        let contents: Result<_> = MutexGuard::unlocked(&mut state, read);
        state.pager.release(&claim, None);
        contents.map(Some)
    }

    /// Shows `visit` the start of each buffer that is in VRAM, as many bytes as `len_for` asks, after all
    /// work so far unless that takes too long.
    pub fn survey(
        &self,
        mut len_for: impl FnMut(Range<Addr>) -> u64,
        mut visit: impl FnMut(Addr, &[u8]),
    ) -> Result<()> {
        let (shared, _visit) = (&*self.shared, self.shared.visit());
        let mut state = shared.lock();
        let buffers: Vec<_> = state.pager.resident_buffers().collect();
        let (claim, work) = (state.pager.hold_resident(1), state.pager.clocks.unfinished());
        let outcome = shared.await_work(&mut state, &work, shared.config.patience).and_then(|_| {
            for buffer in buffers {
                // A hold does not keep a freed buffer's pages mapped, so the lock stays taken for the read.
                if state.pager.find(buffer.start) == Some(buffer) {
                    let start = shared.memory.address(buffer.start);
                    let bytes = shared.read(start, len_for(start..start + buffer.bytes))?;
                    MutexGuard::unlocked(&mut state, || visit(start, &bytes));
                }
            }
            Ok(())
        });
        state.pager.release(&claim, None);
        outcome
    }
}
