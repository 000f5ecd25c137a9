//! Offsets in one block for buffers whose lifetimes are known beforehand.

mod check;
pub mod csv;
mod problem;
mod search;

pub use check::{Fault, check};
pub use problem::{PastLimit, Problem};
pub use search::{Outcome, Search};

/// A buffer that is live from `lower` up to, but not including, `upper`.
///
/// Over all the buffers of a problem, sizes and alignments must add up to at most 2⁶².
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lifetime {
    /// When it is first live.
    pub lower: i64,
    /// When it is no longer live.
    pub upper: i64,
    /// Its bytes.
    pub size: u64,
    /// Its offset is a multiple of this, which is at least 1.
    pub alignment: u64,
}

/// The largest sum of the sizes of the buffers that are live at once. No plan is smaller.
pub fn lower_bound(buffers: &[Lifetime]) -> u64 {
    let lasting = buffers.iter().filter(|buffer| buffer.lower < buffer.upper);
    let mut changes: Vec<_> =
        lasting.flat_map(|one| [(one.lower, one.size as i64), (one.upper, -(one.size as i64))]).collect();
    changes.sort_unstable();
    let sums = changes.iter().scan(0, |live, (_, change)| {
        *live += change;
        Some(*live)
    });
    sums.max().unwrap_or(0) as u64
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
