//! The simulated device's streams: work runs in order, some time after it is queued.

use std::collections::VecDeque;
use std::ops::Range;

use vramp_plan::order::{Mark, StreamId};

/// A kernel's read of some bytes of a buffer, and perhaps a write after it.
#[derive(Clone, Debug)]
pub struct Access {
    pub buffer: usize,
    pub range: Range<u64>,
    pub writes: bool,
    /// Whether the pager was told.
    pub named: bool,
}

#[derive(Debug)]
pub enum Work {
    Kernel(Vec<Access>),
    Wait(Mark),
}

#[derive(Default)]
struct Stream {
    queued: VecDeque<Work>,
    finished: u64,
}

pub struct Streams(Vec<Stream>);

impl Streams {
    pub fn new(count: u32) -> Self {
        Streams((0..count).map(|_| Stream::default()).collect())
    }

    pub fn ids(&self) -> impl Iterator<Item = StreamId> + use<> {
        (0..self.0.len() as u32).map(StreamId)
    }

    pub fn push(&mut self, stream: StreamId, work: Work) -> Mark {
        self.0[stream.0 as usize].queued.push_back(work);
        self.tail(stream)
    }

    pub fn tail(&self, stream: StreamId) -> Mark {
        let Stream { queued, finished } = &self.0[stream.0 as usize];
        Mark { stream, ticket: finished + queued.len() as u64 }
    }

    pub fn finished(&self, stream: StreamId) -> Mark {
        Mark { stream, ticket: self.0[stream.0 as usize].finished }
    }

    pub fn has_finished(&self, mark: Mark) -> bool {
        mark.ticket <= self.finished(mark.stream).ticket
    }

    /// Takes the stream's next piece of work, unless there is none or it has to wait.
    pub fn pop(&mut self, stream: StreamId) -> Option<Work> {
        if matches!(self.0[stream.0 as usize].queued.front()?, &Work::Wait(mark) if !self.has_finished(mark))
        {
            return None;
        }
        let stream = &mut self.0[stream.0 as usize];
        stream.finished += 1;
        stream.queued.pop_front()
    }

    /// What the queued kernels will touch.
    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.0.iter().flat_map(|stream| &stream.queued).flat_map(|work| match work {
            Work::Kernel(accesses) => &accesses[..],
            Work::Wait(_) => &[],
        })
    }
}
