//! Lets launches go by unread while nothing can be evicted: the job has always been roomy, and has
//! used one queue.
//!
//! Such a launch gets no ticket. A free after it is marked with a *promise*, the ticket of the
//! queue's next fence, and whoever needs that mark to pass records the fence. Waking is for good: it
//! counts the launches so far as uses of every buffer.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use vramp_plan::order::{Mark, StreamId};
use vramp_plan::pager::Claim;

use super::mover::Guard;
use super::timeline::Timeline;
use super::{Queue, Runtime, Shared, State};
use crate::Result;
use crate::sync::{Instant, Mutex, MutexGuard, sleep};

/// One launch in this many records a fence, so that the marks of frees pass without being asked for.
const LAUNCHES_PER_FENCE: u64 = 64;
/// Time enough for a fence to pass on a queue that has no work left.
const IDLE_FENCE_TIME: Duration = Duration::from_millis(5);
const POLL_INTERVAL: Duration = Duration::from_micros(20);

/// The gate's low bits count the launches in flight, and the bits from this one up those that ended.
const ONE_ENDED: u64 = 1 << 20;
const AWAKE: u64 = 1 << 63;

fn ended(gate: u64) -> u64 {
    (gate & !AWAKE) / ONE_ENDED
}

/// The program's first queue.
struct OnlyQueue {
    queue: Queue,
    id: StreamId,
    timeline: Arc<Mutex<Timeline>>,
}

/// What launches read and write without the lock.
pub(super) struct Dormancy {
    gate: AtomicU64,
    only: OnceLock<OnlyQueue>,
    /// Fences on their way to the queue from calls that were not given it.
    fencing: AtomicU32,
}

/// What the lock guards.
#[derive(Default)]
pub(super) struct Unread {
    /// How many dormant launches the queue's clock covers.
    covered: u64,
    /// What each launch that was in flight on waking holds.
    held: Claim,
}

impl Dormancy {
    pub fn new(is_allowed: bool) -> Self {
        let gate = AtomicU64::new(if is_allowed { 0 } else { AWAKE });
        Dormancy { gate, only: OnceLock::new(), fencing: AtomicU32::new(0) }
    }

    #[inline]
    fn is_on(&self) -> bool {
        self.gate.load(SeqCst) & AWAKE == 0
    }

    #[inline]
    fn only(&self) -> Option<&OnlyQueue> {
        self.only.get().filter(|_| self.is_on())
    }

    pub fn launches(&self) -> u64 {
        ended(self.gate.load(SeqCst))
    }
}

impl State {
    /// Moves a queue's clock past its first `launches` dormant launches, which have all ended.
    #[inline]
    fn cover(&mut self, stream: StreamId, launches: u64) {
        if std::mem::replace(&mut self.unread.covered, launches) != launches {
            // A ticket is issued before its event is recorded, so the next one follows them all.
            self.pager.clocks.submit(Mark { stream, ticket: self.queues.issued(stream) + 1 });
        }
    }

    /// Whether a queue's clock stands at a promise, which work yet to be queued may come to share.
    pub(super) fn has_promised(&self, stream: StreamId) -> bool {
        self.pager.clocks.now(stream).ticket > self.queues.issued(stream)
    }
}

impl Shared {
    /// The number of a queue, which must be valid. A second queue wakes the runtime.
    #[inline]
    pub(super) fn enter(&self, state: &mut Guard<'_>, queue: Queue) -> vramp_device::Result<StreamId> {
        if let Some(only) = self.dormancy.only().filter(|only| only.queue == queue) {
            return Ok(only.id);
        }
        let id = state.stream_id(queue, &*self.device)?;
        if self.dormancy.is_on() {
            let first = OnlyQueue { queue, id, timeline: state.queues.timeline(id) };
            // No other thread could fence a per-thread stream.
            if queue.instance != 0 || self.dormancy.only.set(first).is_err() {
                self.wake(state);
            }
        }
        Ok(id)
    }

    /// Makes the clocks cover every dormant launch that has ended.
    #[inline]
    pub(super) fn promise(&self, state: &mut State) {
        if let Some(only) = self.dormancy.only() {
            state.cover(only.id, self.dormancy.launches());
        }
    }

    /// Records the fence that the clocks wait for, and returns its mark, if there is one.
    pub(super) fn keep_promise(&self, state: &mut Guard<'_>) -> Option<Mark> {
        let only = self.dormancy.only().filter(|only| state.has_promised(only.id))?;
        let mark = state.pager.clocks.now(only.id);
        self.fence(state, only);
        Some(mark)
    }

    /// Keeps the promise, and gives an idle queue the time to pass it.
    pub(super) fn redeem_promise(&self, state: &mut Guard<'_>) {
        let (Some(mark), start) = (self.keep_promise(state), Instant::now()) else { return };
        while state.poll_streams(&*self.device).is_ok()
            && !state.pager.clocks.has_passed(mark)
            && start.elapsed() < IDLE_FENCE_TIME
        {
            MutexGuard::unlocked(state, || sleep(POLL_INTERVAL));
        }
    }

