//! What a program did with its memory, in order, whichever tool recorded it.

mod builder;
mod error;
pub mod limits;
mod pickle;
mod recording;
mod rmm;
mod snapshot;
mod source;
mod spreadsheet;

pub use error::ReadError;
pub use recording::{Format, PassedOver, Recording, Tally, read};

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

impl Trace {
    /// How many buffers are allocated, zero-sized ones included.
    pub fn allocations(&self) -> u64 {
        self.events.iter().filter(|event| matches!(event, Event::Allocate { .. })).count() as u64
    }

    /// The largest sum of the sizes of the buffers that are live at once.
    ///
    /// ```
    /// # use vramp_plan::trace::{Event, Trace};
    /// let allocate = |bytes| Event::Allocate { bytes, stream: 0 };
    /// let free = |buffer| Event::Free { buffer, stream: 0 };
    /// let trace = Trace { events: vec![allocate(5), allocate(3), free(0), allocate(4)] };
    /// assert_eq!((trace.allocations(), trace.peak_live_bytes()), (3, 8));
    /// ```
    ///
    /// # Panics
    /// If a buffer is freed before it is allocated, which never happens in a trace from [`read`].
    pub fn peak_live_bytes(&self) -> u64 {
        let mut sizes = Vec::new();
        let (mut live, mut peak) = (0, 0);
        for event in &self.events {
            match *event {
                Event::Allocate { bytes, .. } => {
                    sizes.push(bytes);
                    live += bytes;
                    peak = peak.max(live);
                }
                Event::Free { buffer, .. } => live -= sizes[buffer as usize],
            }
        }
        peak
    }
}
