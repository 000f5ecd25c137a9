//! The two modes for programs that hide pointers.
//!
//! In the safe one a kernel holds every page, from either tier. No page can then move until all
//! kernels have finished, and none is ever unmapped under one. In the checking one a kernel runs
//! alone, with only its own pages mapped.

use vramp_device::Addr;
use vramp_plan::order::StreamId;
use vramp_plan::pager::{Claim, Geometry, Pager};
use vramp_plan::policy::Policy;

use super::mover::Guard;
use super::{Config, Queue, Runtime, Use};
use crate::sync::{Mutex, MutexGuard};
use crate::{Error, Mode, Operation, Result};

/// Lets one kernel at a time arrange the pages.
#[derive(Default)]
pub(super) struct Turn {
    lock: Mutex<()>,
    /// The name of the last kernel that was checked.
    latest: Mutex<Option<String>>,
}

/// Both modes decide for themselves what is mapped, so nothing moves ahead of need.
pub(super) fn pager(geometry: Geometry, config: &Config) -> Pager {
    if config.mode == Mode::Fast {
        return Pager::new(geometry, config.policy);
    }
    let mut pager = Pager::new(geometry, Policy::Lru);
    pager.evict_lazily();
    pager
}

impl Runtime {
    /// Holds what a kernel needs in the safe or the checking mode.
    #[cold]
    pub(super) fn hold_by_mode(
        &self,
        state: &mut Guard<'_>,
        (queue, stream): (Queue, StreamId),
        operation: &Operation,
        uses: &[Use],
    ) -> Result<Claim> {
        let shared = &*self.shared;
        // Whoever has the turn waits only for bounded requests.
        let _turn = MutexGuard::unlocked(state, || shared.turn.lock.lock());
        if shared.config.mode == Mode::Check {
            let earlier = state.pager.clocks.unfinished();
            shared.await_work(state, &earlier, shared.config.patience)?;
            *shared.turn.latest.lock() = Some(operation.name());
            let named = self.claim(&state.pager, uses)?;
            if let Some(request) = state.pager.unmap_all_but(&named) {
                shared.fulfil(state, request, Some(stream))?;
            }
        }
        let named = self.hold(state, Some((queue, stream)), Some(operation.key), uses)?;
        if shared.config.mode == Mode::Check {
            return Ok(named);
        }
        state.pager.release(&named, None);
        self.hold_mapped(state, Some(stream), &[Use::Everything])
    }

    /// Maps a new buffer for as long as the work now queued runs, which may yet be given its address.
    #[cold]
    pub(super) fn open_to_running_work(&self, state: &mut Guard<'_>, address: Addr) -> Result<()> {
        for mark in state.pager.clocks.unfinished().iter() {
            let claim = self.hold_mapped(state, None, &[Use::Buffer(address)])?;
            state.pager.release(&claim, Some(mark));
        }
        Ok(())
    }

    /// In the checking mode, the name of the last kernel that was launched.
    pub fn latest_kernel(&self) -> Option<String> {
        self.shared.turn.latest.lock().clone()
    }

    /// Whether the job has ever been over its budget.
    pub fn has_paged(&self) -> bool {
        let pager = &self.shared.lock().pager;
        pager.is_paging() || pager.counters().host.peak > 0 || pager.has_files()
    }

    /// The error with which the program's work has stopped, if it has.
    pub fn fault(&self) -> Option<Error> {
        self.shared.lock().poll_streams(&*self.shared.device).err().map(Error::from)
    }
}
