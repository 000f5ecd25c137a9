//! Exports the MPI wrappers, and hides from Python modules those that their MPI lacks.
//!
//! One build of mpi4py serves several versions of an MPI, by testing which functions the loader found.

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicU64;

use vramp_mpi::abi::symbols::{is_own, path_of};

use crate::imports::Library;
use crate::lookup::real_dlsym;

/// Hears of a `dlsym` in one library. Python makes one before it runs any code of a module.
///
/// # Safety
/// The handle must be open.
pub unsafe fn before_lookup(handle: *mut c_void, name: &CStr) -> Option<()> {
    name.to_bytes().starts_with(b"PyInit_").then_some(())?;
    // SAFETY: the scope is open or special, and the name is a C string.
    let find = |scope, name: &CStr| unsafe { real_dlsym()(scope, name.as_ptr()) };
    let is_linked = |name: &CStr| [handle, libc::RTLD_NEXT].iter().any(|&scope| !find(scope, name).is_null());
    is_linked(c"PMPI_Init").then_some(())?;
    let path = path_of(find(handle, name) as usize)?;
    let module = Library::find(path.to_str().ok()?.rsplit('/').next()?, &AtomicU64::new(0))?;
    module.withdraw(|name, address| {
        let is_wrapper =
            matches!(name.to_bytes(), [b'M', b'P', b'I', b'_', ..] | [b'P', b'M', b'P', b'I', b'_', ..]);
        is_wrapper && is_own(address as usize) && !is_linked(name)
    });
    Some(())
}
