//! What is known about the order of work on streams: what has finished, and what must run first.

use smallvec::SmallVec;

/// A stream, numbered densely from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamId(pub u32);

/// The end of a stream's first `ticket` pieces of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    /// The stream.
    pub stream: StreamId,
    /// How many pieces of work it had been given.
    pub ticket: u64,
}

/// The latest mark on each of some streams.
#[derive(Clone, Debug, Default)]
pub struct Marks(SmallVec<[Mark; 1]>);

impl Marks {
    /// Adds `mark`, unless a later one of its stream is there.
    #[inline]
    pub fn add(&mut self, mark: Mark) {
        match self.0.iter_mut().find(|known| known.stream == mark.stream) {
            Some(known) => known.ticket = known.ticket.max(mark.ticket),
            None => self.0.push(mark),
        }
    }

    #[inline]
    pub(crate) fn add_all(&mut self, other: &Marks) {
        other.iter().for_each(|mark| self.add(mark));
    }

    /// Whether there is no mark.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The marks, in no order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Mark> + '_ {
        self.0.iter().copied()
    }
}

#[derive(Debug, Default)]
struct Clock {
    submitted: u64,
    passed: u64,
    /// Other streams' marks that this one waits for, each with the ticket of the wait.
    waits: Vec<(Mark, u64)>,
    /// What `passed` was when a wait last expired on this stream's work.
    stalled_at: Option<u64>,
}

/// The progress of every stream.
#[derive(Debug, Default)]
pub struct Clocks(Vec<Clock>);

impl Clocks {
    /// Adds an idle stream.
    pub fn add_stream(&mut self) -> StreamId {
        self.0.push(Clock::default());
        StreamId(self.0.len() as u32 - 1)
    }

    /// The end of all work that `stream` has been given.
    #[inline]
    pub fn now(&self, stream: StreamId) -> Mark {
        Mark { stream, ticket: self.0[stream.0 as usize].submitted }
    }

    /// Notes that work up to `mark` is queued.
    pub fn submit(&mut self, mark: Mark) {
        let clock = &mut self.0[mark.stream.0 as usize];
        clock.submitted = clock.submitted.max(mark.ticket);
    }

    /// Notes that work up to `mark` has finished.
    pub fn pass(&mut self, mark: Mark) {
        let clock = &mut self.0[mark.stream.0 as usize];
        clock.passed = clock.passed.max(mark.ticket);
        clock.submitted = clock.submitted.max(mark.ticket);
    }

    /// The unfinished work that an event recorded on `stream` now would stand for.
    pub fn history(&self, stream: StreamId) -> Marks {
        let waits = self.0[stream.0 as usize].waits.iter().map(|&(mark, _)| mark);
        Marks(waits.chain([self.now(stream)]).filter(|&mark| !self.has_passed(mark)).collect())
    }

    /// Notes that the piece of work that ends at `wait` waits for `history`.
    pub fn wait_for(&mut self, wait: Mark, history: &Marks) {
        self.submit(wait);
        let waits = &mut self.0[wait.stream.0 as usize].waits;
        for mark in history.iter().filter(|mark| mark.stream != wait.stream) {
            match waits.iter_mut().find(|(known, _)| known.stream == mark.stream) {
                Some(known) if known.0.ticket < mark.ticket => *known = (mark, wait.ticket),
                Some(_) => {}
                None => waits.push((mark, wait.ticket)),
            }
        }
    }

    /// Whether the work up to `mark` is known to have finished.
    #[inline]
    pub fn has_passed(&self, mark: Mark) -> bool {
        mark.ticket <= self.0[mark.stream.0 as usize].passed
    }

    /// Whether all of `marks` have passed.
    #[inline]
    pub fn have_passed(&self, marks: &Marks) -> bool {
        marks.iter().all(|mark| self.has_passed(mark))
    }

    /// Whether work queued after `point` is sure to run after `marks`. Work that follows no point
    /// may run at any time from now.
    #[inline]
    pub(crate) fn precede(&self, marks: &Marks, point: Option<Mark>) -> bool {
        marks.iter().all(|mark| self.has_passed(mark) || point.is_some_and(|point| self.follows(point, mark)))
    }

    #[inline]
    pub(crate) fn follows(&self, point: Mark, mark: Mark) -> bool {
        if point.stream == mark.stream {
            return mark.ticket <= point.ticket;
        }
        self.0[point.stream.0 as usize].waits.iter().any(|&(awaited, since)| {
            awaited.stream == mark.stream && mark.ticket <= awaited.ticket && since <= point.ticket
        })
    }

    /// The end of all unfinished work.
    pub fn unfinished(&self) -> Marks {
        let ends = (0..self.0.len() as u32).map(|stream| self.now(StreamId(stream)));
        Marks(ends.filter(|&mark| !self.has_passed(mark)).collect())
    }

    /// Calls every stream with unfinished work stalled, until it moves again.
    pub(crate) fn declare_stalled(&mut self) {
        for clock in self.0.iter_mut().filter(|clock| clock.passed < clock.submitted) {
            clock.stalled_at = Some(clock.passed);
        }
    }

    /// Whether `mark` is unfinished work on a stalled stream.
    pub(crate) fn is_stalled(&self, mark: Mark) -> bool {
        let clock = &self.0[mark.stream.0 as usize];
        clock.passed < mark.ticket && clock.stalled_at == Some(clock.passed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_order_later_work_only_and_carry_across_streams() {
        let mut clocks = Clocks::default();
        let [a, b, c] = [(); 3].map(|()| clocks.add_stream());
        let at = |stream, ticket| Mark { stream, ticket };
        clocks.submit(at(a, 5));
        let work = clocks.history(a);
        clocks.wait_for(at(b, 3), &work);
        clocks.wait_for(at(c, 1), &clocks.history(b));

        assert!(clocks.precede(&work, Some(at(b, 3))) && clocks.precede(&work, Some(at(c, 1))));
        assert!(!clocks.precede(&work, Some(at(b, 2))) && !clocks.precede(&work, Some(at(a, 4))));
        assert!(!clocks.precede(&work, None));
        clocks.pass(at(a, 5));
        assert!(clocks.precede(&work, None));
    }
}