    /// If this fails, marks wait for the queue's next fence, and their pages stay until then.
    fn fence(&self, state: &mut Guard<'_>, only: &OnlyQueue) {
        self.dormancy.fencing.fetch_add(1, SeqCst);
        MutexGuard::unlocked(state, || {
            _ = only.timeline.lock().fence(&*self.device);
            self.dormancy.fencing.fetch_sub(1, SeqCst);
        });
    }

    /// Comes before every step, and before the program learns a new address.
    #[inline]
    pub(super) fn wake_unless_roomy(&self, state: &mut Guard<'_>) {
        if self.dormancy.is_on() && !state.pager.is_roomy() {
            self.wake(state);
        }
    }

    /// Waits for no launch in flight: each holds every buffer until it has recorded its own fence.
    #[cold]
    fn wake(&self, state: &mut Guard<'_>) {
        let gate = self.dormancy.gate.fetch_or(AWAKE, SeqCst);
        let has_launched = gate != 0 && gate & AWAKE == 0;
        let Some(only) = self.dormancy.only.get().filter(|_| has_launched) else { return };
        state.cover(only.id, ended(gate));
        let mark = state.pager.clocks.now(only.id);
        // Later work must not share the promised ticket. It passes with the fence below.
        state.queues.issue_through(mark);
        let held = state.pager.hold_resident(1 + gate % ONE_ENDED);
        state.pager.release(&held, Some(mark));
        state.unread.held = held;
        self.fence(state, only);
    }
}

/// Leave to queue one kernel without naming its buffers. Until it is run, no buffer can be evicted.
#[must_use]
pub struct DormantLaunch<'a> {
    shared: &'a Shared,
    only: &'a OnlyQueue,
    fences: bool,
}

impl DormantLaunch<'_> {
    /// Calls `enqueue` to put the kernel on the queue.
    #[inline]
    pub fn run<T>(self, enqueue: impl FnOnce() -> T) -> Result<T> {
        let value = enqueue();
        let fenced = if self.fences { self.fence().1 } else { Ok(()) };
        if self.shared.dormancy.gate.fetch_add(ONE_ENDED - 1, SeqCst) & AWAKE != 0 {
            self.end_awake()?;
        }
        Ok(fenced.map(|()| value)?)
    }

    #[cold]
    fn fence(&self) -> (u64, vramp_device::Result<()>) {
        self.only.timeline.lock().fence(&*self.shared.device)
    }

    /// Ends a launch that was in flight when the runtime woke.
    #[cold]
    fn end_awake(&self) -> vramp_device::Result<()> {
        let (ticket, fenced) = self.fence();
        let (state, mark) = (&mut *self.shared.lock(), Mark { stream: self.only.id, ticket });
        state.pager.clocks.submit(mark);
        state.pager.release(&state.unread.held, Some(mark));
        self.shared.wake_mover_if_paging(&state.pager);
        fenced
    }
}

impl Runtime {
    /// Whether [`dormant_launch`](Self::dormant_launch) is worth trying.
    #[inline]
    pub fn is_dormant(&self) -> bool {
        self.shared.dormancy.is_on()
    }

    /// Lets a kernel go on `queue` without [`submit`](Self::submit), if nothing can be evicted.
    ///
    /// # Safety
    /// The queue must be valid, and not capturing. Any call may fence it from then on, so
    /// [`wake`](Self::wake) must come before any capture, and
    /// [`forget_queues`](Self::forget_queues) before the queue is destroyed.
    #[inline]
    pub unsafe fn dormant_launch(&self, queue: Queue) -> Option<DormantLaunch<'_>> {
        let Dormancy { gate, only, .. } = &self.shared.dormancy;
        let only = only.get().filter(|only| only.queue == queue)?;
        let gate = gate.fetch_update(SeqCst, SeqCst, |gate| (gate & AWAKE == 0).then_some(gate + 1)).ok()?;
        let fences = (ended(gate) + 1).is_multiple_of(LAUNCHES_PER_FENCE);
        Some(DormantLaunch { shared: &self.shared, only, fences })
    }

    /// Fences the dormant launches so far, so that the runtime sees them end when the host does.
    pub fn fence_dormant_launches(&self) {
        let state = &mut self.shared.lock();
        self.shared.promise(state);
        self.shared.keep_promise(state);
    }

    /// Ends dormancy for good. From here on, only a call that is given a queue fences it.
    pub fn wake(&self) {
        self.shared.wake(&mut self.shared.lock());
        let start = Instant::now();
        while self.shared.dormancy.fencing.load(SeqCst) > 0 && start.elapsed() < self.config().patience {
            sleep(POLL_INTERVAL);
        }
    }

    /// Wakes if `is_gone` picks the queue of the dormant launches.
    pub(super) fn wake_before_losing(&self, is_gone: impl Fn(Queue) -> bool) {
        if self.shared.dormancy.only.get().is_some_and(|only| is_gone(only.queue)) {
            self.wake();
        }
    }
}
