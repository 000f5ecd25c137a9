//! Tells the observer, if there is one, what the program does.

use vramp_device::{Stream, StreamInfo};
use vramp_plan::order::StreamId;
use vramp_plan::pager::{BufferInfo, Pager};

use super::{Queue, Runtime, Shared, State, Use};
use crate::observe::{Named, Observer, Place, Recorder, Span, Visit};
use crate::{Operation, Result};

/// What the host waits for.
#[derive(Clone, Copy, Debug)]
pub enum Awaited {
    /// The work on one queue.
    Queue(Queue),
    /// The work that one of the program's events stands for.
    Event(usize),
    /// All work.
    Everything,
}

impl Shared {
    /// Keeps the time until the result is dropped out of the program's own.
    #[inline]
    pub(super) fn visit(&self) -> Option<Visit<'_>> {
        self.observer.as_ref().map(|observer| observer.visit())
    }

    /// Shows this thread as busy with `name` until the result is dropped.
    #[inline]
    pub(super) fn span(&self, name: &'static str) -> Option<Span<'_>> {
        self.observer.as_ref()?.span(name)
    }

    #[inline]
    pub(super) fn note_levels(&self, pager: &Pager) {
        self.tally(pager);
        if let Some(observer) = &self.observer {
            observer.levels(pager.counters());
        }
    }

    /// Notes the buffer just allocated at `start`.
    #[inline]
    pub(super) fn note_allocation(&self, pager: &Pager, start: u64, stream: Option<StreamId>) {
        self.tally(pager);
        if let Some((observer, buffer)) =
            self.observer.as_ref().and_then(|observer| Some((observer, pager.find(start)?)))
        {
            observer.record(|recorder| {
                recorder.allocated(buffer.id.serial, buffer.bytes, stream.map_or(0, |id| id.0))
            });
            observer.levels(pager.counters());
        }
    }

    #[inline]
    pub(super) fn note_free(&self, pager: &Pager, buffer: &BufferInfo, stream: Option<StreamId>) {
        self.tally(pager);
        if let Some(observer) = &self.observer {
            observer.record(|recorder| recorder.freed(buffer.id.serial, stream.map_or(0, |id| id.0)));
            observer.levels(pager.counters());
        }
    }

    /// Notes something that happened on `queue`, which must be valid.
    #[inline]
    pub(super) fn note_on(&self, queue: Queue, note: impl FnOnce(&mut Recorder, &Place)) {
        let Some(observer) = &self.observer else { return };
        let place = self.place(&mut self.lock(), queue);
        _ = place.map(|(place, _)| observer.record(|recorder| note(recorder, &place)));
    }

    fn place(&self, state: &mut State, queue: Queue) -> Result<(Place, StreamInfo)> {
        let id = state.stream_id(queue, &*self.device)?;
        let after = state.queues.implicitly_followed(id).map(|other| other.0).collect();
        Ok((Place { stream: id.0, after }, state.queues.info(id)))
    }

    /// The live buffers and parts that `uses` name, in order.
    fn named(&self, pager: &Pager, uses: &[Use]) -> Vec<Named> {
        let (mut named, whole) = (Vec::new(), |buffer: BufferInfo| (buffer.id.serial, None));
        for used in uses {
            match used {
                Use::Buffer(address) => named.extend(pager.find(self.memory.offset(*address)).map(whole)),
                Use::Bytes(range) => {
                    named.extend(pager.find(self.memory.offset(range.start)).and_then(|buffer| {
                        let start = self.memory.address(buffer.start);
                        let part = range.start - start..range.end.saturating_sub(start).min(buffer.bytes);
                        (!part.is_empty())
                            .then(|| (buffer.id.serial, Some(part).filter(|part| *part != (0..buffer.bytes))))
                    }))
                }
                Use::Everything => {
                    let first = named.len();
                    named.extend(pager.live_buffers().map(whole));
                    named[first..].sort_unstable_by_key(|&(serial, _)| serial);
                }
            }
        }
        named
    }
}

impl Runtime {
    /// Whether it writes a recording or a timeline, and so cares which calls wait.
    #[inline]
    pub fn is_observed(&self) -> bool {
        self.shared.observer.is_some()
    }

    /// [`submit`](Self::submit), with the work timed and recorded.
    ///
    /// # Safety
    /// The queue must be valid, and not capturing.
    #[cold]
    pub(super) unsafe fn submit_observed<T>(
        &self,
        observer: &Observer,
        (queue, operation): (Queue, Operation),
        uses: &[Use],
        enqueue: impl FnOnce() -> T,
    ) -> Result<T> {
        let (_visit, mut state) = (observer.visit(), self.shared.lock());
        let (place, info) = self.shared.place(&mut state, queue)?;
        let named = self.shared.named(&state.pager, uses);
        drop(state);
        let stream = Stream { context: info.context, ..queue.stream };
        // SAFETY: as the caller promises.
        let enqueue = || unsafe { observer.launch((stream, &place), &operation, &named, enqueue) };
        self.submit_marked(queue, Some(&operation), uses, enqueue, |_, _, _| {})
    }

    /// Calls `wait`, which blocks the host until `awaited` has finished and says whether it did.
    ///
    /// # Safety
    /// A queue must be valid, and not capturing, if the wait succeeds.
    pub unsafe fn host_wait(&self, awaited: Awaited, wait: impl FnOnce() -> bool) {
        let (visit, span) = (self.shared.visit(), self.shared.span("synchronize"));
        let has_waited = wait();
        drop(span);
        let Some((observer, visit)) = self.shared.observer.as_ref().zip(visit.filter(|_| has_waited)) else {
            return;
        };
        match awaited {
            Awaited::Queue(queue) => self.shared.note_on(queue, Recorder::synchronized),
            Awaited::Event(event) => {
                _ = observer.record(|recorder| recorder.synchronized_event(event, visit.is_slow()))
            }
            Awaited::Everything => _ = observer.record(Recorder::synchronized_all),
        }
    }

    /// Forgets the names of operations, before their keys can be used again.
    pub fn forget_operations(&self) {
        self.shared.observer.iter().for_each(|observer| observer.forget_names());
    }
}
