//! Why a call failed: a status for the program, and a line for its user.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char};
use std::fmt;

use vramp_device::Error as DeviceError;
use vramp_runtime::Error as RuntimeError;

use crate::abi::*;
use crate::export::Forward;

/// A call's outcome.
pub type Result<T> = std::result::Result<T, Error>;

/// A failed call.
#[derive(Debug)]
pub enum Error {
    /// The runtime failed.
    Runtime(RuntimeError),
    /// The call was refused before it reached the runtime.
    Refused(Status, String),
}

impl Error {
    pub(crate) fn invalid(text: impl ToString) -> Error {
        Error::Refused(VRAMP_ERROR_INVALID, text.to_string())
    }

    /// A call that cannot be made at this time.
    pub fn state(text: impl ToString) -> Error {
        Error::Refused(VRAMP_ERROR_STATE, text.to_string())
    }

    /// Any call after a panic.
    pub fn internal() -> Error {
        Error::Refused(VRAMP_ERROR_INTERNAL, "an internal error stopped vramp; please report it".into())
    }

    /// Any call in the child of a fork.
    pub fn forked() -> Error {
        Error::state(
            "vramp cannot be used in the child of a fork once it has started; spawn the process instead",
        )
    }

    /// Its code in `vramp.h`.
    pub fn status(&self) -> Status {
        use RuntimeError::*;
        match self {
            Error::Refused(status, _) => *status,
            Error::Runtime(error) => match error {
                OutOfMemory { .. } | BudgetTooSmall { .. } | Timeout { .. } | Unshareable { .. } => {
                    VRAMP_ERROR_OUT_OF_MEMORY
                }
                OutOfAddresses { .. } | BudgetInUse { .. } => VRAMP_ERROR_OUT_OF_MEMORY,
                Device(DeviceError::OutOfMemory { .. }) => VRAMP_ERROR_OUT_OF_MEMORY,
                Device(DeviceError::Unavailable(_)) => VRAMP_ERROR_UNAVAILABLE,
                Device(DeviceError::Driver { .. }) => VRAMP_ERROR_DEVICE,
                File(_) => VRAMP_ERROR_FILE,
                Task { .. } => VRAMP_ERROR_TASK,
                Broken => VRAMP_ERROR_INTERNAL,
                _ => VRAMP_ERROR_INVALID,
            },
        }
    }
}

impl<Cause: Into<RuntimeError>> From<Cause> for Error {
    fn from(cause: Cause) -> Error {
        Error::Runtime(cause.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::Runtime(error) => error.fmt(f),
            Error::Refused(_, text) => f.write_str(text),
        }
    }
}

thread_local!(static LAST: RefCell<CString> = RefCell::default());

thread_local!(static LAST_STATUS: Cell<Status> = const { Cell::new(VRAMP_OK) });

/// Messages name settings by their flags. Without `vramp run` there are none, so this names the variables.
pub(crate) fn in_users_terms(message: impl ToString) -> String {
    let mut text = message.to_string();
    if text.contains("--") && std::env::var_os("VRAMP_MARKER").is_none() {
        let way_out = text.split_off(text.rfind("; ").unwrap_or(0));
        let rename = |text: String, name: &&str| {
            text.replace(&format!("--{name}"), &format!("VRAMP_{}", name.to_uppercase()))
        };
        text += &["vram", "host", "disk", "stats"].iter().fold(way_out, rename);
    }
    text
}

/// Makes `error` this thread's last, and gives its status.
pub(crate) fn report(error: Error) -> Status {
    remember(c_string(in_users_terms(&error)));
    LAST_STATUS.set(error.status());
    error.status()
}

pub(crate) fn forget_status() {
    LAST_STATUS.set(VRAMP_OK);
}

/// This thread's last error, if it had this status and came after [`forget_status`].
pub(crate) fn text_of(status: Status) -> Option<String> {
    (LAST_STATUS.get() == status).then(|| LAST.with_borrow(|last| last.to_string_lossy().into_owned()))
}

pub(crate) fn c_string(text: impl ToString) -> CString {
    CString::new(text.to_string().replace('\0', "\\0")).unwrap_or_default()
}

/// Keeps `text` for [`vramp_last_error`], unless the thread is ending.
pub(crate) fn remember(text: CString) {
    _ = LAST.try_with(|last| last.replace(text));
}

/// One line on this thread's last failed call.
#[unsafe(no_mangle)]
pub extern "C" fn vramp_last_error() -> *const c_char {
    static NEXT: Forward = Forward::new("vramp_last_error\0");
    NEXT.text().unwrap_or_else(|| {
        LAST.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"a call failed as its thread ended".as_ptr())
    })
}
