//! Running the program's work: its buffers are in place when it runs, and stay until it has.

use std::ops::Range;

use vramp_device::Addr;
use vramp_plan::order::{Mark, Marks, StreamId};
use vramp_plan::pager::{Claim, Pager};

use super::{Queue, Runtime, State};
use crate::sync::MutexGuard;
use crate::{Error, Mode, Operation, Result};

/// Memory that a piece of work names. Addresses outside the heap are passed over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Use {
    /// The whole buffer that an address is in, or one past the end of, if there is one.
    Buffer(Addr),
    /// These bytes, which must lie in one live buffer.
    Bytes(Range<Addr>),
    /// Every live buffer.
    Everything,
}

impl Runtime {
    /// Waits until `uses` are in place, and holds them there. Work that is about to be queued gives
    /// its queue and the key of its operation.
    pub(super) fn hold(
        &self,
        state: &mut MutexGuard<'_, State>,
        on: Option<(Queue, StreamId)>,
        operation: Option<u64>,
        uses: &[Use],
    ) -> Result<Claim> {
        state.check_unbroken()?;
        let mut claim = self.claim(&state.pager, uses)?;
        if let Some((queue, stream)) = on {
            self.shared.follow_births(state, &claim, queue, stream)?;
        }
        if let Some(request) = state.pager.hold(&mut claim, operation) {
            self.shared.fulfil(state, request, on.map(|(_, stream)| stream))?;
        }
        Ok(claim)
    }

    /// Holds `uses` where they are mapped, from either tier.
    pub(super) fn hold_mapped(
        &self,
        state: &mut MutexGuard<'_, State>,
        stream: Option<StreamId>,
        uses: &[Use],
    ) -> Result<Claim> {
        let mut claim = self.claim(&state.pager, uses)?;
        if let Some(request) = state.pager.hold_mapped(&mut claim) {
            self.shared.fulfil(state, request, stream)?;
        }
        Ok(claim)
    }

    pub(super) fn claim(&self, pager: &Pager, uses: &[Use]) -> Result<Claim> {
        const WHOLE: Range<u64> = 0..u64::MAX;
        let (mut claim, memory) = (Claim::default(), &self.shared.memory);
        for used in uses {
            match used {
                Use::Buffer(address) => {
                    let buffer = pager.find(memory.offset(*address));
                    buffer.into_iter().for_each(|buffer| pager.name(&mut claim, buffer, WHOLE));
                }
                Use::Bytes(range) if range.is_empty() || !self.heap().contains(&range.start) => {}
                Use::Bytes(range) => {
                    let part = memory.offset(range.start)..memory.offset(range.end);
                    let buffer = pager.find(part.start).filter(|buffer| part.end <= buffer.padded_end());
                    let stray = Error::OutOfBounds { address: range.start, bytes: range.end - range.start };
                    pager.name(&mut claim, buffer.ok_or(stray)?, part);
                }
                Use::Everything => {
                    pager.live_buffers().for_each(|buffer| pager.name(&mut claim, buffer, WHOLE))
                }
            }
        }
        Ok(claim)
    }

    /// Brings `uses` in, calls `enqueue` to put the work on `queue`, and keeps them in until that
    /// work has run. What does not fit in the budget is mapped from host memory.
    ///
    /// # Safety
    /// The queue must be valid, and not capturing.
    pub unsafe fn submit<T>(
        &self,
        queue: Queue,
        operation: Operation,
        uses: &[Use],
        enqueue: impl FnOnce() -> T,
    ) -> Result<T> {
        if let Some(observer) = &self.shared.observer {
            // SAFETY: as the caller promises.
            return unsafe { self.submit_observed(observer, (queue, operation), uses, enqueue) };
        }
        self.submit_marked(queue, Some(&operation), uses, enqueue, |_, _, _| {})
    }

    pub(super) fn submit_marked<T>(
        &self,
        queue: Queue,
        operation: Option<&Operation>,
        uses: &[Use],
        enqueue: impl FnOnce() -> T,
        note: impl FnOnce(&mut Pager, Mark, &T),
    ) -> Result<T> {
        let (shared, device) = (&*self.shared, &*self.shared.device);
        let mut state = shared.lock();
        let stream = shared.enter(&mut state, queue)?;
        let timeline = state.queues.timeline(stream);
        let claim =
            match operation.filter(|operation| operation.runs_code && shared.config.mode != Mode::Fast) {
                Some(operation) => self.hold_by_mode(&mut state, (queue, stream), operation, uses)?,
                None => self.hold(&mut state, Some((queue, stream)), operation.map(|work| work.key), uses)?,
            };
        drop(state);

        let value = enqueue();
        let mut timeline = timeline.lock();
        let (ticket, fenced) = timeline.fence(device);
        let passed = timeline.passed();
        drop(timeline);

        let pager = &mut shared.lock().pager;
        let mark = Mark { stream, ticket };
        pager.clocks.submit(mark);
        pager.clocks.pass(Mark { stream, ticket: passed });
        pager.release(&claim, Some(mark));
        note(pager, mark, &value);
        shared.wake_mover_if_paging(pager);
        Ok(fenced.map(|()| value)?)
    }

