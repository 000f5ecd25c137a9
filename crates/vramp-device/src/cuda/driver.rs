//! Finding `libcuda` and calling into it.

use std::ffi::{CStr, c_void};

use super::sys::{self, Status};
use crate::library::{self, Library, Opened};
use crate::{Error, Result};

/// NVIDIA's driver.
pub struct Driver;

/// One of the driver's symbols.
pub type Symbol = library::Symbol<Driver>;

impl Library for Driver {
    fn handle() -> Result<*mut c_void> {
        static OPENED: Opened = Opened::new();
        OPENED.get_or(|| {
            library::open(&[c"libcuda.so.1"], 0).map_err(|cause| {
                Error::Unavailable(format!(
                    "no NVIDIA driver was found ({cause}); install it, or add its folder to LD_LIBRARY_PATH"
                ))
            })
        })
    }
}

/// Checks that the driver's library loads, without starting the driver.
pub(crate) fn find_driver() -> Result<()> {
    Driver::handle().map(drop)
}

/// Calls the driver's function at a [`Symbol`], in an `unsafe` context. The argument types must be
/// the function's. A missing function gives `NOT_FOUND`.
#[macro_export]
macro_rules! call_symbol {
    ($symbol:expr, $($arg:ident: $type:ty),*) => {{
        type Function = Option<unsafe extern "C" fn($($type),*) -> $crate::cuda::sys::Status>;
        match std::mem::transmute::<*mut std::ffi::c_void, Function>($symbol.address()) {
            Some(function) => function($($arg),*),
            None => $crate::cuda::sys::NOT_FOUND,
        }
    }};
}

/// Declares driver functions by their symbol names.
#[macro_export]
macro_rules! driver_functions {
    ($($visibility:vis fn $name:ident($($arg:ident: $type:ty),* $(,)?);)*) => {$(
        #[allow(non_snake_case, missing_docs, clippy::missing_safety_doc, clippy::too_many_arguments)]
        #[inline]
        $visibility unsafe fn $name($($arg: $type),*) -> $crate::cuda::sys::Status {
            static SYMBOL: $crate::cuda::Symbol = $crate::cuda::Symbol::new(concat!(stringify!($name), "\0"));
            // SAFETY: the declaration follows `cuda.h`, and the caller answers for the arguments.
            unsafe { $crate::call_symbol!(SYMBOL, $($arg: $type),*) }
        }
    )*};
}

/// Turns a driver's status into a result that names the call.
#[inline]
pub fn check(call: &'static str, status: Status) -> Result<()> {
    if status == sys::SUCCESS { Ok(()) } else { Err(describe(call, status)) }
}

#[cold]
fn describe(call: &'static str, code: Status) -> Error {
    if code == sys::OUT_OF_MEMORY {
        return Error::OutOfMemory { call };
    }
    let mut text = std::ptr::null();
    // SAFETY: the driver sets the pointer to a static C string, or to null.
    let text = unsafe {
        sys::cuGetErrorString(code, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    Error::Driver { call, code, text: text.to_string_lossy().into_owned() }
}
