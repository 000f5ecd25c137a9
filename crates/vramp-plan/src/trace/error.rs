//! Why a file could not be read as a trace. Every message is one line.

use std::io;

use super::VERSION;
use super::limits::MAX_UNPACKED_BYTES;
use crate::size::Bytes;

/// A file that gives no trace. Offsets count unpacked bytes from 0, and lines count from 1.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The input itself failed.
    #[error("reading failed at byte {offset}: {cause}")]
    Io {
        /// How much had been read.
        offset: u64,
        /// What the system said.
        cause: io::Error,
    },
    /// The gzip layer is cut short or damaged.
    #[error(
        "the gzip data is cut short or damaged after {offset} unpacked bytes ({cause}); copy the file again"
    )]
    Gzip {
        /// How much had been unpacked.
        offset: u64,
        /// What the decoder said.
        cause: io::Error,
    },
    /// The file is larger than `MAX_UNPACKED_BYTES`.
    #[error("the file unpacks to more than the limit of {}; record fewer steps", Bytes(MAX_UNPACKED_BYTES))]
    TooLarge,
    /// The file is in no known format.
    #[error(
        "{found}; expected a vramp trace, a PyTorch memory snapshot (a pickle of protocol 2 to 5) or an RMM log \
         (CSV with the columns Action, Pointer, Size and Stream), plain or gzipped"
    )]
    UnknownFormat {
        /// What the file seems to be.
        found: &'static str,
    },
    /// A vramp trace is of a later version of the format.
    #[error(
        "the trace is of format version {version}, and this vramp reads up to version {VERSION}; upgrade vramp"
    )]
    NewerVersion {
        /// The file's version.
        version: u32,
    },
    /// A vramp trace is damaged.
    #[error("byte {offset} of the trace: {cause}; the file is damaged, so copy or record it again")]
    Trace {
        /// How much had been read.
        offset: u64,
        /// What is wrong there.
        cause: String,
    },
    /// A vramp trace is past one of the [`limits`](super::limits).
    #[error("byte {offset} of the trace: it passes the limit of {limit} {what}; record fewer steps")]
    PastLimit {
        /// How much had been read.
        offset: u64,
        /// The limit.
        limit: u64,
        /// What the limit counts.
        what: &'static str,
    },
    /// The pickle is malformed, past a limit, or more than data.
    #[error("byte {offset} of the pickle: {cause}")]
    Pickle {
        /// Where the opcode at fault starts.
        offset: u64,
        /// What is wrong there.
        cause: String,
    },
    /// The pickle is sound, but its contents are not those of a snapshot.
    #[error("{place}: {cause}")]
    Snapshot {
        /// The object at fault, as Python would index it.
        place: String,
        /// What is wrong with it.
        cause: String,
    },
    /// A row of a CSV file is wrong.
    #[error("line {line}: {cause}")]
    Row {
        /// Where the row starts.
        line: u64,
        /// What is wrong with it.
        cause: String,
    },
    /// The file is sound, but records no allocation.
    #[error("the file records no allocation; {advice}")]
    NoAllocations {
        /// How to get a file that does.
        advice: &'static str,
    },
}

/// Recovers the error that the byte source sent through the `Read` interface.
impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|cause| ReadError::Io { offset: 0, cause })
    }
}

/// Text from a file, made short and fit for a one-line message.
pub(crate) fn quoted(text: &str) -> String {
    let start: String = text.chars().take(40).collect();
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}
