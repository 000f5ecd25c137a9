//! Learns how far a stream has come, from an event recorded after each piece of work.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use vramp_device::{Device, Error, Event, Result, Stream};

/// With this many events unfinished, finished ones are looked for before a new one is made.
const EVENTS_BEFORE_REUSE: usize = 64;
/// With this many, the newest is recorded again instead.
const MOST_EVENTS: usize = 2048;

/// One stream's events. Its stream must stay valid for as long as `fence` is called.
pub(super) struct Timeline {
    stream: Stream,
    /// The last ticket given out. It is raised before that ticket's event is recorded.
    issued: Arc<AtomicU64>,
    passed: u64,
    /// The last ticket, if its event could not be recorded, and why.
    lost: Option<(u64, Error)>,
    pending: VecDeque<(u64, Event)>,
    spare: Vec<Event>,
}

impl Timeline {
    /// Counts on from `issued`.
    pub fn new(stream: Stream, issued: Arc<AtomicU64>) -> Self {
        let passed = issued.load(SeqCst);
        Timeline { stream, passed, lost: None, issued, pending: VecDeque::new(), spare: Vec::new() }
    }

    pub fn passed(&self) -> u64 {
        self.passed
    }

    /// Gives the work queued so far a ticket. If that fails, it passes after `mend` or with the next.
    pub fn fence(&mut self, device: &dyn Device) -> (u64, Result<()>) {
        let ticket = self.issued.fetch_add(1, SeqCst) + 1;
        (ticket, self.record(ticket, device))
    }

    /// Tries the last fence again if it failed. The stream must be valid, and not capturing.
    pub fn mend(&mut self, device: &dyn Device) -> Result<()> {
        self.lost.take().map_or(Ok(()), |(ticket, _)| self.record(ticket, device))
    }

    /// Fails while the last fence is lost, since nothing can then follow its work or see it end.
    pub fn check(&self) -> Result<()> {
        self.lost.as_ref().map_or(Ok(()), |(_, error)| Err(error.clone()))
    }

    fn record(&mut self, ticket: u64, device: &dyn Device) -> Result<()> {
        self.lost = None;
        self.try_record(ticket, device).inspect_err(|error| self.lost = Some((ticket, error.clone())))
    }

    fn try_record(&mut self, ticket: u64, device: &dyn Device) -> Result<()> {
        let event = self.take_event(device)?;
        // SAFETY: the event is this timeline's own, and the stream is valid.
        unsafe { device.record(event, self.stream) }.inspect_err(|_| self.spare.push(event))?;
        self.pending.push_back((ticket, event));
        Ok(())
    }

    /// Makes later work on `stream`, which must be valid, wait for `ticket`.
    pub fn hold_back(&self, stream: Stream, ticket: u64, device: &dyn Device) -> Result<()> {
        match self.pending.get(self.pending.partition_point(|&(earlier, _)| earlier < ticket)) {
            _ if ticket <= self.passed => Ok(()),
            // SAFETY: the event is this timeline's own, and the stream is valid.
            Some(&(_, event)) => unsafe { device.wait(stream, event) },
            None => self.check(),
        }
    }

    fn take_event(&mut self, device: &dyn Device) -> Result<Event> {
        if self.spare.is_empty() && self.pending.len() >= EVENTS_BEFORE_REUSE {
            self.poll(device)?;
        }
        match self.spare.pop() {
            Some(event) => Ok(event),
            None if self.pending.len() >= MOST_EVENTS => Ok(self.pending.pop_back().expect("not empty").1),
            // SAFETY: the stream is valid.
            None => unsafe { device.create_event(self.stream) },
        }
    }

    /// The last ticket that has passed. Events complete in order, so it gallops, then bisects.
    pub fn poll(&mut self, device: &dyn Device) -> Result<u64> {
        let (mut complete, mut incomplete, mut stride) = (0, self.pending.len(), 1);
        while complete < incomplete {
            let probe = complete + (stride - 1).min((incomplete - complete) / 2);
            // SAFETY: the event is this timeline's own.
            if unsafe { device.is_complete(self.pending[probe].1) }? {
                (complete, stride) = (probe + 1, stride * 8);
            } else {
                incomplete = probe;
            }
        }
        for (ticket, event) in self.pending.drain(..complete) {
            self.passed = ticket;
            self.spare.push(event);
        }
        Ok(self.passed)
    }

    /// Destroys its events, and returns its last ticket. Its work must have finished.
    pub fn close(&mut self, device: &dyn Device) -> u64 {
        for event in self.pending.drain(..).map(|(_, event)| event).chain(self.spare.drain(..)) {
            // SAFETY: the event is this timeline's own. A failure leaks nothing but the event.
            _ = unsafe { device.destroy_event(event) };
        }
        (self.passed, self.lost) = (self.issued.load(SeqCst), None);
        self.passed
    }
}
