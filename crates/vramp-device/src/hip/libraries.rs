//! Finding HIP's runtime and its compiler, and reading the runtime's answers.

use std::ffi::{CStr, CString, c_char, c_void};

use super::sys::{self, Status};
use crate::library::{self, Library, Opened, Symbol};
use crate::{Error, Result};

const RUNTIME_NAMES: [&CStr; 3] = [c"libamdhip64.so", c"libamdhip64.so.7", c"libamdhip64.so.6"];
const COMPILER_NAMES: [&CStr; 3] = [c"libhiprtc.so", c"libhiprtc.so.7", c"libhiprtc.so.6"];

static ERROR_STRING: Symbol<Runtime> = Symbol::new("hipGetErrorString\0");

pub struct Runtime;
pub struct Compiler;

/// The runtime that the program has loaded, under whatever name a wheel has given it. A second one would
/// know nothing of the program's streams and memory.
fn loaded() -> Option<*mut c_void> {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> i32 {
        // SAFETY: the loader passes a library's description, and the place below.
        unsafe {
            let path = if (*info).dlpi_name.is_null() { c"" } else { CStr::from_ptr((*info).dlpi_name) };
            let file = path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
            file.starts_with(b"libamdhip64")
                .then(|| *found.cast::<Option<CString>>() = Some(path.into()))
                .is_some()
                .into()
        }
    }
    let mut path = None::<CString>;
    // SAFETY: `visit` takes this place.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut path).cast()) };
    library::open(&[&path?], libc::RTLD_NOLOAD).ok()
}

/// A function of the runtime that the program has loaded, if there is one. Asking loads nothing.
pub fn loaded_function(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the library is open for good.
    Some(unsafe { library::symbol_in(loaded()?, name) }).filter(|found| !found.is_null())
}

impl Library for Runtime {
    fn handle() -> Result<*mut c_void> {
        static OPENED: Opened = Opened::new();
        OPENED.get_or(|| {
            loaded().map_or_else(|| library::open(&RUNTIME_NAMES, 0), Ok).map_err(|cause| {
                Error::Unavailable(format!(
                    "no HIP runtime was found ({cause}); install ROCm, or add its lib folder to LD_LIBRARY_PATH"
                ))
            })
        })
    }
}

impl Library for Compiler {
    fn handle() -> Result<*mut c_void> {
        static OPENED: Opened = Opened::new();
        OPENED.get_or(|| {
            // The one beside the runtime has its version, and the program may have found that folder by itself.
            let folder = runtime_folder().unwrap_or_default();
            let beside = COMPILER_NAMES.map(|name| CString::new([folder, name.to_bytes()].concat()).expect("it has no NUL"));
            let names: Vec<_> = beside.iter().map(CString::as_c_str).chain(COMPILER_NAMES).collect();
            library::open(&names, 0).map_err(|cause| {
                Error::Unavailable(format!(
                    "hiprtc, which compiles vramp's kernels, was not found ({cause}); install all of ROCm's HIP runtime"
                ))
            })
        })
    }
}

/// With its final slash.
fn runtime_folder() -> Option<&'static [u8]> {
    // SAFETY: `dladdr` fills a plain record, with the path of a library that is loaded for good.
    let path = unsafe {
        let mut place: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(ERROR_STRING.address(), &mut place) != 0).then(|| CStr::from_ptr(place.dli_fname))?
    };
    let path = path.to_bytes();
    Some(&path[..=path.iter().rposition(|&byte| byte == b'/')?])
}

/// Checks that the runtime's library loads, without starting the runtime.
pub fn find_runtime() -> Result<()> {
    Runtime::handle().map(drop)
}

/// Turns the runtime's status into a result that names the call.
#[inline]
pub fn check(call: &'static str, status: Status) -> Result<()> {
    if status == sys::SUCCESS { Ok(()) } else { Err(describe(call, status)) }
}

#[cold]
fn describe(call: &'static str, code: Status) -> Error {
    // SAFETY: it takes no arguments. The program would otherwise read this failure as its own.
    unsafe { sys::hipGetLastError() };
    if code == sys::OUT_OF_MEMORY {
        return Error::OutOfMemory { call };
    }
    type Function = Option<unsafe extern "C" fn(Status) -> *const c_char>;
    // SAFETY: that is the function's type, and it gives a static C string or null.
    let text = unsafe {
        let function = std::mem::transmute::<*mut c_void, Function>(ERROR_STRING.address());
        function
            .and_then(|function| function(code).as_ref())
            .map_or(c"unknown error", |text| CStr::from_ptr(text))
    };
    Error::Driver { call, code, text: text.to_string_lossy().into_owned() }
}