    /// Keeps `uses` mapped while `call` runs. It must queue no work that touches them.
    pub fn with_mapped<T>(&self, uses: &[Use], call: impl FnOnce() -> T) -> Result<T> {
        let visit = self.shared.visit();
        let claim = self.hold(&mut self.shared.lock(), None, None, uses)?;
        drop(visit);
        let value = call();
        self.shared.lock().pager.release(&claim, None);
        Ok(value)
    }

    /// Calls `record`, which records the program's `event` on `queue` and says whether it did. Known
    /// order between streams lets one take over another's frames before the host sees them free.
    ///
    /// # Safety
    /// The queue must be valid, and not capturing.
    pub unsafe fn record_event(
        &self,
        event: usize,
        queue: Queue,
        record: impl FnOnce() -> bool,
    ) -> Result<()> {
        let _visit = self.shared.visit();
        let mut state = self.shared.lock();
        state.queues.events.remove(&event);
        let stream = self.shared.enter(&mut state, queue)?;
        // Launches after the event may share a promised ticket, so it cannot stand for one.
        let history =
            if state.has_promised(stream) { Marks::default() } else { state.pager.clocks.history(stream) };
        drop(state);
        if record() {
            self.shared.lock().queues.events.insert(event, history);
            self.shared.note_on(queue, |recorder, place| recorder.recorded_event(event, place));
        }
        Ok(())
    }

    /// Calls `wait`, which makes `queue` wait for the program's `event` and says whether it did.
    ///
    /// # Safety
    /// The queue must be valid, and not capturing.
    pub unsafe fn wait_event(&self, event: usize, queue: Queue, wait: impl FnOnce() -> bool) -> Result<()> {
        let _visit = self.shared.visit();
        let history = self.shared.lock().queues.events.get(&event).cloned().unwrap_or_default();
        let note = |pager: &mut Pager, mark, waits: &bool| {
            if *waits {
                pager.clocks.wait_for(mark, &history);
            }
        };
        if self.submit_marked(queue, None, &[], wait, note)? {
            self.shared.note_on(queue, |recorder, place| recorder.waited_for_event(event, place));
        }
        Ok(())
    }

    /// Notes that `queue` has been made to wait for the program's event. The pager learns no order
    /// from that, since the event may have been recorded again since.
    ///
    /// # Safety
    /// The queue must be valid, and not capturing.
    pub unsafe fn waited_for_event(&self, event: usize, queue: Queue) -> Result<()> {
        let _visit = self.shared.visit();
        self.shared.note_on(queue, |recorder, place| recorder.waited_for_event(event, place));
        // SAFETY: as the caller promises.
        unsafe { self.fence(queue) }
    }

    /// Forgets what an event stands for, or what all do.
    pub fn forget_event(&self, event: Option<usize>) {
        if let Some((observer, event)) = self.shared.observer.as_ref().zip(event) {
            observer.record(|recorder| recorder.forget_event(event));
        }
        let events = &mut self.shared.lock().queues.events;
        match event {
            Some(event) => _ = events.remove(&event),
            None => events.clear(),
        }
    }

    /// Forgets the queues that `is_gone` picks, before their handles can be used again.
    pub fn forget_queues(&self, is_gone: impl Fn(Queue) -> bool) {
        self.wake_before_losing(&is_gone);
        self.shared.lock().queues.retire(|queue, _| is_gone(queue));
    }

    /// Forgets the queues of a context that is about to be destroyed.
    ///
    /// # Safety
    /// All of the context's work must have finished.
    pub unsafe fn forget_context(&self, context: usize) {
        self.wake();
        // Any executable may have kernels of that context.
        self.shared.graphs.clear(false);
        self.shared.files.forget_context(context);
        self.shared.observer.iter().for_each(|observer| observer.forget_contexts(|other| other == context));
        let state = &mut *self.shared.lock();
        state.queues.close(|other| other == context, &*self.shared.device, &mut state.pager.clocks);
    }
}
