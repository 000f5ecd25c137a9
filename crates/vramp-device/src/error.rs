//! What can go wrong on a device.

/// A device call's outcome.
pub type Result<T> = std::result::Result<T, Error>;

/// A failed device call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The driver or the device is missing or unfit. The text names the cause and the way out.
    #[error("{0}")]
    Unavailable(String),
    /// The memory asked for is not there.
    #[error("{call} ran out of memory")]
    OutOfMemory {
        /// The call that failed.
        call: &'static str,
    },
    /// The driver refused a call, or reported an earlier fault.
    #[error("{call} failed: {text} (error {code})")]
    Driver {
        /// The call that failed.
        call: &'static str,
        /// The driver's own code; `errno` on the CPU back end.
        code: i32,
        /// The driver's words for the code.
        text: String,
    },
}
