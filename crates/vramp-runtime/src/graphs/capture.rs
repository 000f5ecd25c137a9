//! Recording work from several streams into one template.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use vramp_device::graphs::{Graphs, Template};
use vramp_device::{Device, Event, Stream};

use super::Hooks;
use crate::{Error, Result};

/// The work that a lane had been given at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    capture: u64,
    lane: usize,
    event: Event,
}

/// An open capture. A lane is known by its place in the list that the capture began with.
pub struct Capture<'a> {
    device: &'a dyn Device,
    graphs: &'a dyn Graphs,
    hooks: Option<&'a dyn Hooks>,
    lanes: &'a [Stream],
    pub(crate) id: u64,
    /// Whether each lane is part of the capture. None is once it has ended.
    entered: Vec<bool>,
    /// Of each point. The first comes before all work.
    events: Vec<Event>,
}

impl<'a> Capture<'a> {
    /// # Safety
    /// The lanes must be the device's, and stay valid and the caller's alone while this lives.
    pub(crate) unsafe fn begin(
        device: &'a dyn Device,
        graphs: &'a dyn Graphs,
        hooks: Option<&'a dyn Hooks>,
        lanes: &'a [Stream],
    ) -> Result<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let (id, entered) = (NEXT.fetch_add(1, Relaxed), vec![false; lanes.len()]);
        hooks.into_iter().for_each(Hooks::capture_opens);
        let mut capture = Capture { device, graphs, hooks, lanes, id, entered, events: Vec::new() };
        // SAFETY: as the caller promises.
        unsafe { graphs.begin_capture(capture.stream(0)?) }?;
        capture.entered[0] = true;
        capture.mark(0)?;
        Ok(capture)
    }

    fn stream(&self, lane: usize) -> Result<Stream> {
        let missing =
            || Error::BadGraph(format!("a capture of {} lanes has no lane {lane}", self.lanes.len()));
        self.lanes.get(lane).copied().ok_or_else(missing)
    }

    /// Makes a lane part of the capture, after no work. That must come before work goes on it.
    pub fn enter(&mut self, lane: usize) -> Result<()> {
        let stream = self.stream(lane)?;
        if !self.entered[lane] {
            // SAFETY: the lane is valid, and the event is the capture's own.
            unsafe { self.device.wait(stream, self.events[0]) }?;
            self.entered[lane] = true;
        }
        Ok(())
    }

    /// Stands for the work on a lane so far.
    pub fn mark(&mut self, lane: usize) -> Result<Point> {
        self.enter(lane)?;
        // SAFETY: the lane is valid, and the event is new.
        unsafe {
            let event = self.device.create_event(self.lanes[lane])?;
            self.events.push(event);
            self.device.record(event, self.lanes[lane])?;
            Ok(Point { capture: self.id, lane, event })
        }
    }

    /// Makes the later work on a lane follow `point`.
    pub fn wait(&mut self, lane: usize, point: Point) -> Result<()> {
        if point.capture != self.id {
            return Err(Error::BadGraph("a capture cannot wait for a point of another".into()));
        }
        self.enter(lane)?;
        if point.lane != lane {
            // SAFETY: the lane is valid, and the event is the capture's own.
            unsafe { self.device.wait(self.lanes[lane], point.event) }?;
        }
        Ok(())
    }

    /// Joins the lanes, and ends the capture even if that fails.
    pub(crate) fn end(&mut self) -> Result<Template> {
        let forked: Vec<_> = (1..self.lanes.len()).filter(|&lane| self.entered[lane]).collect();
        let joined =
            forked.into_iter().try_for_each(|lane| self.mark(lane).and_then(|end| self.wait(0, end)));
        self.entered.fill(false);
        // SAFETY: the first lane began the capture, and the template is new.
        unsafe {
            let template = self.graphs.end_capture(self.lanes[0]).map_err(|error| {
                Error::BadGraph(format!(
                    "the work cannot be captured as a graph, since {error}; only queue work, on the stream that is given, and wait for none"
                ))
            })?;
            joined.inspect_err(|_| _ = self.graphs.destroy_template(template)).map(|()| template)
        }
    }
}

impl Drop for Capture<'_> {
    fn drop(&mut self) {
        // SAFETY: the template and the events are its own. A failure leaks nothing else.
        unsafe {
            if let Some(Ok(template)) = (self.entered.first() == Some(&true)).then(|| self.end()) {
                _ = self.graphs.destroy_template(template);
            }
            self.events.iter().for_each(|&event| _ = self.device.destroy_event(event));
        }
        self.hooks.into_iter().for_each(Hooks::capture_closes);
    }
}
