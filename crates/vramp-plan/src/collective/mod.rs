//! Reductions across ranks, as the steps that one rank takes. They depend on the rank count and the size
//! alone, and each result is worked out once or in the same order everywhere, so all ranks and all runs get
//! the same bits. The operation must be associative and commutative. Counts are in elements.

mod allreduce;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use allreduce::Algorithm;

/// One of a rank's buffers. The input and the output may be the same memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Buffer {
    Input,
    Output,
    Scratch,
}

/// A buffer, and an element of it.
pub type Spot = (Buffer, u64);

/// Elements that go to another rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Outgoing {
    pub peer: usize,
    pub from: Spot,
    pub count: u64,
}

/// Elements that come from another rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Incoming {
    pub peer: usize,
    pub to: Spot,
    pub count: u64,
    /// This rank's elements that they are reduced with. Those of the lower rank are the first operand.
    pub with: Option<Spot>,
}

/// One step. It ends before the next begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Step {
    /// Both at once. What is sent is what was there before the step.
    Exchange(Option<Outgoing>, Option<Incoming>),
    /// Between places that are the same or do not overlap.
    Copy { to: Spot, from: Spot, count: u64 },
}

/// A rank and its steps so far.
#[derive(Debug)]
pub struct Plan {
    rank: usize,
    ranks: usize,
    /// The steps.
    pub steps: Vec<Step>,
    /// The elements of scratch that they need.
    pub scratch: u64,
}

fn outgoing(peer: usize, buffer: Buffer, part: &Range<u64>) -> Option<Outgoing> {
    Some(Outgoing { peer, from: (buffer, part.start), count: part.end - part.start })
}

/// Into a part of the output.
fn incoming(peer: usize, part: &Range<u64>, with: Option<Buffer>) -> Option<Incoming> {
    let with = with.map(|buffer| (buffer, part.start));
    Some(Incoming { peer, to: (Buffer::Output, part.start), count: part.end - part.start, with })
}

/// The start and the length of each segment of `count` elements.
fn segments(count: u64, longest: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..count).step_by(longest as usize).map(move |start| (start, longest.min(count - start)))
}

impl Plan {
    /// No steps yet, for one of `ranks`.
    pub fn new(rank: usize, ranks: usize) -> Plan {
        Plan { rank, ranks, steps: Vec::new(), scratch: 0 }
    }

    /// The ranks that it exchanges with, each of which has it among theirs.
    pub fn peers(&self) -> Vec<usize> {
        let of_step = |step: &Step| match *step {
            Step::Exchange(out, into) => [out.map(|out| out.peer), into.map(|into| into.peer)],
            Step::Copy { .. } => [None; 2],
        };
        let mut peers: Vec<_> = self.steps.iter().flat_map(of_step).flatten().collect();
        peers.sort_unstable();
        peers.dedup();
        peers
    }

    fn distances(&self) -> impl Iterator<Item = usize> + use<> {
        let ranks = self.ranks;
        (0..usize::BITS).map(|bit| 1 << bit).take_while(move |&distance| distance < ranks)
    }

    fn exchange(&mut self, out: Option<Outgoing>, into: Option<Incoming>) {
        if let Some(Incoming { to: (Buffer::Scratch, _), count, .. }) = into {
            self.scratch = self.scratch.max(count);
        }
        self.steps.extend((out.is_some() || into.is_some()).then_some(Step::Exchange(out, into)));
    }

    fn copy(&mut self, to: Spot, from: Spot, count: u64) {
        self.steps.extend((to != from).then_some(Step::Copy { to, from, count }));
    }

    /// Reduces to `root` up a binomial tree, a segment at a time.
    pub fn reduce(mut self, count: u64, root: usize, segment: u64) -> Plan {
        let (place, ranks) = ((self.rank + self.ranks - root) % self.ranks, self.ranks);
        let rank_at = |place: usize| (place + root) % ranks;
        for (start, count) in segments(count, segment) {
            let to = if place == 0 { (Buffer::Output, start) } else { (Buffer::Scratch, 0) };
            let mut from = (Buffer::Input, start);
            let children =
                self.distances().take_while(|distance| place & distance == 0 && place + distance < ranks);
            for peer in children.map(|distance| rank_at(place + distance)) {
                self.exchange(
                    None,
                    Some(Incoming { peer, to, count, with: Some(std::mem::replace(&mut from, to)) }),
                );
            }
            match place {
                0 => self.copy(to, from, count),
                _ => self.exchange(Some(Outgoing { peer: rank_at(place & (place - 1)), from, count }), None),
            }
        }
        self
    }

    /// Gives each rank the reduction of its block, which it gets from each other rank in turn. `starts` has the
    /// start of each block and then their end.
    pub fn reduce_scatter(mut self, starts: &[u64], is_in_place: bool, segment: u64) -> Plan {
        let (start, count) = (starts[self.rank], starts[self.rank + 1] - starts[self.rank]);
        // In place, the output's start holds input that has yet to be sent.
        let (mut from, to) = ((Buffer::Input, start), (Buffer::Output, if is_in_place { start } else { 0 }));
        for distance in 1..self.ranks {
            let [next, peer] =
                [distance, self.ranks - distance].map(|ahead| (self.rank + ahead) % self.ranks);
            let into = Incoming { peer, to, count, with: Some(std::mem::replace(&mut from, to)) };
            self.exchange(outgoing(next, Buffer::Input, &(starts[next]..starts[next + 1])), Some(into));
        }
        if !is_in_place || start == 0 || start >= count {
            self.copy((Buffer::Output, 0), from, count);
            return self;
        }
        self.scratch = segment.min(count);
        for (offset, count) in segments(count, segment) {
            self.copy((Buffer::Scratch, 0), (Buffer::Output, start + offset), count);
            self.copy((Buffer::Output, offset), (Buffer::Scratch, 0), count);
        }
        self
    }

    /// Gives each rank the reduction of the ranks below it, and of itself if `is_inclusive`, by doubling the
    /// distance at each step.
    pub fn scan(mut self, count: u64, is_inclusive: bool, segment: u64) -> Plan {
        let (rank, ranks) = (self.rank, self.ranks);
        for (start, count) in segments(count, if is_inclusive { count.max(1) } else { segment }) {
            let output = (Buffer::Output, start);
            let (mut from, to) =
                ((Buffer::Input, start), if is_inclusive { output } else { (Buffer::Scratch, 0) });
            let upwards = |distance, from| {
                Some(Outgoing { peer: rank + distance, from, count }).filter(|out| out.peer < ranks)
            };
            for distance in self.distances() {
                let into =
                    rank.checked_sub(distance).map(|peer| Incoming { peer, to, count, with: Some(from) });
                self.exchange(upwards(distance, from), into);
                from = into.map_or(from, |_| to);
            }
            if is_inclusive {
                self.copy(output, from, count);
            } else {
                let into = rank.checked_sub(1).map(|peer| Incoming { peer, to: output, count, with: None });
                self.exchange(upwards(1, from), into);
            }
        }
        self
    }
}
