//! Named buffers within the limits that the search relies on, from a table or from a trace.

use super::{Lifetime, gcd};
use crate::trace::{Event, Trace};

/// The most buffers in a problem.
pub(crate) const MAX_BUFFERS: usize = 1_000_000;

/// The most that a problem's sizes and alignments may add up to.
pub(crate) const MAX_TOTAL_BYTES: u64 = 1 << 62;

/// Buffers to place. Whoever adds them keeps their ids distinct.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problem {
    ids: Vec<String>,
    lifetimes: Vec<Lifetime>,
    total: u64,
}

/// A problem that is too large to plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PastLimit {
    /// It has more than `MAX_BUFFERS`.
    #[error("there are more buffers than the limit of {MAX_BUFFERS}; plan fewer steps of the program")]
    Buffers,
    /// It has more than `MAX_TOTAL_BYTES`.
    #[error("sizes and alignments add up to more than the limit of 2^62 bytes; check their unit")]
    Bytes,
}

impl Problem {
    /// Each buffer's id.
    pub fn ids(&self) -> &[String] {
        &self.ids
    }

    /// Each buffer's lifetime, in the same order.
    pub fn lifetimes(&self) -> &[Lifetime] {
        &self.lifetimes
    }

    /// Adds a buffer.
    pub fn add(&mut self, id: String, lifetime: Lifetime) -> Result<(), PastLimit> {
        if self.ids.len() == MAX_BUFFERS {
            return Err(PastLimit::Buffers);
        }
        let total = self.total.saturating_add(lifetime.size).saturating_add(lifetime.alignment);
        if total > MAX_TOTAL_BYTES {
            return Err(PastLimit::Bytes);
        }
        self.total = total;
        self.ids.push(id);
        self.lifetimes.push(lifetime);
        Ok(())
    }

    /// The same buffers, with offsets that must also be multiples of `alignment`, which is above 0.
    pub fn aligned(self, alignment: u64) -> Result<Problem, PastLimit> {
        let mut aligned = Problem::default();
        for (id, lifetime) in self.ids.into_iter().zip(self.lifetimes) {
            let alignment = common_multiple(lifetime.alignment, alignment);
            aligned.add(id, Lifetime { alignment, ..lifetime })?;
        }
        Ok(aligned)
    }

    /// What the block's own address must be a multiple of, or `u64::MAX` if that is too large.
    pub fn alignment(&self) -> u64 {
        self.lifetimes.iter().map(|lifetime| lifetime.alignment).fold(1, common_multiple)
    }

    /// A trace's buffers, whose ids count allocations from 0. Time counts allocations and frees in the
    /// order of the trace, whatever their streams, so a plan holds for work that runs in that order.
    ///
    /// ```
    /// # use vramp_plan::{offsets::Problem, trace::{Event, Trace}};
    /// let allocate = |bytes| Event::Allocate { bytes, stream: 0 };
    /// let trace = Trace::from(vec![allocate(5), allocate(3), Event::Free { buffer: 0, stream: 1 }, allocate(4)]);
    /// let problem = Problem::of_trace(&trace).unwrap();
    /// let times: Vec<_> = problem.lifetimes().iter().map(|one| one.lower..one.upper).collect();
    /// assert_eq!(times, [0..2, 1..4, 3..4]);
    /// ```
    pub fn of_trace(trace: &Trace) -> Result<Problem, PastLimit> {
        let events =
            trace.events.iter().filter(|event| matches!(event, Event::Allocate { .. } | Event::Free { .. }));
        let (end, mut problem) = (events.clone().count() as i64, Problem::default());
        for (now, event) in (0..).zip(events) {
            match *event {
                Event::Allocate { bytes, .. } => {
                    let lifetime = Lifetime { lower: now, upper: end, size: bytes, alignment: 1 };
                    problem.add(problem.ids.len().to_string(), lifetime)?;
                }
                Event::Free { buffer, .. } => problem.lifetimes[buffer as usize].upper = now,
                _ => {}
            }
        }
        Ok(problem)
    }
}

/// The least one, or `u64::MAX` if that is larger.
fn common_multiple(a: u64, b: u64) -> u64 {
    (a / gcd(a, b)).saturating_mul(b)
}
