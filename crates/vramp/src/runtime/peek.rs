//! Reading a little of what the program's work has written.

use std::ops::Range;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use vramp_device::Addr;
use vramp_plan::order::Marks;

use super::mover::Guard;
use super::{Queue, Runtime, Shared, Use};
use crate::Result;

/// A job that fits gains nothing from a peek yet, and waits no longer than this for one.
const BRIEF_WAIT: Duration = Duration::from_millis(100);
const POLL_INTERVAL: Duration = Duration::from_micros(10);

impl Shared {
    /// Waits for `work` for at most `longest`, and returns whether it has finished.
    pub(super) fn await_work(&self, state: &mut Guard<'_>, work: &Marks, longest: Duration) -> Result<bool> {
        let start = Instant::now();
        loop {
            state.poll_streams(&*self.device)?;
            let has_finished = state.pager.clocks.have_passed(work);
            if has_finished || start.elapsed() > longest {
                return Ok(has_finished);
            }
            MutexGuard::unlocked(state, || std::thread::sleep(POLL_INTERVAL));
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
        let longest = if state.pager.is_paging() { shared.config.patience } else { BRIEF_WAIT };
        if !shared.await_work(&mut state, &work, longest)? {
            return Ok(None);
        }
        let uses: Vec<_> = parts.iter().cloned().map(Use::Bytes).collect();
        let claim = self.hold_mapped(&mut state, None, &uses)?;
        let read = |part: &Range<Addr>| {
            let mut bytes = vec![0; (part.end - part.start) as usize];
            shared.transfers.lock().as_ref().map_err(Clone::clone)?.read(&mut bytes, part.start)?;
            Ok(bytes)
        };
        let contents: Result<_> = MutexGuard::unlocked(&mut state, || parts.iter().map(read).collect());
        state.pager.release(&claim, None);
        contents.map(Some)
    }
}
