//! The streams of a modelled device: when each launch ends.

use std::collections::VecDeque;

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
pub(super) struct Streams(Vec<Stream>);

impl Streams {
    pub fn id(&mut self, number: u32, clocks: &mut Clocks) -> StreamId {
        while self.0.len() <= number as usize {
            self.0.push(Stream::default());
            clocks.add_stream();
        }
        StreamId(number)
    }

    fn push(&mut self, stream: StreamId, start: Time, launch: Option<Time>, clocks: &mut Clocks) -> Mark {
        let mark = Mark { stream, ticket: clocks.now(stream).ticket + 1 };
        let stream = &mut self.0[stream.0 as usize];
        stream.idle_at = stream.idle_at.max(start).saturating_add(launch.unwrap_or(0));
        stream.pending.push_back((mark.ticket, stream.idle_at, launch.is_some()));
        clocks.submit(mark);
        mark
    }

    pub fn launch(&mut self, stream: StreamId, now: Time, nanos: Time, clocks: &mut Clocks) -> Mark {
        self.push(stream, now, Some(nanos), clocks)
    }

    /// Makes `stream` wait for all of `on`'s work but its last `launches_back` launches.
    pub fn wait(&mut self, stream: StreamId, on: StreamId, launches_back: u32, clocks: &mut Clocks) {
        let mut passed_over = 0;
        let awaited = self.0[on.0 as usize].pending.iter().rev().find(|&&(_, _, is_launch)| {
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
        let pending = &self.0[stream.0 as usize].pending;
        pending.len().checked_sub(LAUNCH_QUEUE).map_or(0, |index| pending[index].1)
    }

    /// When one stream, or all, will have finished.
    pub fn idle_at(&self, stream: Option<u32>) -> Time {
        let streams = (0..).zip(&self.0).filter(|&(number, _)| stream.is_none_or(|stream| stream == number));
        streams.map(|(_, stream)| stream.idle_at).max().unwrap_or(0)
    }

    pub fn next_end(&self) -> Option<Time> {
        self.0.iter().filter_map(|stream| Some(stream.pending.front()?.1)).min()
    }

    pub fn advance(&mut self, now: Time, clocks: &mut Clocks) {
        for (id, stream) in (0..).map(StreamId).zip(&mut self.0) {
            while let Some(&(ticket, ..)) = stream.pending.front().filter(|&&(_, end, _)| end <= now) {
                clocks.pass(Mark { stream: id, ticket });
                stream.pending.pop_front();
            }
        }
    }
}
