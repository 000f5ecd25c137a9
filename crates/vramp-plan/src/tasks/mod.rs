//! Decisions about tasks that declare their data: what waits for what, where each runs, and what leaves.

mod lanes;
mod order;
mod placement;
mod victims;

pub use lanes::{LANES, Lanes, Slot, lay_out};
pub use order::{History, Order};
pub use placement::{Placer, Whereabouts};
pub use victims::{Resident, victim};

/// What a task does with some data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It reads it.
    Read,
    /// It writes all of it, and reads only what it has written.
    Write,
    /// It may do both.
    ReadWrite,
}

impl Access {
    /// Whether the earlier bytes matter.
    pub fn reads(self) -> bool {
        self != Access::Write
    }

    /// Whether the bytes may change.
    pub fn writes(self) -> bool {
        self != Access::Read
    }

    /// Both at once.
    pub fn and(self, other: Access) -> Access {
        if self == other { self } else { Access::ReadWrite }
    }

    /// This, and `later` after it.
    pub fn then(self, later: Access) -> Access {
        if self == Access::Write { self } else { self.and(later) }
    }
}
