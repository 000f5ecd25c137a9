//! The streams of a modelled device: when each launch ends.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::machine::{LAUNCH_QUEUE, Time};
use crate::order::{Clocks, Mark, Marks, StreamId};

#[derive(Default)]
struct Stream {
    /// When its unfinished work ends, by ticket. A wait is not a launch.
    pending: VecDeque<(u64, Time, bool)>,
    idle_at: Time,
}

/// Each stream runs its work in order, at the recorded speed whatever else is running.
#[derive(Default)]
pub(super) struct Streams {
    streams: Vec<Stream>,
    /// When each piece of unfinished work ends, and on which stream.
    ends: BinaryHeap<Reverse<(Time, u32)>>,
    idle_at: Time,
}

impl Streams {
    pub fn id(&mut self, number: u32, clocks: &mut Clocks) -> StreamId {
        while self.streams.len() <= number as usize {
            self.streams.push(Stream::default());
            clocks.add_stream();
        }
        StreamId(number)
    }

    fn push(&mut self, stream: StreamId, start: Time, launch: Option<Time>, clocks: &mut Clocks) -> Mark {
        let mark = Mark { stream, ticket: clocks.now(stream).ticket + 1 };
        let stream = &mut self.streams[stream.0 as usize];
        stream.idle_at = stream.idle_at.max(start).saturating_add(launch.unwrap_or(0));
        stream.pending.push_back((mark.ticket, stream.idle_at, launch.is_some()));
        self.ends.push(Reverse((stream.idle_at, mark.stream.0)));
        self.idle_at = self.idle_at.max(stream.idle_at);
        clocks.submit(mark);
        mark
    }

    pub fn launch(&mut self, stream: StreamId, now: Time, nanos: Time, clocks: &mut Clocks) -> Mark {
        self.push(stream, now, Some(nanos), clocks)
    }

    /// Makes `stream` wait for all of `on`'s work but its last `launches_back` launches.
    pub fn wait(&mut self, stream: StreamId, on: StreamId, launches_back: u32, clocks: &mut Clocks) {
        let mut passed_over = 0;
        let awaited = self.streams[on.0 as usize].pending.iter().rev().find(|&&(_, _, is_launch)| {
            let is_awaited = passed_over == launches_back;
            passed_over += u32::from(is_launch);
            is_awaited
        });
        if let Some(&(ticket, end, _)) = awaited {
            let mut history = Marks::default();
            history.add(Mark { stream: on, ticket });
            let wait = self.push(stream, end, None, clocks);
            clocks.wait_for(wait, &history);
        }
    }

    /// When the host can queue more on `stream`.
    pub fn has_room_at(&self, stream: StreamId) -> Time {
        let pending = &self.streams[stream.0 as usize].pending;
        pending.len().checked_sub(LAUNCH_QUEUE).map_or(0, |index| pending[index].1)
    }

    /// When one stream, or all, will have finished.
    pub fn idle_at(&self, stream: Option<u32>) -> Time {
        stream.map_or(self.idle_at, |number| self.streams.get(number as usize).map_or(0, |it| it.idle_at))
    }

    pub fn next_end(&self) -> Option<Time> {
        self.ends.peek().map(|&Reverse((end, _))| end)
    }

    pub fn advance(&mut self, now: Time, clocks: &mut Clocks) {
        while let Some(&Reverse((_, number))) = self.ends.peek().filter(|Reverse((end, _))| *end <= now) {
            self.ends.pop();
            let (ticket, ..) =
                self.streams[number as usize].pending.pop_front().expect("each end has its work");
            clocks.pass(Mark { stream: StreamId(number), ticket });
        }
    }
}
