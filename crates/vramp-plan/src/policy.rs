//! Which page should leave VRAM first.

/// A page that could be evicted.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    /// The number of the last launch that named the page.
    pub last_use: u64,
}

/// An eviction order.
pub trait Policy: Send {
    /// Pages with a higher rank leave first.
    fn rank(&self, candidate: &Candidate) -> u64;
}

/// Evicts the page that was used longest ago.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lru;

impl Policy for Lru {
    fn rank(&self, candidate: &Candidate) -> u64 {
        u64::MAX - candidate.last_use
    }
}
