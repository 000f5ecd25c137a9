//! Failed calls.

use std::fmt;
use std::mem::MaybeUninit;

use crate::c;

/// A call's outcome.
pub type Result<T> = std::result::Result<T, Error>;

/// A failed call. It displays as one line that names the cause and the way out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    text: String,
}

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A bad argument or setting.
    Invalid,
    /// Every tier is full, or the budget is too small.
    OutOfMemory,
    /// There is no driver or no GPU, or this set-up lacks a feature.
    Unavailable,
    /// The driver failed a call, or reported an earlier fault.
    Device,
    /// A file is missing, short, changed or damaged, or its disk is full.
    File,
    /// Not now: it is too late to configure, the stream is being captured, or this is a forked child.
    State,
    /// A bug in vramp, or an error of a newer `vramp run` that this version does not know.
    Internal,
    /// A task failed.
    Task,
}

impl Error {
    /// Its kind.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, text: String) -> Error {
        Error { kind, text }
    }

    pub(crate) fn invalid(text: String) -> Error {
        Error::new(ErrorKind::Invalid, text)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Error {}

/// Reads the status of the call that this thread has just made.
pub(crate) fn check(status: c::Status) -> Result<()> {
    let kind = match status {
        c::VRAMP_OK => return Ok(()),
        c::VRAMP_ERROR_INVALID => ErrorKind::Invalid,
        c::VRAMP_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        c::VRAMP_ERROR_UNAVAILABLE => ErrorKind::Unavailable,
        c::VRAMP_ERROR_DEVICE => ErrorKind::Device,
        c::VRAMP_ERROR_FILE => ErrorKind::File,
        c::VRAMP_ERROR_STATE => ErrorKind::State,
        c::VRAMP_ERROR_TASK => ErrorKind::Task,
        _ => ErrorKind::Internal,
    };
    // SAFETY: it is a C string until this thread's next failure.
    Err(Error { kind, text: unsafe { crate::copied(c::vramp_last_error()) } })
}

/// Makes a call that has one result.
///
/// # Safety
/// The call must write its result if it succeeds.
pub(crate) unsafe fn get<T>(call: impl FnOnce(*mut T) -> c::Status) -> Result<T> {
    let mut result = MaybeUninit::uninit();
    // SAFETY: as the caller promises.
    check(call(result.as_mut_ptr())).map(|()| unsafe { result.assume_init() })
}
