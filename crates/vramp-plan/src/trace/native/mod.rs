//! vramp's own trace format, which `docs/traces.md` specifies: a header, then checksummed blocks
//! that carry records of varints.

mod blocks;
mod reader;
mod writer;

pub(super) use reader::read;
pub use writer::{Writer, write};

/// How every trace begins.
pub const MAGIC: [u8; 8] = *b"\x89VRAMP\r\n";
/// The version that is written, and the newest that is read.
pub const VERSION: u32 = 1;
const HEADER_BYTES: usize = MAGIC.len() + size_of::<u32>();

/// The first number of each record.
mod tag {
    pub const ALLOCATE: u64 = 1;
    pub const FREE: u64 = 2;
    pub const OPERATION: u64 = 3;
    pub const LAUNCH: u64 = 4;
    pub const DURATION: u64 = 5;
    pub const THINK: u64 = 6;
    pub const WAIT: u64 = 7;
    pub const SYNC: u64 = 8;
    pub const SYNC_ALL: u64 = 9;
    pub const END: u64 = 10;
}
