//! The bounds past which [`read`](super::read) refuses a file. They keep its time and memory
//! finite whatever the file holds.

/// The most bytes that a file may hold once unpacked.
pub(crate) const MAX_UNPACKED_BYTES: u64 = 2 << 30;

/// The deepest that a pickle's lists, tuples and dictionaries may nest. A snapshot needs 7 levels.
pub const MAX_NESTING: u8 = 64;

/// The most distinct objects in a pickle. An event takes about five; shared ones count once.
pub(crate) const MAX_OBJECTS: usize = 50_000_000;

/// The most values that a pickle may leave waiting for their container. Python fills lists in
/// batches of 1000, but another writer may fill one with all its events at once.
pub(crate) const MAX_PENDING_VALUES: usize = 1 << 24;

/// The longest row of a CSV file, and how far into the file its header may lie.
pub(crate) const MAX_ROW_BYTES: usize = 64 << 10;

/// The most bytes that a trace may have live at once, so that sums of its sizes fit in 64 bits.
pub const MAX_LIVE_BYTES: u64 = 1 << 60;

/// The most events in a vramp trace.
pub(crate) const MAX_EVENTS: u64 = 50_000_000;

/// The most buffers that the launches of a vramp trace may name, added up.
pub(crate) const MAX_USES: u64 = 100_000_000;

/// The most operations in a vramp trace.
pub const MAX_OPERATIONS: u64 = 1_000_000;

/// The most text in a pickle whose call sites are read, and the most in those call sites.
pub(crate) const MAX_TEXT_BYTES: usize = 512 << 20;

/// The longest name of an operation, and how much of a frame's name or file is kept.
pub const MAX_NAME_BYTES: usize = 4096;

/// The most streams in a vramp trace.
pub const MAX_STREAMS: u64 = 1 << 16;

/// The most host and device time in a vramp trace, so that sums of its times fit in 64 bits.
pub const MAX_NANOS: u64 = 1 << 60;
