//! What a program did with its memory, in order, whichever tool recorded it.

/// One thing that a program did. Buffers are numbered from 0 in order of allocation, and streams
/// from 0 in order of first appearance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// The next buffer is allocated.
    Allocate {
        /// The size asked for, unrounded. It may be zero.
        bytes: u64,
        /// The stream that the allocation is ordered on.
        stream: u32,
    },
    /// A live buffer is freed.
    Free {
        /// The buffer's number.
        buffer: u32,
        /// The stream that the free is ordered on.
        stream: u32,
    },
}

/// The events of one device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trace {
    /// The events, oldest first.
    pub events: Vec<Event>,
}
