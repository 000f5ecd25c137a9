//! Hides each export whose original no library of the process has.
//!
//! Programs learn whether there is a driver or an MPI, and what it can do, by asking `dlsym` for a
//! function or by testing a weak reference to one. One build of mpi4py serves several MPIs in that way.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicU64;

use vramp_mpi::abi::symbols::{self, is_own, path_of};

use crate::imports::Library;
use crate::lookup::real_dlsym;

thread_local!(static IS_SEEKING: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is looking for an original, which `dlsym` must then not swap for its hook.
pub fn is_seeking() -> bool {
    IS_SEEKING.get()
}

/// The function that must exist for an export of this name to be of use, if it is a vendor's or MPI's.
fn original(name: &CStr) -> Option<&CStr> {
    let bytes = name.to_bytes();
    match bytes.strip_prefix(b"P").unwrap_or(bytes) {
        // vramp answers these for any MPI.
        b"MPIX_Query_cuda_support"
        | b"MPIX_Query_hip_support"
        | b"MPIX_Query_rocm_support"
        | b"MPIX_GPU_query_support" => Some(c"PMPI_Init"),
        [b'M', b'P', b'I', b'_' | b'X', ..] | [b'c', b'u', b'A'..=b'Z', ..] => Some(name),
        _ => crate::hip::is_hooked(name).then_some(name),
    }
}

/// Whether a `dlsym` would find an export that is to be hidden.
///
/// # Safety
/// The handle must be open or special.
pub unsafe fn would_mislead(handle: *mut c_void, name: &CStr) -> bool {
    let Some(original) = original(name) else { return false };
    // The search below calls `dlsym` too.
    if IS_SEEKING.replace(true) {
        return false;
    }
    // What comes next depends on the caller, but it can only be ours if the global scope has ours.
    let scope = if handle == libc::RTLD_NEXT { libc::RTLD_DEFAULT } else { handle };
    // SAFETY: the scope is open or special, and the name is a C string.
    let found = unsafe { real_dlsym()(scope, name.as_ptr()) };
    let misleads = !found.is_null() && is_own(found as usize) && symbols::next(original).is_none();
    IS_SEEKING.set(false);
    misleads
}

/// Clears the weak references that only this library has met. `scope` is where else `library` looks.
///
/// # Safety
/// The scope must be open or special.
unsafe fn withdraw_from(library: &Library, scope: *mut c_void) {
    // SAFETY: the scope is open or special, and the name is a C string.
    let has = |scope, name: &CStr| !unsafe { real_dlsym()(scope, name.as_ptr()) }.is_null();
    library.withdraw(|name, address| {
        original(name).is_some_and(|original| {
            is_own(address as usize) && !has(scope, original) && !has(libc::RTLD_NEXT, original)
        })
    });
}

/// Hears of a `dlsym` in one library. Python makes one before it runs any code of a module.
///
/// # Safety
/// The handle must be open.
pub unsafe fn before_lookup(handle: *mut c_void, name: &CStr) -> Option<()> {
    name.to_bytes().starts_with(b"PyInit_").then_some(())?;
    // SAFETY: the handle is open, and the name is a C string.
    unsafe {
        let path = path_of(real_dlsym()(handle, name.as_ptr()) as usize)?;
        withdraw_from(&Library::find(&path, &AtomicU64::new(0))?, handle);
    }
    Some(())
}

/// Sees to the program, and is all that runs before `main`. Its libraries are left alone: their constructors have
/// run, so they may have seen a function and would then call a cleared slot.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = {
    extern "C" fn at_start() {
        if let Some(library) = Library::program() {
            // SAFETY: the scope is special. A miss must not stay in `dlerror`.
            unsafe {
                withdraw_from(&library, libc::RTLD_NEXT);
                libc::dlerror();
            }
        }
    }
    at_start
};
