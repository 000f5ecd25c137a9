//! Carries out the pager's steps, on a background thread and on any thread that waits for pages.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use vramp_plan::order::StreamId;
use vramp_plan::pager::{FrameId, Hash, Outcome, Pager, Progress, RequestId, Step, Tier};

use super::{Shared, State};
use crate::sync::{Instant, MutexGuard, sleep, yield_now};
use crate::{Error, Result};

/// How long a request may go without progress once it has stopped being patient.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// How long the background thread keeps looking for work after the last that it found.
const ATTENTION_SPAN: Duration = Duration::from_millis(20);
/// The least time between polls, for a thread that waits for pages and for the background thread,
/// which must leave the lock to the program's.
pub(super) const WAITING_INTERVAL: Duration = Duration::from_micros(8);
const BACKGROUND_INTERVAL: Duration = Duration::from_micros(40);
/// A request is this many times as patient while a disk is at work.
const PATIENCE_WITH_DISKS: u32 = 15;
/// How often one request gives frames back to a driver that has no memory. It could take them again for ever.
const MOST_GIVINGS_WAY: u32 = 128;
/// Under shuttle each try is a step of the schedule.
const LOCK_SPINS: u32 = if cfg!(test) { 1 } else { 1000 };

pub(super) type Guard<'a> = MutexGuard<'a, State>;

/// Pauses between polls: briefly just after something happened, then for longer and longer.
pub(super) fn pause(state: &mut Guard<'_>, quiet_for: Duration, least: Duration) {
    let start = Instant::now();
    MutexGuard::unlocked(state, || match quiet_for.as_micros() {
        ..1_000 => {
            while start.elapsed() < least {
                yield_now();
            }
        }
        1_000..50_000 => sleep(Duration::from_micros(10)),
        _ => sleep(Duration::from_micros(500)),
    });
}

fn cannot_be_resident(excess: u64) -> Error {
    Error::Device(vramp_device::Error::Unavailable(format!(
        "the work needs {} more in VRAM at once than the budget allows, and this device cannot map host memory \
         in its place; raise the budget, split the work, or unpin other buffers",
        vramp_plan::size::Bytes(excess)
    )))
}

impl State {
    #[inline]
    pub(super) fn check_unbroken(&self) -> Result<()> {
        if self.is_broken { Err(Error::Broken) } else { Ok(()) }
    }

    /// Whether work is running whose end may let a step begin.
    fn is_running(&self) -> bool {
        self.failure.is_none() && !self.pager.clocks.unfinished().is_empty()
    }

    fn finish(&mut self, step: &Step, result: Result<Option<Hash>>) {
        let outcome = match (result, step) {
            (Ok(hash), _) => Outcome::Done(hash),
            (Err(Error::Device(vramp_device::Error::OutOfMemory { .. })), Step::Create(_)) => {
                Outcome::NoMemory
            }
            (Err(Error::File(error)), Step::Create(_)) if error.is_full() => {
                self.full_disk = Some(error);
                Outcome::NoMemory
            }
            // The launch that needs the page will try again, and no other should fail for it.
            (Err(Error::File(_)), &(Step::Read { page, .. } | Step::Fill { page, .. }))
                if !self.pager.is_awaited(page) =>
            {
                Outcome::Failed
            }
            (Err(error), _) => {
                self.failure.get_or_insert(error);
                Outcome::Failed
            }
        };
        self.pager.finish(step, outcome);
        if outcome == Outcome::NoMemory && matches!(step, Step::Create(frame) if frame.tier == Tier::Vram) {
            self.note_full_card();
        }
    }

    /// Reports a step that was begun outside the lock, in `turn`. A request whose turn has come since
    /// gives it another try, as it does those that failed sooner.
    fn finish_begun_in(&mut self, turn: u64, step: &Step, result: Result<()>) {
        let is_forgiven = turn != self.turns && self.failure.is_none();
        self.finish(step, result.map(|()| None));
        if is_forgiven {
            self.failure = None;
        }
    }
}

