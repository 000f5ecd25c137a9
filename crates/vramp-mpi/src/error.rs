//! Why an MPI call failed, and how the program hears of it.

use std::fmt;

use vramp_capi::VRAMP_ERROR_OUT_OF_MEMORY;
use vramp_capi::figures::say;

use crate::{Call, Mpi, Word};

/// A call's outcome.
pub type Result<T> = std::result::Result<T, Error>;

/// A failed call.
#[derive(Debug)]
pub enum Error {
    /// The library gave this code, and has called the error handler itself.
    Native(i32),
    /// The call cannot be made like this.
    Unsupported(String),
    /// vramp failed on another rank of a collective call.
    Elsewhere,
    /// No device memory is involved after all, so the call goes on as the program made it.
    NotOurs,
    /// vramp itself failed.
    Own(Box<vramp_capi::Error>),
}

impl Error {
    /// A call that cannot be made like this. The text follows the call's name.
    pub fn unsupported(text: impl ToString) -> Error {
        Error::Unsupported(text.to_string())
    }

    /// The code that the library gave for `outcome`, or one that no library gives.
    pub fn code_of(outcome: &Result<()>) -> i32 {
        match outcome {
            Ok(()) => 0,
            Err(Error::Native(code)) => *code,
            Err(_) => -1,
        }
    }

    /// The outcome that a code of the library stands for.
    pub fn check(code: i32) -> Result<()> {
        if code == 0 { Ok(()) } else { Err(Error::Native(code)) }
    }
}

impl<Cause: Into<vramp_capi::Error>> From<Cause> for Error {
    fn from(cause: Cause) -> Error {
        Error::Own(Box::new(cause.into()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::Native(code) => write!(f, "the MPI library gave error {code}"),
            Error::Unsupported(text) => f.write_str(text),
            Error::Elsewhere => f.write_str("it failed on another rank, whose message says why"),
            Error::NotOurs => f.write_str("it involves no device memory"),
            Error::Own(error) => error.fmt(f),
        }
    }
}

impl Mpi {
    /// Says why `call` failed, calls the error handler of its communicator, window or file or else the
    /// world's, and gives the code. The library's own errors have been through all that.
    #[cold]
    pub fn fail(&self, call: &Call, arguments: &[Word], error: Error) -> i32 {
        let code = match &error {
            Error::Native(code) => return *code,
            Error::Unsupported(_) => self.err_unsupported,
            Error::Own(error) if error.status() == VRAMP_ERROR_OUT_OF_MEMORY => self.err_no_memory,
            Error::Own(_) | Error::Elsewhere | Error::NotOurs => self.err_other,
        };
        say(format_args!("{}: {error}", call.name));
        // SAFETY: the library checks the handle, as it would have in the call that failed.
        _ = unsafe {
            match ["comm", "window", "file"].map(|name| call.named(name, arguments)) {
                [None, Some(window), _] => native!(PMPI_Win_call_errhandler(window, code)),
                [None, _, Some(file)] => native!(PMPI_File_call_errhandler(file, code)),
                [comm, ..] => native!(PMPI_Comm_call_errhandler(comm.unwrap_or(self.comm_world), code)),
            }
        };
        code
    }
}
