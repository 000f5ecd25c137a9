//! Finding `libcuda` and calling into it. Entry points are looked up one by one at first use, so one
//! build serves every driver version, and through a lookup that a preload library can keep clear of
//! its own hooks.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::sys::{self, Status};
use crate::{Error, Result};

/// A function like `dlsym`.
pub type Lookup = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

static LOOKUP: OnceLock<Lookup> = OnceLock::new();
static LIBRARY: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

/// Replaces `dlsym` for the driver's symbols. Only the first call counts.
pub fn use_lookup(lookup: Lookup) {
    _ = LOOKUP.set(lookup);
}

fn library() -> Result<*mut c_void> {
    let known = LIBRARY.load(Ordering::Acquire);
    if !known.is_null() {
        return Ok(known);
    }
    // SAFETY: the name is a C string, and the driver is made to be loaded this way.
    let opened = unsafe { libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW) };
    if opened.is_null() {
        // SAFETY: after a failed `dlopen`, `dlerror` gives this thread a C string.
        let cause = unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy();
        return Err(Error::Unavailable(format!(
            "no NVIDIA driver was found ({cause}); install it, or add its folder to LD_LIBRARY_PATH"
        )));
    }
    LIBRARY.store(opened, Ordering::Release);
    Ok(opened)
}

/// The address of a library's symbol, or null.
///
/// # Safety
/// The library must be open.
pub(super) unsafe fn symbol_in(library: *mut c_void, name: &CStr) -> *mut c_void {
    // SAFETY: the handle is open, and the name is a C string.
    unsafe { LOOKUP.get().copied().unwrap_or(libc::dlsym)(library, name.as_ptr()) }
}

/// Checks that the driver's library loads, without starting the driver.
pub fn find_driver() -> Result<()> {
    library().map(drop)
}

/// One of the driver's symbols.
pub struct Symbol {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Symbol {
    /// `name` ends in a NUL.
    pub const fn new(name: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("not a C string") };
        Symbol { name, address: AtomicPtr::new(null_mut()) }
    }

    /// Its name.
    pub fn name(&self) -> &'static CStr {
        self.name
    }

    /// Its address, or null if there is no driver or the driver lacks it.
    #[inline]
    pub fn address(&self) -> *mut c_void {
        let known = self.address.load(Ordering::Acquire);
        if known.is_null() { self.look_up() } else { known }
    }

    #[cold]
    fn look_up(&self) -> *mut c_void {
        let Ok(library) = library() else { return null_mut() };
        // SAFETY: the handle is open for good.
        let found = unsafe { symbol_in(library, self.name) };
        self.address.store(found, Ordering::Release);
        found
    }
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