impl Shared {
    /// Takes the lock. A poller holds it for less time than a sleeping thread takes to wake.
    #[inline]
    pub(super) fn lock(&self) -> Guard<'_> {
        for _ in 0..LOCK_SPINS {
            if let Some(state) = self.state.try_lock() {
                return state;
            }
            std::hint::spin_loop();
        }
        self.state.lock()
    }

    #[inline]
    pub(super) fn wake_mover_if_paging(&self, pager: &Pager) {
        if pager.is_paging() || pager.is_study_due() {
            self.wake_mover.notify_one();
        }
    }

    /// Reports what has finished, and returns whether any step has.
    pub(super) fn poll(&self, state: &mut Guard<'_>) -> bool {
        if let Err(error) = state.poll_streams(&*self.device) {
            state.failure.get_or_insert(error.into());
        }
        if state.pager.is_idle() {
            return false;
        }
        let ended = self
            .transfers
            .try_lock()
            .and_then(|mut lanes| Some(lanes.as_mut().ok()?.poll()))
            .unwrap_or_default();
        let stored = self.storage.poll();
        let any = !(ended.is_empty() && stored.is_empty());
        ended.into_iter().for_each(|(step, result)| state.finish(&step, result.map_err(Error::from)));
        for (step, result) in stored {
            match (result, &step) {
                (Ok(()), Step::Fill { to: FrameId { tier: Tier::Vram, .. }, .. }) => {
                    let turn = state.turns;
                    let hashing = MutexGuard::unlocked(state, || self.start_transfer(&step));
                    hashing.unwrap_or_else(|error| state.finish_begun_in(turn, &step, Err(error)));
                }
                (result, _) => state.finish(&step, result.map(|()| None)),
            }
        }
        any
    }

    fn start_transfer(&self, step: &Step) -> Result<()> {
        Ok(self.transfers.lock().as_mut().map_err(|error| error.clone())?.start(step, &self.memory)?)
    }

    fn step(&self, state: &mut Guard<'_>) -> bool {
        self.step_with(state, Pager::next_step)
    }

    /// Carries out the next step outside the lock, and returns whether there was one.
    pub(super) fn step_with(&self, state: &mut Guard<'_>, next: fn(&mut Pager) -> Option<Step>) -> bool {
        while state.finishers > 0 && !state.is_broken {
            pause(state, WAITING_INTERVAL, WAITING_INTERVAL);
        }
        self.wake_unless_roomy(state);
        let Some(step) = state.failure.is_none().then(|| next(&mut state.pager)).flatten() else {
            return false;
        };
        let parts = match &step {
            Step::Fill { page, extents, .. } => {
                state.sources.parts(u64::from(page.0) * state.pager.page_bytes(), extents)
            }
            _ => Vec::new(),
        };
        let turn = state.turns;
        let begun = MutexGuard::unlocked(state, || -> Result<()> {
            match step {
                Step::Create(frame) if frame.tier == Tier::Disk => self.storage.create(frame)?,
                Step::Destroy(frame) if frame.tier == Tier::Disk => self.storage.destroy(frame),
                Step::Create(frame) => self.memory.create(frame)?,
                Step::Destroy(frame) => self.memory.destroy(frame)?,
                Step::Map { page, frame } => self.memory.map(page, frame)?,
                Step::Unmap { page } => self.memory.unmap(page)?,
                Step::Check { .. } | Step::Save { .. } | Step::Load { .. } => self.start_transfer(&step)?,
                Step::Write { .. } | Step::Read { .. } => self.storage.start_spill(&step, &self.memory)?,
                Step::Fill { to, .. } => {
                    self.storage.start_fill(&step, &self.files, self.memory.alias(to)?, parts)
                }
            }
            Ok(())
        });
        let is_instant =
            matches!(step, Step::Create(_) | Step::Destroy(_) | Step::Map { .. } | Step::Unmap { .. });
        if is_instant || begun.is_err() {
            state.finish_begun_in(turn, &step, begun);
        }
        self.note_levels(&state.pager);
        true
    }

    /// Waits until a request is granted, or cancels it. The lock is free for most of that time.
    /// `stream` is the caller's, whose last fence must be sound, since no later one can come meanwhile.
    pub(super) fn fulfil(
        &self,
        state: &mut Guard<'_>,
        request: RequestId,
        stream: Option<StreamId>,
    ) -> Result<()> {
        let (start, _span) = (Instant::now(), self.span("stall"));
        self.wake_mover_if_paging(&state.pager);
        let mended = stream.map_or(Ok(()), |stream| state.queues.mend(stream, &*self.device));
        let result = mended.map_err(Error::from).and_then(|()| self.wait_until_ready(state, request));
        match result {
            Ok(()) => state.pager.grant(request),
            Err(_) => state.pager.cancel(request),
        }
        state.stalled += start.elapsed();
        result
    }

    fn wait_until_ready(&self, state: &mut Guard<'_>, request: RequestId) -> Result<()> {
        let (mut fewest_missing, mut expired, mut has_asked_again) = (None, false, false);
        let (mut last_progress, mut last_event) = (Instant::now(), Instant::now());
        let mut givings_way = 0..MOST_GIVINGS_WAY;
        loop {
            state.check_unbroken()?;
            let mut busy = self.poll(state);
            let missing = match state.pager.progress(request) {
                Progress::Ready => return Ok(()),
                Progress::Missing(missing) => missing,
                // Those ahead are bounded by this same loop.
                Progress::Queued => {
                    pause(state, last_event.elapsed(), WAITING_INTERVAL);
                    continue;
                }
            };
            if fewest_missing.is_none() {
                // What failed before this request's turn gets another try.
                (state.failure, state.turns) = (None, state.turns + 1);
            }
            if let Some(error) = state.failure.take() {
                if matches!(error, Error::Device(vramp_device::Error::OutOfMemory { .. }))
                    && givings_way.next().is_some()
                    && self.give_way(state)
                {
                    continue;
                }
                return Err(error);
            }
            if fewest_missing.replace(missing) != Some(missing) {
                last_progress = Instant::now();
            }
            busy |= self.step(state);
            let (stuck, waited) = (!busy && state.pager.is_stuck(), last_progress.elapsed());
            let patience =
                self.config.patience * if state.pager.is_on_disk() { PATIENCE_WITH_DISKS } else { 1 };
            if !expired && (stuck || waited > patience) {
                state.pager.expire();
                expired = true;
            } else if stuck && state.pager.clocks.unfinished().is_empty() {
                if std::mem::replace(&mut has_asked_again, true) || !self.regain(state) {
                    let asked = missing as u64 * state.pager.page_bytes();
                    if !self.device.maps_host_frames() && state.pager.room() > asked {
                        return Err(cannot_be_resident(asked));
                    }
                    return Err(state.out_of_memory(asked));
                }
            } else if waited > LONGEST_WAIT {
                return Err(Error::Timeout { seconds: LONGEST_WAIT.as_secs() });
            } else if busy {
                last_event = Instant::now();
            } else {
                if stuck || (waited > patience && state.pager.is_idle()) {
                    state.queues.check_fences(&state.pager.clocks)?;
                }
                pause(state, last_event.elapsed(), WAITING_INTERVAL);
            }
        }
    }

    /// Carries out every step that can be taken without waiting.
    pub(super) fn catch_up(&self, state: &mut Guard<'_>) {
        state.failure = None;
        self.poll(state);
        // A job that is paging on other threads would never run out of steps.
        let most_steps =
            4 * (self.config.vram + self.config.host + self.storage.cap()) / state.pager.page_bytes();
        (0..most_steps).take_while(|_| self.step(state)).for_each(drop);
    }

    /// Waits until no step is under way. Steps wait for no work of the program's, so they end.
    pub(super) fn finish_steps(&self, state: &mut Guard<'_>, longest: Duration) {
        let start = Instant::now();
        state.finishers += 1;
        while !state.pager.is_idle() && start.elapsed() < longest {
            self.poll(state);
            pause(state, start.elapsed(), WAITING_INTERVAL);
        }
        state.finishers -= 1;
    }

    /// The background thread's life.
    pub(super) fn run_mover(&self) {
        if catch_unwind(AssertUnwindSafe(|| self.move_pages())).is_err() {
            self.lock().is_broken = true;
        }
    }

    fn move_pages(&self) {
        (self.config.on_background_start)();
        let state = &mut self.lock();
        let mut last_event = Instant::now();
        let mut next_settling = last_event + self.config.linger;
        while !state.stopping {
            if Instant::now() >= next_settling {
                next_settling = Instant::now() + self.config.linger;
                // A job that fits may never make the request that would take it.
                state.failure = None;
                self.keep_promise(state);
                self.regain(state);
                state.pager.settle();
                state.prune_sources();
            }
            if let Some(mut study) = state.pager.begin_study() {
                MutexGuard::unlocked(state, || (self.span("study"), study.run()));
                state.pager.end_study(study);
            }
            if self.poll(state) | self.step(state) {
                last_event = Instant::now();
            } else if !state.pager.is_idle()
                || (state.pager.is_paging() && (last_event.elapsed() < ATTENTION_SPAN || state.is_running()))
            {
                pause(state, last_event.elapsed(), BACKGROUND_INTERVAL);
            } else if state.stopping {
                // It was told while it had let go of the lock, and no one will wake it again.
                break;
            } else if !self.wake_mover.wait_until(state, next_settling).timed_out() {
                last_event = Instant::now();
            }
        }
    }
}
