//! How a function of the C interface is declared, and what each does on its way in and out.

use std::ffi::{CStr, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr};

use crate::abi::{Status, VRAMP_ERROR_UNAVAILABLE, VRAMP_OK};
use crate::error::{c_string, report};
use crate::host::{self, Preload};
use crate::{Error, Result, alone};

/// Declares functions that return a status. Each goes to the preload if that is elsewhere. Otherwise
/// its body runs guarded, as an `unsafe` context in which `?` fails the call.
macro_rules! exports {
    ($($(#[$meta:meta])* fn $name:ident($($arg:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        $(#[$meta])*
        ///
        /// # Safety
        /// The arguments must be as `vramp.h` says.
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        pub unsafe extern "C" fn $name($($arg: $type),*) -> $crate::Status {
            static NEXT: $crate::export::Forward = $crate::export::Forward::new(concat!(stringify!($name), "\0"));
            type Function = unsafe extern "C" fn($($type),*) -> $crate::Status;
            match NEXT.address() {
                // SAFETY: a function of this name has this signature in every version.
                Some(Ok(next)) => unsafe { std::mem::transmute::<*mut std::ffi::c_void, Function>(next)($($arg),*) },
                Some(Err(status)) => status,
                // SAFETY: the caller passes what the header documents, which is all that a body relies on.
                None => $crate::export::guard(&mut || unsafe {
                    $body;
                    Ok(())
                }),
            }
        }
    )*};
}

/// The preload's function of some name.
pub struct Forward {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Forward {
    /// `name` ends in a NUL.
    pub const fn new(name: &'static str) -> Forward {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("not a C string") };
        Forward { name, address: AtomicPtr::new(std::ptr::null_mut()) }
    }

    /// Where calls go, unless this copy serves them.
    #[inline]
    pub fn address(&self) -> Option<std::result::Result<*mut c_void, Status>> {
        let (preload, known) = (host::preload_elsewhere()?, self.address.load(Relaxed));
        Some(if known.is_null() { self.look_up(preload) } else { Ok(known) })
    }

    #[cold]
    fn look_up(&self, preload: &Preload) -> std::result::Result<*mut c_void, Status> {
        let Some(found) = preload.find(self.name) else {
            preload.remember(&c_string(format_args!(
                "this `vramp run` is too old for {}; upgrade the vramp command to {} or later",
                self.name.to_string_lossy(),
                env!("CARGO_PKG_VERSION")
            )));
            return Err(VRAMP_ERROR_UNAVAILABLE);
        };
        self.address.store(found, Relaxed);
        Ok(found)
    }

    /// Forwards one of the two functions that take nothing and give text.
    pub fn text(&self) -> Option<*const c_char> {
        let next = self.address()?.ok()?;
        // SAFETY: only those two call this, and their signature never changes.
        Some(unsafe { std::mem::transmute::<*mut c_void, extern "C" fn() -> *const c_char>(next)() })
    }
}

/// Runs a body, and keeps its error for the program to ask for.
pub fn guard(body: &mut dyn FnMut() -> Result<()>) -> Status {
    guarded(body).map_or_else(report, |()| VRAMP_OK)
}

/// Runs a body. After a panic the runtime cannot be trusted, so every call fails.
pub(crate) fn guarded(body: &mut dyn FnMut() -> Result<()>) -> Result<()> {
    static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
    match (alone::is_forked(), HAS_PANICKED.load(Relaxed)) {
        (true, _) => Err(Error::forked()),
        (_, true) => Err(Error::internal()),
        _ => catch_unwind(AssertUnwindSafe(|| host::get().guard(body))).unwrap_or_else(|_| {
            HAS_PANICKED.store(true, Relaxed);
            Err(Error::internal())
        }),
    }
}

/// The version of the runtime in use.
#[unsafe(no_mangle)]
pub extern "C" fn vramp_version() -> *const c_char {
    static NEXT: Forward = Forward::new("vramp_version\0");
    NEXT.text().unwrap_or(concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast())
}
