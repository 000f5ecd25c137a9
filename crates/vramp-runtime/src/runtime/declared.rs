//! What the scheduler of tasks asks of a runtime: order between its own queues, room, and foresight.

use std::ops::Range;
use std::sync::Arc;

use vramp_device::{Addr, Device};
use vramp_plan::order::{Mark, Marks};
use vramp_plan::pager::{Expected, Tier};

use super::{Queue, Runtime};
use crate::Result;

/// How VRAM stands.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Levels {
    pub limit: u64,
    pub live: u64,
    pub page_bytes: u64,
    pub launches: u64,
    pub is_paging: bool,
}

impl Runtime {
    pub(crate) fn device(&self) -> &Arc<dyn Device> {
        &self.shared.device
    }

    pub(crate) fn levels(&self) -> Levels {
        let pager = &self.shared.lock().pager;
        Levels {
            limit: pager.limit(Tier::Vram),
            live: pager.counters().live.now,
            page_bytes: pager.page_bytes(),
            launches: pager.counters().launches,
            is_paging: pager.is_paging(),
        }
    }

    /// The end of all that was submitted on a queue, which must be valid, of a runtime that is awake.
    pub(crate) fn end_of(&self, queue: Queue) -> Result<Mark> {
        let state = &mut self.shared.lock();
        let stream = self.shared.enter(state, queue)?;
        Ok(state.pager.clocks.now(stream))
    }

    /// The last ticket that has passed on the stream of `mark`.
    pub(crate) fn progress_towards(&self, mark: Mark) -> Result<u64> {
        let timeline = self.shared.lock().queues.timeline(mark.stream);
        let mut timeline = timeline.lock();
        timeline.mend(&*self.shared.device)?;
        Ok(timeline.poll(&*self.shared.device)?)
    }

    /// Makes later work on `queue` wait for a mark of `source`, which may be this runtime.
    ///
    /// # Safety
    /// Both queues must be valid, and not capturing.
    pub(crate) unsafe fn follow(&self, queue: Queue, source: &Runtime, mark: Mark) -> Result<()> {
        let (timeline, mut history) = (source.shared.lock().queues.timeline(mark.stream), Marks::default());
        if std::ptr::eq(self, source) {
            history.add(mark);
        }
        let wait = || {
            let mut timeline = timeline.lock();
            timeline.mend(&*source.shared.device)?;
            timeline.hold_back(queue.stream, mark.ticket, &*self.shared.device)
        };
        Ok(self.submit_marked(queue, None, &[], wait, |pager, at, waits| {
            waits.iter().for_each(|()| pager.clocks.wait_for(at, &history));
        })??)
    }

    /// Whether using the buffer at `address` would fetch any of it.
    pub(crate) fn is_away(&self, address: Addr) -> bool {
        let pager = &self.shared.lock().pager;
        pager.find(self.shared.memory.offset(address)).is_some_and(|buffer| pager.is_away(buffer))
    }

    /// Lets the copies of the buffer at `address` go, since it is about to change.
    pub(crate) fn expect_change(&self, address: Addr) {
        let pager = &mut self.shared.lock().pager;
        pager
            .find(self.shared.memory.offset(address))
            .into_iter()
            .for_each(|buffer| pager.expect_change(buffer));
    }

    /// Tells the pager the future: after how many launches some bytes are used (or else die), soonest first,
    /// and how many more bytes will be live at each launch. With no launches, it goes back to guessing.
    pub(crate) fn foretell(&self, future: impl Iterator<Item = (u64, Range<Addr>, bool)>, growth: Vec<i64>) {
        let offsets =
            |bytes: Range<Addr>| self.shared.memory.offset(bytes.start)..self.shared.memory.offset(bytes.end);
        let expected = future.map(|(after, bytes, is_use)| Expected { after, range: offsets(bytes), is_use });
        let (expected, pager) = (expected.collect(), &mut self.shared.lock().pager);
        pager.foretell(expected, growth);
        self.shared.wake_mover_if_paging(pager);
    }
}
