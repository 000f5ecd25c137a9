//! What a program did with its memory, in order, whichever tool recorded it.

mod builder;
mod error;
mod journal;
pub mod limits;
mod native;
mod pickle;
mod recording;
mod rmm;
mod snapshot;
mod source;
pub(crate) mod spreadsheet;

use std::ops::Range;

pub use error::ReadError;
pub(crate) use error::quoted;
pub use journal::{Block, Change, Journal, Origin, Site};
pub use native::{MAGIC, VERSION, Writer, write};
pub use recording::{Format, PassedOver, Recording, Tally, read};
pub use source::Unpacked;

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
    /// A kernel, a copy, a memset or a graph is queued.
    Launch {
        /// What runs, as an index into [`Trace::operations`].
        operation: u32,
        /// The stream that it runs on.
        stream: u32,
        /// The live buffers that it names, if any: in the order of its parameters, without repeats.
        uses: Vec<Used>,
        /// Its time on the device.
        nanos: u64,
    },
    /// The program spends host time of its own before its next event. That includes the driver's
    /// ordinary cost of the call, but no time spent waiting for vramp or for the device.
    Think {
        /// How long.
        nanos: u64,
    },
    /// A stream's later work waits for work that another has been given.
    Wait {
        /// The stream that waits.
        stream: u32,
        /// The stream that it waits for.
        on: u32,
        /// How many of the latest launches of `on` it does not wait for.
        launches_back: u32,
    },
    /// The host waits until a stream has finished its launches and its waits.
    Sync {
        /// The stream, or `None` for all.
        stream: Option<u32>,
    },
}

/// Memory that a launch names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Used {
    /// The buffer's number.
    pub buffer: u32,
    /// Offsets within the buffer, never empty, or `None` for all of it.
    pub part: Option<Range<u64>>,
}

/// The events of one device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trace {
    /// The events, oldest first.
    pub events: Vec<Event>,
    /// The name of each operation. Several may have the same.
    pub operations: Vec<String>,
}

/// A trace without operations, whose events must include no launch.
impl From<Vec<Event>> for Trace {
    fn from(events: Vec<Event>) -> Self {
        Trace { events, operations: Vec::new() }
    }
}

impl Trace {
    /// How many buffers are allocated, zero-sized ones included.
    pub fn allocations(&self) -> u64 {
        self.events.iter().filter(|event| matches!(event, Event::Allocate { .. })).count() as u64
    }

    /// How many launches there are, whether or not they name a buffer.
    pub fn launches(&self) -> u64 {
        self.events.iter().filter(|event| matches!(event, Event::Launch { .. })).count() as u64
    }

    /// The trace up to and including its first `launches` launches, or `None` if it has fewer.
    pub fn start(&self, launches: u64) -> Option<Trace> {
        let Some(last) = launches.checked_sub(1) else { return Some(Trace::default()) };
        let mut ends = (1..).zip(&self.events).filter(|(_, event)| matches!(event, Event::Launch { .. }));
        let (end, _) = ends.nth(usize::try_from(last).ok()?)?;
        Some(Trace { events: self.events[..end].to_vec(), operations: self.operations.clone() })
    }

    /// The largest sum of the sizes of the buffers that are live at once.
    ///
    /// ```
    /// # use vramp_plan::trace::{Event, Trace};
    /// let allocate = |bytes| Event::Allocate { bytes, stream: 0 };
    /// let free = |buffer| Event::Free { buffer, stream: 0 };
    /// let trace = Trace::from(vec![allocate(5), allocate(3), free(0), allocate(4)]);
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
                _ => {}
            }
        }
        peak
    }
}
